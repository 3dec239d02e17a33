"""Finds the processes of a build as they come, and takes their last figures as they go.

It only reads /proc and the job log, so nothing here can hold up a build or change it.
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
from ctview.live.build.blind_spots import BlindSpots
from ctview.live.build.commands import Invocation, Kind
from ctview.live.build.job_log import Exited, JobLog, Started
from ctview.live.build.process import Process
from ctview.live.build.reaping import (
    FEWEST_FAULTS,
    disown_unseen_children,
    extrapolate,
    is_gcc_driver,
    share_out,
)
from ctview.live.new_processes import Discovery
from ctview.live.procfs import Stat
from ctview.live.sleep import MOST_WATCHED, WakeableSleep, open_pidfd

_LONGEST_UNREAD = 0.1  # seconds that a process is taken to have lived after its last reading
_FULL_SCAN_PERIOD = 0.25  # seconds; a sleeper can gain an orphan without waking
_GET_INFO, _INFO_EXIT, _INFO = 0xC040FF0B, 8, struct.Struct("Q52xi")  # since Linux 6.15


def period_at(age: float) -> float:
    """Returns how long to wait before reading again what began `age` seconds ago."""
    return min(0.04, max(0.002, age / 7))


class Listener(Protocol):
    """Hears of each change, a parent's before its children's."""

    def born(self, process: Process) -> None: ...
    def identified(self, process: Process) -> None: ...
    def ended(self, process: Process) -> None: ...


class Processes:
    """Follows a process tree. It is not thread-safe."""

    def __init__(
        self,
        root: Stat,
        baseline: Mapping[int, Stat],
        now: Callable[[], float],
        sleep: WakeableSleep,
        listener: Listener,
    ) -> None:
        self.running: dict[int, Process] = {}  # parents first
        self.last_change = 0.0  # when one last came or went
        self.has_missed = False  # a process of a compile's size came and went between two scans
        self.log: JobLog | None = None
        self._baseline, self._now, self._sleep, self._listener = baseline, now, sleep, listener
        self._discovery = Discovery(root)
        self._zombies: dict[int, Stat] = {}  # or they would be discovered again
        self._blind_spots = BlindSpots(now)
        self._last_full_scan = 0.0

    def adopt(self, pids: list[int]) -> None:
        """Begins to follow these, which must come parents first."""
        for pid in pids:
            if pid not in self.running and pid not in self._zombies:
                self._add(pid)

    def scan(self) -> None:
        """Looks for new processes, and reads those whose turn it is."""
        self._blind_spots.note_scan()
        self._read_log()
        now = self._now()
        asleep = {pid for pid, each in self.running.items() if _sleeps_on(each, now)}
        is_full_scan = now - self._last_full_scan > _FULL_SCAN_PERIOD
        if is_full_scan:
            asleep, self._last_full_scan = set(), now
        self._reread([p for p in self.running.values() if _is_due(p, now)])
        if self._blind_spots.is_quiet and not is_full_scan:
            return
        self._zombies = {pid: stat for pid, stat in self._zombies.items() if _again(stat)}
        known = {pid: each.stat for pid, each in self.running.items()} | self._zombies
        self.adopt(list(self._discovery.newcomers(known, asleep)))

    def exited(self, pids: list[int]) -> None:
        """Takes last readings. Call it at once: the parent is about to reap them."""
        self._reread([each for pid, each in self.running.items() if pid in pids])

    def close(self) -> None:
        """Counts what still runs up to here."""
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
            self._take(self._follow(stat, read_at), stat, read_at)

    def _follow(self, stat: Stat, read_at: float) -> Process:
        """Begins to follow a process, from a reading that was taken at this time."""
        pid = stat.pid
        self.last_change = self._now()
        earliest = self._on_our_clock((stat.started + 1) / procfs.TICKS)
        start = max(0.0, min(earliest, read_at - stat.own.cpu / stat.threads))
        process = self.running[pid] = Process(stat, start, read_at, self.running.get(stat.parent))
        if (old := self._baseline.get(pid)) and old.started == stat.started:
            process.before, process.in_children, process.is_late = old.own, old.reaped, True
        if process.parent:
            process.parent.children.append(process)
            process.parent.children_seen += 1
            if process.parent.kind is Kind.BUILD_TOOL and not process.parent.folder:
                with suppress(OSError):
                    process.parent.folder = os.readlink(f"/proc/{stat.parent}/cwd")
        if len(self.running) < MOST_WATCHED:
            process.handle = open_pidfd(pid)
        self._sleep.watch(pid)
        self._blind_spots.note_process(pid)
        self._listener.born(process)
        return process

    def _reread(self, processes: list[Process]) -> None:
        for process in reversed(processes):  # children first, as they end first
            self._read(process)

    def _read(self, process: Process) -> None:
        if process.ended:
            return
        read_at, stat = self._now(), _again(process.stat)
        if stat:
            self._take(process, stat, read_at)
            return
        if process.parent:
            self._read(process.parent)  # which ends the children that it has reaped
        self._read_log()
        if not process.ended:
            self._end_uncounted(process)

    def _take(self, process: Process, stat: Stat, read_at: float) -> None:
        """Takes a reading. It is dated from before, as this thread can be held up at any time."""
        reaped: list[Process] | None = None
        if stat.has_ended or stat.reaped.minor > process.in_children.minor:
            counted = self._reaped_by(process, stat)
            if not counted or process.ended:
                self._read(process)  # it has gone meanwhile
                return
            stat, reaped = counted
        _update(process, stat)
        image = process.image
        if not (stat.has_ended or stat.is_fork):
            self._inspect(process, read_at)  # first, as a driver's children belong to its job
        if reaped is not None:
            self._settle(process, reaped)
        if process.image != image and not is_gcc_driver(process):
            self.has_missed |= disown_unseen_children(process)
        if not process.is_final:
            process.seen = read_at
        if stat.has_ended:
            self._end(process)

    def _inspect(self, process: Process, read_at: float) -> None:
        """Reads what a running process has become, and its peak memory."""
        stat = process.stat
        is_lto = process.command and stat.command.startswith("lto1")  # it renames itself
        is_new = stat.stack or not process.command  # an exiting process has no stack
        has_changed = (stat.command, stat.stack) != process.image and is_new and not is_lto
        if has_changed and not process.is_final and (invocation := _invocation(stat)):
            self._identify(process, stat, invocation, read_at)
        if process.kind is not Kind.BUILD_TOOL and (peak := procfs.peak_memory(stat.pid)):
            process.peak, process.faults_at_peak = max(process.peak, peak), process.own.minor

    def _identify(self, process: Process, stat: Stat, invocation: Invocation, at: float) -> None:
        process.command, process.image = invocation.command(), (stat.command, stat.stack)
        process.identified_at, process.peak = at, 0
        parent = process.parent
        if process.kind is Kind.COMPILE and parent and parent.children_seen == 1:
            self.has_missed |= disown_unseen_children(parent)
        self._listener.identified(process)

    def _reaped_by(self, parent: Process, stat: Stat) -> tuple[Stat, list[Process]] | None:
        """Returns the parent's state and the children that it has counted, or None if it goes."""
        while True:
            self._read_log()
            reaped = _gone_children(parent)
            later = stat if stat.has_ended else _again(stat)
            if not later:
                return None
            if later.reaped.minor <= stat.reaped.minor:
                self._read_log()
                return stat, reaped
            stat = stat._replace(reaped=later.reaped)

    def _settle(self, parent: Process, reaped: list[Process]) -> None:
        """Ends the reaped children, with what the parent's counters say of them."""
        gone = self._count_in(parent, reaped)
        unfinished = [process for process in gone if not process.is_final]
        self.has_missed |= share_out(parent, unfinished, self._now(), self._blind_spots)
        for process in gone:
            self._end(process)

    def _count_in(self, parent: Process, reaped: list[Process]) -> list[Process]:
        """Adds the children's readings to the parent's. Returns those to end, children first."""
        gone = []
        for child in reaped:
            if child.is_final and not child.ended:
                self._settle(child, _gone_children(child))
                gone.append(child)
            elif not child.ended:
                gone += [*self._count_in(child, _gone_children(child)), child]
            parent.children.remove(child)
            parent.in_children = parent.in_children.plus(child.whole)
        return gone

    def _end_uncounted(self, process: Process) -> None:
        """Ends a process that is gone, although no process of the build has counted it."""
        reaped = _gone_children(process)
        self._read_log()
        if process.is_final:
            self._settle(process, reaped)
            gone = [process]
        else:
            gone = [*self._count_in(process, reaped), process]
        if process.parent and process in process.parent.children:
            process.parent.children.remove(process)
        for member in gone:
            if not member.is_final:
                extrapolate(member, self._now())
            self._end(member)

    def _read_log(self) -> None:
        """Call it before a process is ended: whatever that logged has arrived by then."""
        if not self.log:
            return
        for event in self.log.receive():
            if isinstance(event, Started):
                self._logged_start(event)
            else:
                self._logged_exit(event)
        self.has_missed |= self.log.has_lost

    def _logged_process(self, stat: Stat, parent: Stat | None, at: float) -> Process:
        """Returns the process that a message is from, and follows it if it is new."""
        if parent and parent.pid not in self.running and parent.parent in self.running:
            self._follow(parent, at)  # a subshell, which logs no start as it calls no exec
        process = self.running.get(stat.pid)
        if process and process.stat.started == stat.started:
            return process
        if process:
            self._end(process)  # its id has been given out again
        return self._follow(stat, at)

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
        process.is_final, process.seen = True, at
        process.peak, process.faults_at_peak = max(process.peak, event.peak), process.own.minor
        process.exit_code = event.code

    def _on_our_clock(self, since_boot: float) -> float:
        return self._now() - (time.clock_gettime(time.CLOCK_BOOTTIME) - since_boot)

    def _end(self, process: Process) -> None:
        if process.ended:
            return
        pid, now = process.stat.pid, self._now()
        if not process.is_final:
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
    """Takes a new state, but keeps figures that an earlier reading knew more precisely."""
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


