"""Decides whether a build or a program became slower, and says how sure that is and why."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from ctview.analysis.compare.causes import Cause, CauseFinder
from ctview.analysis.compare.estimate import (
    MOST_DRIFT,
    Estimate,
    Range,
    from_jobs,
    from_spreads,
    shows_drift,
    spread_among,
)
from ctview.analysis.compare.match_jobs import (
    FAULTS,
    MEMORY,
    OBJECT,
    STEADY,
    TEXT,
    JobPair,
    job_pairs,
    steady,
)
from ctview.analysis.compare.precision import timer_step
from ctview.analysis.compare.side_by_side import ComparedProfiles
from ctview.model.display import counted
from ctview.model.facts import BAD_ENDS, OLD_OBJECTS, STATUS, stem_of
from ctview.model.profile import Profile
from ctview.model.totals import Spread, spread_of

SLOWER, FASTER, SAME, UNKNOWN = "slower", "faster", "same", "unknown"
_LEAST_SHOWN = 0.005  # a smaller change would read as 0%
_NOTABLE = 0.1  # without a limit, a range from 0 to beyond this is too wide to be called the same
_OTHER_SCHEDULE = 1.15  # the ratio by which the number of jobs at once may differ by chance
_INCREMENTAL = "A build kept objects that the other side compiled. Record both from clean."
_MEASURES = {FAULTS: "page faults", MEMORY: "memory", TEXT: "text read", OBJECT: "object size"}
_ANOTHER_PAIR = "Record one more run of each side, and give all the runs with --old and --new."


@dataclass
class Verdict:
    """How the new runs differ from the old. `change` is None if a run failed."""

    subject: str  # `The build` or `The program`
    change: Range | None  # as shares of the old time
    basis: list[str] = field(default_factory=list)  # sentences, as are the doubts
    doubts: list[str] = field(default_factory=list)  # why it settles nothing, and what would
    causes: list[Cause] = field(default_factory=list)
    rests_on: str | None = None  # `time`, or `both` if the page faults confirm it
    drift: float | None = None  # of the machine, as a share
    units: dict[str, int] = field(default_factory=dict)  # compiles: unchanged, changed, and so on
    steady: dict[str, float] = field(default_factory=dict)  # their change, over changed compiles

    @property
    def outcome(self) -> str:
        if self.change is None:
            return UNKNOWN
        low, value, high = self.change
        if abs(value) < _LEAST_SHOWN or (low < _LEAST_SHOWN and high > -_LEAST_SHOWN):
            return UNKNOWN if self.doubts else SAME
        return SLOWER if value > 0 else FASTER

    @property
    def sentence(self) -> str:
        """Returns words such as `The build is 18% slower (14% to 22%).`"""
        if self.change is None:
            return "No verdict: a run failed."
        low, value, high = self.change
        span = f"({signed(low)} to {signed(high)})"
        if self.outcome == UNKNOWN:
            return f"Cannot tell whether {self.subject.lower()} is slower {span}."
        if self.outcome == SAME:
            return f"{self.subject} is not measurably slower or faster {span}."
        near, far = sorted((abs(low), abs(high)))
        return f"{self.subject} is {abs(value):.0%} {self.outcome} ({near:.0%} to {far:.0%})."


def signed(share: float) -> str:
    """Returns a share as whole percent with its sign, which 0% does not have."""
    return f"{share:+.0%}" if abs(share) > _LEAST_SHOWN else "0%"


def has_fingerprints(profile: Profile) -> bool:
    """Says whether it is a recorded build that knows its compiles' inputs."""
    return any(unit.fingerprint for unit in profile.units)


