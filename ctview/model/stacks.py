"""Whole stacks, as a forest in columns."""

from __future__ import annotations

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
        self._nodes: dict[int, int] = {}  # by parent << 32 | entry; a root's parent is ~unit
        self._own: dict[str, dict[int, float]] = {}

    def __len__(self) -> int:
        return len(self._nodes)

    def node(self, unit: int, entries: Iterable[int]) -> int:
        """The node at the end of a stack, given outermost first."""
        nodes, node = self._nodes, ~unit
        for entry in entries:
            node = nodes.setdefault(node << 32 | entry, len(nodes))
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
        from ctview.model.preorder import in_preorder  # numpy

        return in_preorder(self._nodes.keys(), self._own)
