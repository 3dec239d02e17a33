"""Puts the tables of several profiles side by side."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ctview.analysis.compare.column_labels import labels
from ctview.analysis.compare.match_rows import Matching, Rows
from ctview.analysis.compare.precision import Numbers
from ctview.analysis.tables.drill_down import drill
from ctview.analysis.tables.listing import Listing, whole_view
from ctview.analysis.tables.views import in_order, style_of
from ctview.model.causes import CAUSES
from ctview.model.costs import Floats
from ctview.model.errors import CtviewError
from ctview.model.facts import ANNOTATED, COMPILER, OUTPUT
from ctview.model.profile import NOTE, Profile

COUNT = "count"
_COMPILATION = "of a compilation"


class ComparedProfiles:
    """Several profiles that are being compared, with the metrics and tables that they share.

    The constructor raises CtviewError if they are of different kinds or have nothing in common.
    """

    def __init__(self, inputs: Sequence[str], profiles: Sequence[Profile]) -> None:
        self.inputs, self.profiles, self.labels = inputs, profiles, labels(inputs)
        self.metrics = {
            metric: unit
            for metric, unit in profiles[0].metrics.items()
            if all(profile.metrics.get(metric) == unit for profile in profiles)
        }
        self.views = [v for v in _cost_views(profiles) if all(v in p.views for p in profiles)]
        if reason := self._why_incomparable():
            raise CtviewError(f"these profiles cannot be compared: {reason}")
        self.matching = Matching(profiles)
        # Set by `verdict.judge`: the ratio by which the machine's speed changed, the relative
        # standard deviation of a job's time, and the rows of `files` whose inputs did not change.
        self.drift: float | None = None
        self.job_noise = 0.0
        self.unchanged: Sequence[int] = ()

    @property
    def is_of_builds(self) -> bool:
        return _kind(self.profiles[0]) == _COMPILATION

    @property
    def metric(self) -> str:
        preferred = (*(profile.metric for profile in self.profiles), "user", *self.metrics)
        return next(metric for metric in preferred if metric and metric in self.metrics)

    @property
    def useful_views(self) -> list[str]:
        """Returns the names of the tables that all the profiles have.

        `files` is left out if each profile has just one file, since it would only repeat the
        totals.
        """
        single = all(
            len(profile.units) == 1 and len(profile.views.get("files", ())) < 2
            for profile in self.profiles
        )
        return [view for view in self.views if view != "files" or not single] or self.views

    @property
    def warnings(self) -> list[str]:
        warnings = warnings_of(self.inputs, self.profiles)
        views = _cost_views(self.profiles)
        if lacking := [view for view in views if view not in self.views and view != "files"]:
            warnings.append(
                f"tables not compared, as not every profile has them: {', '.join(lacking)}"
            )
        if unlike := [view for view in self.views if not self.table(view).metrics]:
            warnings.append(
                f"tables not compared, because they share no metric: {', '.join(unlike)}"
            )
        if self.unknown_lines:
            files = ", ".join(sorted(set(self.unknown_lines.values())))
            warnings.append(
                "some source lines are not compared, because one report has no line-by-line costs "
                f"for: {files}"
            )
        return list(dict.fromkeys(warnings))

    @cached_property
    def unknown_lines(self) -> dict[int, str]:
        """Returns {comparison row number: file path} for source lines that cannot be compared.

        A line cannot be compared if one of the reports has no line-by-line costs for its file.
        """
        unknown: dict[int, str] = {}
        for side, profile in enumerate(self.profiles):
            annotated = [unit.facts[ANNOTATED] for unit in profile.units if ANNOTATED in unit.facts]
            if not annotated or "lines" not in self.views:
                continue
            whole = set.intersection(*(set(paths.split("\n")) for paths in annotated))
            paths = whole.intersection(filter(None, profile.entries.file))
            files = {self.matching.file(side, path) for path in paths}
            rows = self.matching.rows("lines")
            listed = {rows[side][entry] for entry in profile.views["lines"]}
            for other, other_profile in enumerate(self.profiles):
                for entry in other_profile.views["lines"]:
                    row, path = int(rows[other][entry]), other_profile.entries.file[entry]
                    if path and row not in listed and self.matching.file(other, path) not in files:
                        unknown[row] = path
        return unknown

    def totals(self, metric: str) -> Numbers:
        return np.array([profile.total.get(metric, np.nan) for profile in self.profiles], float)

    def table(self, view: str) -> ComparedTable:
        listings = [[whole_view(profile, view)] for profile in self.profiles]
        return ComparedTable(self, style_of(view).title, view, listings)

    def inside(self, view: str, row: int) -> list[ComparedTable]:
        """Returns the detail tables of one row, such as its callers, compared across profiles."""
        tables: defaultdict[tuple[str, str], list[list[Listing]]]
        tables = defaultdict(lambda: [[] for _ in self.profiles])
        for side, entries in enumerate(self.matching.members(view, row)):
            for entry in entries:
                for listing in drill(self.profiles[side], entry):
                    if listing.view in self.views:
                        tables[listing.title, listing.view][side].append(listing)
        return [ComparedTable(self, *names, listings) for names, listings in tables.items()]

    def _why_incomparable(self) -> str | None:
        """Returns why the profiles cannot be compared, or None if they can."""
        named = list(zip(self.inputs, self.profiles, strict=True))
        if not self.metrics:
            have = (f"{name} has {', '.join(p.metrics) or 'none'}" for name, p in named)
            return f"they have no metric in common ({'; '.join(have)})"
        if len(set(map(_kind, self.profiles))) > 1:
            kinds = (f"{name} is {_kind(profile)}" for name, profile in named)
            return f"they are of different kinds ({'; '.join(kinds)})"
        if not self.views and np.isnan(self.totals(self.metric)).any():
            return "they have neither a table nor a total in common"
        return None


def warnings_of(inputs: Sequence[str], profiles: Sequence[Profile]) -> list[str]:
    """Returns the warnings of all the compared profiles.

    `inputs` holds the profiles' names. Each warning is prefixed with the name of its profile. A
    warning that all the profiles share appears once, with no prefix.
    """
    common = set.intersection(*(set(profile.warnings) for profile in profiles))
    named = (
        warning if warning in common or warning.startswith(name) else _prefixed(name, warning)
        for name, profile in zip(inputs, profiles, strict=True)
        for warning in profile.warnings
    )
    return list(dict.fromkeys(named))


def _cost_views(profiles: Sequence[Profile]) -> list[str]:
    """Returns the names of the tables that any of the profiles has, in display order.

    The tables of estimated `#include` savings and of rebuild causes are left out, as they repeat
    time from other tables.
    """
    views = dict.fromkeys(view for profile in profiles for view in profile.views)
    return in_order(view for view in views if view != CAUSES and not style_of(view).is_saving)


def _prefixed(name: str, warning: str) -> str:
    prefix = NOTE if warning.startswith(NOTE) else ""
    return f"{prefix}{name}: {warning.removeprefix(NOTE)}"


def _kind(profile: Profile) -> str:
    built = any(COMPILER in unit.facts or OUTPUT in unit.facts for unit in profile.units)
    if built or not profile.views.keys().isdisjoint(("passes", "phases", "headers")):
        return _COMPILATION
    return "of a running program"


@dataclass(frozen=True)
class ComparedValues:
    """One metric's values in a compared table, indexed by profile and then by row.

    NaN means that the profile does not have the row.
    """

    side: str  # self, total or count
    rows: Rows
    values: Numbers
    counts: Numbers
    parts: Rows  # how many entries of one profile the row sums, as with clones


@dataclass(frozen=True)
class ComparedTable:
    """The same table, such as Functions, taken from each of the compared profiles.

    `listings[i]` holds the tables from profile i, usually just one. Detail tables, such as a
    function's callers, are the exception. The comparison may have merged several rows of profile i
    into that function. `listings[i]` then has one table for each merged row.
    """

    compared: ComparedProfiles
    title: str
    view: str
    listings: Sequence[Sequence[Listing]]

    @property
    def metrics(self) -> list[str]:
        """Returns the metrics that all profiles have for this table, ending with `count`."""
        metrics = [metric for metric in self.compared.metrics if self._side(metric)]
        if not any(np.isnan(side[0].costs.count).all() for side in self.listings if side):
            metrics.append(COUNT)
        return metrics

    def metric_for(self, wanted: str | None) -> str | None:
        present = self.metrics
        return next((m for m in (wanted, self.compared.metric, *present) if m in present), None)

    def measured(self, metric: str) -> ComparedValues:
        matching, side = self.compared.matching, self._side(metric) or COUNT
        entries = [_joined([table.entries for table in part], np.int32) for part in self.listings]
        of_entry = matching.rows(self.view)
        is_listed = np.zeros(sum(map(len, of_entry)), np.bool_)
        for rows, listed in zip(of_entry, entries, strict=True):
            is_listed[rows[listed]] = True
        rows = np.flatnonzero(is_listed).astype(np.int32)
        place = np.cumsum(is_listed, dtype=np.int32)
        values, counts = np.full((2, len(entries), len(rows)), np.nan)
        parts = np.ones(len(rows), np.int32)
        for number, part in enumerate(self.listings):
            where = place[of_entry[number][entries[number]]] - 1
            pieces = matching.is_piece[number][entries[number]]
            if len(part) == 1:  # in several listings, one entry may come up again
                np.maximum(parts, np.bincount(where, minlength=len(rows)), out=parts)
            for target, kind in ((values[number], side), (counts[number], COUNT)):
                column = _joined([_column(listing, metric, kind) for listing in part], np.float64)
                nested = pieces & (kind != "self")  # already within the function that calls it
                for chosen in (~nested, nested):
                    _raise_to_sums(target, where, column, chosen)
        given = ~np.isnan(values).all(axis=0)
        if self.view == "lines":
            given &= ~np.isin(rows, list(self.compared.unknown_lines))
        if given.all():
            return ComparedValues(side, rows, values, counts, parts)
        return ComparedValues(side, rows[given], values[:, given], counts[:, given], parts[given])

    def _side(self, metric: str) -> str | None:
        sides = [part[0].sides(metric) for part in self.listings if part]
        return next((side for side in sides[0] if all(side in offered for offered in sides)), None)


def _column(listing: Listing, metric: str, side: str) -> Floats | Numbers:
    costs = listing.costs
    if side == COUNT:
        return costs.count
    column = (costs.own if side == "self" else costs.total).get(metric)
    return np.full(len(listing), np.nan) if column is None else column


def _joined(parts: Sequence[object], kind: type) -> np.ndarray:
    if len(parts) == 1:
        return np.asarray(parts[0], kind)
    return np.concatenate([np.zeros(0, kind), *(np.asarray(part, kind) for part in parts)])


def _raise_to_sums(target: Numbers, places: Rows, values: Numbers, chosen: np.ndarray) -> None:
    """Sets each `target[i]` to the larger of itself and the sum of the values in group i.

    `values[k]` belongs to group `places[k]`. A value is skipped if it is NaN or if `chosen[k]` is
    false.
    """
    chosen = chosen & ~np.isnan(values)
    if not chosen.any():
        return
    if not chosen.all():
        places, values = places[chosen], values[chosen]
    has_sum = np.zeros(len(target), np.bool_)
    has_sum[places] = True
    np.fmax(target, np.bincount(places, values, len(target)), out=target, where=has_sum)
