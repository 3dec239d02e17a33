"""Adds profiles together, one at a time, so that the parts need not all be in memory."""

from __future__ import annotations

from array import array
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ctview.model.activity import Activity
from ctview.model.arrays import to_ints
from ctview.model.costs import Costs, Ints, ints, unknowns
from ctview.model.entry_index import EntryIndex
from ctview.model.facts import CRITICAL
from ctview.model.merge_columns import GrowingCosts, Runs
from ctview.model.merge_includes import GraphMerger
from ctview.model.profile import Entries, Profile
from ctview.model.program import Program
from ctview.model.remark import folded
from ctview.model.stacks import Stacks

_Ids = NDArray[np.int32]


def merge(profiles: Iterable[Profile]) -> Profile:
    """Adds several profiles into one.

    Table rows for the same thing, such as one header, become one row. Compilations, processes and
    timelines stay separate. If two different builds are merged, the result has no elapsed time and
    no critical path.
    """
    merger = Merger()
    for profile in profiles:
        merger.add(profile)
    return merger.result()


def keeping_ids(retired: Entries, profile: Profile) -> Profile:
    """Returns `profile` renumbered, so that each table row keeps its id from an earlier profile.

    `retired` has the earlier profile's rows. If `profile` lacks one of them, that row's id stays
    reserved, but the row has no costs and is listed in no table.
    """
    blank = replace(retired, costs=Costs(count=unknowns(len(retired))), notes={})
    return merge([Profile(entries=blank), profile])


class Merger:
    """Merges profiles that are added one at a time. `result` returns their sum."""

    def __init__(self) -> None:
        self._index = EntryIndex()
        self._merged = Profile(entries=self._index.entries)
        self._shown = bytearray()
        self._share_costs = GrowingCosts()
        self._share_units, self._stack_units = Runs(), Runs()
        self._graphs = GraphMerger()
        self._elapsed: list[float | None] = []  # of each build
        self._statuses: list[int] = []

    def add(self, part: Profile) -> None:
        merged, entries = self._merged, part.entries
        names = self._metric_names(part)
        ids = self._ids_of(entries)
        merged.entries.costs.add_at(
            to_ints(ids), _renamed(entries.costs, names), len(merged.entries)
        )
        self._shown.extend(bytes(len(merged.entries) - len(self._shown)))
        for members in part.views.values():
            np.frombuffer(self._shown, np.uint8)[ids[np.asarray(members)]] = 1
        merged.entries.notes.update({int(ids[e]): note for e, note in entries.notes.items()})

        self._graphs.add(part, ids, len(merged.units))
        units = np.arange(len(part.units), dtype=np.int32) + len(merged.units)
        for unit in part.units:
            total = {names[metric]: value for metric, value in unit.total.items()}
            row = None if unit.row is None else int(ids[unit.row])
            merged.units.append(replace(unit, total=total, row=row))
        _extend(merged.shares.left, ids.take(part.shares.left))
        self._share_units.extend(units.take(part.shares.right))
        self._share_costs.extend(_renamed(part.shares.costs, names))
        _extend(merged.edges.left, ids.take(part.edges.left))
        _extend(merged.edges.right, ids.take(part.edges.right))
        merged.edges.costs.extend(_renamed(part.edges.costs, names))
        if part.activity:
            merged.activity = _renumbered(part.activity, ids, len(merged.stacks))
        _extend_stacks(merged.stacks, part.stacks, ids, names)
        self._stack_units.extend(units.take(part.stacks.unit))
        merged.overall = (
            None if merged.timelines and part.timelines else merged.overall or part.overall
        )
        if part.elapsed is not None or (part.overall and len(part.units) > 1):
            self._elapsed.append(part.elapsed)
        if part.exit_status is not None:
            self._statuses.append(part.exit_status)
        merged.first_metric = merged.first_metric or part.first_metric
        merged.formats += [name for name in part.formats if name not in merged.formats]
        merged.line_marks |= part.line_marks
        for program in part.programs:
            self._add_program(program, names)
        merged.timelines += part.timelines
        merged.remarks += part.remarks
        merged.warnings += part.warnings
        merged.inputs += part.inputs

    def result(self) -> Profile:
        merged, shown = self._merged, np.frombuffer(self._shown, np.bool_)
        for view, members in self._index.views.items():
            ids = np.asarray(members)
            if shown[ids].any():
                merged.views[view] = ints()
                _extend(merged.views[view], ids[shown[ids]])
        merged.shares.costs = self._share_costs.finished()
        merged.shares.right = self._share_units.finished()
        merged.stacks.unit = self._stack_units.finished()
        merged.elapsed = self._elapsed[0] if len(self._elapsed) == 1 else None
        merged.exit_status = self._statuses[0] if len(self._statuses) == 1 else None
        if len(self._elapsed) > 1:
            for unit in merged.units:
                unit.facts = {key: fact for key, fact in unit.facts.items() if key != CRITICAL}
        if len(merged.units) != 1:
            merged.activity = None
        merged.includes = self._graphs.result()
        merged.remarks = folded(merged.remarks)
        merged.warnings = list(dict.fromkeys(merged.warnings))
        merged.inputs = list(dict.fromkeys(merged.inputs))
        return merged

    def _add_program(self, added: Program, names: dict[str, str]) -> None:
        programs = self._merged.programs
        same = next((program for program in programs if program.identity == added.identity), None)
        if same is None:
            programs.append(same := replace(added, costs={}))
        for metric, costs in added.costs.items():
            for address, value in costs.items():
                same.charge(names.get(metric, metric), address, value)

    def _ids_of(self, entries: Entries) -> _Ids:
        ids = np.array(self._index.find_all(entries), np.int32)
        new = np.flatnonzero(ids < 0).tolist()
        columns = entries.view, entries.name, entries.file, entries.line, entries.copy
        ids[new] = list(
            map(self._index.intern, *(map(column.__getitem__, new) for column in columns))
        )
        return ids

    def _metric_names(self, part: Profile) -> dict[str, str]:
        """Maps each metric of the profile `part` to its name in the merged profile.

        If a metric already exists with another unit of measure, it is renamed to `metric (unit)`.
        """
        declared, names = self._merged.metrics, {}
        for metric, unit in part.metrics.items():
            names[metric] = metric if declared.get(metric, unit) == unit else f"{metric} ({unit})"
            declared[names[metric]] = unit
        return names


