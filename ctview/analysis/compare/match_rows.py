"""Matches functions, files and other table rows between profiles, for side-by-side tables."""

from __future__ import annotations

import posixpath
import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from ctview.analysis.compare.match_files import earlier_lines, same_files
from ctview.analysis.tables.sheet import NamesOnDemand
from ctview.model.facts import KIND, TRACE
from ctview.model.numbering import numbered
from ctview.model.profile import Profile
from ctview.model.stored_names import StoredNames

Rows = NDArray[np.signedinteger[Any]]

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
    """Finds which entries (functions, files and so on) of several profiles are the same thing.

    Matching entries share one row number in the comparison. Imagine the entries of all the profiles
    concatenated into one list. The row number is the index of the first of the matching entries in
    that list.
    """

    def __init__(self, profiles: Sequence[Profile]) -> None:
        self._profiles = profiles
        self._starts = [0, *accumulate(len(profile.entries) for profile in profiles)]
        self._rows = [np.zeros(len(profile.entries), np.int32) for profile in profiles]
        self._matched: set[str] = set()
        self._renamed: dict[int, str] = {}  # by index in the concatenated entries
        self._lines: dict[tuple[int, str], dict[int, int] | None] = {}
        # Whether each entry is a .part or .cold clone, which its original function calls.
        self.is_piece = [np.zeros(len(profile.entries), np.bool_) for profile in profiles]

    def rows(self, view: str) -> list[Rows]:
        """Returns, for each profile, an array from its entry ids to the comparison's row numbers.

        The arrays are valid only for the entries of the table `view`, such as `functions`.
        """
        if view not in self._matched:
            self._match(view)
            self._matched.add(view)
        return self._rows

    def names(self, rows: Rows) -> Sequence[str]:
        return NamesOnDemand(
            len(rows),
            lambda place: self._name(rows.item(place)),
            lambda places: self._names(rows[np.asarray(places, np.intp)]),
        )

    def _names(self, rows: Rows) -> list[str]:
        """Returns the display names of many rows, faster than calling `_name` for each."""
        names = np.empty(len(rows), object)
        sides = np.searchsorted(self._starts, rows, side="right") - 1
        for side, profile in enumerate(self._profiles):
            entries = rows[sides == side] - self._starts[side]
            names[sides == side] = np.array(profile.entries.names_of(entries.data), object)
        renamed = map(self._renamed.get, rows.tolist())
        return [new or name for new, name in zip(renamed, names.tolist(), strict=True)]

    def _name(self, index: int) -> str:
        side = bisect_right(self._starts, index) - 1
        entry = index - self._starts[side]
        return self._renamed.get(index) or self._profiles[side].entries.name[entry]

    def members(self, view: str, row: int) -> list[list[int]]:
        """Returns the entries that were merged into one `row` of the comparison table `view`.

        The result has a list of entry ids for each compared profile.
        """
        sides = zip(self._profiles, self.rows(view), strict=True)
        found = ((np.asarray(p.views.get(view, ()), np.intp), rows) for p, rows in sides)
        return [entries[rows[entries] == row].tolist() for entries, rows in found]

    def file(self, side: int, path: str) -> int:
        """Returns an id for the file `path` of the profile with index `side`.

        The same file has the same id in all the compared profiles, even if its path differs.
        """
        return self._files[side][path]

    def _line(self, side: int, path: str, line: int) -> Hashable:
        """Returns a value that identifies a source line across edits of its file.

        `path` and `line` come from the profile with index `side`. The value is the number that the
        line had in the first profile that contains the file. If the line was inserted later, the
        value is ("new", line).
        """
        if (side, path) not in self._lines:
            marks = self._profiles[side].line_marks.get(path)
            first = self._first_marks.get(self._files[side][path], b"")
            self._lines[side, path] = earlier_lines(first, marks) if first and marks else None
        earlier = self._lines[side, path]
        return line if earlier is None else earlier.get(line, ("new", line))

    def _key_with_paths(self, side: int, parts: list[str]) -> Hashable:
        key: list[Hashable] = [parts[0]]
        for path, rest in zip(parts[1::2], parts[2::2], strict=True):
            file, found = self._files[side].get(path), _LINE.match(rest)
            if found and file is not None:
                key += file, self._line(side, path, int(found[1])), found[2]
            else:
                key += file, rest
        return tuple(key)

    def _match(self, view: str) -> None:
        members = [np.asarray(profile.views.get(view, ()), np.int32) for profile in self._profiles]
        keys = [self._keys(side, view, entries) for side, entries in enumerate(members)]
        self._number(members, keys)
        if self._separate_same_names(members, keys):
            self._number(members, keys)

    def _number(self, members: Sequence[Rows], keys: list[dict[int, Hashable]]) -> None:
        """Gives matching entries, such as functions, the same row number in the comparison.

        `members` has each profile's entry ids. `keys` has, for each profile, {entry id: value to
        match by}. An entry that is not in `keys` is matched by its name.
        """
        hashes = map(_hashes, self._profiles, members, keys)
        numbers, firsts = numbered(np.concatenate(list(hashes)))
        rows = np.concatenate(list(map(np.add, members, self._starts)))[firsts][numbers]
        for target, entries in zip(self._rows, members, strict=True):
            target[entries], rows = rows[: len(entries)], rows[len(entries) :]

    def _keys(self, side: int, view: str, members: Rows) -> dict[int, Hashable]:
        """Returns {entry id: value to match by} for entries whose names can vary by profile.

        Such entries are paths, source lines, function clones such as `f.isra.0`, and lambdas that
        are named after their source position. `members` holds the entry ids to examine. They belong
        to the table `view` of the profile with index `side`.
        """
        entries, keys = self._profiles[side].entries, dict[int, Hashable]()
        if view in _PATH_VIEWS:
            return {e: self._files[side][self._paths[side][e]] for e in members.tolist()}
        names, quoting = self._variable_names[side], self._names_with_paths[side]
        has_clones, start = view in ("functions", "constexpr"), self._starts[side]
        candidates = np.fromiter(names if has_clones else quoting, np.intp)
        for entry in candidates[np.isin(candidates, members)].tolist():
            name, parts = names[entry], quoting.get(entry)
            plain = _CLONE.sub("", name) if has_clones and "." in name else name
            if plain and plain != name:
                self.is_piece[side][entry] = bool(_PIECE.search(name))
                keys[entry] = self._renamed[start + entry] = plain
                parts = parts and _PLACE.split(plain)
            if parts:
                keys[entry] = self._key_with_paths(side, parts)
        for entry in members.tolist() if view in ("lines", "constexpr") else ():
            file, line = entries.file[entry], entries.line[entry]
            if not (file and line):
                continue
            if view == "lines" or self._name(start + entry).endswith(f":{line}"):
                keys[entry] = self._files[side][file], self._line(side, file, line)
        return keys

    def _separate_same_names(
        self, members: Sequence[Rows], keys: list[dict[int, Hashable]]
    ) -> bool:
        """Prevents a match between same-named functions that are in different files.

        `keys` has one dict per profile: {entry id: value to match by}. For such functions, this
        sets the value to (name, file id). A name is left alone if any function with that name has
        no known file. Returns whether `keys` changed.
        """
        of_members = [rows[entries] for rows, entries in zip(self._rows, members, strict=True)]
        shared = np.concatenate([np.flatnonzero(np.bincount(rows) > 1) for rows in of_members])
        if not len(shared):
            return False
        namesakes: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
        for side, (entries, rows) in enumerate(zip(members, of_members, strict=True)):
            for place in np.flatnonzero(np.isin(rows, shared)).tolist():
                namesakes[rows.item(place)].append((side, entries.item(place)))
        parted = False
        for row, group in namesakes.items():
            files = [self._profiles[side].entries.file[entry] or "" for side, entry in group]
            first_side, first_entry = group[0]
            if not all(files) or not isinstance(keys[first_side].get(first_entry, ""), str):
                continue
            numbers = [self._files[s][file] for (s, _), file in zip(group, files, strict=True)]
            if len(set(numbers)) > 1:
                parted, name = True, self._name(row)
                for (side, entry), file, number in zip(group, files, numbers, strict=True):
                    keys[side][entry] = name, number
                    self._renamed[self._starts[side] + entry] = f"{name} ({file})"
        return parted

    @cached_property
    def _paths(self) -> list[dict[int, str]]:
        """Returns {entry id: path} for each profile's source files, headers and memory mappings.

        Files with the same name get a prefix that tells them apart. The prefix is the directory
        that holds the file's compile-time trace, or a number if there is no such directory.
        """
        by_profile: list[dict[int, str]] = []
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
            # a recording's names are relative to where ctview ran
            if "record" in profile.formats:
                jobs = (u.row for u in profile.units if u.row is not None and KIND in u.facts)
                paths |= {row: path for row in jobs if (path := profile.entries.file[row])}
            by_profile.append(paths)
        return by_profile

    @cached_property
    def _variable_names(self) -> list[dict[int, str]]:
        """Returns, for each profile, {entry id: name} of the names that may differ between builds.

        Such a name contains a path, or a compiler's clone suffix such as `.isra.0`. The result may
        include other names too.
        """
        return [
            names.quoting_paths() if isinstance(names, StoredNames) else dict(enumerate(names))
            for names in (profile.entries.name for profile in self._profiles)
        ]

    @cached_property
    def _names_with_paths(self) -> list[dict[int, list[str]]]:
        """Returns each profile's entry names that contain paths, such as the names of lambdas.

        Each name is split into a list in which every second item is a path.
        """
        by_profile = []
        for names in self._variable_names:
            split = ((entry, _PLACE.split(name)) for entry, name in names.items() if " at " in name)
            by_profile.append({entry: parts for entry, parts in split if parts[1:]})
        return by_profile

    @cached_property
    def _files(self) -> list[dict[str, int]]:
        mentioned = []
        sides = zip(self._profiles, self._paths, self._names_with_paths, strict=True)
        for profile, paths, split_names in sides:
            in_names = (path for parts in split_names.values() for path in parts[1::2])
            files = filter(None, profile.entries.file)
            read = profile.includes.files if profile.includes else ()
            mentioned.append(dict.fromkeys([*paths.values(), *files, *in_names, *read]))
        return same_files(mentioned)

    @cached_property
    def _first_marks(self) -> dict[int, bytes]:
        """Maps each file id to one-byte hashes of its lines, for matching lines across edits.

        The hashes come from the first profile that has the file.
        """
        first: dict[int, bytes] = {}
        for profile, files in zip(self._profiles, self._files, strict=True):
            first = {n: profile.line_marks.get(path, b"") for path, n in files.items()} | first
        return first


def _hash(key: Hashable) -> int:
    """Returns a 64-bit hash of a name, or other value, by which rows are matched across profiles.

    A string gets the same hash that the disk cache stores for names, so the two can be compared.
    """
    if isinstance(key, str):
        return xxh3_64_intdigest(key.encode(errors="surrogatepass"))
    return xxh3_64_intdigest(ascii(key).encode(), seed=1)


def _hashes(profile: Profile, entries: Rows, keys: dict[int, Hashable]) -> NDArray[np.uint64]:
    """Hashes each of the sorted `entries` by its key in `keys`, or else by its name."""
    names, hashes = profile.entries.name, np.empty(len(entries), np.uint64)
    is_stored = np.zeros(len(entries), np.bool_)
    if isinstance(names, StoredNames):
        stored, is_stored = names.stored_positions(entries)
        if len(stored):
            hashes[is_stored] = names.source.hashes()[stored]
    others = entries[~is_stored].tolist()
    hashes[~is_stored] = np.fromiter((_hash(names[e]) for e in others), np.uint64, len(others))
    places = np.searchsorted(entries, np.fromiter(keys, entries.dtype))
    hashes[places] = np.fromiter(map(_hash, keys.values()), np.uint64, len(keys))
    return hashes
