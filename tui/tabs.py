"""The tables that can be on screen, and what their rows lead to.

`sheet`, `pane` and `open` may be slow, and are called off the UI thread.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

from ctview.analysis.drill import drill, overview
from ctview.analysis.listing import Listing
from ctview.analysis.sheet import Sheet, entry_sheet, process_sheet
from ctview.model.profile import Profile
from ctview.model.timeline import Timeline
from ctview.source.finder import SourceFinder
from ctview.tui.chart import Chart
from ctview.tui.entry_pane import entry_pane
from ctview.tui.pane import Pane
from ctview.tui.picture import PLAIN
from ctview.tui.table import Arrangement, Table


@dataclass
class Subject:
    """A profile that is open, with the means to find its sources."""

    profile: Profile
    finder: SourceFinder


class Tab:
    has_chart = False
    table_share = 0.62  # of the height, when the pane is below

    def __init__(self, title: str) -> None:
        self.title = title
        self.table = Table()
        self.arrangement = Arrangement()
        self.metrics: Sequence[str] = ()
        self.sheet_made_for: Hashable = object()

    def sheet(self, metric: str | None) -> Sheet:
        raise NotImplementedError

    def pane(self, row: int, metric: str | None) -> Pane:
        raise NotImplementedError

    def open(self, row: int) -> Page | None:
        return None

    def metric(self, wanted: str | None) -> str | None:
        return wanted


@dataclass
class Page:
    title: str
    make_tabs: Callable[[], list[Tab]]
    active: int = 0
    tabs: list[Tab] = field(init=False)

    def __post_init__(self) -> None:
        self.tabs = self.make_tabs()

    @property
    def tab(self) -> Tab:
        return self.tabs[self.active]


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

    def pane(self, row: int, metric: str | None) -> Pane:
        entry = self.listing.entries[row]
        return entry_pane(self.profile, entry, self.metric(metric), self.subject.finder)

    def open(self, row: int) -> Page | None:
        subject, entry = self.subject, self.listing.entries[row]
        if self.listing.view == "lines":  # a line leads to its source
            return None

        def tabs() -> list[Tab]:
            profile = subject.profile
            return [EntryTab(subject, profile, listing) for listing in drill(profile, entry)]

        page = Page(self.profile.entries.name[entry], tabs)
        return page if page.tabs else None


class ProcessTab(Tab):
    has_chart = True
    table_share = 0.3

    def __init__(self, timelines: Sequence[Timeline]) -> None:
        super().__init__("Timeline")
        self._timelines = timelines

    def sheet(self, metric: str | None) -> Sheet:
        return process_sheet(self._timelines)

    def pane(self, row: int, metric: str | None) -> Pane:
        timeline = self._timelines[row]
        return Pane(f"{timeline.pid} {timeline.command}", body=Chart(timeline))


class WarningTab(Tab):
    def __init__(self, warnings: Sequence[str]) -> None:
        super().__init__("Warnings")
        self._warnings = warnings

    def sheet(self, metric: str | None) -> Sheet:
        return Sheet("what was skipped, cut short or guessed", self._warnings)

    def pane(self, row: int, metric: str | None) -> Pane:
        return Pane("Warning", facts=[(self._warnings[row], PLAIN)])


def top_tabs(subject: Subject) -> list[Tab]:
    profile = subject.profile
    tabs: list[Tab] = [EntryTab(subject, profile, listing) for listing in overview(profile)]
    if profile.timelines:
        tabs.append(ProcessTab(profile.timelines))
    if profile.warnings or not tabs:
        tabs.append(WarningTab(profile.warnings or ["There are no rows to show."]))
    return tabs
