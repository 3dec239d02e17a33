"""Defines `Stacks`, the call trees of a profile, stored in columns."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from ctview.model.costs import Floats, Ints, floats, ints

INLINED = 1 << 31  # added to a function's id in a stack that is being built, if it was inlined


@dataclass
class Stacks:
    """Call trees in preorder: the subtree of node `n` is the nodes from `n` up to `n + size[n]`.

    Each node refers to a row of a table, and one stack may mix rows of several tables. For example,
    a function's node can have a child for a source line, and a template's node a child for an
    instantiation. To get a row's self cost, only nested rows of the same table are subtracted from
    its total.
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

    @property
    def metrics(self) -> list[str]:
        """Returns the metrics that the stacks have."""
        return list(self.own)


def joined_stacks(pieces: Iterable[Stacks], metrics: Iterable[str]) -> Stacks:
    """Concatenates several `Stacks` into one.

    Each piece must have all of `metrics`. No piece may contain inlined calls.
    """
    whole = Stacks(own={metric: floats() for metric in metrics})
    for piece in pieces:
        for name in ("entry", "up", "size", "unit", "count"):
            getattr(whole, name).extend(getattr(piece, name))
        for metric, column in whole.own.items():
            column.extend(piece.own[metric])
    return whole
