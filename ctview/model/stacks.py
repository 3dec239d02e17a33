"""Whole stacks, as a forest in columns."""

from __future__ import annotations

from array import array
from collections.abc import Iterable
from dataclasses import dataclass, field

from ctview.model.costs import Floats, Ints, Values, floats, ints


@dataclass
class Stacks:
    """Nodes in preorder: the subtree of node `n` is the nodes from `n` up to `n + size[n]`.

    One stack may mix views: a function and then the line in it, or a template and then one
    instantiation of it. A row's self cost is its cost less that of nested rows of the same view.
    """

    entry: Ints = field(default_factory=ints)
    up: Ints = field(default_factory=ints)  # how far back the parent is; 0 for a root
    size: Ints = field(default_factory=ints)
    unit: Ints = field(default_factory=ints)
    own: dict[str, Floats] = field(default_factory=dict)  # outside all child nodes; never NaN
    count: Floats = field(default_factory=floats)  # times entered; empty if stacks are samples

    def __len__(self) -> int:
        return len(self.entry)


class StackTree:
    """Collects sampled stacks. Its memory follows the distinct stacks, not the samples."""

    def __init__(self) -> None:
        self._nodes: dict[tuple[int, int], int] = {}  # (parent, entry); a root's parent is ~unit
        self._own: dict[str, dict[int, float]] = {}

    def __len__(self) -> int:
        return len(self._nodes)

    def node(self, unit: int, entries: Iterable[int]) -> int:
        """The node at the end of a stack, given outermost first."""
        nodes, node = self._nodes, ~unit
        for entry in entries:
            node = nodes.setdefault((node, entry), len(nodes))
        return node

    def charge(self, node: int, values: Values) -> None:
        if node >= 0:
            for metric, value in values.items():
                costs = self._own.setdefault(metric, {})
                costs[node] = costs.get(node, 0.0) + value

    def copy(self) -> StackTree:
        copy = StackTree()
        copy._nodes = self._nodes.copy()
        copy._own = {metric: costs.copy() for metric, costs in self._own.items()}
        return copy

    def stacks(self) -> Stacks:
        keys, length = list(self._nodes), len(self._nodes)
        sizes = [1] * length
        for node in reversed(range(length)):  # a child is always newer than its parent
            if (parent := keys[node][0]) >= 0:
                sizes[parent] += sizes[node]
        zeros = array("i", [0]) * length
        stacks = Stacks(zeros[:], zeros[:], zeros[:], zeros)
        places, free, next_root = [0] * length, [0] * length, 0
        for node, (parent, entry) in enumerate(keys):
            if parent < 0:
                place, next_root = next_root, next_root + sizes[node]
                stacks.unit[place] = ~parent
            else:
                place = free[parent]
                free[parent] += sizes[node]
                stacks.up[place] = place - places[parent]
                stacks.unit[place] = stacks.unit[places[parent]]
            places[node], free[node] = place, place + 1
            stacks.entry[place], stacks.size[place] = entry, sizes[node]
        for metric, costs in self._own.items():
            column = stacks.own[metric] = array("d", [0.0]) * length
            for node, cost in costs.items():
                column[places[node]] = cost
        return stacks
