"""Finds the source code for a row of a profile, by path, debug information or function name."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from ctview.source.lookup.folders import SearchFolders
from ctview.source.lookup.paths import Matches, resolve
from ctview.source.lookup.results import Found, Missing, Withheld

if TYPE_CHECKING:
    from ctview.source.function_names import Signature
    from ctview.source.lookup.by_name import DefinitionSearch

__all__ = ["Found", "Missing", "SourceFinder", "SourceOptions", "Withheld"]

_MAX_SAME_NAME_FILES = 200


@dataclass(frozen=True)
class SourceOptions:
    """The command-line options that say where to find source files: --source, --map, --binary."""

    folders: tuple[Path, ...] = ()  # --source
    maps: tuple[tuple[str, str], ...] = ()  # --map OLD=NEW
    binary: Path | None = None  # --binary
    # quote only files under the current folder and `folders`, for shared output
    is_confined: bool = False


class SourceFinder:
    """Finds source files and function definitions, and caches the results.

    It is thread-safe, and reads no files until the first lookup.
    """

    def __init__(self, options: SourceOptions, near: Sequence[str] = ()) -> None:
        """Sets up the search for source files, without reading any yet.

        `near` holds the paths of the opened profiles or reports, whose folders are searched too.
        """
        self._options, self._near = options, tuple(near)
        self._binary = None
        if options.binary:
            from ctview.source.binary.symbolizer import Binary

            self._binary = Binary(options.binary)
        self._known_places: SearchFolders | None = None
        # Two locks, so that a long search by name does not hold up questions about files.
        self._places_lock, self._search_lock = threading.Lock(), threading.Lock()
        self._matches = lru_cache(maxsize=None)(self._resolve)
        self._function = lru_cache(maxsize=10_000)(self._find_function)

    @property
    def binary(self) -> Path | None:
        return self._options.binary

    @property
    def binary_problem(self) -> str | None:
        problem = self._binary.problem if self._binary else None
        return problem and f"{self._options.binary} {problem}"

    def file(self, path: str, line: int | None = None) -> Found | Missing:
        """Returns the local file for a path in a report, or a `Missing` that says why there is
        none.
        """
        matches = self._matches(path)
        if isinstance(matches, Missing):
            return matches
        return self._allowed(Found(matches.paths[0], line, None, matches.guess))

    def function(
        self, name: str, file: str | None = None, line: int | None = None
    ) -> Found | Missing:
        """Finds where a function is defined, or returns a `Missing` that explains the failure.

        The lookup uses `file` and `line` if they are given. Otherwise it tries the debug
        information of the --binary program. As a last resort, it searches the source files for the
        name.
        """
        return self._allowed(self._function(name, file, line))

    def could_be_in(self, name: str, path: Path) -> bool:
        """Returns whether the source file `path` may define the function `name`.

        This is a quick check that reads only `path`. It always returns True if the user passed
        --binary.
        """
        from ctview.source.function_names import possible_signatures

        if self._binary:
            return True
        with self._search_lock:
            return any(self._search.among(meaning, [path]) for meaning in possible_signatures(name))

    def _allowed(self, place: Found | Missing) -> Found | Missing:
        """Returns the lookup result `place`, or `Withheld` if its source file must not be shown.

        A profile from someone else can name any file on this machine. So ctview sets the option
        `is_confined` for output that may be shared. With that option, only files under the current
        folder or a --source folder are shown. Without the option, no file is withheld.
        """
        if isinstance(place, Missing) or not self._options.is_confined:
            return place
        path = Path(os.path.realpath(place.path))
        folders = (Path(), *self._options.folders)
        if any(path.is_relative_to(os.path.realpath(folder)) for folder in folders):
            return place
        return Withheld(
            "Source is shown only for files under the current folder or --source DIR. "
            "To show this file, pass its folder with --source.",
            path,
        )

    @property
    def _places(self) -> SearchFolders:
        with self._places_lock:
            if self._known_places is None:
                self._known_places = SearchFolders(self._options.folders, self._near)
            return self._known_places

    @cached_property
    def _search(self) -> DefinitionSearch:
        from ctview.source.lookup.by_name import DefinitionSearch  # not needed for the first paint

        return DefinitionSearch()

    def _resolve(self, path: str) -> Matches | Missing:
        return resolve(path, self._options.maps, self._places)

    def _find_function(self, name: str, file: str | None, line: int | None) -> Found | Missing:
        from ctview.source.function_names import possible_signatures

        with self._search_lock:
            meanings = possible_signatures(name)
            in_binary = self._binary.definitions(name) if self._binary else []
            if file:
                # The binary has the folders that gprof leaves out of a file's name.
                ending = "/" + file.replace("\\", "/")
                in_binary = [place for place in in_binary if ("/" + place[0]).endswith(ending)]
                if len(in_binary) == 1 and isinstance(self._matches(in_binary[0][0]), Matches):
                    return self._at(meanings, in_binary[0][0], line or in_binary[0][1])
                return self._at(meanings, file, line)
            if not in_binary:
                return self._by_name(meanings)
            answer = self._at(meanings, *in_binary[0])
            if isinstance(answer, Found) and in_binary[1:]:
                return replace(answer, guess=f"1 of {len(in_binary)} of this name")
            return answer

    def _at(self, meanings: list[Signature], file: str, line: int | None) -> Found | Missing:
        matches = self._matches(file)
        if isinstance(matches, Missing):
            return matches
        paths = matches.paths[:_MAX_SAME_NAME_FILES]
        if not line:
            for meaning in meanings:
                if found := self._search.among(meaning, paths):
                    return found
            return self.file(file)
        names = {meaning.name for meaning in meanings}
        for path in paths:
            around = [
                definition
                for definition in self._search.in_file(path)
                if definition.signature.name in names
                and definition.line <= line <= (definition.last_line or line)
            ]
            if around:
                is_inner = any(meaning.inner for meaning in meanings)
                return Found(path, line, None if is_inner else around[-1].last_line, matches.guess)
        return self.file(file, line)

    def _by_name(self, meanings: list[Signature]) -> Found | Missing:
        if not meanings:
            return Missing("This row is not a function, so it has no definition to show.")
        for tree in self._places.trees:
            for meaning in meanings:
                if found := self._search.in_tree(meaning, tree):
                    return found
        if meanings[0].language == "csharp":
            remedy = "Pass --source DIR."
        elif self._binary is None:
            remedy = "Pass --source DIR, or --binary FILE for a program built with -g."
        elif problem := self._binary.problem:
            remedy = f"{os.path.basename(self._binary.path)} {problem}."
        else:
            remedy = (
                "The --binary file has no source line for this function, which may be in a "
                "library. Pass --source DIR."
            )
        if self._search.cut_short:
            remedy = "There was too much source to search: pass a narrower --source DIR."
        return Missing("No definition was found. " + self._places.advice(remedy))
