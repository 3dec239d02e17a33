"""Tracks a process and its descendants, and counts each of their page faults exactly once.

When a process waits for a child, the kernel adds the child's lifetime totals to the parent's
counters for reaped children. ctview has already counted part of those totals while the child ran,
and subtracts that part. See docs/internals/counting-faults.md.
"""

from __future__ import annotations

import os
import time
from collections import Counter
from dataclasses import dataclass, field
from math import inf

from ctview.live import procfs
from ctview.live.idle_check import IdleCheck
from ctview.live.new_processes import Discovery, keeper_of
from ctview.live.procfs import NOTHING, Counts, Stat
from ctview.model.errors import CtviewError

_MAX_REREAD_PROCESSES = 32
_CPU_ROUNDING = 2 / procfs.TICKS  # user and system time of reaped children are each cut to ticks
_SECONDS_WITHOUT_REAPING = 1.0


@dataclass
class Reading:
    """The page faults, CPU time and memory use of one process since the previous sample."""

    stat: Stat
    own: Counts = NOTHING
    reaped: Counts = NOTHING  # counts of its reaped children that their own readings missed
    ended: bool = False  # this is its last reading
    is_baseline: bool = False  # it predates the watch, so counting starts at this reading
    new_children: int = 0
    memory: dict[str, float] = field(default_factory=dict)
    threads: list[Stat] = field(default_factory=list)  # once it has had several


@dataclass(eq=False)
class _TrackedProcess:
    stat: Stat
    own: Counts = NOTHING  # the counter values that have been reported so far
    reaped: Counts = NOTHING
    cpu_ahead: float = 0.0  # children's CPU time reported ahead of the rounded kernel counter
    is_baseline: bool = False
    has_had_threads: bool = False
    ended: bool = False
    gone: bool = False


