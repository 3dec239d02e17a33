"""Attributes a profile's costs to the lines of a source file."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from time import monotonic
from typing import TypeGuard

from ctview.analysis.detect_library_code import LIBRARY
from ctview.analysis.tables.listing import Listing, whole_view
from ctview.model.costs import known
from ctview.model.profile import Profile
from ctview.source.lookup.finder import Found, Missing, SourceFinder
from ctview.source.syntax.includes import include_line

_FUNCTIONS_PLACED = 300
_SEARCH_TIME = 0.5  # seconds; a function may need a search by name, whose result is cached
_WORD = re.compile(r"[a-z0-9]+")


def locate(profile: Profile, entry: int, finder: SourceFinder) -> Found | Missing | None:
    """Looks up the source file and line of a table row, such as a function.

    Returns `Missing` if the file is not found. Returns None if the row has no source location. For
    example, a compiler pass has no location.
    """
    entries = profile.entries
    name, file, line = entries.name[entry], entries.file[entry], entries.line[entry] or None
    if entries.view[entry] in ("functions", "constexpr") and not name.startswith(LIBRARY):
        return finder.function(name, file, line)
    return finder.file(file, line) if file else None


def is_in_file(place: Found | Missing | None, path: Path) -> TypeGuard[Found]:
    """Returns whether the source location `place` is unambiguous and lies in the file `path`."""
    return isinstance(place, Found) and place.path == path and not place.is_one_of_several


def hottest_line(lines: Listing, metric: str | None) -> int | None:
    """Returns the id of the costliest row in a table of source lines, or None if all cost 0."""
    column = next(iter(lines.sides(metric or "").values()), None)
    if column is None:
        return None
    row = lines.ranking(metric)[0]
    return lines.entries[row] if column[row] > 0 else None


def line_costs(
    profile: Profile,
    entry: int | None,
    path: Path,
    lines: Sequence[str],
    metric: str,
    finder: SourceFinder,
) -> dict[int, float]:
    """Returns the cost of each line of the source file `path`, by line number.

    `entry` is the id of the table row from which the user opened the file, or None. Some profiles
    have no costs per line. A function's cost is then put on the function's first line, and a
    header's cost on the line that includes the header.
    """
    placed: Iterable[tuple[int, float]] = ()
    if entry is None and not profile.views.keys() & {"lines", "functions"}:
        return {}
    if "lines" in profile.views:
        placed = _line_costs(profile, path, metric, finder)
    elif entry is None or profile.entries.view[entry] == "functions":
        placed = _function_costs(profile, path, lines, metric, finder)
    elif "headers" in profile.views and profile.stacks and metric in profile.stacks.metrics:
        placed = _include_costs(profile, entry, lines, metric)
    costs: defaultdict[int, float] = defaultdict(float)
    for line, cost in placed:
        if cost > 0:
            costs[line] += cost
    return dict(costs)


def _is_in(profile: Profile, entry: int, path: Path, finder: SourceFinder) -> bool:
    file = profile.entries.file[entry]
    return bool(file and is_in_file(finder.file(file), path))


def _lines_in(profile: Profile, path: Path, finder: SourceFinder) -> list[int]:
    files, lines = profile.entries.file, profile.views["lines"]
    by_file = {files[entry]: entry for entry in lines}
    here = {file for file, entry in by_file.items() if _is_in(profile, entry, path, finder)}
    return [entry for entry in lines if files[entry] in here]


def _line_costs(
    profile: Profile, path: Path, metric: str, finder: SourceFinder
) -> Iterator[tuple[int, float]]:
    entries = profile.entries
    if column := entries.costs.total.get(metric) or entries.costs.own.get(metric):
        for entry in _lines_in(profile, path, finder):
            own = entries.costs.own_at(entry).get(metric, 0.0)
            yield entries.line[entry], column[entry] if known(column[entry]) else own


def _include_costs(
    profile: Profile, entry: int, lines: Sequence[str], metric: str
) -> Iterator[tuple[int, float]]:
    from ctview.analysis.tables.drill_down_stacks import direct_includes  # numpy

    for header, cost in direct_includes(profile, entry, metric).items():
        if line := include_line(lines, profile.entries.name[header]):
            yield line, cost


def _function_costs(
    profile: Profile, path: Path, lines: Sequence[str], metric: str, finder: SourceFinder
) -> Iterator[tuple[int, float]]:
    listing = whole_view(profile, "functions")
    column = next(iter(listing.sides(metric).values()), None)
    words, deadline = set(_WORD.findall("\n".join(lines).lower())), monotonic() + _SEARCH_TIME
    for row in listing.ranking(metric, _FUNCTIONS_PLACED) if column else ():
        entry = listing.entries[row]
        named_here = not words.isdisjoint(_WORD.findall(profile.entries.name[entry].lower()))
        if column and column[row] > 0 and named_here and monotonic() < deadline:
            found = locate(profile, entry, finder)
            if is_in_file(found, path):
                yield found.line or 1, column[row]


def costs_by_line(
    profile: Profile, path: Path, lines: Sequence[str], finder: SourceFinder
) -> tuple[dict[int, dict[str, float]], dict[int, dict[str, float]]]:
    """Returns (self costs, total costs) of a source file's lines, each {line: {metric: cost}}.

    If the profile has no costs per line, this searches the source for each function's name. Unlike
    `line_costs`, it puts no time limit on that search.
    """
    entries, placed = profile.entries, []
    if "lines" in profile.views:
        placed = [(entries.line[entry], entry) for entry in _lines_in(profile, path, finder)]
    else:
        words = set(_WORD.findall("\n".join(lines).lower()))
        for entry in profile.views.get("functions", ()):
            name = entries.name[entry]
            if words.isdisjoint(word[0] for word in _WORD.finditer(name.lower())):
                continue
            if entries.file[entry] or finder.could_be_in(name, path):
                found = locate(profile, entry, finder)
                if is_in_file(found, path) and found.line:
                    placed.append((found.line, entry))
    own: dict[int, dict[str, float]] = {}
    total: dict[int, dict[str, float]] = {}
    for line, entry in placed:
        for side, values in ((own, entries.costs.own_at), (total, entries.costs.total_at)):
            costs = side.setdefault(line, {})
            costs |= {m: costs.get(m, 0.0) + cost for m, cost in values(entry).items() if cost}
    if "lines" not in profile.views and "headers" in profile.views:
        for entry in (*profile.views.get("files", ()), *profile.views["headers"]):
            for metric in profile.stacks.metrics if _is_in(profile, entry, path, finder) else ():
                for line, cost in _include_costs(profile, entry, lines, metric):
                    costs = total.setdefault(line, {})
                    costs[metric] = costs.get(metric, 0.0) + cost
    return own, total
