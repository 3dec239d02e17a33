"""Sorts rows by value or name, and searches their names."""

import re
from collections.abc import Sequence
from itertools import compress

from ctview.model.costs import WORTH_NUMPY
from ctview.model.profile import names_at

REGEX_PREFIX = "re:"


def ranked(
    values: Sequence[float], *, descending: bool = True, most: int | None = None
) -> Sequence[int]:
    """Returns the indexes of `values` sorted by value, and at most `most` of them.

    Equal values keep their order, and NaN comes last.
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
    """Compiles search text into a literal pattern, which ignores case unless it has a capital."""
    return re.compile(re.escape(text), 0 if text != text.lower() else re.IGNORECASE)


def typed_regex(text: str) -> str | None:
    """Returns the regular expression in search text that starts with `re:`, or else None.

    `re::name` is taken as a C++ name, not as a regular expression.
    """
    if text.startswith(REGEX_PREFIX) and not text.startswith(REGEX_PREFIX + ":"):
        return text.removeprefix(REGEX_PREFIX)
    return None


def matching(rows: Sequence[int], names: Sequence[str], text: str) -> Sequence[int]:
    """Returns the rows whose name holds every typed word, or matches the pattern after `re:`.

    Raises `PatternError` for a pattern that is not valid or takes too long.
    """
    regex = typed_regex(text)
    if not text.split() or regex == "":
        return rows
    found = sorted(rows)  # a large build's names are on disk, in this order
    if regex:
        from ctview.analysis.tables.regex_search import regex_matches  # subprocess

        found = list(compress(found, regex_matches(regex, names_at(names, found))))
    else:
        for pattern in map(typed_pattern, text.split()):
            found = list(compress(found, map(pattern.search, names_at(names, found))))
    return list(filter(set(found).__contains__, rows))
