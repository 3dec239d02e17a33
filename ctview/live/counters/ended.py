"""Keeps the timelines of ended processes or threads, in bounded memory."""

from __future__ import annotations

from collections import defaultdict

from ctview.live.counters.history import History
from ctview.live.procfs import NOTHING, Counts
from ctview.model.timeline import CPU_SUM, INTERVAL, MAJOR_SUM, MERGED, MINOR_SUM, Timeline

_BINS = 400


class EndedTimelines:
    """Keeps `limit` timelines. The smallest of the older ones are folded into one, of pid 0."""

    def __init__(self, plural: str, limit: int) -> None:
        self._plural, self._limit = plural, limit
        self._kept: list[Timeline] = []
        self._folded = 0
        self._bins: defaultdict[int, Counts] = defaultdict(Counts)
        self._width = 0.0
        self._end = 0.0
        self._summary: Timeline | None = None

    def add(self, timeline: Timeline) -> None:
        """Takes in a timeline, which must not change afterwards."""
        timeline.ended = True
        self._kept.append(timeline)
        if len(self._kept) > self._limit:
            older = self._kept[: self._limit * 3 // 4]
            smallest = sorted(older, key=_faults)[: max(self._limit // 4, 1)]
            for each in smallest:
                self._fold(each)
            folded = set(map(id, smallest))
            self._kept = [each for each in self._kept if id(each) not in folded]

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
            while time > _BINS * self._width:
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


def _faults(timeline: Timeline) -> float:
    return (timeline.minor_faults or 0) + (timeline.major_faults or 0)
