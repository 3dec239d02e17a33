"""Mirrors the file system in scratch with symbolic links, so that a compile can read copies."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ctview.experiment.preprocess import real_path
from ctview.toolchain.command import Argument
from ctview.toolchain.compile import Compile
from ctview.tune.checks.unit_text import is_toolchain
from ctview.tune.project import Source

_PATH_OPTION = re.compile(r"(-I|-i(?:system|quote|dirafter|macros)|--?include)=?(/.*)?", re.DOTALL)
_PREFIX_MAP = re.compile(r"(-f(?:file|macro)-prefix-map=)(/.*)", re.DOTALL)


class Mirror:
    """Every path, again below `top`. It shows one set of copies at a time.

    Each folder on the way to a file that the sources read is a real one, so `..` stays inside.
    """

    def __init__(self, top: str, sources: Iterable[Source]) -> None:
        self.top = top
        self._shown: Mapping[str, bytes] = {}
        self._lock = threading.Lock()
        paths = {path for source in sources for path in _paths_of(source)}
        ways = {Path(each) for path in paths for each in (path, real_path(path))}
        folders = {real_path(str(each)) for way in ways for each in way.parents}
        for folder in folders:
            os.makedirs(self.path(folder), exist_ok=True)
        for folder in folders:
            with suppress(PermissionError), os.scandir(folder) as entries:
                for entry in (each for each in entries if each.path not in folders):
                    # The user's own link may lead to a file that has a copy.
                    target = self.path(real_path(entry.path)) if entry.is_symlink() else entry.path
                    os.symlink(target, self.path(entry.path))

    def path(self, path: str) -> str:
        """Returns the mirror's name for an absolute path. A relative one stays as it is."""
        return self.top + path if os.path.isabs(path) else path

    def show(self, copies: Mapping[str, bytes]) -> None:
        """Puts these contents in place of the files, which are named by their real paths."""
        with self._lock:
            if copies == self._shown:
                return
            for file in self._shown.keys() | copies.keys():
                place = Path(self.path(file))
                if not Path(os.path.realpath(place.parent)).is_relative_to(self.top):
                    raise ValueError(f"no source reads {file}")  # it is the user's own folder
                place.unlink(missing_ok=True)
                if file in copies:
                    place.write_bytes(copies[file])
                else:
                    place.symlink_to(file)
            self._shown = copies

    def moved(self, compile_: Compile) -> Compile:
        """Returns the compile as it runs in the mirror, with the same `__FILE__`."""
        folder, source = self.path(compile_.folder), self.path(compile_.source)
        return replace(compile_, folder=folder, source=source, options=()).plus(
            f"-fmacro-prefix-map={self.top}/=/",  # first, so that the user's own maps win
            *(word for each in compile_.options for word in self._words(each)),
        )

    def _words(self, argument: Argument) -> tuple[str, ...]:
        if found := _PREFIX_MAP.fullmatch(argument.option):
            return argument.option, found[1] + self.path(found[2])
        found = _PATH_OPTION.fullmatch(argument.option)
        path = found and (found[2] or argument.value)
        return (found[1], self.path(path)) if found and path else argument.words


def _paths_of(source: Source) -> Iterator[str]:
    yield os.path.join(source.compile.folder, source.compile.source)
    yield os.path.join(source.compile.folder, "any")
    yield from (each.header for each in source.directives if not is_toolchain(each.header))
