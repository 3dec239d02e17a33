"""Computes the time that a tuning plan saves, with a confidence interval, from timed compiles."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Sequence
from itertools import pairwise
from math import log, sqrt
from statistics import median
from typing import NamedTuple

from ctview.tune.containers import grouped_by
from ctview.tune.plan import Plan, Step, header_steps
from ctview.tune.trials import Run, Trials

LEAST_SAVING = 0.03  # a remedy that saves a smaller fraction is not worth applying
_LEAST_NOISE = 0.05  # the relative standard deviation of one timing
_USUAL_NOISE = 0.08  # the same, as assumed until some compiles have been timed twice
_NEAREST = 3  # how many timed sources of similar cost an estimate is based on
# The assumed standard deviation of the steps' time ratios, if too few steps were timed.
_UNKNOWN_SPREAD = 0.2


class Saving(NamedTuple):
    """The fraction of build CPU time or program run time that is saved, with its 95% interval."""

    share: float = 0.0
    low: float = 0.0
    high: float = 0.0

    @property
    def is_gain(self) -> bool:
        """Whether the whole confidence interval of the saving is above zero."""
        return self.low > 0

    @property
    def is_worthwhile(self) -> bool:
        """Whether the saving is statistically significant and at least `LEAST_SAVING`."""
        return self.is_gain and self.share >= LEAST_SAVING

    @property
    def reported_share(self) -> float:
        """The saved fraction to report, which is 0 if the confidence interval includes zero."""
        return 0.0 if self.low <= 0 <= self.high else self.share


class Pair(NamedTuple):
    """The seconds that the same work takes before and after a change."""

    before: float
    after: float


class Effect(NamedTuple):
    """Build times in seconds before and after tuning.

    The elapsed times assume that the build runs on `Runner.jobs` cores.
    """

    cpu: Pair
    elapsed: Pair
    rebuild: Pair  # the median time to compile after editing one source
    peak: int  # bytes, of the largest compile that was changed
    edit: Pair | None = None  # the CPU time of the compiles and links after a typical edit


def saving_of(trials: Trials, plan: Plan, linked: Sequence[Pair] = ()) -> Saving:
    """Returns the fraction of a clean build's CPU time that a tuning plan saves.

    Not every compile is timed. An untimed compile is assumed to speed up as much as the timed
    compiles with the same kind of tuning. `linked` has each link's time with the old and the new
    linker.
    """
    changed = [step for step in plan.steps(trials.sources) if not step.is_plain]
    noise, saved, variance = _noise(trials), 0.0, 0.0
    samples = [(_pairs(trials, kind), _cost(trials, kind)) for kind in _kinds(changed)]
    samples.append((list(linked), sum(pair.before for pair in linked)))
    for pairs, cost in samples:
        before, after = (sum(side) for side in zip(Pair(0, 0), *pairs, strict=True))
        if not before:
            variance += (cost * _UNKNOWN_SPREAD) ** 2
            continue
        ratio, unseen = after / before, max(0.0, 1 - before / cost)
        saved += cost * (1 - ratio)
        jitter = noise**2 * sum(2 * pair.after**2 for pair in pairs) / before**2
        scatter = _UNKNOWN_SPREAD**2 / len(pairs)
        if len(pairs) > 2:  # the scatter of the pairs includes both noise and true differences
            squares = sum((pair.after - ratio * pair.before) ** 2 for pair in pairs)
            scatter = squares / before**2 * len(pairs) / (len(pairs) - 1)
            jitter = max(min(jitter, scatter), jitter * (_LEAST_NOISE / noise) ** 2)
        variance += cost**2 * (jitter + unseen * scatter)
    for step in header_steps(changed):
        cpu = median(run.cpu for run in trials.runs.get(step) or [Run(0, 0, 0)])
        saved, variance = saved - cpu, variance + (noise * cpu) ** 2
    for source in plan.borrowed:
        saved += trials.cost(source)
        variance += (noise * trials.cost(source)) ** 2
    whole = trials.build_cpu or 1
    share, error = saved / whole, 2 * sqrt(variance) / whole
    return Saving(share, share - error, min(1.0, share + error))


def effect_of(trials: Trials, plan: Plan, saving: Saving, linked: Sequence[Pair] = ()) -> Effect:
    """Returns the estimated times of a clean build and a rebuild, with and without tuning."""
    steps = list(plan.steps(trials.sources))
    after = times_of(trials, steps)
    headers = [runs[0].cpu for step in header_steps(steps) if (runs := trials.runs.get(step))]
    links, cores = list(trials.link_cpu.values()), trials.runner.jobs
    linking = _elapsed(links, cores)
    link_ratio = 1 - sum(pair.before - pair.after for pair in linked) / (sum(links) or 1)
    untuned = _elapsed(map(trials.cost, trials.sources), cores)
    tuned = _elapsed(headers, cores) + _elapsed(map(after.__getitem__, steps), cores)
    elapsed = Pair(untuned + linking, tuned + linking * link_ratio)
    rebuild = Pair(
        median(map(trials.cost, trials.sources)),
        median(after[step] for step in steps for _ in step.sources),
    )
    peaks = (run.peak for step in steps if not step.is_plain for run in trials.runs.get(step, ()))
    cpu = Pair(trials.build_cpu, trials.build_cpu * (1 - saving.reported_share))
    return Effect(cpu, elapsed, rebuild, max(peaks, default=0))


def times_of(trials: Trials, steps: Sequence[Step]) -> dict[Step, float]:
    """Returns the CPU seconds of each compile of a tuned build.

    A compile that was not timed is estimated from the timed compiles that are tuned in the same
    way.
    """
    times = {}
    headless = [step._replace(pch=None) for step in steps]
    for kind in _kinds(dict.fromkeys(headless)):
        pairs = _pairs(trials, kind)
        usual = sum(p.after for p in pairs) / sum(p.before for p in pairs) if pairs else 1
        for step in kind:
            pair = _pair(trials, step)
            times[step] = _cost(trials, [step]) * (pair.after / pair.before if pair else usual)
    by_header: dict[object, list[Pair]] = {}
    for step in list(trials.runs):
        if step.pch and len(step.sources) == 1 and (pair := _pair(trials, step)):
            by_header.setdefault(step.pch, []).append(pair)
    for step, without in zip(steps, headless, strict=True):
        if pair := _pair(trials, step):
            times[step] = _cost(trials, [step]) * pair.after / pair.before
        elif pairs := by_header.get(step.pch, []):
            # A precompiled header saves a fixed time, not a fraction, so use the timed sources of
            # similar cost.
            distances = {pair: abs(pair.before - times[without]) for pair in pairs}
            pairs = sorted(pairs, key=distances.__getitem__)[:_NEAREST]
            gain = median(pair.before - pair.after for pair in pairs)
            least = times[without] * min(pair.after / pair.before for pair in pairs)
            times[step] = max(times[without] - gain, least)
        else:
            times[step] = times[without]
    return times


def measured_saving(cpu: Pair, changed_share: float) -> Saving:
    """Returns the saving measured between one untuned and one tuned build.

    `cpu` has the CPU seconds of the two builds. `changed_share` is the fraction of the build's CPU
    time spent in work that tuning changed. A smaller fraction gives a narrower confidence interval.
    """
    ratio = cpu.after / cpu.before
    error = sqrt(2) * _LEAST_NOISE * min(ratio, sqrt(changed_share))
    return Saving(1 - ratio, 1 - ratio - error, min(1.0, 1 - ratio + error))


def saving_in_words(saving: Saving) -> str:
    """Formats a saving and its confidence interval, as in `55% (50% to 60%)` or `none`."""
    if saving == Saving():
        return "none"
    amount = percent(saving.share) if saving.reported_share else "none"
    return f"{amount} ({range_in_words(saving)})"


def saving_fields(saving: Saving) -> dict[str, float]:
    """Returns the JSON fields `saving`, `low` and `high` for a saving."""
    values = {"saving": saving.reported_share, "low": saving.low, "high": saving.high}
    return {name: round(value, 4) for name, value in values.items()}


def percent(share: float) -> str:
    """Formats a fraction as a percentage such as `55%`, with one decimal if it is below 3%."""
    return f"{round(100 * share)}%" if abs(share) >= 0.03 else f"{round(100 * share, 1) + 0.0:g}%"


def range_in_words(saving: Saving) -> str:
    """Formats a saving's confidence interval, as in `50% to 60%`."""
    return f"{percent(saving.low)} to {percent(saving.high)}"