def _renumbered(activity: Activity, ids: _Ids, first_node: int) -> Activity:
    threads = [
        replace(thread, row=None if thread.row is None else int(ids[thread.row]))
        for thread in activity.threads
    ]
    nodes, entries = np.asarray(activity.nodes) + first_node, ids[np.asarray(activity.entries)]
    return replace(activity, threads=threads, nodes=to_ints(nodes), entries=to_ints(entries))


def _renamed(costs: Costs, names: dict[str, str]) -> Costs:
    return Costs(
        {names[metric]: column for metric, column in costs.own.items()},
        {names[metric]: column for metric, column in costs.total.items()},
        costs.count,
    )


def _extend(column: Ints, ids: _Ids) -> None:
    column.frombytes(ids.astype(np.int32, copy=False).view(np.uint8).data)


def _extend_stacks(stacks: Stacks, added: Stacks, entries: _Ids, names: dict[str, str]) -> None:
    own = {names[metric]: column for metric, column in added.own.items()}
    for metric in own.keys() - stacks.own.keys():
        stacks.own[metric] = array("d", [0.0]) * len(stacks)
    for metric, column in stacks.own.items():
        column.extend(own.get(metric) or array("d", [0.0]) * len(added))
    if stacks.count or added.count:
        stacks.count.extend(unknowns(len(stacks) - len(stacks.count)))
        stacks.count.extend(added.count or unknowns(len(added)))
    _extend(stacks.inlined, np.asarray(added.inlined) + len(stacks))
    _extend(stacks.entry, entries.take(added.entry))
    stacks.up.extend(added.up)
    stacks.size.extend(added.size)
