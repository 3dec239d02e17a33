"""Holds the time range and threads that the user has selected, and the charts' zoom and cursor."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from ctview.model.activity import Focus
from ctview.model.timeline import Timeline

_RECENT_STARTS = (-10.0, -60.0)  # negative: seconds before the end


@dataclass
class TimeWindow:
    """The zoom and the cursor on the charts' time axis, which all charts of a profile share."""

    cursor: float | None = None  # a time
    anchor: float | None = None  # the cursor's time when a keyboard selection began
    columns: int = 70  # of the chart that was drawn last
    _span: float | None = None  # visible seconds, once the user has zoomed
    _end: float | None = None  # the last visible time; the newest, if None

    def bounds(self, timeline: Timeline, newest: float, *, live: bool) -> tuple[float, float]:
        """Returns the (start, end) of the time range that a chart shows.

        Unless the user has zoomed, a chart shows the whole run. The exception is a live chart with
        more samples than screen columns, which scrolls.
        """
        newest = max(newest, timeline.times[-1], 1e-3)
        natural = self.columns * float(f"{timeline.usual_interval():.2g}") if live else newest
        span = min(self._span or natural, newest)
        end = newest if self._end is None else self._end
        if self._end is None and timeline.times[-1] <= newest - span:  # it ended long ago
            end = timeline.times[-1]
        end = min(max(end, span), newest)
        return end - span, end

    def zoom(self, span: float) -> None:
        self._span = span
        self._end = None if self.cursor is None else self.cursor + span / 2

    def move_cursor(self, time: float, start: float, end: float) -> None:
        """Moves the cursor to `time`, and scrolls the charts if the cursor would be out of view.

        `start` and `end` bound the time range that is now visible.
        """
        self.cursor = time
        if not start < time <= end:
            self._end = time + (end - start) / 2

    def drop_cursor(self) -> None:
        self.cursor = self.anchor = None

    def show_newest(self) -> None:
        self.cursor = self.anchor = self._end = None


class FocusSelection:
    """The time range, threads and processes to which the user has limited the tables.

    The methods do not change the selection directly. They pass the new one to the callback `ask`,
    which applies or refuses it on the UI thread. Charts then update at once, and tables once they
    are rebuilt.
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
        """Cycles the selection through the last 10 seconds, the last minute and the whole run."""
        starts = [None, *_RECENT_STARTS]
        place = starts.index(self.focus.start) if self.focus.start in starts else 0
        self.window.show_newest()
        self.ask(replace(self.focus, start=starts[(place + 1) % len(starts)], end=None))

    def narrow_to(self, members: Focus | None) -> None:
        """Limits the tables to the threads and processes in `members`, and keeps the time range.

        `members` is None if the user chose a row that is not a single thread or process. The
        selection then stays as it is, and the user gets a message.
        """
        if members is not None:
            members = replace(members, start=self.focus.start, end=self.focus.end)
        self.ask(members)

    def widen(self) -> None:
        """Clears the selection of threads and processes.

        If no thread or process is selected, this clears the selected time range instead.
        """
        self.dragged = None
        if self.focus.threads or self.focus.processes:
            self.narrow_to(Focus())
        else:
            self.window.drop_cursor()
            self.ask(Focus())
