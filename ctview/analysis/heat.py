"""Puts a profile's costs on lines of source."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from ctview.analysis.listing import Listing, whole_view
from ctview.model.costs import known
from ctview.model.profile import Profile
from ctview.source.finder import Found, Missing, SourceFinder

_FUNCTIONS_PLACED = 300  # each may need a search by name


def locate(profile: Profile, entry: int, finder: SourceFinder) -> Found | Missing | None:
    """Where an entry is in the source. None for things that have no place, such as a pass."""
    entries = profile.entries
    file, line = entries.file[entry], entries.line[entry] or None
    if entries.view[entry] in ("functions", "constexpr") and not entries.name[entry].startswith(
        "(library"
    ):
        return finder.function(entries.name[entry], file, line)
    return finder.file(file, line) if file else None


def hottest_line(lines: Listing, metric: str | None) -> int | None:
    """The entry of the costliest of some lines."""
    column = next(iter(lines.sides(metric or "").values()), None)
    if column is None:
        return None
    row = lines.ranking(metric)[0]
    return lines.entries[row] if column[row] > 0 else None


def heat(
    profile: Profile, path: Path, metric: str | None, finder: SourceFinder
) -> dict[int, float]:
    """Cost by line number. With no line data, a function's cost stands on its first line."""
    costs: defaultdict[int, float] = defaultdict(float)
    if metric:
        place = _line_costs if "lines" in profile.views else _function_costs
        for line, cost in place(profile, path, metric, finder):
            if known(cost) and cost > 0:
                costs[line] += cost
    return dict(costs)


def _is_in(profile: Profile, entry: int, path: Path, finder: SourceFinder) -> bool:
    file = profile.entries.file[entry]
    found = finder.file(file) if file else None
    return isinstance(found, Found) and found.path == path and not found.is_one_of_several


def _line_costs(
    profile: Profile, path: Path, metric: str, finder: SourceFinder
) -> Iterator[tuple[int, float]]:
    entries = profile.entries
    column = entries.costs.total.get(metric) or entries.costs.own.get(metric)
    in_file: dict[str | None, bool] = {}
    for entry in profile.views["lines"] if column else ():
        file = entries.file[entry]
        if file not in in_file:
            in_file[file] = _is_in(profile, entry, path, finder)
        if column and in_file[file]:
            total = column[entry]
            own = entries.costs.own_at(entry).get(metric, 0.0)
            yield entries.line[entry], total if known(total) else own


def _function_costs(
    profile: Profile, path: Path, metric: str, finder: SourceFinder
) -> Iterator[tuple[int, float]]:
    if "functions" not in profile.views:
        return
    listing = whole_view(profile, "functions")
    column = next(iter(listing.sides(metric).values()), None)
    for row in listing.ranking(metric)[:_FUNCTIONS_PLACED]:
        if column and column[row] > 0:
            found = locate(profile, listing.entries[row], finder)
            if isinstance(found, Found) and found.path == path and not found.is_one_of_several:
                yield found.line or 1, column[row]
