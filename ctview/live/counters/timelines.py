"""Turns the readings of a process tree into timelines."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from ctview.live import procfs
from ctview.live.counters.ended import EndedTimelines
from ctview.live.counters.history import History
from ctview.live.counters.process_tree import Reading
from ctview.live.counters.threads import THREAD_SAMPLES, Threads
from ctview.live.procfs import NOTHING, Counts, Stat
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

_ENDED = 200
_CHANGES = {name: name for name in IO_SUMS} | {RSS_ANON: ANON_SUM, RSS_FILE: FILE_SUM}


class _Process:
    def __init__(self, first: Reading) -> None:
        self.history = History(first.stat.pid, first.stat.command)
        self._at_start: Values = first.memory if first.is_baseline else dict.fromkeys(_CHANGES, 0.0)
        self._threads = Threads(first, self.history) if first.threads else None
        # Its history without its children's counts, once that differs and until it has threads.
        self._alone: History | None = None
        self._own = NOTHING
        self._children = 0

    def add(self, time: float, length: float, reading: Reading) -> None:
        if reading.threads and not self._threads:
            self._threads, self._alone = Threads(reading, self._alone or self.history), None
        if self._threads:
            self._threads.add(time, length, reading)
        elif self._alone or reading.reaped != NOTHING:
            self._alone = self._alone or self.history.counts_only(self._own, THREAD_SAMPLES)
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
    """Keeps a timeline for each process, and one for all together.

    It is not thread-safe. Times are in seconds since the baseline.
    """

    def __init__(self, root: Stat, baseline: Iterable[Reading] = ()) -> None:
        self.time = 0.0
        self._root = root.pid, root.started
        self._facts = {
            PAGE_SIZE: str(procfs.PAGE),
            NUMA_BALANCING: "on" if procfs.balances_numa() else "off",
        }
        self._overall = History(root.pid, root.command)
        self._running: dict[tuple[int, int], _Process] = {}  # by pid and start
        self._ended_root: list[Timeline] = []
        self._ended = EndedTimelines("processes", _ENDED)
        for reading in baseline:
            if not reading.ended:
                self._process(reading)

    @property
    def total(self) -> Counts:
        return self._overall.total

    @property
    def command(self) -> str:
        """The root's name, which an exec changes."""
        return self._overall.timeline.command

    def add(self, time: float, readings: Iterable[Reading]) -> None:
        length, self.time = time - self.time, time
        counts = NOTHING
        sizes: Counter[str] = Counter()
        for reading in readings:
            key, process = (reading.stat.pid, reading.stat.started), self._process(reading)
            process.add(time, length, reading)
            counts = counts.plus(reading.own).plus(reading.reaped)
            sizes.update({n: reading.memory[n] for n in (RSS, VIRTUAL) if n in reading.memory})
            if key == self._root:
                self._overall.timeline.command = reading.stat.command
            if reading.ended:
                timeline = self._running.pop(key).timeline()
                timeline.ended = True
                (self._ended_root.append if key == self._root else self._ended.add)(timeline)
        self._overall.add(time, length, counts, sizes)
        self._overall.timeline.ended = not self._running

    def timelines(self) -> list[Timeline]:
        """Returns copies of the timelines, the root's first."""
        running = [process.timeline() for process in self._running.values()]
        return [*self._ended_root, *running, *self._ended.timelines()]

    def overall(self) -> Timeline:
        return self._overall.copy()

    def _process(self, reading: Reading) -> _Process:
        key = reading.stat.pid, reading.stat.started
        if key not in self._running:
            process = self._running[key] = _Process(reading)
            process.history.timeline.parent = None if key == self._root else reading.stat.parent
            process.history.timeline.facts = self._facts
        return self._running[key]
