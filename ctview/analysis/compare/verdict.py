"""Decides whether a build or program became slower, with a confidence range and the reasons."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from ctview.analysis.compare import estimate as estimates
from ctview.analysis.compare.causes import CauseFinder, ChangeCause
from ctview.analysis.compare.estimate import Estimate, Range
from ctview.analysis.compare.match_jobs import (
    FAULTS,
    LOAD_INDEPENDENT,
    JobPair,
    job_pairs,
    median_of,
)
from ctview.analysis.compare.precision import timer_step
from ctview.analysis.compare.side_by_side import ComparedProfiles
from ctview.model.display import counted
from ctview.model.facts import BAD_ENDS, OLD_OBJECTS, STATUS, stem_of
from ctview.model.profile import Profile
from ctview.model.totals import Spread, spread_of

SLOWER, FASTER, SAME, UNKNOWN = "slower", "faster", "same", "unknown"
_MIN_CHANGE = 0.005  # a smaller change would read as 0%
_MAX_SAME = 0.1  # without a limit, a range from 0 to above this is inconclusive
_PARALLELISM_TOLERANCE = 1.15  # the ratio by which average parallelism may vary by chance
_INCREMENTAL = (
    "One build was incremental: it reused object files that the other build compiled. "
    "Record both as clean builds."
)
_ANOTHER_PAIR = "Record one more run of each version, and pass all the runs with --old and --new."


@dataclass
class Verdict:
    """Whether the new runs are slower or faster than the old runs, by how much, and why."""

    subject: str  # `The build` or `The program`
    change: Range | None  # as fractions of the old time; None if a run failed
    basis: list[str] = field(default_factory=list)  # sentences on how the result was reached
    doubts: list[str] = field(default_factory=list)  # why it is inconclusive, and what to do
    causes: list[ChangeCause] = field(default_factory=list)
    rests_on: str | None = None  # `time`, or `both` if the page faults confirm it
    drift: float | None = None  # the relative change in time that is due to the machine
    units: dict[str, int] = field(default_factory=dict)  # compiles: unchanged, changed, and so on
    # relative changes of LOAD_INDEPENDENT
    steady: dict[str, float] = field(default_factory=dict)

    @property
    def outcome(self) -> str:
        if self.change is None:
            return UNKNOWN
        low, value, high = self.change
        if abs(value) < _MIN_CHANGE or (low < _MIN_CHANGE and high > -_MIN_CHANGE):
            return UNKNOWN if self.doubts else SAME
        return SLOWER if value > 0 else FASTER

    @property
    def sentence(self) -> str:
        """Returns the verdict as a sentence, such as `The build is 18% slower (14% to 22%).`"""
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
    """Formats a fraction as a signed whole percentage, such as `+18%`. Zero is `0%`."""
    return f"{share:+.0%}" if abs(share) > _MIN_CHANGE else "0%"


def has_fingerprints(profile: Profile) -> bool:
    """Returns whether a profile is a recorded build with hashes of each compile's inputs."""
    return any(unit.fingerprint for unit in profile.units)


def judge(
    runs: ComparedProfiles,
    old_runs: int,
    pair: ComparedProfiles,
    metric: str,
    limit: float | None = None,
) -> Verdict | None:
    """Decides whether the new version of a build or program is slower than the old.

    `runs` holds all the profiles, of which the first `old_runs` are of the old version. `pair`
    holds one old and one new profile, in which to look for the causes of a change. This function
    also stores its noise estimates in `pair.drift`, `pair.job_noise` and `pair.unchanged`.

    `limit` is the allowed slowdown, as a fraction. The verdict is inconclusive if the confidence
    range contains that limit.

    Returns None if `metric` is not a time, or if the noise cannot be estimated. Estimating it takes
    repeated runs, or recorded builds with hashes that show which compiles were unchanged.
    """
    totals, profiles = runs.totals(metric), runs.profiles
    subject = "The build" if runs.is_of_builds else "The program"
    if failures := list(_failures(runs)):
        return Verdict(subject, None, doubts=failures)
    all_have_fingerprints = all(map(has_fingerprints, profiles))
    is_timed = runs.metrics.get(metric) == "seconds" and (totals > 0).all()
    if not is_timed:
        return None
    old_spread = _spread(profiles[:old_runs], metric)
    new_spread = _spread(profiles[old_runs:], metric)
    has_repeats = old_spread.runs + new_spread.runs > 2
    if not (all_have_fingerprints or has_repeats):
        return None
    old, new = totals[:old_runs].tolist(), totals[old_runs:].tolist()
    jobs = job_pairs(runs, old_runs, metric) if all_have_fingerprints else []
    if jobs:
        reference = _reference_times(profiles) if metric == "cpu" else []
        estimate = estimates.from_jobs(jobs, old, new, reference, _fault_ratio(runs, old_runs))
        if metric == "wall":
            estimate = _with_elapsed_time(estimate, profiles, old_runs, fmean(new) / fmean(old))
        paired = job_pairs(pair, 1, metric)
        pair.unchanged = [job.row for job in paired if estimates.shows_drift(job) and job.row]
    else:
        step = max(timer_step(profile, metric) for profile in profiles)
        rounding = step / min(fmean(old), fmean(new))
        estimate = estimates.from_spreads(fmean(new) / fmean(old), old_spread, new_spread, rounding)
    pair.drift, pair.job_noise = estimate.drift or estimate.reference_drift, estimate.scatter
    change = Range(*(ratio - 1 for ratio in estimate.ratio))
    verdict = Verdict(subject, change, rests_on="both" if estimate.is_confirmed else "time")
    if has_repeats:
        counts = counted(old_spread.runs, "old run"), counted(new_spread.runs, "new run")
        verdict.basis.append(f"This compares {' with '.join(counts)}.")
    if jobs:
        _explain(verdict, estimate, jobs, metric)
        if _is_incremental(jobs, profiles, old_runs):
            verdict.doubts.append(_INCREMENTAL)
    else:
        verdict.basis.append(
            f"The confidence range comes from how the total {metric} time varies between runs."
        )
    verdict.doubts += _doubts(change, estimate, limit)
    if jobs and verdict.outcome != SAME:
        verdict.causes = CauseFinder(pair, jobs, metric, change.value * fmean(old)).causes()
    return verdict


