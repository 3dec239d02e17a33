"""Decides whether a build or a program became slower, and says how sure that is and why."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import inf
from statistics import fmean

from ctview.analysis.compare.causes import Cause, CauseFinder
from ctview.analysis.compare.estimate import Estimate, Range, from_jobs, from_totals, gains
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
from ctview.analysis.compare.side_by_side import ComparedProfiles
from ctview.model.display import counted
from ctview.model.facts import BAD_ENDS, KIND, MISSED_JOBS, STATUS
from ctview.model.profile import Profile

SLOWER, FASTER, SAME, UNKNOWN = "slower", "faster", "same", "unknown"
_LEAST_SHOWN = 0.005  # a smaller change would read as 0%
_MEASURES = {FAULTS: "page faults", MEMORY: "memory", TEXT: "text read", OBJECT: "object size"}


@dataclass
class Verdict:
    """How the new runs differ from the old. `change` is None if a run failed."""

    subject: str  # `The build` or `The program`
    change: Range | None
    basis: list[str] = field(default_factory=list)  # sentences, as are the doubts
    doubts: list[str] = field(default_factory=list)
    in_doubt: float = 0  # as much of the change as the doubts could account for
    causes: list[Cause] = field(default_factory=list)
    rests_on: str | None = None  # `time`, `steady measures` or `both`
    drift: float | None = None  # of the machine, as a share
    units: dict[str, int] = field(default_factory=dict)  # compiles: unchanged, changed, and so on
    steady: dict[str, float] = field(default_factory=dict)  # their change, over changed compiles

    @property
    def outcome(self) -> str:
        if self.change is None:
            return UNKNOWN
        low, value, high = self.change
        if abs(value) < _LEAST_SHOWN or low <= 0 <= high:
            return SAME
        return SLOWER if value > 0 else FASTER

    @property
    def sentence(self) -> str:
        """Returns words such as `The build is 18% slower (14% to 22%).`"""
        if self.change is None:
            return "No verdict: a run failed."
        (low, value, high), verb = self.change, "seems" if self.doubts else "is"
        if self.outcome == SAME:
            same = "seems no" if self.doubts else "is not measurably"
            return f"{self.subject} {same} slower or faster ({signed(low)} to {signed(high)})."
        near, far = sorted(min(abs(each), 1) if each < 0 else each for each in (low, high))
        return f"{self.subject} {verb} {abs(value):.0%} {self.outcome} ({near:.0%} to {far:.0%})."

    def exceeds(self, limit: float) -> bool | None:
        """Says whether it is slower by more than a share, or None if that cannot be told."""
        if self.change is None:
            return None
        is_over = self.outcome == SLOWER and self.change.value > limit
        return None if is_over and self.change.value - self.in_doubt <= limit else is_over


def signed(share: float) -> str:
    """Returns a share as whole percent with its sign, which 0% does not have."""
    return f"{share:+.0%}" if abs(share) > _LEAST_SHOWN else "0%"


def has_fingerprints(profile: Profile) -> bool:
    """Says whether it is a recorded build that knows its compiles' inputs."""
    return any(unit.fingerprint for unit in profile.units)


def judge(
    runs: ComparedProfiles, old_runs: int, pair: ComparedProfiles, metric: str
) -> Verdict | None:
    """Returns the verdict on `runs`, of which the first `old_runs` are the old side.

    `pair` has one run of each side, in which causes are sought. It learns the machine's noise.
    There is no verdict without a time, nor on a single pair that lacks fingerprints.
    """
    totals, profiles = runs.totals(metric), runs.profiles
    has_prints = all(map(has_fingerprints, profiles))
    if runs.metrics.get(metric) != "seconds" or not (has_prints or len(profiles) > 2):
        return None
    subject = "The build" if runs.is_of_builds else "The program"
    named = list(zip(runs.inputs, profiles, strict=True))
    if failures := [f"{name} {how}." for name, each in named if (how := _failure(each))]:
        return Verdict(subject, None, doubts=failures)
    if not (totals > 0).all():
        return None
    old, new = totals[:old_runs].tolist(), totals[old_runs:].tolist()
    doubts = [f"{name} {gap}." for name, each in named for gap in _gaps(each, metric)]
    basis = [f"It compares {counted(len(old), 'old run')} with {len(new)} new."] * (len(named) > 2)
    if not has_prints:
        estimate = from_totals(old, new)
        pair.job_noise = estimate.noise
        basis.append(f"It rests on the total {metric} time, and on how that varies between runs.")
        return Verdict(subject, estimate.change, basis, doubts, rests_on="time")

    jobs = job_pairs(runs, old_runs, metric)
    estimate = from_jobs(jobs)
    pair.drift, pair.job_noise = estimate.drift, estimate.noise
    pair.unchanged = [j.row for j in job_pairs(pair, 1, metric) if j.is_unchanged and j.row]
    verdict = Verdict(subject, estimate.change, basis, doubts)
    if doubts:
        unsure = [j for j in jobs if j.row is None or (j.is_compile and not j.has_digests)]
        growth = zip(unsure, gains(jobs, unsure), strict=True)
        verdict.in_doubt = sum(max(0, j.after - j.before, g.value) for j, g in growth) / fmean(old)
    _explain(verdict, estimate, jobs, metric)
    if verdict.outcome != SAME:
        seconds = estimate.change.value * fmean(old)
        verdict.causes = CauseFinder(pair, jobs, metric, seconds).causes()
    return verdict


