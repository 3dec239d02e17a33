"""Builds `--view chains`: the chains of includes or instantiations that lead to a costly row."""

from collections.abc import Iterator, Sequence
from typing import Any

from ctview.analysis.build.include_chains import Chain, chain_label, chains
from ctview.analysis.tables.listing import Listing, whole_view
from ctview.analysis.tables.sheet import Sheet, entry_sheet
from ctview.analysis.tables.shorten import STEP_MARK
from ctview.analysis.tables.views import CHAINED
from ctview.model.display import counted
from ctview.model.profile import Profile
from ctview.output.json_fields import cost_fields
from ctview.output.report import Heading, Record, Section, sheet_table
from ctview.output.selection import Selection

_EXPLAINED = 5  # headers or templates whose chains are listed, without --filter


def timed_chain_sheet(
    profile: Profile, listing: Listing, found: Sequence[Chain], metric: str | None
) -> Sheet:
    """Returns a table of the include or instantiation chains that lead to one header or template.

    `listing` holds the cost of each chain in `found`, in the same order.
    """
    columns = entry_sheet(profile, listing, listing.metric_for(profile, metric)).columns
    labels = [chain_label(profile.entries, chain) for chain in found]
    return Sheet("by way of", labels, columns[:1], [chain.steps for chain in found])


class ChainContents:
    """The output of `--view chains`: how each header was included, or each template instantiated.

    It covers the costliest headers and templates. With --filter, it covers the matching ones.
    """

    def __init__(self, profile: Profile, selection: Selection) -> None:
        self._profile, self._selection = profile, selection
        self._metric = selection.metric or profile.metric

    def sections(self) -> Iterator[Section]:
        """Yields a table for each header or template: its include or instantiation chains."""
        for listing, found, count in self._chains():
            sheet = timed_chain_sheet(self._profile, listing, found, self._metric)
            table = sheet_table(sheet, range(len(found)))
            yield Heading(f"Chains to {listing.title}")
            more = count - len(found)
            yield table._replace(left_out=counted(more, "cheaper chain") if more else "")

    def records(self) -> Iterator[Record]:
        """Yields the CSV's heading, then its rows."""
        metrics = self._profile.metrics
        yield ["view", "name", *(f"total_{metric}" for metric in metrics), "files", "steps"]
        for row in self.json_rows():
            totals, steps = map(row["total"].get, metrics), STEP_MARK.join(row["steps"])
            yield [row["view"], row["name"], *totals, row["files"], steps]

    def json_rows(self) -> list[dict[str, Any]]:
        """Returns a JSON object for each include or instantiation chain."""
        return [
            {
                "view": listing.view,
                "name": listing.title,
                "total": cost_fields(listing.costs.total_at(row)),
                "files": chain.files,
                "steps": [self._profile.entries.name[step] for step in chain.steps],
            }
            for listing, found, _ in self._chains()
            for row, chain in enumerate(found)
        ]

    def _chains(self) -> Iterator[tuple[Listing, list[Chain], int]]:
        profile, top, is_filtered = self._profile, self._selection.top, self._selection.pattern
        for view in CHAINED:
            if view in profile.views and (is_filtered or view != "instantiations"):
                rows = whole_view(profile, view)
                ranking = rows.ranking(rows.metric_for(profile, self._metric))
                for row in ranking[: top if is_filtered else _EXPLAINED]:
                    entry = rows.entries[row]
                    found, costs, count = chains(profile, entry, top)
                    name, entries = profile.entries.name[entry], [entry] * len(found)
                    if found:
                        yield Listing(name, view, entries, costs, profile.total), found, count
