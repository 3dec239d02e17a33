"""Defines `Timeline`, a process's counters over time, and the names of its series."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from itertools import pairwise
from math import nan

from ctview.model.costs import Floats, Values, floats, known, unknowns

MINOR_RATE = "minor_faults_per_s"
MAJOR_RATE = "major_faults_per_s"
RSS = "rss"
VIRTUAL = "virtual"
CPU = "cpu_percent"
INTERVAL = "interval"  # how long a sample lasted, where that is known
RSS_ANON = "rss_anon"
RSS_FILE = "rss_file"  # with shared memory
SWAP = "swap"
MERGED = "merged_samples"  # in thinned history, whose rates and sizes are peaks

# Running sums since watching began. Thinning leaves them exact.
MINOR_SUM = "minor_faults_so_far"
MAJOR_SUM = "major_faults_so_far"
CPU_SUM = "cpu_seconds_so_far"
CHILD_SUM = "child_minor_faults_so_far"  # the part of MINOR_SUM that came with reaped children
FORK_SUM = "children_seen_so_far"
READ_SUM = "read_bytes_so_far"  # from storage, by faults and by system calls
CALL_BYTES_SUM = "read_call_bytes_so_far"  # what read() and its kin returned, from any source
CALLS_SUM = "read_calls_so_far"
IO_SUMS = (READ_SUM, CALL_BYTES_SUM, CALLS_SUM)
ANON_SUM = "rss_anon_change"
FILE_SUM = "rss_file_change"
SUMS = frozenset({MINOR_SUM, MAJOR_SUM, CPU_SUM, CHILD_SUM, FORK_SUM, *IO_SUMS, ANON_SUM, FILE_SUM})

# Keys of Timeline.facts
PAGE_SIZE = "page size"  # in bytes
NUMA_BALANCING = "NUMA balancing"  # `on` or `off`
TIME_OF_DAY = "time of day"  # at time 0, in whole seconds since midnight


@dataclass
class Timeline:
    """One process's counters, such as page faults and resident memory, sampled over time.

    `times` has the end of each sample's interval, in seconds since watching began.
    """

    pid: int
    command: str
    minor_faults: float | None = None
    major_faults: float | None = None
    times: Floats = field(default_factory=floats)
    series: dict[str, Floats] = field(default_factory=dict)
    parent: int | None = None  # a pid
    ended: bool = False
    threads: list[Timeline] = field(default_factory=list)  # they divide the process's own faults
    facts: dict[str, str] = field(default_factory=dict)  # evidence that is not a series

    def append(self, time: float, values: Values) -> None:
        for name in values:
            if name not in self.series:
                self.series[name] = unknowns(len(self.times))
        for name, column in self.series.items():
            column.append(values.get(name, nan))
        self.times.append(time)

    def values_at(self, index: int) -> dict[str, float]:
        return {name: column[index] for name, column in self.series.items() if known(column[index])}

    def peak(self, name: str) -> float | None:
        return max(filter(known, self.series.get(name, ())), default=None)

    def latest(self, name: str) -> float | None:
        """Returns the last known value of a series."""
        return next(filter(known, reversed(self.series.get(name, ()))), None)

    def start_of(self, index: int) -> float:
        """Returns the time at which a sample's interval began."""
        lengths = self.series.get(INTERVAL)
        length = lengths[index] if lengths and known(lengths[index]) else self.usual_interval()
        return max(self.times[index] - length, 0.0)

    def usual_interval(self) -> float:
        recent = self.times[-101:]
        gaps = sorted(after - before for before, after in pairwise(recent) if after > before)
        return gaps[(len(gaps) - 1) // 2] if gaps else max([*recent, 0.0]) or 1.0

    def peaks(self, name: str, start: float, end: float, count: int) -> list[float]:
        """Divides a time range into `count` equal parts, and returns a series' maximum in each.

        A part that no sample covers gets NaN.
        """
        times, values, lengths = self.times, self.series[name], self.series.get(INTERVAL)
        usual, step = self.usual_interval(), (end - start) / count
        peaks = []
        for stretch in range(count):
            opens, closes = start + stretch * step, start + (stretch + 1) * step
            first, last = bisect_right(times, opens + 1e-9), bisect_right(times, closes + 1e-9)
            if first == last < len(times):  # no sample ends here, but the next may reach back
                reach = lengths[last] if lengths and known(lengths[last]) else 1.5 * usual
                last += times[last] - reach < closes
            peaks.append(max(filter(known, values[first:last]), default=nan))
        return peaks

    def time_beside(self, time: float, direction: int, at_least: float) -> float:
        """Returns the time of the nearest sample that is at least `at_least` seconds from `time`.

        `direction` is 1 to search forward, and -1 to search backward. If there is no such sample,
        the last or the first sample is used.
        """
        if direction > 0:
            return self.times[min(bisect_left(self.times, time + at_least), len(self.times) - 1)]
        return self.times[max(bisect_right(self.times, time - at_least) - 1, 0)]
