"""Draws a process's counters as bar charts over one time axis, and selects time ranges on them."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from itertools import pairwise
from math import ceil, floor, inf, nan
from typing import NamedTuple

from rich.segment import Segment
from rich.style import Style

from ctview.model import timeline as series
from ctview.model.costs import known
from ctview.model.display import clock, quantity
from ctview.model.timeline import Timeline
from ctview.tui.selection import FocusSelection
from ctview.tui.widgets.axes import round_top, time_axis
from ctview.tui.widgets.picture import BOLD, COLOURS, DIM, Line, Picture, text


class Plot(NamedTuple):
    """One of a process's charts, such as that of its minor faults or its CPU use."""

    series: str
    label: str
    unit: str
    colour: Style
    metric: str  # the table metric that corresponds to this chart


PLOTS = (
    Plot(series.MINOR_RATE, "Minor faults/s", "count", COLOURS[0], "minor_faults"),
    Plot(series.MAJOR_RATE, "Major faults/s", "count", COLOURS[5], "major_faults"),
    Plot(series.RSS, "RSS", "bytes", COLOURS[2], "resident"),
    Plot(series.CPU, "CPU", "percent", COLOURS[1], "cpu"),
)
_LEVELS = " ▁▂▃▄▅▆▇█"
_GUTTER = 10  # cells for the value axis
_STEPS = {"left": -1, "h": -1, "right": 1, "l": 1}
_SELECTING_STEPS = {"shift+left": -1, "H": -1, "shift+right": 1, "L": 1}
_ZOOMS = {"+": 0.5, "=": 0.5, "-": 2.0}


class Chart(Picture):
    """The bar charts of faults, memory and CPU use over time, for one process or thread.

    A screen column that covers several samples shows the largest, so that no spike is lost.
    `newest` is the last time in the whole profile, which gives all processes the same time axis.
    """

    def __init__(
        self, timeline: Timeline, selection: FocusSelection, newest: float, *, live: bool = False
    ) -> None:
        self.timeline, self._newest, self._live = timeline, newest, live
        self._selection, self._window = selection, selection.window
        self._plots = [plot for plot in PLOTS if plot.series in timeline.series]
        self._peaks = {plot: timeline.peak(plot.series) for plot in self._plots}

    def bounds(self) -> tuple[float, float]:
        """Returns the first and last time that the chart shows. There must be at least one
        sample.
        """
        return self._window.bounds(self.timeline, self._newest, live=self._live)

    def fewest_lines(self) -> int:
        """Returns the minimum number of screen lines in which all the charts fit.

        A chart whose values are all 0 needs only one line, for its caption.
        """
        return 1 + sum(2 if peak else 1 for peak in self._peaks.values())

    def press(self, key: str) -> bool:
        if not self.timeline.times:
            return False
        if key in _STEPS:
            self._window.anchor = None
            self._move(_STEPS[key])
        elif key in _SELECTING_STEPS:
            self._extend(_SELECTING_STEPS[key])
        elif key in _ZOOMS:
            start, end = self.bounds()
            self._window.zoom(max((end - start) * _ZOOMS[key], 4 * self.timeline.usual_interval()))
        else:
            return False
        return True

    def click(self, x: int, y: int) -> None:
        if self.timeline.times:
            self._window.cursor, self._window.anchor = self._time_at(x), None

    def drag(self, from_x: int, from_y: int, x: int, *, finished: bool) -> None:
        if self.timeline.times:
            if self._selection.dragged is None:  # once, as a live chart moves under the mouse
                self._window.cursor, self._window.anchor = None, self._time_at(from_x)
            self._selection.dragged = self._samples_between(self._window.anchor, self._time_at(x))
            if finished:
                self._selection.select(*self._selection.dragged)

    def draw(self, width: int, height: int) -> list[Line]:
        if not self._plots or not self.timeline.times:
            return [[text(" No samples of faults, memory or CPU yet.", DIM)]]
        columns = self._window.columns = max(width - _GUTTER - 1, 1)
        start, end = self.bounds()
        scale = columns / (end - start)
        cursor, at = self._window.cursor, None
        if cursor is not None and start <= cursor <= end:
            at = max(0, min(int((cursor - start) * scale - 1e-6), columns - 1))
        selected = None
        if times := self._selection.times(self._newest):
            left = floor((times[0] - start) * scale + 1e-6)
            selected = range(left, max(ceil((times[1] - start) * scale - 1e-6), left + 1))
        lines: list[Line] = []
        for plot, rows in self.heights(height).items():
            values = self.timeline.peaks(plot.series, start, end, columns)
            lines.append(self._caption(plot, None if at is None else values[at], width))
            top = round_top(max(filter(known, values), default=0.0), plot.unit)
            drawn = bars(values, top, rows, plot.colour, at, selected)
            for row, line in enumerate(drawn):
                lines.append([_value_label(top, plot.unit, row, rows), *line])
        began = self.timeline.facts.get(series.TIME_OF_DAY, "")
        axis = time_axis(
            start,
            end,
            columns,
            int(began) if began.isdecimal() else None,
            selected or range(0),
            None if at is None or cursor is None else (at, cursor),
        )
        return [*lines, [Segment("└".rjust(_GUTTER), DIM), *axis]]

    def heights(self, height: int) -> dict[Plot, int]:
        """Returns a dict from each chart that fits in `height` lines to the height of its bars.

        Each chart also takes one line for its caption.
        """
        rows: dict[Plot, int] = {}
        spare = height - 1
        for plot, peak in self._peaks.items():
            needed = 2 if peak else 1
            if needed <= spare or not rows:
                rows[plot], spare = needed - 1, spare - needed
        growing = [plot for plot in rows if rows[plot]] or list(rows)
        for extra in range(spare if growing else 0):
            rows[growing[extra % len(growing)]] += 1
        return rows

    def _time_at(self, x: int) -> float:
        start, end = self.bounds()
        fraction = (x - _GUTTER + 0.5) / self._window.columns
        return start + min(max(fraction, 1e-6), 1) * (end - start)

    def _samples_between(self, anchor: float | None, time: float) -> tuple[float, float]:
        """Returns the (start, end) of a time range from `anchor` to `time`, widened to whole
        samples.

        If `anchor` is None, the range is that of the one sample at `time`.
        """
        times = self.timeline.times
        ends = sorted((time if anchor is None else anchor, time))
        first, last = (min(bisect_left(times, end - 1e-9), len(times) - 1) for end in ends)
        return self.timeline.start_of(first), times[last]

    def _move(self, direction: int) -> float:
        window, (start, end) = self._window, self.bounds()
        if window.cursor is None:
            time = min(end, self.timeline.times[-1])
        else:
            step = (end - start) / window.columns
            time = self.timeline.time_beside(window.cursor, direction, step * 0.999)
        window.move_cursor(time, start, end)
        return time

    def _extend(self, direction: int) -> None:
        """Moves the chart's cursor left (-1) or right (1), and extends the selection to it."""
        window, times = self._window, self.timeline.times
        if window.cursor is None and (selected := self._selection.times(self._newest)):
            first = times[min(bisect_right(times, selected[0] + 1e-6), len(times) - 1)]
            window.anchor, window.cursor = (first, selected[1])[::direction]
        elif window.anchor is None:
            window.anchor = window.cursor
        time = self._move(direction)
        anchor = time if window.anchor is None else window.anchor
        self._selection.select(*self._samples_between(anchor, time))
        window.anchor, window.cursor = anchor, time

    def _caption(self, plot: Plot, at_cursor: float | None, width: int) -> Line:
        timeline, cursor = self.timeline, self._window.cursor
        totals = {
            series.MINOR_RATE: timeline.minor_faults,
            series.MAJOR_RATE: timeline.major_faults,
        }
        word = "now" if self._live and not timeline.ended else "last"
        reading = word, timeline.latest(plot.series)
        if cursor is not None:
            reading = f"at {clock(cursor)}", nan if at_cursor is None else at_cursor
        figures = (reading, ("peak", self._peaks[plot]), ("total", totals.get(plot.series)))
        fields = [
            (word, quantity(value, plot.unit) or "-")
            for word, value in figures
            if value is not None
        ]
        line, padding = [text(f" {plot.label:<15}", BOLD)], 9 if width >= 64 else 0
        for word, value in fields:  # as many as fit whole
            if Segment.get_line_length(line) + len(f"{word} {value}") > width:
                break
            line += [text(f"{word} ", DIM), text(f"{value:<{padding}}  ")]
        return line


