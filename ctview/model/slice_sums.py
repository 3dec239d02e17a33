"""Merges and sums a watched program's costs by time interval and thread, with numpy."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ctview.model.activity import (
    BLOCKED,
    RESIDENT,
    RESIDENT_GROWTH,
    RUNNABLE,
    STALLED,
    Activity,
    Slices,
)
from ctview.model.arrays import Nodes, to_floats, to_ints
from ctview.model.profile import Entries, Profile
from ctview.model.stacks import Stacks
from ctview.model.wait_causes import IDLE_CAUSES, cause_of

_YOUNG = 10.0  # seconds; younger rows are all thinned alike
_RECORD_DELAY = 5.0  # seconds in which a new thread may still lack its record


class Rows(NamedTuple):
    """The columns of several `Slices` tables, concatenated as numpy arrays."""

    start: Nodes
    end: Nodes
    pid: Nodes
    tid: Nodes
    key: Nodes
    value: Nodes

    def where(self, chosen: Nodes) -> Rows:
        return Rows(*(column[chosen] for column in self))

    def share_before(self, time: float) -> Nodes:
        """Returns the fraction of each row's interval that lies before a time."""
        length = np.maximum(self.end - self.start, 1e-9)
        share: Nodes = np.clip(1 - (self.end - time) / length, 0, 1)
        return share

    def share_within(self, start: float, end: float) -> Nodes:
        share: Nodes = self.share_before(end) - self.share_before(start)
        return share


def joined(pieces: Sequence[Slices]) -> Rows:
    columns = zip(*(piece.columns() for piece in pieces or [Slices()]), strict=True)
    return Rows(*(np.concatenate([np.asarray(part) for part in parts]) for parts in columns))


def rekeyed(piece: Slices, keys: Sequence[int], factor: float) -> Slices:
    """Returns a copy of a table of costs over time, with new ids and scaled values.

    Each `key` (the id of a call stack or table row) is replaced by `keys[key]`. Each value is
    multiplied by `factor`.
    """
    new_keys = np.asarray(keys, np.int32)[np.asarray(piece.key)]
    return replace(piece, key=to_ints(new_keys), value=to_floats(np.asarray(piece.value) * factor))


def clipped(rows: Rows, start: float, end: float) -> Slices:
    """Clips each row's time interval to the range from `start` to `end`, and returns the rows.

    Values shrink in proportion: a row that is half inside the range keeps half of its value.
    """
    opens, closes = np.clip(rows.start, start, end), np.clip(rows.end, start, end)
    values = rows.value * rows.share_within(start, end)
    return _as_slices(rows._replace(start=opens, end=closes, value=values))


def without_repeats(piece: Slices) -> Slices:
    """Adds up the rows that differ only in their value."""
    rows = joined([piece])
    return _merged(rows, rows.start, rows.end)


def coarser(
    pieces: Sequence[Slices], fineness: int, shortest: float, known_ids: Collection[int]
) -> Slices:
    """Returns the costs in `pieces`, with older rows merged into longer time intervals.

    An interval's length is about its age divided by `fineness`. Each length is `shortest` seconds
    times a power of two, and all intervals lie on one grid. So a later merge never has to split an
    interval. Threads and processes that are not in `known_ids` are combined under the id 0.
    """
    rows = joined(pieces)
    age = rows.end.max() - rows.end
    known = np.fromiter(known_ids, np.int32)
    pid, tid = (np.where((age < _RECORD_DELAY) | np.isin(ids, known), ids, 0) for ids in rows[2:4])
    level = np.floor(np.log2(np.maximum(age / fineness / shortest, 1)))
    number = np.ceil(rows.end / (shortest * 2**level) - 1e-6)  # so time 0 keeps its own slice
    return _merged(rows._replace(pid=pid, tid=tid), level, number)


def thinned(piece: Slices, wanted: float) -> Slices:
    """Drops small, old rows at random until about `wanted` are left, and scales up the others.

    The scaling keeps every sum right on average. The largest row of each call stack (`key`) is
    never dropped.
    """
    rows = joined([piece])
    importance = np.abs(rows.value) / np.maximum(rows.end.max() - rows.end, _YOUNG)
    by_key = np.lexsort((rows.value, rows.key))
    is_largest = np.zeros(len(by_key), np.bool_)
    is_largest[by_key[np.diff(rows.key[by_key], append=-1) != 0]] = True
    others = max(wanted - is_largest.sum(), wanted / 2)
    scale = others / max(importance.sum(), 1e-300)
    for _ in range(8):  # chances are capped at 1, so the first guess keeps too few
        scale *= others / max(np.minimum(importance * scale, 1).sum(), 1)
    chance = np.where(is_largest, 1, np.minimum(importance * scale, 1))
    is_kept = np.random.default_rng(len(chance)).random(len(chance)) < chance
    rows = rows.where(is_kept)
    return _as_slices(rows._replace(value=rows.value / chance[is_kept]))


