"""Sorts rows by value or name, and searches their names."""

import heapq
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from operator import itemgetter

from ctview.model.costs import WORTH_NUMPY
from ctview.model.profile import names_at

REGEX_PREFIX = "re:"
_NAMES_IN_MEMORY = 100_000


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
    # A large build's names do not fit in memory, so they are sorted in runs, which are merged.
    runs = []
    for start in range(0, len(names), _NAMES_IN_MEMORY):
        rows = range(start, min(start + _NAMES_IN_MEMORY, len(names)))
        folded = dict(zip(rows, map(str.casefold, names_at(names, rows)), strict=True))
        runs.append(array("i", sorted(rows, key=folded.__getitem__, reverse=descending)))
    if len(runs) == 1:
        return runs[0]
    named_runs = [zip(map(str.casefold, names_at(names, run)), run, strict=True) for run in runs]
    merged = heapq.merge(*named_runs, key=itemgetter(0), reverse=descending)
    return array("i", map(itemgetter(1), merged))


def typed_pattern(text: str) -> re.Pattern[str]:
    """Compiles search text into a regex that matches it literally.

    The match ignores case unless the text has a capital letter.
    """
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
    is_match = bytearray(max(rows, default=-1) + 1)
    for row in rows:
        is_match[row] = True
    # A large build's names are on disk, in the order of the rows' numbers.
    candidates = array("i", compress(range(len(is_match)), is_match))
    # Even with no rows there is one batch, so that an invalid pattern is reported.
    for start in range(0, max(len(candidates), 1), _NAMES_IN_MEMORY):
        batch = candidates[start : start + _NAMES_IN_MEMORY]
        if regex:
            from ctview.analysis.tables.regex_search import regex_matches  # subprocess

            results: Iterable[int] = regex_matches(regex, names_at(names, batch))
        else:
            results = _have_all_words(names_at(names, batch), text.split())
        for row, result in zip(batch, results, strict=True):
            is_match[row] = result
    return list(filter(is_match.__getitem__, rows))


def _have_all_words(names: Iterable[str], words: Sequence[str]) -> Iterator[bool]:
    """Yields whether each name holds all the words. A word with no capital matches any case."""
    ignore_case = [(word, word == word.lower()) for word in words]
    for name in names:
        for word, is_lower in ignore_case:
            if word not in name and not (is_lower and word in name.lower()):
                yield False
                break
        else:
            yield True
