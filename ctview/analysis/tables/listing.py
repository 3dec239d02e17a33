"""A table of entries with their costs: a whole view, or what a drill-down found."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ctview.analysis.tables.sort_and_search import ranked
from ctview.analysis.tables.views import style_of
from ctview.model.costs import Costs, Floats, Values, any_known
from ctview.model.profile import Profile


@dataclass(frozen=True)
class Listing:
    title: str
    view: str
    entries: Sequence[int]
    costs: Costs  # a row for each of `entries`
    whole: Values  # what 100% is

    def __len__(self) -> int:
        return len(self.entries)

    def metrics(self, profile: Profile) -> list[str]:
        return [metric for metric in profile.metrics if self.sides(metric)]

    def metric_for(self, profile: Profile, wanted: str | None) -> str | None:
        """The wanted metric if these rows have it, or else the next best."""
        present = self.metrics(profile)
        return next((m for m in (wanted, profile.metric, *present) if m in present), None)

    def sides(self, metric: str) -> dict[str, Floats]:
        """The `self` and `total` columns that hold anything, the one that ranks first."""
        sides = [("self", self.costs.own.get(metric)), ("total", self.costs.total.get(metric))]
        if style_of(self.view).by_total:
            sides.reverse()
        return {side: column for side, column in sides if column and any_known(column)}

    def ranking(self, metric: str | None) -> Sequence[int]:
        """The rows, largest first."""
        sides = self.sides(metric) if metric else {}
        return ranked(next(iter(sides.values()), self.costs.count))


def whole_view(profile: Profile, view: str) -> Listing:
    entries = profile.views[view]
    costs = profile.entries.costs
    if len(entries) < len(costs):
        costs = costs.take(entries)
    return Listing(style_of(view).title, view, entries, costs, profile.total)


def some_rows(profile: Profile, entries: Sequence[int]) -> Listing:
    """Entries of one view."""
    view, costs = profile.entries.view[entries[0]], profile.entries.costs.take(entries)
    return Listing(style_of(view).title, view, entries, costs, profile.total)
