"""Tells which lines of two versions of a file are one line."""

from __future__ import annotations

from difflib import SequenceMatcher
from itertools import takewhile
from operator import eq

_MOST_ALIGNED = 3000  # lines between the first and the last edit; beyond, common ones are skipped


def earlier_lines(old: bytes, new: bytes) -> dict[int, int]:
    """Returns the old number of each new line that has one, given a mark for each line.

    Lines that were edited in place keep their partners.
    """
    start = _shared(old, new)
    end = _shared(old[start:][::-1], new[start:][::-1])
    before, after = old[start : len(old) - end], new[start : len(new) - end]
    runs = [(0, 0, start), (len(old) - end, len(new) - end, end)]
    matcher = SequenceMatcher(None, before, after, autojunk=len(after) > _MOST_ALIGNED)
    for _, old_from, old_to, new_from, new_to in matcher.get_opcodes():
        if old_to - old_from == new_to - new_from:
            runs.append((start + old_from, start + new_from, new_to - new_from))
    return {b + n: a + n for a, b, length in runs for n in range(1, length + 1)}


def _shared(old: bytes, new: bytes) -> int:
    """Counts the marks that both begin with."""
    return sum(takewhile(bool, map(eq, old, new)))
