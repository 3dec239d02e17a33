"""Finds the files that a traced compile read, in the build's `.d` files or `.ninja_deps`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from functools import cache
from itertools import chain
from pathlib import PurePath
from typing import NamedTuple

from ctview.model.facts import NINJA_LOG, OUTPUT, TRACE
from ctview.model.profile import Unit
from ctview.toolchain.depfile import read_depfile
from ctview.toolchain.languages import OBJECTS, UNITS, suffix_of
from ctview.toolchain.ninja import read_deps_log

_SLACK = 2.0  # seconds; a file system's clock is coarse


class FilesRead(NamedTuple):
    """The files that one compile read, its working directory, and the time when it ran."""

    paths: list[str]  # the source, and then the headers in the order first read
    folder: str  # in which it ran
    time: float


class DependencyLists:
    """Looks up which files a compile read, using the build's `.d` files or `.ninja_deps`.

    The compile must have a Clang trace. The constructor takes a function, `changed_at(path)`. That
    function must return the file's modification time, or None if `path` is not a regular file.
    """

    def __init__(self, changed_at: Callable[[str], float | None]) -> None:
        self._changed_at = changed_at
        self._deps_log, self._path = cache(read_deps_log), cache(plain_path)

    def of(self, unit: Unit) -> FilesRead | None:
        """Returns the files that the unit's compile read, or None if the build kept no list of
        them.
        """
        trace = os.path.abspath(unit.facts[TRACE])
        stem, traced = os.path.splitext(trace.removesuffix(".gz"))[0], self._changed_at(trace) or 0
        if NINJA_LOG in unit.facts and OUTPUT in unit.facts:  # the trace may be in another folder
            output = os.path.join(os.path.dirname(unit.facts[NINJA_LOG]), unit.facts[OUTPUT])
            stem = os.path.splitext(os.path.abspath(output))[0]
        if any((self._changed_at(stem + end) or 0) > traced + _SLACK for end in OBJECTS):
            return None  # it was compiled again, without a trace
        for folder, names, listed in chain(self._in_deps_log(stem), self._in_depfiles(stem)):
            paths = [self._path(folder, name) for name in names]
            # A sanitizer's list of exceptions may come before the source.
            first = next((n for n, p in enumerate(paths) if _is_source(p, unit)), None)
            if first is not None:
                paths = list(dict.fromkeys([paths[first], *paths]))
                return FilesRead(paths, folder, min(traced, listed))
        return None

    def _in_deps_log(self, stem: str) -> Iterator[tuple[str, list[str], float]]:
        for folder in map(str, PurePath(stem).parents):
            if (time := self._changed_at(os.path.join(folder, ".ninja_deps"))) is not None:
                log, name = self._deps_log(folder), os.path.relpath(stem, folder)
                yield from ((folder, log[name + e], time) for e in OBJECTS if name + e in log)
                return

    def _in_depfiles(self, stem: str) -> Iterator[tuple[str, list[str], float]]:
        home, name = os.path.split(stem)
        automake = f"{home}/.deps/{name}.Po", f"{home.removesuffix('/.libs')}/.deps/{name}.Plo"
        for path in (f"{stem}.o.d", f"{stem}.d", *automake):
            if (time := self._changed_at(path)) is not None:
                try:
                    targets, names = read_depfile(path)
                except OSError:
                    continue
                if (
                    targets
                    and names
                    and (folder := self._working_directory(stem, targets[0], names[0]))
                ):
                    yield folder, names, time

    def _working_directory(self, stem: str, target: str, source: str) -> str | None:
        """Infers the compile's working directory, or returns None if no folder fits.

        `stem` is the object file's absolute path without its extension. `target` and `source` are
        paths from the `.d` file, and may be relative to the working directory.
        """
        stems = stem, stem.replace("/.libs/", "/")
        folders = list(map(str, PurePath(stem).parents))
        if not os.path.isabs(target):
            fits = (f for f in folders if os.path.splitext(plain_path(f, target))[0] in stems)
            if folder := next(fits, None):
                return folder
        return next(
            (f for f in folders if self._changed_at(plain_path(f, source)) is not None), None
        )


def _is_source(path: str, unit: Unit) -> bool:
    return suffix_of(path) in UNITS or os.path.basename(path) == os.path.basename(unit.name or "")


def plain_path(folder: str, name: str) -> str:
    """Joins `folder` and `name` into a normalized absolute path.

    Symbolic links are normally kept. They are resolved only if the path has a `..` after a link.
    """
    path = os.path.join(folder, name).replace("\0", "")
    plain = os.path.normpath(path)
    if "/../" in path and os.path.realpath(plain) != (real := os.path.realpath(path)):
        return real
    return plain
