"""Answers questions about one file or one line of a profile's include graph.

Files and directives are the graph's ids: `graph.ids` has a path's file, and `graph.header_rows`
and `graph.line_rows` have a row's. These read every unit, so keep them off the UI thread.
"""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import numpy as np

from ctview.analysis.build.include_batches import NONE, Batch, batches
from ctview.analysis.build.include_savings import line_ids, own_files
from ctview.model.arrays import Nodes
from ctview.model.include_graph import IncludeGraph, UnitIncludes
from ctview.model.profile import Profile
from ctview.source.system_paths import is_system_path


class Way(NamedTuple):
    """A chain of directives that leads to a header."""

    directives: tuple[int, ...]  # outermost first
    units: int  # how many take it


class LineSaving(NamedTuple):
    """What deleting one `#include` line is estimated to save."""

    directive: int
    entry: int | None  # its row in `includes`; None if its header arrives anyway, in every unit
    units: int  # that would read less
    saving: dict[str, float]  # by metric; empty where there is no row, or no header has a time


def includers(graph: IncludeGraph, file: int) -> list[tuple[int, int]]:
    """Returns each directive that names the file, and how many units reach it, the most first."""
    wanted, counts = np.asarray(graph.header) == file, Counter[int]()
    for each in graph.units:
        directives = np.asarray(each.directives)
        counts.update(directives[wanted[directives]].tolist())
    return counts.most_common()


def units_reading(graph: IncludeGraph, file: int) -> list[int]:
    """Returns the profile's units that editing the file would rebuild."""
    return [each.unit for each in _reading(graph, file)]


def rebuild_time(profile: Profile, file: int) -> float | None:
    """Returns the seconds, in the default metric, of the units that read the file. It is quick."""
    graph = profile.includes
    return graph.readers.total_at(file).get(profile.metric or "") if graph else None


def shortest_chains(graph: IncludeGraph, file: int) -> list[Way]:
    """Returns the shortest chains from the user's code to a header, those of most units first.

    To a library's header, a chain starts in each file of the user's that leads there through
    libraries alone. To the user's own, it starts in each source.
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
    """Returns the shortest chain by which a line's header arrives without that line.

    It starts in a source. None means that no unit which reaches the line has another way.
    """
    on_line, header = _on_line(graph, directive), graph.header[directive]
    ways = Counter[tuple[int, ...]]()
    for batch in batches(graph, _reaching(graph, np.arange(len(on_line)) == directive)):
        depth, arrival = batch.search(batch.sources, ~on_line[batch.directive])
        ends = np.flatnonzero((batch.file == header) & (depth > 0))
        ways.update(chain[::-1] for chain in _followed(batch, ends, arrival, batch.includer))
    return min(map(Way._make, ways.items()), key=lambda w: len(w.directives), default=None)


def brought_in(graph: IncludeGraph, directive: int) -> dict[int, list[int]]:
    """Returns, for each unit that would read less without a line, the files that it would lose."""
    on_line, lost = _on_line(graph, directive), dict[int, list[int]]()
    for batch in batches(graph, [u for u in _reaching(graph, on_line) if u.has_all_lines]):
        for _, nodes, _ in batch.only_through(np.where(on_line[batch.directive], 0, NONE)):
            units, files = batch.units[batch.place[nodes]].tolist(), batch.file[nodes].tolist()
            for unit, file in zip(units, files, strict=True):
                lost.setdefault(unit, []).append(file)
    return lost


def line_savings(profile: Profile, file: int) -> dict[int, LineSaving]:
    """Returns, by line number, the savings of all the `#include` lines that a file has.

    It is quick. A library's file has none, since its lines are not ranked.
    """
    graph, costs = profile.includes, profile.entries.costs
    if graph is None or is_system_path(graph.files[file]):
        return {}
    directives = np.flatnonzero(np.asarray(graph.includer) == file).tolist()
    found = {graph.line[each]: LineSaving(each, None, 0, {}) for each in reversed(directives)}
    for entry, each in graph.line_rows.items():
        if graph.includer[each] == file:
            units = costs.count_at(entry) or 0
            found[graph.line[each]] = LineSaving(each, entry, units, costs.total_at(entry))
    return {line: found[line] for line in sorted(found) if line}


def _on_line(graph: IncludeGraph, directive: int) -> Nodes:
    """Returns a mask of the directives that go when this one's line does."""
    lines = line_ids(graph)
    mask: Nodes = (lines == lines[directive]) & (lines != NONE)
    mask[directive] = True
    return mask


def _reaching(graph: IncludeGraph, wanted: Nodes) -> list[UnitIncludes]:
    return [each for each in graph.units if wanted.take(each.directives).any()]


def _reading(graph: IncludeGraph, file: int) -> list[UnitIncludes]:
    wanted = np.asarray(graph.header) == file
    return [u for u in graph.units if u.source == file or wanted.take(u.directives).any()]


def _followed(batch: Batch, nodes: Nodes, arrival: Nodes, back: Nodes) -> list[tuple[int, ...]]:
    """Returns the directives from each node back to where a search began."""
    chains = []
    for node in nodes.tolist():
        chain = []
        while (edge := arrival.item(node)) != NONE:
            chain.append(batch.directive.item(edge))
            node = back.item(edge)
        chains.append(tuple(chain))
    return chains
