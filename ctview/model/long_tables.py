"""Keeps the largest tables of a Clang build on disk, and reads their details on demand.

These "long tables" are templates, instantiations and functions (`LONG_VIEWS`). The profile without
them is called the "outline". Each trace's rows of those tables, and its full stacks, are stored in
the cache or in a `.ctv` file.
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
    """One Clang trace's stored stacks and template, instantiation and function rows.

    A `view` argument selects one of these three tables by its index in `LONG_VIEWS`.
    """

    rows: list[int]  # of each view
    nodes: int

    def costs(self, view: int) -> Sequence[Nodes]:
        """Returns three columns for the table `LONG_VIEWS[view]`: self cost, total cost, count."""

    def stacks(self, entry_count: int) -> Sequence[Nodes]:
        """Returns the columns `own`, `count`, `entry`, `up` and `size` of the trace's `Stacks`.

        `entry` has each node's table row id. These ids are local to the trace, and less than
        `entry_count`. The template, instantiation and function rows have the highest ids.
        """


class Sums(NamedTuple):
    """The costs of a build's template, instantiation and function rows, summed over its traces.

    Each column holds the rows of the three tables, one table after another.
    """

    lengths: list[int]  # of each view
    columns: Sequence[Nodes]  # self cost, total cost and count


def completed(
    outline: Profile,
    sums: Sums,
    names: NameSource,
    traces: Sequence[StoredTrace],
    ids: Sequence[Sequence[Nodes]],
) -> Profile:
    """Returns the profile `outline` with the template, instantiation and function tables added.

    Only the tables' sums for the whole build are in memory. The costs per trace and the stacks stay
    on disk. `traces` must be in the order of `outline.units`. `ids[trace][table][n]` is the id that
    row `n` of that trace's table has in the profile.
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
    """Returns a copy of `costs` with new rows appended.

    `own`, `total` and `count` are the new rows' self wall times, total wall times and counts. All
    other metrics are unknown (NaN) in the new rows. If one of those other metrics has equal self
    and total columns, the two columns share one array to save memory.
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
    """Reads a large build's stacks, and its table rows' costs in each compilation, from disk.

    The class implements `Details`.
    """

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
        """Returns whether this object's stored data still matches the table rows of `profile`."""
        return self.entries is profile.entries and self.views == profile.views

    def stack_columns(self) -> Iterator[Sequence[Nodes]]:
        """Yields each Clang trace's stack columns, in the form that `StoredTrace.stacks`
        returns.
        """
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
        """Returns, for each Clang trace, the profile-wide ids of the trace's in-memory rows.

        Every table is in memory except templates, instantiations and functions. The source file's
        row comes first, and the other rows follow in the trace's own order.

        The ids are read from `outline.shares`, for two reasons. First, `shares` keeps the trace's
        order. (Only the source file's row moves, when a ninja log is joined.) Second, the include
        graph may reassign a header to another row, and `shares` has the new id.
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
