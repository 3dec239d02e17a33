"""Works out what the percentages of perf's rows are, if their heading is missing."""

import re
from collections.abc import Sequence
from typing import NamedTuple

# perf sets the percentages of a group's events closer together than those of two columns.
_OF_A_GROUP = re.compile(r"[\d.,]++% {3}\d[.,]")
_OF_TWO_COLUMNS = re.compile(r"[\d.,]++%(?: {5}\d| {4}\d\d| {3}100)[.,]")
_ROUNDING = 0.005  # of one percentage
_CHILDREN_ASSUMED = (
    "the rows have no heading, and their percentages are taken for Children and Self; "
    "if they are of a group of events, the costs are wrong, so include the heading"
)
_OTHERS_LEFT_OUT = (
    "the rows have no heading, so their first percentage is taken for Overhead and the others "
    "are left out"
)


class Layout(NamedTuple):
    """Which percentage is the self cost. If it is not the first, the first is the total."""

    own: int
    doubt: str = ""


def spacing_of(line: str) -> str:
    """Returns what the gap after a row's first percentage says: `group`, `columns` or nothing."""
    if _OF_A_GROUP.match(line):
        return "group"
    return "columns" if _OF_TWO_COLUMNS.match(line) else ""


def layout_of(rows: Sequence[Sequence[float]], spacings: set[str]) -> Layout:
    """Returns the layout that the figures allow or, if they allow two, that the spacing shows."""
    width = min(map(len, rows))
    if width == 1:
        return Layout(0)
    # --show-cpu-utilization divides the self cost into sys and usr, and perhaps a guest's.
    for own in (0, 1):
        if width - own in (3, 5) and all(_is_divided(row[own:width]) for row in rows):
            return Layout(own)
    own = 1 if width % 2 else width // 2  # all the totals stand before the self costs
    if any(row[own] > row[0] for row in rows):
        return Layout(0, _OTHERS_LEFT_OUT)
    excess, rounding = sum(row[0] for row in rows) - 100, _ROUNDING * (len(rows) + 2)
    if excess > rounding or all(row[own] == row[0] for row in rows):
        return Layout(own)
    if "columns" in spacings:
        return Layout(own)
    if "group" in spacings or (len(rows) > 1 and excess >= -rounding):
        return Layout(0, _OTHERS_LEFT_OUT)
    return Layout(own, _CHILDREN_ASSUMED)


def _is_divided(percents: Sequence[float]) -> bool:
    whole, *parts = percents
    return abs(whole - sum(parts)) <= _ROUNDING * len(percents)
