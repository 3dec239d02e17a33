"""Reads the kernel's exact CPU clocks and page fault counters for each thread of some processes.

The kernel counts a thread's time on a core and in the run queue. The rest of the thread's lifetime
is blocked time. Only threads that have run since the previous poll are read in full.
"""

from __future__ import annotations

import os
import re
import threading
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from ctview.live import procfs
from ctview.live.counters.thread_roster import OTHER_THREADS, Record, Roster
from ctview.live.procfs import NOTHING, Counts, Stat
from ctview.model.activity import BLOCKED, COUNTED, RUNNABLE, Slices
from ctview.model.slice_log import LogContext

_NAME_AND_STATE = re.compile(rb"Name:\t(.*)\n(?:.*\n)?State:\t(.)")
_MAX_PENDING_QUEUE_TIME = 0.05  # seconds in the run queue that the kernel may not have added yet
_CLOCK_SKEW = 0.005  # CPU seconds by which a process's clock may be ahead of its threads' clocks
_SECONDS_WITHOUT_BRIEF_THREADS = 0.2
_POLLS_AFTER_NEW_PID = 3  # a new id is taken a moment before /proc lists it


class _Reading(NamedTuple):
    cpu: float = 0.0
    queued: float = 0.0
    timeslices: int = 0  # how often it got a core


@dataclass(eq=False)
class WatchedThread:
    """The counters and scheduler state of a running thread at the last poll of /proc."""

    pid: int
    tid: int
    record: Record
    counted_until: float
    reading: _Reading = field(default_factory=_Reading)
    faults: Counts = NOTHING
    state: str = "R"
    switches: tuple[int, int] = (0, 0)  # by blocking, and by preemption
    # Elapsed seconds that are neither CPU time nor run queue time, and are not yet counted as
    # blocked. Negative if run queue time, which the kernel adds late, was counted as blocked.
    unexplained: float = 0.0
    has_ended: bool = False


class Span(NamedTuple):
    """How long a thread was blocked, and how long it queued for a core, between two /proc polls."""

    thread: WatchedThread
    start: float
    end: float
    blocked: float
    runnable: float = 0.0
    has_run: bool = False
    was_woken: bool = False
    was_preempted: bool = False


@dataclass(eq=False)
class _Process:
    stat: Stat
    others: Record  # for its threads that exited before they could be read
    polled_at: float
    counted: Counts  # how much of its own counters is in its threads' records
    clock: float = -1.0
    had_brief_threads: float = -inf  # when it last had CPU time that no known thread had used
    threads: dict[int, WatchedThread] = field(default_factory=dict)


