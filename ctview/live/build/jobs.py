"""Finds the jobs of a build as they come, and takes their last figures as they go."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from ctview.live import procfs
from ctview.live.build.commands import Command, Kind, identify
from ctview.live.new_processes import Discovery
from ctview.live.procfs import NOTHING, Counts, Stat
from ctview.live.sleep import WakeableSleep

_ROUNDING = 2 / procfs.TICKS  # a parent's sums of user and system time are each cut to ticks
_PROMPT = 0.1  # seconds; after longer, a parent may have reaped much that nobody saw


@dataclass(eq=False)
class Process:
    stat: Stat
    start: float
    seen: float  # when it was last known to run
    before: Counts = NOTHING  # what it had used when the watch began
    is_late: bool = False  # it is older than the watch
    command: Command | None = None  # until it has called exec
    identified_as: str = ""
    peak: int = 0
    has_had_children: bool = False
    muddled_until: int = -1  # a scan; until then its reading may lack a child that has ended
    ended: bool = False

    @property
    def used(self) -> Counts:
        return self.stat.own.minus(self.before)

    @property
    def is_job(self) -> bool:
        kind = self.command.kind if self.command else Kind.OVERHEAD
        return kind is Kind.GCC or (kind is not Kind.OVERHEAD and not self.has_had_children)


class Processes:
    """Not thread-safe. A job is charged its own counters only, so nothing can count twice."""

    def __init__(
        self,
        root: Stat,
        baseline: Mapping[int, Stat],
        now: Callable[[], float],
        sleep: WakeableSleep,
    ) -> None:
        self.running: dict[int, Process] = {}  # parents first
        self._baseline, self._now, self._sleep = baseline, now, sleep
        self._discovery = Discovery(root)
        self._zombies: dict[int, Stat] = {}  # or they would be discovered again
        self._scans = 0
        self._add(root.pid)

    def scan(self) -> list[Process]:
        """Rereads them all, and returns those that have ended."""
        ended = self._reread(list(self.running.values()))
        self._scans += 1
        for zombie in self._zombies.values():
            self._muddle(zombie.parent)
        self._zombies = {pid: stat for pid, stat in self._zombies.items() if _again(stat)}
        known = {pid: each.stat for pid, each in self.running.items()} | self._zombies
        ended += filter(None, map(self._add, self._discovery.newcomers(known)))
        return ended

    def exited(self, pids: list[int]) -> list[Process]:
        """Call it at once: the parent is about to reap them."""
        return self._reread([self.running[pid] for pid in pids if pid in self.running])

    def adopt(self, pids: list[int]) -> None:
        for pid in pids:
            if pid not in self.running and pid not in self._zombies:
                self._add(pid)

    def read_clock(self, process: Process) -> None:
        """Cheaper than a scan, and keeps the CPU time fresh in case the end is missed."""
        with suppress(OSError):
            own = process.stat.own.at_least(Counts(cpu=procfs.cpu_time(process.stat.pid)))
            process.stat, process.seen = process.stat._replace(own=own), self._now()

    def _add(self, pid: int) -> Process | None:
        """Returns it if it has ended already."""
        stat = procfs.precise_stat(pid)
        if stat is None:
            return None
        now = self._now()
        age = time.clock_gettime(time.CLOCK_BOOTTIME) - (stat.started + 0.5) / procfs.TICKS
        process = Process(stat, max(0.0, now - max(age, stat.own.cpu / stat.threads)), now)
        if (old := self._baseline.get(pid)) and old.started == stat.started:
            process.before, process.is_late = old.own, True
        if parent := self.running.get(stat.parent):
            parent.has_had_children = True
        self.running[pid] = process
        self._update(process, stat)
        return self._end(process) if stat.has_ended else None

    def _reread(self, processes: list[Process]) -> list[Process]:
        earlier = {pid: each.stat for pid, each in self.running.items()}
        gone, ended = [], []
        for process in processes:
            if stat := _again(process.stat):
                self._update(process, stat)
                ended += [process] if stat.has_ended else []
            else:
                gone.append(process)
        for process in gone:
            parent = self.running.get(process.stat.parent)
            siblings = sum(stat.parent == process.stat.parent for stat in earlier.values())
            if process.is_job and siblings == 1 and parent and parent.muddled_until < self._scans:
                self._ask_parent(process, earlier[parent.stat.pid])
        return list(map(self._end, ended + gone))

    def _update(self, process: Process, stat: Stat) -> None:
        process.stat = stat._replace(own=stat.own.at_least(process.stat.own))
        process.seen = self._now()
        process.has_had_children |= stat.reaped.minor > 0
        if stat.has_ended or stat.is_fork:
            return
        is_settled = process.command and process.command.kind is Kind.GCC  # lto1 renames itself
        if stat.command != process.identified_as and not is_settled and (new := _command(stat)):
            process.command, process.identified_as, process.peak = new, stat.command, 0
            if process.is_job:
                self._sleep.watch(stat.pid)
        if process.is_job:
            process.peak = max(process.peak, procfs.peak_memory(stat.pid))

    def _ask_parent(self, job: Process, parent: Stat) -> None:
        """An only child's whole life is what its parent's counters have just gained."""
        unseen, now = self._now() - job.seen, _again(parent)
        if now is None or unseen > _PROMPT or job.stat.reaped != NOTHING:
            return
        own, gain = job.stat.own, now.reaped.minus(parent.reaped)
        most = own.cpu + unseen * job.stat.threads
        if gain.minor >= own.minor and gain.major >= own.major and gain.cpu <= most + _ROUNDING:
            certain = gain.cpu - (_ROUNDING if parent.reaped.cpu else 0)
            job.stat = job.stat._replace(own=own.at_least(gain._replace(cpu=min(certain, most))))

    def _end(self, process: Process) -> Process:
        pid, now = process.stat.pid, self._now()
        process.ended, process.seen = True, min(now, process.seen + _PROMPT)
        if process.stat.has_ended:
            self._zombies[pid] = process.stat
        del self.running[pid]
        self._muddle(process.stat.parent)
        return process

    def _muddle(self, pid: int) -> None:
        if parent := self.running.get(pid):
            parent.muddled_until = self._scans + 1


def _again(stat: Stat) -> Stat | None:
    now = procfs.precise_stat(stat.pid)
    return now if now and now.started == stat.started else None


def _command(stat: Stat) -> Command | None:
    """None in the middle of an exec."""
    line = procfs.read(f"/proc/{stat.pid}/cmdline")
    if not line:
        return None
    program, folder = stat.command, ""
    with suppress(OSError):  # closed to us for a program that is setuid or may not be read
        folder = os.readlink(f"/proc/{stat.pid}/cwd")
        program = os.path.basename(os.readlink(f"/proc/{stat.pid}/exe"))
    return identify(stat.command, program, os.fsdecode(line).rstrip("\0").split("\0"), folder)
