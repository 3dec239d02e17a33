"""Turns the runs into a plan's saving, with its range, and into its effect on elapsed time."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Sequence
from itertools import pairwise
from math import log, sqrt
from statistics import median
from typing import NamedTuple

from ctview.tune.plan import Plan, Step, header_steps
from ctview.tune.trials import Run, Trials

LEAST_SAVING = 0.03  # a remedy that saves less is not worth its price
_LEAST_NOISE = 0.05  # of one run, as a share
_USUAL_NOISE = 0.08  # until some runs have been repeated
_NEAREST = 3
_UNKNOWN_SPREAD = 0.2  # between the ratios of steps, where too few were timed to show it


class Saving(NamedTuple):
    """A share of a build's CPU time or a program's elapsed time, with its 95% range."""

    share: float = 0.0
    low: float = 0.0
    high: float = 0.0

    @property
    def is_gain(self) -> bool:
        """Whether it stands clear of the noise."""
        return self.low > 0

    @property
    def pays(self) -> bool:
        """Whether it is a gain, and large enough to be applied."""
        return self.is_gain and self.share >= LEAST_SAVING

    @property
    def told(self) -> float:
        """The share, or 0 if it is within the noise."""
        return 0.0 if self.low <= 0 <= self.high else self.share


class Pair(NamedTuple):
    """The CPU seconds of the same work before and after a change, measured in turns."""

    before: float
    after: float


class Effect(NamedTuple):
    """Seconds before and after. The elapsed times are for `Runner.jobs` cores."""

    cpu: Pair
    elapsed: Pair
    rebuild: Pair  # the median time to compile after editing one source
    peak: int  # bytes, of the largest compile that was changed
    edit: Pair | None = None  # the CPU time of the compiles and links after a typical edit


def saving_of(trials: Trials, plan: Plan, linked: Sequence[Pair] = ()) -> Saving:
    """Returns the plan's saving. Steps that were not timed are taken to be like those that were."""
    changed = [step for step in plan.steps(trials.sources) if not step.is_plain]
    noise, saved, variance = _noise(trials), 0.0, 0.0
    kinds = [
        ([*filter(None, (_pair(trials, s) for s in k))], _cost(trials, k)) for k in _kinds(changed)
    ]
    for pairs, cost in (*kinds, (list(linked), sum(each.before for each in linked))):
        before, after = (sum(side) for side in zip(Pair(0, 0), *pairs, strict=True))
        if not before:
            variance += (cost * _UNKNOWN_SPREAD) ** 2
            continue
        ratio, unseen = after / before, max(0.0, 1 - before / cost)
        saved += cost * (1 - ratio)
        jitter = noise**2 * sum(2 * each.after**2 for each in pairs) / before**2
        scatter = _UNKNOWN_SPREAD**2 / len(pairs)
        if len(pairs) > 2:  # how the pairs differ is both noise and true difference
            squares = sum((each.after - ratio * each.before) ** 2 for each in pairs)
            scatter = squares / before**2 * len(pairs) / (len(pairs) - 1)
            jitter = max(min(jitter, scatter), jitter * (_LEAST_NOISE / noise) ** 2)
        variance += cost**2 * (jitter + unseen * scatter)
    for step in header_steps(changed):
        cpu = median(each.cpu for each in trials.runs.get(step) or [Run(0, 0, 0, 0)])
        saved, variance = saved - cpu, variance + (noise * cpu) ** 2
    for source in plan.borrowed:
        saved += trials.cost(source)
        variance += (noise * trials.cost(source)) ** 2
    whole = trials.whole or 1
    share, error = saved / whole, 2 * sqrt(variance) / whole
    return Saving(share, share - error, min(1.0, share + error))


def effect_of(trials: Trials, plan: Plan, saving: Saving, linked: Sequence[Pair] = ()) -> Effect:
    """Returns the plan's effect on a clean build, and on a rebuild."""
    steps = list(plan.steps(trials.sources))
    after = times_of(trials, steps)
    headers = [runs[0].cpu for step in header_steps(steps) if (runs := trials.runs.get(step))]
    links, cores = list(trials.link_cpu.values()), trials.runner.jobs
    last = _elapsed(links, cores)
    left = 1 - sum(each.before - each.after for each in linked) / (sum(links) or 1)
    elapsed = Pair(
        _elapsed(map(trials.cost, trials.sources), cores) + last,
        _elapsed(headers, cores) + _elapsed(map(after.__getitem__, steps), cores) + last * left,
    )
    rebuild = Pair(
        median(map(trials.cost, trials.sources)),
        median(after[step] for step in steps for _ in step.sources),
    )
    peaks = (run.peak for step in steps if not step.is_plain for run in trials.runs.get(step, ()))
    cpu = Pair(trials.whole, trials.whole * (1 - saving.told))
    return Effect(cpu, elapsed, rebuild, max(peaks, default=0))


