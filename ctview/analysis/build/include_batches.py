"""Searches the include graphs of many translation units at once, with numpy."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ctview.model.arrays import Nodes
from ctview.model.include_graph import IncludeGraph, UnitIncludes

NONE = -1
_UNITS_AT_ONCE = 16  # so that their arrays fit in the CPU cache
_STEPS = 16  # steps of an include chain that are handled together, as the bits of one integer


class GraphBatch:
    """The include graphs of several translation units, combined into one set of arrays.

    A node is a file in one translation unit, and an edge is an `#include` directive.
    """

    def __init__(self, graph: IncludeGraph, units: Sequence[UnitIncludes], table: Nodes) -> None:
        """Combines the include graphs of the translation units `units`.

        `table` is a scratch array with one item for each pair of a translation unit and a file.
        """
        self.units = np.array([unit.unit for unit in units])
        self.directive = np.concatenate([unit.directives for unit in units], dtype=np.intp)
        edges, files = len(self.directive), len(graph.files)
        starts = np.arange(len(units)) * files
        offsets = np.repeat(starts, [len(unit.directives) for unit in units])
        keys: Nodes = np.concatenate(
            (
                np.asarray(graph.includer)[self.directive] + offsets,
                np.asarray(graph.header)[self.directive] + offsets,
                starts + [unit.source for unit in units],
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
        """Runs a breadth-first search from the nodes `starts`, and returns two arrays by node.

        The first array has each node's distance. The second has the last edge of the shortest path
        to the node. An unreachable node has NONE in both arrays.

        If the mask `usable` is given, only the edges in it are followed. With `upwards`, the search
        goes from a header to the files that include it.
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
        """Finds the headers that would no longer be read if a single `#include` line were deleted.

        `lines` gives the id of the source line of each graph edge, or NONE for an edge to ignore.
        Yields three parallel arrays: the id of the deleted line, the graph node of a header that
        becomes unreachable, and whether the line includes that header directly.
        """
        # Only a line on the shortest path to a node can be on every path. So each node gets a bit
        # for each step of that path, which is set once another path is found to avoid the step.
        depth, arrival = self.search(self.sources)
        for first in range(0, depth.max(), _STEPS):
            ways = self._path_lines(lines, depth, arrival, first)
            asked = _bits(ways != NONE)
            edges = np.flatnonzero(
                (asked != 0).take(self.header) & (depth >= 0).take(self.includer)
            )
            near, far = self.includer[edges], self.header[edges]
            avoided = np.zeros_like(asked)
            # the last edge of a shortest path avoids none of that path
            side = edges[arrival[far] != edges]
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

    def _path_lines(self, lines: Nodes, depth: Nodes, arrival: Nodes, first: int) -> Nodes:
        """Returns a matrix of the `#include` lines on the shortest include chain to each file.

        Item [n, k] is the id of the line at step `first + k` of the chain to graph node n, or NONE.
        There are 16 columns. `lines` gives the line id of each edge. `depth` and `arrival` come
        from `search`: each node's distance, and the edge by which it was reached.
        """
        ways = np.full((len(depth), _STEPS), NONE, np.int32)
        for step in range(first, depth.max()):
            nodes = np.flatnonzero(depth == step + 1)
            ways[nodes] = ways.take(self.includer[arrival[nodes]], axis=0)
            if step < first + _STEPS:
                ways[nodes, step - first] = lines[arrival[nodes]]
        return ways


def batches(graph: IncludeGraph, units: Sequence[UnitIncludes]) -> Iterator[GraphBatch]:
    """Yields the include graphs of the given translation units, in batches of up to 16."""
    table = np.empty(min(len(units), _UNITS_AT_ONCE) * len(graph.files), np.intp)
    for first in range(0, len(units), _UNITS_AT_ONCE):
        yield GraphBatch(graph, units[first : first + _UNITS_AT_ONCE], table)


def _add_step(ways: Nodes, steps: Nodes, lines: Nodes) -> None:
    rows = np.flatnonzero((steps >= 0) & (steps < _STEPS))
    ways.put(rows * _STEPS + steps[rows], lines[rows])


def _bits(steps: Nodes) -> Nodes:
    return np.packbits(steps).view(np.uint16)
