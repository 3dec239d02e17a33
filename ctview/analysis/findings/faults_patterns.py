"""Recognises patterns in a process's page faults over time.

The patterns are memory growth, memory that is freed and reused, reading a mapped file, major
faults, and small isolated bursts.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import groupby
from math import nan
from statistics import median

from ctview.model import timeline as series
from ctview.model.costs import known
from ctview.model.faults import LEAST_MAJOR_FAULTS
from ctview.model.timeline import PAGE_SIZE, RSS, RSS_ANON, Timeline

MIB = 1 << 20
_STEP_SECONDS = 0.4
_BUSY_RATE = 500  # minor faults a second; below it they cost a few thousandths of a core
_MAJOR_RATE = 5
_MANY_MAJOR, _MUCH_READ = 500, 64 * MIB  # more than starting a program usually takes
_START_UP_SECONDS = 5.5
_SMALL_BURST = range(8, 2001)


@dataclass(slots=True)
class FaultInterval:
    """A process's page faults, memory growth and reads between two samples. NaN means unknown."""

    end: float
    length: float
    minor: float  # without the faults of its children
    major: float
    gained: float  # bytes: of anonymous memory where that is known, or else of RSS
    file_gained: float
    read: float  # bytes from storage
    call_bytes: float  # returned by read calls
    calls: float
    cpu: float  # seconds
    has_forked: bool
    is_thinned: bool
    index: int  # of its last sample

    @property
    def start(self) -> float:
        return max(self.end - self.length, 0)

    def extended(self, later: FaultInterval) -> FaultInterval:
        return FaultInterval(
            later.end,
            self.length + later.length,
            self.minor + later.minor,
            self.major + later.major,
            self.gained + later.gained,
            self.file_gained + later.file_gained,
            self.read + later.read,
            self.call_bytes + later.call_bytes,
            self.calls + later.calls,
            self.cpu + later.cpu,
            self.has_forked or later.has_forked,
            self.is_thinned or later.is_thinned,
            later.index,
        )


def steps_of(timeline: Timeline) -> list[FaultInterval]:
    """Returns a process's page faults, memory growth and reads between each pair of samples.

    Fault counts come from cumulative counters if there are any, and otherwise from fault rates.
    Rates can overstate the faults: when ctview merges samples to save memory, it keeps only their
    peak rate.
    """
    times, usual = timeline.times, timeline.usual_interval()
    unknown = [nan] * len(times)

    def column(name: str) -> Sequence[float]:
        return timeline.series.get(name, unknown)

    def changes(name: str, start: float = 0.0) -> list[float]:
        values = column(name)
        return [after - before for before, after in zip([start, *values], values, strict=False)]

    gaps = (after - before for before, after in zip([0.0, *times], times, strict=False))
    lengths = [
        length if known(length) else gap if 0 < gap <= 2 * usual else usual
        for length, gap in zip(column(series.INTERVAL), gaps, strict=True)
    ]

    def amounts(total: str, rate: str) -> list[float]:
        if total in timeline.series:
            return changes(total)
        pairs = zip(column(rate), lengths, strict=True)
        return [value * length if known(value) else 0.0 for value, length in pairs]

    has_anon = series.ANON_SUM in timeline.series
    rows = zip(
        times,
        lengths,
        amounts(series.MINOR_SUM, series.MINOR_RATE),
        amounts(series.MAJOR_SUM, series.MAJOR_RATE),
        changes(series.ANON_SUM) if has_anon else changes(series.RSS, nan),
        changes(series.FILE_SUM),
        changes(series.READ_SUM),
        changes(series.CALL_BYTES_SUM),
        changes(series.CALLS_SUM),
        changes(series.CHILD_SUM),
        changes(series.FORK_SUM),
        column(series.CPU),
        column(series.MERGED),
        strict=True,
    )
    steps = []
    for index, (end, length, minor, major, *sizes, child, forks, busy, merged) in enumerate(rows):
        own = minor - child if known(child) else minor
        gained, file_gained, read, call_bytes, calls = sizes
        counts = own, major, gained, file_gained, read, call_bytes, calls
        forked = child > 0 or forks > 0
        steps.append(
            FaultInterval(end, length, *counts, busy / 100 * length, forked, merged > 1, index)
        )
    return steps


def coarser(steps: list[FaultInterval], seconds: float) -> list[FaultInterval]:
    """Merges consecutive sampling intervals until each lasts at least `seconds`.

    This makes the detection of page-fault patterns independent of the user's --interval.
    """
    joined: list[FaultInterval] = []
    for step in steps:
        last = joined[-1] if joined else None
        if last and last.length < seconds and known(step.gained) == known(last.gained):
            joined[-1] = last.extended(step)
        else:
            joined.append(step)
    return joined


