"""Times settings in turns with a baseline, until each saving is known well enough."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from math import ceil, exp, log, sqrt
from statistics import fmean, median

from ctview.analysis.compare.precision import student
from ctview.tune.figures import LEAST_SAVING, Saving
from ctview.tune.program.bench import Bench, Run
from ctview.tune.program.setting import Setting, TrialFailed

LEAST_PAIRS, _PAIRS_FOR_A_GAIN, _MOST_PAIRS = 3, 5, 20
_WANTED_ERROR = 0.025  # as a share of the baseline's time
_LARGE_GAIN = 0.25
_LEAST_ERROR = 0.01  # the same code varies so much with its place in memory
_USUAL_VARIANCE = 0.05**2  # of the logarithm of a pair's ratio, until there are runs to show it
_WEIGHT_OF_NOISE = 3  # pairs that the noise of the plain runs counts as
_MEDIAN_OF_SQUARES = 0.455  # of a standard normal distribution


@dataclass
class Measurement:
    """A setting's runs, each with the run of the baseline that stood next to it."""

    setting: Setting
    pairs: list[tuple[Run, Run]] = field(default_factory=list)  # the baseline's comes first
    saving: Saving = field(default_factory=Saving)
    failure: str = ""

    @property
    def pays(self) -> bool:
        return not self.failure and self.has_enough_pairs and self.saving.pays

    @property
    def has_enough_pairs(self) -> bool:
        """Whether a verdict can rest on it. Two pairs are enough for a very large gain."""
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
        """Returns the median of a field of `Run`, for the baseline and for the setting."""
        return [median(getattr(pair[side], cost) for pair in self.pairs) for side in (0, 1)]


def saving_of(pairs: Sequence[tuple[float, float]], plain_times: Sequence[float]) -> Saving:
    """Returns the saving and its 95% range, from pairs of a baseline's and a setting's time.

    It is the 20% trimmed mean of the log ratios, with Yuen's standard error. The variance of a few
    pairs is unreliable, so that of successive plain runs is blended in.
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
    """Adds pairs for so many seconds at most. Only `may_differ` go on after another result."""
    reserve = bench.left() - seconds
    while active := [found for found in measurements if not found.is_settled]:
        if all(found.pairs for found in active):  # if time is short, the most promising get it
            active.sort(key=lambda found: -found.saving.share)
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
    """Returns the seconds that one more pair of each will take."""
    runs = len(measurements) + ceil(len(measurements) / 2)
    saved = sum(found.saving.share for found in measurements) * bench.plain_time
    return runs * bench.time_of_a_run - saved


def _run_group(
    bench: Bench,
    baseline: Setting,
    group: list[Measurement | None],
    may_differ: Collection[Setting],
) -> None:
    """Runs each setting of the group, and the baseline in the place of None."""
    runs = []
    for found in group:
        if found is None:
            before = bench.run(baseline)
            continue
        try:
            runs.append((found, bench.run(found.setting)))
        except TrialFailed as failure:
            found.failure = str(failure)
        if found.setting in bench.other_results and found.setting not in may_differ:
            found.failure = f"changes the result: {bench.other_results[found.setting]}"
    plain_times = [run.elapsed for run in bench.plain_runs[1:]]  # the first had cold caches
    for found, after in runs:
        found.pairs.append((before, after))
        times = [(before.elapsed, after.elapsed) for before, after in found.pairs]
        found.saving = saving_of(times, plain_times)