def _value_label(top: float, unit: str, row: int, rows: int) -> Segment:
    """Returns the y-axis label for screen line `row` of a chart that is `rows` lines high.

    The first line is labelled `top`, the middle line `top / 2`, and the last line 0. The other
    lines show the axis without a number.
    """
    label = ""
    if row == 0:
        label = quantity(top, unit)
    elif row == rows - 1:
        label = "0"
    elif row == rows // 2 and rows > 3 and top > 0 and (unit != "percent" or top % 2 == 0):
        label = quantity(top / 2, unit)
    label = label if len(label) < _GUTTER else quantity(top / 1e6, unit) + " M"
    return Segment((label + "┤" if label else "│").rjust(_GUTTER), DIM)


def bars(
    values: list[float],
    top: float,
    rows: int,
    colour: Style,
    at: int | None,
    selected: range | None = None,
) -> list[Line]:
    """Draws one vertical bar for each value. A value of `top` fills all `rows` screen lines.

    `at` is the cursor's column. If `selected` is given, the columns outside that range are dimmed.
    """
    heights = [max(1, round(value / top * rows * 8)) if value > 0 else 0 for value in values]
    lines, full, coded = [], _LEVELS[-1] * max(heights, default=0), "".join(map(chr, heights))
    left, right = (-inf, inf) if selected is None else (selected.start, selected.stop)
    marks = {column for column in (left - 1, right, at) if column is not None}
    cuts = {0, len(values)}.union(marks, (column + 1 for column in marks))
    edges = sorted(int(cut) for cut in cuts if 0 <= cut <= len(values))
    for row in reversed(range(rows)):
        cells = coded.translate(" " * (8 * row) + _LEVELS + full)
        if row == 0:  # a sample of zero is not the same as no sample
            cells = "".join(
                "_" if value == 0 else cell for value, cell in zip(values, cells, strict=True)
            )
        line = []
        for first, last in pairwise(edges):
            piece, style = cells[first:last], colour if left <= first < right else DIM
            if first in marks and piece in " _":
                piece, style = "│", DIM
            line.append(Segment(piece, BOLD if first == at else style))
        lines.append(line)
    return lines
