"""The tabs that show a profile."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ctview.analysis.drill import drill, overview
from ctview.analysis.findings import findings
from ctview.analysis.findings.finding import Finding
from ctview.analysis.listing import Listing, some_rows
from ctview.analysis.sheet import Column, Sheet, entry_sheet
from ctview.load.feed import Feed
from ctview.model.profile import Profile
from ctview.source.finder import SourceFinder
from ctview.tui.entry_pane import entry_pane
from ctview.tui.pane import Pane
from ctview.tui.picture import BOLD, PLAIN
from ctview.tui.process_tabs import TimelineTab
from ctview.tui.tabs import Page, Tab


@dataclass
class Subject:
    """A profile that is open. With a feed, `profile` is replaced as it grows."""

    profile: Profile
    finder: SourceFinder
    feed: Feed | None = None
    findings: Sequence[Finding] = ()

    def page(self, title: str, listings: Callable[[Profile], list[Listing]]) -> Page | None:
        def tabs() -> list[Tab]:
            profile = self.profile
            return [EntryTab(self, profile, listing) for listing in listings(profile)]

        page = Page(title, tabs)
        return page if page.tabs else None

    def top_tabs(self) -> list[Tab]:
        profile = self.profile
        self.findings = findings(profile)
        tabs: list[Tab] = [EntryTab(self, profile, listing) for listing in overview(profile)]
        if profile.timelines:
            timeline = TimelineTab(lambda: self.profile, live=self.feed is not None)
            tabs.insert(0 if profile.first_metric == "minor_faults" else len(tabs), timeline)
        if self.findings:
            tabs.append(FindingTab(self))
        if profile.warnings or not tabs:
            nothing = "Nothing has been sampled yet." if self.feed else "There are no rows to show."
            tabs.append(WarningTab(profile.warnings or [nothing]))
        return tabs


class EntryTab(Tab):
    def __init__(self, subject: Subject, profile: Profile, listing: Listing) -> None:
        super().__init__(listing.title)
        self.subject, self.profile, self.listing = subject, profile, listing
        self.metrics = listing.metrics(profile)
        if listing.view not in ("passes", "phases", "overlapping"):
            self.table_share = 0.5  # the rest is for source

    def metric(self, wanted: str | None) -> str | None:
        choices = (wanted, self.profile.metric, *self.metrics)
        return next((metric for metric in choices if metric in self.metrics), None)

    def sheet(self, metric: str | None) -> Sheet:
        return entry_sheet(self.profile, self.listing, self.metric(metric))

    def pane(self, key: int, metric: str | None) -> Pane:
        return entry_pane(
            self.profile,
            key,
            self.metric(metric) or metric or self.profile.metric,
            self.subject.finder,
        )

    def open(self, key: int) -> Page | None:
        if self.listing.view == "lines":  # a line leads to its source
            return None
        return self.subject.page(self.profile.entries.name[key], lambda now: drill(now, key))


class FindingTab(Tab):
    table_share = 0.3

    def __init__(self, subject: Subject) -> None:
        super().__init__("Findings")
        self._subject = subject
        self._findings = {finding.id: finding for finding in subject.findings}

    def sheet(self, metric: str | None) -> Sheet:
        found = self._findings.values()
        stakes = Column("at stake", "seconds", [finding.stake for finding in found])
        return Sheet("finding", [each.title for each in found], [stakes], list(self._findings))

    def pane(self, key: str, metric: str | None) -> Pane:
        if not (finding := self._findings.get(key)):
            return Pane()
        facts = [
            (finding.title, BOLD),
            (finding.evidence, PLAIN),
            (f"Next: {finding.advice}", PLAIN),
        ]
        return Pane(finding.id, facts=facts)

    def open(self, key: str) -> Page | None:
        finding = self._findings.get(key)
        if not finding or not finding.entries:
            return None
        return self._subject.page(key, lambda now: [some_rows(now, finding.entries)])


class WarningTab(Tab):
    def __init__(self, warnings: Sequence[str]) -> None:
        super().__init__("Warnings")
        self._warnings = warnings

    def sheet(self, metric: str | None) -> Sheet:
        return Sheet("what was skipped, cut short or guessed", self._warnings, keys=self._warnings)

    def pane(self, key: str, metric: str | None) -> Pane:
        return Pane("Warning", facts=[(key, PLAIN)])
