"""Tracks the stretch of time that the charts show, and the cursor in it."""

from __future__ import annotations

from dataclasses import dataclass

from ctview.model.timeline import Timeline


@dataclass
class TimeWindow:
    """The user's zoom and cursor. All the charts of a profile share one."""

    cursor: float | None = None  # a time
    anchor: float | None = None  # where the cursor was when the keys began to select
    columns: int = 70  # of the chart that was drawn last
    _span: float | None = None  # seconds in sight, once the user has zoomed
    _end: float | None = None  # the last time in sight; the newest, if None

    def bounds(self, timeline: Timeline, newest: float, *, live: bool) -> tuple[float, float]:
        """Returns the first and last time in sight.

        Without a zoom that is everything, until a live chart has a sample for each column.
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
        """Moves the cursor, and scrolls if it leaves the times in sight."""
        self.cursor = time
        if not start < time <= end:
            self._end = time + (end - start) / 2

    def drop_cursor(self) -> None:
        self.cursor = self.anchor = None

    def show_newest(self) -> None:
        self.cursor = self.anchor = self._end = None
