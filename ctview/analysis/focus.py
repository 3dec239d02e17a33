"""Restricts a program's profile to a time range, or to some threads or processes."""

from __future__ import annotations

from array import array
from dataclasses import replace

import numpy as np

from ctview.analysis.thread_choice import ThreadChoice
from ctview.model.activity import (
    BLOCKED,
    RESIDENT,
    RESIDENT_GROWTH,
    RUNNABLE,
    STALLED,
    Activity,
    Focus,
    Slices,
)
from ctview.model.arrays import Nodes, to_floats, to_ints
from ctview.model.costs import Links
from ctview.model.display import clock
from ctview.model.errors import CtviewError
from ctview.model.facts import ESTIMATED
from ctview.model.profile import NOTE, Profile, Unit
from ctview.model.slice_log import SLICE
from ctview.model.slice_sums import Rows, by_node, clipped, joined, resident_growth, stalled_time
from ctview.model.stack_sums import Forest, view_codes
from ctview.model.stacks import Stacks
from ctview.model.unplaced import NOT_SAMPLED, UNPLACED, cut_warnings

__all__ = ["Focus", "focused"]

_FAULTS = ("minor_faults", "major_faults")
_MOST_PRORATED = 0.05  # of a metric; beyond it the figures are marked as estimates
_NO_ACTIVITY = (
    "no time range, thread or process can be selected, because this profile lacks per-thread costs "
    "over time. ctview 0.2 or later stores those only when it records or watches a single program"
)


def focused(profile: Profile, focus: Focus) -> Profile:
    """Returns the part of a profile in the time range, threads and processes that `focus` selects.

    Totals come from the kernel's counters, and the costs of table rows from the samples. Rows keep
    their ids.
    """
    if not focus:
        return profile
    if profile.activity is None:
        raise CtviewError(_NO_ACTIVITY)
    assert not profile.scope, "the profile is already restricted to a time range or threads"
    return _FocusedProfileBuilder(profile, profile.activity, focus).result()


def _range(activity: Activity, focus: Focus) -> tuple[float, float]:
    start = focus.start or 0.0
    if start < 0:
        start = max(activity.end + start, 0.0)
    end = activity.end if focus.end is None else min(focus.end, activity.end)
    if start >= end and (focus.start or 0) > 0:
        raise CtviewError(
            f"the selected time range starts at {clock(start)}, but the profile ends at "
            f"{clock(activity.end)}"
        )
    return start, end


