"""Finds the files that each object file in a build folder depends on.

It uses the build's `.d` files or `.ninja_deps`, and needs no ctview recording or Clang traces.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import PurePath

from ctview.analysis.build.include_rows import with_includes
from ctview.load.files import NothingLoaded, load
from ctview.load.folder_filter import is_unrelated_folder
from ctview.load.includes.files_read import FilesRead, plain_path
from ctview.load.includes.graph import TracedIncludes, some_names
from ctview.load.progress import Progress
from ctview.model.builder import ProfileBuilder
from ctview.model.display import as_text, counted
from ctview.model.facts import KIND, OUTPUT
from ctview.model.include_graph import DEPENDENCY_FILES
from ctview.model.profile import NOTE, Profile
from ctview.toolchain.build_rules import declared_inputs, has_rules
from ctview.toolchain.depfile import read_depfile
from ctview.toolchain.languages import OBJECTS, UNITS, is_compiler_input, suffix_of
from ctview.toolchain.ninja import read_deps_log

_DEPFILES = (".d", ".Po", ".Plo")
_PRECOMPILED = (".gch", ".pch")
_DEPFILE_FOLDERS = (".deps", ".dep", ".depend", ".d")
_ABOUT_LINES = (
    f"{NOTE}The build's dependency files list headers, but not the #include lines that name them. "
    "ctview scanned the sources for those lines, and shows only the ones outside any #if. To get "
    "them all, run the build under `ctview record`"
)


def read_built_folders(folders: Sequence[str], progress: Progress) -> Profile | None:
    """Returns a profile of the object files in build folders, with their `#include` graph.

    Each object file with a dependency list (a `.d` file, or an entry in `.ninja_deps`) becomes one
    translation unit. Returns None if there is no such object file.
    """
    found = _BuiltObjects()
    for folder in folders:
        found.search(os.path.abspath(folder), progress)
    if not found.lists:
        return None
    unused = found.add_precompiled_headers()
    builder, read = ProfileBuilder(DEPENDENCY_FILES), {}
    top = os.path.commonpath([os.path.abspath(folder) for folder in folders])
    for output, files in sorted(found.lists.items()):
        name = as_text(os.path.relpath(output, top))
        total = {"wall": found.times[output]} if output in found.times else {}
        row = builder.entry("files", name, file=as_text(files.paths[0]))
        read[builder.add_unit(name, total, row=row, facts={KIND: "compile"})] = files
    includes = TracedIncludes(progress, {}, only_certain=True)
    graph, unlisted = includes.graph(read), found.without_a_list()
    graph.missing_units = len(unlisted) + len(unused)
    builder.warn(_ABOUT_LINES)
    if unlisted:
        builder.warn(
            "The list of translation units is partial: it lacks "
            f"{counted(len(unlisted), 'object file')} without a dependency file "
            f"({some_names(unlisted)}); compile with -MD"
        )
    if unused:
        builder.warn(
            "The list of translation units is partial: ctview cannot tell which translation units "
            f"use these precompiled headers: {some_names(unused)}"
        )
    if found.times and (untimed := len(found.lists.keys() - found.times.keys())):
        builder.warn(
            f"Compile times leave out {counted(untimed, 'object file')} that no ninja log lists"
        )
    for warning in includes.warnings_about_files(graph):
        builder.warn(warning)
    return with_includes(builder.build(), graph)


class _BuiltObjects:
    """Collects the object files of some build folders, and the files that each depends on."""

    def __init__(self) -> None:
        self.lists: dict[str, FilesRead] = {}
        self.times: dict[str, float] = {}  # from ninja's log
        self._declared: dict[str, list[str]] = {}
        self._objects: set[str] = set()
        self._tops: list[str] = []  # the folders whose rules were read

    def search(self, top: str, progress: Progress) -> None:
        """Collects the object files below the folder `top`, and the files that each depends on.

        `top` may be a subfolder of a larger build.
        """
        for parent in map(str, PurePath(top).parents):
            if not has_rules(top) and has_rules(parent):
                self._read_build(parent, top)
                break
        for folder, subfolders, names in os.walk(top):
            progress.update(f"Searching {folder}", None)
            subfolders[:] = [
                name
                for name in sorted(subfolders)
                if name in _DEPFILE_FOLDERS or not is_unrelated_folder(folder, name)
            ]
            if has_rules(folder):
                self._read_build(folder, top)
            for name in sorted(names):
                path = os.path.join(folder, name)
                if name.endswith(_DEPFILES) and os.path.isfile(path):
                    with suppress(OSError):
                        self._read_depfile(path)
                elif name.endswith(OBJECTS) and self._is_current(path):
                    self._objects.add(path)

    def add_precompiled_headers(self) -> list[str]:
        """Adds each precompiled header's dependencies to the object files that use that header.

        Returns the names of the precompiled headers that no known object file uses.
        """
        precompiled = {
            path: read for path, read in self.lists.items() if path.endswith(_PRECOMPILED)
        }
        unused = set(precompiled)
        for output, read in self.lists.items():
            for path in precompiled.keys() & {*self._declared.get(output, ()), *read.paths}:
                unused.discard(path)
                read.paths[:] = dict.fromkeys([*read.paths, *precompiled[path].paths])
        return list(map(os.path.basename, unused))

    def without_a_list(self) -> list[str]:
        """Returns the names of the object files with neither a `.d` file nor a `.ninja_deps`
        entry.
        """
        # libtool's one list, for x.lo, stands for x.o and .libs/x.o.
        listed = {os.path.splitext(output)[0] for output in self.lists}
        return [
            os.path.basename(path)
            for path in self._objects
            if os.path.splitext(path)[0] not in listed
            and os.path.splitext(path.replace("/.libs/", "/"))[0] not in listed
        ]

    def _read_build(self, folder: str, within: str) -> None:
        declared = declared_inputs(folder)
        if declared:
            self._tops.append(os.path.join(folder, ""))
        for output, inputs in declared.items():
            self._declared[plain_path(folder, output)] = [plain_path(folder, n) for n in inputs]
        for output, names in read_deps_log(folder).items():
            path = plain_path(folder, output)
            if PurePath(path).is_relative_to(within):
                self._add(path, folder, names, os.path.join(folder, ".ninja_deps"))
        with suppress(NothingLoaded):
            for unit in load([os.path.join(folder, ".ninja_log")]).units:
                if OUTPUT in unit.facts:
                    self.times[plain_path(folder, unit.facts[OUTPUT])] = unit.total["wall"]

    def _read_depfile(self, path: str) -> None:
        targets, names = read_depfile(path)
        outputs = [name for name in targets if name.endswith((*OBJECTS, *_PRECOMPILED, ".lo"))]
        if (
            outputs
            and names
            and (folder := next(_working_directories(path, outputs[0], names[0]), None))
        ):
            self._add(plain_path(folder, outputs[0]), folder, names, path)

    def _add(self, output: str, folder: str, names: list[str], list_file: str) -> None:
        paths = [plain_path(folder, name) for name in names]
        # A sanitizer's list of exceptions may come before the source.
        sources = [path for path in paths[:3] if suffix_of(path) in UNITS] or paths[:1]
        is_compile = bool(sources) and is_compiler_input(sources[0])
        if is_compile and self._is_current(output) and os.path.exists(sources[0]):
            written = os.path.getmtime(output if os.path.exists(output) else list_file)
            self.lists[output] = FilesRead(
                list(dict.fromkeys([sources[0], *paths])), folder, written
            )

    def _is_current(self, output: str) -> bool:
        """Returns False if the object file `output` is stale: no rule of the build makes it now."""
        return output in self._declared or not output.startswith(tuple(self._tops))


def _working_directories(depfile: str, target: str, source: str) -> Iterator[str]:
    """Yields the possible working directories of the compile that wrote a depfile,
    likeliest first.
    """
    folders = list(map(str, PurePath(depfile).parents))
    with_source = [folder for folder in folders if os.path.exists(plain_path(folder, source))]
    yield from (folder for folder in with_source if os.path.exists(plain_path(folder, target)))
    # The object may have been deleted since.
    beside = os.path.dirname(depfile)
    yield from (f for f in with_source if os.path.dirname(plain_path(f, target)) == beside)
    yield from with_source
