"""Defines `Stacks`, the call trees of a profile, stored in columns."""

from __future__ import annotations

from dataclasses import dataclass, field

from ctview.model.costs import Floats, Ints, floats, ints

INLINED = 1 << 31  # added to a function's id in a stack that is being built, if it was inlined


@dataclass
class Stacks:
    """Call trees in preorder: the subtree of node `n` is the nodes from `n` up to `n + size[n]`.

    One stack may mix views: a function and then the line in it, or a template and then one
    instantiation of it. A row's self cost is its cost less that of nested rows of the same view.
    """

    entry: Ints = field(default_factory=ints)
    up: Ints = field(default_factory=ints)  # how far back the parent is; 0 for a root
    size: Ints = field(default_factory=ints)
    unit: Ints = field(default_factory=ints)
    own: dict[str, Floats] = field(default_factory=dict)  # outside all child nodes; never NaN
    count: Floats = field(default_factory=floats)  # times entered; empty if stacks are samples
    inlined: Ints = field(default_factory=ints)  # the nodes that are inlined calls, ascending

    def __len__(self) -> int:
        return len(self.entry)

    def extend(self, other: Stacks) -> None:
        """Appends the trees of other stacks, which must have the same metrics."""
        self.inlined.extend(node + len(self) for node in other.inlined)
        for name in ("entry", "up", "size", "unit", "count"):
            getattr(self, name).extend(getattr(other, name))
        for metric, column in self.own.items():
            column.extend(other.own[metric])

    @property
    def metrics(self) -> list[str]:
        """Returns the metrics that the stacks have."""
        return list(self.own)
