"""Formats numbers and names for people to read."""

import os
import re
from collections.abc import Sequence

# Control characters, line separators, direction overrides and bytes that did not decode.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_SIZES = ("B", "KiB", "MiB", "GiB", "TiB")


def printable(text: str) -> str:
    """Returns the text with its control characters escaped, so that no terminal acts on them."""
    if text.isprintable():  # several times quicker than the search
        return text
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def as_text(path: str) -> str:
    """Returns a path with its non-UTF-8 bytes replaced by U+FFFD, so that it can be saved."""
    return os.fsencode(path).decode(errors="replace")


def quantity(value: float, unit: str) -> str:
    """Formats a value with its unit, such as `1.20 s` or `35 MiB`. NaN gives an empty string."""
    if value != value:
        return ""
    if value < 0:
        return "-" + quantity(-value, unit)
    if unit == "seconds":
        return _duration(value)
    if unit == "bytes":
        return _size(value)
    if unit == "bytes/s":
        return _size(value) + "/s"
    if unit == "percent":
        return f"{value:.0f}%"
    if unit == "id":
        return f"{value:.0f}"
    for bound, suffix in ((1e12, "T"), (1e9, "G"), (1e6, "M")):
        if value >= max(bound, 1e7):
            return f"{value / bound:,.1f} {suffix}"
    return f"{value:,.0f}" if value >= 100 or value == round(value) else f"{value:.3g}"


def at_least(figure: str) -> str:
    """Prefixes a formatted figure with `≥` to mark it as a lower bound. Empty text stays empty."""
    return figure and f"≥ {figure}"


def share(value: float, whole: float | None) -> str:
    """Formats a value as a percentage of `whole`. It is empty if either is unknown."""
    if not whole or value != value:
        return ""
    percent = 100 * value / whole
    return f"{percent:.1f}%" if 0 < percent < 9.95 else f"{percent:.0f}%"


def clock(seconds: float) -> str:
    """Formats a point on a time axis, such as `12.5 s` or `3:20`."""
    if seconds < 100:
        return f"{round(seconds, 2):g} s"
    minutes, rest = divmod(round(seconds), 60)
    return (
        f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"
    )


def counted(number: int, noun: str, plural: str = "") -> str:
    """Returns a number with its noun, such as `1 file` or `2,000 files`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def first_few(names: Sequence[str], limit: int) -> str:
    """Joins up to `limit` names with commas, and counts the rest, as in `a, b and 3 more`."""
    more = len(names) - limit
    return ", ".join(names[:limit]) + (f" and {more:,} more" if more > 0 else "")


def _duration(seconds: float) -> str:
    if seconds >= 1000:
        return f"{seconds:,.0f} s"
    if seconds >= 0.09995:
        return f"{seconds:.2f} s"
    for scale, suffix in ((1e3, "ms"), (1e6, "µs"), (1e9, "ns")):
        if seconds * scale >= 0.9995:
            return f"{seconds * scale:.3g} {suffix}"
    return "0 s"


def _size(size: float) -> str:
    power = 0
    while size >= 1024 and power < len(_SIZES) - 1:
        size, power = size / 1024, power + 1
    return f"{size:.{1 if power and size < 9.95 else 0}f} {_SIZES[power]}"
