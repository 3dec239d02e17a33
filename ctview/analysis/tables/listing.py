"""Defines `Listing`, the unformatted rows and costs of one table, and builds it from a profile."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field

from ctview.analysis.tables.sort_and_search import ranked
from ctview.analysis.tables.views import style_of
from ctview.model.activity import THREADS
from ctview.model.causes import CAUSES
from ctview.model.costs import Costs, Floats, Values, any_known, positions
from ctview.model.faults import MAJOR_FAULTS, MINOR_FAULTS, faults_matter
from ctview.model.profile import Profile


@dataclass(frozen=True)
class Listing:
    """A titled table of profile entries of one kind, such as functions, with their costs."""

    title: str
    view: str
    entries: Sequence[int]
    costs: Costs  # a row for each of `entries`
    whole: Values  # what 100% is
    # For a metric, or for `count`: the rows where it is a lower bound. A range marks all of them.
    partial: Mapping[str, Container[int]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.entries)

    def partial_at(self, row: int) -> list[str]:
        """Returns the columns (metric names or `count`) that are only lower bounds in a row."""
        return [name for name, rows in self.partial.items() if row in rows]

    def metrics(self, profile: Profile) -> list[str]:
        return [metric for metric in profile.metrics if self.sides(metric)]

    def metric_for(self, profile: Profile, wanted: str | None) -> str | None:
        """Returns the metric to rank the table by: `wanted` if the rows have it, or the next best.

        If `wanted` is None, the Threads table is ranked by CPU time, with one exception. Page
        faults are used if they are the profile's default metric and there are enough of them to
        matter.
        """
        present = self.metrics(profile)
        if wanted is None and self.view == THREADS and "cpu" in present:
            usual = profile.metric
            if not (usual in (MINOR_FAULTS, MAJOR_FAULTS) and faults_matter(profile.total, usual)):
                return "cpu"
        return profile.metric_among(present, wanted)

    def sides(self, metric: str) -> dict[str, Floats]:
        """Returns a metric's columns as {"self": values, "total": values}, omitting an empty one.

        The column by which the table is ranked comes first.
        """
        sides = [("self", self.costs.own.get(metric)), ("total", self.costs.total.get(metric))]
        if style_of(self.view).by_total:
            sides.reverse()
        return {side: column for side, column in sides if column and any_known(column)}

    def ranking(self, metric: str | None, most: int | None = None) -> Sequence[int]:
        """Returns up to `most` row indexes, sorted by a metric, the costliest first."""
        sides = self.sides(metric) if metric else {}
        return ranked(next(iter(sides.values()), self.costs.count), most=most)


def whole_view(profile: Profile, view: str) -> Listing:
    """Returns all the rows and costs of the profile's table named `view`, such as `functions`."""
    entries = profile.views[view]
    costs = profile.entries.costs
    if len(entries) < len(costs):
        costs = costs.known_in(entries)
    return _listing(profile, view, entries, costs)


def some_rows(profile: Profile, entries: Sequence[int]) -> Listing:
    """Returns a table of just the rows with the ids `entries`, which must all be of one kind."""
    view, costs = profile.entries.view[entries[0]], profile.entries.costs.take(entries)
    return _listing(profile, view, entries, costs)


def _listing(profile: Profile, view: str, entries: Sequence[int], costs: Costs) -> Listing:
    title, graph = style_of(view).title, profile.includes
    if view == "includes" and graph and graph.is_partial:
        metrics = [metric for metric, column in costs.total.items() if any_known(column)]
        marked = dict.fromkeys([*metrics, "count"], range(len(entries)))
        return Listing(title, view, entries, costs, profile.total, marked)
    if view in profile.lower_bound_views:
        marked = dict.fromkeys(costs.own, range(len(entries)))
        return Listing(title, view, entries, costs, profile.total, marked)
    partial: dict[str, set[int]] = {}
    rows = {entry: row for row, entry in enumerate(entries)} if view == "files" else {}
    for unit in profile.units if rows else ():
        if unit.row in rows:
            for metric in unit.partial:
                partial.setdefault(metric, set()).add(rows[unit.row])
    if view == CAUSES:
        shares, rows = profile.shares, {entry: row for row, entry in enumerate(entries)}
        for at in positions(shares.left, set(entries)):
            for metric in {"cpu", "wall"}.intersection(profile.units[shares.right[at]].partial):
                partial.setdefault(metric, set()).add(rows[shares.left[at]])
    return Listing(title, view, entries, costs, profile.total, partial)
