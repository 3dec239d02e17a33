"""Builds the report of one profile, which `report`, `record` and `attach` print."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from ctview.analysis.findings.finding import Finding
from ctview.analysis.tables.listing import Listing, whole_view
from ctview.analysis.tables.processes import process_rows, process_sheet
from ctview.analysis.tables.sheet import entry_sheet
from ctview.analysis.tables.sort_and_search import ranked
from ctview.analysis.tables.summary import headline
from ctview.analysis.tables.views import REMARKS, TIMELINES, in_order
from ctview.model.profile import Profile, Unit
from ctview.model.timeline import Timeline
from ctview.output.json_fields import cost_fields, finding_fields
from ctview.output.report import Heading, Record, Report, Section, sheet_table
from ctview.output.selection import Selection
from ctview.source.lookup.finder import SourceFinder, SourceOptions

if TYPE_CHECKING:
    from ctview.output.contents.remarks import RemarkContents


def profile_report(
    profile: Profile,
    selection: Selection,
    findings: Sequence[Finding] = (),
    finder: SourceFinder | None = None,
) -> Report:
    """Returns a profile's tables, processes, remarks and findings.

    The selection's pattern applies only to remarks; the caller filters the other rows first.
    """
    parts = _Contents(profile, selection, finder)
    title, fields = headline(profile, parts.metric), partial(parts.fields, findings)
    return Report(title, parts.sections(findings), fields, parts.records, profile.warnings)


class _Contents:
    def __init__(self, profile: Profile, selection: Selection, finder: SourceFinder | None) -> None:
        self._profile, self._selection, self._finder = profile, selection, finder
        self._views, self._top = selection.views, selection.top
        self._timelines = profile.timelines if not self._views or TIMELINES in self._views else []
        self.metric = selection.metric or profile.metric

    def sections(self, findings: Sequence[Finding]) -> Iterator[Section]:
        profile = self._profile
        for listing, rows in self._listings():
            if self._views or listing.view != "files" or len(profile.units) > 1:
                sheet = entry_sheet(profile, listing, listing.metric_for(profile, self.metric))
                yield from (Heading(listing.title), sheet_table(sheet, rows))
        if self._timelines:
            sheet = process_sheet(process_rows(profile))
            rows = ranked(sheet.columns[0].values) if sheet.columns else range(len(sheet.names))
            yield from (Heading("Processes"), sheet_table(sheet, rows[: self._top]))
        if profile.remarks and (not self._views or REMARKS in self._views):
            yield from self._remarks().sections()
        if not self._views:
            yield from findings

    def fields(self, findings: Sequence[Finding]) -> dict[str, Any]:
        profile = self._profile
        return {
            "formats": profile.formats,
            "metrics": profile.metrics,
            "metric": self.metric,
            "total": cost_fields(profile.total),
            "units": [_unit(unit) for unit in profile.units],
            "views": {
                listing.view: [_row(profile, listing, row) for row in rows]
                for listing, rows in self._listings()
            },
            "remarks": self._remarks().json_rows() if profile.remarks else [],
            "timelines": [_timeline(timeline) for timeline in self._timelines],
            "findings": [finding_fields(finding) for finding in findings],
            "warnings": profile.warnings,
        }

    def records(self) -> Iterator[Record]:
        """Returns the rows of the chosen views or, where there are none, remarks or samples."""
        present = self._profile.views
        if not any(view in present for view in self._views or present):
            if self._profile.remarks and TIMELINES not in self._views:
                return self._remarks().records()
            if self._timelines:
                return _sample_records(self._timelines)
        return self._row_records()

    def _row_records(self) -> Iterator[Record]:
        entries, metrics = self._profile.entries, self._profile.metrics
        costs = [f"{side}_{metric}" for metric in metrics for side in ("self", "total")]
        yield ["view", "name", *costs, "count", "file", "line"]
        for listing, rows in self._listings():
            for row in rows:
                entry, count = listing.entries[row], listing.costs.count_at(row)
                sides = listing.costs.own_at(row), listing.costs.total_at(row)
                values = [side.get(metric) for metric in metrics for side in sides]
                place = entries.file[entry], entries.line[entry] or None
                yield [listing.view, entries.name[entry], *values, count, *place]

    def _listings(self) -> Iterator[tuple[Listing, Sequence[int]]]:
        """Yields each chosen table, with its rows in the order of printing."""
        for view in dict.fromkeys(self._views or in_order(self._profile.views)):
            if view in self._profile.views:
                listing = whole_view(self._profile, view)
                metric = listing.metric_for(self._profile, self.metric)
                yield listing, listing.ranking(metric)[: self._top]

    def _remarks(self) -> "RemarkContents":
        from ctview.output.contents.remarks import RemarkContents  # slow, and few inputs need it

        finder = self._finder or SourceFinder(SourceOptions(), self._profile.inputs)
        return RemarkContents(self._profile, finder, self._selection)


def _sample_records(timelines: Sequence[Timeline]) -> Iterator[Record]:
    series = list(dict.fromkeys(name for timeline in timelines for name in timeline.series))
    yield ["pid", "command", "time", *series]
    for timeline in timelines:
        for index, time in enumerate(timeline.times):
            values = map(timeline.values_at(index).get, series)
            yield [timeline.pid, timeline.command, time, *values]


def _unit(unit: Unit) -> dict[str, Any]:
    candidates = {"candidates": unit.candidates} if unit.candidates else {}
    return {"name": unit.name, "total": cost_fields(unit.total), **candidates}


def _row(profile: Profile, listing: Listing, row: int) -> dict[str, Any]:
    entries, entry = profile.entries, listing.entries[row]
    return {
        "name": entries.name[entry],
        "self": cost_fields(listing.costs.own_at(row)),
        "total": cost_fields(listing.costs.total_at(row)),
        "count": listing.costs.count_at(row),
        "file": entries.file[entry],
        "line": entries.line[entry] or None,
        **({"note": entries.notes[entry]} if entry in entries.notes else {}),
    }


def _timeline(timeline: Timeline) -> dict[str, Any]:
    minor, major = timeline.minor_faults, timeline.major_faults
    return {
        "pid": timeline.pid,
        "command": timeline.command,
        **({"parent": timeline.parent} if timeline.parent else {}),
        **({"threads": list(map(_timeline, timeline.threads))} if timeline.threads else {}),
        "minor_faults": None if minor is None else round(minor),
        "major_faults": None if major is None else round(major),
        "samples": [
            cost_fields({"time": time, **timeline.values_at(index)})
            for index, time in enumerate(timeline.times)
        ],
    }
