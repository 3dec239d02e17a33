"""Formats the names, times and lists in the sentences of findings."""

from ctview.analysis.tables.shorten import shorten
from ctview.model.display import quantity

TITLE_WIDTH = 74
_NAME_WIDTH = 100


def seconds(time: float) -> str:
    return quantity(time, "seconds")


def estimated(time: float) -> str:
    """Formats seconds to two digits, which is all that an estimate has."""
    rounded = float(f"{time:.2g}")
    return f"{rounded:,.0f} s" if rounded >= 10 else f"{rounded:g} s"


def named(name: str) -> str:
    """Shortens a name to fit in a sentence."""
    return shorten(name, _NAME_WIDTH)


def title_with(name: str, before: str, after: str) -> str:
    """Returns a title with a name in it, shortened to the room that the other words leave."""
    return before + shorten(name, TITLE_WIDTH - len(before) - len(after)) + after


def listed(items: list[str]) -> str:
    """Joins items as in `a, b and c`."""
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)
