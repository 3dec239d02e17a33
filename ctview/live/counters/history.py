"""Stores timelines of page faults and CPU time in bounded memory, however long the run is."""

from __future__ import annotations

import os
from array import array
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from math import inf, nan

from ctview.live.procfs import NOTHING, Counts
from ctview.model.costs import Values, known
from ctview.model.timeline import (
    CPU,
    CPU_SUM,
    INTERVAL,
    MAJOR_RATE,
    MAJOR_SUM,
    MERGED,
    MINOR_RATE,
    MINOR_SUM,
    SUMS,
    Timeline,
)

_CORES = os.cpu_count() or inf
# The series of each field of `Counts`: its rate, and its running sum.
_COUNTED = ((MINOR_RATE, MINOR_SUM), (MAJOR_RATE, MAJOR_SUM), (CPU, CPU_SUM))
_SUMMARY_BINS = 400


class History:
    """One process's or thread's page faults, CPU time and memory over time, in bounded space.

    Beyond `limit` samples, old samples are merged. The newest third is never merged.
    """

    def __init__(self, pid: int, command: str, limit: int = 1800) -> None:
        self.timeline = Timeline(pid, command, 0, 0)
        self.total = NOTHING
        self._limit = limit
        self._unshown_cpu = 0.0

    def add(self, time: float, length: float, counts: Counts, other_values: Values) -> None:
        self.total = total = self.total.plus(counts)
        timeline = self.timeline
        timeline.minor_faults, timeline.major_faults = total.minor, total.major
        # CPU time is counted in clock ticks, and that of a short-lived child arrives only when the
        # child exits. Whatever exceeds the capacity of all cores is carried over to the next
        # sample.
        cpu = min(self._unshown_cpu + counts.cpu, _CORES * length)
        self._unshown_cpu += counts.cpu - cpu
        values = {
            MINOR_RATE: counts.minor / length,
            MAJOR_RATE: counts.major / length,
            CPU: 100 * cpu / length,
            INTERVAL: length,
            MINOR_SUM: total.minor,
            MAJOR_SUM: total.major,
            CPU_SUM: total.cpu,
        }
        timeline.append(time, values | dict(other_values))
        if len(timeline.times) > self._limit:
            _merge_old_samples(timeline, keep=self._limit // 3)

    def counts_only(self, total: Counts, limit: int) -> History:
        """Returns a copy of this history, keeping only the page faults and CPU time.

        The values are scaled so that they add up to `total`. `limit` is the copy's maximum number
        of samples.
        """
        source = self.timeline
        history = History(source.pid, source.command, limit)
        history.total, timeline = total, history.timeline
        timeline.minor_faults, timeline.major_faults = total.minor, total.major
        if not source.times:
            return history
        timeline.times = source.times[:]
        for name in source.series.keys() & {INTERVAL, MERGED}:
            timeline.series[name] = source.series[name][:]
        for names, part, whole in zip(_COUNTED, total, self.total, strict=True):
            for name in names:
                scaled = (value * part / (whole or 1) for value in source.series[name])
                timeline.series[name] = array("d", scaled)
        return history

    def copy(self) -> Timeline:
        """Returns a copy of the timeline, which is not affected by samples that are added later."""
        timeline = self.timeline
        series = {name: column[:] for name, column in timeline.series.items()}
        return replace(timeline, times=timeline.times[:], series=series)


def _merge_old_samples(timeline: Timeline, keep: int) -> None:
    """Shortens a timeline by merging its old samples, leaving the newest `keep` unchanged.

    The older samples become at most `keep` samples of about equal duration.
    """
    times, series = timeline.times, timeline.series
    old, lengths = len(times) - keep, series[INTERVAL]
    # Two neighbouring groups together are longer than this, which bounds their number.
    longest = 2 * (times[old - 1] - times[0] + lengths[0]) / keep
    cuts = [0]
    for index in range(1, old):
        if times[index] - times[cuts[-1]] + lengths[cuts[-1]] > longest:
            cuts.append(index)
    groups = list(pairwise([*cuts, old]))
    merged = series.setdefault(MERGED, array("d", [nan]) * len(times))
    merged[:old] = array("d", (count if known(count) else 1 for count in merged[:old]))
    for name, column in series.items():
        parts = ([*filter(known, column[first:last])] or [nan] for first, last in groups)
        if name in SUMS:
            column[:old] = array("d", (part[-1] for part in parts))
        elif name in (INTERVAL, MERGED):
            column[:old] = array("d", map(sum, parts))
        else:
            column[:old] = array("d", map(max, parts))
    times[:old] = array("d", (times[last - 1] for _, last in groups))


class EndedTimelines:
    """Stores up to `limit` timelines of exited processes or threads.

    When there are too many, some are merged into one summary timeline with pid 0. Among the older
    timelines, those with the fewest page faults are merged first.
    """

    def __init__(self, plural: str, limit: int) -> None:
        self._plural, self._limit = plural, limit
        self._kept: list[Timeline] = []
        self._folded = 0
        self._bins: defaultdict[int, Counts] = defaultdict(Counts)
        self._width = 0.0
        self._end = 0.0
        self._summary: Timeline | None = None

    def add(self, timeline: Timeline) -> None:
        """Stores the timeline of an exited process or thread. It must not be changed later."""
        timeline.ended = True
        self._kept.append(timeline)
        if len(self._kept) > self._limit:
            older = self._kept[: self._limit * 3 // 4]
            smallest = sorted(older, key=_fault_count)[: max(self._limit // 4, 1)]
            for small in smallest:
                self._fold(small)
            folded = set(map(id, smallest))
            self._kept = [kept for kept in self._kept if id(kept) not in folded]

    def timelines(self) -> list[Timeline]:
        if not self._folded:
            return self._kept[:]
        self._summary = self._summary or self._summarise()
        return [*self._kept, self._summary]

    def _fold(self, timeline: Timeline) -> None:
        self._folded += 1
        self._summary = None
        if not timeline.times:
            return
        columns = (timeline.series[name] for name in (INTERVAL, MINOR_SUM, MAJOR_SUM, CPU_SUM))
        before = NOTHING
        for time, length, minor, major, cpu in zip(timeline.times, *columns, strict=True):
            self._width, self._end = self._width or length, max(self._end, time)
            while time > _SUMMARY_BINS * self._width:
                self._widen()
            so_far = Counts(round(minor), round(major), cpu)
            number = max(round(time / self._width) - 1, 0)
            self._bins[number] = self._bins[number].plus(so_far.minus(before))
            before = so_far

    def _widen(self) -> None:
        narrow, self._bins = self._bins, defaultdict(Counts)
        self._width *= 2
        for number, counts in narrow.items():
            self._bins[number // 2] = self._bins[number // 2].plus(counts)

    def _summarise(self) -> Timeline:
        history = History(0, f"({self._folded:,} ended {self._plural})")
        numbers = range(min(self._bins, default=0), max(self._bins, default=-1) + 1)
        for number in numbers:
            end = min((number + 1) * self._width, self._end)
            history.add(end, self._width, self._bins.get(number, NOTHING), {MERGED: self._folded})
        history.timeline.ended = True
        return history.timeline


def _fault_count(timeline: Timeline) -> float:
    return (timeline.minor_faults or 0) + (timeline.major_faults or 0)
