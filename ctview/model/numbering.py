"""Sorts and numbers millions of integer keys quickly."""

from bisect import bisect_left, bisect_right

import numpy as np

from ctview.model.arrays import Nodes, chunks


def numbered(keys: Nodes) -> tuple[Nodes, Nodes]:
    """Assigns 0, 1, 2 and so on to the distinct keys, in order of first appearance.

    Returns two arrays: the number assigned to each item of `keys`, and the index at which each
    distinct key first appears. For example, `[7, 7, 5]` gives `[0, 0, 1]` and `[0, 2]`.
    """
    order, is_new = _grouped(keys)
    del keys
    firsts = order[is_new]
    is_first = np.zeros(len(order), np.bool_)
    is_first[firsts] = True
    number = np.cumsum(is_first, dtype=np.int32)[firsts] - 1
    rows = np.empty(len(order), np.int32)
    groups = np.cumsum(is_new, dtype=np.int32) - 1
    for part in chunks(len(order)):
        rows[order[part]] = number[groups[part]]
    return rows, np.flatnonzero(is_first)


def stable_order(keys: Nodes) -> Nodes:
    """Like a stable `argsort` of non-negative integers, but faster."""
    bits = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + bits > 63:
        return np.argsort(keys, kind="stable")
    order: Nodes = keys.astype(np.int64) << bits
    order |= np.arange(len(keys))
    order.sort()
    order &= (1 << bits) - 1
    return order


def _grouped(keys: Nodes) -> tuple[Nodes, Nodes]:
    """Returns the indexes that sort `keys` stably, and a mask over the sorted keys.

    The mask is true at the first occurrence of each distinct key.
    """
    # Sorting is several times quicker than `argsort`, so each key's low bits carry its position.
    low = np.uint64((1 << len(keys).bit_length()) - 1)
    marked = keys & ~low
    marked |= np.arange(len(keys), dtype=np.uint32)
    marked.sort()
    order = marked.astype(np.uint32) & np.uint32(low)
    for part in chunks(len(keys)):
        marked[part] = keys[order[part]]
    # The few keys that differ only in those bits may now be out of order.
    for high in np.unique(marked[1:][marked[1:] < marked[:-1]] & ~low):
        run = slice(bisect_left(marked, high), bisect_right(marked, high | low))
        within = np.argsort(marked[run], kind="stable")
        order[run], marked[run] = order[run][within], marked[run][within]
    is_new = np.ones(len(keys), np.bool_)
    is_new[1:] = marked[1:] != marked[:-1]
    return order, is_new
