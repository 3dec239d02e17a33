"""Works out which function was inlined into which."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from ctview.model.remark import Remark

_MOST_IN_TREE = 5000


class Inlining:
    """The calls that the compiler inlined or refused to inline, indexed by caller and by callee."""

    def __init__(self, remarks: Iterable[Remark], key: Callable[[str], str]) -> None:
        self._key, self._under = key, cache(self._by_chain)
        self.into: defaultdict[str, list[Remark]] = defaultdict(list)
        self.copies_of: defaultdict[str, list[Remark]] = defaultdict(list)
        self.refused_in: defaultdict[str, list[Remark]] = defaultdict(list)
        self.refused_of: defaultdict[str, list[Remark]] = defaultdict(list)
        calls = [
            remark for remark in remarks if remark.topic == "inline" and remark.kind != "analysis"
        ]
        done = {self._site(call) for call in calls if call.kind == "passed"}
        # A call that the early inliner refuses may be inlined by a later pass.
        self.overruled = {e for e in calls if e.kind == "missed" and self._site(e) in done}
        for call in calls:
            if call.function and call.callee and call not in self.overruled:
                is_done = call.kind == "passed"
                (self.into if is_done else self.refused_in)[key(call.function)].append(call)
                (self.copies_of if is_done else self.refused_of)[key(call.callee)].append(call)

    def hosts(self, function: str) -> set[str]:
        """Returns a function and all the functions that it was inlined into, even indirectly."""
        hosts, waiting = {function}, [function]
        while waiting:
            callers = {self._key(e.function or "") for e in self.copies_of.get(waiting.pop(), ())}
            waiting += callers - hosts
            hosts |= callers
        return hosts

    def tree(self, function: str, *, bottom_up: bool) -> Iterator[tuple[int, Remark | None]]:
        """Yields (depth, remark) for each call that was inlined into a function, in preorder.

        If there are too many calls, the last item is (0, None). Set `bottom_up` if the compiler
        inlines into a callee before it inlines that callee. Then, if h was inlined into g and g
        into this function, h is also listed under g.
        """
        # A call, the function in whose remarks it stands, and the functions above it.
        waiting: list[tuple[Remark, str, tuple[str, ...]]]
        waiting = [(top, function, (function,)) for top in self._under(function)[()][::-1]]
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
                inner += [(nested, callee) for nested in self._under(callee)[()]]
            waiting += [(nested, holder, (*above, callee)) for nested, holder in reversed(inner)]
        if waiting:
            yield 0, None

    def _by_chain(self, function: str) -> dict[tuple[str, ...], list[Remark]]:
        """Groups the remarks about the calls that were inlined into a function, by nesting.

        A call's key lists the inlined functions that it is nested in. If f inlines g, which inlines
        h, the key is () for the call of g and ("g",) for the call of h. The key is also () if no
        remark reports the inlining of the enclosing functions.
        """
        calls = [(tuple(map(self._key, call.via)), call) for call in self.into.get(function, ())]
        chains = {(*chain, self._key(call.callee or "")) for chain, call in calls}
        found = defaultdict(list)
        for chain, call in calls:
            found[chain if chain in chains else ()].append(call)
        return found

    def _site(self, call: Remark) -> tuple[object, ...]:
        names = (self._key(name or "") for name in (call.function, call.callee))
        return (call.file, call.line, call.column, call.via, *names)
