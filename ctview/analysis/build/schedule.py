"""Works out when the jobs of a build ran, and how many ran at once."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ctview.model.profile import Profile
from ctview.model.timeline import INTERVAL, Timeline

RUNNING = "jobs"
_PAUSE_BETWEEN_BUILDS = 60.0  # seconds with nothing running


class ScheduledJob(NamedTuple):
    """The start and end of one unit's job, in seconds."""

    unit: int
    start: float
    end: float


@dataclass(frozen=True)
class Schedule:
    """The jobs of one build in time, and how many were running at each moment."""

    jobs: list[ScheduledJob]  # by start, in seconds from the first
    alone: dict[int, float]  # by unit: how long it was the only job running
    running: Timeline
    origin: float
    earlier_jobs: int  # from earlier builds, and left out

    @cached_property
    def length(self) -> float:
        return max(job.end for job in self.jobs)

    @cached_property
    def widest(self) -> int:
        return int(self.running.peak(RUNNING) or 0)


def schedule(profile: Profile) -> Schedule | None:
    """Returns the schedule of the latest build, or None if it has fewer than two jobs."""
    spans = (
        ScheduledJob(number, unit.start, unit.end)
        for number, unit in enumerate(profile.units)
        if unit.start is not None and unit.end is not None and unit.end >= unit.start
    )
    timed = sorted(spans, key=lambda job: job.start)
    first, reach = 0, timed[0].end if timed else 0.0
    for place, job in enumerate(timed):
        first = place if job.start > reach + _PAUSE_BETWEEN_BUILDS else first
        reach = max(reach, job.end)
    if len(timed) - first < 2 or reach <= (origin := timed[first].start):
        return None
    jobs = [ScheduledJob(job.unit, job.start - origin, job.end - origin) for job in timed[first:]]
    alone, running = dict.fromkeys((job.unit for job in jobs), 0.0), Timeline(0, "")
    now, active = 0.0, set[int]()
    for time, unit in sorted((time, job.unit) for job in jobs for time in (job.start, job.end)):
        if time > now:
            running.append(time, {RUNNING: len(active), INTERVAL: time - now})
            if len(active) == 1:
                alone[next(iter(active))] += time - now
        now = time
        active ^= {unit}
    return Schedule(jobs, alone, running, origin, first)
