"""Resolves a path in a report, which may come from another machine, to local files."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from ctview.source.lookup.folders import SearchFolders, SourceTree, real
from ctview.source.lookup.results import Missing
from ctview.source.system_paths import is_installed

_WINDOWS = re.compile(r"[A-Za-z]:|.*\\")
_USE_COPY = "If you have a copy of the file, pass --map OLD=NEW to say where it is."


@dataclass(frozen=True)
class Matches:
    """The local files that a source path in a profile may refer to, the most likely first."""

    paths: list[Path]
    doubt: str | None = None

    @property
    def guess(self) -> str | None:
        return f"1 of {len(self.paths)} files of this name" if self.paths[1:] else self.doubt


def resolve(path: str, maps: Sequence[tuple[str, str]], places: SearchFolders) -> Matches | Missing:
    """Finds the local files that match a source path from a profile or report.

    This first tries `maps`, the (old prefix, new prefix) pairs from --map. Next it tries the path
    as written. Last, it looks for files whose paths end with the same components.
    """
    if not path or (path.startswith("<") and path.endswith(">")):
        return Missing(f"{path or 'An empty path'} is not a file.")
    slashed = path.replace("\\", "/")
    any_case = bool(_WINDOWS.match(path))
    mapped = _mapped(slashed, maps, any_case)
    for target in mapped:
        if found := _existing([Path(target), *(base / target for base in places.given)]):
            return Matches(found[:1])
    matches = _as_written(slashed, places) or _by_suffix(slashed, places, any_case)
    if matches:
        if mapped and not matches.doubt:
            return Matches(matches.paths, "not where --map points")
        return matches
    if mapped:
        return Missing(f"--map turns {path} into {mapped[0]}, which is not a file.")
    if os.path.exists(path):
        return Missing(f"{path} is not a regular file.")
    if is_installed(path):
        return Missing(f"{path} is a system file that is not installed here. " + _USE_COPY)
    return Missing(f"{path} was not found. " + places.advice("Pass --source DIR or --map OLD=NEW."))


def _parts(slashed: str) -> list[str]:
    """Splits a path into its components, with "" for the root."""
    parts = [part for part in posixpath.normpath(slashed).split("/") if part not in ("", ".")]
    return ["", *parts] if slashed.startswith("/") else parts


def _mapped(slashed: str, maps: Sequence[tuple[str, str]], any_case: bool) -> list[str]:
    """Returns the path as rewritten by each matching --map rule, most specific rule first."""
    fold = str.lower if any_case else str
    parts = _parts(slashed)
    targets = []
    for old, new in maps:
        prefix = _parts(fold(old.replace("\\", "/")))
        rest = parts[len(prefix) :]
        if [fold(part) for part in parts[: len(prefix)]] == prefix and "" not in rest:
            targets.append((len(rest), os.path.join(os.path.expanduser(new), *rest)))
    return [target for _, target in sorted(targets, key=lambda pair: pair[0])]


def _existing(paths: Iterable[Path]) -> list[Path]:
    return list(dict.fromkeys(real(path) for path in paths if os.path.isfile(path)))


def _as_written(slashed: str, places: SearchFolders) -> Matches | None:
    if slashed.startswith("/"):
        found = _existing([Path(slashed)])
        return Matches(found) if found else None
    bare = "/" not in slashed
    given_tree, *other_trees = places.trees
    for bases, trees in ((places.given, [given_tree]), (places.nearby, other_trees)):
        found = _existing(base / slashed for base in bases)
        if bare and (found or bases is places.given):
            # gprof drops the folder, so a bare name may as well mean a namesake further down.
            holder = (
                tree for tree in trees if not found or found[0] in _existing(tree.named(slashed))
            )
            namesakes = next(holder, SourceTree(())).named(slashed)
            doubt = None if found else "found by file name only"
            if found := _existing([*found, *(path for path in namesakes if path.name == slashed)]):
                return Matches(found, doubt)
        elif found:
            return Matches(found)
    found = [] if bare else _existing(base / slashed for base in places.above)
    return Matches(found) if found else None


def _by_suffix(slashed: str, places: SearchFolders, any_case: bool) -> Matches | None:
    fold = str.lower if any_case else str
    wanted = [fold(part) for part in _parts(slashed) if part not in ("", "..")]
    if not wanted:
        return None
    system = is_installed(slashed)
    if system and "include" in wanted[:-1]:
        # Almost every project has an `include` folder, so a match on that name means nothing.
        wanted = wanted[len(wanted) - wanted[::-1].index("include") :] or wanted[-1:]
    best, longest = None, 1 if system else 0
    for tree in places.trees:
        shared = {
            path: _shared_ending(wanted, [*map(fold, path.parts)])
            for path in tree.named(wanted[-1])
        }
        length = max(shared.values(), default=0)
        if length > longest:
            longest = length
            paths = [path for path in shared if shared[path] == length]
            best = Matches(_existing(paths), _doubt(paths[0], length, tree, system))
            if best.doubt is None:
                break
    if best is None and len(wanted) == 1 and not system:
        above = _existing(base / slashed for base in places.above)
        best = Matches(above, "found by file name only")
    return best if best and best.paths else None


def _shared_ending(ours: list[str], theirs: list[str]) -> int:
    pairs = zip(reversed(ours), reversed(theirs), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _doubt(path: Path, shared: int, tree: SourceTree, system: bool) -> str | None:
    if system:
        return "may differ from the system's copy"
    if shared == 1:
        return "found by file name only"
    whole = any(root in path.parents[:shared] for root in tree.roots)
    return None if whole else "found by the end of its path"
