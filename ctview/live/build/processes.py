"""Finds a build's processes as they start, and reads their final counters as they exit.

This module only reads /proc and the reports of ctview's LD_PRELOAD library, so nothing here can
delay or change a build.
"""

from __future__ import annotations

import fcntl
import os
import struct
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Protocol

from ctview.live import procfs
from ctview.live.build.commands import Invocation, Kind
from ctview.live.build.job_log import Exited, JobLog, Started
from ctview.live.build.missed_work import (
    FEWEST_FAULTS,
    ScanHistory,
    attribute_reaped_usage,
    discount_missed_job,
    estimate_unread_usage,
    is_gcc_driver,
)
from ctview.live.build.process import Process
from ctview.live.new_processes import Discovery
from ctview.live.procfs import Stat
from ctview.live.sleep import MOST_WATCHED, WakeableSleep, open_pidfd

# Seconds that a process is assumed to live, at most, after its last reading.
_LONGEST_UNREAD = 0.1
_FULL_SCAN_PERIOD = 0.25  # seconds; a sleeping process can inherit an orphan without waking
# PIDFD_GET_INFO, Linux 6.15
_GET_INFO, _INFO_EXIT, _INFO = 0xC040FF0B, 8, struct.Struct("Q52xi")


def period_at(age: float) -> float:
    """Returns how many seconds to wait between polls of /proc. The wait grows with `age`.

    For polling one process, `age` is the seconds since that process started. For scanning the whole
    build, it is the seconds since any process last started or exited. Young processes are thus
    polled often, in case they are short-lived.
    """
    return min(0.04, max(0.002, age / 7))


class Listener(Protocol):
    """Callbacks for when a build's process starts, execs or exits. Parents are reported first."""

    def born(self, process: Process) -> None: ...
    def identified(self, process: Process) -> None: ...
    def ended(self, process: Process) -> None: ...


