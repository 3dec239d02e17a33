"""Finds the files that a file may include in any configuration, whether it is built or not."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from functools import cache, cached_property

from ctview.experiment.preprocess import real_path
from ctview.toolchain.languages import C_FAMILY, HEADERS, INCLUDED_PARTS, suffix_of
from ctview.tune.checks.unit_text import is_toolchain
from ctview.tune.file_names import FileNames
from ctview.tune.project import Project

_BUILD_FOLDER_MARKS = frozenset({"CMakeCache.txt", "meson-info"})


class PossibleIncludes:
    """The include graph with every `#if` taken as true. All paths are real ones.

    Where a name could mean several files, it means all of them.
    """

    def __init__(self, project: Project) -> None:
        self._project = project
        self.names = cache(FileNames)
        self.included_by = cache(self._included_by)
        self._find_in_folders = cache(self._in_search_folders)
        self._seen: dict[str, set[str]] = {}  # what the compiler included from each file
        self._search_folders: set[str] = set()
        directives = {directive for source in project.sources for directive in source.directives}
        for includer, _, spelling, header in directives:
            self._seen.setdefault(real_path(includer), set()).add(real_path(header))
            if spelling and header.endswith("/" + spelling[1:-1]):
                self._search_folders.add(real_path(header.removesuffix(spelling[1:-1])))

    @cached_property
    def project_files(self) -> list[str]:
        """The sources and headers below the project's root, outside build folders."""
        root, found = real_path(self._project.root), []
        for folder, subfolders, names in os.walk(root):
            if folder != root and not _BUILD_FOLDER_MARKS.isdisjoint(names + subfolders):
                subfolders.clear()
                continue
            subfolders[:] = [name for name in subfolders if not name.startswith(".")]
            for name in names:
                path = os.path.join(folder, name)
                suffix = suffix_of(name.removesuffix(".in"))
                if suffix in (*C_FAMILY, *HEADERS, *INCLUDED_PARTS) and os.path.isfile(path):
                    found.append(path)
        return sorted(found)

    def brought_in(self, files: Iterable[str]) -> set[str]:
        """Returns the files, and all that they may include directly or indirectly."""
        return reachable(files, self.included_by)

    def is_included(self, file: str) -> bool:
        """Says whether any file may include the file."""
        return file in self._direct_includers

    def includers(self, file: str) -> set[str]:
        """Returns the other files that may include the file, directly or indirectly."""
        return reachable([file], lambda path: self._direct_includers.get(path, ())) - {file}

    def missing_include(self, file: str) -> str | None:
        """Returns the operand of an `#include` in the file that leads to no known file."""
        for operand in self.names(file).includes:
            if not self._find(file, operand):
                return operand
        return None

    @cached_property
    def _direct_includers(self) -> dict[str, set[str]]:
        includers: dict[str, set[str]] = {}
        for file in {*map(real_path, self.project_files), *self._seen}:
            if not is_toolchain(file):
                for header in self.included_by(file):
                    includers.setdefault(header, set()).add(file)
        return includers

    @cached_property
    def _files_by_name(self) -> dict[str, list[str]]:
        files: dict[str, list[str]] = {}
        for path in self.project_files:
            files.setdefault(os.path.basename(path), []).append(path)
        return files

    def _included_by(self, file: str) -> set[str]:
        headers = set(self._seen.get(file, ()))
        for operand in self.names(file).includes:
            headers |= self._find(file, operand)
        return headers

    def _find(self, file: str, operand: str) -> set[str]:
        if not operand.startswith(('"', "<")):
            return set()
        name = operand[1:-1]
        beside = os.path.join(os.path.dirname(file), name)
        if operand.startswith('"') and os.path.isfile(beside):
            return {real_path(beside)}
        found = self._find_in_folders(name)
        if is_toolchain(file):
            return set(filter(is_toolchain, found))
        ending = os.path.normpath("/" + name)
        namesakes = self._files_by_name.get(os.path.basename(name), ())
        return found | {real_path(path) for path in namesakes if path.endswith(ending)}

    def _in_search_folders(self, name: str) -> set[str]:
        paths = (os.path.join(folder, name) for folder in self._search_folders)
        return {real_path(path) for path in paths if os.path.isfile(path)}


def reachable(starts: Iterable[str], successors: Callable[[str], Iterable[str]]) -> set[str]:
    """Returns the starting files, and every file that a chain of successors leads to."""
    found = set(starts)
    waiting = list(found)
    while waiting:
        for successor in successors(waiting.pop()):
            if successor not in found:
                found.add(successor)
                waiting.append(successor)
    return found