class ThreadClocks:
    """Measures the CPU, blocked and run queue time of each thread in some processes.

    Children of those processes are included. Only one thread at a time may call `look`.
    """

    def __init__(self, context: LogContext) -> None:
        self._context, self._roster, self._lock = context, Roster(context), threading.Lock()
        self._processes: dict[int, _Process] = {}
        self._gone: set[tuple[int, int]] = set()
        self._began: int | None = None  # in ticks since boot, once there is a baseline
        self._last_id, self._polls_for_new_pids = b"", 0
        self._spans: list[Span] = []
        self._rest_until = 0.0
        self.user_time = 0.0  # CPU seconds outside the kernel, by the scheduler's ticks
        self.last_birth = 0.0  # of a thread or process
        # Without the scheduler's statistics, blocked time cannot be told from time in the queue.
        self.has_waits = _reading("/proc/thread-self").timeslices > 0
        self.metrics = [
            metric for metric in COUNTED if self.has_waits or metric not in (BLOCKED, RUNNABLE)
        ]

    @property
    def processes(self) -> list[Stat]:
        return [process.stat for process in self._processes.values()]

    def look(self, processes: Iterable[Stat], *, up_to_date: bool = False) -> list[Span]:
        """Polls /proc for the threads of these processes and of their child processes.

        Returns how long each thread has waited since the last poll. The first call sets the
        baseline. If a thread is still blocked, its wait is normally reported only after the thread
        runs again. With `up_to_date`, the wait so far is reported now.
        """
        with self._lock:
            self._check_for_new_pids()
            ids = {(stat.pid, stat.started) for stat in processes}
            self._gone &= ids
            pids = [*self._processes, *(pid for pid, _ in sorted(ids - self._gone))]
            seen = {os.getpid()}
            for pid in pids:
                if pid not in seen:
                    seen.add(pid)
                    pids += self._poll_process(pid)
            for process in self._processes.values() if up_to_date else ():
                for thread in process.threads.values():
                    self._count_blocked_time(thread, process.polled_at)
            self._began = self._began or procfs.ticks_since_boot()
            spans, self._spans = self._spans, []
            return spans

    def note_idle(self) -> None:
        """Records that no watched process has run since the last poll, without reading /proc."""
        now = self._context.now()
        for process in self._processes.values():
            process.polled_at = now

    def count_rest(self, whole: Counts) -> None:
        """Adds any unattributed CPU time and page faults to the row `(other ended processes)`.

        That row is in the profile's table of threads. The amount is `whole` minus the costs that
        are already counted. `whole` holds the exact totals of the process tree, including children
        that exited before ctview saw them.
        """
        with self._lock:
            roster, now = self._roster, self._context.now()
            rest = {metric: cost - roster.total[metric] for metric, cost in _costs(whole).items()}
            roster.charge(roster.other_processes, self._rest_until, now, rest)
            self._rest_until = now

    def frozen(self) -> tuple[list[Record], dict[str, list[Slices]], Counter[str]]:
        """Returns a snapshot of the threads' costs. Safe to call from any thread.

        The tuple holds:
        - a `Record` for each thread, with that thread's totals;
        - for each metric, the threads' costs in each time interval;
        - for each metric, the total over all threads.
        """
        with self._lock:
            return *self._roster.frozen(self._context.now()), self._roster.total.copy()

    def _check_for_new_pids(self) -> None:
        last_id = (procfs.read("/proc/loadavg") or b"").rpartition(b" ")[2]
        if last_id != self._last_id:
            self._last_id, self._polls_for_new_pids = last_id, _POLLS_AFTER_NEW_PID
        elif self._polls_for_new_pids:
            self._polls_for_new_pids -= 1

    def _poll_process(self, pid: int) -> list[int]:
        """Updates the counters of one process. Returns child pids for the caller to poll next."""
        process, now = self._processes.get(pid), self._context.now()
        try:
            clock = procfs.cpu_time(pid)
        except OSError:
            clock = 0.0
        if process and clock == process.clock:
            process.polled_at = now
            return []
        stat = procfs.stat(pid)
        if process and not (stat and stat.started == process.stat.started):
            self._end_process(process)
            return []
        if stat is None or (stat.has_ended and not process):
            return []
        stat = stat._replace(own=stat.own._replace(cpu=clock or stat.own.cpu))
        is_new = process is None
        process = process or self._begin_process(stat, now)
        children = self._read_threads(process, stat, is_new=is_new)
        process.clock, process.polled_at = clock, now
        if stat.has_ended:
            self._end_process(process)
        return children

    def _is_older_than_watch(self, stat: Stat) -> bool:
        return self._began is None or stat.started < self._began

    def _begin_process(self, stat: Stat, now: float) -> _Process:
        is_old = self._is_older_than_watch(stat)
        start = now if is_old else self._start_time(stat, 0.0)
        others = self._roster.add(stat.pid, 0, OTHER_THREADS, stat.command, start)
        self._processes[stat.pid] = _Process(stat, others, start, stat.own if is_old else NOTHING)
        return self._processes[stat.pid]

    def _end_process(self, process: _Process) -> None:
        for thread in process.threads.values():
            self._end_thread(thread, process.polled_at)
        self._roster.end(process.others, process.polled_at)
        # the parent's count will include this time once it reaps the child
        if process.stat.parent in self._processes:
            self.user_time -= process.stat.user
        self._gone.add((process.stat.pid, process.stat.started))
        del self._processes[process.stat.pid]

    def _end_thread(self, thread: WatchedThread, last_seen: float) -> None:
        if not thread.has_ended:
            self._count_blocked_time(thread, last_seen)
            thread.has_ended = True
            self._roster.end(thread.record, max(last_seen, thread.counted_until))
            self._spans.append(Span(thread, last_seen, last_seen, 0.0))

    def _start_time(self, stat: Stat, earliest: float) -> float:
        age = time.clock_gettime(time.CLOCK_BOOTTIME) - (stat.started + 0.5) / procfs.TICKS
        now = self.last_birth = self._context.now()
        return min(max(now - age, earliest), now)

    def _read_threads(self, process: _Process, stat: Stat, *, is_new: bool) -> list[int]:
        before, process.stat = process.stat, stat
        if not (is_new and self._is_older_than_watch(stat)):
            self.user_time += stat.user - (0 if is_new else before.user)
        has_faulted = is_new or before.own[:2] != stat.own[:2]
        has_births = self._polls_for_new_pids > 0 or stat.threads != len(process.threads)
        if stat.command != before.command:
            for record in (process.others, *(thread.record for thread in process.threads.values())):
                record.thread.process = stat.command
        leader = process.threads.get(stat.pid)
        if (
            leader
            and not leader.has_ended
            and stat.stack not in (0, before.stack)
            and len(process.threads) > 1
        ):
            # The thread that calls exec takes over the first one's id, with its own counters.
            self._take_baseline(leader, procfs.stat(stat.pid, stat.pid) or stat)
        for tid in procfs.thread_ids(stat) if has_births else ():
            if tid not in process.threads:
                self._begin_thread(process, tid, is_new and self._is_older_than_watch(stat))
        children: list[int] = []
        vanished: list[WatchedThread] = []
        for thread in list(process.threads.values()):
            folder = f"/proc/{stat.pid}/task/{thread.tid}"
            text = procfs.read(f"{folder}/schedstat" if self.has_waits else f"{folder}/stat")
            if text is None:
                del process.threads[thread.tid]
                if not thread.has_ended:
                    vanished.append(thread)
            elif not thread.has_ended:
                reading = _parse_schedstat(text) if self.has_waits else _reading_from_ticks(text)
                has_run = reading != thread.reading or not self.has_waits
                if has_run:
                    self._count_run(process, thread, reading, has_faulted=has_faulted)
                if is_new or (has_run and has_births):
                    children += map(int, (procfs.read(f"{folder}/children") or b"").split())
        self._count_exited_threads(process, vanished)
        return children

    def _begin_thread(self, process: _Process, tid: int, is_baseline: bool) -> None:
        pid = process.stat.pid
        if not (stat := procfs.stat(pid, tid)):
            return
        start = self._context.now() if is_baseline else self._start_time(stat, process.polled_at)
        record = self._roster.add(pid, tid, stat.command, process.stat.command, start)
        thread = process.threads[tid] = WatchedThread(pid, tid, record, start)
        if is_baseline:
            self._take_baseline(thread, stat)

    def _take_baseline(self, thread: WatchedThread, stat: Stat) -> None:
        """Stores a thread's current counters as its baseline, so that only later work counts."""
        folder, now = f"/proc/{thread.pid}/task/{thread.tid}", self._context.now()
        self._count_blocked_time(thread, now)
        thread.reading = _reading(folder) if self.has_waits else _Reading(stat.own.cpu)
        thread.faults, thread.state, thread.counted_until = stat.own, stat.state, now
        thread.switches = _context_switches(procfs.read(f"{folder}/status") or b"")
        self._spans.append(Span(thread, now, now, 0.0, has_run=True))
        if stat.state == "Z":
            self._end_thread(thread, now)

    def _count_blocked_time(self, thread: WatchedThread, until: float) -> None:
        """Counts the time up to `until` as blocked, if the thread was blocked at its last poll."""
        start = thread.counted_until
        if thread.state != "R" and until > start and self.has_waits and not thread.has_ended:
            thread.unexplained += until - start
            blocked = max(thread.unexplained, 0.0)
            thread.counted_until, thread.unexplained = until, thread.unexplained - blocked
            self._roster.charge(thread.record, start, until, {BLOCKED: blocked})
            self._spans.append(Span(thread, start, until, blocked))

    def _count_run(
        self, process: _Process, thread: WatchedThread, reading: _Reading, *, has_faulted: bool
    ) -> None:
        now = self._context.now()
        self._count_blocked_time(thread, process.polled_at)
        before, start, was_blocked = thread.reading, thread.counted_until, thread.state != "R"
        status = procfs.read(f"/proc/{thread.pid}/task/{thread.tid}/status") or b""
        switches = thread.switches
        if match := _NAME_AND_STATE.match(status):
            thread.record.thread.name = match[1].decode(errors="replace")
            thread.state, switches = match[2].decode(), _context_switches(status)
        faults = thread.faults
        if has_faulted and (stat := procfs.stat(thread.pid, thread.tid)):
            faults = stat.own
        cpu, runnable = max(reading.cpu - before.cpu, 0), max(reading.queued - before.queued, 0)
        counts = faults.minus(thread.faults)._replace(cpu=cpu).at_least(NOTHING)
        has_blocked = was_blocked or switches[0] > thread.switches[0]
        thread.unexplained += now - start - cpu - runnable
        blocked = max(thread.unexplained, 0.0) if has_blocked and self.has_waits else 0.0
        # If the thread never blocked, the unexplained time went to a hypervisor or interrupts.
        thread.unexplained = min(thread.unexplained - blocked, _MAX_PENDING_QUEUE_TIME)
        was_preempted = switches[1] > thread.switches[1]
        thread.reading, thread.faults, thread.switches = reading, faults, switches
        thread.counted_until, process.counted = now, process.counted.plus(counts)
        costs = {**_costs(counts), BLOCKED: blocked, RUNNABLE: runnable}
        self._roster.charge(thread.record, start, now, costs)
        span = Span(thread, start, now, blocked, runnable, True, has_blocked, was_preempted)
        self._spans.append(span)
        if thread.state in "ZX":
            self._end_thread(thread, now)

    def _count_exited_threads(self, process: _Process, vanished: list[WatchedThread]) -> None:
        """Counts the CPU time and page faults that exited threads used after their last poll.

        That cost is the process's total minus the sum of its known threads. `vanished` lists the
        threads that have just exited. If it holds a single long-lived thread, that thread usually
        gets the cost. Otherwise the cost goes to the table row `(other ended threads)`.
        """
        rest = process.stat.own.minus(process.counted).at_least(NOTHING)
        now, record = self._context.now(), process.others
        age = now - vanished[0].record.thread.start if len(vanished) == 1 else 0.0
        is_long_lived = age > 3 * (now - process.polled_at)
        if is_long_lived and now - process.had_brief_threads > _SECONDS_WITHOUT_BRIEF_THREADS:
            record = vanished[0].record  # nothing suggests that other threads came and went
        if record is process.others and rest.cpu > _CLOCK_SKEW:
            process.had_brief_threads = now
        if rest.minor or rest.major or rest.cpu > 1e-6:
            self._roster.charge(record, process.polled_at, now, _costs(rest))
            process.counted = process.counted.plus(rest)
        for thread in vanished:
            self._end_thread(thread, process.polled_at)


def _costs(counts: Counts) -> dict[str, float]:
    return {"cpu": counts.cpu, "minor_faults": counts.minor, "major_faults": counts.major}


def _reading(folder: str) -> _Reading:
    return _parse_schedstat(procfs.read(f"{folder}/schedstat") or b"0 0 0")


def _parse_schedstat(schedstat: bytes) -> _Reading:
    cpu, queued, timeslices = map(int, schedstat.split() or (0, 0, 0))
    return _Reading(cpu / 1e9, queued / 1e9, timeslices)


def _reading_from_ticks(text: bytes) -> _Reading:
    stat = procfs.parse_stat(text)
    return _Reading(stat.own.cpu if stat else 0.0)


def _context_switches(status: bytes) -> tuple[int, int]:
    by_blocking = procfs.number_after(status, b"\nvoluntary_ctxt_switches:") or 0
    return by_blocking, procfs.number_after(status, b"\nnonvoluntary_ctxt_switches:") or 0
