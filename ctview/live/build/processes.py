"""Finds the processes of a build as they come, and takes their last figures as they go.

It only reads /proc, so nothing here can hold up a build or change it.
"""

from __future__ import annotations

import fcntl
import os
import struct
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Protocol

from ctview.live import procfs
from ctview.live.build.commands import Command, Kind, identify
from ctview.live.new_processes import Discovery
from ctview.live.procfs import NOTHING, Counts, Stat
from ctview.live.sleep import MOST_WATCHED, WakeableSleep, open_pidfd

_ROUNDING = 2 / procfs.TICKS  # a parent's sums of user and system time are each cut to ticks
_PROMPT = 0.1  # seconds; after longer, a parent may have reaped much that nobody saw
_FULL_SCAN_PERIOD = 0.25  # seconds; a sleeper can gain an orphan without waking
_BRIEFEST_COMPILE = 0.006  # seconds
_FEWEST_FAULTS = 600  # of a compile; `sh -c mkdir` takes 250
_GET_INFO, _INFO_EXIT, _INFO = 0xC040FF0B, 8, struct.Struct("Q52xi")  # since Linux 6.15


def period_at(age: float) -> float:
    """Returns how long to wait before reading again what began `age` seconds ago."""
    return min(0.02, max(0.002, age / 10))


@dataclass(eq=False)
class Process:
    """One process of a build. Times are in seconds since the watch began."""

    stat: Stat
    start: float
    seen: float  # when its reading was last known to hold; at its end, when it ended
    parent: Process | None = None
    before: Counts = NOTHING  # what it had used when the watch began
    is_late: bool = False  # it is older than the watch
    command: Command | None = None  # until it has called exec
    image: tuple[str, int] | None = None  # what changes with each exec
    read_at: float = 0.0
    clock: float | None = None  # its CPU time at the last scan
    peak: int = 0
    peak_time: float = 0.0  # when that was last known to hold
    children: list[Process] = field(default_factory=list)  # those that run
    in_children: Counts = NOTHING  # what its ended children are known to have used
    has_had_children: bool = False
    ended: bool = False
    blind: float = 0.0  # seconds at its end for which there is no reading
    exit_code: int | None = None  # negative after a signal
    folder: str = ""  # of a build tool, where it was when it first started a child
    handle: int | None = None  # a pidfd

    @property
    def kind(self) -> Kind:
        return self.command.kind if self.command else Kind.OVERHEAD

    @property
    def own(self) -> Counts:
        return self.stat.own.minus(self.before)

    @property
    def unseen(self) -> Counts:
        """What its children used beyond their own readings."""
        seen = self.in_children
        for child in self.children:
            seen = seen.plus(child.whole)
        return self.stat.reaped.minus(seen).at_least(NOTHING)

    @property
    def whole(self) -> Counts:
        """What it and its ended children used, as its parent will count it."""
        return self.stat.own.plus(self.stat.reaped.at_least(self.in_children))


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
        self._baseline, self._now, self._sleep, self._listener = baseline, now, sleep, listener
        self._discovery = Discovery(root)
        self._zombies: dict[int, Stat] = {}  # or they would be discovered again
        self._last_scan = self._last_full_scan = self._last_gap = 0.0

    def adopt(self, pids: list[int]) -> None:
        """Begins to follow these, which must come parents first."""
        for pid in pids:
            if pid not in self.running and pid not in self._zombies:
                self._add(pid)

    def scan(self) -> None:
        """Looks for new processes, and reads those whose turn it is."""
        self._last_gap = self._gap_end()
        self._last_scan = now = self._now()
        asleep = {pid for pid, each in self.running.items() if _sleeps_on(each, now)}
        if now - self._last_full_scan > _FULL_SCAN_PERIOD:
            asleep, self._last_full_scan = set(), now
        self._reread([p for p in self.running.values() if _is_due(p, now)])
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
            self._end(process)

    def _add(self, pid: int) -> None:
        read_at, stat = self._now(), procfs.precise_stat(pid)
        if stat is None:
            return
        if (parent := self.running.get(stat.parent)) and parent.kind is Kind.OVERHEAD:
            self._reread([parent])  # it may have become a compiler since it was last read
        now = self.last_change = self._now()
        age = time.clock_gettime(time.CLOCK_BOOTTIME) - (stat.started + 1) / procfs.TICKS
        start = max(0.0, now - max(age, stat.own.cpu / stat.threads))
        process = self.running[pid] = Process(stat, start, now, self.running.get(stat.parent))
        if (old := self._baseline.get(pid)) and old.started == stat.started:
            process.before, process.in_children, process.is_late = old.own, old.reaped, True
        if process.parent:
            process.parent.children.append(process)
            process.parent.has_had_children = True
            if process.parent.kind is Kind.BUILD_TOOL and not process.parent.folder:
                with suppress(OSError):
                    process.parent.folder = os.readlink(f"/proc/{stat.parent}/cwd")
        if len(self.running) < MOST_WATCHED:
            process.handle = open_pidfd(pid)
        self._sleep.watch(pid)
        self._listener.born(process)
        self._update(process, stat, read_at)
        if stat.has_ended:
            self._end(process)

    def _reread(self, processes: list[Process]) -> None:
        for process in reversed(processes):  # children first, as they end first
            if process.ended:
                continue
            read_at, stat = self._now(), _again(process.stat)
            if stat:
                self._update(process, stat, read_at)
            else:
                process.blind = self._now() - process.seen
                self._ask_parent(process)
            if not stat or stat.has_ended:
                self._end(process)

    def _update(self, process: Process, stat: Stat, read_at: float) -> None:
        """Takes a reading. It is dated from before, as this thread can be held up at any time."""
        old, read_before = process.stat, process.read_at
        process.stat = stat._replace(own=stat.own.at_least(old.own))
        process.seen = process.read_at = read_at
        if stat.reaped.minor > old.reaped.minor or stat is old:
            process.has_had_children |= stat.reaped.minor > 0
            self._look_for_missed(process, read_before)
        if stat.has_ended or stat.is_fork:
            return
        is_lto = process.command and stat.command.startswith("lto1")  # it renames itself
        is_new = stat.stack or not process.command  # an exiting process has no stack
        image = stat.command, stat.stack
        if image != process.image and is_new and not is_lto and (command := _command(stat)):
            process.command, process.image, process.peak = command, image, 0
            self._listener.identified(process)
        if process.kind is not Kind.BUILD_TOOL and (peak := procfs.peak_memory(stat.pid)):
            process.peak, process.peak_time = max(process.peak, peak), process.seen

    def _look_for_missed(self, parent: Process, read_at: float) -> None:
        """Notes a gain in the parent's counters that no child of its explains."""
        if _is_in_a_job(parent):
            return
        unseen = parent.unseen
        parent.in_children = parent.in_children.plus(unseen._replace(cpu=0))
        self.has_missed |= unseen.minor >= _FEWEST_FAULTS and self._gap_end() >= read_at

    def _gap_end(self) -> float:
        """Returns when there had last been no scan for as long as a compile takes, maybe now."""
        now = self._now()
        return now if now - self._last_scan > _BRIEFEST_COMPILE else self._last_gap

    def _ask_parent(self, child: Process) -> None:
        """Gives a child that is gone what its parent has just gained, if that can only be its."""
        parent = child.parent
        if not parent or parent.ended or child.blind > _PROMPT:
            return
        now = _again(parent.stat)
        others = (each for each in parent.children if each is not child)
        if now is None or not all(map(_again, (each.stat for each in others))):
            return
        gain = now.reaped.minus(parent.in_children).minus(child.whole)
        most = child.blind * child.stat.threads
        # A fault takes a microsecond or more, so beyond that some stranger was reaped too.
        may_be_a_job = gain.minor >= _FEWEST_FAULTS and child.blind > _BRIEFEST_COMPILE
        if (
            gain.major >= 0
            and 0 <= gain.minor <= most * 1e6
            and (_is_in_a_job(parent) or not may_be_a_job)
        ):
            cpu = now.reaped.minus(parent.stat.reaped).cpu - child.whole.cpu - _ROUNDING
            own = child.stat.own.plus(gain._replace(cpu=min(max(cpu, 0), most)))
            child.stat = child.stat._replace(own=own)

    def _end(self, process: Process) -> None:
        pid, now = process.stat.pid, self._now()
        process.ended, process.seen = True, min(now, process.seen + _PROMPT)
        process.exit_code, self.last_change = _exit_code(process), now
        if process.stat.has_ended:
            self._zombies[pid] = process.stat
            is_unknown = not (
                process.stat.is_fork or (process.image and process.image[0] == process.stat.command)
            )
            is_large = process.own.minor >= _FEWEST_FAULTS
            self.has_missed |= is_unknown and is_large and not _is_in_a_job(process)
        del self.running[pid]
        if parent := process.parent:
            parent.children.remove(process)
            parent.in_children = parent.in_children.plus(process.whole)
        self._listener.ended(process)