def _sleeps_on(process: Process, now: float) -> bool:
    """Says whether it has not run since its reading or the last scan. If so, the reading holds.

    Most of a build's processes only wait, and their clocks cost far less to read than their files.
    """
    before = process.clock
    try:
        process.clock = procfs.cpu_time(process.stat.pid)
    except OSError:
        return False
    if process.stat.state != "S" or not before == process.clock <= process.stat.own.cpu:
        return False
    if not process.is_final:
        process.seen = now
    return True


def _is_due(process: Process, now: float) -> bool:
    is_about_to_exec = process.stat.is_fork and not process.has_had_children
    return is_about_to_exec or now - process.seen >= 0.7 * period_at(now - process.start)


def _again(stat: Stat) -> Stat | None:
    now = procfs.precise_stat(stat.pid)
    return now if now and now.started == stat.started else None


def _exit_code(process: Process) -> int | None:
    """Returns how it ended, from its pidfd, which is then closed, or else from its last reading."""
    status = _wait_status(process.stat)
    if process.handle is not None:
        with suppress(OSError):
            answer = fcntl.ioctl(process.handle, _GET_INFO, _INFO.pack(_INFO_EXIT, 0))
            mask, code = _INFO.unpack(answer)
            status = code if mask & _INFO_EXIT else status
        os.close(process.handle)
    return None if status is None else os.waitstatus_to_exitcode(status)


