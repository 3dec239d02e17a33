"""Merges the costs of inlined calls into the functions that they were inlined into."""

from __future__ import annotations

from array import array
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from ctview.analysis.relabel_stacks import HIDDEN, relabelled
from ctview.model.arrays import Nodes
from ctview.model.deferred import Some
from ctview.model.profile import Entries, Profile
from ctview.model.stack_sums import Forest

NOTHING_INLINED = (
    "There are no inlined calls to merge into their callers. Only profiles from `ctview record` "
    "and perf.data files say which calls were inlined."
)


def fold_inlined(profile: Profile) -> Profile:
    """Returns the profile with each inlined call's cost counted as self cost of its caller.

    Table rows keep their ids, and source lines keep their costs. A function that is always inlined
    disappears from the tables.
    """
    if not profile.stacks.inlined:
        return profile
    rule = _HideInlinedCalls(profile.entries.copied())
    gone = set(np.setdiff1d(profile.forest.entry, rule.labels(profile.forest)).tolist())
    views = {
        view: array("i", (entry for entry in members if entry not in gone))
        for view, members in profile.views.items()
    }
    kept = {view: members for view, members in views.items() if members}
    return replace(relabelled(profile, rule), views=kept)


@dataclass
class _HideInlinedCalls:
    """A rule for `relabelled` that removes the frames of inlined calls from the call stacks."""

    entries: Entries

    def labels(self, forest: Forest) -> Nodes:
        labels = forest.entry.copy()
        labels[forest.stacks.inlined] = HIDDEN
        return labels

    def origins(self, entries: Collection[int]) -> Some:
        return entries
