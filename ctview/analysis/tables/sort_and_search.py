"""Sorts rows by value or name, and searches their names."""

import re
from collections.abc import Sequence
from itertools import compress

from ctview.model.costs import WORTH_NUMPY


def ranked(
    values: Sequence[float], *, descending: bool = True, most: int | None = None
) -> Sequence[int]:
    """Returns row numbers in order of value: all, or at most so many.

    Ties keep their order, and unknown values come last.
    """
    if len(values) >= WORTH_NUMPY:
        import numpy as np

        column = -np.asarray(values) if descending else np.asarray(values)
        if not most or most >= len(column):
            return np.argsort(column, kind="stable").data[:most]
        near = np.flatnonzero(~(column > np.partition(column, most)[most]))
        return near[np.argsort(column[near], kind="stable")].data[:most]
    rows = range(len(values))
    present = [row for row in rows if values[row] == values[row]]
    present.sort(key=values.__getitem__, reverse=descending)
    return (present + [row for row in rows if values[row] != values[row]])[:most]


def alphabetical(names: Sequence[str], *, descending: bool) -> Sequence[int]:
    """Returns row numbers in order of name, ignoring case."""
    folded = [name.casefold() for name in names]
    return sorted(range(len(names)), key=folded.__getitem__, reverse=descending)


def typed_pattern(text: str) -> re.Pattern[str]:
    """Returns a pattern that matches the text literally. A capital letter makes case matter."""
    return re.compile(re.escape(text), 0 if text != text.lower() else re.IGNORECASE)


def matching(rows: Sequence[int], names: Sequence[str], text: str) -> Sequence[int]:
    """Returns the rows whose name holds every typed word."""
    if not text.split():
        return rows
    found = sorted(rows)  # a large build's names are on disk, in this order
    for pattern in map(typed_pattern, text.split()):
        found = list(compress(found, map(pattern.search, map(names.__getitem__, found))))
    return list(filter(set(found).__contains__, rows))