def _is_in_a_job(process: Process | None) -> bool:
    """Says whether it is a compile or a link, or below one, so that its children are that job's."""
    while process and process.kind not in (Kind.COMPILE, Kind.LINK):
        process = process.parent
    return process is not None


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
    if process.peak_time == process.seen:
        process.peak_time = now
    process.seen = now
    return True


def _is_due(process: Process, now: float) -> bool:
    is_about_to_exec = process.stat.is_fork and not process.has_had_children
    return is_about_to_exec or now - process.seen >= 0.7 * period_at(now - process.start)


def _again(stat: Stat) -> Stat | None:
    now = procfs.precise_stat(stat.pid)
    return now if now and now.started == stat.started else None


def _exit_code(process: Process) -> int | None:
    """Returns how it ended, from its zombie or else from its pidfd, which is then closed."""
    status = process.stat.wait_status if process.stat.has_ended else None
    if process.handle is not None:
        with suppress(OSError):
            answer = fcntl.ioctl(process.handle, _GET_INFO, _INFO.pack(_INFO_EXIT, 0))
            mask, code = _INFO.unpack(answer)
            status = code if mask & _INFO_EXIT else status
        os.close(process.handle)
    return None if status is None else os.waitstatus_to_exitcode(status)


def _command(stat: Stat) -> Command | None:
    """Returns what the process runs, or None in the middle of an exec."""
    home, program, folder = f"/proc/{stat.pid}", stat.command, ""
    with suppress(OSError):  # closed to us for a program that is setuid or may not be read
        folder = os.readlink(f"{home}/cwd")
        program = os.readlink(f"{home}/exe")
    environment, line = procfs.read(f"{home}/environ"), procfs.read(f"{home}/cmdline")
    # These reads must all be of one program, and it may have called exec or exited between them.
    if not line or ((after := procfs.stat(stat.pid)) and after.stack not in (0, stat.stack)):
        return None
    words = os.fsdecode(line).removesuffix("\0").split("\0")
    command = identify(stat.command, program, words, folder, lambda: _variables(environment or b""))
    if command.kind is Kind.TOOL:  # a generator often writes to its standard output
        with suppress(OSError):
            return replace(command, words=[*command.words, os.readlink(f"{home}/fd/1")])
    return command


@lru_cache(maxsize=64)  # most compiles share one
def _variables(environment: bytes) -> dict[str, str]:
    pairs = (entry.partition("=") for entry in os.fsdecode(environment).split("\0"))
    return {name: value for name, _, value in pairs if name}
