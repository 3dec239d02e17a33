"""Sorts the nodes of collected stacks into preorder, in about log(depth) numpy steps."""

from collections.abc import Collection, Iterator, Mapping

import numpy as np

from ctview.model.arrays import Nodes, to_floats, to_ints
from ctview.model.costs import Ints
from ctview.model.stacks import INLINED, Stacks


def in_preorder(
    keys: Collection[int], own: Mapping[str, Mapping[int, float]]
) -> tuple[Stacks, Ints]:
    """Converts the nodes of a `StackTree` to `Stacks`, which stores them in preorder.

    Each of `keys` describes one node, as `parent << 32 | table row id`. `own[metric][node]` is a
    node's self cost. Returns the `Stacks`, and each node's index in them. Siblings keep their
    order.
    """
    length = len(keys)
    both = np.fromiter(keys, np.int64, length)
    parents, entries = (both >> 32).astype(np.int32), (both & INLINED - 1).astype(np.int32)
    sizes = np.ones(length, np.int32)
    for nodes, ancestors in _leaps(parents):
        sizes += np.bincount(ancestors, sizes[nodes], length).astype(np.int32)
    places = _offsets(np.maximum(parents, -1), sizes) + (parents >= 0)
    units = np.maximum(~parents, 0)
    for nodes, ancestors in _leaps(parents):
        places[nodes] += places[ancestors]
        units[nodes] += units[ancestors]
    ups = np.where(parents < 0, 0, places - places[np.maximum(parents, 0)])

    node_at = np.empty(length, np.int32)
    node_at[places] = np.arange(length, dtype=np.int32)
    entry, up, size, unit = (to_ints(column[node_at]) for column in (entries, ups, sizes, units))
    stacks = Stacks(entry, up, size, unit)
    stacks.inlined = to_ints(np.flatnonzero(both[node_at] & INLINED))
    for metric, costs in own.items():
        column = np.zeros(length)
        column[places[np.fromiter(costs, np.intp)]] = np.fromiter(costs.values(), float)
        stacks.own[metric] = to_floats(column)
    return stacks, to_ints(places)


def _leaps(parents: Nodes) -> Iterator[tuple[Nodes, Nodes]]:
    """Yields pairs of parallel arrays, (nodes, ancestors), for ever greater distances.

    In the first pair, each ancestor is 1 level above its node. The distance then doubles with each
    pair. A node is left out once it has no ancestor that far up.
    """
    above = parents.copy()
    nodes = np.flatnonzero(above >= 0)
    while len(nodes):
        yield nodes, above[nodes]
        above[nodes] = above[above[nodes]]
        nodes = nodes[above[nodes] >= 0]


def _offsets(parents: Nodes, sizes: Nodes) -> Nodes:
    """Returns, for each node, how many nodes the subtrees of its earlier siblings hold."""
    order = np.argsort(parents, kind="stable")
    before = np.cumsum(sizes[order], dtype=np.int64) - sizes[order]
    is_eldest = np.diff(parents[order], prepend=-2) != 0
    offsets = np.empty(len(sizes), np.int32)
    offsets[order] = before - np.maximum.accumulate(np.where(is_eldest, before, 0))
    return offsets