def _explain(verdict: Verdict, estimate: Estimate, jobs: Sequence[JobPair], metric: str) -> None:
    """Fills in what a verdict on builds rests on."""
    compiles = [job for job in jobs if job.is_compile]
    both = [job for job in compiles if job.old and job.new]
    changed = [job for job in both if not job.is_unchanged]
    verdict.units = {
        "unchanged": len(both) - len(changed),
        "changed": sum(job.has_digests for job in changed),
        "unknown": sum(not job.has_digests for job in changed),
        "new": sum(not job.old for job in compiles),
        "gone": sum(not job.new for job in compiles),
    }
    counts = ", ".join(f"{count:,} {state}" for state, count in verdict.units.items() if count)
    verdict.basis += [f"Units: {counts}."] * bool(counts)
    if estimate.drift:
        verdict.drift = estimate.drift - 1
        moved = f"{signed(verdict.drift)} in {metric} time"
        verdict.basis.append(f"The unchanged moved by {moved}, which is put down to the machine.")
    elif changed:
        verdict.basis.append("Too few are unchanged to measure the machine's drift.")
    for measure in STEADY:
        if having := [job for job in changed if measure in job.ratios]:
            before = sum(steady(job.old, measure) for job in having)
            verdict.steady[measure] = sum(steady(job.new, measure) for job in having) / before - 1
    weight, time = estimate.time_weight, f"{metric} time"
    verdict.rests_on = "time" if weight > 0.75 else "both" if weight > 0.25 else "steady measures"
    if moves := ", ".join(f"{_MEASURES[m]} {signed(by)}" for m, by in verdict.steady.items()):
        verdict.basis.append(
            {
                "time": f"The verdict rests mostly on the {time} of the changed, which had",
                "both": f"The verdict rests on the {time} of the changed, and on their",
                "steady measures": "The verdict rests mostly on what load does not move in the "
                "changed:",
            }[verdict.rests_on]
            + f" {moves}."
        )
    if estimate.unexplained is not None:
        verdict.doubts.append(
            f"The {time} moved by {signed(estimate.unexplained)}, which those measures do not "
            "bear out. It may be the machine: three runs of each side would tell."
        )
    if len(both) < len(compiles) / 2:
        verdict.doubts.append("Most units are on one side only. Was a build incremental?")
        verdict.in_doubt = inf


def _failure(profile: Profile) -> str | None:
    if profile.exit_status:
        return f"exited with {profile.exit_status}, so it may not have done all its work"
    has_bad_job = any(unit.facts.get(STATUS) in BAD_ENDS for unit in profile.units)
    return "has a job that failed" if has_bad_job and profile.exit_status is None else None


def _gaps(profile: Profile, metric: str) -> Iterator[str]:
    if any(MISSED_JOBS in unit.facts for unit in profile.units):
        yield "missed some short jobs, which count in the total but cannot be named"
    elif profile.includes and profile.includes.is_partial:
        yield "has a partial include graph, so a cause may be missed"
    if cut := sum(metric in unit.partial for unit in profile.units if KIND in unit.facts):
        yield f"has only part of the {metric} time of {counted(cut, 'job')}"
