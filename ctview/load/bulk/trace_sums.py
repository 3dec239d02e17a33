"""Adds up the long tables of packed traces by their keys, and appends them to the outline."""

from __future__ import annotations

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from ctview.load.bulk.packed_trace import COUNT, KEY, LONG_VIEWS, METRIC, OWN, TOTAL, PackedTrace
from ctview.load.bulk.stored_names import StoredNames, first_places
from ctview.load.bulk.trace_details import TraceDetails
from ctview.model.arrays import Nodes, to_ints
from ctview.model.costs import Costs, Floats, unknowns
from ctview.model.deferred import deferring
from ctview.model.profile import Profile


def completed(outline: Profile, traces: Sequence[PackedTrace]) -> Profile:
    """Returns the whole profile. The outline's units with a trace are `traces`, in order."""
    entries, views = outline.entries.copied(), dict(outline.views)
    bases = np.array(first_places(traces)[:-1])
    ids, places = [], []
    sums = {which: array("d") for which in (OWN, TOTAL, COUNT)}
    for number, view in enumerate(LONG_VIEWS):
        rows, firsts = _numbered(_column(traces, number, KEY, np.uint64))
        for which, column in sums.items():
            added = np.bincount(rows, _column(traces, number, which, np.float64), len(firsts))
            column.frombytes(added.astype(np.float64, copy=False).view(np.uint8).data)
        lengths = np.array([trace.rows[number] for trace in traces])
        ends = np.cumsum(lengths)
        counts = np.diff(np.searchsorted(firsts, ends), prepend=0)
        places.append((firsts + np.repeat(bases - ends + lengths, counts)).astype(np.uint32))
        bases += lengths
        start = len(entries.view)
        rows += start
        ids.append(np.split(rows, ends[:-1]))
        if len(firsts):
            views[view] = to_ints(np.arange(start, start + len(firsts), dtype=np.int32))
            entries.view += [view] * len(firsts)
    length = len(sums[OWN])
    entries.file += [None] * length
    for zeros in (entries.line, entries.copy):
        zeros.frombytes(bytes(4 * length))
    entries.costs = _extended(outline.entries.costs, sums)
    entries.name = cast(list[str], StoredNames(entries.name, traces, np.concatenate(places)))
    details = TraceDetails(outline, traces, list(zip(*ids, strict=True)), entries.view)
    return deferring(replace(outline, entries=entries, views=views), details)


def _column(traces: Sequence[PackedTrace], view: int, which: int, kind: type) -> Nodes:
    column, start = np.empty(8 * sum(trace.rows[view] for trace in traces), np.uint8), 0
    for trace in traces:
        data = trace.column(view, which)
        column.data[start : start + len(data)] = data
        start += len(data)
    return column.view(kind)


def _grouped(keys: Nodes) -> tuple[Nodes, Nodes]:
    """Returns the stable order of the keys, and which places in it begin a new key."""
    # Sorting is several times quicker than `argsort`, so each key's low bits carry its position.
    low = np.uint64((1 << len(keys).bit_length()) - 1)
    marked = keys & ~low
    marked |= np.arange(len(keys), dtype=np.uint32)
    marked.sort()
    order = marked.astype(np.uint32) & np.uint32(low)
    np.take(keys, order, out=marked)
    # The few keys that differ only in those bits may now be out of order.
    for high in np.unique(marked[1:][marked[1:] < marked[:-1]] & ~low):
        run = slice(bisect_left(marked, high), bisect_right(marked, high | low))
        within = np.argsort(marked[run], kind="stable")
        order[run], marked[run] = order[run][within], marked[run][within]
    is_new = np.ones(len(keys), np.bool_)
    is_new[1:] = marked[1:] != marked[:-1]
    return order, is_new


def _numbered(keys: Nodes) -> tuple[Nodes, Nodes]:
    """Numbers the distinct keys in order of appearance. Also returns where each first appears."""
    order, is_new = _grouped(keys)
    del keys
    firsts = order[is_new]
    is_first = np.zeros(len(order), np.bool_)
    is_first[firsts] = True
    number = np.cumsum(is_first, dtype=np.int32)[firsts] - 1
    rows = np.empty(len(order), np.int32)
    rows[order] = number[np.cumsum(is_new, dtype=np.int32) - 1]
    return rows, np.flatnonzero(is_first)


def _extended(costs: Costs, sums: dict[int, Floats]) -> Costs:
    """Returns the costs with the sums after them. Equal self and total costs share one array."""
    blank = unknowns(len(sums[OWN]))
    own = {m: each + (sums[OWN] if m == METRIC else blank) for m, each in costs.own.items()}
    total = {
        metric: own[metric]
        if metric != METRIC and column.tobytes() == bytes(costs.own.get(metric, b""))
        else column + (sums[TOTAL] if metric == METRIC else blank)
        for metric, column in costs.total.items()
    }
    return Costs(own, total, costs.count + sums[COUNT])
