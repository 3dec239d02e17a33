"""Polls the CPU, wait and page fault counters of each thread, and adds them to a profile."""

from __future__ import annotations

import random
import time
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from ctview.live.build.pacing import Pace
from ctview.live.counters.thread_clocks import Span, ThreadClocks
from ctview.live.counters.thread_roster import Record, ThreadRows, fill_rows
from ctview.live.procfs import Counts, Stat
from ctview.model.activity import BLOCKED, RUNNABLE, STALLED, Activity, Slices
from ctview.model.builder import ProfileBuilder
from ctview.model.profile import NOTE, Profile, Unit
from ctview.model.slice_log import LogContext
from ctview.model.unplaced import BEFORE_THE_WATCH

if TYPE_CHECKING:
    from ctview.live.perf.sampler import LineSampler

_SHORTEST, _LONGEST = 0.015, 1.0  # seconds between polls
_FIRST_SHARE, _SHARE = 0.02, 0.006  # of a core; a short run needs more frequent polls
_SHORT_RUN = 5.0  # seconds
_MOST_LOST = 0.03  # of a thread's life, which may pass between its last poll and its end
_NO_WAITS = (
    f"{NOTE}This kernel keeps no scheduler statistics (/proc/PID/schedstat), so the time that "
    "threads were blocked or waited for a core is unknown"
)


class Frozen(NamedTuple):
    """A copy, taken at one moment, of the kernel's counters for each thread of a program."""

    records: list[Record]
    counters: dict[str, list[Slices]]
    total: Counter[str]
    time: float


class ThreadWatch:
    """Polls the kernel's CPU, wait and page fault counters for each thread of a program.

    ctview's sampling thread calls `look` for each poll. The constructor takes a `ProfileBuilder`.
    No other code may use that builder during a call to `snapshot`.
    """

    def __init__(self, builder: ProfileBuilder, context: LogContext) -> None:
        self._builder, self._context = builder, context
        self._clocks, self._rows, self._pace = ThreadClocks(context), ThreadRows(builder), Pace()
        self._counted_until = 0.0
        self._baseline: list[Span] = []
        for metric in (STALLED, BLOCKED, RUNNABLE):
            builder.declare(metric, "seconds")
        if not self._clocks.has_waits:
            builder.warn(_NO_WAITS)

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._pace.due

    def pause(self, sampler: LineSampler | None) -> float:
        """Returns the seconds to sleep before the threads' counters are polled again.

        With a `sampler` the time is randomized, because a fixed period could bias the samples.
        """
        if sampler:
            return sampler.drain_period * random.uniform(0.8, 1.2)
        return self._pace.due - time.monotonic()

    def begin(self, processes: Sequence[Stat]) -> None:
        """Reads each thread's initial counters, as the baseline for later polls.

        The stack sampler gets the baseline only at the first poll (`look`). Passing the baseline
        makes the sampler unwind stacks. Doing so here would delay the start of the recorded
        command.
        """
        self._baseline = self._clocks.look(processes)

    def look(
        self, processes: Sequence[Stat], sampler: LineSampler | None, *, up_to_date: bool = False
    ) -> None:
        began = time.monotonic()
        self._pace.begin()
        try:
            spans = self._baseline + self._clocks.look(processes, up_to_date=up_to_date)
            self._baseline = []
            if sampler:
                sampler.look(self._clocks.processes, spans)
        finally:
            now = self._context.now()
            youngest = now - self._clocks.last_birth
            period = _SHORTEST if sampler else min(max(youngest * _MOST_LOST, _SHORTEST), _LONGEST)
            self._pace.end(began, period, _FIRST_SHARE if now < _SHORT_RUN else _SHARE)

    def note_idle(self) -> None:
        self._clocks.note_idle()

    def count_rest(self, whole: Counts) -> None:
        """Adds the cost of unknown threads to the row `(other ended processes)`.

        `whole` holds the exact CPU time and page faults of the process tree. The added cost is
        `whole` minus the costs of the known threads. Call this right after polling the threads with
        `look(..., up_to_date=True)`.
        """
        self._clocks.count_rest(whole)
        self._counted_until = self._context.now()

    @property
    def user_time(self) -> float:
        """About how many CPU seconds the processes have spent outside the kernel."""
        return self._clocks.user_time

    def frozen(self) -> Frozen:
        return Frozen(*self._clocks.frozen(), self._counted_until)

    def snapshot(self, threads: Frozen, unit: Unit, sampler: LineSampler | None) -> Profile:
        """Returns the profile so far, including the table of threads and their costs over time."""
        if self._clocks.has_waits:
            unit.total |= {metric: float(threads.total[metric]) for metric in (BLOCKED, RUNNABLE)}
        self._rows.assign(threads.records)
        activity = Activity(threads.time, [r.thread for r in threads.records], threads.counters)
        activity.origin = self._context.origin
        if sampler:
            unit.total |= sampler.totals
            sampler.add_slices(activity)
        self._builder.set_activity(activity)
        profile = self._builder.snapshot()
        fill_rows(profile, threads.records, self._clocks.metrics)
        names = [profile.entries.name[row] for row in profile.views.get("lines", ())[:2]]
        if names == [BEFORE_THE_WATCH]:  # the program has no debug information
            del profile.views["lines"]
        return profile
