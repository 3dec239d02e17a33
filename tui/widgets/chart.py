"""Draws a process's counters as bar charts over one time axis."""

from __future__ import annotations

from math import nan

from rich.segment import Segment
from rich.style import Style

from ctview.model import timeline as series
from ctview.model.costs import known
from ctview.model.display import clock, quantity
from ctview.model.timeline import Timeline
from ctview.tui.widgets.picture import BOLD, COLOURS, DIM, Line, Picture, text

_LEVELS = " ▁▂▃▄▅▆▇█"
_SERIES = (
    (series.MINOR_RATE, "Minor faults/s", "count", COLOURS[0]),
    (series.MAJOR_RATE, "Major faults/s", "count", COLOURS[5]),
    (series.RSS, "RSS", "bytes", COLOURS[2]),
    (series.CPU, "CPU", "percent", COLOURS[1]),
)
_STEPS = {"left": -1, "h": -1, "right": 1, "l": 1}
_ZOOMS = {"+": 0.5, "=": 0.5, "-": 2.0}


class Chart(Picture):
    """The charts of one timeline. A column shows its largest sample, so no burst is lost."""

    def __init__(self, timeline: Timeline, *, live: bool = False) -> None:
        self.timeline, self._live = timeline, live
        self.cursor: float | None = None  # a time
        self._span: float | None = None  # seconds in sight, once the user has zoomed
        self._end: float | None = None  # the last time in sight; the newest, if None
        self._width = 78

    def press(self, key: str) -> bool:
        if not self.timeline.times:
            return False
        if key in _STEPS:
            self._move(_STEPS[key])
        elif key in _ZOOMS:
            start, end = self._window()
            span = max((end - start) * _ZOOMS[key], 4 * self.timeline.usual_interval())
            self._span = min(span, max(self.timeline.times[-1], self._natural_span()))
            self._end = None if self.cursor is None else self.cursor + span / 2
        else:
            return False
        return True

    def show_newest(self) -> None:
        self.cursor = self._end = None

    def inherit(self, earlier: Picture | None) -> None:
        if isinstance(earlier, Chart):
            self.cursor, self._span, self._end = earlier.cursor, earlier._span, earlier._end

    def click(self, x: int, y: int) -> None:
        if self.timeline.times:
            start, end = self._window()
            self.cursor = start + (x - 0.5) * (end - start) / self._width

    def draw(self, width: int, height: int) -> list[Line]:
        timeline = self.timeline
        present = [each for each in _SERIES if each[0] in timeline.series][
            : max(1, (height - 1) // 2)
        ]
        if not present or not timeline.times:
            return [[text(" No samples of faults, memory or CPU yet.", DIM)]]
        self._width = max(width - 2, 1)
        start, end = self._window()
        column = None
        if self.cursor is not None:
            column = int((self.cursor - start) / (end - start) * self._width - 1e-6)
            column = max(0, min(column, self._width - 1))
        lines: list[Line] = []
        peaks = [timeline.peaks(each[0], start, end, self._width) for each in present]
        tops = [max(filter(known, values), default=0.0) for values in peaks]
        # Each has a caption and one row; the other rows go to the series that are not flat zero.
        spare, hungry = height - 1 - 2 * len(present), sum(top > 0 for top in tops)
        for (name, label, unit, colour), values, top in zip(present, peaks, tops, strict=True):
            extra = -(-max(spare, 0) // hungry) if top > 0 else 0
            spare, hungry = spare - extra, hungry - (top > 0)
            lines.append(
                self._caption(name, label, unit, nan if column is None else values[column])
            )
            lines += bars(values, top, 1 + extra, colour, column)
        return [*lines, self._axis(start, end)]

    def _natural_span(self) -> float:
        """Returns the time to show: a column a sample if live, and otherwise all of it."""
        if self._live:
            return self._width * float(f"{self.timeline.usual_interval():.2g}")
        return max(self.timeline.times[-1], 1e-3)

    def _window(self) -> tuple[float, float]:
        last = max(self.timeline.times[-1], 1e-3)
        span = self._span or self._natural_span()
        end = min(max(last if self._end is None else self._end, span), max(last, span))
        return end - span, end

    def _move(self, direction: int) -> None:
        start, end = self._window()
        if self.cursor is None:
            self.cursor = min(end, self.timeline.times[-1])
            return
        step = (end - start) / self._width
        self.cursor = self.timeline.time_beside(self.cursor, direction, step)
        if not start < self.cursor <= end:
            self._end = self.cursor + (end - start) / 2

    def _caption(self, name: str, label: str, unit: str, at_cursor: float) -> Line:
        timeline = self.timeline
        totals = {
            series.MINOR_RATE: timeline.minor_faults,
            series.MAJOR_RATE: timeline.major_faults,
        }
        reading = (
            "now" if self._live and not timeline.ended else "last",
            next(filter(known, reversed(timeline.series[name])), nan),
        )
        if self.cursor is not None:
            reading = (f"at {clock(self.cursor)}", at_cursor)
        figures = (reading, ("peak", timeline.peak(name)), ("total", totals.get(name)))
        fields = [(word, quantity(v, unit) or "-") for word, v in figures if v is not None]
        line, padding = [text(f" {label:<15}", BOLD)], 9 if self._width >= 62 else 0
        for word, value in fields:  # as many as fit whole
            if Segment.get_line_length(line) + len(f"{word} {value}") > self._width + 2:
                break
            line += [text(f"{word} ", DIM), text(f"{value:<{padding}}  ")]
        return line

    def _axis(self, start: float, end: float) -> Line:
        left, middle, right = clock(start), clock((start + end) / 2), clock(end)
        between = f" {middle} ".center(max(0, self._width - len(left) - len(right) - 2), "─")
        return [text(f" {left} {between} {right}", DIM)]


def bars(values: list[float], top: float, rows: int, colour: Style, at: int | None) -> list[Line]:
    """Draws the values as vertical bars, `rows` lines high for a value of `top`."""
    heights = [max(1, round(value / top * rows * 8)) if value > 0 else 0 for value in values]
    lines, full, coded = [], _LEVELS[-1] * max(heights, default=0), "".join(map(chr, heights))
    for row in reversed(range(rows)):
        cells = coded.translate(" " * (8 * row) + _LEVELS + full)
        if row == 0:  # a sample of zero is not the same as no sample
            cells = "".join("_" if v == 0 else c for v, c in zip(values, cells, strict=True))
        if at is None:
            lines.append([Segment(" " + cells, colour)])
        else:
            mark = Segment("│", BOLD) if cells[at] in " _" else Segment(cells[at], BOLD)
            lines.append(
                [Segment(" " + cells[:at], colour), mark, Segment(cells[at + 1 :], colour)]
            )
    return lines
