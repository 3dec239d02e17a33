"""Estimates the ratio of new to old run time, corrected for changes in the machine's speed.

The estimate always comes from measured time. docs/reference/comparing.md#the-verdict states the
method. Every formula is symmetric, so swapping the old and new runs inverts the result.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import exp, hypot, log, sqrt
from statistics import fmean, stdev
from typing import NamedTuple

from ctview.analysis.compare.match_jobs import JobPair
from ctview.analysis.compare.precision import student
from ctview.model.totals import Spread

MAX_DRIFT = 1.4  # the largest ratio of times that is attributed to the machine
_ASSUMED_SCATTER = 0.1  # the standard deviation of a job's ratio, if it cannot be measured
_MAX_LOG_MARGIN = 100  # keeps the bounds of a range finite
_MIN_UNCHANGED_SHARE = 0.1  # of the time; with less, the machine's drift cannot be measured


class Range(NamedTuple):
    """An estimated value with its lower and upper bounds."""

    low: float
    value: float
    high: float

    def including(self, value: float) -> Range:
        return Range(min(self.low, value), self.value, max(self.high, value))


@dataclass(frozen=True)
class Estimate:
    """The ratio of new to old total time, as if the machine had been equally fast in all runs."""

    ratio: Range
    scatter: float  # the standard deviation of the logarithm of one job's ratio
    drift: float | None = None  # the time ratio of the unchanged jobs, if there are enough
    # the same for the calibration workload, if that was used
    reference_drift: float | None = None
    is_confirmed: bool = False  # the page fault counts agree with the times
    unexplained: Sequence[JobPair] = ()  # unchanged jobs whose ratio exceeds MAX_DRIFT
    # set only if it disagrees with the sum of the jobs' wall times
    elapsed_ratio: float | None = None


def from_totals(old: Sequence[float], new: Sequence[float]) -> Estimate:
    """Estimates the ratio of mean new time to mean old time, from each run's total time.

    The confidence interval comes from the variation between runs, if there are several old or
    several new runs.
    """
    return from_spreads(fmean(new) / fmean(old), spread_among(old), spread_among(new))


def spread_among(times: Sequence[float]) -> Spread:
    """Returns the number of runs and the standard deviation of the logarithms of their times."""
    return Spread(len(times), stdev(map(log, times)) if len(times) > 1 else 0.0)


def from_spreads(ratio: float, old: Spread, new: Spread, rounding: float = 0) -> Estimate:
    """Returns a 95% confidence interval around `ratio`, which is mean new time / mean old time.

    `old` and `new` each give a number of runs and how much those runs vary. `rounding` is the
    timer's resolution, as a fraction of the measured time. With only one old and one new run, the
    variation is unknown. The interval is then wide enough to cover the largest plausible change in
    the machine's speed.
    """
    freedom = old.runs + new.runs - 2
    if not freedom:
        return Estimate(_around(ratio, log(MAX_DRIFT)), _ASSUMED_SCATTER)
    squares = sum((side.runs - 1) * side.deviation**2 for side in (old, new))
    error = sqrt(squares / freedom * (1 / old.runs + 1 / new.runs))
    log_margin = min(student(freedom) * error + rounding, _MAX_LOG_MARGIN)
    return Estimate(_around(ratio, log_margin), error)


def from_jobs(
    jobs: Sequence[JobPair],
    old: Sequence[float],
    new: Sequence[float],
    reference: Sequence[float],
    fault_ratio: float | None,
) -> Estimate:
    """Estimates the ratio of new to old build time, corrected for the machine's speed.

    `old` and `new` are the total times of the runs. `fault_ratio` is the ratio of new to old page
    faults.

    Jobs with unchanged inputs show how the machine's speed changed. If there are too few such jobs,
    `reference` is used instead. It lists the time of a fixed calibration workload in each old run,
    then in each new run. `reference` may be empty.
    """
    unchanged = [job for job in jobs if job.is_unchanged and job.ratio]
    steady = [job for job in jobs if shows_drift(job)]
    unexplained = [job for job in unchanged if not shows_drift(job)]
    others = [job for job in jobs if not shows_drift(job)]
    before, after = fmean(old), fmean(new)

    def share_of(chosen: Sequence[JobPair]) -> float:
        return max(sum(j.before for j in chosen) / before, sum(j.after for j in chosen) / after)

    assumed = _ASSUMED_SCATTER * sqrt((1 / len(old) + 1 / len(new)) / 2)
    if share_of(steady) >= _MIN_UNCHANGED_SHARE:
        drift, scatter = _ratio_of(steady), _scatter(steady, assumed)
        error = scatter * hypot(_error_factor(steady), _error_factor(others)) * share_of(others)
        estimate = Estimate(_around(after / before / drift, 2 * error), scatter, drift)
    else:
        paired = [job for job in jobs if job.ratio]  # their scatter includes the real changes
        scatter = min(assumed, _scatter(paired, assumed)) if paired else assumed
        estimate = replace(_from_reference(old, new, reference), scatter=scatter)
    own_error = estimate.scatter * _error_factor(others) * share_of(others)
    estimate = _narrowed_by_faults(estimate, fault_ratio, own_error)

    # A ratio beyond MAX_DRIFT may come from the machine or from a change that the fingerprints
    # miss, so the range must cover both.
    ratio = estimate.ratio
    if unexplained:
        ratio = ratio.including(after / before / _ratio_of(unchanged))
    if not _could_be_drift(after / before):
        ratio = ratio.including(after / before)
    return replace(estimate, ratio=ratio, unexplained=unexplained)


def shows_drift(job: JobPair) -> bool:
    """Returns whether a build job can be used to measure the change in the machine's speed.

    The job must have the same inputs in the old and new builds. The change in its time must also be
    small enough for machine load to explain.
    """
    return job.is_unchanged and _could_be_drift(job.ratio)


def _from_reference(
    old: Sequence[float], new: Sequence[float], reference: Sequence[float]
) -> Estimate:
    """Estimates the ratio of new to old total time, corrected for the machine's speed.

    `reference` has the time that a fixed calibration workload took in each old run and then each
    new run. If it is empty, no correction is made.
    """
    plain = from_totals(old, new)
    if not reference:
        return plain
    scaled = [total / unit for total, unit in zip([*old, *new], reference, strict=True)]
    estimate = from_totals(scaled[: len(old)], scaled[len(old) :])
    if not _could_be_drift(max(reference) / min(reference)):
        return replace(plain, ratio=plain.ratio.including(estimate.ratio.value))
    return replace(estimate, reference_drift=plain.ratio.value / estimate.ratio.value)


def _narrowed_by_faults(estimate: Estimate, fault_ratio: float | None, error: float) -> Estimate:
    """Narrows the confidence interval of a new/old time ratio, if page faults confirm the ratio.

    `fault_ratio` is new/old page faults. Machine load does not affect page faults. So if
    `fault_ratio` lies inside the interval, the measured times are probably right.

    Let m be the geometric mean of the time ratio and the fault ratio. The new interval starts as m
    / exp(`error`) to m * exp(`error`). It is widened to contain both ratios, and then clipped to
    the original interval.
    """
    wide = estimate.ratio
    if fault_ratio is None or not wide.low < fault_ratio < wide.high:
        return estimate
    middle = sqrt(wide.value * fault_ratio)
    narrow = _around(middle, error).including(fault_ratio).including(wide.value)
    ratio = Range(max(wide.low, narrow.low), wide.value, min(wide.high, narrow.high))
    return replace(estimate, ratio=ratio, is_confirmed=True)


def _around(ratio: float, log_margin: float) -> Range:
    return Range(ratio * exp(-log_margin), ratio, ratio * exp(log_margin))


def _could_be_drift(ratio: float) -> bool:
    return 1 / MAX_DRIFT <= ratio <= MAX_DRIFT


def _ratio_of(jobs: Sequence[JobPair]) -> float:
    return sum(job.after for job in jobs) / sum(job.before for job in jobs)


def _size(job: JobPair) -> float:
    return job.before + job.after


def _scatter(jobs: Sequence[JobPair], assumed: float) -> float:
    """Returns how much the jobs' new/old time ratios vary, as a standard deviation of logarithms.

    Jobs are weighted by their time. `assumed` is a prior estimate of that deviation. It is mixed in
    as one more observation, so it matters most when there are few jobs.
    """
    logs, weights = [log(job.ratio) for job in jobs], [_size(job) for job in jobs]
    mean = fmean(logs, weights)
    mean_square = fmean([(value - mean) ** 2 for value in logs], weights)
    return sqrt(mean_square + (assumed * _error_factor(jobs)) ** 2)


def _error_factor(jobs: Sequence[JobPair]) -> float:
    """Returns the factor by which summing the jobs' times shrinks the relative error of one job.

    This is 1/√n for n jobs of equal length, and nearer 1 if one job dominates.
    """
    sizes = [_size(job) for job in jobs]
    return hypot(*sizes) / (sum(sizes) or 1)
