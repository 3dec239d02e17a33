"""Folds inlined calls into the functions whose machine code holds them."""

from __future__ import annotations

from array import array
from dataclasses import replace

import numpy as np

from ctview.analysis.hide_library_code import HIDDEN, with_stack_entries
from ctview.model.profile import Profile

NOTHING_INLINED = "This profile marks no call as inlined. A recording and a perf.data file do."


def fold_inlined(profile: Profile) -> Profile:
    """Returns the profile with the cost of each inlined call as self cost of its function.

    Entries keep their ids, and lines their costs. A function that is only ever inlined has no row.
    """
    if not profile.stacks.inlined:
        return profile
    entries, nodes = profile.entries.copied(), np.asarray(profile.stacks.inlined)
    labels = profile.forest.entry.copy()
    labels[nodes] = entries.append(HIDDEN, "", None)
    gone = set(np.setdiff1d(profile.forest.entry[nodes], labels).tolist())
    views = {
        view: array("i", (entry for entry in members if entry not in gone))
        for view, members in profile.views.items()
    }
    kept = {view: members for view, members in views.items() if members}
    return replace(with_stack_entries(profile, entries, labels), views=kept)
