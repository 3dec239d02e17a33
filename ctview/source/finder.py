"""Where the source of a row is."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ctview.source.paths import resolve
from ctview.source.results import Found, Missing
from ctview.source.tree import Places

__all__ = ["Found", "Missing", "SourceFinder", "SourceOptions"]


@dataclass(frozen=True)
class SourceOptions:
    folders: tuple[Path, ...] = ()  # --source
    maps: tuple[tuple[str, str], ...] = ()  # --map OLD=NEW
    binary: Path | None = None  # --binary


class SourceFinder:
    def __init__(self, options: SourceOptions, near: Sequence[str] = ()) -> None:
        self._options, self._near = options, tuple(near)

    @cached_property
    def _places(self) -> Places:
        return Places(self._options.folders, self._near)

    def file(self, path: str, line: int | None = None) -> Found | Missing:
        matches = resolve(path, self._options.maps, self._places)
        if isinstance(matches, Missing):
            return matches
        return Found(matches.paths[0], line, None, matches.guess)

    def function(
        self, name: str, file: str | None = None, line: int | None = None
    ) -> Found | Missing:
        return self.file(file, line) if file else Missing("The report gives no file.")
