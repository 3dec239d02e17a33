"""Lists a profile's top-level tables, and the detail tables of a row, such as its callers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ctview.analysis.tables.listing import Listing, whole_view
from ctview.analysis.tables.views import in_order, style_of
from ctview.model.costs import Costs, Values, positions
from ctview.model.deferred import around, within
from ctview.model.profile import UNACCOUNTED, Profile

# The include graph has all of a header's includers. These tables have only the timed ones.
_BESIDE_GRAPH = {"Included at": "Timed at", "Files": "Timed in"}


def overview(profile: Profile) -> list[Listing]:
    """Returns all of a profile's top-level tables, such as Functions, the most useful first."""
    views = in_order(profile.views)
    if len(profile.units) == 1 and profile.units[0].row is not None and len(views) > 1:
        views = [view for view in views if view != "files"]  # it would only repeat the total
    listings = [whole_view(profile, view) for view in views]
    if views[:2] == ["passes", "phases"] and _mostly_unaccounted(profile, listings[0]):
        listings[:2] = reversed(listings[:2])
    return listings


def _mostly_unaccounted(profile: Profile, passes: Listing) -> bool:
    top = passes.ranking(passes.metric_for(profile, None))[0]
    return profile.entries.name[passes.entries[top]] == UNACCOUNTED


def drill(profile: Profile, entry: int) -> list[Listing]:
    """Returns the detail tables of a profile entry, such as its callers and its cost by file."""
    if profile.entries.view[entry] == "files":
        return list(_inside_file(profile, entry))
    profile = around(profile, [entry])
    listings = list(_neighbours(profile, entry))
    if len(profile.stacks):
        from ctview.analysis.tables.drill_down_stacks import related_listings  # numpy

        listings += related_listings(profile, entry)
    listings += _by_file(profile, entry)
    if profile.includes and entry in profile.includes.header_rows:
        return [
            replace(listing, title=_BESIDE_GRAPH.get(listing.title, listing.title))
            for listing in listings
        ]
    return listings


def _inside_file(profile: Profile, entry: int) -> Iterator[Listing]:
    units = {number for number, unit in enumerate(profile.units) if unit.row == entry}
    shares = within(profile, units)
    rows = [row for row in positions(shares.right, units) if shares.left[row] != entry]
    whole = profile.entries.costs.total_at(entry)
    return _grouped(profile, [shares.left[row] for row in rows], shares.costs.take(rows), whole)


def _neighbours(profile: Profile, entry: int) -> Iterator[Listing]:
    edges, style = profile.edges, style_of(profile.entries.view[entry])
    for near, far, upwards in ((edges.right, edges.left, True), (edges.left, edges.right, False)):
        rows = positions(near, {entry})
        others = [far[row] for row in rows]
        for listing in _grouped(profile, others, edges.costs.take(rows), profile.total):
            title = style.relation_title(listing.view, upwards=upwards)
            yield replace(listing, title=title or listing.title)


def _by_file(profile: Profile, entry: int) -> Iterator[Listing]:
    if len(profile.views.get("files", ())) < 2:
        return iter(())
    shares, units = profile.shares, profile.units
    found = ((row, units[shares.right[row]].row) for row in positions(shares.left, {entry}))
    files = {row: file for row, file in found if file is not None}
    whole = profile.entries.costs.total_at(entry)
    return _grouped(profile, list(files.values()), shares.costs.take(list(files)), whole)


def _grouped(
    profile: Profile, entries: Sequence[int], costs: Costs, whole: Values
) -> Iterator[Listing]:
    """Groups rows by kind, such as functions or headers, and yields one table for each kind.

    `entries` holds the row ids, and `costs` their costs. If an id occurs several times, its costs
    are summed. `whole` has the costs that count as 100%.
    """
    view_of = profile.entries.view
    places = {entry: place for place, entry in enumerate(dict.fromkeys(entries))}
    sums = costs.summed([places[entry] for entry in entries], len(places))
    for view in in_order({view_of[entry] for entry in places}):
        members = [entry for entry in places if view_of[entry] == view]
        rows = sums.take([places[entry] for entry in members])
        yield Listing(style_of(view).title, view, members, rows, whole)
