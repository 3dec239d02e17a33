"""Which nodes of a call graph can reach themselves."""

from collections import defaultdict
from collections.abc import Iterable


def in_cycles(edges: Iterable[tuple[int, int]]) -> set[int]:
    """Kosaraju's algorithm, with loops in place of recursion."""
    callees: defaultdict[int, list[int]] = defaultdict(list)
    callers: defaultdict[int, list[int]] = defaultdict(list)
    for caller, callee in edges:
        callees[caller].append(callee)
        callers[callee].append(caller)
    found: set[int] = set()
    placed: set[int] = set()
    for root in reversed(_finishing_order(callees)):
        if root in placed:
            continue
        placed.add(root)
        component = [root]
        for node in component:
            fresh = set(callers[node]) - placed
            placed |= fresh
            component.extend(fresh)
        if len(component) > 1 or root in callers[root]:
            found.update(component)
    return found


def _finishing_order(callees: dict[int, list[int]]) -> list[int]:
    order: list[int] = []
    seen: set[int] = set()
    stack = [(node, False) for node in callees]
    while stack:
        node, finished = stack.pop()
        if finished:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            stack.extend((callee, False) for callee in callees.get(node, ()))
    return order
