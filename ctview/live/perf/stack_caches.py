"""Caches unwound stacks, to skip repeated unwinding and to complete truncated stacks."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from operator import itemgetter
from typing import NamedTuple

from ctview.live.perf.unwind import Call, Place, Stack, Walk

_MAX_CALLS = 20_000
_STARTUP = 3  # frames of the C library beneath `main`
_MAX_CACHED_WALKS = 2000


class OuterFrames:
    """Completes truncated stacks with the outer frames of earlier, complete stacks.

    Two frames match if they have the same function and the same address on the stack. If several
    earlier stacks have a matching frame, the callers are taken from the newest.
    """

    def __init__(self) -> None:
        self._callers: dict[Call, tuple[Stack, int]] = {}  # and where in it the function is
        self._startup: dict[Place, Stack] = {}  # their callers never vary

    def learn(self, walk: Walk) -> None:
        """Remembers the callers of each frame in a stack that was unwound completely."""
        if walk.has_generated_code:  # an interpreter runs at one address for many callers
            for call in walk.calls:
                self._callers.pop(call, None)
            return
        if len(self._callers) > _MAX_CALLS:
            self._callers.clear()
        stack = walk.stack()
        for index, call in enumerate(walk.calls):
            self._callers[call] = stack, index
        for index in range(max(len(stack) - _STARTUP, 0), len(stack) - 1):
            if stack[index][0] is stack[-2][0]:
                self._startup[stack[index]] = stack[index + 1 :]

    def completed(self, walk: Walk) -> Stack | None:
        """Completes the truncated stack in `walk` with outer frames from an earlier stack.

        Returns the completed stack, or None if no earlier stack matches.
        """
        if outer := self._startup.get(walk.places[-1]):
            return (*walk.places, *outer)
        if walk.has_generated_code:
            return None
        if not (walk.calls and (remembered := self._callers.get(walk.calls[-1]))):
            return None
        (stack, index), inner = remembered, len(walk.calls)
        outer, seen = stack[index + 1 :], tuple(walk.places[inner:])
        return (*walk.places[:inner], *outer) if outer[: len(seen)] == seen else None


class _CachedWalk(NamedTuple):
    walk: Walk
    indexes: list[int]  # of the words of the stack's copy that it read
    read: Callable[[Sequence[int]], object]
    values: object
    length: int  # of the copy
    bp: int | None  # None once it has proved not to matter


class WalkCache:
    """Caches unwound stacks, because a loop that causes page faults repeats the same stack.

    A result is reused if the registers and all stack words that the unwinder read are unchanged.
    """

    def __init__(self) -> None:
        self._cache: dict[Hashable, _CachedWalk] = {}

    def clear(self) -> None:
        self._cache.clear()

    def find(self, start: Hashable, bp: int, stack: Sequence[int]) -> Walk | None:
        """Returns the cached result of unwinding an identical stack, or None.

        `bp` is the frame pointer register, and `stack` holds the copied stack words. `start` is the
        cache key. It holds the other registers that affect unwinding, and the kernel's call chain
        (the return addresses found by following frame pointers).
        """
        cached = self._cache.get(start)
        if cached and cached.bp in (bp, None) and cached.length == len(stack):
            return cached.walk if cached.read(stack) == cached.values else None
        return None

    def add(
        self, start: Hashable, bp: int, stack: Sequence[int], indexes: list[int], walk: Walk
    ) -> None:
        if not indexes or walk.has_generated_code:
            return
        if len(self._cache) >= _MAX_CACHED_WALKS:
            self._cache.clear()
        read, before = itemgetter(*indexes), self._cache.get(start)
        values = read(stack)
        # Optimized code mostly uses the frame pointer's register for something else.
        is_same = before and (before.indexes, before.values) == (indexes, values)
        needed_bp = None if before and is_same and before.bp != bp else bp
        self._cache[start] = _CachedWalk(walk, indexes, read, values, len(stack), needed_bp)
