"""Matches the entries of several profiles, so that the same thing gets the same row."""

from __future__ import annotations

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from functools import cached_property
from itertools import accumulate, chain, compress, count, repeat
from operator import contains

import numpy as np
from numpy.typing import NDArray

from ctview.analysis.compare.match_lines import earlier_lines
from ctview.analysis.compare.match_paths import same_files
from ctview.model.facts import KIND, TRACE
from ctview.model.profile import Profile

Rows = NDArray[np.intp]

_PATH_VIEWS = ("files", "headers", "mappings")
_SUFFIXES = (
    r"(?>\.(?:constprop|isra|part|cold|llvm|lto_priv|localalias|specialized|__uniq)"
    r"(?>\.\d++){0,4}+){1,8}+"
)
_CLONE = re.compile(rf" \[clone {_SUFFIXES}\]| \({_SUFFIXES}\)$|{_SUFFIXES}$")
_PIECE = re.compile(r"\.(?:part|cold)\b")
_PLACE = re.compile(r" at ((?:\w:)?[^:<>]{1,400}+)(?=:\d++:\d++\))")  # of a lambda
_LINE = re.compile(r":(\d{1,9})(.*)", re.DOTALL)  # what follows such a place


class Matching:
    """Maps the entries of several profiles to shared rows.

    A row's number is the index of its first entry, with the profiles laid end to end.
    """

    def __init__(self, profiles: Sequence[Profile]) -> None:
        self._profiles = profiles
        self._starts = [0, *accumulate(len(profile.entries) for profile in profiles)]
        self._rows = [np.zeros(len(profile.entries), np.intp) for profile in profiles]
        self._matched: set[str] = set()
        self._names = list(chain.from_iterable(profile.entries.name for profile in profiles))
        self._lines: dict[tuple[int, str], dict[int, int] | None] = {}
        # Whether each entry was split off a function, which then calls it.
        self.is_piece = [np.zeros(len(profile.entries), np.bool_) for profile in profiles]

    def rows(self, view: str) -> list[Rows]:
        """Returns the row of each entry, for each profile. Only this view's entries are valid."""
        if view not in self._matched:
            self._match(view)
            self._matched.add(view)
        return self._rows

    def names(self, rows: Rows) -> list[str]:
        return list(map(self._names.__getitem__, rows.tolist()))

    def members(self, view: str, row: int) -> list[list[int]]:
        """Returns the entries of each profile that a row adds up."""
        sides = zip(self._profiles, self.rows(view), strict=True)
        found = ((np.asarray(p.views.get(view, ()), np.intp), rows) for p, rows in sides)
        return [entries[rows[entries] == row].tolist() for entries, rows in found]

    def file(self, side: int, path: str) -> int:
        """Returns the number that a file of a profile has in all of them."""
        return self._files[side][path]

    def _line(self, side: int, path: str, line: int) -> Hashable:
        """Returns a line's number in the first version of its file, or a key if it is not there."""
        if (side, path) not in self._lines:
            marks = self._profiles[side].line_marks.get(path)
            first = self._first_marks.get(self._files[side][path], b"")
            self._lines[side, path] = earlier_lines(first, marks) if first and marks else None
        earlier = self._lines[side, path]
        return line if earlier is None else earlier.get(line, ("new", line))

    def _quoted_key(self, side: int, parts: list[str]) -> Hashable:
        key: list[Hashable] = [parts[0]]
        for path, rest in zip(parts[1::2], parts[2::2], strict=True):
            file, found = self._files[side].get(path), _LINE.match(rest)
            if found and file is not None:
                key += file, self._line(side, path, int(found[1])), found[2]
            else:
                key += file, rest
        return tuple(key)

    def _match(self, view: str) -> None:
        members = [profile.views.get(view, ()) for profile in self._profiles]
        keys = [self._keys(side, view, entries) for side, entries in enumerate(members)]
        self._number(members, keys)
        if self._part_namesakes(members, keys):
            self._number(members, keys)

    def _number(self, members: Sequence[Sequence[int]], keys: list[list[Hashable]]) -> None:
        first: dict[Hashable, int] = {}
        for rows, start, entries, each in zip(
            self._rows, self._starts, members, keys, strict=False
        ):
            places = np.asarray(entries, np.intp)
            found = map(first.setdefault, each, (places + start).tolist())
            rows[places] = np.fromiter(found, np.intp, len(places))

    def _keys(self, side: int, view: str, members: Sequence[int]) -> list[Hashable]:
        entries = self._profiles[side].entries
        if view in _PATH_VIEWS:
            return [self._files[side][self._paths[side][entry]] for entry in members]
        names = list(map(entries.name.__getitem__, members))
        if view in ("functions", "constexpr"):
            for place in _holding(".", names):
                plain = _CLONE.sub("", names[place])
                if plain and plain != names[place]:
                    self.is_piece[side][members[place]] = bool(_PIECE.search(names[place]))
                    names[place] = self._names[self._starts[side] + members[place]] = plain
        keys: list[Hashable] = list(names)
        quoting, files = self._quoting[side], self._files[side]
        for place in compress(count(), map(quoting.__contains__, members)) if quoting else ():
            parts = quoting[members[place]]
            if names[place] != entries.name[members[place]]:  # it has lost a clone's suffix
                parts = _PLACE.split(names[place])
            keys[place] = self._quoted_key(side, parts)
        if view in ("lines", "constexpr"):
            for place, entry in enumerate(members):
                file, line = entries.file[entry], entries.line[entry]
                if file and line and (view == "lines" or names[place].endswith(f":{line}")):
                    keys[place] = files[file], self._line(side, file, line)
        return keys

    def _part_namesakes(self, members: Sequence[Sequence[int]], keys: list[list[Hashable]]) -> bool:
        """Gives functions of one name in different files separate keys, and says if it did.

        It does so only where every profile names the file.
        """
        homes: defaultdict[Hashable, list[tuple[int, int, str | None]]] = defaultdict(list)
        shared: set[Hashable] = set()
        for rows, entries, each in zip(self._rows, members, keys, strict=True):
            mine = rows[np.asarray(entries, np.intp)]
            shared.update(each[place] for place in np.flatnonzero(np.bincount(mine)[mine] > 1))
        for side, each in enumerate(keys if shared else ()):
            files = self._profiles[side].entries.file
            for place in compress(count(), map(shared.__contains__, each)):
                homes[each[place]].append((side, place, files[members[side][place]]))
        parted = False
        for key, found in homes.items():
            placed = [(side, place, file) for side, place, file in found if file]
            if len(placed) == len(found) and isinstance(key, str):
                numbers = [self._files[side][file] for side, _, file in placed]
                if len(set(numbers)) > 1:
                    parted = True
                    for (side, place, file), number in zip(placed, numbers, strict=True):
                        keys[side][place] = key, number
                        self._names[self._starts[side] + members[side][place]] += f" ({file})"
        return parted

    @cached_property
    def _paths(self) -> list[dict[int, str]]:
        """Returns the path of each entry that is a file. Its trace tells equal names apart."""
        found: list[dict[int, str]] = []
        for profile in self._profiles:
            paths: dict[int, str] = {}
            traces = {unit.row: unit.facts.get(TRACE) for unit in profile.units}
            for view in _PATH_VIEWS:
                names = {e: profile.entries.name[e] for e in profile.views.get(view, ())}
                uses, seen = Counter(names.values()), Counter[str]()
                for entry, name in names.items():
                    seen[name] += 1
                    folder = posixpath.dirname(traces.get(entry) or "") or f"#{seen[name]}"
                    paths[entry] = name if uses[name] == 1 else f"{folder}/{name}"
            if "record" in profile.formats:  # its names start in the folder where ctview ran
                jobs = (u.row for u in profile.units if u.row is not None and KIND in u.facts)
                paths |= {row: path for row in jobs if (path := profile.entries.file[row])}
            found.append(paths)
        return found

    @cached_property
    def _quoting(self) -> list[dict[int, list[str]]]:
        """Returns the names that hold paths, split so that every second part is a path."""
        found = []
        for names in (profile.entries.name for profile in self._profiles):
            split = ((entry, _PLACE.split(names[entry])) for entry in _holding(" at ", names))
            found.append({entry: parts for entry, parts in split if parts[1:]})
        return found

    @cached_property
    def _files(self) -> list[dict[str, int]]:
        mentioned = []
        for profile, paths, quoting in zip(self._profiles, self._paths, self._quoting, strict=True):
            in_names = (path for parts in quoting.values() for path in parts[1::2])
            files = filter(None, profile.entries.file)
            read = profile.includes.files if profile.includes else ()
            mentioned.append(dict.fromkeys([*paths.values(), *files, *in_names, *read]))
        return same_files(mentioned)

    @cached_property
    def _first_marks(self) -> dict[int, bytes]:
        """Returns each file's line marks in the first profile that has the file."""
        first: dict[int, bytes] = {}
        for profile, files in zip(self._profiles, self._files, strict=True):
            first = {n: profile.line_marks.get(path, b"") for path, n in files.items()} | first
        return first


def _holding(text: str, names: Sequence[str]) -> list[int]:
    return list(compress(count(), map(contains, names, repeat(text))))