class ProcessTree:
    """Reads the page fault and CPU counters of a process and its descendants. Not thread-safe.

    With `from_birth`, counts include everything since the process started. Use that for a child
    that ctview has just launched.
    """

    def __init__(self, pid: int, *, from_birth: bool = False) -> None:
        root = procfs.precise_stat(pid)
        if root is None:
            raise CtviewError(f"process {pid} has exited")
        self.root = root
        self.warnings: dict[str, None] = {}
        self._root = _TrackedProcess(root, is_baseline=not from_birth)
        self._members = {pid: self._root}  # every process comes after its ancestors
        self._discovery = Discovery(root)
        keeper = keeper_of(root)
        # Only the orphans that the keeper reaps from now on are counted.
        self._keeper = keeper and _TrackedProcess(keeper, reaped=keeper.reaped)
        self._parent, self._idle_check = ParentCounters(), IdleCheck()
        self._began = -1 if from_birth else procfs.ticks_since_boot()
        self._discover()

    def living(self) -> list[Stat]:
        """Returns the processes that still run, parents first."""
        members = self._members.values()
        return [member.stat for member in members if not (member.gone or member.stat.has_ended)]

    @property
    def root_has_ended(self) -> bool:
        return self._root.ended

    def baseline(self) -> list[Reading]:
        """Reads and returns each process's initial counters. Later samples are relative to these.

        Call this once before `sample`, unless the tree was created with `from_birth`.
        """
        self._began = procfs.ticks_since_boot() + 1
        self._discover()
        for member in self._members.values():
            member.is_baseline = True
        readings = self.sample()
        self._began -= 1
        return readings

    def sample(self) -> list[Reading]:
        """Returns each process's page faults, CPU time and memory use since the last call.

        Processes that have exited since that call are included.
        """
        self._refresh()
        born = self._discover()
        readings = {pid: self._advance(member) for pid, member in self._members.items()}
        gone = [member for member in self._members.values() if member.gone]
        if keeper := self._keeper:
            readings[keeper.stat.pid] = self._advance(keeper)
        self._subtract_counted(gone, readings)
        if keeper:  # the orphans that it reaped count as the command's children
            root = readings.get(self.root.pid) or Reading(self.root)
            root.reaped = root.reaped.plus(readings[keeper.stat.pid].reaped)
        fresh = [readings[pid] for pid, member in self._members.items() if not member.ended]
        for reading in fresh:
            self._finish_reading(reading, born[reading.stat.pid])
        for member in gone:
            del self._members[member.stat.pid]
        self.glance()
        return fresh

    def glance(self) -> None:
        """Rereads the counters of each watched process that has no watched parent.

        ctview normally recovers an exited process's final counts from the parent's counters. That
        does not work for these processes, so call this method often. It is cheap.
        """
        members = self._members
        heads = [member for member in members.values() if member.stat.parent not in members]
        del heads[_MAX_REREAD_PROCESSES:]
        if self._idle_check.are_idle([self._root.stat.parent, *(head.stat.pid for head in heads)]):
            return
        for member in heads:
            if not member.ended and (now := self._reread(member)):
                # The `reaped` counters are only valid together with a reading of the children.
                member.stat = member.stat._replace(own=now.own)
                if member is self._root:
                    self._parent.update(now)

    def _reread(self, member: _TrackedProcess) -> Stat | None:
        now = procfs.precise_stat(member.stat.pid)
        return now if now and now.started == member.stat.started and now.state != "X" else None

    def _refresh(self) -> None:
        """Rereads the counters of all watched processes, and starts again if one disappears.

        Parents are read before their children. The result is consistent: a parent's totals for
        reaped children include every child that has disappeared, and no child that still exists.
        """
        lost = True
        while lost:
            lost = False
            if self._keeper:
                self._keeper.stat = self._reread(self._keeper) or self._keeper.stat
            for member in self._members.values():
                if member.gone:
                    continue
                if now := self._reread(member):
                    member.stat = now
                else:
                    member.gone = lost = True
                    _wait_until_released(member.stat)

    def _discover(self) -> Counter[int]:
        """Starts tracking new descendants. Returns the number of new children by parent pid."""
        born: Counter[int] = Counter()
        known = {pid: member.stat for pid, member in self._members.items()}
        for pid in self._discovery.newcomers(known):
            if (stat := procfs.precise_stat(pid)) and stat.state != "X":
                self._members[pid] = _TrackedProcess(stat, is_baseline=stat.started < self._began)
                born[stat.parent] += not self._members[pid].is_baseline
        return born

    def _advance(self, member: _TrackedProcess) -> Reading:
        stat = member.stat
        if member.is_baseline:
            member.own, member.reaped = stat.own, stat.reaped
        own = stat.own.at_least(member.own)
        reading = Reading(stat, own.minus(member.own), stat.reaped.minus(member.reaped))
        reading.is_baseline, member.is_baseline = member.is_baseline, False
        member.own, member.reaped = own, stat.reaped
        return reading

    def _subtract_counted(self, gone: list[_TrackedProcess], readings: dict[int, Reading]) -> None:
        """Corrects `readings` so that the usage of reaped processes is not counted twice.

        `gone` lists the reaped processes, and `readings` is keyed by pid. The kernel adds a reaped
        process's totals to the counters of its reaper, usually the parent. ctview has already
        reported part of those totals, so this subtracts that part from the reaper's reading.
        """
        root, final = self._root, None
        if root in gone and not root.ended and (final := self._parent.final_counts()):
            rest = final.minus(root.own.plus(root.reaped))
            if rest.minor >= 0 and rest.major >= 0:
                readings[root.stat.pid].reaped = rest
            else:
                final = None
        for member in gone:
            counted = member.own.plus(member.reaped)
            for reaper in self._possible_reapers(member):
                gain = readings[reaper.stat.pid].reaped
                # If the increase is less than the child's counts, this process did not reap it.
                if gain.minor >= counted.minor and gain.major >= counted.major:
                    readings[reaper.stat.pid].reaped = gain.minus(counted)
                    break
            else:
                is_complete = member.ended or (member is root and final)
                if not (is_complete or readings[member.stat.pid].is_baseline):
                    self._warn_of_missed_exit(member)
        if final and not self._has_had_children:
            reading = readings[root.stat.pid]
            reading.own = reading.own.plus(reading.reaped.at_least(NOTHING))
            reading.reaped = NOTHING

    @property
    def _has_had_children(self) -> bool:
        return len(self._members) > 1 or self._root.reaped.minor > 0

    def _possible_reapers(self, member: _TrackedProcess) -> list[_TrackedProcess]:
        """Returns the processes that may have reaped `member`, the most likely first.

        The parent comes first. If the parent has exited, the other ancestors follow. If ctview
        started the command, the last item is ctview's helper process, which adopts orphans.
        """
        reapers: list[_TrackedProcess] = []
        while (parent := self._members.get(member.stat.parent)) and parent not in reapers:
            if parent.stat.ignores_children:
                break
            reapers.append(parent)
            if not (reapers[0].gone or reapers[0].stat.has_ended):
                break
            member = parent
        return [*reapers, self._keeper] if self._keeper else reapers

    def _finish_reading(self, reading: Reading, new_children: int) -> None:
        stat = reading.stat
        member = self._members[stat.pid]
        cpu = reading.reaped.cpu - member.cpu_ahead
        member.cpu_ahead = min(max(-cpu, 0.0), _CPU_ROUNDING)
        reading.reaped = reading.reaped._replace(cpu=max(cpu, 0.0))
        reading.new_children = new_children
        reading.ended = member.ended = member.gone or stat.has_ended
        if reading.ended:
            return
        reading.memory = procfs.memory(stat)
        member.has_had_threads |= stat.threads > 1
        if member.has_had_threads:
            threads = (procfs.stat(stat.pid, tid) for tid in procfs.thread_ids(stat))
            reading.threads = [thread for thread in threads if thread]
        if stat.ignores_children:
            self.warnings[
                f"{stat.command} ignores SIGCHLD, so the kernel keeps no totals for its exited "
                "children. Their page faults and CPU time after their last sample are missing"
            ] = None

    def _warn_of_missed_exit(self, member: _TrackedProcess) -> None:
        if member is self._root:
            cause = f"{member.stat.command} exited before ctview could read its final counters"
        else:
            cause = "Some child processes were reaped by a process that ctview does not watch"
        self.warnings[f"{cause}, so the final page faults and CPU time are not counted"] = None


