"""Estimates a build's work between two scans of /proc, and detects jobs that were never seen.

A process is often reaped before ctview can read its final counters. The kernel then adds them to
the parent's totals for reaped children, which are exact for page faults and truncated to clock
ticks for CPU time. If those totals grow by more than ctview has read from the children, the excess
is either the children's last work, or the work of children that ctview never saw.
"""

from __future__ import annotations

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

from ctview.live import procfs
from ctview.live.build.commands import Kind
from ctview.live.build.process import Process
from ctview.live.procfs import NOTHING, Counts
from ctview.toolchain.compile import GCC

ROUNDING = 2 / procfs.TICKS  # a parent's user and system times are each truncated to ticks
FEWEST_FAULTS = 600  # the fewest page faults of a compile; `sh -c mkdir` takes 250
_FAULTS_OF_A_SMALL_TOOL = 100  # page faults of a shell or small tool after it has logged its start
_SHORTEST_COMPILE = 0.006  # seconds
_LONGEST_SLEEP = 0.06  # seconds between two scans, unless ctview was delayed
_MOST_PIDS = 64  # above this many new PIDs, checking each is not worthwhile


class _Scan(NamedTuple):
    time: float
    last_pid: int | None  # the latest PID that the kernel had allocated
    busy: float | None  # seconds for which the scanning thread had run or waited for a core


class ScanHistory:
    """Records when /proc was recently scanned, and which PIDs were found.

    ctview uses this history to judge whether a compile ran unseen between two scans.
    """

    def __init__(self, now: Callable[[], float]) -> None:
        self._now = now
        self._scans: deque[_Scan] = deque(maxlen=64)
        self._seen: set[int] = set()

    def note_scan(self) -> None:
        """Records the time and the kernel's latest PID. Call it before each scan of /proc."""
        scan = self._current_scan()
        if self._scans and (scan.last_pid or 0) < (self._scans[-1].last_pid or 0):
            self._seen.clear()  # the ids have wrapped around
        self._scans.append(scan)

    def note_process(self, pid: int) -> None:
        self._seen.add(pid)

    @property
    def is_quiet(self) -> bool:
        """Whether no process has been created in this PID namespace over the last three scans.

        Comparing two would not be enough: a process gets its PID before its parent lists it.
        """
        latest = {scan.last_pid for scan in islice(reversed(self._scans), 3)}
        return len(self._scans) >= 3 and len(latest) == 1 and None not in latest

    def has_gap(self, since: float) -> bool:
        """Returns whether a compile could have run unseen between two /proc scans after `since`."""
        later = self._now()
        for scan in reversed(self._scans):
            if later - scan.time > _SHORTEST_COMPILE:
                return True
            if scan.time < since:
                return False
            later = scan.time
        return True

    def could_follow_exit(self, since: float, expected_pids: int) -> bool:
        """Returns whether ctview may have missed a whole compile that began after a process exited.

        `since` is the time at which ctview last saw the exited process. The result is true if both
        of these happened after that time:
        - A scan of /proc was late. Normally an exit triggers a scan at once.
        - The kernel allocated more than `expected_pids` PIDs that ctview never saw.

        `expected_pids` is the number of unseen subprocesses that known jobs probably started.
        """
        scans = [self._current_scan()]
        for scan in reversed(self._scans):
            scans.append(scan)
            if scan.time <= since:
                break
        else:
            return True
        was_late = any(map(_was_late, scans[1:], scans))
        return was_late and self._has_unexplained_pids(scans[-1], scans[0], expected_pids)

    def _has_unexplained_pids(self, first: _Scan, last: _Scan, expected: int) -> bool:
        if not first.last_pid or not last.last_pid:
            return True
        if not 0 <= last.last_pid - first.last_pid <= _MOST_PIDS:
            return True
        unseen = set(range(first.last_pid + 1, last.last_pid + 1)) - self._seen
        return sum(not os.path.exists(f"/proc/{pid}") for pid in unseen) > expected

    def _current_scan(self) -> _Scan:
        last_pid = procfs.read("/proc/sys/kernel/ns_last_pid")
        ran, queued = procfs.thread_times(os.getpid(), threading.get_native_id())
        busy = time.thread_time() + queued if ran else None
        return _Scan(self._now(), int(last_pid) if last_pid else None, busy)


def _was_late(earlier: _Scan, later: _Scan) -> bool:
    gap = later.time - earlier.time
    if earlier.busy is None or later.busy is None or gap > _LONGEST_SLEEP:
        return gap > _SHORTEST_COMPILE
    return min(gap, later.busy - earlier.busy) > _SHORTEST_COMPILE


