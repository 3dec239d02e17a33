"""Ranks removable `#include` lines by how much preprocessed text their removal would save."""

from __future__ import annotations

import os
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ctview.analysis.build.include_batches import NONE, batches
from ctview.analysis.build.include_savings import savings
from ctview.experiment.preprocess import real_path
from ctview.model.arrays import Nodes
from ctview.model.include_graph import IncludeGraph, IncludeGraphBuilder
from ctview.source.system_paths import is_system_path
from ctview.toolchain.languages import HEADERS, suffix_of
from ctview.tune.include_edits.edited_tree import Edit, SourceTree
from ctview.tune.project import Project

_LEAST_SHARE = 0.002  # of all preprocessed text; less is not worth a change of the source


class IncludeRanking:
    """Ranks `#include` lines on the build's include graph, by bytes of preprocessed text saved."""

    def __init__(self, project: Project, tree: SourceTree) -> None:
        self._project, self._tree = project, tree
        self._sources = [source for source in project.sources if source.text]
        self._paths = [real_path(source.compile.path) for source in self._sources]
        builder, sizes = IncludeGraphBuilder(), dict[str, int]()
        for number, source in enumerate(self._sources):
            builder.add(number, source.compile.path, source.directives)
            sizes |= source.text.sizes if source.text else {}
        self._graph = builder.graph
        self._files = list(map(real_path, self._graph.files))
        self._ids = {file: number for number, file in enumerate(self._files)}
        self._sizes = np.array([sizes.get(file, 0) for file in self._files], float)
        self.total_size = sum(source.text.size for source in self._sources if source.text)

    def candidates(self, made: Sequence[Edit]) -> Iterator[tuple[Edit, float]]:
        """Yields (edit, bytes of preprocessed text saved) for each removable `#include` line.

        The largest saving comes first. The edits in `made` are assumed to be applied already.
        """
        graph = self._graph_after(made)
        lines, costs = savings(graph, {"text": self._sizes})
        for saving, line in sorted(zip(costs.total["text"], lines, strict=True), reverse=True):
            file, header = self._files[graph.includer[line]], self._files[graph.header[line]]
            edit = Edit(file, graph.line[line], graph.spelling[line], header)
            if saving >= _LEAST_SHARE * self.total_size and self._is_removable(edit):
                yield edit, saving

    def gains(self, made: Sequence[Edit], edit: Edit) -> dict[str, float]:
        """Returns the bytes of preprocessed text that `edit` saves, keyed by each source's path.

        Sources that save nothing are left out. The edits in `made` are assumed to be applied
        already.
        """
        saved = self._unit_sizes(made) - self._unit_sizes([*made, edit])
        by_path: dict[str, float] = {}
        for unit in np.flatnonzero(saved > 0):
            by_path[self._paths[unit]] = by_path.get(self._paths[unit], 0) + float(saved[unit])
        return by_path

    def is_header(self, file: str) -> bool:
        """Returns whether the file is only ever included, and never compiled by itself."""
        return file not in self._paths

    def may_edit(self, file: str) -> bool:
        """Returns whether the file belongs to the project, and is not generated or third-party."""
        return self._project.owns(file) and not is_system_path(file) and os.path.isfile(file)

    def _is_removable(self, edit: Edit) -> bool:
        if not (self.may_edit(edit.file) and os.path.isfile(edit.header)):
            return False
        includer, header = self._tree.lines(edit.file), self._tree.lines(edit.header)
        if includer.removable.get(edit.line) != os.fsencode(edit.spelling) or header.is_always_kept:
            return False
        if self.is_header(edit.file) and not self._is_self_contained(edit.file):
            return False
        if not self._project.owns(edit.header):
            return is_system_path(edit.header) or self._is_self_contained(edit.header)
        stems = {os.path.basename(path).partition(".")[0] for path in (edit.file, edit.header)}
        return len(stems) > 1 and self._is_self_contained(edit.header)

    def _is_self_contained(self, header: str) -> bool:
        text = self._tree.lines(header)
        return suffix_of(header) in (*HEADERS, "") and text.is_guarded and not text.only_forwards

    def _graph_after(self, edits: Sequence[Edit]) -> IncludeGraph:
        added = []
        for edit in edits:
            for source in map(self._ids.__getitem__, edit.moved_to):
                added.append((source, self._add_directive(source, self._ids[edit.header])))
        includer, line = np.array(self._graph.includer), np.array(self._graph.line)
        is_gone = np.zeros(len(line), np.bool_)
        for edit in edits:
            is_gone |= (includer == self._ids[edit.file]) & (line == edit.line)
        units = []
        for unit in self._graph.units:
            every = np.asarray(unit.directives)
            kept = array("i", every[~is_gone[every]].tobytes())
            kept.extend(directive for source, directive in added if source == unit.source)
            units.append(replace(unit, directives=kept))
        return replace(self._graph, units=units)

    def _add_directive(self, source: int, header: int) -> int:
        """Adds the edge `source` -> `header` to the include graph, and returns the edge's index.

        The edge has no line number, so it is never proposed for removal.
        """
        self._graph.append(source, 0, header, "")
        return len(self._graph.line) - 1

    def _unit_sizes(self, edits: Sequence[Edit]) -> Nodes:
        graph = self._graph_after(edits)
        sizes = np.zeros(len(graph.units))
        for batch in batches(graph, graph.units):
            read = batch.search(batch.sources)[0] != NONE
            np.add.at(sizes, batch.units[batch.place[read]], self._sizes[batch.file[read]])
        return sizes
