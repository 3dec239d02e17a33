"""Estimates how much of the difference between two builds is the change, and not the machine.

There are two witnesses. Time is what matters, but load moves it. Page faults, memory, text read
and object size stay put under load, but tell time only roughly. Each gives a range, and the
narrower range counts for more. docs/reference/comparing.md#the-verdict has the method in words.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import hypot, log, sqrt
from statistics import fmean
from typing import NamedTuple

from ctview.analysis.compare.match_jobs import FAULTS, MEMORY, JobPair, steady

# Deviations of a time's logarithm. They are assumed until runs or unchanged compiles tell better.
_JOB_NOISE, _RUN_NOISE = 0.12, 0.15
_WORTH = 3  # an assumption counts as this many observations
_LEAST_DRIFT = 0.04  # more runs do not remove what is always different between the sides
_SHARED = 0.5  # of a job's noise; jobs that run at one moment have it in common
# Time is taken to grow as a steady measure to these powers: at least, usually and at most.
_POWERS, _POWERS_WITH_OTHER_FLAGS = (0.8, 1.25, 1.8), (0.8, 1.5, 4.0)
_POWER_OF_SIZES = 0.5  # at most, for text and objects, much of which may cost next to nothing
_UNSEEN = 0.02  # of a changed job's time; so much may change without a trace in any measure
_LARGEST_RATIO = 1e6
_ENOUGH_RUNS = 3  # on each side, for time to be believed with no unchanged compile beside it


class Range(NamedTuple):
    """An estimate between its bounds."""

    low: float
    value: float
    high: float

    def times(self, factor: float) -> Range:
        return Range(*(each * factor for each in self))


@dataclass(frozen=True)
class Estimate:
    """The change of a total, as a share of the old one."""

    change: Range
    time_weight: float = 1  # how far it rests on time, from 0 to 1; the rest is steady measures
    drift: float | None = None  # of the machine, as a ratio, if unchanged compiles tell it
    noise: float = 0  # the deviation of one job's time between the sides, as a share
    unexplained: float | None = None  # a change of time that nothing else bears out


def from_totals(old: Sequence[float], new: Sequence[float]) -> Estimate:
    """Returns the change between several runs of which only the totals are known."""
    ratio = fmean(new) / fmean(old)
    spread = _deviation([old, new], _RUN_NOISE, 0.1) * sqrt(1 / len(old) + 1 / len(new))
    reach = 1 + _student(len(old) + len(new) - 1) * spread
    return Estimate(Range(ratio / reach - 1, ratio - 1, ratio * reach - 1), noise=spread)


def from_jobs(jobs: Sequence[JobPair]) -> Estimate:
    """Returns the change between two recorded builds. Unchanged compiles add nothing to it."""
    same = [job for job in jobs if job.is_unchanged and job.before and job.after]
    changed = [job for job in jobs if not job.is_unchanged]
    totals = [
        [sum(run) for run in zip(*(job.times[n] for job in jobs if job.times[n]), strict=True)]
        for n in (0, 1)
    ]
    per_run = sqrt(sum(1 / len(side) for side in totals))
    noise = _job_noise(same, per_run)
    drift, drift_error = None, max(_LEAST_DRIFT, _deviation(totals, _RUN_NOISE) * per_run)
    if same and (error := noise * _unevenness(same)) < drift_error:
        drift, drift_error = sum(j.after for j in same) / sum(j.before for j in same), error

    before, after = sum(j.before for j in changed), sum(j.after for j in changed) / (drift or 1)
    spread = hypot(drift_error, noise * _unevenness(changed), noise * _SHARED * bool(drift))

    def timed(deviations: float) -> Range:
        reach = 1 + deviations * spread
        return Range(after / reach - before, after - before, after * reach - before)

    expected = Range(*map(sum, zip(*gains(jobs, changed), strict=True)))
    measured, possible = timed(2), timed(4)
    # A time that came out short by chance has a narrow range, and must not count more for that.
    scale = max(1, (before + expected.value) / after) if after else 1
    widths = [(expected.high - expected.low) ** 2, (scale * (measured.high - measured.low)) ** 2]
    weight, unexplained = widths[0] / (sum(widths) or 1), None
    if possible.low > expected.high or possible.high < expected.low:
        is_believed = drift is not None or min(map(len, totals)) >= _ENOUGH_RUNS
        weight, unexplained = (1, None) if is_believed else (0, measured.value / fmean(totals[0]))
    change = _mixed(expected.times(1 - weight), measured.times(weight)).times(1 / fmean(totals[0]))
    return Estimate(change, weight, drift, noise, unexplained)


def _mixed(one: Range, other: Range) -> Range:
    """Returns the sum of two estimates whose errors are independent."""
    value = one.value + other.value
    below, above = (hypot(one[n] - one.value, other[n] - other.value) for n in (0, 2))
    return Range(value - below, value, value + above)


def gains(jobs: Sequence[JobPair], chosen: Sequence[JobPair]) -> list[Range]:
    """Returns the seconds that each chosen job should have gained, by the steady measures alone."""
    compiles = [job for job in jobs if job.is_compile] or jobs
    faults = sum(steady(job.old, FAULTS) for job in compiles)
    per_fault = sum(job.before for job in compiles) / faults if faults else 0
    return [_gain(job, per_fault) for job in chosen]


def _gain(job: JobPair, per_fault: float) -> Range:
    if not job.old:
        cost = steady(job.new, FAULTS) * per_fault or job.after
        return Range(min(cost, job.after) / 2, cost, max(cost, job.after) * 2)
    if not job.new:
        return Range(-1.3, -1, -0.7).times(job.before)
    ratios = {m: min(ratio, _LARGEST_RATIO) for m, ratio in job.ratios.items()}
    work = [ratios.pop(each) for each in (FAULTS, MEMORY) if each in ratios]
    if not work:  # only time can tell
        return Range(-job.before, 0, max(job.before, job.after) * 4)
    least, usual, most = _POWERS_WITH_OTHER_FLAGS if job.has_other_flags else _POWERS
    bounds = [ratio**power for ratio in work for power in (least, most)]
    bounds += [ratio**_POWER_OF_SIZES for ratio in ratios.values() if ratio > 1 + _UNSEEN]
    low = min(bounds[: 2 * len(work)])
    return Range(low - 1 - _UNSEEN, work[0] ** usual - 1, max(bounds) - 1 + _UNSEEN).times(
        job.before
    )


def _job_noise(same: Sequence[JobPair], per_run: float) -> float:
    """Returns the deviation of one job's ratio of new to old time. Long jobs count for more."""
    weights, logs = [job.before for job in same], [log(job.after / job.before) for job in same]
    freedom, squares = max(0, len(same) - 1), 0.0
    if freedom:
        middle = fmean(logs, weights)
        squares = len(same) * fmean([(each - middle) ** 2 for each in logs], weights)
    return sqrt((squares + _WORTH * (_JOB_NOISE * per_run) ** 2) / (freedom + _WORTH))


def _unevenness(jobs: Sequence[JobPair]) -> float:
    """Returns the share of one job's noise that is left in their sum: 1/√n for n equal jobs."""
    sizes = [max(job.before, job.after) for job in jobs]
    return hypot(*sizes) / (sum(sizes) or 1)


def _deviation(sides: Sequence[Sequence[float]], assumed: float, worth: float = _WORTH) -> float:
    """Returns the relative deviation of a run from the others of its side."""
    squares = sum((each / (fmean(side) or 1) - 1) ** 2 for side in sides for each in side)
    return sqrt((squares + worth * assumed**2) / (sum(len(side) - 1 for side in sides) + worth))


def _student(freedom: int) -> float:
    """Returns about the deviations that chance stays within 19 times in 20."""
    return 1.96 + 2.4 / freedom + 3 / freedom**2 + 5.3 / freedom**6
