"""Ties a large profile without a second copy of its columns."""

from __future__ import annotations

from array import array
from dataclasses import replace
from typing import Any

import numpy as np

from ctview.load.tie import tie
from ctview.model.costs import Links
from ctview.model.forest import Nodes, to_ints
from ctview.model.profile import Profile
from ctview.model.stacks import Stacks

_STEP = 1 << 16


def tie_in_place(profile: Profile) -> Profile:
    """What `tie` gives. `profile` must come from `merge`, and is used up.

    Tying changes only the units and their own rows, so it is shown no more than those, and one
    stack node for each unit, which comes back with that unit's new number.
    """
    shares, numbers = profile.shares, to_ints(np.arange(len(profile.units)))
    is_units_row = np.zeros(len(profile.entries), np.bool_)
    is_units_row[[unit.row for unit in profile.units if unit.row is not None]] = True
    is_shown = is_units_row[np.asarray(shares.left)]
    rows = np.flatnonzero(is_shown)
    sides = (to_ints(np.asarray(side)[rows]) for side in (shares.left, shares.right))
    shown = Links(next(sides), next(sides), shares.costs.take(rows.tolist()))
    outline = replace(profile, shares=shown, stacks=Stacks(unit=numbers))
    tied = tie(outline)
    if tied is outline:
        return profile
    for units in (shares.right, profile.stacks.unit):
        _renumber(np.asarray(units), np.asarray(tied.stacks.unit))
    _exchange(shares, ~is_shown, tied.shares)
    return replace(tied, shares=shares, stacks=profile.stacks)


def _exchange(links: Links, stays: Nodes, added: Links) -> None:
    """Drops some rows and adds others. One column goes on serving as self and total if it can."""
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
    for start in range(0, len(values), _STEP):
        kept = values[start : start + _STEP][stays[start : start + _STEP]]
        values[length : length + len(kept)] = kept
        length += len(kept)
    del values  # an array cannot shrink while it is viewed
    del column[length:]


def _renumber(values: Nodes, numbers: Nodes) -> None:
    for start in range(0, len(values), _STEP):
        values[start : start + _STEP] = numbers[values[start : start + _STEP]]
