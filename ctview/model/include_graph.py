"""Defines the include graph: the `#include` lines that each translation unit reached."""

from __future__ import annotations

import os
from array import array
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from ctview.model.costs import Costs, Ints, ints
from ctview.model.display import as_text

# The format of a profile that has only a built folder's lists, and some of the `#include` lines.
DEPENDENCY_FILES = "dependency-files"


class Directive(NamedTuple):
    """An `#include` line that the preprocessor reached.

    The line counts even if the header's include guard made the preprocessor skip the header.
    """

    includer: str  # absolute paths
    line: int  # 0 for `-include` and the like, and where the line is not known
    spelling: str  # such as `<map>` or `"a.h"`; empty for `-include`
    header: str


@dataclass
class UnitIncludes:
    """The `#include` directives that one translation unit reached."""

    unit: int
    source: int  # a file
    directives: Ints = field(default_factory=ints)  # each once, in the order first reached
    has_all_lines: bool = True  # no, if one of its files changed before it could be scanned


@dataclass
class IncludeGraph:
    """All files and `#include` directives of a build.

    A file's id is its index in `files`. A directive's id is its index in the parallel columns
    `includer`, `line`, `spelling` and `header`.
    """

    files: list[str] = field(default_factory=list)  # one path for each, whatever links lead to it
    aliases: dict[str, int] = field(default_factory=dict)  # other paths that compilers used
    includer: Ints = field(default_factory=ints)
    line: Ints = field(default_factory=ints)
    spelling: list[str] = field(default_factory=list)
    header: Ints = field(default_factory=ints)
    units: list[UnitIncludes] = field(default_factory=list)
    missing_units: int = 0  # compiles with unknown includes, which make all counts partial
    is_estimated: bool = False  # the directives were scanned from source, not told by a compiler
    lacks_system_headers: bool = False  # of some units, as with `-MMD`
    changes: dict[int, int] = field(default_factory=dict)  # by file: commits lately, where known
    # The rest is filled by `analysis.build.include_rows.with_includes`.
    readers: Costs = field(default_factory=Costs)  # by file: its units' count and total seconds
    header_rows: dict[int, int] = field(default_factory=dict)  # entry of `headers`: file
    line_rows: dict[int, int] = field(default_factory=dict)  # entry of `includes`: directive

    @property
    def is_partial(self) -> bool:
        """Whether the graph may lack files or `#include` lines.

        If so, estimates of the time saved by removing an `#include` cover only part of the build.
        """
        has_all_lines = all(unit.has_all_lines for unit in self.units)
        return self.lacks_files or not has_all_lines

    @property
    def lacks_files(self) -> bool:
        """Whether some translation unit read a file that is missing from the graph."""
        return self.missing_units > 0 or self.lacks_system_headers

    @cached_property
    def ids(self) -> dict[str, int]:
        """Maps each known path to its file's id. Use it only once the graph is complete."""
        return self.aliases | {path: file for file, path in enumerate(self.files)}

    def append(self, includer: int, line: int, header: int, spelling: str) -> None:
        """Adds a directive."""
        self.includer.append(includer)
        self.line.append(line)
        self.header.append(header)
        self.spelling.append(spelling)


class IncludeGraphBuilder:
    """Builds an `#include` graph, one translation unit at a time.

    Paths that resolve to the same file share one id.
    """

    def __init__(self) -> None:
        self.graph = IncludeGraph()
        self._by_real_path: dict[str, int] = {}
        self._by_path: dict[str, int] = {}
        self._by_directive: dict[Directive, int] = {}
        self._by_ids: dict[tuple[int, int, int], int] = {}

    def add(self, unit: int, source: str, directives: Iterable[Directive]) -> None:
        """Adds a translation unit with its source file and the directives that it reached."""
        ids = dict.fromkeys(map(self._directive, directives))
        self.graph.units.append(UnitIncludes(unit, self._file(source), array("i", ids)))

    def _directive(self, directive: Directive) -> int:
        if (number := self._by_directive.get(directive)) is None:
            graph = self.graph
            key = self._file(directive.includer), directive.line, self._file(directive.header)
            number = self._by_directive[directive] = self._by_ids.setdefault(key, len(graph.line))
            if number == len(graph.line):
                graph.append(*key, as_text(directive.spelling))
        return number

    def _file(self, path: str) -> int:
        if (number := self._by_path.get(path)) is None:
            real, plain, files = os.path.realpath(path), os.path.normpath(path), self.graph.files
            name = as_text(plain if os.path.realpath(plain) == real else real)
            number = self._by_path[path] = self._by_real_path.setdefault(real, len(files))
            if number == len(files):
                files.append(name)
            for alias in {as_text(plain), name} - {files[number]}:
                self.graph.aliases[alias] = number
        return number
