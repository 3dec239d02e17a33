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

NOTHING_INLINED = "This profile marks no call as inlined. A recording and a perf.data file do."


def fold_inlined(profile: Profile) -> Profile:
    """Returns the profile with each inlined call's cost counted as self cost of its caller.

    Entries keep their ids, and lines keep their costs. A function that is always inlined has no
    row.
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
    """A `Relabelling` that removes the frames of inlined calls from the stacks."""

    entries: Entries

    def labels(self, forest: Forest) -> Nodes:
        labels = forest.entry.copy()
        labels[forest.stacks.inlined] = HIDDEN
        return labels

    def origins(self, entries: Collection[int]) -> Some:
        return entries
