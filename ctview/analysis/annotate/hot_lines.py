"""Chooses the lines of source that a profile has most to say about."""

from __future__ import annotations

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ctview.analysis.annotate.file import Annotation, annotate
from ctview.analysis.annotate.include_lines import seconds_saved
from ctview.analysis.annotate.line_costs import locate
from ctview.analysis.remarks.by_line import mark
from ctview.analysis.tables.listing import whole_view
from ctview.model.display import counted
from ctview.model.errors import CtviewError
from ctview.model.profile import Profile
from ctview.source.lookup.finder import Found, Missing, SourceFinder, Withheld
from ctview.source.system_paths import is_system_path
from ctview.toolchain.languages import INCLUDED_PARTS, OTHER_LANGUAGES, is_compiler_input, suffix_of

_FILES = 12
_LINES = 15  # of each file
_AROUND = 2  # lines on each side of one
# How many rows of each view are looked up.
_ROWS = {"lines": 500, "includes": 6, "functions": 40, "files": _FILES, "headers": 200}


@dataclass(frozen=True)
class Excerpt:
    """The hot lines of one file."""

    annotation: Annotation
    hot: list[int]
    shown: list[int]  # those and their neighbours, ascending
    left_out: int  # other lines that have a cost or a remark
    warnings: list[str]


@dataclass(frozen=True)
class HotLines:
    """Excerpts of the costliest files, and sentences on the files that have none."""

    excerpts: Sequence[Excerpt] = ()
    omissions: Sequence[str] = ()
    withheld: str = ""  # the one about the user's own files that the finder may not read

    def contents(self) -> list[str]:
        """Returns, for each file, its real path and how much of it is shown."""
        return [f"{counted(len(e.shown), 'line')} of {e.annotation.path}" for e in self.excerpts]


def hot_lines(profile: Profile, metric: str | None, finder: SourceFinder) -> HotLines:
    """Returns excerpts of the user's own files or, if there are none, of libraries.

    A profile can name any path, so a file is shown only if its real name is that of source code.
    """
    ranked = {view: _costliest(profile, view, metric) for view in _ROWS if view in profile.views}
    if "functions" in ranked:  # each may need a search by name
        profile = replace(
            profile, views=profile.views | {"functions": array("i", ranked["functions"])}
        )
    places = list(_places(profile, ranked, finder))
    found = {each.path: each.guess for each in places if isinstance(each, Found)}
    paths = [path for path in found if _is_source(path)]
    own = [path for path in paths if not is_system_path(str(path))] or paths
    excerpts, omissions = [], []
    for path in own[:_FILES]:
        try:
            excerpt = _excerpt(annotate(path, profile, finder), metric, found[path])
        except CtviewError as error:
            omissions.append(str(error))
        else:
            excerpts += [excerpt] if excerpt.hot else []
    refused = sum(not _is_source(path) and not is_system_path(str(path)) for path in found)
    counts = {"cheaper or library": len(found) - len(own[:_FILES]) - refused, "non-source": refused}
    if cut := [counted(count, f"{kind} file") for kind, count in counts.items() if count]:
        omissions.append(f"Not on this page: {' and '.join(cut)}.")
    if excerpts and "lines" not in ranked and "functions" in ranked:
        omissions.append(f"Only the {_ROWS['functions']} costliest functions were looked for.")
    outside = {place.path for place in places if isinstance(place, Withheld)}
    withheld = ""
    if count := sum(_is_source(path) and not is_system_path(str(path)) for path in outside):
        withheld = (
            f"Not quoted: {counted(count, 'source file')} outside the current folder. "
            "Name the folder with --source DIR."
        )
        omissions.append(withheld)
    elif not excerpts:
        omissions += [each.advice for each in places if isinstance(each, Missing)][:1]
    return HotLines(excerpts, omissions, withheld)


def _is_source(path: Path) -> bool:
    return is_compiler_input(path.name) or suffix_of(path.name) in INCLUDED_PARTS + OTHER_LANGUAGES


def _costliest(profile: Profile, view: str, metric: str | None) -> list[int]:
    listing = whole_view(profile, view)
    rows = listing.ranking(listing.metric_for(profile, metric))[: _ROWS[view]]
    return [listing.entries[row] for row in rows]


def _places(
    profile: Profile, ranked: dict[str, list[int]], finder: SourceFinder
) -> Iterator[Found | Missing | None]:
    """Yields where the costliest rows are, and then the remarks."""
    for view, entries in ranked.items():
        if view in ("lines", "includes") or "lines" not in ranked:
            yield from (locate(profile, entry, finder) for entry in entries)
    files = dict.fromkeys(each.file for each in profile.remarks if not each.bookkeeping)
    yield from (finder.file(file) for file in files if file)


def _excerpt(annotation: Annotation, metric: str | None, guess: str | None) -> Excerpt:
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
    hot = sorted(lines, key=weight, reverse=True)[:_LINES]
    shown = {n for line in hot for n in range(line - _AROUND, line + _AROUND + 1) if 0 < n <= last}
    warnings = [each for each in annotation.warnings if each not in profile.warnings]
    warnings += [f"This may be the wrong file: {guess}"] if guess else []
    return Excerpt(annotation, hot, sorted(shown), len(set(lines) - shown), warnings)