def _kinds(steps: Iterable[Step]) -> list[list[Step]]:
    """Groups compiles by how they are tuned, so that each group gets its own speedup estimate.

    Compiles are grouped by whether they use a unity file, a precompiled header, added options or
    `#include` edits.
    """

    def remedies(step: Step) -> object:
        return len(step.sources) > 1, bool(step.pch), step.options, bool(step.edits)

    return list(grouped_by(steps, remedies).values())


def _pairs(trials: Trials, steps: Iterable[Step]) -> list[Pair]:
    return [pair for step in steps if (pair := _pair(trials, step))]


def _cost(trials: Trials, steps: Iterable[Step]) -> float:
    return sum(trials.cost(source) for step in steps for source in step.sources)


def _pair(trials: Trials, step: Step) -> Pair | None:
    """Returns the mean CPU seconds to compile the sources of `step`, untuned and tuned.

    `step` is one compiler run of the tuned build. Each tuned timing is compared with the untuned
    timings that were taken at the nearest moment. This cancels changes in the machine's speed.
    Returns None if `step` was not timed, or if one of its sources has no untuned timing.
    """
    runs, plain = trials.runs.get(step), [trials.runs.get(Step((s,))) or [] for s in step.sources]
    if not runs or not all(plain):
        return None
    before = 0.0
    for run in runs:
        for baselines in plain:
            before += min(baselines, key=lambda baseline: abs(baseline.when - run.when)).cpu
    return Pair(before / len(runs), sum(run.cpu for run in runs) / len(runs)) if before else None


def _noise(trials: Trials) -> float:
    """Returns the relative standard deviation of a timing, estimated from repeated compiles."""
    repeats = [pair for runs in list(trials.runs.values()) for pair in pairwise(runs)]
    squares = [log(a.cpu / b.cpu) ** 2 / 2 for a, b in repeats if a.cpu and b.cpu]
    return max(_LEAST_NOISE, sqrt((sum(squares) + 2 * _USUAL_NOISE**2) / (len(squares) + 2)))


def _elapsed(durations: Iterable[float], cores: int) -> float:
    """Returns the elapsed time of jobs that start in order, each as soon as a core is free."""
    free = [0.0] * cores
    for duration in durations:
        heapq.heapreplace(free, free[0] + duration)
    return max(free)
