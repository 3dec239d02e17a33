"""Decides how often to look at a build, so that looking does not slow it."""

from __future__ import annotations

import os
import random
import time

_SHARE_OF_BUSY_CORE = 0.02
_WITH_A_FREE_CORE = 0.2
_LEAST = 0.04
_MOST = 0.6  # of one core, however many compilers there are


def duty(jobs: int, busy: float) -> float:
    """Returns the share of a core that sampling may take while jobs keep `busy` cores busy."""
    # Jobs that get less than a core each show that other work, or a quota, leaves none free.
    has_free_core = jobs < len(os.sched_getaffinity(0)) and busy > 0.8 * jobs
    return min(
        _MOST, max(_SHARE_OF_BUSY_CORE * busy, _WITH_A_FREE_CORE if has_free_core else _LEAST)
    )


class Pace:
    """Spaces out a recurring piece of work by what it has been costing."""

    def __init__(self) -> None:
        self.due = 0.0
        self.cost = self._began = self._earliest = 0.0

    def begin(self) -> None:
        """Starts to measure a turn."""
        self._began = time.thread_time()

    def end(self, now: float, period: float, share: float) -> None:
        """Plans the next turn. `now` is when this one began, and `share` its part of a core."""
        # One slow turn, as when a compiler's symbols are first read, must not cause a long gap.
        cost = min(time.thread_time() - self._began, 4 * self.cost + 0.002)
        self.cost += (cost - self.cost) / 4
        self._earliest = now + self.cost / share
        # A steady beat could fall into step with something that the compiler repeats.
        self.due = now + max(period, self.cost / share) * random.uniform(0.7, 1.3)

    def hasten(self, moment: float) -> None:
        """Brings the next turn forward to this moment, as far as its share allows."""
        self.due = min(self.due, max(moment, self._earliest))
