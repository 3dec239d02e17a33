"""Searches the include graphs of many units at once, with numpy."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ctview.model.arrays import Nodes
from ctview.model.include_graph import IncludeGraph, UnitIncludes

NONE = -1
_UNITS_AT_ONCE = 16  # their columns then fit in the processor's cache
_STEPS = 16  # of a chain that are looked at together, as the bits of one number


class Batch:
    """Some units' graphs side by side. A node is a file in one unit, and an edge a directive."""

    def __init__(self, graph: IncludeGraph, units: Sequence[UnitIncludes], table: Nodes) -> None:
        """`table` is scratch space, with a place for each file of each unit."""
        self.units = np.array([each.unit for each in units])
        self.directive = np.concatenate([each.directives for each in units], dtype=np.intp)
        edges, files = len(self.directive), len(graph.files)
        starts = np.arange(len(units)) * files
        offsets = np.repeat(starts, [len(each.directives) for each in units])
        keys: Nodes = np.concatenate(
            (
                np.asarray(graph.includer)[self.directive] + offsets,
                np.asarray(graph.header)[self.directive] + offsets,
                starts + [each.source for each in units],
            )
        )
        # This numbers the distinct keys several times faster than sorting them would.
        table[keys] = places = np.arange(len(keys))
        distinct = keys[table[keys] == places]
        table[distinct] = places[: len(distinct)]
        self.includer, self.header, self.sources = np.split(table[keys], [edges, 2 * edges])
        self.place, self.file = np.divmod(distinct, files)  # a place is a position in `units`

    def search(
        self, starts: Nodes, usable: Nodes | None = None, *, upwards: bool = False
    ) -> tuple[Nodes, Nodes]:
        """Returns each node's distance from the starts, and the last edge of a shortest way.

        Both are NONE where there is no way. `usable` is a mask of edges.
        """
        near, far = (self.header, self.includer) if upwards else (self.includer, self.header)
        depth, arrival = np.full((2, len(self.file)), NONE)
        depth[starts] = level = 0
        while len(taken := np.flatnonzero((depth == level).take(near))):
            taken = taken if usable is None else taken[usable[taken]]
            taken = taken[depth[far[taken]] == NONE][::-1]  # so that the earliest edge stays
            level += 1
            depth[far[taken]], arrival[far[taken]] = level, taken
        return depth, arrival

    def only_through(self, lines: Nodes) -> Iterator[tuple[Nodes, Nodes, Nodes]]:
        """Yields lines, the nodes that only they bring in, and which of those they name.

        `lines` has the line of each edge, or NONE for one that is not asked about.
        """
        # Only a line on the shortest way to a node can be on every way. So each node gets a bit
        # for each step of that way, which is set once another way is found to avoid the step.
        depth, arrival = self.search(self.sources)
        for first in range(0, depth.max(), _STEPS):
            ways = self._ways(lines, depth, arrival, first)
            asked = _bits(ways != NONE)
            edges = np.flatnonzero(
                (asked != 0).take(self.header) & (depth >= 0).take(self.includer)
            )
            near, far = self.includer[edges], self.header[edges]
            avoided = np.zeros_like(asked)
            side = edges[arrival[far] != edges]  # the last edge of a way avoids none of it
            starts, ends = self.includer[side], self.header[side]
            others = ways.take(starts, axis=0)
            _add_step(others, depth[starts] - first, lines[side])
            np.bitwise_or.at(avoided, ends, _bits(others != ways.take(ends, axis=0)))
            avoided &= asked
            is_changed = avoided != 0
            while len(taken := np.flatnonzero(is_changed.take(near))):
                ends = far[taken]
                news = avoided[near[taken]] & asked[ends] & ~avoided[ends]
                fresh, before = np.flatnonzero(news), avoided.copy()
                np.bitwise_or.at(avoided, ends[fresh], news[fresh])
                is_changed = avoided != before
            places = np.flatnonzero(np.unpackbits((asked ^ avoided).view(np.uint8)).view(np.bool_))
            nodes = places // _STEPS
            yield ways.take(places), nodes, first + places % _STEPS + 1 == depth[nodes]

    def _ways(self, lines: Nodes, depth: Nodes, arrival: Nodes, first: int) -> Nodes:
        """Returns for each node the lines of its shortest way, from step `first` on."""
        ways = np.full((len(depth), _STEPS), NONE, np.int32)
        for step in range(first, depth.max()):
            nodes = np.flatnonzero(depth == step + 1)
            ways[nodes] = ways.take(self.includer[arrival[nodes]], axis=0)
            if step < first + _STEPS:
                ways[nodes, step - first] = lines[arrival[nodes]]
        return ways


def batches(graph: IncludeGraph, units: Sequence[UnitIncludes]) -> Iterator[Batch]:
    """Yields these units of the graph, a few at a time."""
    table = np.empty(min(len(units), _UNITS_AT_ONCE) * len(graph.files), np.intp)
    for first in range(0, len(units), _UNITS_AT_ONCE):
        yield Batch(graph, units[first : first + _UNITS_AT_ONCE], table)


def _add_step(ways: Nodes, steps: Nodes, lines: Nodes) -> None:
    rows = np.flatnonzero((steps >= 0) & (steps < _STEPS))
    ways.put(rows * _STEPS + steps[rows], lines[rows])


def _bits(steps: Nodes) -> Nodes:
    return np.packbits(steps).view(np.uint16)