class _FocusedProfileBuilder:
    def __init__(self, profile: Profile, activity: Activity, focus: Focus) -> None:
        self._profile, self._activity, self._focus = profile, activity, focus
        self._start, self._end = _range(activity, focus)
        self._choice = ThreadChoice(activity.threads, focus)
        self._entries = profile.entries.copied()
        self._shares = Links()
        self._total: dict[str, float] = {}
        self._prorated: dict[str, float] = {}  # by metric, the longest slice that the range cuts

    def result(self) -> Profile:
        profile, activity = self._profile, self._activity
        by_thread = self._count_threads()
        own = {metric: self._node_costs(metric) for metric in activity.stacks}
        if RESIDENT in own:
            rows = self._chosen(joined(activity.stacks[RESIDENT]))
            growth = resident_growth(activity, len(profile.stacks), self._start, self._end, rows)
            own[RESIDENT_GROWTH] = growth
        for metric in profile.stacks.own.keys() - own.keys():  # none of its costs has a sample
            own[metric] = np.zeros(len(profile.stacks))
        for metric, costs in own.items():
            self._total.setdefault(metric, float(costs.sum()))
        stacks, kept_as = self._stacks({metric: own[metric] for metric in profile.stacks.own})
        if len(stacks):
            self._shares.extend(Forest(stacks, view_codes(self._entries.view)).shares())
        self._add_mappings()
        self._entries.costs = self._shares.costs.summed(self._shares.left, len(self._entries))
        timelines, overall = self._choice.timelines(profile, self._start, self._end, by_thread)
        part = replace(
            profile,
            units=[self._unit()],
            entries=self._entries,
            views=self._views(),
            shares=self._shares,
            stacks=stacks,
            timelines=timelines,
            overall=overall,
            elapsed=None if profile.elapsed is None else self._end - self._start,
            # The cost of each instruction is kept only for the whole run.
            programs=[replace(program, costs={}) for program in profile.programs],
            activity=self._activity_left(kept_as),
            scope=self._scope(),
        )
        part.warnings = self._warnings(part)
        return part

    def _chosen(self, rows: Rows) -> Rows:
        return rows.where(self._choice.includes(rows)) if self._choice.is_narrow else rows

    def _within(self, rows: Rows, metric: str) -> Nodes:
        """Returns how much of each row's cost falls in the selected time range.

        Each of `rows` is one thread's cost in a time interval. The cost is prorated: if half of the
        interval is in the range, half of the cost counts.
        """
        share = rows.share_within(self._start, self._end)
        values: Nodes = rows.value * share
        length = rows.end - rows.start
        is_cut = (share > 1e-6) & (share < 1 - 1e-6) & (length > 2 * SLICE)
        # A long slice of waiting is mostly one long wait, which divides exactly.
        is_even = metric in (BLOCKED, RUNNABLE, "waiting")
        if not is_even and values[is_cut].sum() > _MOST_PRORATED * values.sum():
            self._prorated[metric] = max(self._prorated.get(metric, 0), length[is_cut].max())
        return values

    def _count_threads(self) -> dict[str, Nodes]:
        """Computes the Threads table and the exact totals for the selected time range and threads.

        Returns {metric: array with each thread's cost}.
        """
        threads, by_thread = self._activity.threads, dict[str, Nodes]()
        for metric, pieces in self._activity.counters.items():
            rows = self._chosen(joined(pieces))
            costs = np.bincount(self._choice.owners(rows), self._within(rows, metric), len(threads))
            by_thread[metric] = np.round(costs) if metric in _FAULTS else costs
            self._total[metric] = float(by_thread[metric].sum())
        for metric in self._profile.total.keys() & {*_FAULTS, "cpu", BLOCKED, RUNNABLE}:
            by_thread.setdefault(metric, np.zeros(len(threads)))
            self._total.setdefault(metric, 0.0)
        for number, thread in enumerate(threads):
            values = {metric: float(costs[number]) for metric, costs in by_thread.items()}
            if thread.row is not None and any(values.values()):
                self._shares.append(thread.row, 0, values, values, None)
        return by_thread

    def _sampled(self, metric: str, pieces: list[Slices], places: Nodes, whole: Nodes) -> Nodes:
        """Scales the whole-run costs `whole` down to the selected time range and threads.

        Each cost is multiplied by the fraction of its samples that lies in the selection. `pieces`
        holds the samples, in several batches. `places[sample.key]` is the index in `whole` of the
        cost that a sample belongs to.
        """
        rows = joined(pieces)
        everywhere = np.bincount(places[rows.key], rows.value, len(whole))
        rows = self._chosen(rows)
        here = np.bincount(places[rows.key], self._within(rows, metric), len(whole))
        costs: Nodes = whole * here / np.where(everywhere > 0, everywhere, 1)
        return costs

    def _node_costs(self, metric: str) -> Nodes:
        activity, stacks = self._activity, self._profile.stacks
        if metric == RESIDENT:
            rows = self._chosen(joined(activity.stacks[metric]))
            changes = rows.value * rows.share_before(self._end)
            sizes = np.maximum(by_node(activity, rows, changes, len(stacks)), 0)
            # Between two readings, the rows can be ahead of the RSS, which is their sum.
            sizes = np.round(sizes * max(changes.sum(), 0) / max(sizes.sum(), 1))
            return np.asarray(sizes)
        whole = np.asarray(stacks.own[metric]) if metric in stacks.own else np.zeros(len(stacks))
        return self._sampled(metric, activity.stacks[metric], np.asarray(activity.nodes), whole)

    def _stacks(self, own: dict[str, Nodes]) -> tuple[Stacks, Nodes]:
        """Builds the call stacks of the selected time range and threads.

        `own` maps each metric to every stack node's self cost in the selection. Subtrees that cost
        nothing are removed. A `(not sampled)` root is added for any cost that no sample covers.
        Returns the stacks, and each old node's new index, or -1 if it was removed.
        """
        stacks, names = self._profile.stacks, self._entries.name
        roots = np.flatnonzero(np.asarray(stacks.up) == 0).tolist()
        unplaced = [node for node in roots if names[stacks.entry[node]] in UNPLACED]
        left_over = {}
        for metric, costs in own.items():
            left_over[metric] = self._scale_to_total(
                metric, costs, np.asarray(stacks.own[metric]), unplaced
            )
        if STALLED in own:
            own[STALLED] = stalled_time(stacks, self._entries, own)
            left_over[STALLED] = left_over.get(BLOCKED, 0.0) + left_over.get(RUNNABLE, 0.0)
            self._total[STALLED] = float(own[STALLED].sum()) + left_over[STALLED]
        part, kept_as = _pruned(stacks, own)
        if any(left_over.values()):
            part.entry.append(self._not_sampled("functions"))
            part.up.append(0)
            part.size.append(1)
            part.unit.append(0)
            for metric, cost in left_over.items():
                part.own[metric].append(cost)
        return part, kept_as

    def _scale_to_total(
        self, metric: str, costs: Nodes, whole: Nodes, unplaced: list[int]
    ) -> float:
        """Adjusts the sampled `costs` in place, so that they add up to the metric's exact total.

        `unplaced` holds the indexes of placeholder rows such as `(not sampled)`. Any cost that the
        samples miss is divided among those rows, in proportion to their costs in the whole run
        (`whole`). Returns the cost that could not be assigned to any row.
        """
        total, sampled = self._total[metric], costs.sum()
        missing, has_unplaced = total - sampled, whole[unplaced].sum() > 0
        if sampled > 0 and (missing < 0 or metric in (BLOCKED, RUNNABLE)):
            costs *= total / sampled
        elif has_unplaced:
            costs[unplaced] += missing * whole[unplaced] / whole[unplaced].sum()
        if metric in _FAULTS:  # whole numbers, with the same sum
            costs[:] = np.diff(np.round(np.cumsum(costs)), prepend=0)
        return max(round(total - float(costs.sum()), 9), 0.0)

    def _add_mappings(self) -> None:
        mappings = self._profile.views.get("mappings", ())
        names, everything = self._entries.name, self._profile.entries.costs.own
        unplaced = [entry for entry in mappings if names[entry] in UNPLACED]
        for metric in _FAULTS if mappings else ():
            whole = np.zeros(len(self._profile.entries))
            if metric in everything:
                whole[mappings] = np.nan_to_num(np.asarray(everything[metric])[mappings])
            if not whole.any():
                continue
            pieces, places = self._activity.rows.get(metric, []), self._activity.entries
            costs = self._sampled(metric, pieces, np.asarray(places), whole)
            left_over = self._scale_to_total(metric, costs, whole, unplaced)
            rows = {entry: float(costs[entry]) for entry in np.flatnonzero(costs).tolist()}
            if left_over:
                entry = self._not_sampled("mappings")
                rows[entry] = rows.get(entry, 0.0) + left_over
            for entry, cost in rows.items():
                self._shares.append(entry, 0, {metric: cost}, {metric: cost}, None)

    def _not_sampled(self, view: str) -> int:
        entries = self._entries
        for entry, name in enumerate(entries.name):
            if name == NOT_SAMPLED and entries.view[entry] == view:
                return entry
        return entries.append(view, NOT_SAMPLED, None)

    def _views(self) -> dict[str, array[int]]:
        views: dict[str, array[int]] = {}
        for entry in sorted(set(self._shares.left)):
            views.setdefault(self._entries.view[entry], array("i")).append(entry)
        return {view: views[view] for view in self._profile.views if view in views}

    def _activity_left(self, kept_as: Nodes) -> Activity:
        """Returns each thread's costs over time, cut to the selected time range and threads.

        This data is the input for the findings about threads. `kept_as` maps each old stack node to
        its new index, or to -1 if the node was removed.
        """
        activity = self._activity
        nodes = kept_as[np.asarray(activity.nodes)]

        def cut(pieces: list[Slices], *, has_stacks: bool) -> list[Slices]:
            rows = joined(pieces)
            rows = self._chosen(rows.where((rows.end > self._start) & (rows.start < self._end)))
            if has_stacks:
                rows = rows.where(nodes[rows.key] >= 0)
            return [clipped(rows, self._start, self._end)]

        return Activity(
            self._end,
            activity.threads,
            {metric: cut(rows, has_stacks=False) for metric, rows in activity.counters.items()},
            {metric: cut(rows, has_stacks=True) for metric, rows in activity.stacks.items()},
            to_ints(np.maximum(nodes, 0)),
            origin=activity.origin,
        )

    def _unit(self) -> Unit:
        unit = self._profile.units[0]
        total = {metric: self._total[metric] for metric in unit.total if metric in self._total}
        if "wall" in unit.total:
            total["wall"] = self._end - self._start
        estimated = {*unit.facts.get(ESTIMATED, "").split(), *self._prorated}
        facts = unit.facts | ({ESTIMATED: " ".join(sorted(estimated))} if estimated else {})
        return replace(unit, total=total, facts=facts, start=self._start, end=self._end)

    def _warnings(self, part: Profile) -> list[str]:
        about_the_whole = cut_warnings(self._profile)
        warnings = [text for text in self._profile.warnings if text not in about_the_whole]
        if self._prorated:
            warnings.append(
                f"{NOTE}The figures are estimates: costs were stored in intervals of up to "
                f"{clock(max(self._prorated.values()))}. If the selected time range covers part of "
                "an interval, that fraction of the interval's cost is counted"
            )
        return warnings + cut_warnings(part)

    def _scope(self) -> str:
        focus, parts = self._focus, []
        if focus.start is not None and focus.start < 0:
            parts.append(f"the last {clock(-focus.start)}")
        elif focus.start is not None or focus.end is not None:
            parts.append(f"{clock(self._start)} to {clock(self._end)}")
        return ", ".join([*parts, *self._choice.labels])


