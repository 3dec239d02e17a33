"""Remembers walks of stacks, since a loop that faults gives the same one again and again."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from operator import itemgetter
from typing import NamedTuple

from ctview.live.perf.unwind import Walk

_MOST_KNOWN = 2000


class _Known(NamedTuple):
    walk: Walk
    indexes: list[int]  # of the words of the stack's copy that it read
    read: Callable[[Sequence[int]], object]
    values: object
    length: int  # of the copy
    bp: int | None  # None once it has proved not to matter


class KnownWalks:
    """Gives a walk again if its registers and every word that it read are the same."""

    def __init__(self) -> None:
        self._known: dict[Hashable, _Known] = {}

    def clear(self) -> None:
        self._known.clear()

    def find(self, start: Hashable, bp: int, stack: Sequence[int]) -> Walk | None:
        """`start` stands for the other registers that matter, and the chain of frame pointers."""
        known = self._known.get(start)
        if known and known.bp in (bp, None) and known.length == len(stack):
            return known.walk if known.read(stack) == known.values else None
        return None

    def add(
        self, start: Hashable, bp: int, stack: Sequence[int], indexes: list[int], walk: Walk
    ) -> None:
        if not indexes or walk.has_generated_code:
            return
        if len(self._known) >= _MOST_KNOWN:
            self._known.clear()
        read, before = itemgetter(*indexes), self._known.get(start)
        values = read(stack)
        # Optimized code mostly uses the frame pointer's register for something else.
        ignores_bp = (
            before and before.bp != bp and (before.indexes, before.values) == (indexes, values)
        )
        self._known[start] = _Known(
            walk, indexes, read, values, len(stack), None if ignores_bp else bp
        )
