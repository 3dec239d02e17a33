"""Follows a process and its descendants, and counts each of their faults once.

A process's `reaped` counters gain a child's whole life when it waits for that child. Whatever was
already counted while the child was followed is taken off that gain.
docs/internals/counting-faults.md has the rest.
"""

from __future__ import annotations

import os
from collections import Counter
from dataclasses import dataclass, field

from ctview.live import procfs
from ctview.live.counters.parent_counters import ParentCounters
from ctview.live.new_processes import Discovery, keeper_of
from ctview.live.procfs import NOTHING, Counts, Stat
from ctview.live.stillness import Stillness
from ctview.model.errors import CtviewError

_GLANCED_AT = 32
_CPU_ROUNDING = 2 / procfs.TICKS  # user and system time of reaped children are each cut to ticks


@dataclass
class Reading:
    """What one process did since the sample before."""

    stat: Stat
    own: Counts = NOTHING
    reaped: Counts = NOTHING  # what its children did that no reading of their own has
    ended: bool = False  # this is its last reading
    is_baseline: bool = False  # it is older than the watch, and is counted from here on
    new_children: int = 0
    memory: dict[str, float] = field(default_factory=dict)
    threads: list[Stat] = field(default_factory=list)  # once it has had several


@dataclass(eq=False)
class _Member:
    stat: Stat
    own: Counts = NOTHING  # how far its counters have been accounted for
    reaped: Counts = NOTHING
    cpu_ahead: float = 0.0  # of its children, counted before its rounded counter showed it
    is_baseline: bool = False
    has_had_threads: bool = False
    ended: bool = False
    gone: bool = False


