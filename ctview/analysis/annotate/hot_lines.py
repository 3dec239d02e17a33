"""Selects the costliest lines of a profile's source files, as excerpts for a report."""

from __future__ import annotations

from array import array
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ctview.analysis.annotate.file import Annotation, annotate
from ctview.analysis.annotate.include_lines import seconds_saved
from ctview.analysis.annotate.line_costs import locate
from ctview.analysis.remarks.by_line import mark
from ctview.analysis.tables.drill_down import drill
from ctview.analysis.tables.listing import whole_view
from ctview.model.display import counted
from ctview.model.errors import CtviewError
from ctview.model.profile import Profile
from ctview.source.lookup.finder import Found, Missing, SourceFinder, Withheld
from ctview.source.system_paths import is_system_path
from ctview.toolchain.languages import INCLUDED_PARTS, OTHER_LANGUAGES, is_compiler_input, suffix_of

_FILES = 12
_LINES = 15  # of each file
_AROUND = 2  # lines of context on each side
# How many rows of each view are looked up.
_ROWS = {"lines": 500, "includes": 6, "functions": 40, "files": _FILES, "headers": 200}


@dataclass(frozen=True)
class Excerpt:
    """The costliest lines of one source file, with a few lines of context."""

    annotation: Annotation
    shown: list[int]  # the lines that matter most, and their neighbours, ascending
    left_out: int  # other lines that have a cost or a remark
    warnings: list[str]


@dataclass(frozen=True)
class HotLines:
    """Excerpts of a profile's costliest source files, and notes on the files that are left out."""

    excerpts: Sequence[Excerpt] = ()
    omissions: Sequence[str] = ()
    withheld: str = ""  # the note on source files outside the permitted directories
    places: Mapping[int, Found] = field(default_factory=dict)  # of the entries that were looked up

    def contents(self) -> list[str]:
        """Returns a phrase for each excerpt, such as `12 lines of /src/main.c`."""
        return [f"{counted(len(e.shown), 'line')} of {e.annotation.path}" for e in self.excerpts]


def hot_lines(
    profile: Profile, metric: str | None, finder: SourceFinder, wanted: Sequence[int] = ()
) -> HotLines:
    """Returns excerpts of the costliest source files, for a report.

    Library files are quoted only if none of the user's own files is found. A profile can name any
    path, so a file is quoted only if its real path has a source-file suffix.

    `wanted` holds the ids of table rows, such as functions, that must be shown. The source lines of
    those rows take priority, even if the lines have no cost.
    """
    pinned = {}
    for entry in wanted:
        if place := _own_line(profile, entry, metric, finder):
            pinned[entry] = place
    ranked = {view: _costliest(profile, view, metric) for view in _ROWS if view in profile.views}
    if "functions" in ranked:  # each may need a search by name
        profile = replace(
            profile, views=profile.views | {"functions": array("i", ranked["functions"])}
        )
    located = dict(_places(profile, ranked, finder))
    remarked = dict.fromkeys(remark.file for remark in profile.remarks if not remark.bookkeeping)
    places = [*pinned.values(), *located.values(), *map(finder.file, filter(None, remarked))]
    found = {place.path: place.guess for place in places if isinstance(place, Found)}
    paths = [path for path in found if _is_source(path)]
    own = [path for path in paths if not is_system_path(str(path))] or paths
    excerpts, omissions = [], []
    for path in own[:_FILES]:
        lines = {place.line for place in pinned.values() if place.path == path and place.line}
        try:
            excerpt = _excerpt(annotate(path, profile, finder), metric, found[path], lines)
        except CtviewError as error:
            omissions.append(str(error))
        else:
            if excerpt.shown:
                excerpts.append(excerpt)
    refused = sum(not _is_source(path) and not is_system_path(str(path)) for path in found)
    counts = {"cheaper or library": len(found) - len(own[:_FILES]) - refused, "non-source": refused}
    if cut := [counted(count, f"{kind} file") for kind, count in counts.items() if count]:
        omissions.append(f"No source is shown for {' and '.join(cut)}.")
    if excerpts and "lines" not in ranked and "functions" in ranked:
        omissions.append(
            f"Source code was looked up only for the {_ROWS['functions']} costliest functions."
        )
    outside = {place.path for place in places if isinstance(place, Withheld)}
    withheld = ""
    if count := sum(_is_source(path) and not is_system_path(str(path)) for path in outside):
        withheld = (
            f"The report omits the code of {counted(count, 'source file')} outside the current "
            "folder. To include such files, name their folder with --source DIR."
        )
        omissions.append(withheld)
    elif not excerpts:
        omissions += [place.advice for place in places if isinstance(place, Missing)][:1]
    by_entry = {entry: place for entry, place in located.items() if isinstance(place, Found)}
    return HotLines(excerpts, omissions, withheld, by_entry | pinned)