def _spread(side: Sequence[Profile], metric: str) -> Spread:
    """Returns how many runs one version (old or new) has, and how much their totals vary.

    A single profile may itself be the mean of several runs, as with `perf stat -r`.
    """
    stated = spread_of(side[0], metric) if len(side) == 1 else None
    return stated or estimates.spread_among([profile.total[metric] for profile in side])


def _with_elapsed_time(
    estimate: Estimate, profiles: Sequence[Profile], old_runs: int, job_ratio: float
) -> Estimate:
    """Widens the confidence range of a new/old build time ratio, if parallelism changed.

    `job_ratio` is the new/old ratio of the summed job times. This function compares it with the
    new/old ratio of the elapsed times. A large gap between the two means that parallelism changed.
    The range is then extended to include the ratio of the elapsed times.
    """
    elapsed = [profile.elapsed or 0 for profile in profiles]
    if not all(elapsed):
        return estimate
    ratio = fmean(elapsed[old_runs:]) / fmean(elapsed[:old_runs])
    if 1 / _PARALLELISM_TOLERANCE <= ratio / job_ratio <= _PARALLELISM_TOLERANCE:
        return estimate
    return replace(estimate, ratio=estimate.ratio.including(ratio), elapsed_ratio=ratio)


def _reference_times(profiles: Sequence[Profile]) -> list[float]:
    """Returns the time that a fixed workload took in each run, as a measure of machine speed.

    Returns [] unless all the runs timed the same workload.
    """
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
        if change.low >= _MIN_CHANGE or change.high <= _MAX_SAME:
            return []
        doubt = f"The measured change is {signed(change.value)}, but machine load could explain it."
    elif change.low <= limit + 1e-9 < change.high:
        doubt = f"The slowdown could be above or below the allowed limit of {100 * limit:g}%."
    else:
        return []
    if estimate.unexplained and estimate.drift is None:
        return [doubt, "Record both versions again, one after the other, on the same idle machine."]
    return [doubt, _ANOTHER_PAIR]


def _explain(verdict: Verdict, estimate: Estimate, jobs: Sequence[JobPair], metric: str) -> None:
    """Adds to `verdict` the evidence behind a comparison of two builds.

    That is the number of changed translation units, the correction for the machine's speed, and
    sentences that explain the result.
    """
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
        verdict.basis.append(f"Translation units: {', '.join(counts)}.")
    if pooled := sum(job.pooled_compiles for job in jobs):
        verdict.basis.append(
            f"The total also covers {counted(pooled, 'translation unit')} that could not be "
            "compared individually, because a run's measurement was incomplete."
        )
    if drift := estimate.drift or estimate.reference_drift:
        verdict.drift = drift - 1
        work = "unchanged jobs" if estimate.drift else "a fixed calibration workload"
        verdict.basis.append(
            f"The {metric} time of {work} changed by {signed(verdict.drift)}. The result is "
            "corrected for that, as a change in the machine's speed."
        )
    elif not estimate.unexplained:
        verdict.basis.append(
            "Too few jobs have the same inputs in both builds to tell whether the machine's speed "
            "changed."
        )
    if moved := estimate.unexplained:
        verdict.basis.append(
            f"The {metric} time of {counted(len(moved), 'job')} with unchanged inputs changed by "
            f"more than a factor of {estimates.MAX_DRIFT}, too much to attribute to machine load."
        )
    moves = []
    for measure, label in LOAD_INDEPENDENT.items():
        values = [(median_of(job.old, measure), median_of(job.new, measure)) for job in changed]
        if values := [(old, new) for old, new in values if old and new]:
            before, after = map(sum, zip(*values, strict=True))
            verdict.steady[measure] = after / before - 1
            moves.append(f"{label} {signed(verdict.steady[measure])}")
    if moves:
        verdict.basis.append(f"In the changed translation units: {', '.join(moves)}.")
    if estimate.is_confirmed and not estimate.unexplained:
        verdict.basis.append(
            "Page faults, which machine load does not affect, changed about as much as the time, "
            "so the confidence range is narrower."
        )
    if estimate.elapsed_ratio:
        verdict.basis.append(
            f"The elapsed time changed by {signed(estimate.elapsed_ratio - 1)}, but the sum of the "
            "jobs' times changed by a different amount. The confidence range covers both changes."
        )
    if len(both) < len(compiles) / 2:
        verdict.doubts.append(
            "Most translation units were compiled in only one of the builds. If a build was "
            "incremental, record it again as a clean build."
        )


def _is_incremental(jobs: Sequence[JobPair], profiles: Sequence[Profile], old_runs: int) -> bool:
    """Returns whether one build reused an existing object file that the other had to compile."""
    old_objects: set[str] = set()
    new_objects: set[str] = set()
    for run, profile in enumerate(profiles):
        objects = old_objects if run < old_runs else new_objects
        for unit in profile.units:
            objects.update(unit.facts.get(OLD_OBJECTS, "").split("/"))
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
            yield f"{name} exited with status {profile.exit_status}, so the run may be incomplete."
        elif has_bad_job and profile.exit_status is None:
            yield f"{name} has a job that failed."
