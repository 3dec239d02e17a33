"""Estimates how much of the difference between two sets of runs is the change, not the machine.

The estimate is always measured time. docs/reference/comparing.md#the-verdict states the method.
Every formula treats the two sides alike, so swapping them inverts the result.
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

MOST_DRIFT = 1.4  # the largest ratio of times that is put down to the machine
_ASSUMED_SCATTER = 0.1  # the standard deviation of one job's ratio, until the jobs show theirs
_WIDEST = 100  # the logarithm of a range's reach, which must stay a finite number
_LEAST_REFERENCE = 0.1  # of the time; fewer unchanged jobs say too little about the machine


class Range(NamedTuple):
    """An estimate between its bounds."""

    low: float
    value: float
    high: float

    def including(self, value: float) -> Range:
        return Range(min(self.low, value), self.value, max(self.high, value))


@dataclass(frozen=True)
class Estimate:
    """The new total over the old one, had the machine been equally fast for both."""

    ratio: Range
    scatter: float  # the standard deviation of the logarithm of one job's ratio
    drift: float | None = None  # the ratio of the unchanged jobs, if there are enough
    reference_drift: float | None = None  # that of the reference work, if it stood in for them
    is_confirmed: bool = False  # by the page faults
    unexplained: Sequence[JobPair] = ()  # unchanged jobs that moved by more than MOST_DRIFT
    elapsed_ratio: float | None = None  # if it disagrees with that of the jobs' wall times


def from_totals(old: Sequence[float], new: Sequence[float]) -> Estimate:
    """Compares total times. The range comes from the spread of the runs, if a side has several."""
    return from_spreads(fmean(new) / fmean(old), spread_among(old), spread_among(new))


def spread_among(times: Sequence[float]) -> Spread:
    """Returns how much some runs differ."""
    return Spread(len(times), stdev(map(log, times)) if len(times) > 1 else 0.0)


def from_spreads(ratio: float, old: Spread, new: Spread, rounding: float = 0) -> Estimate:
    """Puts a range around the ratio of two means. `rounding` is the timer's step, as a share."""
    freedom = old.runs + new.runs - 2
    if not freedom:
        return Estimate(_around(ratio, log(MOST_DRIFT)), _ASSUMED_SCATTER)
    squares = sum((side.runs - 1) * side.deviation**2 for side in (old, new))
    error = sqrt(squares / freedom * (1 / old.runs + 1 / new.runs))
    return Estimate(_around(ratio, min(student(freedom) * error + rounding, _WIDEST)), error)


def from_jobs(
    jobs: Sequence[JobPair],
    old: Sequence[float],
    new: Sequence[float],
    reference: Sequence[float],
    fault_ratio: float | None,
) -> Estimate:
    """Compares recorded builds. `old` and `new` are the total times of their runs.

    `reference` has the time of the reference work in each old run and then each new one, if known.
    """
    unchanged = [job for job in jobs if job.is_unchanged and job.ratio]
    steady = [job for job in jobs if shows_drift(job)]
    unexplained = [job for job in unchanged if not shows_drift(job)]
    others = [job for job in jobs if not shows_drift(job)]
    before, after = fmean(old), fmean(new)

    def share_of(chosen: Sequence[JobPair]) -> float:
        return max(sum(j.before for j in chosen) / before, sum(j.after for j in chosen) / after)

    assumed = _ASSUMED_SCATTER * sqrt((1 / len(old) + 1 / len(new)) / 2)
    if share_of(steady) >= _LEAST_REFERENCE:
        drift, scatter = _ratio_of(steady), _scatter(steady, assumed)
        error = scatter * hypot(_unevenness(steady), _unevenness(others)) * share_of(others)
        estimate = Estimate(_around(after / before / drift, 2 * error), scatter, drift)
    else:
        paired = [job for job in jobs if job.ratio]  # their scatter includes the real changes
        scatter = min(assumed, _scatter(paired, assumed)) if paired else assumed
        estimate = replace(_from_reference(old, new, reference), scatter=scatter)
    own_error = estimate.scatter * _unevenness(others) * share_of(others)
    estimate = _confirmed(estimate, fault_ratio, own_error)

    # Beyond the bound, either the machine or something that no fingerprint shows is the cause.
    ratio = estimate.ratio
    if unexplained:
        ratio = ratio.including(after / before / _ratio_of(unchanged))
    if not _could_be_drift(after / before):
        ratio = ratio.including(after / before)
    return replace(estimate, ratio=ratio, unexplained=unexplained)


def shows_drift(job: JobPair) -> bool:
    """Says whether the whole change in a job's time is put down to the machine."""
    return job.is_unchanged and _could_be_drift(job.ratio)


def _from_reference(
    old: Sequence[float], new: Sequence[float], reference: Sequence[float]
) -> Estimate:
    """Compares total times, each in units of its run's reference work if there is any."""
    plain = from_totals(old, new)
    if not reference:
        return plain
    scaled = [total / unit for total, unit in zip([*old, *new], reference, strict=True)]
    estimate = from_totals(scaled[: len(old)], scaled[len(old) :])
    if not _could_be_drift(max(reference) / min(reference)):
        return replace(plain, ratio=plain.ratio.including(estimate.ratio.value))
    return replace(estimate, reference_drift=plain.ratio.value / estimate.ratio.value)


def _confirmed(estimate: Estimate, fault_ratio: float | None, error: float) -> Estimate:
    """Narrows the range if the page faults, which load does not move, fall inside it.

    What remains spans both figures, and at least `error` on each side of their middle.
    """
    wide = estimate.ratio
    if fault_ratio is None or not wide.low < fault_ratio < wide.high:
        return estimate
    middle = sqrt(wide.value * fault_ratio)
    narrow = _around(middle, error).including(fault_ratio).including(wide.value)
    ratio = Range(max(wide.low, narrow.low), wide.value, min(wide.high, narrow.high))
    return replace(estimate, ratio=ratio, is_confirmed=True)


def _around(ratio: float, reach: float) -> Range:
    return Range(ratio * exp(-reach), ratio, ratio * exp(reach))


def _could_be_drift(ratio: float) -> bool:
    return 1 / MOST_DRIFT <= ratio <= MOST_DRIFT


def _ratio_of(jobs: Sequence[JobPair]) -> float:
    return sum(job.after for job in jobs) / sum(job.before for job in jobs)


def _size(job: JobPair) -> float:
    return job.before + job.after


def _scatter(jobs: Sequence[JobPair], assumed: float) -> float:
    """Returns the standard deviation of the jobs' log ratios, in which long jobs count for more.

    The assumed value counts as one more observation.
    """
    logs, weights = [log(job.ratio) for job in jobs], [_size(job) for job in jobs]
    mean = fmean(logs, weights)
    mean_square = fmean([(value - mean) ** 2 for value in logs], weights)
    return sqrt(mean_square + (assumed * _unevenness(jobs)) ** 2)


def _unevenness(jobs: Sequence[JobPair]) -> float:
    """Returns the share of one job's scatter that is left in their sum: 1/√n for n equal jobs."""
    sizes = [_size(job) for job in jobs]
    return hypot(*sizes) / (sum(sizes) or 1)
