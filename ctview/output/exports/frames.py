"""Arranges a profile as trees of stack frames for export, one for each compile or run.

The self costs in a tree add up to the total of that compile or run.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from ctview.analysis.flame import skipped_nodes
from ctview.analysis.tables.views import in_order
from ctview.model.arrays import Nodes
from ctview.model.causes import CAUSES
from ctview.model.deferred import METRIC, forests_of, outline_of, within
from ctview.model.profile import UNACCOUNTED, Profile, Unit
from ctview.model.stack_sums import Forest

NO_ENTRY = -1
_DIGITS = 9  # further digits are floating-point error from subtracting sums
_BATCH = 1 << 16


Frame = tuple[int, str, int, float]  # one level of a stack: depth, label, entry and self cost
Label = Callable[[str, int], str]  # returns a frame's text, given its name and its entry


def _name(name: str, entry: int) -> str:
    return name


class FrameTree(NamedTuple):
    """The stack frames of one compile or run in preorder, stored as parallel arrays."""

    unit: Unit
    name: str
    depths: Nodes
    entries: Nodes
    own: Nodes
    ends: Nodes  # the position after each frame's last descendant
    rest: float  # the part of the unit's total that no frame covers


class Frames:
    """A profile's costs in one metric as trees of stack frames, the input to all export formats."""

    def __init__(self, profile: Profile, metric: str, *, with_lines: bool = False) -> None:
        """Builds the trees of frames. If `with_lines` is set, source lines are frames too."""
        self.profile, self.metric, self._with_lines = profile, metric, with_lines
        self.unit = profile.metrics.get(metric, "count")
        self.trees = list(self._trees())

    @property
    def total(self) -> float:
        """The cost of all the trees together."""
        return sum(float(tree.own.sum()) + tree.rest for tree in self.trees)

    def of(self, tree: FrameTree, label: Label = _name, indent: int = 0) -> Iterator[Frame]:
        """Returns one tree's frames in preorder, each as (depth, label, row id, self cost).

        `label` makes a frame's text from its name and row id. `indent` is added to every depth.
        """

        def batch(start: int) -> Iterator[Frame]:
            rows = slice(start, start + _BATCH)
            entries = tree.entries[rows].tolist()
            distinct = list(dict.fromkeys(entries))
            texts = map(label, self.profile.entries.names_of(distinct), distinct)
            labels = map(dict(zip(distinct, texts, strict=True)).__getitem__, entries)
            depths = (tree.depths[rows] + indent).tolist()
            return zip(depths, labels, entries, tree.own[rows].tolist(), strict=True)

        return chain.from_iterable(map(batch, range(0, len(tree.own), _BATCH)))

    def under_units(self, label: Label = _name) -> Iterator[Frame]:
        """Returns the frames of all trees in preorder.

        Each tree is one compile or run. If there are several trees, each gets an extra root frame
        that is named after the compile or run.
        """

        def parts() -> Iterator[Iterable[Frame]]:
            for tree in self.trees:
                has_frames = len(tree.own) > 0
                has_root = len(self.trees) > 1 or not has_frames
                if has_root:
                    own = 0.0 if has_frames else tree.rest
                    yield [(0, label(tree.name, NO_ENTRY), NO_ENTRY, own)]
                yield self.of(tree, label, int(has_root))
                if tree.rest and has_frames:
                    yield [(int(has_root), label(UNACCOUNTED, NO_ENTRY), NO_ENTRY, tree.rest)]

        return chain.from_iterable(parts())

    def _trees(self) -> Iterator[FrameTree]:
        by_unit = self._from_stacks()
        if without_stacks := set(range(len(self.profile.units))) - by_unit.keys():
            by_unit = self._from_rows(without_stacks) | by_unit
        nothing = [np.zeros(0, np.int64)] * 4
        for number, unit in enumerate(self.profile.units):
            depths, entries, own, ends = by_unit.get(number, nothing)
            rest = max(0.0, round(unit.total.get(self.metric, 0.0) - float(own.sum()), _DIGITS))
            if rest or len(own):
                yield FrameTree(
                    unit, unit.name or f"unit {number + 1}", depths, entries, own, ends, rest
                )

    def _from_stacks(self) -> dict[int, list[Nodes]]:
        by_unit = {}
        if self.metric in self.profile.stacks.metrics:
            for forest in forests_of(self.profile):
                by_unit.update(self._from_forest(forest))
        return by_unit

    def _from_forest(self, forest: Forest) -> dict[int, list[Nodes]]:
        is_frame = ~skipped_nodes(forest)
        if self._with_lines and {"functions", "lines"} <= forest.codes.keys():
            parents = np.arange(len(forest.up)) - forest.up
            is_in_function = forest.view[parents] == forest.codes["functions"]
            is_frame |= is_in_function & (forest.view == forest.codes["lines"])
        nodes = np.flatnonzero(is_frame)
        nodes = nodes[np.round(forest.totals(self.metric, nodes), _DIGITS) > 0]
        by_unit = {}
        for unit, rows in _groups(forest.unit[nodes]):
            ours = nodes[rows]
            totals, places = forest.totals(self.metric, ours), np.arange(len(ours))
            nested = np.bincount(forest.enclosing(ours) + 1, totals, len(ours) + 1)[1:]
            ends = np.searchsorted(ours, ours + forest.size[ours])
            depths = places - np.searchsorted(np.sort(ends), places, side="right")
            own = np.maximum(np.round(totals - nested, _DIGITS), 0.0)
            by_unit[unit] = [
                depths.astype(np.int32),
                forest.entry[ours],
                own,
                ends.astype(np.int32),
            ]
        return by_unit

    def _from_rows(self, wanted_units: set[int]) -> dict[int, list[Nodes]]:
        """Builds one-level frame trees from cost tables, for compiles or runs without call stacks.

        Each tree is built from a single table, such as functions or passes, because several tables
        would count the same cost twice. Each row of the table becomes a top-level frame. The result
        maps an index in `profile.units` to the four arrays of a `FrameTree`: [depths, entries, own,
        ends].
        """
        profile, by_unit = self.profile, dict[int, list[Nodes]]()
        # The large tables on disk hold only `METRIC`, so they need not be read for another metric.
        is_short = self.metric != METRIC
        shares = outline_of(profile).shares if is_short else within(profile, wanted_units)
        if self.metric not in shares.costs.own:
            return by_unit
        entries, units = np.asarray(shares.left), np.asarray(shares.right)
        costs = np.asarray(shares.costs.own[self.metric])
        no_frames = ("files", "overlapping", CAUSES)
        views = [view for view in in_order(profile.views) if view not in no_frames]
        for view in sorted(views, key=lambda view: view not in ("functions", "passes")):
            usable = np.flatnonzero((costs > 0) & np.isin(entries, np.asarray(profile.views[view])))
            for unit, rows in _groups(units[usable]):
                if unit not in by_unit:
                    ours = usable[rows][np.argsort(-costs[usable[rows]], kind="stable")]
                    ends = np.arange(1, len(ours) + 1)
                    by_unit[unit] = [np.zeros_like(ends), entries[ours], costs[ours], ends]
        return by_unit


def _groups(keys: Nodes) -> Iterator[tuple[int, Nodes]]:
    """Yields each distinct key, in ascending order, with the indexes at which it occurs."""
    order = np.argsort(keys, kind="stable")
    distinct, firsts = np.unique(keys[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, firsts[1:]), strict=False)