def attribute_reaped_usage(
    parent: Process, unfinished: Sequence[Process], now: float, scan_history: ScanHistory
) -> bool:
    """Adds CPU time and page faults that ctview missed to the exited processes that used them.

    The kernel adds a reaped child's usage to the counters of `parent`. If those counters exceed the
    children's known usage, ctview missed the excess.

    `unfinished` lists the descendants that were reaped before ctview read their final counters. The
    caller must first add their last known usage to `parent.child_usage`. Returns whether the excess
    may include a build job that ctview never saw.
    """
    surplus = parent.stat.reaped.minus(parent.child_usage)
    parent.child_usage = parent.child_usage.at_least(parent.stat.reaped)
    if surplus.minor < 0:  # the parent ignores SIGCHLD, or another process reaped the children
        for process in unfinished:
            estimate_unread_usage(process, now)
        return False
    parents = {process.parent for process in unfinished}
    leaves = [process for process in unfinished if process not in parents]
    gain, most_cpu = surplus.at_least(NOTHING), max(surplus.cpu + ROUNDING, 0)
    if parent.is_in_a_job:
        recipient = leaves[0] if len(leaves) == 1 else parent
        recipient.inferred = recipient.inferred.plus(gain)
        # Counters from the job log are not truncated to ticks.
        if (leaves or gain.minor) and not parent.has_final_usage:
            recipient.max_missing = recipient.max_missing.at_least(Counts(cpu=most_cpu - gain.cpu))
        return False
    has_missed = _may_include_a_job(gain, parent, unfinished, leaves, scan_history)
    if len(leaves) == 1 and not has_missed:
        (recipient,) = leaves
        most_cpu = min(most_cpu, _most_cpu(recipient, now))
        # The increase may include time that was truncated from earlier children.
        cpu = min(max(gain.cpu - ROUNDING, 0), most_cpu)
        recipient.inferred = recipient.inferred.plus(gain._replace(cpu=cpu))
        recipient.max_missing = Counts(cpu=most_cpu - cpu)
    else:
        for process in leaves:
            process.max_missing = gain._replace(cpu=min(most_cpu, _most_cpu(process, now)))
    return has_missed


def discount_missed_job(process: Process) -> bool:
    """Removes the cost of an unseen child from a process, if that child was probably a compile.

    For example, a shell runs one compile, which ctview misses. The shell then execs the compiler
    driver for a second compile. The second compile must not include the cost of the first. The cost
    is removed only if it includes enough page faults for a whole compile. Returns whether the cost
    was removed.
    """
    if process.inferred.minor < FEWEST_FAULTS:
        return False
    process.max_missing, process.inferred = process.max_missing.plus(process.inferred), NOTHING
    return True


def is_gcc_driver(process: Process) -> bool:
    """Returns whether the process is a GCC driver that compiles by running `cc1` and `as`."""
    command = process.command
    if not command or command.kind is not Kind.COMPILE or command.is_internal:
        return False
    return command.compiles[0].family == GCC


def estimate_unread_usage(process: Process, now: float) -> None:
    """Estimates the CPU time and page faults that a process used after ctview last read them.

    The estimate assumes that the process kept its earlier rate until it exited, and is stored in
    `process.max_missing`. Use this when the true usage cannot be derived from a parent's counters.
    """
    unread = (now - process.seen) / max(process.seen - process.start, 0.001)
    process.max_missing = Counts(int(process.own.minor * unread), 0, _most_cpu(process, now))


def _most_cpu(process: Process, now: float) -> float:
    """Returns an upper bound on a process's CPU seconds since ctview last read its counters.

    The bound includes one clock tick, by which the CPU clock of a running process can lag.
    """
    return (now - process.seen + 1 / procfs.TICKS) * process.stat.threads


def _may_include_a_job(
    gain: Counts,
    parent: Process,
    unfinished: Sequence[Process],
    leaves: Sequence[Process],
    scan_history: ScanHistory,
) -> bool:
    small_tools = sum(process.is_logged and not process.is_in_a_job for process in unfinished)
    if gain.minor < FEWEST_FAULTS + small_tools * _FAULTS_OF_A_SMALL_TOOL:
        return False
    if not leaves:
        return scan_history.has_gap(parent.seen)
    if not all(process.is_in_a_job or process.kind is Kind.TOOL for process in leaves):
        return True  # a shell, a fork or a driver may have become a compile, or started one
    since = min(process.seen for process in leaves)
    return scan_history.could_follow_exit(since, sum(map(_unseen_driver_children, unfinished)))


def _unseen_driver_children(process: Process) -> int:
    """Returns how many of a GCC driver's two children (`cc1` and `as`) ctview has not seen.

    Returns 0 if the process is not a GCC driver.
    """
    return max(2 - process.children_seen, 0) if is_gcc_driver(process) else 0
