"""Pairs the jobs of recorded builds, and tells those that changed from those that did not."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean, median

from ctview.analysis.compare.side_by_side import ComparedProfiles
from ctview.model.facts import KIND, MISSED_JOBS
from ctview.model.fingerprint import Fingerprint
from ctview.model.profile import Unit

FAULTS, MEMORY, TEXT, OBJECT = "minor_faults", "peak_memory", "text", "object_size"
STEADY = (FAULTS, MEMORY, TEXT, OBJECT)  # the measures that load does not move
_OBJECT_SLACK = 16  # KiB that are added to each object, as its paths and padding vary

Runs = Sequence[Sequence[Unit]]  # for each run of one side, the units of one job


@dataclass(frozen=True)
class JobPair:
    """One job in the old runs and in the new. A source that is compiled twice is one job."""

    row: int | None  # in the view `files`; None for the rest of the build, taken together
    old: Runs  # empty if the job is new
    new: Runs
    metric: str
    has_changed_inputs: bool = False  # it is a link, and some compile of the build has changed
    pooled_compiles: int = 0  # in the rest of the build

    @cached_property
    def times(self) -> tuple[list[float], list[float]]:
        """Returns its seconds in each old run, and in each new one."""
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
        """Its new time over its old time, or 0 if it lacks either."""
        return self.after / self.before if self.before else 0

    @property
    def is_compile(self) -> bool:
        return self.row is not None and _is_compile((self.new or self.old)[0])

    @cached_property
    def prints(self) -> tuple[set[Fingerprint], set[Fingerprint]]:
        """Returns its old fingerprints and its new ones."""
        old, new = (
            {unit.fingerprint for run in side for unit in run if unit.fingerprint}
            for side in (self.old, self.new)
        )
        return old, new

    @cached_property
    def has_digests(self) -> bool:
        sides = (self.prints[n] for n, runs in enumerate((self.old, self.new)) if runs)
        return all(side and all(each.digest for each in side) for side in sides)

    @cached_property
    def is_unchanged(self) -> bool:
        """Says whether it is known to have done the same work in every run."""
        if self.has_changed_inputs or not (self.old and self.new):
            return False
        return self._versions("digest") == self._versions("values") == 1

    @property
    def is_changed(self) -> bool:
        """Says whether its fingerprints are known to differ."""
        return max(self._versions("digest"), self._versions("values")) > 1

    def _versions(self, part: str) -> int:
        """Counts the values that a part of the fingerprint has in the runs. 0 if one lacks it."""
        versions = set()
        for run in (*self.old, *self.new):
            parts = sorted(getattr(unit.fingerprint, part, "") for unit in run)
            if not all(parts):
                return 0
            versions.add(tuple(parts))
        return len(versions)


def steady(runs: Runs, measure: str) -> float:
    """Returns a job's usual value of a measure, or 0 if no run has it in full."""
    values = ([_value(unit, measure) for unit in run] for run in runs)
    return median([sum(each) for each in values if each and min(each) > 0] or [0])


def _value(unit: Unit, measure: str) -> float:
    known = unit.fingerprint or Fingerprint()
    if measure == OBJECT:
        return known.object_kib + _OBJECT_SLACK if unit.fingerprint else 0
    if measure == TEXT:
        return known.text
    return 0 if measure in unit.partial else unit.total.get(measure, 0)


def job_pairs(compared: ComparedProfiles, old_runs: int, metric: str) -> list[JobPair]:
    """Returns the jobs of the profiles, of which the first `old_runs` are the old side.

    The last is the rest: what some run missed or measured only in part, and `(other)`, which then
    has that time. So the rest is exact, though its parts are not.
    """
    profiles, rows = compared.profiles, compared.matching.rows("files")
    jobs: defaultdict[int | None, list[list[Unit]]] = defaultdict(lambda: [[] for _ in profiles])
    for run, profile in enumerate(profiles):
        for unit in profile.units:
            is_job = unit.row is not None and KIND in unit.facts
            jobs[int(rows[run][unit.row]) if is_job else None][run].append(unit)
    missed = [any(MISSED_JOBS in unit.facts for unit in each.units) for each in profiles]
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
    totals = list(_pooled(rest, metric))
    old, new = totals[:old_runs], totals[old_runs:]
    return [*pairs, JobPair(None, old, new, metric, pooled_compiles=pooled_compiles)]


def _pooled(runs: Runs, metric: str) -> Iterator[list[Unit]]:
    for run in runs:
        yield [Unit(None, {metric: sum(unit.total.get(metric, 0) for unit in run)})]


def _is_compile(units: Sequence[Unit]) -> bool:
    return units[0].facts.get(KIND) == "compile"
