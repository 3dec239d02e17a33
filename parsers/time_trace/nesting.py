"""Turns spans of time into a tree in preorder."""

from typing import NamedTuple

import numpy as np

from ctview.model.arrays import Nodes
from ctview.model.preorder import parents


class Tree(NamedTuple):
    """A tree of nested time intervals, stored in preorder.

    The subtree of node `n` is the nodes `range(n, stop[n])`.
    """

    span: Nodes  # which of the given spans each node is
    stop: Nodes
    duration: Nodes


def outermost(start: Nodes, end: Nodes) -> Nodes:
    """Returns the indexes of the time intervals that lie inside no other, sorted by start.

    Of two identical intervals, the one with the higher index counts as the outer.
    """
    if (end[1:] >= end[:-1]).all():  # in order of ending, as they are written: no need to sort
        is_outer = np.ones(len(start), np.bool_)
        is_outer[:-1] = start[:-1] < np.minimum.accumulate(start[:0:-1])[::-1]
        return np.flatnonzero(is_outer)
    order = np.lexsort((-np.arange(len(start)), -end, start))
    reach = np.maximum.accumulate(end[order])
    first = np.ones(len(order), np.bool_)
    first[1:] = end[order[1:]] > reach[:-1]
    return order[first]


def nest(start: Nodes, end: Nodes) -> Tree:
    """Arranges time intervals in a tree. A child that outlasts its parent is shortened.

    Of two identical intervals, the one with the lower index is the parent.
    """
    order = np.lexsort((-end, start))
    start, end = start[order], end[order]
    stop = _stops(start, end)
    parent = parents(stop)
    inner = np.flatnonzero(parent >= 0)
    outer = parent[inner]
    if ((end[inner] > end[outer]) | (inner >= stop[outer]) | (outer >= inner)).any():
        end = _shortened(start, end)
        stop = _stops(start, end)
    return Tree(order, stop, end - start)


def _stops(start: Nodes, end: Nodes) -> Nodes:
    stop: Nodes = np.maximum(np.searchsorted(start, end), np.arange(1, len(start) + 1))
    return stop


def _shortened(start: Nodes, end: Nodes) -> Nodes:
    ends, pending = [], list[int]()
    for opens, closes in zip(start.tolist(), end.tolist(), strict=True):
        while pending and pending[-1] <= opens:
            pending.pop()
        pending.append(min(closes, pending[-1]) if pending else closes)
        ends.append(pending[-1])
    return np.array(ends, np.int64)
