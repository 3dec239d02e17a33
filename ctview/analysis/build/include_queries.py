"""Answers questions about one file or one `#include` line of a profile's include graph.

Files and directives are given by their ids in the graph: `graph.ids` maps a path to its file, and
`graph.header_rows` and `graph.line_rows` map table rows to files and directives. Most of these
functions scan every translation unit, so do not call them on the UI thread.
"""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import numpy as np

from ctview.analysis.build.include_batches import NONE, GraphBatch, batches
from ctview.analysis.build.include_savings import line_ids, own_files
from ctview.model.arrays import Nodes
from ctview.model.include_graph import IncludeGraph, UnitIncludes
from ctview.model.profile import Profile
from ctview.source.system_paths import is_system_path


class Way(NamedTuple):
    """A chain of `#include` directives that leads to a header."""

    directives: tuple[int, ...]  # outermost first
    units: int  # how many translation units have this chain


class LineSaving(NamedTuple):
    """What deleting one `#include` line is estimated to save."""

    directive: int
    # its row in `includes`; None if the header is always included elsewhere too
    entry: int | None
    units: int  # that would read less
    saving: dict[str, float]  # by metric; empty where there is no row, or no header has a time


def includers(graph: IncludeGraph, file: int) -> list[tuple[int, int]]:
    """Returns (directive id, count) for each `#include` directive that includes the header `file`.

    The count is the number of translation units that process the directive. The highest count comes
    first.
    """
    wanted, counts = np.asarray(graph.header) == file, Counter[int]()
    for unit in graph.units:
        directives = np.asarray(unit.directives)
        counts.update(directives[wanted[directives]].tolist())
    return counts.most_common()


def units_reading(graph: IncludeGraph, file: int) -> list[int]:
    """Returns the indexes of the translation units that an edit of the file would rebuild."""
    return [reader.unit for reader in _reading(graph, file)]


def rebuild_time(profile: Profile, file: int) -> float | None:
    """Returns the total compile time of the translation units that read a file.

    The time is in the profile's default metric. This is a fast lookup.
    """
    graph = profile.includes
    return graph.readers.total_at(file).get(profile.metric or "") if graph else None


def shortest_chains(graph: IncludeGraph, file: int) -> list[Way]:
    """Returns the shortest include chains from the user's code to the header `file`.

    If `file` is one of the user's own headers, each chain starts at a translation unit's main
    source file. If it is a library header, each chain starts at a file of the user's, and continues
    only through library headers. The chain found in the most translation units comes first.
    """
    own, counts = own_files(graph), Counter[tuple[int, ...]]()
    for batch in batches(graph, _reading(graph, file)):
        is_start = own[batch.file] & ~own[file]
        is_start[batch.sources] = True
        targets = np.flatnonzero(batch.file == file)
        depth, arrival = batch.search(targets, ~is_start[batch.header], upwards=True)
        starts = np.flatnonzero(is_start & (depth > 0))
        counts.update(_followed(batch, starts, arrival, batch.header))
    return sorted(map(Way._make, counts.items()), key=lambda w: (-w.units, len(w.directives)))


def other_way(graph: IncludeGraph, directive: int) -> Way | None:
    """Returns the shortest include chain that still reaches a header without one `#include`.

    `directive` is the id of the `#include` to leave out, and the header is the one it names. The
    chain starts at a source file. Only the translation units that process the directive are
    searched. Returns None if they have no other chain to the header.
    """
    on_line, header = _on_line(graph, directive), graph.header[directive]
    ways = Counter[tuple[int, ...]]()
    for batch in batches(graph, _reaching(graph, np.arange(len(on_line)) == directive)):
        depth, arrival = batch.search(batch.sources, ~on_line[batch.directive])
        ends = np.flatnonzero((batch.file == header) & (depth > 0))
        ways.update(chain[::-1] for chain in _followed(batch, ends, arrival, batch.includer))
    return min(map(Way._make, ways.items()), key=lambda w: len(w.directives), default=None)


def brought_in(graph: IncludeGraph, directive: int) -> dict[int, list[int]]:
    """Returns the files that would no longer be read if an `#include` line were deleted.

    The result maps the index of each affected translation unit to file ids.
    """
    on_line, lost = _on_line(graph, directive), dict[int, list[int]]()
    for batch in batches(graph, [u for u in _reaching(graph, on_line) if u.has_all_lines]):
        for _, nodes, _ in batch.only_through(np.where(on_line[batch.directive], 0, NONE)):
            units, files = batch.units[batch.place[nodes]].tolist(), batch.file[nodes].tolist()
            for unit, file in zip(units, files, strict=True):
                lost.setdefault(unit, []).append(file)
    return lost


def line_savings(profile: Profile, file: int) -> dict[int, LineSaving]:
    """Returns what deleting each `#include` line of a file would save, by line number.

    This is a fast lookup. The result is empty for a library file, because savings are estimated
    only for the user's own files.
    """
    graph, costs = profile.includes, profile.entries.costs
    if graph is None or is_system_path(graph.files[file]):
        return {}
    by_line: dict[int, LineSaving] = {}
    for directive in np.flatnonzero(np.asarray(graph.includer) == file).tolist():
        by_line.setdefault(graph.line[directive], LineSaving(directive, None, 0, {}))
    for entry, directive in graph.line_rows.items():
        if graph.includer[directive] == file:
            units, saving = costs.count_at(entry) or 0, costs.total_at(entry)
            by_line[graph.line[directive]] = LineSaving(directive, entry, units, saving)
    return {line: by_line[line] for line in sorted(by_line) if line}


def _on_line(graph: IncludeGraph, directive: int) -> Nodes:
    """Returns a mask of the directives that are on the same source line as `directive`."""
    lines = line_ids(graph)
    mask: Nodes = (lines == lines[directive]) & (lines != NONE)
    mask[directive] = True
    return mask


def _reaching(graph: IncludeGraph, wanted: Nodes) -> list[UnitIncludes]:
    return [unit for unit in graph.units if wanted.take(unit.directives).any()]


def _reading(graph: IncludeGraph, file: int) -> list[UnitIncludes]:
    wanted = np.asarray(graph.header) == file
    return [u for u in graph.units if u.source == file or wanted.take(u.directives).any()]


def _followed(
    batch: GraphBatch, nodes: Nodes, arrival: Nodes, back: Nodes
) -> list[tuple[int, ...]]:
    """Reconstructs the include chains that `GraphBatch.search` found to the graph nodes `nodes`.

    Each chain is a tuple of `#include` directive ids, from the node back to where the search began.
    `arrival[n]` is the edge by which node n was reached. `back[e]` is the node from which the
    search followed edge e.
    """
    chains = []
    for node in nodes.tolist():
        chain = []
        while (edge := arrival.item(node)) != NONE:
            chain.append(batch.directive.item(edge))
            node = back.item(edge)
        chains.append(tuple(chain))
    return chains
