"""Limits how often ctview scans and samples a build, so that it does not slow the build down."""

from __future__ import annotations

import os
import random
import time

_SHARE_OF_BUSY_CORE = 0.02
_WITH_A_FREE_CORE = 0.2
_LEAST = 0.04
_MOST = 0.6  # of one core, however many compilers there are


def duty(jobs: int, busy: float) -> float:
    """Returns the fraction of one core that sampling may use.

    `jobs` is the number of running jobs, and `busy` the number of cores that they keep busy.
    """
    # If jobs get less than a core each, then other work or a CPU quota leaves no core free.
    has_free_core = jobs < len(os.sched_getaffinity(0)) and busy > 0.8 * jobs
    return min(
        _MOST, max(_SHARE_OF_BUSY_CORE * busy, _WITH_A_FREE_CORE if has_free_core else _LEAST)
    )


class Pace:
    """Schedules a recurring task so that it uses at most a given fraction of one core.

    `due` is the time at which the task should next run.
    """

    def __init__(self) -> None:
        self.due = 0.0
        self.cost = self._began = self._earliest = 0.0

    def begin(self) -> None:
        """Starts measuring the CPU time of one run of the task."""
        self._began = time.thread_time()

    def end(self, now: float, period: float, share: float) -> None:
        """Ends the measurement of one run of the task, and sets `due` for the next.

        `now` is when this run began. The interval is about `period` seconds, or longer if the task
        would otherwise use more than `share` of a core.
        """
        # One slow run, as when a compiler's symbols are first read, must not cause a long gap.
        cost = min(time.thread_time() - self._began, 4 * self.cost + 0.002)
        self.cost += (cost - self.cost) / 4
        self._earliest = now + self.cost / share
        # Add jitter, as a fixed period could synchronize with something that the compiler repeats.
        self.due = now + max(period, self.cost / share) * random.uniform(0.7, 1.3)

    def hasten(self, moment: float) -> None:
        """Moves the task's next run earlier, to the time `moment`.

        If that would exceed the task's CPU budget, the run moves only as far as the budget allows.
        """
        self.due = min(self.due, max(moment, self._earliest))
