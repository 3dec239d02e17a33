"""Matches files, and their lines, between profiles whose sources were moved or edited.

Two different paths in the same profile are never taken to be the same file.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import takewhile
from operator import eq

_Parts = tuple[str, ...]
_Roots = tuple[_Parts, _Parts]
_TOOLCHAIN = re.compile(r"(?:^|/)(?:c\+\+|gcc|clang|llvm|msvc|windows kits)\b", re.IGNORECASE)
_VERSION = re.compile(r"\d[\d.]*+")
_MOST_ALIGNED = 3000  # lines; in a longer edited region, frequent lines are not aligned


def same_files(profiles: Sequence[Collection[str]]) -> list[dict[str, int]]:
    """Maps each profile's paths to numbers, so that a file has the same number in all profiles."""
    first_paths: dict[str, int] = {}  # one spelling of each file met so far
    numbers: list[dict[str, int]] = []
    for paths in profiles:
        earlier = {new: old for old, new in _pairs(first_paths.keys(), set(paths)).items()}
        for path in paths:
            if path not in earlier:
                first_paths[path] = len(first_paths)
        numbers.append({path: first_paths[earlier.get(path, path)] for path in paths})
    return numbers


def _pairs(old: Collection[str], new: Collection[str]) -> dict[str, str]:
    pairs = {path: path for path in old if path in new}
    for spelling in (_parts, _without_versions):
        pairs.update(_alike(*_unpaired(old, new, pairs), spelling))
    moves: defaultdict[_Roots, dict[str, str]] = defaultdict(dict)
    for before, after, roots in _by_ending(*_unpaired(old, new, pairs)):
        moves[roots][before] = after
    if not moves:
        return pairs
    folders, settled = (_folders(old), _folders(new)), _folders(pairs)
    for roots, moved in sorted(moves.items(), key=lambda move: (-len(move[1]), move[0])):
        if _is_new_root(roots, moved, folders, settled):
            pairs.update(moved)
            settled |= _folders(moved)
    return pairs


def _is_new_root(
    roots: _Roots,
    moved: dict[str, str],
    folders: tuple[set[_Parts], set[_Parts]],
    settled: set[_Parts],
) -> bool:
    """Guesses whether a source tree moved from `roots[0]` to `roots[1]` between two profiles.

    The two directories hold files with the same names, which could be a coincidence. `moved` maps
    the old paths of those files to the new paths. `folders` is (all directories in the old profile,
    all directories in the new). `settled` holds the old directories whose files are already
    matched.
    """
    before, after = roots
    shared = min(map(len, roots))
    apart = before[:shared] != after[:shared] and ("",) not in roots
    if apart and (before in folders[1] or after in folders[0]):
        return False  # one profile has both directories
    if len(moved) > 1 or len(_parts(next(iter(moved)))) - len(before) > 1:
        return True
    if all(root and "build" in root[-1].lower() for root in roots):
        return True
    return not before or before[:-1] == ("",) or before[:-1] not in settled


def _by_ending(old: set[str], new: set[str]) -> Iterator[tuple[str, str, _Roots]]:
    """Pairs old and new paths that end in the same components, such as `src/main.c`.

    Ambiguous matches are skipped. Yields (old path, new path, (old prefix, new prefix)), where a
    prefix is the part before the common ending. The longest endings come first. Matched paths are
    removed from `old` and `new`.
    """
    parts = {path: _parts(path) for path in (*old, *new)}
    for length in range(max(map(len, parts.values()), default=0), 0, -1):
        sides = ([path for path in side if len(parts[path]) >= length] for side in (old, new))
        endings = {path: components[-length:] for path, components in parts.items()}
        for before, after in _alike(next(sides), next(sides), endings.__getitem__).items():
            old.remove(before)
            new.remove(after)
            yield before, after, (parts[before][:-length], parts[after][:-length])


def _alike(
    old: Collection[str], new: Collection[str], key: Callable[[str], Hashable]
) -> dict[str, str]:
    def unique(paths: Collection[str]) -> dict[Hashable, str]:
        keys = list(map(key, paths))
        counts = Counter(keys)
        return {value: path for value, path in zip(keys, paths, strict=True) if counts[value] == 1}

    if not (old and new):
        return {}
    later = unique(new)
    return {path: later[value] for value, path in unique(old).items() if value in later}


def _unpaired(
    old: Iterable[str], new: Iterable[str], pairs: dict[str, str]
) -> tuple[set[str], set[str]]:
    return set(old) - pairs.keys(), set(new) - set(pairs.values())


def _parts(path: str) -> _Parts:
    parts: list[str] = []
    for part in path.replace("\\", "/").split("/"):
        if part == ".." and parts and parts[-1] not in ("", ".."):
            parts.pop()
        elif part != "." and (part or not parts):
            parts.append(part)
    return tuple(parts)


def _without_versions(path: str) -> str:
    folder, _, name = "/".join(_parts(path)).rpartition("/")
    if toolchain := _TOOLCHAIN.search(folder):
        folder = folder[: toolchain.start()] + _VERSION.sub("#", folder[toolchain.start() :])
    return f"{folder}/{name}"


def _folders(paths: Iterable[str]) -> set[_Parts]:
    return {parts[:end] for parts in map(_parts, paths) for end in range(len(parts))}


def common_prefix_length(first: Iterable[object], second: Iterable[object]) -> int:
    return sum(takewhile(bool, map(eq, first, second)))


def earlier_lines(old: bytes, new: bytes) -> dict[int, int]:
    """Maps each line number in a file's new version to its number in the old version.

    `old` and `new` hold a one-byte hash for each line. Lines that were edited in place are matched
    too, and inserted lines are left out.
    """
    start = common_prefix_length(old, new)
    end = common_prefix_length(old[start:][::-1], new[start:][::-1])
    before, after = old[start : len(old) - end], new[start : len(new) - end]
    runs = [(0, 0, start), (len(old) - end, len(new) - end, end)]
    matcher = SequenceMatcher(None, before, after, autojunk=len(after) > _MOST_ALIGNED)
    for _, old_from, old_to, new_from, new_to in matcher.get_opcodes():
        if old_to - old_from == new_to - new_from:
            runs.append((start + old_from, start + new_from, new_to - new_from))
    return {b + n: a + n for a, b, length in runs for n in range(1, length + 1)}