def times_of(trials: Trials, steps: Sequence[Step]) -> dict[Step, float]:
    """Returns the CPU time of each step. One that was not timed is like the others of its kind."""
    times = {}
    headless = [step._replace(pch=None) for step in steps]
    for kind in _kinds(dict.fromkeys(headless)):
        pairs = [pair for step in kind if (pair := _pair(trials, step))]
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
            # A header saves a time, not a share. Go by the timed sources that cost about as much.
            distances = {pair: abs(pair.before - times[without]) for pair in pairs}
            pairs = sorted(pairs, key=distances.__getitem__)[:_NEAREST]
            gain = median(pair.before - pair.after for pair in pairs)
            least = times[without] * min(pair.after / pair.before for pair in pairs)
            times[step] = max(times[without] - gain, least)
        else:
            times[step] = times[without]
    return times


def measured_saving(cpu: Pair, changed_share: float) -> Saving:
    """Returns the saving between two whole builds. Only the part that differs is uncertain."""
    ratio = cpu.after / cpu.before
    error = sqrt(2) * _LEAST_NOISE * min(ratio, sqrt(changed_share))
    return Saving(1 - ratio, 1 - ratio - error, min(1.0, 1 - ratio + error))


def saving_in_words(saving: Saving) -> str:
    """Returns words such as `55% (50% to 60%)`, or `none`."""
    if saving == Saving():
        return "none"
    return f"{percent(saving.share) if saving.told else 'none'} ({range_in_words(saving)})"


def saving_fields(saving: Saving) -> dict[str, float]:
    """Returns a saving as fields of JSON."""
    values = {"saving": saving.told, "low": saving.low, "high": saving.high}
    return {name: round(value, 4) for name, value in values.items()}


def percent(share: float) -> str:
    """Returns a share such as `55%`, with a decimal if it is small."""
    return f"{round(100 * share)}%" if abs(share) >= 0.03 else f"{round(100 * share, 1) + 0.0:g}%"


def range_in_words(saving: Saving) -> str:
    """Returns words such as `50% to 60%`."""
    return f"{percent(saving.low)} to {percent(saving.high)}"


def _kinds(steps: Iterable[Step]) -> list[list[Step]]:
    """Sorts steps by what was done to them, as each kind has a ratio of its own."""
    kinds: dict[object, list[Step]] = {}
    for step in steps:
        key = len(step.sources) > 1, bool(step.pch), step.options, bool(step.edits)
        kinds.setdefault(key, []).append(step)
    return list(kinds.values())


def _cost(trials: Trials, steps: Iterable[Step]) -> float:
    return sum(trials.cost(source) for step in steps for source in step.sources)


def _pair(trials: Trials, step: Step) -> Pair | None:
    """Pairs each run of the step with the plain runs of its sources nearest in time."""
    runs, plain = trials.runs.get(step), [trials.runs.get(Step((s,))) or [] for s in step.sources]
    if not runs or not all(plain):
        return None
    before = sum(
        min(each, key=lambda p: abs(p.when - run.when)).cpu for run in runs for each in plain
    )
    return Pair(before / len(runs), sum(run.cpu for run in runs) / len(runs)) if before else None


def _noise(trials: Trials) -> float:
    """Returns by what share one run is off, from the steps that ran more than once."""
    repeats = [pair for runs in list(trials.runs.values()) for pair in pairwise(runs)]
    squares = [log(a.cpu / b.cpu) ** 2 / 2 for a, b in repeats if a.cpu and b.cpu]
    return max(_LEAST_NOISE, sqrt((sum(squares) + 2 * _USUAL_NOISE**2) / (len(squares) + 2)))


def _elapsed(durations: Iterable[float], cores: int) -> float:
    """Returns how long the jobs take if each starts, in order, when a core is free."""
    free = [0.0] * cores
    for duration in durations:
        heapq.heapreplace(free, free[0] + duration)
    return max(free)
