"""Works out which function was inlined into which."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from ctview.model.remark import Remark

_MOST_IN_TREE = 5000


class Inlining:
    """The calls that were inlined or refused, by the keys of their callers and callees."""

    def __init__(self, remarks: Iterable[Remark], key: Callable[[str], str]) -> None:
        self._key, self._under = key, cache(self._by_chain)
        self.into: defaultdict[str, list[Remark]] = defaultdict(list)
        self.copies_of: defaultdict[str, list[Remark]] = defaultdict(list)
        self.refused_in: defaultdict[str, list[Remark]] = defaultdict(list)
        self.refused_of: defaultdict[str, list[Remark]] = defaultdict(list)
        calls = [each for each in remarks if each.topic == "inline" and each.kind != "analysis"]
        done = {self._site(each) for each in calls if each.kind == "passed"}
        # An early inliner leaves calls that a later one takes.
        self.overruled = {e for e in calls if e.kind == "missed" and self._site(e) in done}
        for each in calls:
            if each.function and each.callee and each not in self.overruled:
                is_done = each.kind == "passed"
                (self.into if is_done else self.refused_in)[key(each.function)].append(each)
                (self.copies_of if is_done else self.refused_of)[key(each.callee)].append(each)

    def hosts(self, function: str) -> set[str]:
        """Returns the function and all functions that hold a copy of its code."""
        found, waiting = {function}, [function]
        while waiting:
            callers = {self._key(e.function or "") for e in self.copies_of.get(waiting.pop(), ())}
            waiting += callers - found
            found |= callers
        return found

    def tree(self, function: str, *, bottom_up: bool) -> Iterator[tuple[int, Remark | None]]:
        """Yields the calls inlined into a function, with their depths, in preorder.

        A final None means that there are too many. A compiler that works bottom up inlines a callee
        along with what is already in it.
        """
        # A call, the function in whose remarks it stands, and the functions above it.
        waiting: list[tuple[Remark, str, tuple[str, ...]]]
        waiting = [(each, function, (function,)) for each in self._under(function)[()][::-1]]
        opened: set[tuple[tuple[str, ...], str]] = set()
        for _ in range(_MOST_IN_TREE):
            if not waiting:
                return
            call, owner, above = waiting.pop()
            yield len(above) - 1, call
            callee = self._key(call.callee or "")
            if (above, callee) in opened:  # a second call of the same function
                continue
            opened.add((above, callee))
            inner = [(e, owner) for e in self._under(owner)[*map(self._key, call.via), callee]]
            if bottom_up and callee not in above:
                inner += [(each, callee) for each in self._under(callee)[()]]
            waiting += [(each, holder, (*above, callee)) for each, holder in reversed(inner)]
        if waiting:
            yield 0, None

    def _by_chain(self, function: str) -> dict[tuple[str, ...], list[Remark]]:
        """Groups a function's inlined calls by their chain. An unknown chain counts as none."""
        calls = [(tuple(map(self._key, each.via)), each) for each in self.into.get(function, ())]
        chains = {(*chain, self._key(each.callee or "")) for chain, each in calls}
        found = defaultdict(list)
        for chain, each in calls:
            found[chain if chain in chains else ()].append(each)
        return found

    def _site(self, call: Remark) -> tuple[object, ...]:
        names = (self._key(name or "") for name in (call.function, call.callee))
        return (call.file, call.line, call.column, call.via, *names)