def _pruned(stacks: Stacks, own: dict[str, Nodes]) -> tuple[Stacks, Nodes]:
    """Returns a copy of the stacks with the self costs `own`, without subtrees that cost nothing.

    Also returns each old node's new index, or -1 if it was removed.
    """
    nodes, size = np.arange(len(stacks)), np.asarray(stacks.size)
    has_cost = np.zeros(len(stacks), np.bool_)
    for costs in own.values():
        has_cost |= costs > 1e-9
    costly_before = np.concatenate([[0], np.cumsum(has_cost)])
    is_kept = costly_before[nodes + size] > costly_before[nodes]
    kept_before = np.concatenate([[0], np.cumsum(is_kept)])
    kept, inlined = np.flatnonzero(is_kept), np.asarray(stacks.inlined)
    part = Stacks(
        entry=to_ints(np.asarray(stacks.entry)[kept]),
        up=to_ints(kept_before[kept] - kept_before[kept - np.asarray(stacks.up)[kept]]),
        size=to_ints(kept_before[kept + size[kept]] - kept_before[kept]),
        unit=to_ints(np.asarray(stacks.unit)[kept]),
        own={metric: to_floats(costs[kept]) for metric, costs in own.items()},
        inlined=to_ints(kept_before[inlined[is_kept[inlined]]]),
    )
    return part, np.where(is_kept, kept_before[:-1], -1)
