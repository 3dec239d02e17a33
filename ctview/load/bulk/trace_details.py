"""Reads a build's shares and stacks from its packed traces, and only from those that matter."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

import numpy as np
from zstandard import decompress

from ctview.load.bulk.packed_trace import (
    COUNT,
    LONG_VIEWS,
    METRIC,
    OWN,
    STACK_TYPES,
    TOTAL,
    PackedTrace,
)
from ctview.load.bulk.trace_split import restricted
from ctview.model.arrays import Nodes, to_floats, to_ints
from ctview.model.costs import Costs, Links, floats
from ctview.model.deferred import Some
from ctview.model.facts import TRACE
from ctview.model.profile import Profile
from ctview.model.stack_sums import Forest, view_codes
from ctview.model.stacks import Stacks


class TraceDetails:
    """Implements `Details`. `ids` has, for each trace and long view, the entry of each row."""

    def __init__(
        self,
        outline: Profile,
        traces: Sequence[PackedTrace],
        ids: Sequence[Sequence[Nodes]],
        entry_views: Sequence[str],
    ) -> None:
        self.outline, self._traces, self._ids, self._views = outline, traces, ids, entry_views
        self._units = [n for n, unit in enumerate(outline.units) if TRACE in unit.facts]
        self.share_count = len(outline.shares) + sum(sum(trace.rows) for trace in traces)
        self.node_count = sum(trace.nodes for trace in traces)
        self._latest: tuple[frozenset[int], Forest] | None = None  # a row's tabs ask in turn

    def shares(self, units: Some, entries: Some, views: Collection[str] = ()) -> Links:
        is_wanted, short = self._mask(entries), self.outline.shares
        mine = is_wanted[np.asarray(short.left)]
        if units is not None:
            mine &= np.isin(short.right, list(units))
        rows = np.flatnonzero(mine)
        shares = Links(to_ints(np.take(short.left, rows)), to_ints(np.take(short.right, rows)))
        long = Costs({METRIC: floats()}, {METRIC: floats()})
        columns = {OWN: long.own[METRIC], TOTAL: long.total[METRIC], COUNT: long.count}
        read = [number for number, view in enumerate(LONG_VIEWS) if view in views or not views]
        for trace, unit, ids in zip(self._traces, self._units, self._ids, strict=True):
            for view in read if units is None or unit in units else ():
                if len(found := np.flatnonzero(is_wanted[ids[view]])):
                    shares.left.frombytes(ids[view][found].tobytes())
                    shares.right.frombytes(np.full(len(found), unit, np.int32).tobytes())
                    for which, column in columns.items():
                        column.frombytes(np.frombuffer(trace.column(view, which))[found].tobytes())
        shares.costs = short.costs.take(to_ints(rows))
        shares.costs.extend(long)
        return shares

    def forest(self, entries: Some) -> Forest:
        if entries is not None and (latest := self._latest) and latest[0] == frozenset(entries):
            return latest[1]
        whole = Stacks(own={METRIC: floats()})
        for part in self.pieces(entries):
            for name in ("entry", "up", "size", "unit", "count"):
                getattr(whole, name).extend(getattr(part, name))
            whole.own[METRIC].extend(part.own[METRIC])
        forest = Forest(whole, self._view_codes)
        if entries is not None:
            self._latest = frozenset(entries), forest
        return forest

    def _mask(self, entries: Some) -> Nodes:
        mask = np.full(len(self._views), entries is None)
        mask[list(entries or ())] = True
        return mask

    @cached_property
    def _view_codes(self) -> tuple[dict[str, int], Nodes]:
        return view_codes(self._views)

    @cached_property
    def _short_ids(self) -> list[Nodes]:
        """Returns for each trace the entries of its outline: its file, and then the others.

        Its shares still have the trace's order, although the join with ninja's jobs moves the
        file's, and the include graph may have given a header another entry.
        """
        units, shares = self.outline.units, self.outline.shares
        left, right = np.asarray(shares.left), np.asarray(shares.right)
        files = np.array([-1 if unit.row is None else unit.row for unit in units], np.int32)
        others = np.flatnonzero(left != files[right])
        edges = np.searchsorted(right[others], np.arange(len(units) + 1))
        return [np.append(files[n], left[others[edges[n] : edges[n + 1]]]) for n in self._units]

    def pieces(self, entries: Some) -> Iterator[Stacks]:
        is_wanted = self._mask(entries)
        each = zip(self._traces, self._units, self._short_ids, self._ids, strict=True)
        for trace, unit, short, long in each:
            ids = np.concatenate((short, *long))
            if not is_wanted[ids].any():
                continue
            data, start, columns = decompress(trace.part(0)), 0, []
            for kind in STACK_TYPES:
                columns.append(np.frombuffer(data, kind, trace.nodes, start))
                start += columns[-1].nbytes
            own, count, entry, up, size = columns
            entry, units = ids[entry], np.full(trace.nodes, unit, np.int32)
            stacks = Stacks(to_ints(entry), to_ints(up), to_ints(size), to_ints(units))
            stacks.own, stacks.count = {METRIC: to_floats(own)}, to_floats(count)
            yield stacks if entries is None else restricted(stacks, _near(is_wanted[entry], size))


def _near(is_hit: Nodes, size: Nodes) -> Nodes:
    """Marks the nodes that are hits, or lie above or below one."""
    nodes = np.arange(len(size))
    before = np.concatenate(([0], np.cumsum(is_hit)))
    is_below = nodes < np.maximum.accumulate((nodes + size) * is_hit)
    near: Nodes = is_below | (before[nodes + size] > before[:-1])
    return near
