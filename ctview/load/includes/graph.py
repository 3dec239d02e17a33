"""Builds the `#include` graph of a build that has Clang time traces, by scanning its sources.

Also warns of what the graph lacks.
"""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Iterator, Sequence
from functools import cache
from math import inf
from pathlib import Path

from ctview.analysis.build.include_rows import with_includes
from ctview.load.includes.files_read import DependencyLists, FilesRead
from ctview.load.includes.scan import ScannedLines
from ctview.load.inputs import is_settled, stamp_of
from ctview.load.progress import Progress
from ctview.model.display import as_text, counted, first_few
from ctview.model.errors import CtviewError
from ctview.model.facts import COMPILER
from ctview.model.include_graph import IncludeGraph, IncludeGraphBuilder
from ctview.model.profile import NOTE, Profile
from ctview.source.syntax.includes import IncludeLine, Scans, include_lines
from ctview.source.system_paths import is_system_path
from ctview.source.text import read_text

_NAMED_IN_WARNING = 3


class TracedIncludes:
    """Builds an `#include` graph by scanning the sources listed in `.d` files or `.ninja_deps`.

    `stamps` records the size and times of every file that was consulted, so that the cache can
    notice changes.
    """

    def __init__(self, progress: Progress, scans: Scans, *, only_certain: bool = False) -> None:
        """Prepares to scan source files for `#include` lines.

        `scans` caches the `#include` lines of each scanned file, and this object adds to that
        cache. By default, ctview estimates whether the compiler reached an `#include` inside an
        `#if`. With `only_certain`, every `#include` inside an `#if` is left out.
        """
        self._scans, self._only_certain = scans, only_certain
        self.stamps: dict[bytes, tuple[int, ...]] = {}
        self._unsettled: set[bytes] = set()
        self._progress, self._began = progress, time.time_ns()
        self._changed_at = cache(self._look_at)
        self._unknown: set[str] = set()

    @property
    def is_lasting(self) -> bool:
        return not self._unsettled

    def added_to(self, profile: Profile, traced: Sequence[int]) -> Profile:
        """Returns the profile with the `#include` graph of its translation units added.

        `traced` has the ids of the units that have a Clang trace. The profile is unchanged if none
        of them has a `.d` file or an entry in `.ninja_deps`.
        """
        lists, units = DependencyLists(self._changed_at), profile.units
        self._progress.update("Reading the build's dependencies", None)
        read = {
            n: found for n in traced if _is_compile(profile, n) and (found := lists.of(units[n]))
        }
        if not read:
            return profile
        graph = self.graph(read)
        missing = [n for n in range(len(units)) if _is_compile(profile, n) and n not in read]
        graph.missing_units = len(missing)
        timed = [profile.entries.name[entry] for entry in profile.views.get("headers", ())]
        unlisted = _add_aliases(graph, timed, {files.folder for files in read.values()})
        graph.lacks_system_headers |= not missing and any(map(is_system_path, unlisted))
        profile = with_includes(profile, graph)
        names = [os.path.basename(units[n].name or "?") for n in missing]
        profile.warnings = [*profile.warnings, *self._warnings(graph, names)]
        return profile

    def graph(self, read: dict[int, FilesRead]) -> IncludeGraph:
        """Returns the build's `#include` graph.

        `read` maps each translation unit's id to the files that its compile read.
        """
        paths = dict.fromkeys(path for files in read.values() for path in files.paths)
        lines = {path: self._scan(path) for path in paths}
        for name in self._scans.keys() - self.stamps.keys():
            del self._scans[name]
        scanned = ScannedLines({path: found or () for path, found in lines.items()})
        times = {p: inf if lines[p] is None else self._changed_at(p) or 0 for p in paths}
        builder = IncludeGraphBuilder()
        graph, system = builder.graph, set(filter(is_system_path, paths))
        for done, (unit, (files, _, compiled)) in enumerate(read.items()):
            self._progress.update("Following the #include lines", done / len(read))
            unknown = {path for path in files if times[path] > compiled}
            builder.add(unit, files[0], scanned.reached(files, unknown))
            graph.units[-1].has_all_lines = not unknown and not self._only_certain
            self._unknown |= unknown
            if system.isdisjoint(files) and not unknown and any(map(scanned.names_no_file, files)):
                graph.lacks_system_headers = True
        graph.is_estimated = not self._only_certain
        return graph

    def _scan(self, path: str) -> list[IncludeLine] | None:
        self._progress.update(f"Scanning {path}", None)
        if not self._changed_at(path):
            return None
        name = os.fsencode(path)
        if name in self._scans and self._scans[name][0] == self.stamps[name]:
            return self._scans[name][1]
        try:
            lines = list(include_lines(read_text(Path(path)), only_certain=self._only_certain))
        except CtviewError:  # such as a precompiled header, which is binary
            return [] if os.access(path, os.R_OK) else None
        if name not in self._unsettled:
            self._scans[name] = self.stamps[name], lines
        return lines

    def _look_at(self, path: str) -> float | None:
        try:
            status = os.stat(path)
        except OSError:
            self.stamps[os.fsencode(path)] = ()
            return None
        self.stamps[os.fsencode(path)] = stamp_of(status)
        if not is_settled(status, self._began):
            self._unsettled.add(os.fsencode(path))
        return status.st_mtime if stat.S_ISREG(status.st_mode) else None

    def _warnings(self, graph: IncludeGraph, missing: list[str]) -> Iterator[str]:
        yield (
            f"{NOTE}The #include lines were scanned from source, so ctview only estimates whether "
            "those under an #if took effect; run the build under `ctview record` to get the exact "
            "lines from the compiler"
        )
        if missing:
            yield (
                f"The include graph is partial: it lacks {counted(len(missing), 'compile')} of "
                f"{len(missing) + len(graph.units):,} ({some_names(missing)}). Each has no trace "
                "from Clang, or no up-to-date dependency list (a .d file or .ninja_deps entry)"
            )
        yield from self.warnings_about_files(graph)

    def warnings_about_files(self, graph: IncludeGraph) -> Iterator[str]:
        """Yields warnings about headers that the dependency lists omit, or that could not be
        scanned.
        """
        if graph.lacks_system_headers:
            effect = "" if self._only_certain else ", so the estimated savings are partial"
            yield (
                f"The include graph lacks the system's headers, which -MMD leaves out{effect}; "
                "build with -MD, or use `ctview record`"
            )
        if self._unknown:
            units = counted(sum(not unit.has_all_lines for unit in graph.units), "translation unit")
            names = some_names([os.path.basename(path) for path in self._unknown])
            effect = "" if self._only_certain else f", and the estimated savings leave out {units}"
            yield (
                f"Gone or changed since the build: {names}. The #include lines in those files are "
                f"unknown{effect}; build again"
            )


def _add_aliases(graph: IncludeGraph, paths: list[str], folders: set[str]) -> list[str]:
    """Matches the header `paths` from Clang traces to the files of the `#include` graph.

    The matches are stored in `graph.aliases`. A path may lead through a symbolic link. It may also
    be relative to one of `folders`, the compilers' working directories. Returns the paths that
    match no file.
    """
    ids, unlisted = dict(graph.ids), []
    del graph.ids  # to be worked out again
    real = cache(lambda: {os.path.realpath(path): file for path, file in ids.items()})
    for path in paths:
        if path not in ids:
            whole = {os.path.join(folder, path.replace("\0", "")) for folder in folders}
            files = {real()[target] for target in map(os.path.realpath, whole) if target in real()}
            if len(files) == 1:
                graph.aliases[path] = files.pop()
            elif not files:
                unlisted.append(path)
    return unlisted


def _is_compile(profile: Profile, unit: int) -> bool:
    return profile.units[unit].facts.get(COMPILER, "lld") != "lld"


def some_names(names: list[str]) -> str:
    """Returns the first few of these names in alphabetical order, for use in a warning."""
    return as_text(first_few(sorted(names), _NAMED_IN_WARNING))
