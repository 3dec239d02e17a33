"""Joins the include graphs of profiles that are merged."""

from __future__ import annotations

from array import array
from dataclasses import replace

import numpy as np

from ctview.model.arrays import Nodes, to_ints
from ctview.model.costs import Costs
from ctview.model.facts import COMPILER, KIND
from ctview.model.include_graph import IncludeGraph, UnitIncludes
from ctview.model.profile import Profile, Unit


class GraphMerger:
    """Merges the `#include` graphs of several profiles, matching files by path.

    Compiles in a profile that has no graph are counted in the result's `missing_units`.
    """

    def __init__(self) -> None:
        self._graph: IncludeGraph | None = None
        self._files: dict[str, int] = {}
        self._directives: dict[tuple[int, int, int], int] = {}
        self._readers, self._read = Costs(), array("i")  # a file for each row of the costs
        self._missing = 0

    def add(self, part: Profile, entries: Nodes, first_unit: int) -> None:
        """Adds the `#include` graph of `part`, one of the profiles being merged.

        `entries` maps the row ids of `part` to those of the merged profile. `first_unit` is the id
        that the first compilation of `part` has in the merged profile.
        """
        if (added := part.includes) is None:
            self._missing += sum(map(_is_compile, part.units))
            return
        graph = self._graph = self._graph or IncludeGraph()
        files = self._add_files(graph, added)
        directives = np.array(self._add_directives(graph, added, files), np.int32)
        for part_unit in added.units:
            reached = to_ints(directives.take(part_unit.directives))
            unit, source = first_unit + part_unit.unit, files[part_unit.source]
            graph.units.append(UnitIncludes(unit, source, reached, part_unit.has_all_lines))
        self._missing += added.missing_units
        graph.is_estimated |= added.is_estimated
        graph.lacks_system_headers |= added.lacks_system_headers
        graph.changes |= {files[file]: commits for file, commits in added.changes.items()}
        graph.header_rows |= {int(entries[e]): files[f] for e, f in added.header_rows.items()}
        graph.line_rows |= {int(entries[e]): int(directives[d]) for e, d in added.line_rows.items()}
        self._readers.extend(added.readers)
        self._read.extend(files[: len(added.readers)])

    def result(self) -> IncludeGraph | None:
        """Returns the graph so far, or None if no profile had one."""
        if self._graph is None:
            return None
        readers = self._readers.summed(self._read, len(self._graph.files))
        return replace(self._graph, readers=readers, missing_units=self._missing)

    def _add_files(self, graph: IncludeGraph, added: IncludeGraph) -> list[int]:
        known = self._files
        same = {file: known[path] for path, file in added.ids.items() if path in known}
        for file, path in enumerate(added.files):
            if file not in same:
                same[file] = len(graph.files)
                graph.files.append(path)
        for path, file in added.ids.items():
            known[path] = same[file]
            if path != graph.files[same[file]]:
                graph.aliases[path] = same[file]
        return [same[file] for file in range(len(added.files))]

    def _add_directives(
        self, graph: IncludeGraph, added: IncludeGraph, files: list[int]
    ) -> list[int]:
        ids, columns = [], (added.includer, added.line, added.header, added.spelling)
        for includer, line, header, spelling in zip(*columns, strict=True):
            key = files[includer], line, files[header]
            ids.append(self._directives.setdefault(key, len(graph.line)))
            if ids[-1] == len(graph.line):
                graph.append(*key, spelling)
        return ids


def _is_compile(unit: Unit) -> bool:
    if KIND in unit.facts:
        return unit.facts[KIND] == "compile"
    return unit.facts.get(COMPILER, "lld") != "lld"
