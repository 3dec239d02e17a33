"""Chooses round numbers for the axes of a chart, and draws its time axis."""

from __future__ import annotations

from itertools import groupby
from math import ceil, floor, log10

from rich.segment import Segment

from ctview.output.html.axes import time_label
from ctview.tui.widgets.picture import BOLD, CURSOR, DIM, Line

_ROUND_TOPS = (1, 1.5, 2, 3, 4, 5, 6, 8, 10)
_MINUTE, _HOUR, _DAY = 60, 3600, 86_400
_TICK_STEPS = (
    *(0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30),
    *(minutes * _MINUTE for minutes in (1, 2, 5, 10, 15, 30)),
    *(hours * _HOUR for hours in (1, 2, 3, 6, 12)),
    *(days * _DAY for days in (1, 2, 7, 30)),
)
_CELLS_PER_TICK = 12


def round_top(peak: float, unit: str) -> float:
    """Returns a round value for the top of a chart's axis, so that the scale seldom changes."""
    if not 0 < peak < 1e300:
        return 0.0
    if unit == "percent" and peak > 80:  # round to whole cores, allowing 5% of jitter
        return 100.0 * ceil((peak - 5) / 100)
    scale = 1.0
    while unit == "bytes" and peak > 1000 * scale:
        scale *= 1024
    power = 10.0 ** floor(log10(max(peak / scale, 1)))
    tops = (factor * power * scale for factor in _ROUND_TOPS if factor * power % 1 == 0)
    return next((top for top in tops if top >= peak), peak)


def time_axis(
    start: float,
    end: float,
    width: int,
    began: int | None,
    selected: range,
    cursor: tuple[int, float] | None,
) -> Line:
    """Draws a time axis with ticks at round times, and marks the selection and the cursor.

    `began` is the time of day at time 0, in seconds since midnight. If it is None, the labels show
    elapsed time. `selected` is a range of screen columns. `cursor` is (screen column, time).
    """
    cells = ["═" if column in selected else "─" for column in range(width)]
    styles = [BOLD if column in selected else DIM for column in range(width)]
    taken: set[int] = set()
    if cursor:
        label = time_label(cursor[1], began)[:width]
        left = max(0, min(cursor[0] - len(label) // 2, width - len(label)))
        cells[left : left + len(label)] = label
        styles[left : left + len(label)] = [CURSOR] * len(label)
        taken.update(range(left - 1, left + len(label) + 1))
    shortest = (end - start) * _CELLS_PER_TICK / width
    if began is not None or end > 100:  # such labels have whole seconds
        shortest = max(shortest, 1)
    step = next((step for step in _TICK_STEPS if step >= shortest), shortest)
    offset = began or 0
    for number in range(ceil((start + offset) / step - 1e-9), floor((end + offset) / step) + 1):
        time = number * step - offset
        left = round((time - start) / (end - start) * width)
        label = "┬" + time_label(time, began)
        if left == width:  # the tick is at the right edge
            label, left = label[1:] + "┬", width - len(label)
        columns = range(left, left + len(label))
        if left >= 0 and columns.stop <= width and taken.isdisjoint(columns):
            cells[left : columns.stop] = label
            taken.update(range(left, columns.stop + 1))
    runs = groupby(zip(cells, styles, strict=True), key=lambda pair: pair[1])
    return [Segment("".join(cell for cell, _ in run), style) for style, run in runs]
