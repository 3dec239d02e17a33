"""The tabs that list processes: those that were watched, and those that could be."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from ctview.analysis.tables.processes import ProcessKey, process_rows, process_sheet
from ctview.analysis.tables.sheet import Sheet
from ctview.model.profile import Profile
from ctview.record.attach_list import running_processes
from ctview.tui.panes.base import Pane
from ctview.tui.tabs.base import Page, Tab
from ctview.tui.widgets.chart import Chart
from ctview.tui.widgets.picture import PLAIN


class TimelineTab(Tab):
    """Lists the watched processes, with a chart of the chosen one."""

    has_chart = True
    table_share = 0.25

    def __init__(
        self, profile: Callable[[], Profile], *, live: bool, only: ProcessKey | None = None
    ) -> None:
        super().__init__("Live" if live else "Timeline")
        self._profile, self._live, self._only = profile, live, only
        self._rows = process_rows(profile(), only)

    def sheet(self, metric: str | None) -> Sheet:
        return process_sheet(self._rows)

    def pane(self, key: ProcessKey, metric: str | None) -> Pane:
        if key not in self._rows:
            return Pane()
        label, timeline = self._rows[key]
        return Pane(label, body=Chart(timeline, live=self._live))

    def open(self, key: ProcessKey) -> Page | None:
        if key == self._only or key not in self._rows or len(self._rows) == 1:
            return None
        return Page(
            self._rows[key].label, lambda: [TimelineTab(self._profile, live=self._live, only=key)]
        )


class PickerTab(Tab):
    """Lists the processes that can be attached to."""

    table_share = 0.85

    def __init__(self, chosen: Callable[[int], None]) -> None:
        super().__init__("Processes")
        self.chosen = chosen
        self._sheet = cache(running_processes)

    def sheet(self, metric: str | None) -> Sheet:
        return self._sheet()

    def pane(self, key: int, metric: str | None) -> Pane:
        names = dict(zip(self._sheet().keys or (), self._sheet().names, strict=True))
        return Pane("Enter attaches", facts=[(names.get(key, ""), PLAIN)])
