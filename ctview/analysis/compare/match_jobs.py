"""Matches the jobs of old and new recorded builds, and finds out which jobs' inputs changed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean, median

from ctview.analysis.compare.side_by_side import ComparedProfiles
from ctview.model.facts import KIND, MISSED_JOBS
from ctview.model.fingerprint import Fingerprint
from ctview.model.profile import Unit

FAULTS, MEMORY, TEXT, OBJECT = "minor_faults", "peak_memory", "text", "object_size"
# The measures that machine load does not affect, with their labels.
LOAD_INDEPENDENT = {
    FAULTS: "page faults",
    MEMORY: "memory",
    TEXT: "input size",
    OBJECT: "object size",
}
_OBJECT_SLACK = 16  # KiB added to each object's size, because paths and padding vary

Runs = Sequence[Sequence[Unit]]  # one job's units in each old run, or in each new run


@dataclass(frozen=True)
class JobPair:
    """One compile or link job, as measured in the old runs and in the new runs.

    A source file that is compiled twice counts as one job.
    """

    row: int | None  # in the view `files`; None for the rest of the build, taken together
    old: Runs  # empty if the job is new
    new: Runs
    metric: str
    has_changed_inputs: bool = False  # it is a link, and some compile of the build has changed
    pooled_compiles: int = 0  # the number of compiles that are summed in the rest of the build

    @cached_property
    def times(self) -> tuple[list[float], list[float]]:
        """Returns the job's time in each old run and in each new run, in seconds."""
        old, new = (
            [sum(max(0, unit.total.get(self.metric, 0)) for unit in run) for run in side]
            for side in (self.old, self.new)
        )
        return old, new

    @cached_property
    def before(self) -> float:
        return fmean(self.times[0] or [0])

    @cached_property
    def after(self) -> float:
        return fmean(self.times[1] or [0])

    @property
    def ratio(self) -> float:
        """Returns the job's new time divided by its old time, or 0 if either is missing."""
        return self.after / self.before if self.before else 0

    @property
    def is_compile(self) -> bool:
        return self.row is not None and _is_compile((self.new or self.old)[0])

    @cached_property
    def fingerprints(self) -> tuple[set[Fingerprint], set[Fingerprint]]:
        """Returns digests of the job's sources, flags and compiler, as (old runs, new runs)."""
        old, new = (
            {unit.fingerprint for run in side for unit in run if unit.fingerprint}
            for side in (self.old, self.new)
        )
        return old, new

    @cached_property
    def has_digests(self) -> bool:
        sides = (self.fingerprints[n] for n, runs in enumerate((self.old, self.new)) if runs)
        return all(side and all(run.digest for run in side) for side in sides)

    @cached_property
    def is_unchanged(self) -> bool:
        """Returns whether the job is known to have had the same command and inputs in every run."""
        if self.has_changed_inputs or not (self.old and self.new):
            return False
        return self._distinct_values("digest") == self._distinct_values("values") == 1

    @property
    def is_changed(self) -> bool:
        """Returns whether the job's command or inputs are known to differ between runs."""
        return max(self._distinct_values("digest"), self._distinct_values("values")) > 1

    def _distinct_values(self, part: str) -> int:
        """Counts the distinct values of one hash of the job's inputs, over all the job's runs.

        `part` names the field of `Fingerprint` that holds the hash. Returns 0 if any run lacks it.
        """
        versions = set()
        for run in (*self.old, *self.new):
            parts = sorted(getattr(unit.fingerprint, part, "") for unit in run)
            if not all(parts):
                return 0
            versions.add(tuple(parts))
        return len(versions)


def median_of(runs: Runs, measure: str) -> float:
    """Returns the median, over a job's runs, of a measure such as page faults or object file size.

    Runs in which the measure is incomplete are skipped. Returns 0 if no run is left.
    """
    values = ([_value(unit, measure) for unit in run] for run in runs)
    return median([sum(run) for run in values if run and min(run) > 0] or [0])


def _value(unit: Unit, measure: str) -> float:
    fingerprint = unit.fingerprint or Fingerprint()
    if measure == OBJECT:
        return fingerprint.object_kib + _OBJECT_SLACK if unit.fingerprint else 0
    if measure == TEXT:
        return fingerprint.text
    return 0 if measure in unit.partial else unit.total.get(measure, 0)


def job_pairs(compared: ComparedProfiles, old_runs: int, metric: str) -> list[JobPair]:
    """Matches the jobs of several recorded builds, and returns one `JobPair` for each job.

    The first `old_runs` profiles are runs of the old version. The others are runs of the new.

    The list ends with one extra `JobPair` for the remaining time. It sums the jobs that some run
    missed or measured only in part, and these jobs get no pair of their own. It also includes the
    time that belongs to no job, so no time is lost.
    """
    profiles, rows = compared.profiles, compared.matching.rows("files")
    jobs: defaultdict[int | None, list[list[Unit]]] = defaultdict(lambda: [[] for _ in profiles])
    for run, profile in enumerate(profiles):
        for unit in profile.units:
            is_job = unit.row is not None and KIND in unit.facts
            jobs[int(rows[run][unit.row]) if is_job else None][run].append(unit)
    missed = [any(MISSED_JOBS in unit.facts for unit in profile.units) for profile in profiles]
    rest, pairs = jobs.pop(None, [[] for _ in profiles]), []
    pooled_compiles = 0
    for row, runs in jobs.items():
        old, new = runs[:old_runs], runs[old_runs:]
        is_whole = not any(metric in unit.partial for run in runs for unit in run)
        is_whole &= all(all(side) or not any(side) for side in (old, new))
        is_whole &= not any(lacks and not run for run, lacks in zip(runs, missed, strict=True))
        if is_whole:
            pairs.append(JobPair(row, old if any(old) else [], new if any(new) else [], metric))
        else:
            pooled_compiles += _is_compile(next(run for run in runs if run))
            for pooled, units in zip(rest, runs, strict=True):
                pooled += units
    if not all(job.is_unchanged for job in pairs if job.is_compile):
        pairs = [replace(job, has_changed_inputs=not job.is_compile) for job in pairs]
    totals = [[Unit(None, {metric: sum(u.total.get(metric, 0) for u in run)})] for run in rest]
    old, new = totals[:old_runs], totals[old_runs:]
    return [*pairs, JobPair(None, old, new, metric, pooled_compiles=pooled_compiles)]


def _is_compile(units: Sequence[Unit]) -> bool:
    return units[0].facts.get(KIND) == "compile"
