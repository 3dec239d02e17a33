"""Merges stacks into the boxes of a flame graph, leaving out those too small to see."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from ctview.analysis.tables.sort_and_search import matching
from ctview.model.arrays import Nodes
from ctview.model.profile import Profile
from ctview.model.stack_sums import Forest

Path: TypeAlias = tuple[int, ...]  # entries, outermost first

_NARROWEST = 1 / 400  # of the whole width
DEEPEST = 150  # zooming in shows the rest
_SEEN_THROUGH = ("files", "lines", "hidden")


class Box(NamedTuple):
    """One box of a flame graph. Its start and cost are in the metric's unit."""

    path: Path
    parent: int  # its place in the list; -1 for the first box
    start: float
    cost: float


class Flame:
    """Lays out the boxes of a flame graph at one zoom.

    The first box is the one zoomed into. The others follow level by level, left to right.
    """

    def __init__(
        self, profile: Profile, metric: str, zoom: Path, narrowest: float = _NARROWEST
    ) -> None:
        self._profile, self._metric, self._narrowest = profile, metric, narrowest
        forest = self._forest = profile.forest
        self._skipped = skipped_nodes(forest)
        self._tops = np.flatnonzero(forest.up == 0)
        self.whole = float(forest.totals(metric, self._tops).sum())
        nodes, owners = self._visible(self._tops, np.zeros(len(self._tops), np.int64))
        for entry in zoom:
            self._tops = nodes[forest.entry[nodes] == entry]
            nodes, owners = self._visible(*self._children(self._tops, np.zeros_like(self._tops)))
        self.boxes = [Box(zoom, -1, 0.0, float(forest.totals(metric, self._tops).sum()))]
        for _ in range(DEEPEST):
            if len(nodes):
                nodes, owners = self._visible(*self._children(*self._add_level(nodes, owners)))

    def cost_of_matches(self, text: str) -> float:
        """Returns the cost of all under the zoom whose name holds the words, drawn or not."""
        forest, names = self._forest, self._profile.entries.name
        wanted = np.zeros(len(names), np.bool_)
        wanted[list(matching(range(len(names)), names, text))] = True
        nodes = forest.below(np.sort(self._tops))
        nodes = nodes[wanted[forest.entry[nodes]] & ~self._skipped[nodes]]
        nodes = forest.tops(nodes)
        return float(forest.totals(self._metric, nodes).sum())

    def _add_level(self, nodes: Nodes, owners: Nodes) -> tuple[Nodes, Nodes]:
        """Makes a box of each group that is wide enough, and returns its nodes with their boxes."""
        keys, groups = np.unique(owners << 32 | self._forest.entry[nodes], return_inverse=True)
        costs = np.bincount(groups, self._forest.totals(self._metric, nodes))
        wide = np.flatnonzero(costs > self.boxes[0].cost * self._narrowest)
        box_of, free = np.full(len(keys), -1), dict[int, float]()
        for group in wide[np.lexsort((-costs[wide], keys[wide] >> 32))].tolist():
            owner, entry = divmod(int(keys[group]), 1 << 32)
            parent, cost = self.boxes[owner], float(costs[group])
            start = free.get(owner, parent.start)
            free[owner], box_of[group] = start + cost, len(self.boxes)
            self.boxes.append(Box((*parent.path, entry), owner, start, cost))
        kept = box_of[groups] >= 0
        return nodes[kept], box_of[groups][kept]

    def _children(self, nodes: Nodes, owners: Nodes) -> tuple[Nodes, Nodes]:
        order, firsts = self._forest.child_index
        counts = firsts[nodes + 1] - firsts[nodes]
        places = np.repeat(firsts[nodes] - (np.cumsum(counts) - counts), counts)
        return order[places + np.arange(len(places))], np.repeat(owners, counts)

    def _visible(self, nodes: Nodes, owners: Nodes) -> tuple[Nodes, Nodes]:
        """Replaces each node that gets no box by its children."""
        found: list[Sequence[Nodes]] = [(nodes[:0], owners[:0])]
        while len(nodes):
            skipped = self._skipped[nodes]
            found.append((nodes[~skipped], owners[~skipped]))
            nodes, owners = self._children(nodes[skipped], owners[skipped])
        return np.concatenate([n for n, _ in found]), np.concatenate([o for _, o in found])


def skipped_nodes(forest: Forest) -> Nodes:
    """Returns a mask of the nodes that get no box, such as files and lines."""
    codes = forest.codes
    skipped = np.isin(forest.view, [codes[view] for view in _SEEN_THROUGH if view in codes])
    if "templates" in codes and "instantiations" in codes:  # the two would say the same
        inner = np.flatnonzero(forest.view == codes["instantiations"])
        outer = inner - forest.up[inner]
        skipped[inner[forest.view[outer] == codes["templates"]]] = True
    return skipped
