"""Arranges each unit's cost as nested frames, whose self costs add up to the unit's total."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ctview.analysis.flame import skipped_nodes
from ctview.analysis.tables.views import in_order
from ctview.model.arrays import Nodes
from ctview.model.causes import CAUSES
from ctview.model.profile import UNACCOUNTED, Profile, Unit

NO_ENTRY = -1
_DIGITS = 9  # differences of running sums leave dust beyond them
_BATCH = 1 << 16


class Frame(NamedTuple):
    """One level of a stack, with its self cost."""

    depth: int
    name: str
    entry: int
    own: float


class Tree(NamedTuple):
    """One unit's frames in preorder, as columns."""

    unit: Unit
    name: str
    depths: Nodes
    entries: Nodes
    own: Nodes
    ends: Nodes  # the position after each frame's last descendant
    rest: float  # what no frame covers


class Frames:
    """A profile in one metric, as the trees of frames that every export format starts from."""

    def __init__(self, profile: Profile, metric: str, *, with_lines: bool = False) -> None:
        """`with_lines` makes the source lines of stacks frames too."""
        self.profile, self.metric, self._with_lines = profile, metric, with_lines
        self.unit = profile.metrics.get(metric, "count")
        self.trees = list(self._trees())

    @property
    def total(self) -> float:
        """The cost of all the trees together."""
        return sum(float(tree.own.sum()) + tree.rest for tree in self.trees)

    def of(self, tree: Tree) -> Iterator[Frame]:
        """Yields one tree's frames in preorder."""
        names = self.profile.entries.name
        for start in range(0, len(tree.own), _BATCH):
            columns = (
                each[start : start + _BATCH] for each in (tree.depths, tree.entries, tree.own)
            )
            for depth, entry, own in zip(*(each.tolist() for each in columns), strict=True):
                yield Frame(depth, names[entry], entry, own)

    def under_units(self) -> Iterator[Frame]:
        """Yields all the frames. Where there are several units, each is the root of its own."""
        for tree in self.trees:
            has_root = len(self.trees) > 1 or not len(tree.own)
            if has_root:
                yield Frame(0, tree.name, NO_ENTRY, 0.0 if len(tree.own) else tree.rest)
            for depth, name, entry, own in self.of(tree):
                yield Frame(depth + has_root, name, entry, own)
            if tree.rest and len(tree.own):
                yield Frame(int(has_root), UNACCOUNTED, NO_ENTRY, tree.rest)

    def _trees(self) -> Iterator[Tree]:
        stacked, flat = self._from_stacks(), None
        nothing = [np.zeros(0, np.int64)] * 4
        for number, unit in enumerate(self.profile.units):
            if number not in stacked and flat is None:
                flat = self._from_rows()
            depths, entries, own, ends = stacked.get(number) or (flat or {}).get(number, nothing)
            rest = max(0.0, round(unit.total.get(self.metric, 0.0) - float(own.sum()), _DIGITS))
            if rest or len(own):
                yield Tree(
                    unit, unit.name or f"unit {number + 1}", depths, entries, own, ends, rest
                )

    def _from_stacks(self) -> dict[int, list[Nodes]]:
        if self.metric not in self.profile.stacks.own:
            return {}
        forest = self.profile.forest
        is_frame = ~skipped_nodes(forest)
        if self._with_lines and {"functions", "lines"} <= forest.codes.keys():
            parents = np.arange(len(forest.up)) - forest.up
            is_in_function = forest.view[parents] == forest.codes["functions"]
            is_frame |= is_in_function & (forest.view == forest.codes["lines"])
        nodes = np.flatnonzero(is_frame)
        nodes = nodes[np.round(forest.totals(self.metric, nodes), _DIGITS) > 0]
        found = {}
        for unit, rows in _groups(forest.unit[nodes]):
            ours = nodes[rows]
            totals, places = forest.totals(self.metric, ours), np.arange(len(ours))
            nested = np.bincount(forest.enclosing(ours) + 1, totals, len(ours) + 1)[1:]
            ends = np.searchsorted(ours, ours + forest.size[ours])
            depths = places - np.searchsorted(np.sort(ends), places, side="right")
            own = np.maximum(np.round(totals - nested, _DIGITS), 0.0)
            found[unit] = [depths, forest.entry[ours], own, ends]
        return found

    def _from_rows(self) -> dict[int, list[Nodes]]:
        """Returns flat frames from one view of each unit, as self costs overlap between views."""
        profile, found = self.profile, dict[int, list[Nodes]]()
        if self.metric not in profile.shares.costs.own:
            return found
        entries, units = np.asarray(profile.shares.left), np.asarray(profile.shares.right)
        costs = np.asarray(profile.shares.costs.own[self.metric])
        no_frames = ("files", "overlapping", CAUSES)
        views = [view for view in in_order(profile.views) if view not in no_frames]
        for view in sorted(views, key=lambda view: view not in ("functions", "passes")):
            usable = np.flatnonzero((costs > 0) & np.isin(entries, np.asarray(profile.views[view])))
            for unit, rows in _groups(units[usable]):
                if unit not in found:
                    ours = usable[rows][np.argsort(-costs[usable[rows]], kind="stable")]
                    ends = np.arange(1, len(ours) + 1)
                    found[unit] = [np.zeros_like(ends), entries[ours], costs[ours], ends]
        return found


def _groups(keys: Nodes) -> Iterator[tuple[int, Nodes]]:
    """Yields each distinct key with its positions, ascending."""
    order = np.argsort(keys, kind="stable")
    distinct, firsts = np.unique(keys[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, firsts[1:]), strict=False)