def _own_line(
    profile: Profile, entry: int, metric: str | None, finder: SourceFinder
) -> Found | None:
    """Returns the line of the user's source code to show for the table row `entry`.

    The row's costliest line is preferred. The fallback is the row's own location, such as the line
    where a function is defined. Lines in system files are skipped. Returns None if no line is
    found.
    """
    candidates = [entry]
    if "lines" in profile.views and profile.entries.view[entry] not in ("lines", "includes"):
        lines = next((table for table in drill(profile, entry) if table.view == "lines"), None)
        if lines:
            rows = lines.ranking(lines.metric_for(profile, metric), _ROWS["lines"])
            candidates[:0] = [lines.entries[row] for row in rows]
    for candidate in candidates:
        place = locate(profile, candidate, finder)
        if isinstance(place, Found) and place.line and not is_system_path(str(place.path)):
            return place
    return None


def _is_source(path: Path) -> bool:
    return is_compiler_input(path.name) or suffix_of(path.name) in INCLUDED_PARTS + OTHER_LANGUAGES


def _costliest(profile: Profile, view: str, metric: str | None) -> list[int]:
    listing = whole_view(profile, view)
    rows = listing.ranking(listing.metric_for(profile, metric))[: _ROWS[view]]
    return [listing.entries[row] for row in rows]


def _places(
    profile: Profile, ranked: dict[str, list[int]], finder: SourceFinder
) -> Iterator[tuple[int, Found | Missing | None]]:
    """Looks up table rows in the source code, and yields (row id, source location) for each.

    `ranked` maps a table name to row ids. Normally all its tables are looked up. If `ranked` has
    the key `lines`, only the tables `lines` (source lines) and `includes` (`#include` lines) are
    looked up.
    """
    for view, entries in ranked.items():
        if view in ("lines", "includes") or "lines" not in ranked:
            yield from ((entry, locate(profile, entry, finder)) for entry in entries)


def _excerpt(
    annotation: Annotation, metric: str | None, guess: str | None, pinned: Collection[int]
) -> Excerpt:
    profile, last = annotation.profile, len(annotation.lines)

    def weight(line: int) -> tuple[float, bool, bool]:
        sides = (annotation.own, annotation.total)
        costs = [side.get(line, {}).get(metric or "", 0.0) for side in sides]
        if line in annotation.savings:
            costs.append(seconds_saved(profile, annotation.savings[line], metric) or 0.0)
        remarks = annotation.remarks.get(line)
        return max(costs), bool(remarks and mark(remarks) in "✗±"), bool(remarks)

    named = {*annotation.own, *annotation.total, *annotation.savings, *annotation.remarks}
    lines = [line for line in sorted(named) if 0 < line <= last and any(weight(line))]
    hot = [*sorted(lines, key=weight, reverse=True)[:_LINES], *(n for n in pinned if n <= last)]
    shown = {n for line in hot for n in range(line - _AROUND, line + _AROUND + 1) if 0 < n <= last}
    warnings = [warning for warning in annotation.warnings if warning not in profile.warnings]
    warnings += [f"This may be the wrong file: {guess}"] if guess else []
    return Excerpt(annotation, sorted(shown), len(set(lines) - shown), warnings)
