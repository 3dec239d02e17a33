"""Keeps the largest tables of a Clang build on disk, and reads their details on demand.

The long tables are `LONG_VIEWS`: templates, instantiations and functions. The outline is the
profile without them. Each trace's rows of those tables, and its full stacks, are stored in the
cache or in a saved file.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Protocol, cast

import numpy as np

from ctview.model.arrays import Nodes, to_floats, to_ints
from ctview.model.costs import Costs, Floats, Links, floats, unknowns
from ctview.model.deferred import LONG_VIEWS, METRIC, Some, deferring
from ctview.model.facts import TRACE
from ctview.model.preorder import restricted
from ctview.model.profile import Profile
from ctview.model.stack_sums import Forest, view_codes
from ctview.model.stacks import Stacks, joined_stacks
from ctview.model.stored_names import NameSource, StoredNames


class StoredTrace(Protocol):
    """One trace's stored rows of the long tables, and its stacks.

    A view is given by its index in `LONG_VIEWS`.
    """

    rows: list[int]  # of each view
    nodes: int

    def costs(self, view: int) -> Sequence[Nodes]:
        """Returns the self cost, the total cost and the count of the view's rows."""

    def stacks(self, entry_count: int) -> Sequence[Nodes]:
        """Returns the columns `own`, `count`, `entry`, `up` and `size` of the trace's `Stacks`.

        Entries are numbered within the trace: first those of its outline, then its long rows.
        """


class Sums(NamedTuple):
    """The costs of all rows of the long tables, summed over the traces, one view after another."""

    lengths: list[int]  # of each view
    columns: Sequence[Nodes]  # self cost, total cost and count


def completed(
    outline: Profile,
    sums: Sums,
    names: NameSource,
    traces: Sequence[StoredTrace],
    ids: Sequence[Sequence[Nodes]],
) -> Profile:
    """Returns the outline profile with the long tables added, and their details left on disk.

    `traces` must be in the order of the outline's units. `ids` has, for each trace and long view,
    the entry id of each row.
    """
    entries, views = outline.entries.copied(), dict(outline.views)
    for view, length in zip(LONG_VIEWS, sums.lengths, strict=True):
        if length:
            start = len(entries.view)
            views[view] = to_ints(np.arange(start, start + length, dtype=np.int32))
            entries.view += [view] * length
    added = sum(sums.lengths)
    entries.file += [None] * added
    for zeros in (entries.line, entries.copy):
        zeros.frombytes(bytes(4 * added))
    entries.costs = _extended(outline.entries.costs, *sums.columns)
    entries.name = cast(list[str], StoredNames(entries.name, names))
    whole = replace(outline, entries=entries, views=views)
    return deferring(whole, LongTables(outline, whole, traces, ids))


def _extended(costs: Costs, own: Nodes, total: Nodes, count: Nodes) -> Costs:
    """Returns `costs` with rows for these sums appended.

    Equal self and total columns share an array.
    """
    blank = np.asarray(unknowns(len(own)))

    def joined(column: Floats, added: Nodes) -> Floats:
        whole = column[:]
        whole.frombytes(added.astype(np.float64, copy=False).view(np.uint8).data)
        return whole

    extended = Costs(count=joined(costs.count, count))
    for metric, column in costs.own.items():
        extended.own[metric] = joined(column, own if metric == METRIC else blank)
    for metric, column in costs.total.items():
        if metric != METRIC and column.tobytes() == bytes(costs.own.get(metric, b"")):
            extended.total[metric] = extended.own[metric]
        else:
            extended.total[metric] = joined(column, total if metric == METRIC else blank)
    return extended


