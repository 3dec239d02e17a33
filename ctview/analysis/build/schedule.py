"""Works out when the jobs of a build ran, and how many ran at once."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ctview.analysis.build.critical_path import critical_path
from ctview.model.facts import JOB_LIMIT, KIND, MISSED_JOBS, NINJA_LOG
from ctview.model.profile import Profile, Unit
from ctview.model.timeline import INTERVAL, MERGED, RSS, Timeline

RUNNING = "jobs"
_PAUSE_BETWEEN_BUILDS = 60.0  # seconds with nothing running


class ScheduledJob(NamedTuple):
    """The start and end times of one build job, in seconds."""

    unit: int
    start: float
    end: float


class MemoryPeak(NamedTuple):
    """The most resident memory that a build held at once, and the jobs that ran then."""

    size: float
    time: float  # seconds from the first job's start
    jobs: list[Unit]  # the largest first


@dataclass(frozen=True)
class Schedule:
    """When each job of a build ran, and how many jobs were running at each moment."""

    profile: Profile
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

    @cached_property
    def units(self) -> list[Unit]:
        """Returns the profile's record (`Unit`) of each job, in the same order as `jobs`."""
        return [self.profile.units[job.unit] for job in self.jobs]

    @property
    def elapsed(self) -> float:
        """Returns the build's elapsed time in seconds.

        If the profile does not state it, returns the time from the first job's start to the last
        job's end.
        """
        return self.profile.elapsed or self.length

    @cached_property
    def work(self) -> float:
        """Returns the sum of the jobs' times."""
        return sum(unit.duration for unit in self.units)

    @cached_property
    def busy(self) -> float:
        """Returns the seconds during which at least one job was running."""
        series = self.running.series
        return sum(t for t, jobs in zip(series[INTERVAL], series[RUNNING], strict=True) if jobs)

    @cached_property
    def limit(self) -> int | None:
        """Returns the build tool's limit on parallel jobs (its -j), or None if that is unknown."""
        given = (unit.facts.get(JOB_LIMIT, "") for unit in self.profile.units)
        return next((int(text) for text in given if text.isdecimal() and len(text) < 9), None)

    @property
    def width(self) -> int:
        """Returns the largest number of jobs that ran at once.

        The result is capped at the build's -j limit, because consecutive jobs can appear to overlap
        in the measurements.
        """
        return max(1, min(self.widest, self.limit or self.widest))

    @cached_property
    def misses_jobs(self) -> bool:
        """Returns whether the recording missed some of the build's jobs."""
        return any(MISSED_JOBS in unit.facts for unit in self.profile.units)

    @cached_property
    def time_by_kind(self) -> dict[str | None, tuple[int, float]]:
        """Returns the number of jobs and their total seconds, by kind: compile, link or tool."""
        totals: dict[str | None, tuple[int, float]] = {}
        for unit in self.units:
            count, time = totals.get(kind := unit.facts.get(KIND), (0, 0.0))
            totals[kind] = count + 1, time + unit.duration
        return totals

    @cached_property
    def critical(self) -> list[Unit]:
        """Returns the jobs of the critical path, if it is known."""
        return critical_path(self.profile)

    @property
    def critical_length(self) -> float:
        """Returns the sum of the times of the critical path's jobs."""
        return sum(unit.duration for unit in self.critical)

    def best_elapsed(self, width: int | None = None) -> float:
        """Returns the fewest seconds that the build could take with up to `width` parallel jobs.

        This is a lower bound. A `width` of None means no limit. The bound includes the measured
        time during which no job ran.
        """
        jobs = max(self.critical_length, self.work / width if width else 0)
        return min(self.elapsed, max(0, self.elapsed - self.busy) + jobs)

    @cached_property
    def memory_peak(self) -> MemoryPeak | None:
        """Returns the build's peak total memory and the jobs running then, or None if unknown."""
        whole = self.profile.overall
        if not whole or not (size := whole.peak(RSS)) or NINJA_LOG in self.units[0].facts:
            return None  # a ninja log has another clock than any timeline
        if size < max(unit.total.get("peak_memory", 0) for unit in self.units):
            return None  # the samples missed the peak
        index = whole.series[RSS].index(size)
        sample, time = whole.values_at(index), whole.times[index] - self.origin
        since = time - sample.get(INTERVAL, 0) if sample.get(MERGED, 1) > 1 else time
        pairs = zip(self.jobs, self.units, strict=True)
        jobs = [unit for job, unit in pairs if job.start <= time and job.end >= since]
        jobs.sort(key=lambda unit: -unit.total.get("peak_memory", 0))
        return MemoryPeak(size, max(time, 0), jobs)

    def name_of(self, job: Unit) -> str:
        """Returns a job's name for display, falling back to the name of its table row."""
        return job.name or ("(unnamed)" if job.row is None else self.profile.entries.name[job.row])


def schedule(profile: Profile) -> Schedule | None:
    """Returns the schedule of the latest build, or None if no job has a start and an end."""
    spans = (
        ScheduledJob(number, unit.start, unit.end)
        for number, unit in enumerate(profile.units)
        if unit.start is not None and unit.end is not None and unit.end >= unit.start
    )
    timed = sorted(spans, key=lambda job: job.start)
    pause = max(_PAUSE_BETWEEN_BUILDS, profile.elapsed or 0)
    if profile.elapsed is not None:  # traces that were opened with it have another clock
        timed = [job for job in timed if job.start <= profile.elapsed + pause]
    first, reach = 0, timed[0].end if timed else 0.0
    for place, job in enumerate(timed):
        first = place if job.start > reach + pause else first
        reach = max(reach, job.end)
    if not timed or reach <= (origin := timed[first].start):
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
    return Schedule(profile, jobs, alone, running, origin, first)