def judge(
    runs: ComparedProfiles,
    old_runs: int,
    pair: ComparedProfiles,
    metric: str,
    limit: float | None = None,
) -> Verdict | None:
    """Returns the verdict on `runs`, of which the first `old_runs` are the old side.

    `pair` has one run of each side, in which causes are sought. It learns the machine's noise.
    With a `limit`, the verdict has doubts unless its whole range is on one side of that share.
    There is no verdict without a time, nor on a single pair of runs that lack fingerprints.
    """
    totals, profiles = runs.totals(metric), runs.profiles
    subject = "The build" if runs.is_of_builds else "The program"
    if failures := list(_failures(runs)):
        return Verdict(subject, None, doubts=failures)
    has_prints = all(map(has_fingerprints, profiles))
    is_timed = runs.metrics.get(metric) == "seconds" and (totals > 0).all()
    if not is_timed:
        return None
    old_spread = _spread(profiles[:old_runs], metric)
    new_spread = _spread(profiles[old_runs:], metric)
    has_repeats = old_spread.runs + new_spread.runs > 2
    if not (has_prints or has_repeats):
        return None
    old, new = totals[:old_runs].tolist(), totals[old_runs:].tolist()
    jobs = job_pairs(runs, old_runs, metric) if has_prints else []
    if jobs:
        reference = _reference_times(profiles) if metric == "cpu" else []
        estimate = from_jobs(jobs, old, new, reference, _fault_ratio(runs, old_runs))
        if metric == "wall":
            estimate = _with_elapsed_time(estimate, profiles, old_runs, fmean(new) / fmean(old))
        pair.unchanged = [j.row for j in job_pairs(pair, 1, metric) if shows_drift(j) and j.row]
    else:
        step = max(timer_step(profile, metric) for profile in profiles)
        rounding = step / min(fmean(old), fmean(new))
        estimate = from_spreads(fmean(new) / fmean(old), old_spread, new_spread, rounding)
    pair.drift, pair.job_noise = estimate.drift or estimate.reference_drift, estimate.scatter
    change = Range(*(ratio - 1 for ratio in estimate.ratio))
    verdict = Verdict(subject, change, rests_on="both" if estimate.is_confirmed else "time")
    if has_repeats:
        old_count = counted(old_spread.runs, "old run")
        verdict.basis.append(f"It compares {old_count} with {new_spread.runs:,} new.")
    if jobs:
        _explain(verdict, estimate, jobs, metric)
        if _is_incremental(jobs, profiles, old_runs):
            verdict.doubts.append(_INCREMENTAL)
    else:
        verdict.basis.append(f"The range comes from how the total {metric} time varies.")
    verdict.doubts += _doubts(change, estimate, limit)
    if jobs and verdict.outcome != SAME:
        verdict.causes = CauseFinder(pair, jobs, metric, change.value * fmean(old)).causes()
    return verdict


def _spread(side: Sequence[Profile], metric: str) -> Spread:
    """Returns how one side's runs vary. A single profile may be the mean of several."""
    stated = spread_of(side[0], metric) if len(side) == 1 else None
    return stated or spread_among([profile.total[metric] for profile in side])


def _with_elapsed_time(
    estimate: Estimate, profiles: Sequence[Profile], old_runs: int, job_ratio: float
) -> Estimate:
    """Widens the range if the jobs ran more or less in parallel, which their sum does not show."""
    elapsed = [profile.elapsed or 0 for profile in profiles]
    if not all(elapsed):
        return estimate
    ratio = fmean(elapsed[old_runs:]) / fmean(elapsed[:old_runs])
    if 1 / _OTHER_SCHEDULE <= ratio / job_ratio <= _OTHER_SCHEDULE:
        return estimate
    return replace(estimate, ratio=estimate.ratio.including(ratio), elapsed_ratio=ratio)


def _reference_times(profiles: Sequence[Profile]) -> list[float]:
    """Returns each run's time for the same reference work, or nothing if a run lacks it."""
    for work in profiles[0].reference_times:
        times = [profile.reference_times.get(work, 0) for profile in profiles]
        if all(seconds > 0 for seconds in times):
            return times
    return []


def _fault_ratio(runs: ComparedProfiles, old_runs: int) -> float | None:
    faults = runs.totals(FAULTS)
    if not (faults > 0).all():
        return None
    return float(faults[old_runs:].mean() / faults[:old_runs].mean())


def _doubts(change: Range, estimate: Estimate, limit: float | None) -> list[str]:
    if limit is None:
        if change.low >= _LEAST_SHOWN or change.high <= _NOTABLE:
            return []
        doubt = f"It measured {signed(change.value)}, but the machine may account for that."
    elif change.low <= limit + 1e-9 < change.high:
        doubt = f"The range has values on both sides of the limit of {100 * limit:g}%."
    else:
        return []
    if estimate.unexplained and estimate.drift is None:
        return [doubt, "Record both sides again, one after the other, on the same idle machine."]
    return [doubt, _ANOTHER_PAIR]


