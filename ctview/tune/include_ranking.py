"""Ranks the `#include` lines that may be edited by the text that only they bring in."""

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
from ctview.tune.edited_tree import Edit, Tree
from ctview.tune.project import Project

_LEAST_SHARE = 0.002  # of all preprocessed text; less is not worth a change of the source


class Ranking:
    """The build's include graph. Savings are bytes of preprocessed text."""

    def __init__(self, project: Project, tree: Tree) -> None:
        self._project, self._tree = project, tree
        self._sources = [each for each in project.sources if each.text]
        self._paths = [real_path(each.compile.path) for each in self._sources]
        builder, sizes = IncludeGraphBuilder(), dict[str, int]()
        for number, source in enumerate(self._sources):
            builder.add(number, source.compile.path, source.directives)
            sizes |= source.text.sizes if source.text else {}
        self._graph = builder.graph
        self._files = list(map(real_path, self._graph.files))
        self._ids = {file: number for number, file in enumerate(self._files)}
        self._sizes = np.array([sizes.get(file, 0) for file in self._files], float)
        self.whole = sum(each.text.size for each in self._sources if each.text)

    def candidates(self, made: Sequence[Edit]) -> Iterator[tuple[Edit, float]]:
        """Yields each line that may go after these edits, and its saving, the best first."""
        graph = self._after(made)
        lines, costs = savings(graph, {"text": self._sizes})
        for saving, line in sorted(zip(costs.total["text"], lines, strict=True), reverse=True):
            file, header = self._files[graph.includer[line]], self._files[graph.header[line]]
            edit = Edit(file, graph.line[line], graph.spelling[line], header)
            if saving >= _LEAST_SHARE * self.whole and self._may_go(edit):
                yield edit, saving

    def gains(self, made: Sequence[Edit], edit: Edit) -> dict[str, float]:
        """Returns the saving of each source file that reads less if this edit follows those."""
        saved = self._read(self._after(made)) - self._read(self._after([*made, edit]))
        found: dict[str, float] = {}
        for unit in np.flatnonzero(saved > 0):
            found[self._paths[unit]] = found.get(self._paths[unit], 0) + float(saved[unit])
        return found

    def is_header(self, file: str) -> bool:
        """Says whether the file is only ever included."""
        return file not in self._paths

    def may_edit(self, file: str) -> bool:
        """Says whether the file is the user's own, and neither generated nor a third party's."""
        return self._project.owns(file) and not is_system_path(file) and os.path.isfile(file)

    def _may_go(self, edit: Edit) -> bool:
        if not (self.may_edit(edit.file) and os.path.isfile(edit.header)):
            return False
        own, other = self._tree.lines(edit.file), self._tree.lines(edit.header)
        if own.removable.get(edit.line) != os.fsencode(edit.spelling) or other.is_always_kept:
            return False
        if self.is_header(edit.file) and not self._is_whole(edit.file):
            return False
        if not self._project.owns(edit.header):
            return is_system_path(edit.header) or self._is_whole(edit.header)
        stems = {os.path.basename(each).partition(".")[0] for each in (edit.file, edit.header)}
        return len(stems) > 1 and self._is_whole(edit.header)

    def _is_whole(self, header: str) -> bool:
        text = self._tree.lines(header)
        return suffix_of(header) in (*HEADERS, "") and text.is_guarded and not text.only_forwards

    def _after(self, edits: Sequence[Edit]) -> IncludeGraph:
        moves = [(self._ids[to], self._ids[e.header]) for e in edits for to in e.moved_to]
        added = [(move[0], self._added(*move)) for move in moves]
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

    def _added(self, source: int, header: int) -> int:
        """Returns a new directive. It has no line, and so is never a candidate."""
        self._graph.append(source, 0, header, "")
        return len(self._graph.line) - 1

    def _read(self, graph: IncludeGraph) -> Nodes:
        sizes = np.zeros(len(graph.units))
        for batch in batches(graph, graph.units):
            read = batch.search(batch.sources)[0] != NONE
            np.add.at(sizes, batch.units[batch.place[read]], self._sizes[batch.file[read]])
        return sizes
