"""Holds the time range and the threads to which the user has narrowed a profile."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ctview.model.activity import Focus
from ctview.tui.widgets.time_window import TimeWindow

_RECENT_STARTS = (-10.0, -60.0)  # the last so many seconds


class Selection:
    """The focus that the user asked for. The charts show it at once, and the tables follow.

    It changes only on the UI thread. `ask` is given each new focus, and may refuse it.
    """

    def __init__(self, focus: Focus) -> None:
        self.focus = focus
        self.window = TimeWindow()
        self.dragged: tuple[float, float] | None = None  # while the mouse button is down
        self.ask: Callable[[Focus | None], object] = lambda focus: None

    def times(self, newest: float) -> tuple[float, float] | None:
        """Returns the start and end of the selected range, if there is one."""
        start, end = self.focus.start, self.focus.end
        if self.dragged or (start is None and end is None):
            return self.dragged
        if start is not None and start < 0:
            start = max(newest + start, 0)
        return start or 0.0, newest if end is None else end

    def select(self, start: float, end: float) -> None:
        self.dragged = None
        self.window.drop_cursor()
        self.ask(replace(self.focus, start=start, end=end))

    def select_recent(self) -> None:
        """Steps through the last 10 seconds, the last minute and all the time."""
        starts = [None, *_RECENT_STARTS]
        place = starts.index(self.focus.start) if self.focus.start in starts else 0
        self.window.show_newest()
        self.ask(replace(self.focus, start=starts[(place + 1) % len(starts)], end=None))

    def narrow_to(self, members: Focus | None) -> None:
        """Takes the threads and processes of a focus, and keeps the range. None is refused."""
        if members is not None:
            members = replace(members, start=self.focus.start, end=self.focus.end)
        self.ask(members)

    def widen(self) -> None:
        """Clears the threads and processes or, if there are none, the time range."""
        self.dragged = None
        if self.focus.threads or self.focus.processes:
            self.narrow_to(Focus())
        else:
            self.window.drop_cursor()
            self.ask(Focus())