def _explain(verdict: Verdict, estimate: Estimate, jobs: Sequence[JobPair], metric: str) -> None:
    """Fills in what a verdict on builds is based on."""
    compiles = [job for job in jobs if job.is_compile]
    both = [job for job in compiles if job.old and job.new]
    changed = [job for job in both if not job.is_unchanged]
    verdict.units = {
        "unchanged": len(both) - len(changed),
        "changed": sum(job.is_changed for job in changed),
        "unknown": sum(not job.is_changed for job in changed),
        "new": sum(not job.old for job in compiles),
        "gone": sum(not job.new for job in compiles),
    }
    if counts := [f"{count:,} {state}" for state, count in verdict.units.items() if count]:
        verdict.basis.append(f"Units: {', '.join(counts)}.")
    if pooled := sum(job.pooled_compiles for job in jobs):
        verdict.basis.append(
            f"The time of {counted(pooled, 'more unit')} is compared in one sum, because some run "
            "did not measure each whole."
        )
    if estimate.drift:
        verdict.drift = estimate.drift - 1
        verdict.basis.append(
            f"The {metric} time of unchanged jobs moved by {signed(verdict.drift)}, "
            "which is put down to the machine."
        )
    elif estimate.reference_drift:
        verdict.drift = estimate.reference_drift - 1
        verdict.basis.append(
            f"The time of a fixed piece of work moved by {signed(verdict.drift)}, "
            "which is put down to the machine."
        )
    elif not estimate.unexplained:
        verdict.basis.append("Too few jobs are unchanged to measure the machine's drift.")
    if moved := estimate.unexplained:
        verdict.basis.append(
            f"The {metric} time of {counted(len(moved), 'job')} with unchanged inputs moved by "
            f"more than a factor of {MOST_DRIFT}, which is not put down to the machine."
        )
    for measure in STEADY:
        having = [job for job in changed if steady(job.old, measure) and steady(job.new, measure)]
        if before := sum(steady(job.old, measure) for job in having):
            verdict.steady[measure] = sum(steady(job.new, measure) for job in having) / before - 1
    if moves := [f"{_MEASURES[name]} {signed(by)}" for name, by in verdict.steady.items()]:
        verdict.basis.append(f"In the changed units: {', '.join(moves)}.")
    if estimate.is_confirmed and not estimate.unexplained:
        verdict.basis.append("The page faults agree with the time, which narrows the range.")
    if estimate.elapsed_ratio:
        verdict.basis.append(
            f"The elapsed time moved by {signed(estimate.elapsed_ratio - 1)}, unlike the sum of "
            "the jobs' times, so the range holds both."
        )
    if len(both) < len(compiles) / 2:
        verdict.doubts.append(
            "Most units are on one side only. If a build was incremental, record it from clean."
        )


def _is_incremental(jobs: Sequence[JobPair], profiles: Sequence[Profile], old_runs: int) -> bool:
    """Says whether one side did not compile a unit of the other, and had its object already."""
    old_objects, new_objects = (
        {
            stem
            for profile in side
            for unit in profile.units
            for stem in unit.facts.get(OLD_OBJECTS, "").split("/")
        }
        for side in (profiles[:old_runs], profiles[old_runs:])
    )
    for job in jobs:
        if job.is_compile and not (job.old and job.new):
            name = (job.old or job.new)[0][0].name or ""
            if stem_of(name) in (new_objects if job.old else old_objects):
                return True
    return False


def _failures(runs: ComparedProfiles) -> Iterator[str]:
    for name, profile in zip(runs.inputs, runs.profiles, strict=True):
        has_bad_job = any(unit.facts.get(STATUS) in BAD_ENDS for unit in profile.units)
        if profile.exit_status:
            yield f"{name} exited with {profile.exit_status}, so it may not have done all its work."
        elif has_bad_job and profile.exit_status is None:
            yield f"{name} has a job that failed."
