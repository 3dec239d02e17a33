"""Samples page faults, CPU time, waits and memory, and attributes them to functions and lines."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from ctview.live.counters.thread_clocks import Span
from ctview.live.pause.running import RunningThreads
from ctview.live.pause.watched_processes import WatchedProcesses
from ctview.live.perf.code_files import CodeFiles
from ctview.live.perf.collector import Collector
from ctview.live.perf.reconcile import Method, Reconciler
from ctview.live.perf.rows import stacks_in
from ctview.live.perf.system_call import PerfUnavailable
from ctview.live.perf.tally import Faults, Tally
from ctview.live.processors import HOST
from ctview.live.procfs import Stat
from ctview.live.resident.tracker import ResidentTracker
from ctview.live.waits.sampler import WaitSampler
from ctview.model.activity import Activity
from ctview.model.builder import ProfileBuilder
from ctview.model.facts import FILE_ACCESS
from ctview.model.slice_log import LogContext

__all__ = ["LineSampler", "PerfUnavailable"]

_UNCROWDED = 5.0  # seconds with room in the ring buffers, after which they are read half as often


class _Batch(NamedTuple):
    tally: Tally
    counted: Mapping[str, float]
    exact: dict[str, float]
    gaps: list[str]
    warnings: list[str]
    is_last: bool
    named: threading.Event


class LineSampler:
    """Samples running processes, and attributes their costs to functions and source lines.

    Any thread may call the methods. Samples reach the profile builder only when `settle` is called.
    """

    def __init__(
        self, builder: ProfileBuilder, unit: int, context: LogContext | None = None
    ) -> None:
        context, files = context or LogContext(), CodeFiles()
        self._builder, self._unit = builder, unit
        self._collector = Collector(files, context)
        self._reconciler = Reconciler(builder, unit, context)
        self._family, self._waits = WatchedProcesses(files), WaitSampler(context)
        self._resident = ResidentTracker(context)
        self._running: RunningThreads | None = None
        self._method = Method.PAUSES  # until perf events are open
        self._collecting, self._settling = threading.Lock(), threading.Lock()
        self._closed = False
        self._batch: _Batch | None = None  # it waits for its names

    def follow(self, pid: int) -> None:
        """Starts sampling a process with perf events, including its future threads and children.

        Skips any thread that has exited or is already being sampled. Raises `PerfUnavailable` if
        the kernel refuses. However, if ctview is already sampling another process, a refusal only
        adds a warning.
        """
        with self._collecting:
            if not self._closed:
                self._collector.follow(pid)
                self._collector.drain()
                self._method = (
                    Method.ALL_EVENTS if self._collector.opened.in_kernel else Method.USER_EVENTS
                )

    @property
    def drain_period(self) -> float:
        """The seconds to wait before reading the perf ring buffers again with `drain`.

        A very large stack frame does not fit in a sample's copy of the stack. ctview must then read
        the frame from the running thread, before the function returns. The wait is shorter if such
        a read recently came too late.
        """
        now = time.monotonic()
        if now < self._collector.samples.came_late_at + 0.2:
            return 0.004
        return 0.025 if self._running or now < self._collector.crowded_at + _UNCROWDED else 0.05

    @property
    def could_pause(self) -> bool:
        """Whether sampling with ptrace is possible, and would cover time that perf misses."""
        is_missing_time = not self._running and self._method is not Method.ALL_EVENTS
        return is_missing_time and HOST.stopped_thread is not None

    def allow_pauses(self) -> None:
        """Allows threads to be paused briefly with ptrace, to sample time that perf events miss."""
        if self.could_pause:
            self._running = RunningThreads(calls_only=self._method is Method.USER_EVENTS)

    def expect_earlier_memory(self, processes: Iterable[Stat]) -> None:
        """Marks processes that ran before ctview began to watch them.

        The memory that they already had is then shown in the row `(before the watch)`.
        """
        self._resident.expect_earlier_memory(processes)

    def look(self, processes: Sequence[Stat], spans: Iterable[Span]) -> None:
        """Samples the stacks of blocked threads, and chooses which processes to sample with ptrace.

        Call this after each poll of /proc. `spans` says how long each thread has waited since the
        previous poll.
        """
        with self._collecting:
            if not self._closed:
                samples = self._collector.samples
                self._family.update(processes)
                if self._running:
                    self._running.choose(self._family)
                self._waits.count(spans, self._family.members, samples.running_at, samples.tally)

    def is_idle(self, processes: Iterable[Stat]) -> bool:
        """Returns whether no process has run since the last call of `look`.

        If so, the elapsed time is counted as waiting. While this returns True, the caller can skip
        `look` and `drain`.
        """
        with self._collecting:
            collector = self._collector
            # Only `drain` ends the thinning.
            is_thinning = self._method is not Method.PAUSES and not collector.opened.complete
            if self._closed or is_thinning or not self._waits.may_be_idle:
                return False
            if self._resident.is_behind:
                return False
            pids = {*self._family.members, *collector.pids, *(stat.pid for stat in processes)}
            if is_idle := self._waits.count_again(pids, collector.samples.tally):
                self._resident.note_idle()
            return is_idle

    def drain(self) -> None:
        """Reads the pending samples from the perf ring buffers, and counts them by stack."""
        with self._collecting:
            if not self._closed:
                self._collector.drain()
                if self._method is not Method.PAUSES:
                    self._step_resident(self._resident.step)
            self._unwind_pauses()

    def _step_resident(self, step: Callable[[list[Stat], Faults, Tally], None]) -> None:
        samples = self._collector.samples
        processes = [member.stat for member in self._family.members.values()]
        step(processes, samples.faults, samples.tally)

    def _unwind_pauses(self) -> None:
        if self._running:
            self._running.unwind(self._collector.samples.tally, self._collector.samples.running_at)

    def settle(self, exact: Mapping[str, float], patience: float | None = None) -> bool:
        """Symbolizes the new stacks, and writes their costs into the profile builder.

        `exact` has the kernel's totals of `minor_faults`, `major_faults` and `cpu` since sampling
        began. Returns True once the costs are written.

        Reading debug information can take many seconds. This method waits up to `patience` seconds,
        and then returns False. The reading continues in the background.
        """
        with self._settling:
            if self._batch and not self._write(self._batch, patience):
                return False
            return self._write(self._next_batch(exact), patience)

    @property
    def is_symbolizing(self) -> bool:
        return self._batch is not None

    def _next_batch(self, exact: Mapping[str, float]) -> _Batch:
        collector = self._collector
        is_last, counted = self._closed, collector.opened.counts()
        self.drain()  # so that all that was counted has been seen
        with self._collecting:
            tally = collector.samples.take()
            if accesses := collector.samples.file_accesses.fact():
                self._builder.unit(self._unit).facts[FILE_ACCESS] = accesses
            if self._running:
                self._running.count(tally)
            gaps = list(collector.warnings)
            warnings = [*gaps, *(self._running.warnings if self._running else ())]
            warnings += [*self._waits.warnings, *self._resident.warnings.copy()]
        naming = self._reconciler.rows.namer.look_up(stacks_in(tally))
        return _Batch(tally, counted, dict(exact), gaps, warnings, is_last, naming)

    def _write(self, batch: _Batch, patience: float | None) -> bool:
        if not batch.named.wait(patience):
            self._batch = batch
            return False
        self._batch = None
        for warning in batch.warnings:
            self._builder.warn(warning)
        self._reconciler.write(
            batch.tally,
            batch.counted,
            batch.exact,
            has_gaps=bool(batch.gaps),
            is_last=batch.is_last,
            method=self._method,
            may_pause=self._running is not None,
        )
        return True

    @property
    def totals(self) -> dict[str, float]:
        """The total of each metric for which the kernel has no counter, such as `waiting`."""
        return dict(self._reconciler.totals)

    def add_slices(self, activity: Activity) -> None:
        """Stores in `activity` when, and in which thread, each sampled cost arose.

        This covers the samples that `settle` has written to the profile so far.
        """
        rows = self._reconciler.rows
        activity.stacks, activity.rows = rows.stack_log.pieces(), rows.mapping_log.pieces()

    def close(self, *, read_rest: bool = True) -> None:
        """Stops sampling and closes the perf events. `settle` can still be called afterwards.

        Without `read_rest`, the samples that are still in the ring buffers are discarded.
        """
        with self._collecting:
            if not self._closed:
                if self._running:
                    self._running.close()
                    self._unwind_pauses()
                (self._collector if read_rest else self._collector.opened).close()
                self._closed = True
                self._waits.close(self._collector.samples.tally)
                if read_rest and self._method is not Method.PAUSES:
                    self._step_resident(self._resident.close)
