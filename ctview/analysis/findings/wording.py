"""Formats the names, times and lists in the sentences of findings."""

from ctview.analysis.tables.shorten import shorten
from ctview.model.display import quantity

TITLE_WIDTH = 74
_NAME_WIDTH = 100


def seconds(time: float) -> str:
    return quantity(time, "seconds")


def estimated(time: float) -> str:
    """Formats an estimated time in seconds, rounded to two significant digits."""
    rounded = float(f"{time:.2g}")
    return f"{rounded:,.0f} s" if rounded >= 10 else f"{rounded:g} s"


def rounded_count(number: float) -> str:
    return quantity(round(number), "count")


def named(name: str) -> str:
    """Shortens a function, template or file name to fit in a sentence."""
    return shorten(name, _NAME_WIDTH)


def title_with(name: str, before: str, after: str) -> str:
    """Returns `before + name + after`, with the name shortened so that it fits in a title."""
    return before + shorten(name, TITLE_WIDTH - len(before) - len(after)) + after


def listed(items: list[str]) -> str:
    """Joins items as in `a, b and c`."""
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)
