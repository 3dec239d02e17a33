"""Which tables and rows a printed report holds."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from ctview.analysis.findings.finding import Finding
from ctview.analysis.tables.listing import Listing, whole_view
from ctview.analysis.tables.processes import process_rows, process_sheet
from ctview.analysis.tables.sheet import Sheet, entry_sheet
from ctview.analysis.tables.sort_and_search import ranked
from ctview.analysis.tables.views import REMARKS, TIMELINES, in_order
from ctview.model.profile import Profile
from ctview.model.timeline import Timeline
from ctview.source.lookup.finder import SourceFinder

if TYPE_CHECKING:
    from ctview.output.remarks import RemarkReport


@dataclass(frozen=True)
class Selection:
    profile: Profile
    metric: str | None
    views: Sequence[str] = ()  # all, if empty
    top: int = 0  # all, if 0
    findings: Sequence[Finding] = ()
    finder: SourceFinder | None = None  # for the source of remarks
    remark_filter: re.Pattern[str] | None = None
    hidden_remarks: bool = False

    @cached_property
    def remarks(self) -> RemarkReport | None:
        if not self.profile.remarks:
            return None
        from ctview.output.remarks import RemarkReport

        return RemarkReport(self)

    def listings(self) -> Iterator[tuple[Listing, Sequence[int]]]:
        """Each table, with its rows in the order of printing."""
        for view in dict.fromkeys(self.views or in_order(self.profile.views)):
            if view in self.profile.views:
                listing = whole_view(self.profile, view)
                metric = listing.metric_for(self.profile, self.metric)
                yield listing, listing.ranking(metric)[: self.top or None]

    def timelines(self) -> list[Timeline]:
        return self.profile.timelines if not self.views or TIMELINES in self.views else []

    def remark_lines(self, *, markdown: bool) -> Iterator[str]:
        if self.remarks and (not self.views or REMARKS in self.views):
            yield from self.remarks.lines(markdown=markdown)

    def sheets(self) -> Iterator[tuple[str, Sheet, Sequence[int]]]:
        """The tables for people, each with its title and its rows."""
        profile = self.profile
        for listing, rows in self.listings():
            if self.views or listing.view != "files" or len(profile.units) > 1:
                metric = listing.metric_for(profile, self.metric)
                yield listing.title, entry_sheet(profile, listing, metric), rows
        if self.timelines():
            sheet = process_sheet(process_rows(profile))
            rows = ranked(sheet.columns[0].values) if sheet.columns else range(len(sheet.names))
            yield "Processes", sheet, rows[: self.top or None]
