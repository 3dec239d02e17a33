"""Hides system and third-party code, and charges its cost to the nearest code of the user's own."""

from __future__ import annotations

from array import array
from collections.abc import Callable
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np

from ctview.analysis.detect_library_code import CODE_VIEWS, LIBRARY, Ownership
from ctview.model.arrays import Nodes, to_floats, to_ints
from ctview.model.costs import Costs, Floats, Links
from ctview.model.profile import Entries, Profile
from ctview.model.stack_sums import Forest, view_codes

HIDDEN = "hidden"


def own_code(profile: Profile) -> Profile:
    """Returns a copy of the profile without library rows, whose cost goes to the user's code.

    Entries keep their ids. Without stacks no caller is known, so the rows are only hidden.
    """
    length = len(profile.entries)
    foreign = np.fromiter(map(Ownership(profile).is_foreign, range(length)), np.bool_, length)
    views = {
        view: [e for e in members if not foreign[e]] for view, members in profile.views.items()
    }
    if len(profile.stacks):
        profile = _recharged(profile, foreign)
        for entry in range(length + 1, len(profile.entries)):
            views.setdefault(profile.entries.view[entry], []).append(entry)
    return replace(profile, views={view: array("i", kept) for view, kept in views.items() if kept})


def _recharged(profile: Profile, foreign: Nodes) -> Profile:
    """Moves the cost of each hidden node to the enclosing row of the same view.

    If there is none, it goes to a new row named for the user's nearest file or function.
    """
    forest, entries = profile.forest, profile.entries.copied()
    relabelled = np.where(foreign[forest.entry], entries.append(HIDDEN, "", None), forest.entry)
    for view in sorted(set(CODE_VIEWS) & forest.codes.keys() - {"lines"}):
        nodes = np.flatnonzero(forest.view == forest.codes[view])
        tops = forest.tops(nodes)
        tops = tops[foreign[forest.entry[tops]]]
        payers, places = np.unique(_payers(profile, foreign, tops), return_inverse=True)
        labels = [_library_label(entries, payer) for payer in payers.tolist()]
        made = {label: entries.append(view, *label) for label in dict.fromkeys(labels)}
        rows = [made[label] for label in labels]
        relabelled[tops] = np.array(rows, np.int32)[places]
    return with_stack_entries(profile, entries, relabelled)


def with_stack_entries(profile: Profile, entries: Entries, labels: Nodes) -> Profile:
    """Returns the profile with another entry at each node of its stacks, and the costs that follow.

    `entries` is a copy of the profile's with any rows added, and is changed.
    """
    forest, stacks = profile.forest, replace(profile.stacks, entry=to_ints(labels))
    in_stacks = np.zeros(len(entries), np.bool_)
    in_stacks[forest.entry] = True
    in_stacks[list(profile.views.get("files", ()))] = False
    shares = _links_where(profile.shares, ~in_stacks[np.asarray(profile.shares.left)])
    shares.extend(Forest(stacks, view_codes(entries.view)).shares())
    entries.costs = _mapped(shares.costs, lambda c: _sums(c, np.asarray(shares.left), len(entries)))
    _keep_savings(profile, entries.costs)
    return replace(profile, entries=entries, stacks=stacks, shares=shares)


def _keep_savings(profile: Profile, costs: Costs) -> None:
    """Copies the figures of the view `includes`, which have no shares to be summed from."""
    rows, before = np.asarray(profile.views.get("includes", ()), np.intp), profile.entries.costs
    np.asarray(costs.count)[rows] = np.asarray(before.count)[rows]
    for metric in before.total.keys() & costs.total.keys():
        np.asarray(costs.total[metric])[rows] = np.asarray(before.total[metric])[rows]


def _payers(profile: Profile, foreign: Nodes, nodes: Nodes) -> Nodes:
    """Returns for each node the nearest entry above it that is the user's, or else its file."""
    forest = profile.forest
    files = np.array([-1 if unit.row is None else unit.row for unit in profile.units])
    codes = [forest.codes[view] for view in CODE_VIEWS if view in forest.codes]
    above = forest.nearest_where(
        nodes, lambda at: np.isin(forest.view[at], codes) & ~foreign[forest.entry[at]]
    )
    return np.where(above < 0, files[forest.unit[nodes]], forest.entry[above])


def _library_label(entries: Entries, payer: int) -> tuple[str, str | None, int]:
    if payer < 0:
        return LIBRARY, None, 0
    is_path = entries.view[payer] in ("files", "headers")
    name = PurePosixPath(entries.name[payer]).name if is_path else entries.name[payer]
    return f"{LIBRARY} {name}", entries.file[payer], entries.line[payer]


def _mapped(costs: Costs, change: Callable[[Floats], Floats]) -> Costs:
    own, total = ({m: change(c) for m, c in side.items()} for side in (costs.own, costs.total))
    return Costs(own, total, change(costs.count))


def _links_where(links: Links, kept: Nodes) -> Links:
    left, right = (to_ints(np.asarray(side)[kept]) for side in (links.left, links.right))
    return Links(left, right, _mapped(links.costs, lambda c: to_floats(np.asarray(c)[kept])))


def _sums(column: Floats, groups: Nodes, length: int) -> Floats:
    values = np.asarray(column)
    given = ~np.isnan(values)
    sums = np.bincount(groups[given], values[given], length)
    return to_floats(np.where(np.bincount(groups[given], minlength=length), sums, np.nan))
