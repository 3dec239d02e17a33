"""Operations on trees stored in preorder, where node `n`'s subtree is `n` up to `stop[n]`."""

import numpy as np

from ctview.model.arrays import Nodes, to_floats, to_ints
from ctview.model.stacks import Stacks


def parents(stop: Nodes) -> Nodes:
    """Returns each node's parent, or -1 for a root.

    The nodes are in preorder, and `stop[n]` is the index just past the subtree of node `n`.
    """
    length = len(stop)
    nodes = np.arange(length)
    depth = nodes - np.cumsum(np.bincount(stop, minlength=length + 1)[:length])
    # Level by level, the children of one parent are neighbours, and the first comes right after it.
    by_level = np.argsort(depth.astype(np.min_scalar_type(depth.max(initial=0))), kind="stable")
    is_first = depth[by_level] > depth[by_level - 1]
    first = np.maximum.accumulate(np.where(is_first, nodes, 0))
    parent = np.empty(length, np.intp)
    parent[by_level] = by_level[first] - 1
    parent[depth == 0] = -1
    return parent


def is_outermost(start: Nodes, stop: Nodes) -> Nodes:
    """Returns a mask of the subtrees that lie in no earlier one. `start` must be sorted."""
    mask = np.ones(len(start), np.bool_)
    mask[1:] = start[1:] >= np.maximum.accumulate(stop)[:-1]
    return mask


def less_children(duration: Nodes, parent: Nodes) -> Nodes:
    """Returns each node's self time: its duration minus the durations of its children."""
    own: Nodes = duration - np.bincount(parent + 1, duration, len(parent) + 1)[1:]
    return own


def restricted(stacks: Stacks, is_kept: Nodes) -> Stacks:
    """Returns the call trees with only the nodes for which the mask `is_kept` is true.

    Each remaining node has the same total cost as before. `stacks` must have exactly one metric.
    """
    ((metric, costs),) = stacks.own.items()
    nodes = np.flatnonzero(is_kept)
    stops = nodes + np.asarray(stacks.size)[nodes]
    running = np.concatenate(([0], np.cumsum(costs)))
    stop, places = np.searchsorted(nodes, stops), np.arange(len(nodes))
    parent = parents(stop)
    own = less_children(running[stops] - running[nodes], parent)
    return Stacks(
        entry=to_ints(np.asarray(stacks.entry)[nodes]),
        up=to_ints(np.where(parent < 0, 0, places - parent)),
        size=to_ints(stop - places),
        unit=to_ints(np.asarray(stacks.unit)[nodes]),
        own={metric: to_floats(np.maximum(own, 0))},
        count=to_floats(np.asarray(stacks.count)[nodes]),
    )