class Processes:
    """Tracks the processes of a build and their resource use, by polling /proc. Not thread-safe."""

    def __init__(
        self,
        root: Stat,
        baseline: Mapping[int, Stat],
        now: Callable[[], float],
        sleep: WakeableSleep,
        listener: Listener,
    ) -> None:
        self.running: dict[int, Process] = {}  # parents first
        self.last_change = 0.0  # when a process last started or exited
        # A process as large as a compile may have run between two scans.
        self.has_missed = False
        self.log: JobLog | None = None
        self._baseline, self._now, self._sleep, self._listener = baseline, now, sleep, listener
        self._discovery = Discovery(root)
        self._zombies: dict[int, Stat] = {}  # remembered so that they are not discovered again
        self._scans = ScanHistory(now)
        self._last_full_scan = 0.0

    def adopt(self, pids: list[int]) -> None:
        """Starts tracking these processes. Parents must be listed before their children."""
        for pid in pids:
            if pid not in self.running and pid not in self._zombies:
                self._add(pid)

    def scan(self) -> None:
        """Looks in /proc for new processes, and rereads known processes whose next poll is due."""
        self._scans.note_scan()
        self._read_log()
        now = self._now()
        asleep = {pid for pid, process in self.running.items() if _is_still_asleep(process, now)}
        is_full_scan = now - self._last_full_scan > _FULL_SCAN_PERIOD
        if is_full_scan:
            asleep, self._last_full_scan = set(), now
        self._reread([process for process in self.running.values() if _is_due(process, now)])
        if self._scans.is_quiet and not is_full_scan:
            return
        self._zombies = {pid: stat for pid, stat in self._zombies.items() if _reread_stat(stat)}
        tracked = {pid: process.stat for pid, process in self.running.items()} | self._zombies
        self.adopt(list(self._discovery.newcomers(tracked, asleep)))

    def exited(self, pids: list[int]) -> None:
        """Reads the final counters of exited processes. Call it at once, before they are reaped."""
        self._reread([process for pid, process in self.running.items() if pid in pids])

    def close(self) -> None:
        """Stops tracking. Running processes are counted up to now, and marked as ended."""
        self.scan()
        self._reread(list(self.running.values()))
        for process in reversed(list(self.running.values())):
            process.has_outlived_watch = True
            self._end(process)
        if self.log:
            self.log.close()

    def _add(self, pid: int) -> None:
        read_at, stat = self._now(), procfs.precise_stat(pid)
        if stat is None:
            return
        if (parent := self.running.get(stat.parent)) and parent.kind is Kind.OVERHEAD:
            self._read(parent)  # it may have become a compiler since it was last read
        if pid not in self.running and pid not in self._zombies:  # the log may have added it
            self._apply_reading(self._track(stat, read_at), stat, read_at)

    def _track(self, stat: Stat, read_at: float) -> Process:
        """Starts tracking a process, given its state `stat` as read at the time `read_at`."""
        pid = stat.pid
        self.last_change = self._now()
        earliest = self._on_our_clock((stat.started + 1) / procfs.TICKS)
        start = max(0.0, min(earliest, read_at - stat.own.cpu / stat.threads))
        process = self.running[pid] = Process(stat, start, read_at, self.running.get(stat.parent))
        if (old := self._baseline.get(pid)) and old.started == stat.started:
            process.before, process.child_usage, process.is_late = old.own, old.reaped, True
        if process.parent:
            process.parent.children.append(process)
            process.parent.children_seen += 1
            if process.parent.kind is Kind.BUILD_TOOL and not process.parent.folder:
                with suppress(OSError):
                    process.parent.folder = os.readlink(f"/proc/{stat.parent}/cwd")
        if len(self.running) < MOST_WATCHED:
            process.handle = open_pidfd(pid)
        self._sleep.watch(pid)
        self._scans.note_process(pid)
        self._listener.born(process)
        return process

    def _reread(self, processes: list[Process]) -> None:
        for process in reversed(processes):  # children first, as they end first
            self._read(process)

    def _read(self, process: Process) -> None:
        if process.ended:
            return
        read_at, stat = self._now(), _reread_stat(process.stat)
        if stat:
            self._apply_reading(process, stat, read_at)
            return
        if process.parent:
            self._read(process.parent)  # this ends the children that the parent has reaped
        self._read_log()
        if not process.ended:
            self._end_uncounted(process)

    def _apply_reading(self, process: Process, stat: Stat, read_at: float) -> None:
        """Updates a process from a new /proc/PID/stat, handling any exec, reaped children or exit.

        `read_at` must be taken just before `stat` was read, because this thread can be delayed at
        any point.
        """
        reaped: list[Process] | None = None
        if stat.has_ended or stat.reaped.minor > process.child_usage.minor:
            counted = self._reaped_by(process, stat)
            if not counted or process.ended:
                self._read(process)  # it has been reaped meanwhile
                return
            stat, reaped = counted
        _update(process, stat)
        image = process.image
        if not (stat.has_ended or stat.is_fork):
            self._inspect(process, read_at)  # first, as a driver's children belong to its job
        if reaped is not None:
            self._end_reaped(process, reaped)
        if process.image != image and not is_gcc_driver(process):
            self.has_missed |= discount_missed_job(process)
        if not process.has_final_usage:
            process.seen = read_at
        if stat.has_ended:
            self._end(process)

    def _inspect(self, process: Process, read_at: float) -> None:
        """Reads a running process's peak memory, and its command line if it has called exec."""
        stat = process.stat
        is_lto = process.command and stat.command.startswith("lto1")  # it renames itself
        is_new = stat.stack or not process.command  # an exiting process has no stack
        has_changed = (stat.command, stat.stack) != process.image and is_new and not is_lto
        if has_changed and not process.has_final_usage and (invocation := _invocation(stat)):
            self._identify(process, stat, invocation, read_at)
        if process.kind is not Kind.BUILD_TOOL and (peak := procfs.peak_memory(stat.pid)):
            process.peak, process.faults_at_peak = max(process.peak, peak), process.own.minor

    def _identify(self, process: Process, stat: Stat, invocation: Invocation, at: float) -> None:
        process.command, process.image = invocation.command(), (stat.command, stat.stack)
        process.identified_at, process.peak = at, 0
        parent = process.parent
        if process.kind is Kind.COMPILE and parent and parent.children_seen == 1:
            self.has_missed |= discount_missed_job(parent)
        self._listener.identified(process)

    def _reaped_by(self, parent: Process, stat: Stat) -> tuple[Stat, list[Process]] | None:
        """Returns a parent's /proc/PID/stat, and a list of the children that it has newly reaped.

        The stat's totals for reaped children must cover the children in the list. A child can be
        reaped at any moment, so /proc is reread until the two agree. Returns None if the parent
        disappears meanwhile.
        """
        while True:
            self._read_log()
            reaped = _gone_children(parent)
            later = stat if stat.has_ended else _reread_stat(stat)
            if not later:
                return None
            if later.reaped.minor <= stat.reaped.minor:
                self._read_log()
                return stat, reaped
            stat = stat._replace(reaped=later.reaped)

    def _end_reaped(self, parent: Process, reaped: list[Process]) -> None:
        """Marks reaped children as ended, and infers their usage from the parent's counters."""
        gone = self._add_child_usage(parent, reaped)
        unfinished = [process for process in gone if not process.has_final_usage]
        self.has_missed |= attribute_reaped_usage(parent, unfinished, self._now(), self._scans)
        for process in gone:
            self._end(process)

    def _add_child_usage(self, parent: Process, reaped: list[Process]) -> list[Process]:
        """Adds the known CPU time and page faults of reaped children to `parent.child_usage`.

        Returns the processes that the caller must still mark as ended. They are the reaped children
        and their exited descendants, with each child before its parent.
        """
        gone = []
        for child in reaped:
            if child.has_final_usage and not child.ended:
                self._end_reaped(child, _gone_children(child))
                gone.append(child)
            elif not child.ended:
                gone += [*self._add_child_usage(child, _gone_children(child)), child]
            parent.children.remove(child)
            parent.child_usage = parent.child_usage.plus(child.whole)
        return gone

    def _end_uncounted(self, process: Process) -> None:
        """Marks a vanished process as ended, and estimates the usage that ctview did not read.

        Normally that usage is derived from the counters of the parent that reaped the process. This
        method is for when ctview does not track that parent.
        """
        reaped = _gone_children(process)
        self._read_log()
        if process.has_final_usage:
            self._end_reaped(process, reaped)
            gone = [process]
        else:
            gone = [*self._add_child_usage(process, reaped), process]
        if process.parent and process in process.parent.children:
            process.parent.children.remove(process)
        for member in gone:
            if not member.has_final_usage:
                estimate_unread_usage(member, self._now())
            self._end(member)

    def _read_log(self) -> None:
        """Handles pending start and exit reports from the LD_PRELOAD library.

        Call this before marking a process as ended. A process sends all its reports before it
        exits, so none will be missed.
        """
        if not self.log:
            return
        for event in self.log.receive():
            if isinstance(event, Started):
                self._logged_start(event)
            else:
                self._logged_exit(event)
        self.has_missed |= self.log.has_lost

    def _logged_process(self, stat: Stat, parent: Stat | None, at: float) -> Process:
        """Returns the `Process` for a start or exit report from the LD_PRELOAD library.

        Starts tracking the process if it is new. `at` is the time of the report.
        """
        if parent and parent.pid not in self.running and parent.parent in self.running:
            self._track(parent, at)  # a subshell, which logs no start as it calls no exec
        process = self.running.get(stat.pid)
        if process and process.stat.started == stat.started:
            return process
        if process:
            self._end(process)  # its PID has been reused
        return self._track(stat, at)

    def _logged_start(self, event: Started) -> None:
        stat, at = event.stat, self._on_our_clock(event.time)
        process = self._logged_process(stat, event.parent, at)
        process.is_logged = True
        if at >= process.seen:
            _update(process, stat)
            process.seen = at
        if at > process.identified_at and (stat.command, stat.stack) != process.image:
            self._identify(process, stat, event.invocation, at)
            process.stat = process.stat._replace(command=stat.command, is_fork=False)

    def _logged_exit(self, event: Exited) -> None:
        at, process = self._on_our_clock(event.time), self.running.get(event.pid)
        if event.stat:
            process = self._logged_process(event.stat, event.parent, at)
        if not process:
            return
        _update(process, process.stat._replace(own=event.own, reaped=event.reaped))
        process.has_final_usage, process.seen = True, at
        process.peak, process.faults_at_peak = max(process.peak, event.peak), process.own.minor
        process.exit_code = event.code

    def _on_our_clock(self, since_boot: float) -> float:
        return self._now() - (time.clock_gettime(time.CLOCK_BOOTTIME) - since_boot)

    def _end(self, process: Process) -> None:
        if process.ended:
            return
        pid, now = process.stat.pid, self._now()
        if not process.has_final_usage:
            process.seen = min(now, process.seen + _LONGEST_UNREAD)
        process.ended, self.last_change = True, now
        if (code := _exit_code(process)) is not None:
            process.exit_code = code
        if process.stat.has_ended:
            self._zombies[pid] = process.stat
            is_unknown = not (
                process.stat.is_fork or (process.image and process.image[0] == process.stat.command)
            )
            is_large = process.own.minor >= FEWEST_FAULTS
            self.has_missed |= is_unknown and is_large and not process.is_in_a_job
        del self.running[pid]
        self._listener.ended(process)


