"""Moves costs between a table's rows, by changing which row each stack node counts towards.

This is how inlined calls and library code are merged into their callers.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, cast

import numpy as np

from ctview.model.arrays import Nodes, to_ints
from ctview.model.costs import Costs, Links
from ctview.model.deferred import (
    LONG_VIEWS,
    Details,
    Some,
    deferring,
    details_of,
    forests_of,
)
from ctview.model.profile import Entries, Profile
from ctview.model.stack_sums import Forest, view_codes
from ctview.model.stacks import Stacks, joined_stacks

HIDDEN = -1  # the label of a node whose cost goes to the enclosing row of the same view
_HIDDEN_VIEW = "hidden"


class Relabelling(Protocol):
    """A rule that reassigns the costs of call stack nodes to other table rows.

    The rule gives each node a "label": the id of the row that gets the node's cost. The new row
    must be in the same table as the node's original row. The special label `HIDDEN` passes the cost
    to the node's nearest ancestor in that table.
    """

    entries: Entries  # a copy of the profile's, to which `labels` may append rows

    def labels(self, forest: Forest) -> Nodes:
        """Returns the id of the row that each stack node should count towards, or `HIDDEN`.

        The answer may depend on the node's ancestors.
        """

    def origins(self, entries: Collection[int]) -> Some:
        """Returns the ids of the rows whose costs this rule may move to the rows `entries`.

        The caller then reads only the stacks of the returned rows from disk. A result of None means
        that it must read all the stacks.
        """


def relabelled(profile: Profile, rule: Relabelling) -> Profile:
    """Returns a copy of the profile in which `rule` has moved stack nodes to other table rows.

    The rows' costs are recomputed. If the stacks are on disk, they stay there, and `rule` is
    applied each time they are read.
    """
    entries, details = rule.entries, details_of(profile)
    hidden_row = entries.append(_HIDDEN_VIEW, "", None)
    is_in_stacks, is_on_disk = np.zeros((2, len(entries)), np.bool_)
    for view in LONG_VIEWS if details else ():
        is_on_disk[profile.views.get(view, [])] = True
    sums, shares = Costs(), Links()
    for forest in forests_of(profile):
        is_in_stacks[forest.entry] = True
        labels = rule.labels(forest)
        of_piece = forest.shares(labels)
        sums.add_at(of_piece.left, of_piece.costs, len(entries))
        # The clipping keeps the shares of new rows in memory.
        shares.extend(_links_where(of_piece, ~is_on_disk.take(of_piece.left, mode="clip")))
    is_in_stacks[list(profile.views.get("files", ()))] = False
    without_nodes = np.flatnonzero(~is_in_stacks[:hidden_row]).tolist()
    others = details.shares(None, without_nodes) if details else profile.shares
    others = _links_where(others, ~is_in_stacks[others.left])
    shares.extend(others)

    if details:  # otherwise the one piece above was the whole
        forest = details.outline.forest
        labels = rule.labels(forest)
    stacks = _with_labels(forest, labels, hidden_row)
    sums.add_at(others.left, others.costs, len(entries))
    entries.costs = sums
    _keep_savings(profile, entries.costs)
    result = replace(profile, entries=entries, stacks=stacks, shares=shares)
    if not details:
        return result
    return deferring(result, _RelabelledDetails(result, details, rule, hidden_row, others))


def _with_labels(forest: Forest, labels: Nodes, hidden_row: int) -> Stacks:
    return replace(forest.stacks, entry=to_ints(np.where(labels < 0, hidden_row, labels)))


@dataclass(eq=False)
class _RelabelledDetails:
    """Reads a large profile's call stacks from disk, and reassigns their costs by `rule`."""

    outline: Profile
    original: Details
    rule: Relabelling
    hidden_row: int
    outside_stacks: Links  # the shares of the entries that have no nodes

    def __post_init__(self) -> None:
        self.share_count, self.node_count = self.original.share_count, self.original.node_count

    def shares(self, units: Some, entries: Some, views: Collection[str] = ()) -> Links:
        needed = entries
        if entries is None and units is not None:  # a unit's file is the root of its stacks
            files = {self.outline.units[unit].row for unit in units}
            needed = None if None in files else cast(set[int], files)
        shares = Links()
        for forest in self._original_forests(needed):
            shares.extend(_chosen(forest.shares(self.rule.labels(forest)), units, entries))
        shares.extend(_chosen(self.outside_stacks, units, entries))
        return shares

    def forest(self, entries: Some) -> Forest:
        whole = joined_stacks(self.pieces(entries), self.outline.stacks.metrics)
        return Forest(whole, self._view_codes)

    def pieces(self, entries: Some) -> Iterator[Stacks]:
        for forest in self._original_forests(entries):
            yield _with_labels(forest, self.rule.labels(forest), self.hidden_row)

    def _original_forests(self, entries: Some) -> Iterator[Forest]:
        origins = None if entries is None else self.rule.origins(entries)
        return (Forest(piece, self._view_codes) for piece in self.original.pieces(origins))

    @cached_property
    def _view_codes(self) -> tuple[dict[str, int], Nodes]:
        return view_codes(self.outline.entries.view)


def _chosen(shares: Links, units: Some, entries: Some) -> Links:
    is_wanted = np.ones(len(shares), np.bool_)
    for column, wanted in ((shares.left, entries), (shares.right, units)):
        if wanted is not None:
            is_wanted &= np.isin(column, list(wanted))
    return _links_where(shares, is_wanted)


def _keep_savings(profile: Profile, costs: Costs) -> None:
    """Copies the estimated savings of `#include` lines from `profile` into the new `costs`.

    Unlike other costs, they cannot be recomputed from the stacks.
    """
    rows, before = np.asarray(profile.views.get("includes", ()), np.intp), profile.entries.costs
    np.asarray(costs.count)[rows] = np.asarray(before.count)[rows]
    for metric in before.total.keys() & costs.total.keys():
        np.asarray(costs.total[metric])[rows] = np.asarray(before.total[metric])[rows]


def _links_where(links: Links, is_kept: Nodes) -> Links:
    left, right = (to_ints(np.asarray(side)[is_kept]) for side in (links.left, links.right))
    return Links(left, right, links.costs.take(to_ints(np.flatnonzero(is_kept))))
