"""Pairs each loop in an old optimization report with the same loop in a new one.

The source may have been edited in between, so line numbers can differ.
"""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

_BAND = 30  # loops; how far a pairing may stray beyond the difference in their number
_SCORE = attrgetter("score")


class LoopPosition(NamedTuple):
    """Where a loop is, and what the optimizer did with it."""

    line: int
    column: int | None
    decision: str


class _Path(NamedTuple):
    score: float = 0
    shift: int = 0  # of the last pair, in lines
    pair: tuple[int, int] | None = None
    before: _Path | None = None


def match_loops(old: Sequence[LoopPosition], new: Sequence[LoopPosition]) -> list[tuple[int, int]]:
    """Pairs a file's loops in an old and a new optimization report, despite edits to the source.

    Returns (old index, new index) pairs in order. The matching prefers two loops that start in the
    same column. It also prefers a constant line offset: if one loop moved down 3 lines, the next
    loop probably did too.
    """
    if _layout(old) == _layout(new):
        return [(number, number) for number in range(len(old))]
    behind, ahead = (_BAND + max(0, more) for more in (len(old) - len(new), len(new) - len(old)))
    above: dict[int, _Path] = {}
    runs: dict[int, _Path] = {}  # those that end in a pair, whose shift the next may share
    best = nothing = _Path()
    for i, ours in enumerate(old):
        row, ending = {}, {}
        left = above.get(i - behind - 1, nothing)
        for j in range(max(0, i - behind), min(len(new), i + ahead + 1)):
            shift = new[j].line - ours.line
            longer = (
                _Path(p.score + _likeness(ours, new[j], abs(shift - p.shift)), shift, (i, j), p)
                for p in (above.get(j - 1, nothing), runs.get(j - 1, nothing))
            )
            ending[j] = max(longer, key=_SCORE)
            left = row[j] = best = max(left, above.get(j, nothing), ending[j], key=_SCORE)
        above, runs = row, ending
    pairs = []
    while best.pair and best.before:
        pairs.append(best.pair)
        best = best.before
    return pairs[::-1]


def _layout(loops: Sequence[LoopPosition]) -> list[tuple[int, int | None]]:
    """Returns (line offset from the first loop, column) for each loop."""
    return [(loop.line - loops[0].line, loop.column) for loop in loops]


def _likeness(old: LoopPosition, new: LoopPosition, jump: int) -> float:
    nearness = 3 if jump == 0 else 2 / jump**0.5 - 1
    same_column = 2 if old.column == new.column else 0
    return nearness + same_column + (1.1 if old.decision == new.decision else 0)
