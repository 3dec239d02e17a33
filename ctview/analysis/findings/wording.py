"""What the sentences of findings share."""

from ctview.analysis.tables.shorten import shorten
from ctview.model.display import quantity

TITLE_WIDTH = 74
_NAME_WIDTH = 100


def seconds(time: float) -> str:
    return quantity(time, "seconds")


def estimated(time: float) -> str:
    """To two digits, which is all that an estimate has."""
    rounded = float(f"{time:.2g}")
    return f"{rounded:,.0f} s" if rounded >= 10 else f"{rounded:g} s"


def named(name: str) -> str:
    return shorten(name, _NAME_WIDTH)


def title_with(name: str, before: str, after: str) -> str:
    """The name gets the room that the words leave."""
    return before + shorten(name, TITLE_WIDTH - len(before) - len(after)) + after


def listed(items: list[str]) -> str:
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)
