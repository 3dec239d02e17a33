"""Chooses and labels the tick marks on the axes of the web page's charts."""

from math import ceil, floor, log10

from ctview.model.display import clock

_MOST_STEPS, _MOST_STEPS_OF_DAY = 8, 6  # a phone shows every other label
_DAY = 86_400
_CLOCK_STEPS = (10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200)
_NEAR_AN_END = 6  # percent of the axis; a centred label would stick out there


def value_marks(peak: float, unit: str) -> list[float]:
    """Returns round tick values for the top, middle and bottom of an axis that reaches `peak`."""
    scale = 1.0
    while unit == "bytes" and peak >= 2048 * scale:
        scale *= 1024
    half = _round_up(peak / 2 / scale, (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8))
    if unit != "count":  # these are written without a fraction
        half = ceil(half)
    return [2 * half * scale, half * scale, 0.0]


def time_label(time: float, began: int | None) -> str:
    """Formats a time as a time of day, or as elapsed time if `began` is None.

    `began` is the time of day at time 0, in seconds since midnight.
    """
    if began is None:
        return clock(time)
    hours, seconds = divmod((began + round(time)) % _DAY, 3600)
    return f"{hours:02}:{seconds // 60:02}:{seconds % 60:02}"


def time_axis(end: float, began: int | None = None) -> str:
    """Returns an SVG time axis from 0 to `end` seconds, as wide as its parent element."""
    least = max(end / _MOST_STEPS, 0.01) if began is None else max(end / _MOST_STEPS_OF_DAY, 1)
    if least <= 5:
        step = _round_up(least, (1, 2, 5))
    else:
        step = next((size for size in _CLOCK_STEPS if size >= least), ceil(least / _DAY) * _DAY)
    first = -(began or 0) % step
    marks = []
    for number in range(floor((end - first) / step + 1e-9) + 1):
        time = first + number * step
        percent = 100 * time / end if end else 0
        anchor = "middle"
        if percent < _NEAR_AN_END:
            anchor = "start"
        elif percent > 100 - _NEAR_AN_END:
            anchor = "end"
        x = f'"{percent:.2f}%"'
        marks.append(f'<line x1={x} x2={x} y2="4"/>')
        marks.append(f'<text x={x} y="15" text-anchor="{anchor}">{time_label(time, began)}</text>')
    return f'<svg class="axis">{"".join(marks)}</svg>'


def _round_up(value: float, factors: tuple[float, ...]) -> float:
    """Rounds `value` up to the nearest number that is one of `factors` times a power of ten."""
    power = 10.0 ** floor(log10(value))
    return next((factor * power for factor in factors if factor * power >= value), 10 * power)
