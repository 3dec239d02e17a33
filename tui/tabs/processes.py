"""The tab that lists the processes that could be watched."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from ctview.analysis.tables.sheet import Sheet
from ctview.record.attach_list import running_processes
from ctview.tui.panes.base import Pane
from ctview.tui.tabs.base import Tab
from ctview.tui.widgets.picture import PLAIN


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
