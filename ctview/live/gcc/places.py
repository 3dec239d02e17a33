"""Finds the `lines` and `headers` rows of a location."""

from __future__ import annotations

import os
from functools import lru_cache
from typing import NamedTuple

from ctview.live.gcc.line_maps import LineMaps
from ctview.live.gcc.memory import Torn
from ctview.live.gcc.rows import Rows, Stack
from ctview.source.system_paths import is_system_path

_MOST_CACHED = 20_000
_DEEPEST_INCLUDE = 1024


class Place(NamedTuple):
    file: str | None = None  # absolute
    line: int | None = None
    own: Stack = ()  # its `lines` row, if it is in the user's own code
    includer: int = 0


NOWHERE = Place()


@lru_cache(maxsize=1 << 14)
def _located(folder: str, name: str, must_exist: bool) -> tuple[str | None, bool]:
    """Returns the absolute path, and whether it is the user's own."""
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
        """Starts in `folder`. When `linking`, relative names may be from an earlier command's."""
        self.maps, self._rows, self._folder, self._linking = maps, rows, folder, linking
        self._places: dict[int, Place] = {}
        self._includes: dict[tuple[str | None, int], Stack] = {}

    def at(self, location: int) -> Place:
        location &= self.maps.mask  # a word may hold another field too
        place = self._places.get(location)
        if place is None:
            if len(self._places) > _MOST_CACHED:
                self._places.clear()
            place = self._places[location] = self._find(location)
        return place

    def _find(self, location: int) -> Place:
        position = self.maps.position(location)
        if position is None:
            return NOWHERE
        name, line, includer = position
        file, is_own = _located(self._folder, name, self._linking)
        if not (file and is_own and line):
            return Place(file, line if file and line else None, (), includer)
        row = self._rows.add("lines", f"{os.path.basename(file)}:{line}", file, line)
        return Place(file, line, (row,), includer)

    def includes(self, place: Place) -> Stack:
        """Returns each header that is open at a place, after the line that includes it."""
        unknown: list[tuple[Place, Place]] = []
        stack: Stack = ()
        while place.includer:
            if (known := self._includes.get((place.file, place.includer))) is not None:
                stack = known
                break
            if len(unknown) > _DEEPEST_INCLUDE:
                raise Torn
            unknown.append((place, self.at(place.includer)))
            place = unknown[-1][1]
        for header, directive in reversed(unknown):
            if header.file:
                stack += (*directive.own, self._rows.add("headers", header.file, header.file))
            self._includes[header.file, header.includer] = stack
        return stack
