"""Maps a GCC `location_t` to rows of the profile's tables of source lines and headers."""

from __future__ import annotations

import os
from functools import lru_cache
from typing import NamedTuple

from ctview.live.gcc.line_maps import LineMaps
from ctview.live.gcc.memory import TornRead
from ctview.live.gcc.rows import Rows, Stack
from ctview.source.system_paths import is_system_path

_MAX_CACHED = 20_000
_MAX_INCLUDE_DEPTH = 1024


class SourceLocation(NamedTuple):
    file: str | None = None  # absolute
    line: int | None = None
    own: Stack = ()  # its `lines` row, if it is in the user's own code
    includer: int = 0


NOWHERE = SourceLocation()


@lru_cache(maxsize=1 << 14)
def _resolve_file_name(folder: str, name: str, must_exist: bool) -> tuple[str | None, bool]:
    """Resolves a file name from GCC against `folder`. Returns `(absolute path, is user code)`.

    Any file that is not a system file counts as user code. The path is None for a name such as
    `<built-in>`. With `must_exist`, it is also None for a missing file.
    """
    if name.startswith("<"):  # <built-in>, <command-line>, <stdin>
        return None, False
    joined = os.path.join(folder, name)
    path = os.path.normpath(joined)
    if "../" in name and not os.path.exists(path):  # it may step back out of a symbolic link
        path = os.path.realpath(joined)
    if must_exist and not os.path.exists(path):
        return None, False
    return path, not is_system_path(path)


class Places:
    def __init__(self, maps: LineMaps, rows: Rows, folder: str, *, linking: bool) -> None:
        """Prepares to map GCC's source locations to files.

        Relative file names are resolved against `folder`, GCC's working directory. Set `linking`
        for an LTO link. In such a link, a name may be relative to the directory of an earlier
        compile instead. So with `linking`, a resolved path is used only if the file exists.
        """
        self.maps, self._rows, self._folder, self._linking = maps, rows, folder, linking
        self._places: dict[int, SourceLocation] = {}
        self._includes: dict[tuple[str | None, int], Stack] = {}

    def at(self, location: int) -> SourceLocation:
        location &= self.maps.mask  # a word may hold another field too
        place = self._places.get(location)
        if place is None:
            if len(self._places) > _MAX_CACHED:
                self._places.clear()
            place = self._places[location] = self._find(location)
        return place

    def _find(self, location: int) -> SourceLocation:
        position = self.maps.position(location)
        if position is None:
            return NOWHERE
        name, line, includer = position
        file, is_own = _resolve_file_name(self._folder, name, self._linking)
        if not (file and is_own and line):
            return SourceLocation(file, line if file and line else None, (), includer)
        row = self._rows.add("lines", f"{os.path.basename(file)}:{line}", file, line)
        return SourceLocation(file, line, (row,), includer)

    def includes(self, place: SourceLocation) -> Stack:
        """Returns the chain of `#include`s that leads to a source location, outermost first.

        The chain has the profile's row number for each header. If an `#include` directive is in the
        user's code, the row for the directive's source line comes before the header's row.
        """
        unknown: list[tuple[SourceLocation, SourceLocation]] = []
        stack: Stack = ()
        while place.includer:
            if (cached := self._includes.get((place.file, place.includer))) is not None:
                stack = cached
                break
            if len(unknown) > _MAX_INCLUDE_DEPTH:
                raise TornRead
            unknown.append((place, self.at(place.includer)))
            place = unknown[-1][1]
        for header, directive in reversed(unknown):
            if header.file:
                stack += (*directive.own, self._rows.add("headers", header.file, header.file))
            self._includes[header.file, header.includer] = stack
        return stack
