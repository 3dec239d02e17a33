"""Divides a watched program's costs by thread, for the findings about threads."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ctview.analysis.thread_choice import ThreadChoice
from ctview.model.activity import BLOCKED, WAITS, Activity, Focus
from ctview.model.arrays import Nodes
from ctview.model.profile import Profile
from ctview.model.slice_sums import joined
from ctview.model.wait_causes import Cause, cause_of


class ThreadCosts:
    """Gives arrays with one value for each of `threads`."""

    def __init__(self, profile: Profile, activity: Activity) -> None:
        self.profile, self.threads, self._activity = profile, activity.threads, activity
        self._samples: dict[str, tuple[Nodes, Nodes, Nodes]] = {}

    def exact(self, metric: str) -> Nodes:
        """Returns each thread's total of a metric that the kernel counts."""
        costs = self.profile.entries.costs.own.get(metric)
        rows = (thread.row for thread in self.threads)
        values = [costs[row] if costs and row is not None else 0.0 for row in rows]
        totals: Nodes = np.nan_to_num(np.array(values))
        return totals

    def sampled(self, metric: str, is_wanted: Nodes) -> Nodes:
        """Returns each thread's cost at some nodes. `is_wanted` has a value for each node."""
        nodes, owners, values = self.samples(metric)
        return np.bincount(owners, values * is_wanted[nodes], len(self.threads))

    def samples(self, metric: str) -> tuple[Nodes, Nodes, Nodes]:
        """Returns the node, the thread and the value of each slice of a metric."""
        if metric not in self._samples:
            rows = joined(self._activity.stacks.get(metric, []))
            nodes = np.asarray(self._activity.nodes)[rows.key]
            self._samples[metric] = nodes, self._choice.owners(rows), rows.value
        return self._samples[metric]

    def waits(self, cause: Cause) -> list[int]:
        """Returns the rows of `waits` that have a cause."""
        names = self.profile.entries.name
        return [row for row in self.profile.views.get(WAITS, ()) if cause_of(names[row]) is cause]

    @cached_property
    def waiting_for_locks(self) -> Nodes:
        if not (locks := self.waits(Cause.LOCK)):
            return np.zeros(len(self.threads))
        return self.sampled(BLOCKED, np.isin(self.profile.forest.entry, locks))

    @cached_property
    def _choice(self) -> ThreadChoice:
        return ThreadChoice(self.threads, Focus())