def _as_slices(rows: Rows) -> Slices:
    start, end, pid, tid, key, value = rows
    ids = to_ints(pid), to_ints(tid), to_ints(key)
    return Slices(to_floats(start), to_floats(end), *ids, to_floats(value))


def _merged(rows: Rows, *labels: Nodes) -> Slices:
    """Merges matching rows into one row, and sums their values.

    Rows match if they agree in process, thread, `key` and all `labels`. Each of `labels` is an
    extra column to group by.
    """
    if not len(rows.value):
        return Slices()
    keys = (rows.key, rows.tid, rows.pid, *labels)
    order = np.lexsort(keys)
    is_first = np.zeros(len(order), np.bool_)
    is_first[0] = True
    for column in keys:
        is_first[1:] |= np.diff(column[order]) != 0
    firsts = np.flatnonzero(is_first)
    merged = rows.where(order[firsts])._replace(
        start=np.minimum.reduceat(rows.start[order], firsts),
        end=np.maximum.reduceat(rows.end[order], firsts),
        value=np.add.reduceat(rows.value[order], firsts),
    )
    return _as_slices(merged)


def by_node(activity: Activity, rows: Rows, values: Nodes, nodes: int) -> Nodes:
    """Returns the sum of `values` for each call-tree node.

    `values[i]` is added to the node that row `i` of `rows` belongs to. `nodes` is the number of
    nodes in the tree.
    """
    return np.bincount(np.asarray(activity.nodes)[rows.key], values, nodes).astype(float)


def add_derived_metrics(profile: Profile, activity: Activity) -> None:
    """Adds the metrics `stalled` and `resident_growth` to each call stack of `profile`, in place.

    `stalled` is the time during which a thread had work to do but did not run. `resident_growth` is
    the rate at which resident memory grew. The profile must still be under construction.
    """
    stacks, derived = profile.stacks, {}
    own = {metric: np.asarray(costs) for metric, costs in stacks.own.items()}
    if BLOCKED in own or RUNNABLE in own:
        derived[STALLED] = stalled_time(stacks, profile.entries, own)
    if RESIDENT in own:
        derived[RESIDENT_GROWTH] = resident_growth(activity, len(stacks), 0.0, activity.end)
    for metric, costs in derived.items():
        stacks.own[metric], profile.units[0].total[metric] = to_floats(costs), float(costs.sum())


def stalled_time(stacks: Stacks, entries: Entries, own: Mapping[str, Nodes]) -> Nodes:
    """Returns, for each call-tree node, how long threads had work to do but did not run.

    That is the time spent waiting for a core, plus the time spent blocked. Blocking for one of the
    `IDLE_CAUSES`, such as a condition variable, does not count.
    """
    entry, nothing = np.asarray(stacks.entry), np.zeros(len(stacks))
    blocked = own.get(BLOCKED, nothing)
    waits = np.unique(entry[blocked > 0]).tolist()
    idle = [wait for wait in waits if cause_of(entries.name[wait]) in IDLE_CAUSES]
    stalled: Nodes = np.where(np.isin(entry, idle), 0, blocked) + own.get(RUNNABLE, nothing)
    return stalled


def resident_growth(
    activity: Activity, nodes: int, start: float, end: float, rows: Rows | None = None
) -> Nodes:
    """Returns how fast each call-tree node's resident memory grew, in bytes per second.

    The rate is 0 if the memory shrank. It is the slope of a least-squares line through the node's
    resident size from `start` to `end`. That equals a weighted mean of the changes in size, with
    weights that form a parabola over the time range.
    """
    if rows is None:
        rows = joined(activity.stacks[RESIDENT])

    def weight_until(times: Nodes) -> Nodes:
        part = np.clip((times - start) / max(end - start, 1e-9), 0, 1)
        weight: Nodes = part**2 * (3 - 2 * part)
        return weight

    rates = rows.value / np.maximum(rows.end - rows.start, 1e-9)
    weighted = rates * (weight_until(rows.end) - weight_until(rows.start))
    growth: Nodes = np.maximum(np.round(by_node(activity, rows, weighted, nodes)), 0)
    return growth