def span(steps: Sequence[FaultInterval]) -> float:
    """Returns the total length of the given intervals, in seconds."""
    return sum(step.length for step in steps)


def minor_faults(steps: Sequence[FaultInterval]) -> float:
    return sum(step.minor for step in steps)


class FaultPatterns:
    """Classifies a process's sampling intervals by their pattern of page faults.

    Each of these attributes lists the matching intervals, and is empty if the pattern is too brief:
    `growth` (memory rises), `reuse` (many faults but no lasting rise), `reading` (a cached mapped
    file is read), `major` (major faults) and `bursts` (small isolated bursts of minor faults).
    """

    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        size = timeline.facts.get(PAGE_SIZE, "")
        self.page = int(size) or 4096 if size.isdecimal() else 4096
        self._fine = steps_of(timeline)
        self._steps = coarser(self._fine, _STEP_SECONDS)
        measured = [step for step in self._steps if known(step.gained)]
        self._end = max((step.end for step in measured if step.length >= _STEP_SECONDS), default=0)

        rising, given_back = self._rises(measured)
        others = [step for step in measured if not self._is_rising(step)]
        reading = [step for step in others if self._explains(step.file_gained, step)]
        # A sample can catch a file between two mappings, so a small rise is not yet a pass.
        self.reading = self._if_sustained(reading, [step.file_gained for step in reading], 64 * MIB)
        taken = {step.index for step in self.reading}
        reused = [step for step in others if step.index not in taken]
        reused = sorted(reused + given_back, key=lambda step: step.end)

        self.growth = self._if_sustained(rising, [step.gained for step in rising], 8 * MIB)
        reused = [step for step in reused if step.minor >= _BUSY_RATE * step.length]
        self.bursts = self._bursts()
        if self.bursts and all(step.minor < _SMALL_BURST.stop for step in reused):
            reused = []  # they are the bursts
        self.reuse = self._if_sustained(reused, [step.minor for step in reused], 2000)
        self.major = self._major()

    def level(self, name: str, steps: list[FaultInterval]) -> float | None:
        """Returns the median of the measurement `name`, such as RSS, over some sampling intervals.

        To save memory, ctview may have merged some samples. Merged samples are less exact, so they
        are used only if no unmerged ones exist. Returns None if there are no values.
        """
        column = self.timeline.series.get(name)
        exact = [step for step in steps if not step.is_thinned] or steps
        values = [column[step.index] for step in exact] if column else []
        return median(values) if (values := [*filter(known, values)]) else None

    def major_bursts(self) -> list[FaultInterval]:
        """Merges the sampling intervals that have major faults into one interval per burst.

        A pause in the faults ends a burst.
        """
        bursts: list[FaultInterval] = []
        for step in self.major:
            if bursts and not _is_pause(bursts[-1], step.start - bursts[-1].end):
                bursts[-1] = bursts[-1].extended(replace(step, length=step.end - bursts[-1].end))
            else:
                bursts.append(step)
        return bursts

    def _major(self) -> list[FaultInterval]:
        """Returns the sampling intervals that have a high rate of major faults.

        Returns [] if the faults are few and do not continue for long.
        """
        busy = [step for step in self._steps if step.major >= _MAJOR_RATE * step.length]
        fast = (step for step in self._fine if step.major >= _MAJOR_RATE * step.length)
        steps = _without_slow_intervals([step for step in fast if step.length > 0])
        faults = sum(step.major for step in steps)
        read = sum(step.read - step.call_bytes for step in steps if step.read > step.call_bytes)
        if faults >= _MANY_MAJOR or (faults >= LEAST_MAJOR_FAULTS and read >= _MUCH_READ):
            return steps
        lasts = self._if_sustained(busy, [step.major for step in busy], LEAST_MAJOR_FAULTS)
        return steps if lasts else []

    def rise_beneath(self, steps: list[FaultInterval]) -> float:
        """Returns how many bytes memory grew by during the sampling intervals `steps`.

        Returns 0 if the growth was not steady. This reveals a leak even if the program also frees
        and allocates memory repeatedly.
        """
        name = RSS_ANON if RSS_ANON in self.timeline.series else RSS
        third = len(steps) // 3
        parts = steps[:third], steps[third:-third], steps[-third:]
        first, middle, last = (self.level(name, part) or 0 for part in parts)
        is_steady = third >= 2 and min(middle - first, last - middle) >= max(4 * MIB, 0.1 * first)
        return max(sum(step.gained for step in steps), last - first) if is_steady else 0

    def _bursts(self) -> list[FaultInterval]:
        """Finds small, isolated bursts of minor faults during which RSS stays flat.

        Returns one interval per burst. The bursts must be of similar size. Samples that ctview
        merged to save memory are too coarse to show bursts, and are skipped.
        """
        steps = [step for step in self._fine if not step.is_thinned]
        loud: list[FaultInterval] = []
        for is_loud, group in groupby(steps, key=lambda step: step.minor >= _SMALL_BURST.start):
            if is_loud:
                loud.append(reduce(FaultInterval.extended, group))
        small = [burst for burst in loud if self._is_small_and_flat(burst)]
        quiet = sum(step.minor < _SMALL_BURST.start for step in steps)
        if not small or quiet < (len(steps) - 1) / 2 or 2 * len(small) < len(loud):
            return []
        usual = median(burst.minor for burst in small)
        alike = [burst for burst in small if abs(burst.minor - usual) <= 0.25 * usual]
        if len(alike) >= 2 and 3 * len(alike) >= 2 * len(small):
            return alike if any(known(burst.gained) for burst in alike) else []
        # A short recording can hold only one burst. That counts if RSS did not change at all.
        is_lone = len(small) == 1 and small[0].gained == 0 and small[0].minor >= 16 and quiet > 0
        return small if is_lone and span(self._fine) <= 6.5 else []

    def _is_small_and_flat(self, burst: FaultInterval) -> bool:
        moved = self._explains(abs(burst.gained), burst) or self._explains(burst.file_gained, burst)
        return round(burst.minor) in _SMALL_BURST and not (moved or burst.has_forked)

    def _explains(self, size: float, step: FaultInterval) -> bool:
        """Returns whether `size` bytes of new memory explain most of an interval's faults.

        Only minor faults are counted.
        """
        return step.minor > 0 and size >= 0.5 * step.minor * self.page

    def _is_rising(self, step: FaultInterval) -> bool:
        return self._explains(step.gained, step)

    def _rises(self, steps: list[FaultInterval]) -> tuple[list[FaultInterval], list[FaultInterval]]:
        """Splits the sampling intervals in which memory grew into (lasting, temporary) growth.

        Growth is temporary if the program repeatedly allocates memory and then frees it again.
        """
        teeth: list[list[FaultInterval]] = []
        run: list[FaultInterval] = []
        gained = lost = 0.0
        for step in steps:
            if self._is_rising(step):
                run.append(step)
                gained += step.gained
            elif run:
                lost = max(lost - step.gained, 0)
                if lost >= 0.75 * gained:
                    teeth.append(run)
                    run, gained, lost = [], 0.0, 0.0
        given_back = [step for tooth in teeth for step in tooth]
        if len(teeth) >= 2 or (teeth and run):
            usual = median(sum(step.gained for step in tooth) for tooth in teeth)
            return (run, given_back) if gained > 2 * usual else ([], given_back + run)
        return given_back + run, []

    def _if_sustained(
        self, steps: list[FaultInterval], amounts: list[float], least: float
    ) -> list[FaultInterval]:
        """Returns the sampling intervals `steps` if their page-fault pattern persists, or else [].

        A pattern is rejected if it is a one-off event, belongs to the program's start-up, or is too
        small. `amounts` has each interval's faults or bytes. "Too small" means `sum(amounts) <
        least`.
        """
        if len(steps) < 2 or sum(amounts) < least:
            return []
        start = self._steps[0].end - self._steps[0].length
        last = steps[-1].end - start
        if last <= _START_UP_SECONDS and self._steps[-1].end - start >= 2 * last:
            return []
        # One event can straddle two samples, so leave out the two largest and see what remains.
        by_size = sorted(amounts)
        if span(steps) >= 2.5 and sum(by_size[:-2]) >= min(0.1 * sum(amounts), least):
            return steps
        goes_on = steps[-1].end >= self._end and span(steps) >= 0.6 * (self._end - start)
        is_even = by_size[-2] >= by_size[-1] / 3
        return steps if goes_on and is_even and span(steps) >= 1.5 else []


def _is_pause(burst: FaultInterval, gap: float) -> bool:
    """Returns whether a gap of `gap` seconds is long enough to end a burst of major faults.

    The slower the burst, the longer the gap must be.
    """
    return gap >= _STEP_SECONDS and gap * burst.major / burst.length >= 20


def _without_slow_intervals(steps: list[FaultInterval]) -> list[FaultInterval]:
    """Returns `steps` without the sampling intervals whose major-fault rate is far below the peak.

    Such a trickle would make separate bursts look like one. Intervals are dropped only if together
    they hold at most 5% of the faults.
    """
    faults = sum(step.major for step in steps)
    peak = max((step.major / step.length for step in steps), default=0)
    for share in (0.05, 0.005):
        fast = [step for step in steps if step.major >= share * peak * step.length]
        if sum(step.major for step in fast) >= 0.95 * faults:
            return fast
    return steps