class ProcessTree:
    """Reads the counters of a process and its descendants.

    It is not thread-safe. `from_birth` counts a process's whole life, for a child just started.
    """

    def __init__(self, pid: int, *, from_birth: bool = False) -> None:
        root = procfs.precise_stat(pid)
        if root is None:
            raise CtviewError(f"process {pid} has exited")
        self.root = root
        self.warnings: dict[str, None] = {}
        self._root = _Member(root, is_baseline=not from_birth)
        self._members = {pid: self._root}  # every process comes after its ancestors
        self._discovery = Discovery(root)
        keeper = keeper_of(root)
        self._keeper = keeper and _Member(keeper, reaped=keeper.reaped)  # only its gains count
        self._parent, self._stillness = ParentCounters(), Stillness()
        self._began = -1 if from_birth else procfs.ticks_since_boot()
        self._discover()

    def living(self) -> list[Stat]:
        """Returns the processes that still run, parents first."""
        members = self._members.values()
        return [each.stat for each in members if not (each.gone or each.stat.has_ended)]

    @property
    def root_has_ended(self) -> bool:
        return self._root.ended

    def baseline(self) -> list[Reading]:
        """Starts counting. Call it once, before `sample`, unless counting from birth."""
        self._began = procfs.ticks_since_boot() + 1
        self._discover()
        for member in self._members.values():
            member.is_baseline = True
        readings = self.sample()
        self._began -= 1
        return readings

    def sample(self) -> list[Reading]:
        """Returns a reading for each process that lives or has ended since the last call."""
        self._refresh()
        born = self._discover()
        readings = {pid: self._advance(member) for pid, member in self._members.items()}
        gone = [member for member in self._members.values() if member.gone]
        if keeper := self._keeper:
            readings[keeper.stat.pid] = self._advance(keeper)
        self._take_off(gone, readings)
        if keeper:  # the orphans that it reaped count as the command's children
            root = readings.get(self.root.pid) or Reading(self.root)
            root.reaped = root.reaped.plus(readings[keeper.stat.pid].reaped)
        fresh = [readings[pid] for pid, member in self._members.items() if not member.ended]
        for reading in fresh:
            self._complete(reading, born[reading.stat.pid])
        for member in gone:
            del self._members[member.stat.pid]
        self.glance()
        return fresh

    def glance(self) -> None:
        """Rereads the processes that a stranger will reap. Call it often; it is cheap."""
        heads = [each for each in self._members.values() if each.stat.parent not in self._members]
        del heads[_GLANCED_AT:]
        if self._stillness.holds([self._root.stat.parent, *(each.stat.pid for each in heads)]):
            return
        for member in heads:
            if not member.ended and (now := self._reread(member)):
                # Its `reaped` counters mean something only beside a reading of its children.
                member.stat = member.stat._replace(own=now.own)
                if member is self._root:
                    self._parent.look(now)

    def _reread(self, member: _Member) -> Stat | None:
        now = procfs.precise_stat(member.stat.pid)
        return now if now and now.started == member.stat.started and now.state != "X" else None

    def _refresh(self) -> None:
        """Reads until a whole pass loses nobody.

        Parents are read first, so a child that is still there is not in its parent's counters,
        and one that went during an earlier pass is.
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
                    _await_release(member.stat)

    def _discover(self) -> Counter[int]:
        """Adds new processes, and returns how many new children each member has."""
        born: Counter[int] = Counter()
        known = {pid: member.stat for pid, member in self._members.items()}
        for pid in self._discovery.newcomers(known):
            if (stat := procfs.precise_stat(pid)) and stat.state != "X":
                self._members[pid] = _Member(stat, is_baseline=stat.started < self._began)
                born[stat.parent] += not self._members[pid].is_baseline
        return born

    def _advance(self, member: _Member) -> Reading:
        stat = member.stat
        if member.is_baseline:
            member.own, member.reaped = stat.own, stat.reaped
        own = stat.own.at_least(member.own)
        reading = Reading(stat, own.minus(member.own), stat.reaped.minus(member.reaped))
        reading.is_baseline, member.is_baseline = member.is_baseline, False
        member.own, member.reaped = own, stat.reaped
        return reading

    def _take_off(self, gone: list[_Member], readings: dict[int, Reading]) -> None:
        """Takes what has been counted of each vanished process off its reaper's gain."""
        root, final = self._root, None
        if root in gone and not root.ended and (final := self._parent.final_counts()):
            rest = final.minus(root.own.plus(root.reaped))
            if rest.minor >= 0 and rest.major >= 0:
                readings[root.stat.pid].reaped = rest
            else:
                final = None
        for member in gone:
            counted = member.own.plus(member.reaped)
            for heir in self._heirs(member):
                gain = readings[heir.stat.pid].reaped
                # A gain too small to hold the child shows that this one did not wait for it.
                if gain.minor >= counted.minor and gain.major >= counted.major:
                    readings[heir.stat.pid].reaped = gain.minus(counted)
                    break
            else:
                if not (member.ended or readings[member.stat.pid].is_baseline) and not (
                    member is root and final
                ):
                    self._warn_of_lost_end(member)
        if final and not self._has_had_children:
            reading = readings[root.stat.pid]
            reading.own, reading.reaped = (
                reading.own.plus(reading.reaped.at_least(NOTHING)),
                NOTHING,
            )

    @property
    def _has_had_children(self) -> bool:
        return len(self._members) > 1 or self._root.reaped.minor > 0

    def _heirs(self, member: _Member) -> list[_Member]:
        """Returns who may hold its counts now: its parent or, if that has ended, one further up."""
        heirs: list[_Member] = []
        while (parent := self._members.get(member.stat.parent)) and parent not in heirs:
            if parent.stat.ignores_children:
                break
            heirs.append(parent)
            if not (heirs[0].gone or heirs[0].stat.has_ended):
                break
            member = parent
        return [*heirs, self._keeper] if self._keeper else heirs

    def _complete(self, reading: Reading, new_children: int) -> None:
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
                f"{stat.command} ignores SIGCHLD, so the kernel keeps no count of its ended "
                "children: what they did between two samples is missing"
            ] = None

    def _warn_of_lost_end(self, member: _Member) -> None:
        if member is self._root:
            text = f"{member.stat.command} was reaped before a last reading: its last moments are"
        else:
            text = "no watched process reaped some of the descendants: their last moments are"
        self.warnings[f"{text} not counted"] = None


def _await_release(process: Stat) -> None:
    """A child is marked dead just before its parent's counters gain it, and unlisted after."""
    for _ in range(1000):
        now = procfs.stat(process.pid)
        if now is None or now.started != process.started:
            return
        os.sched_yield()
