"""Collects stacks one at a time, while a profile is being built."""

from __future__ import annotations

from collections.abc import Iterable

from ctview.model.costs import Ints, Values
from ctview.model.stacks import Stacks


class StackTree:
    """Collects sampled call stacks in a tree.

    Its memory grows with the number of distinct stacks.
    """

    def __init__(self) -> None:
        self._nodes: dict[int, int] = {}  # by parent << 32 | entry; a root's parent is ~unit
        self._own: dict[str, dict[int, float]] = {}

    def __len__(self) -> int:
        return len(self._nodes)

    def node(self, unit: int, entries: Iterable[int]) -> int:
        """Returns the id of the tree node for a stack's innermost frame, and adds any new nodes.

        `entries` has the frames' row ids, outermost first. Each process (`unit`) has its own tree.
        """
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

    def stacks(self) -> tuple[Stacks, Ints]:
        """Converts this tree to `Stacks`, which stores the nodes in preorder.

        Returns the `Stacks`, and a column that maps each node id of this tree to its preorder
        index.
        """
        from ctview.model.stack_order import in_preorder  # numpy

        return in_preorder(self._nodes.keys(), self._own)
