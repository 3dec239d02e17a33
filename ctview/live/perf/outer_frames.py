"""Completes a short copy of a stack with the callers that a deep copy showed."""

from __future__ import annotations

from ctview.live.perf.unwind import Call, Place, Stack, Walk

_MOST_CALLS = 20_000
_STARTUP = 3  # frames of the C library beneath `main`


class OuterFrames:
    """Remembers the callers of a function that ran at a given address of the stack.

    Two callers can have frames of one size, so the newest whole stack counts.
    """

    def __init__(self) -> None:
        self._known: dict[Call, tuple[Stack, int]] = {}  # and where in it the function is
        self._startup: dict[Place, Stack] = {}  # their callers never vary

    def learn(self, walk: Walk) -> None:
        """Takes in a walk that reached the root."""
        if walk.has_generated_code:  # an interpreter runs at one address for many callers
            for call in walk.calls:
                self._known.pop(call, None)
            return
        if len(self._known) > _MOST_CALLS:
            self._known.clear()
        stack = walk.stack()
        for index, call in enumerate(walk.calls):
            self._known[call] = stack, index
        for index in range(max(len(stack) - _STARTUP, 0), len(stack) - 1):
            if stack[index][0] is stack[-2][0]:
                self._startup[stack[index]] = stack[index + 1 :]

    def completed(self, walk: Walk) -> Stack | None:
        """Returns the whole stack of a walk that was cut, or None if its callers are unknown."""
        if outer := self._startup.get(walk.places[-1]):
            return (*walk.places, *outer)
        if walk.has_generated_code:
            return None
        if not (walk.calls and (found := self._known.get(walk.calls[-1]))):
            return None
        (stack, index), inner = found, len(walk.calls)
        outer, seen = stack[index + 1 :], tuple(walk.places[inner:])
        return (*walk.places[:inner], *outer) if outer[: len(seen)] == seen else None
