"""Finds the `#include` lines through which one build's units read more than another's."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ctview.analysis.compare.side_by_side import ComparedProfiles
from ctview.model.include_graph import IncludeGraph, UnitIncludes
from ctview.model.profile import Profile
from ctview.source.system_paths import is_system_path


@dataclass
class NewInclude:
    """A directive in a file that was read before, which leads to files that were not."""

    file: str
    line: int
    spelling: str
    header: str
    units: int = 0
    files: int = 0  # that it brings in, over all its units
    seconds: float = 0


def new_includes(pair: ComparedProfiles, side: int, metric: str) -> list[NewInclude]:
    """Returns what profile `side` includes and the other does not, the costliest first."""
    ours, theirs = pair.profiles[side], pair.profiles[1 - side]
    if not (ours.includes and theirs.includes):
        return []
    graph, other, matching = ours.includes, theirs.includes, pair.matching
    numbers = [matching.file(side, path) for path in graph.files]
    others = [matching.file(1 - side, path) for path in other.files]
    read_before: defaultdict[int, set[int]] = defaultdict(set)
    for each in other.units:
        headers = (other.header[directive] for directive in each.directives)
        read_before[others[each.source]].update(others[f] for f in (each.source, *headers))
    costs, found = _cost_of_a_reading(ours, graph, metric), dict[int, NewInclude]()
    for each in graph.units:
        if before := read_before.get(numbers[each.source]):
            headers = (graph.header[directive] for directive in each.directives)
            fresh = {file for file in headers if numbers[file] not in before}
            for directive, files in _entrances(graph, each, fresh) if fresh else ():
                paths = graph.files[graph.includer[directive]], graph.files[graph.header[directive]]
                blank = NewInclude(
                    paths[0], graph.line[directive], graph.spelling[directive], paths[1]
                )
                include = found.setdefault(directive, blank)
                include.units += 1
                include.files += len(files)
                include.seconds += sum(costs.get(file, 0) for file in files)
    own = (each for each in found.values() if not is_system_path(each.file))
    return sorted(own, key=lambda each: (-each.seconds, -each.files))


def _entrances(
    graph: IncludeGraph, unit: UnitIncludes, fresh: set[int]
) -> Iterator[tuple[int, list[int]]]:
    """Yields each directive that leads from the old files into the fresh, and all that it opens."""
    entrance: dict[int, int] = {}
    opened: defaultdict[int, list[int]] = defaultdict(list)
    for directive in unit.directives:  # in the order reached, so the first is the one that opens
        if (header := graph.header[directive]) in fresh and header not in entrance:
            entrance[header] = entrance.get(graph.includer[directive], directive)
            opened[entrance[header]].append(header)
    yield from opened.items()


def _cost_of_a_reading(profile: Profile, graph: IncludeGraph, metric: str) -> dict[int, float]:
    """Returns each header's own time for one unit. Clang's traces have only wall time."""
    own = profile.entries.costs.own
    columns = [np.nan_to_num(own[each]) for each in (metric, "wall") if each in own]
    readers = np.fmax(np.asarray(graph.readers.count), 1)
    return {
        file: float(next((c[row] for c in columns if c[row]), 0) / readers[file])
        for row, file in (graph.header_rows.items() if len(readers) else ())
    }