def _wait_status(stat: Stat) -> int | None:
    """Returns the status that a reading shows. A zero is also shown in place of an unknown one.

    The status is set before the process frees its memory, which takes a large one a while.
    """
    if stat.wait_status and (stat.is_exiting or stat.has_ended):
        return stat.wait_status
    return 0 if stat.has_ended and not _is_closed_to_us(stat.pid) else None


def _is_closed_to_us(pid: int) -> bool:
    """Says whether the kernel hides a zombie's status, as it does for a setuid program."""
    try:
        os.readlink(f"/proc/{pid}/exe")
    except OSError as error:
        return isinstance(error, PermissionError)
    return False


def _invocation(stat: Stat) -> Invocation | None:
    """Returns what the process runs, or None in the middle of an exec."""
    home, program, folder, stdout = f"/proc/{stat.pid}", stat.command, "", ""
    with suppress(OSError):  # closed to us for a program that is setuid or may not be read
        folder = os.readlink(f"{home}/cwd")
        program = os.readlink(f"{home}/exe")
        stdout = os.readlink(f"{home}/fd/1")
    environment, line = procfs.read(f"{home}/environ"), procfs.read(f"{home}/cmdline")
    # These reads must all be of one program, and it may have called exec or exited between them.
    if not line or ((after := procfs.stat(stat.pid)) and after.stack not in (0, stat.stack)):
        return None
    words = os.fsdecode(line).removesuffix("\0").split("\0")
    return Invocation(stat.command, program, words, folder, environment or b"", stdout)
