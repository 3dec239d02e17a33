"""Searches the include graphs of many units at once, with numpy."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ctview.model.arrays import Nodes
from ctview.model.include_graph import IncludeGraph, UnitIncludes

NONE = -1
_UNITS_AT_ONCE = 32  # their columns then fit in the processor's cache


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
        edges = np.arange(len(near)) if usable is None else np.flatnonzero(usable)
        while len(taken := edges[depth[near[edges]] == level]):
            taken = taken[depth[far[taken]] == NONE][::-1]  # so that the earliest edge stays
            level += 1
            depth[far[taken]], arrival[far[taken]] = level, taken
            edges = edges[depth[far[edges]] == NONE]
        return depth, arrival

    def only_through(self, lines: Nodes) -> Iterator[tuple[Nodes, Nodes]]:
        """Yields lines, and beside them the nodes that their units would not read without them.

        `lines` has the line of each edge, or NONE for one that is not asked about. In one unit,
        all the nodes of a line come in the same pair.
        """
        depth, arrival = self.search(self.sources)
        inner = np.flatnonzero(depth > 0)
        edges = np.flatnonzero((depth[self.includer] != NONE) & (depth[self.header] > 0))
        above = np.arange(len(depth))
        # Only a line on the shortest way to a node can be on every way. So, a level at a time,
        # each node is given to its line of that level, and is taken away if it has another way in.
        for level in range(depth.max(), 0, -1):
            nodes = inner[depth[inner] >= level]
            last = arrival[above[nodes]]
            above[nodes] = self.includer[last]
            owner = np.full(len(depth), NONE)
            owner[nodes] = lines[last]
            open_ = edges[owner[self.header[edges]] != NONE]
            open_ = open_[lines[open_] != owner[self.header[open_]]]
            near, far = self.includer[open_], self.header[open_]
            while len(freed := far[owner[near] != owner[far]]):
                owner[freed] = NONE
                still = np.flatnonzero(owner[far] != NONE)
                near, far = near[still], far[still]
            if len(nodes := nodes[owner[nodes] != NONE]):
                yield owner[nodes], nodes


def batches(graph: IncludeGraph, units: Sequence[UnitIncludes]) -> Iterator[Batch]:
    """Yields these units of the graph, a few at a time."""
    table = np.empty(min(len(units), _UNITS_AT_ONCE) * len(graph.files), np.intp)
    for first in range(0, len(units), _UNITS_AT_ONCE):
        yield Batch(graph, units[first : first + _UNITS_AT_ONCE], table)
