"""Tells which paths of several profiles are one file. Two paths of one profile never are."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence

_Parts = tuple[str, ...]
_Roots = tuple[_Parts, _Parts]
_TOOLCHAIN = re.compile(r"(?:^|/)(?:c\+\+|gcc|clang|llvm|msvc|windows kits)\b", re.IGNORECASE)
_VERSION = re.compile(r"\d[\d.]*+")


def same_files(profiles: Sequence[Collection[str]]) -> list[dict[str, int]]:
    """Numbers the paths of each profile, so that the same file gets the same number."""
    known: dict[str, int] = {}  # one spelling of each file met so far
    numbers: list[dict[str, int]] = []
    for paths in profiles:
        earlier = {new: old for old, new in _pairs(known.keys(), set(paths)).items()}
        for path in paths:
            if path not in earlier:
                known[path] = len(known)
        numbers.append({path: known[earlier.get(path, path)] for path in paths})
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
    """Says whether a whole tree has moved, and not just two folders hold files of one name."""
    before, after = roots
    shared = min(map(len, roots))
    apart = before[:shared] != after[:shared] and ("",) not in roots
    if apart and (before in folders[1] or after in folders[0]):
        return False  # one profile knows both folders
    if len(moved) > 1 or len(_parts(next(iter(moved)))) - len(before) > 1:
        return True
    if all(root and "build" in root[-1].lower() for root in roots):
        return True
    return not before or before[:-1] == ("",) or before[:-1] not in settled


def _by_ending(old: set[str], new: set[str]) -> Iterator[tuple[str, str, _Roots]]:
    """Yields the pairs of paths that alone share an ending, the longest endings first."""
    parts = {path: _parts(path) for path in (*old, *new)}
    for length in range(max(map(len, parts.values()), default=0), 0, -1):
        sides = ([path for path in side if len(parts[path]) >= length] for side in (old, new))
        endings = {path: each[-length:] for path, each in parts.items()}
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
        return {each: path for each, path in zip(keys, paths, strict=True) if counts[each] == 1}

    if not (old and new):
        return {}
    later = unique(new)
    return {path: later[each] for each, path in unique(old).items() if each in later}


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
