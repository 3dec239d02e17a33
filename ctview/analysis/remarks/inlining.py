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
        """Yields (depth, remark) for each call that was inlined into `function`, in preorder.

        If there are too many calls, the output is cut short and ends with (0, None).

        Set `bottom_up` for a compiler that inlines the innermost calls first. Such a compiler may
        inline h into g, and then g into `function`. With `bottom_up`, h is then listed under g.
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
        """Groups the inlining remarks of a function by the chain of calls that encloses each call.

        Each key is a tuple of the enclosing inlined functions. Suppose that `function` inlines g,
        and g inlines h. The remark about g then has the key (), and the remark about h has the key
        ("g",). If no remark reports that g was inlined, the remark about h has the key () instead.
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