def _update(process: Process, stat: Stat) -> None:
    """Stores a new `stat` for the process, without letting any counter decrease.

    A counter can seem to decrease if its earlier value came from a more precise source.
    """
    old = process.stat
    process.stat = stat._replace(
        own=stat.own.at_least(old.own), reaped=stat.reaped.at_least(old.reaped)
    )


def _gone_children(parent: Process) -> list[Process]:
    gone = []
    for child in parent.children:
        stat = procfs.stat(child.stat.pid)
        if not stat or stat.started != child.stat.started or stat.state == "X":
            gone.append(child)
    return gone


def _is_still_asleep(process: Process, now: float) -> bool:
    """Returns whether a sleeping process has used no CPU time since ctview last looked at it.

    If so, the stored counters are marked as current at the time `now`. Most of a build's processes
    only wait, and a CPU clock is far cheaper to read than files in /proc.
    """
    before = process.clock
    try:
        process.clock = procfs.cpu_time(process.stat.pid)
    except OSError:
        return False
    if process.stat.state != "S" or not before == process.clock <= process.stat.own.cpu:
        return False
    if not process.has_final_usage:
        process.seen = now
    return True


def _is_due(process: Process, now: float) -> bool:
    is_about_to_exec = process.stat.is_fork and not process.has_had_children
    return is_about_to_exec or now - process.seen >= 0.7 * period_at(now - process.start)