class LongTables:
    """Reads a large build's per-unit costs and stacks from its stored traces, as `Details`."""

    def __init__(
        self,
        outline: Profile,
        whole: Profile,
        traces: Sequence[StoredTrace],
        ids: Sequence[Sequence[Nodes]],
    ) -> None:
        self.outline, self.traces, self.ids = outline, traces, ids
        self.entries, self.views = whole.entries, whole.views
        self._units = [n for n, unit in enumerate(outline.units) if TRACE in unit.facts]
        self.share_count = len(outline.shares) + sum(sum(trace.rows) for trace in traces)
        self.node_count = sum(trace.nodes for trace in traces)
        self._latest: tuple[frozenset[int], Forest] | None = None  # a row's tabs ask in turn

    def belong_to(self, profile: Profile) -> bool:
        """Returns whether the profile still has exactly the rows that these tables were
        made for.
        """
        return self.entries is profile.entries and self.views == profile.views

    def stack_columns(self) -> Iterator[Sequence[Nodes]]:
        """Yields the stacks of each trace as they are stored."""
        for trace, short in zip(self.traces, self._short_ids, strict=True):
            yield trace.stacks(len(short) + sum(trace.rows))

    def shares(self, units: Some, entries: Some, views: Collection[str] = ()) -> Links:
        is_wanted, short = self._mask(entries), self.outline.shares
        mine = is_wanted[np.asarray(short.left)]
        if units is not None:
            mine &= np.isin(short.right, list(units))
        rows = np.flatnonzero(mine)
        shares = Links(to_ints(np.take(short.left, rows)), to_ints(np.take(short.right, rows)))
        long = Costs({METRIC: floats()}, {METRIC: floats()})
        columns = long.own[METRIC], long.total[METRIC], long.count
        read = [number for number, view in enumerate(LONG_VIEWS) if view in views or not views]
        for trace, unit, ids in zip(self.traces, self._units, self.ids, strict=True):
            for view in read if units is None or unit in units else ():
                if len(found := np.flatnonzero(is_wanted[ids[view]])):
                    shares.left.frombytes(ids[view][found].tobytes())
                    shares.right.frombytes(np.full(len(found), unit, np.int32).tobytes())
                    for column, values in zip(columns, trace.costs(view), strict=True):
                        column.frombytes(values[found].tobytes())
        shares.costs = short.costs.take(to_ints(rows))
        shares.costs.extend(long)
        return shares

    def forest(self, entries: Some) -> Forest:
        if entries is not None and (latest := self._latest) and latest[0] == frozenset(entries):
            return latest[1]
        forest = Forest(joined_stacks(self.pieces(entries), [METRIC]), self._view_codes)
        if entries is not None:
            self._latest = frozenset(entries), forest
        return forest

    def _mask(self, entries: Some) -> Nodes:
        mask = np.full(len(self.entries.view), entries is None)
        mask[list(entries or ())] = True
        return mask

    @cached_property
    def _view_codes(self) -> tuple[dict[str, int], Nodes]:
        return view_codes(self.entries.view)

    @cached_property
    def _short_ids(self) -> list[Nodes]:
        """For each trace, the ids of its entries in the outline: its source file, then the others.

        The outline's shares are still in each trace's order, except that joining ninja's jobs moves
        the source file's share. They also reflect headers that the include graph gave another
        entry.
        """
        units, shares = self.outline.units, self.outline.shares
        left, right = np.asarray(shares.left), np.asarray(shares.right)
        files = np.array([-1 if unit.row is None else unit.row for unit in units], np.int32)
        others = np.flatnonzero(left != files[right])
        edges = np.searchsorted(right[others], np.arange(len(units) + 1))
        return [np.append(files[n], left[others[edges[n] : edges[n + 1]]]) for n in self._units]

    def pieces(self, entries: Some) -> Iterator[Stacks]:
        is_wanted = self._mask(entries)
        parts = zip(self.traces, self._units, self._short_ids, self.ids, strict=True)
        for trace, unit, short, long in parts:
            ids = np.concatenate((short, *long))
            if not is_wanted[ids].any():
                continue
            own, count, entry, up, size = trace.stacks(len(ids))
            entry, units = ids[entry], np.full(trace.nodes, unit, np.int32)
            stacks = Stacks(to_ints(entry), to_ints(up), to_ints(size), to_ints(units))
            stacks.own, stacks.count = {METRIC: to_floats(own)}, to_floats(count)
            yield stacks if entries is None else restricted(stacks, _near(is_wanted[entry], size))


def _near(is_hit: Nodes, size: Nodes) -> Nodes:
    """Returns a mask of the nodes in `is_hit`, together with their ancestors and descendants."""
    nodes = np.arange(len(size))
    before = np.concatenate(([0], np.cumsum(is_hit)))
    is_below = nodes < np.maximum.accumulate(np.where(is_hit, nodes + size, 0))
    near: Nodes = is_below | (before[nodes + size] > before[:-1])
    return near
