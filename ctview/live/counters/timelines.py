"""Builds timelines of page faults, CPU time and memory for each watched process and thread."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from ctview.live import procfs
from ctview.live.counters.history import EndedTimelines, History
from ctview.live.counters.process_tree import Reading
from ctview.live.procfs import NOTHING, TICKS, Counts, Stat
from ctview.model.costs import Values
from ctview.model.timeline import (
    ANON_SUM,
    CHILD_SUM,
    FILE_SUM,
    FORK_SUM,
    IO_SUMS,
    NUMA_BALANCING,
    PAGE_SIZE,
    RSS,
    RSS_ANON,
    RSS_FILE,
    VIRTUAL,
    Timeline,
)

_MAX_ENDED_PROCESSES = 200
_CHANGES = {name: name for name in IO_SUMS} | {RSS_ANON: ANON_SUM, RSS_FILE: FILE_SUM}
_MAX_THREAD_SAMPLES = 450
_MAX_ENDED_THREADS = 40
_CPU_ROUNDING = 2 / TICKS  # a thread's user and system time are each cut to ticks


class _ProcessTimeline:
    def __init__(self, first: Reading) -> None:
        self.history = History(first.stat.pid, first.stat.command)
        self._at_start: Values = first.memory if first.is_baseline else dict.fromkeys(_CHANGES, 0.0)
        self._threads = ThreadTimelines(first, self.history) if first.threads else None
        # Its history without its children's counts, once that differs and until it has threads.
        self._alone: History | None = None
        self._own = NOTHING
        self._children = 0

    def add(self, time: float, length: float, reading: Reading) -> None:
        if reading.threads and not self._threads:
            self._threads, self._alone = ThreadTimelines(reading, self._alone or self.history), None
        if self._threads:
            self._threads.add(time, length, reading)
        elif self._alone or reading.reaped != NOTHING:
            self._alone = self._alone or self.history.counts_only(self._own, _MAX_THREAD_SAMPLES)
            self._alone.add(time, length, reading.own, {})
        self._own = self._own.plus(reading.own)
        self._children += reading.new_children
        values = {name: size for name, size in reading.memory.items() if name not in IO_SUMS}
        for name, change in _CHANGES.items():
            if name in reading.memory and name in self._at_start:
                values[change] = reading.memory[name] - self._at_start[name]
        counts = reading.own.plus(reading.reaped)
        values[CHILD_SUM] = self.history.total.minor + counts.minor - self._own.minor
        values[FORK_SUM] = self._children
        self.history.timeline.command = reading.stat.command
        self.history.add(time, length, counts, values)

    def timeline(self) -> Timeline:
        timeline = self.history.copy()
        timeline.threads = self._threads.timelines() if self._threads else []
        return timeline


class TimelineBuilder:
    """Builds a timeline for each process, and an overall timeline. Not thread-safe.

    Times are in seconds since ctview first read the counters.
    """

    def __init__(self, root: Stat, baseline: Iterable[Reading] = ()) -> None:
        self.time = 0.0
        self._root = root.pid, root.started
        self._facts = {
            PAGE_SIZE: str(procfs.PAGE),
            NUMA_BALANCING: "on" if procfs.balances_numa() else "off",
        }
        self._overall = History(root.pid, root.command)
        self._running: dict[tuple[int, int], _ProcessTimeline] = {}  # by pid and start
        self._ended_root: list[Timeline] = []
        self._ended = EndedTimelines("processes", _MAX_ENDED_PROCESSES)
        for reading in baseline:
            if not reading.ended:
                self._process(reading)

    @property
    def total(self) -> Counts:
        return self._overall.total

    @property
    def command(self) -> str:
        """The name of the root process, which changes when that process calls exec."""
        return self._overall.timeline.command

    def add(self, time: float, readings: Iterable[Reading]) -> None:
        length, self.time = time - self.time, time
        counts = NOTHING
        sizes: defaultdict[str, float] = defaultdict(float)
        for reading in readings:
            key, process = (reading.stat.pid, reading.stat.started), self._process(reading)
            process.add(time, length, reading)
            counts = counts.plus(reading.own).plus(reading.reaped)
            for name in (RSS, VIRTUAL):
                if name in reading.memory:
                    sizes[name] += reading.memory[name]
            if key == self._root:
                self._overall.timeline.command = reading.stat.command
            if reading.ended:
                timeline = self._running.pop(key).timeline()
                timeline.ended = True
                (self._ended_root.append if key == self._root else self._ended.add)(timeline)
        self._overall.add(time, length, counts, sizes)
        self._overall.timeline.ended = not self._running

    def timelines(self) -> list[Timeline]:
        """Returns copies of the timelines of all processes, starting with the root process."""
        running = [process.timeline() for process in self._running.values()]
        return [*self._ended_root, *running, *self._ended.timelines()]

    def overall(self) -> Timeline:
        return self._overall.copy()

    def _process(self, reading: Reading) -> _ProcessTimeline:
        key = reading.stat.pid, reading.stat.started
        if key not in self._running:
            process = self._running[key] = _ProcessTimeline(reading)
            process.history.timeline.parent = None if key == self._root else reading.stat.parent
            process.history.timeline.facts = self._facts
        return self._running[key]


class ThreadTimelines:
    """Splits the page faults and CPU time of one process into a timeline for each thread.

    Create this when ctview first sees several threads in the process. `alone` is the process's
    timeline up to that moment. The main thread's timeline starts as a copy of `alone`.
    """

    def __init__(self, reading: Reading, alone: History) -> None:
        pid = reading.stat.pid
        self._running: dict[tuple[int, int], History] = {}  # by id and start
        self._counted: dict[tuple[int, int], Counts] = {}
        self._ended = EndedTimelines("threads", _MAX_ENDED_THREADS)
        self._unseen = History(0, "(ended between samples)", _MAX_THREAD_SAMPLES)
        self._unassigned = NOTHING
        for thread in reading.threads:
            if reading.is_baseline:
                self._begin(thread, pid, thread.own)
            elif thread.pid == pid:
                counted = thread.own.at_most(reading.stat.own.minus(reading.own))
                # What exceeds the main thread's counters was done by threads that no sample saw.
                earlier = alone.counts_only(alone.total.at_most(counted), _MAX_THREAD_SAMPLES)
                self._begin(thread, pid, counted, earlier)
                self._unassigned = alone.total.minus(earlier.total)

    def add(self, time: float, length: float, reading: Reading) -> None:
        pid = reading.stat.pid
        self._unassigned = self._unassigned.plus(reading.own)
        present = {(thread.pid, thread.started): thread for thread in reading.threads}
        for key, thread in present.items():
            history = self._running.get(key) or self._begin(thread, pid, NOTHING)
            history.timeline.command = thread.command
            counts = thread.own.minus(self._counted[key]).at_least(NOTHING)
            # Threads are read just after their process. Defer any counts that it does not show yet.
            counts = counts.at_most(self._unassigned.at_least(NOTHING))._replace(cpu=counts.cpu)
            history.add(time, length, counts, {})
            self._counted[key] = self._counted[key].plus(counts)
            self._unassigned = self._unassigned.minus(counts)
        for key in [key for key in self._running if key not in present]:
            del self._counted[key]
            self._ended.add(self._running.pop(key).timeline)
        rest = self._unassigned.at_least(NOTHING)
        has_cpu = rest.cpu > _CPU_ROUNDING * (len(present) + 1)
        if rest.minor or rest.major or has_cpu or self._unseen.timeline.times:
            self._unseen.add(time, length, rest, {})
            self._unassigned = self._unassigned.minus(rest)

    def timelines(self) -> list[Timeline]:
        unseen = [self._unseen] if self._unseen.timeline.times else []
        running = [history.copy() for history in (*self._running.values(), *unseen)]
        return running + self._ended.timelines()

    def _begin(
        self, thread: Stat, pid: int, counted: Counts, earlier: History | None = None
    ) -> History:
        key = thread.pid, thread.started
        history = earlier or History(thread.pid, thread.command, _MAX_THREAD_SAMPLES)
        self._running[key] = history
        history.timeline.parent = pid
        self._counted[key] = counted
        return history
