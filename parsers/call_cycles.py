"""Finds the recursion in a call graph."""

from collections import defaultdict
from collections.abc import Iterable


def find_cycles(edges: Iterable[tuple[int, int]], *, self_calls: bool = False) -> dict[int, int]:
    """Maps each function in a cycle of calls to a number that identifies its cycle.

    `edges` are (caller, callee) pairs. A function that calls only itself is included if
    `self_calls` is set. This is Kosaraju's algorithm for strongly connected components.
    """
    callees: defaultdict[int, list[int]] = defaultdict(list)
    callers: defaultdict[int, list[int]] = defaultdict(list)
    for caller, callee in edges:
        callees[caller].append(callee)
        callers[callee].append(caller)
    cycles: dict[int, int] = {}
    visited: set[int] = set()
    for root in reversed(_finishing_order(callees)):
        if root in visited:
            continue
        visited.add(root)
        component = [root]
        for node in component:
            unvisited = set(callers[node]) - visited
            visited |= unvisited
            component.extend(unvisited)
        if len(component) > 1 or (self_calls and root in callers[root]):
            cycles |= dict.fromkeys(component, root)
    return cycles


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
