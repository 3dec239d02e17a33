"""Times the user's program with each candidate set of flags and environment variables.

Tuned runs alternate with baseline runs, until each saving is known precisely enough.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from math import ceil, exp, log, sqrt
from statistics import fmean, median

from ctview.analysis.compare.precision import student
from ctview.tune.figures import LEAST_SAVING, Saving
from ctview.tune.program.bench import Bench, ProgramRun
from ctview.tune.program.setting import Setting, TrialFailed

LEAST_PAIRS, _PAIRS_FOR_A_GAIN, _MOST_PAIRS = 3, 5, 20
_WANTED_ERROR = 0.025  # as a fraction of the baseline's time
_LARGE_GAIN = 0.25
_LEAST_ERROR = 0.01  # the same code varies this much with its position in memory
_USUAL_VARIANCE = 0.05**2  # of the logarithm of a pair's ratio, until there are runs to show it
_WEIGHT_OF_NOISE = 3  # the variance of the baseline runs counts as this many pairs
_MEDIAN_OF_SQUARES = 0.455  # of a standard normal distribution


@dataclass
class Measurement:
    """The timed runs with one set of flags and variables, each paired with a baseline run."""

    setting: Setting
    pairs: list[tuple[ProgramRun, ProgramRun]] = field(default_factory=list)  # baseline first
    saving: Saving = field(default_factory=Saving)
    failure: str = ""

    @property
    def is_worthwhile(self) -> bool:
        return not self.failure and self.has_enough_pairs and self.saving.is_worthwhile

    @property
    def has_enough_pairs(self) -> bool:
        """Whether enough (baseline, tuned) pairs of runs were timed to judge the saving.

        That takes `LEAST_PAIRS` pairs, or only two if the saving is very large.
        """
        return len(self.pairs) >= (2 if self.saving.low > _LARGE_GAIN else LEAST_PAIRS)

    @property
    def is_settled(self) -> bool:
        count, saving = len(self.pairs), self.saving
        if self.failure or count >= _MOST_PAIRS:
            return True
        if saving.high < LEAST_SAVING:
            return count >= LEAST_PAIRS
        return count >= _PAIRS_FOR_A_GAIN and saving.high - saving.low <= 2 * _WANTED_ERROR

    def medians(self, cost: str) -> list[float]:
        """Returns the [baseline, tuned] medians of the `ProgramRun` field named `cost`."""
        return [median(getattr(pair[side], cost) for pair in self.pairs) for side in (0, 1)]


def saving_of(pairs: Sequence[tuple[float, float]], plain_times: Sequence[float]) -> Saving:
    """Returns the saving and its 95% confidence interval, from (baseline, tuned) pairs of times.

    The estimate is the 20% trimmed mean of the log ratios, with Yuen's standard error. A few pairs
    give an unreliable variance. So their variance is pooled with the variance between successive
    baseline runs. `plain_times` has the times of those baseline runs.
    """
    ratios = sorted(log(after / before) for before, after in pairs)
    cut = len(ratios) // 5
    kept = ratios[cut : len(ratios) - cut]
    winsorized = [min(max(ratio, kept[0]), kept[-1]) for ratio in ratios]
    squares = sum((ratio - fmean(winsorized)) ** 2 for ratio in winsorized)
    steps = [log(later / earlier) ** 2 for earlier, later in pairwise(plain_times)]
    noise = median(steps) / _MEDIAN_OF_SQUARES if len(steps) >= 3 else _USUAL_VARIANCE
    freedom = len(kept) - 1 + _WEIGHT_OF_NOISE
    variance = (squares + _WEIGHT_OF_NOISE * noise) / freedom
    error = max(_LEAST_ERROR, student(freedom) * sqrt(variance / len(kept)))
    ratio = fmean(kept)
    return Saving(1 - exp(ratio), 1 - exp(ratio + error), 1 - exp(ratio - error))


def measure(
    bench: Bench,
    baseline: Setting,
    measurements: Sequence[Measurement],
    seconds: float,
    may_differ: Collection[Setting] = (),
) -> None:
    """Times the program with the flags and variables of each `Measurement`, against `baseline`.

    The runs are stored in each `Measurement`. Timing stops when every saving is known precisely
    enough, or after `seconds`. A measurement is marked as failed if the program's output changes,
    unless its setting is in `may_differ`.
    """
    reserve = bench.left() - seconds
    while active := [trial for trial in measurements if not trial.is_settled]:
        if all(trial.pairs for trial in active):  # if time is short, the most promising get it
            active.sort(key=lambda trial: -trial.saving.share)
            pairs_to_go = max(1, LEAST_PAIRS - len(active[0].pairs))
            while active[1:] and pairs_to_go * _time_of(bench, active) > bench.left() - reserve:
                active.pop()
        # Two settings share the run of the baseline between them, and change places each round.
        for start in range(0, len(active), 2):
            neighbours = active[start : start + 2]
            if _time_of(bench, neighbours) > bench.left() - reserve:
                return
            group = [neighbours[0], None, *neighbours[1:]]
            if len(neighbours[0].pairs) % 2:
                group.reverse()
            _run_group(bench, baseline, group, may_differ)


def _time_of(bench: Bench, measurements: Sequence[Measurement]) -> float:
    """Estimates the seconds needed to add one more pair of runs to each measurement."""
    runs = len(measurements) + ceil(len(measurements) / 2)
    saved = sum(trial.saving.share for trial in measurements) * bench.plain_time
    return runs * bench.time_of_a_run - saved


def _run_group(
    bench: Bench,
    baseline: Setting,
    group: list[Measurement | None],
    may_differ: Collection[Setting],
) -> None:
    """Runs the program once for each item of `group`, in order.

    An item of None stands for the baseline run. Each `Measurement` stores its own run and that
    baseline run as a new pair. Its saving is then recomputed.
    """
    runs = []
    for trial in group:
        if trial is None:
            before = bench.run(baseline)
            continue
        try:
            runs.append((trial, bench.run(trial.setting)))
        except TrialFailed as failure:
            trial.failure = str(failure)
        if trial.setting in bench.other_results and trial.setting not in may_differ:
            trial.failure = f"changes the result: {bench.other_results[trial.setting]}"
    plain_times = [run.elapsed for run in bench.plain_runs[1:]]  # the first had cold caches
    for trial, after in runs:
        trial.pairs.append((before, after))
        times = [(before.elapsed, after.elapsed) for before, after in trial.pairs]
        trial.saving = saving_of(times, plain_times)
