"""Turns a timeline into the amounts between its samples, which the fault rules read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import nan

from ctview.model import timeline as series
from ctview.model.costs import known
from ctview.model.timeline import Timeline


@dataclass(slots=True)
class Step:
    """What happened between two samples. NaN where the input does not say."""

    end: float
    length: float
    minor: float  # the process's own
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

    def extended(self, later: Step) -> Step:
        return Step(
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


def steps_of(timeline: Timeline) -> list[Step]:
    """Returns a step for each sample. It uses sums where it can, since thinned rates are peaks."""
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
        forked = child > 0 or forks > 0
        amounts_of_step = (
            own,
            major,
            gained,
            file_gained,
            read,
            call_bytes,
            calls,
            busy / 100 * length,
        )
        steps.append(Step(end, length, *amounts_of_step, forked, merged > 1, index))
    return steps


def coarser(steps: list[Step], seconds: float) -> list[Step]:
    """Joins short steps, so that a verdict does not depend on the interval."""
    joined: list[Step] = []
    for step in steps:
        last = joined[-1] if joined else None
        if last and last.length < seconds and known(step.gained) == known(last.gained):
            joined[-1] = last.extended(step)
        else:
            joined.append(step)
    return joined


def span(steps: Sequence[Step]) -> float:
    """Returns the total length of some steps, in seconds."""
    return sum(step.length for step in steps)


def minor_faults(steps: Sequence[Step]) -> float:
    return sum(step.minor for step in steps)
