"""Tells which inclusive costs of a call graph may hold the same work twice."""

from collections import defaultdict
from collections.abc import Iterable

from ctview.parsers.angles import open_angles


def split_level(name: str) -> tuple[str, bool]:
    """The function in `name'2` or `name'caller`, and whether it is already on the stack."""
    base, _, context = name.partition("'")
    if not (base and context) or open_angles(base) > 0 or base.count("(") > base.count(")"):
        return name, False
    return base, context.partition("'")[0].isdigit()


def cycles_of(calls: Iterable[tuple[int, int]]) -> dict[int, int]:
    """For each function that calls itself by way of others, a number that its cycle shares."""
    callees: defaultdict[int, list[int]] = defaultdict(list)
    callers: defaultdict[int, list[int]] = defaultdict(list)
    for caller, callee in calls:
        callees[caller].append(callee)
        callers[callee].append(caller)
    finished, seen = [], set()
    path: list[int] = []
    for root in list(callees):
        if root not in seen:
            seen.add(root)
            path.append(root)
        while path:
            if not callees[path[-1]]:
                finished.append(path.pop())
            elif (callee := callees[path[-1]].pop()) not in seen:
                seen.add(callee)
                path.append(callee)
    cycles: dict[int, int] = {}
    for root in reversed(finished):
        members = [root] if root in seen else []
        seen.discard(root)
        for member in members:
            reached = seen.intersection(callers[member])
            seen -= reached
            members += reached
        if len(members) > 1:
            cycles |= dict.fromkeys(members, root)
    return cycles