def _reread_stat(stat: Stat) -> Stat | None:
    current = procfs.precise_stat(stat.pid)
    return current if current and current.started == stat.started else None


def _exit_code(process: Process) -> int | None:
    """Returns an exited process's exit code, negative for a signal, or None if it is unknown.

    The code comes from the process's pidfd, or else from its last /proc/PID/stat. This function
    closes the pidfd.
    """
    status = _wait_status(process.stat)
    if process.handle is not None:
        with suppress(OSError):
            answer = fcntl.ioctl(process.handle, _GET_INFO, _INFO.pack(_INFO_EXIT, 0))
            mask, code = _INFO.unpack(answer)
            status = code if mask & _INFO_EXIT else status
        os.close(process.handle)
    return None if status is None else os.waitstatus_to_exitcode(status)


def _wait_status(stat: Stat) -> int | None:
    """Returns the wait status from /proc/PID/stat, or None if the status is hidden or not set.

    The kernel hides the status of a setuid program, for example, by showing 0. An exiting process
    sets its status before it frees its memory. So the status of a large process is available well
    before the process becomes a zombie.
    """
    if stat.wait_status and (stat.is_exiting or stat.has_ended):
        return stat.wait_status
    return 0 if stat.has_ended and not _is_status_hidden(stat.pid) else None


def _is_status_hidden(pid: int) -> bool:
    """Returns whether the kernel hides a zombie's exit status, as it does for a setuid program."""
    try:
        os.readlink(f"/proc/{pid}/exe")
    except OSError as error:
        return isinstance(error, PermissionError)
    return False


def _invocation(stat: Stat) -> Invocation | None:
    """Reads a process's command line, directory and environment from /proc.

    Returns None if the process is in the middle of an exec or an exit.
    """
    home, program, folder, stdout = f"/proc/{stat.pid}", stat.command, "", ""
    with suppress(OSError):  # denied for a program that is setuid or not readable
        folder = os.readlink(f"{home}/cwd")
        program = os.readlink(f"{home}/exe")
        stdout = os.readlink(f"{home}/fd/1")
    environment, line = procfs.read(f"{home}/environ"), procfs.read(f"{home}/cmdline")
    # These reads must all be of one program, and it may have called exec or exited between them.
    if not line or ((after := procfs.stat(stat.pid)) and after.stack not in (0, stat.stack)):
        return None
    words = os.fsdecode(line).removesuffix("\0").split("\0")
    return Invocation(stat.command, program, words, folder, environment or b"", stdout)
