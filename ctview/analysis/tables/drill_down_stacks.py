"""Builds a row's detail tables, such as callers and callees, from complete call stacks."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ctview.analysis.tables.listing import Listing
from ctview.analysis.tables.views import Relation, style_of
from ctview.model.arrays import Nodes
from ctview.model.deferred import outline_of
from ctview.model.profile import Profile
from ctview.model.stack_sums import Forest


def related_listings(profile: Profile, entry: int) -> Iterator[Listing]:
    """Yields a row's non-empty detail tables, such as its callers, computed from the stacks."""
    forest, view = profile.forest, profile.entries.view[entry]
    nodes = np.flatnonzero(forest.entry == entry)
    if not len(nodes):
        return
    below = forest.below(nodes)
    for relation in style_of(view).relations:
        if relation.view in forest.codes:
            if relation.upwards:
                listing = _above(profile, forest, nodes, relation)
            else:
                listing = _beneath(profile, forest, below, entry, relation)
            if len(listing):
                yield listing


def direct_includes(profile: Profile, entry: int, metric: str) -> dict[int, float]:
    """Returns {header's row id: total cost} for the headers that a file includes directly.

    `entry` is the row id of the including source file or header. A header's total cost covers its
    nested headers too.
    """
    forest = outline_of(profile).forest
    if "headers" not in forest.codes or profile.entries.view[entry] not in ("files", "headers"):
        return {}
    below = forest.below(np.flatnonzero(forest.entry == entry))
    nodes = below[(forest.view[below] == forest.codes["headers"]) & (forest.entry[below] != entry)]
    nodes = forest.tops(nodes)
    headers, costs = forest.summed(nodes, forest.entry[nodes], {})
    return dict(zip(headers.tolist(), costs.total[metric], strict=True))


def _above(profile: Profile, forest: Forest, nodes: Nodes, relation: Relation) -> Listing:
    """Returns a table that splits a row's cost by ancestor, such as a function's cost by caller.

    `nodes` are the row's occurrences in the stacks. `relation.view` names the kind of ancestor,
    such as `functions`. Each node's cost goes to its nearest ancestor of that kind.
    """
    ancestors = forest.nearest(nodes, relation.view)
    found = ancestors >= 0
    entries, costs = forest.summed(nodes[found], forest.entry[ancestors[found]], {})
    return Listing(relation.title, relation.view, entries.tolist(), costs, profile.total)


def _beneath(
    profile: Profile, forest: Forest, below: Nodes, entry: int, relation: Relation
) -> Listing:
    """Returns a table of what is directly below the row `entry` in the stacks, such as callees.

    `below` holds the candidate stack nodes. `relation.view` names the kind of node to list, such as
    `lines`. A node is directly below a function if no other function lies between the two. The same
    rule applies to headers and other kinds of row.
    """
    view = profile.entries.view[entry]
    nodes = below[forest.view[below] == forest.codes[relation.view]]
    owners = forest.nearest(nodes, view)
    mine = (owners >= 0) & (forest.entry[owners] == entry)
    own = {} if relation.view == view else forest.own(nodes)
    own = {metric: costs[mine] for metric, costs in own.items()}
    entries, costs = forest.summed(nodes[mine], forest.entry[nodes[mine]], own)
    return Listing(relation.title, relation.view, entries.tolist(), costs, profile.total)
