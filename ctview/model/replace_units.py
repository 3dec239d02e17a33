"""Replaces or drops compilations in a large profile, without copying its columns."""

from __future__ import annotations

from array import array
from dataclasses import replace
from typing import Any

import numpy as np

from ctview.model.arrays import Nodes, chunks
from ctview.model.costs import Costs, Floats, Links, unknowns
from ctview.model.profile import Profile, Unit


def with_units(profile: Profile, changed: dict[int, Unit], gone: set[int]) -> Profile:
    """Returns the profile with some compilations or build jobs ("units") replaced or dropped.

    `changed` maps a unit's id to its replacement, and `gone` has the ids to drop. The table `files`
    is updated to match. The columns are changed in place, so `profile` is unusable afterwards.

    Each id in `gone` must also be a key of `changed`. A dropped unit must not be in the include
    graph, and all of its costs must be in its own row of `files`.
    """
    units = [changed.get(n, unit) for n, unit in enumerate(profile.units) if n not in gone]
    touched = {row for n in changed if (row := profile.units[n].row) is not None}
    is_touched = np.zeros(len(profile.entries), np.bool_)
    is_touched[list(touched)] = True
    fresh = Links()
    for number, unit in enumerate(units):
        if unit.row in touched:
            fresh.append(unit.row, number, unit.total, unit.total, None)
    costs = _patched(profile.entries.costs, is_touched, fresh)

    renumbered = np.cumsum([n not in gone for n in range(len(profile.units))]) - 1
    for column in (profile.shares.right, profile.stacks.unit):
        _renumber(np.asarray(column), renumbered)
    _exchange(profile.shares, ~is_touched[np.asarray(profile.shares.left)], fresh)

    unused = touched.difference(fresh.left)
    files = array("i", (row for row in profile.views["files"] if row not in unused))
    entries = replace(profile.entries, costs=costs)
    for graph_unit in profile.includes.units if profile.includes else ():
        graph_unit.unit = int(renumbered[graph_unit.unit])
    return replace(profile, units=units, entries=entries, views=profile.views | {"files": files})


def _patched(costs: Costs, is_touched: Nodes, fresh: Links) -> Costs:
    """Returns a copy of `costs` in which the rows in the mask `is_touched` are recomputed.

    Each becomes the sum of the costs that `fresh` lists for that row.
    """
    rows, groups = np.unique(np.asarray(fresh.left), return_inverse=True)
    sums = fresh.costs.summed(groups.tolist(), len(rows))

    def patched(columns: dict[str, Floats], added: dict[str, Floats]) -> dict[str, Floats]:
        result = {metric: unknowns(len(is_touched)) for metric in added}
        result |= {metric: column[:] for metric, column in columns.items()}
        for metric, column in result.items():
            np.asarray(column)[is_touched] = np.nan
            np.asarray(column)[rows] = added.get(metric, np.nan)
        return result

    return Costs(patched(costs.own, sums.own), patched(costs.total, sums.total), costs.count)


def _exchange(links: Links, stays: Nodes, added: Links) -> None:
    """Removes some rows from `links`, and appends the rows of `added`, in place.

    The mask `stays` selects the rows to keep. If a metric's self and total columns share one array,
    that array stays shared.
    """
    own, total = links.costs.own, links.costs.total
    twins = [metric for metric in own | added.costs.own if own.get(metric) is total.get(metric)]
    for metric in twins:
        total.pop(metric, None)
        added.costs.total.pop(metric, None)  # a unit's row has the same self and total
    columns: list[array[Any]] = [links.left, links.right, links.costs.count]
    for column in (*columns, *own.values(), *total.values()):
        _keep(column, stays)
    links.extend(added)
    total.update({metric: own[metric] for metric in twins})


def _keep(column: array[Any], stays: Nodes) -> None:
    values, length = np.asarray(column), 0
    for chunk in chunks(len(values)):
        kept = values[chunk][stays[chunk]]
        values[length : length + len(kept)] = kept
        length += len(kept)
    del values  # an array cannot shrink while it is viewed
    del column[length:]


def _renumber(values: Nodes, numbers: Nodes) -> None:
    for chunk in chunks(len(values)):
        values[chunk] = numbers[values[chunk]]
