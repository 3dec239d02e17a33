"""Keeps a timeline that can grow for ever in bounded memory."""

from __future__ import annotations

import os
from array import array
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


class History:
    """Holds at most `limit` samples, by merging old ones. The newest third is never merged."""

    def __init__(self, pid: int, command: str, limit: int = 1800) -> None:
        self.timeline = Timeline(pid, command, 0, 0)
        self.total = NOTHING
        self._limit = limit
        self._unshown_cpu = 0.0

    def add(self, time: float, length: float, counts: Counts, others: Values) -> None:
        self.total = total = self.total.plus(counts)
        timeline = self.timeline
        timeline.minor_faults, timeline.major_faults = total.minor, total.major
        # CPU time comes in ticks, and a short child's only at its end: more than the cores allow
        # in one sample waits for the next.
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
        timeline.append(time, values | dict(others))
        if len(timeline.times) > self._limit:
            _thin(timeline, keep=self._limit // 3)

    def counts_only(self, total: Counts, limit: int) -> History:
        """Returns a history of only the faults and CPU time, scaled so that they sum to `total`."""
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
        """Returns a timeline that later samples leave alone."""
        timeline = self.timeline
        series = {name: column[:] for name, column in timeline.series.items()}
        return replace(timeline, times=timeline.times[:], series=series)


def _thin(timeline: Timeline, keep: int) -> None:
    """Merges all but the last `keep` samples into at most as many, of about equal length."""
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