def _wait_until_released(process: Stat) -> None:
    """Waits briefly until a dead process has disappeared from /proc.

    The kernel first marks a child as dead, then adds the child's totals to the parent's counters,
    and then removes the child from /proc. So the parent's counters are up to date once the child
    has disappeared.
    """
    for _ in range(1000):
        now = procfs.stat(process.pid)
        if now is None or now.started != process.started:
            return
        os.sched_yield()


class ParentCounters:
    """Derives the final page faults and CPU time of a process from the counters of its parent.

    When a parent reaps a child, the kernel adds the child's totals to the parent's counters. If
    ctview did not read the child's final totals in time, those counters are the only source.
    """

    def __init__(self) -> None:
        self._parent: Stat | None = None
        self._siblings: set[int] = set()
        self._last_reaping = -inf

    def update(self, child: Stat) -> None:
        parent = procfs.stat(child.parent)
        children = set(procfs.children(parent)) if parent else set()
        if parent and child.pid in children and (now := procfs.stat(child.pid)):
            if now.state == "X":
                return
            if self._parent and self._parent.reaped != parent.reaped:
                self._last_reaping = time.monotonic()
            self._parent, self._siblings = parent, children - {child.pid}

    def final_counts(self) -> Counts | None:
        """Returns the final totals of the reaped child, including the descendants that it reaped.

        Returns None if the parent may have reaped other children too, so that the totals are mixed.
        """
        before = self._parent
        if before is None or time.monotonic() - self._last_reaping < _SECONDS_WITHOUT_REAPING:
            return None
        after = procfs.stat(before.pid)
        if after is None or after.started != before.started:
            return None
        if not self._siblings.issubset(procfs.children(after)):
            return None
        return after.reaped.minus(before.reaped)
