"""Implements `tune --run`: times each way to speed up a program, then their best combination."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field

from ctview.analysis.findings.in_order_sums import in_order_sums
from ctview.load.files import load
from ctview.model.display import share
from ctview.model.errors import CtviewError
from ctview.model.profile import Profile
from ctview.source.lookup.finder import SourceFinder, SourceOptions
from ctview.tune.figures import LEAST_SAVING
from ctview.tune.program.bench import Bench
from ctview.tune.program.paired_runs import Measurement, measure
from ctview.tune.program.remedies import Remedy, remedies_for
from ctview.tune.program.setting import PLAIN, Setting, TrialFailed
from ctview.tune.remedies import OPT_IN

_FOR_BUILDS, _FOR_REMEDIES = 0.4, 0.65  # of the time that is left when each step starts
_RUNS_BEFORE_PROFILING = 12  # a smaller budget is better spent on trials
_MOST_LOOPS = 3
_HIDDEN_GAIN = 0.08  # a confidence interval that reaches this high is too wide for "no gain"
CANNOT_TELL = "cannot tell"


@dataclass
class Search:
    """One run of `tune --run`, with its findings so far, which survive an interruption."""

    bench: Bench
    remedies: list[Remedy] = field(default_factory=list)
    combination: Measurement | None = None  # of the chosen remedies, against the plain run

    def run(self) -> None:
        bench = self.bench
        bench.start()
        # The profile only rules out unlikely remedies, and none is ruled out under --only.
        has_time = bench.left() > _RUNS_BEFORE_PROFILING * bench.time_of_a_run + 8
        profile = self._profile(PLAIN) if has_time and not bench.request.only else None
        self.remedies = remedies_for(bench, profile)
        self._build_variants()
        variants = self._variants
        opt_in = (remedy for remedy in self.remedies if remedy.id in OPT_IN)
        may_differ = [variant.setting for remedy in opt_in for variant in remedy.variants]
        measure(bench, PLAIN, variants, _FOR_REMEDIES * bench.left(), may_differ)
        if not any(variant.is_worthwhile for variant in variants):  # there is nothing to combine
            measure(bench, PLAIN, variants, bench.left(), may_differ)
        for remedy in self.remedies:
            remedy.verdict = remedy.verdict or self._objection_to(remedy)
        self._name_sums()
        self._combine()

    @property
    def _variants(self) -> list[Measurement]:
        return [variant for remedy in self.remedies for variant in remedy.variants]

    def _profile(self, setting: Setting) -> Profile | None:
        with suppress(CtviewError, TrialFailed):
            if saved := self.bench.record(setting):
                return load([str(saved)])
        return None

    def _can_build(self, setting: Setting, seconds: float) -> bool:
        bench = self.bench
        if not bench.builds or bench.builds.has(setting):
            return True
        builds = 2 if setting.is_trained else 1
        return seconds > builds * bench.build_time + (builds - 1) * 2 * bench.plain_time

    def _build_variants(self) -> None:
        bench, builds = self.bench, self.bench.builds
        reserve = (1 - _FOR_BUILDS) * bench.left()
        for remedy in sorted(self.remedies, key=lambda remedy: remedy.id in OPT_IN):
            for variant in [variant for variant in remedy.variants if not variant.failure]:
                try:
                    if not self._can_build(variant.setting, bench.left() - reserve):
                        raise TrialFailed(f"not tried. {bench.advice_on_budget}")
                    bench.prepare(variant.setting)
                    if builds and variant.setting.build != PLAIN:
                        for built in filter(builds.has, (PLAIN, remedy.base)):
                            if builds.is_same_code(variant.setting, built):
                                raise TrialFailed(f"compiles to the same code as {built}")
                except TrialFailed as failure:
                    variant.failure = str(failure)
                if remedy.id == "lto" and not variant.failure:  # another linker is only a fallback
                    remedy.variants = [variant]
                    break

    def _objection_to(self, remedy: Remedy) -> str:
        """Returns why a timed speedup is left out of the final combination, or "" if it is not."""
        best = remedy.best
        if best is None:
            failures = (variant.failure for variant in remedy.variants if variant.failure)
            return next(failures, f"not tried. {self.bench.advice_on_budget}")
        if not best.is_worthwhile:
            if best.saving.high >= _HIDDEN_GAIN and best.is_settled:
                return f"{CANNOT_TELL}: the times vary too much. Use an idle machine"
            if best.saving.high >= _HIDDEN_GAIN:
                return f"{CANNOT_TELL} from so few runs. {self.bench.advice_on_budget}"
            return "saves under 3%, which is too little" if best.saving.is_gain else "no gain"
        for base in self._variants:
            if base.setting == remedy.base and base.is_worthwhile and not self._beats(best, base):
                return f"no gain beyond {remedy.base}"
        if difference := self.bench.other_results.get(best.setting):
            return f"changes the result: {difference}"
        if remedy.id in OPT_IN and remedy.id not in self.bench.request.only:
            return f"has a trade-off; allow it with --only {remedy.id},..."
        return ""

    def _beats(self, variant: Measurement, base: Measurement) -> bool:
        """Returns whether adding flags to an `-O` level saves more time than that level alone.

        For example, `variant` has the timings with `-O3 -march=native`, and `base` has the timings
        with only `-O3`.
        """
        needed = base.saving.share + LEAST_SAVING * (1 - base.saving.share)
        if variant.saving.share < needed:
            return False
        if variant.saving.low > base.saving.high:
            return True
        # The ranges overlap, so the difference may be noise. Time the two against each other.
        direct = Measurement(variant.setting)
        measure(self.bench, base.setting, [direct], self.bench.left() / 3, [variant.setting])
        return direct.is_worthwhile

    def _combine(self) -> None:
        """Combines the speedups that helped, by adding them one at a time, best first.

        A speedup is kept only if it makes the combination faster. The final combination is then
        timed again against the untuned program.
        """
        bench = self.bench
        candidates = [(r.best, r) for r in self.remedies if r.best and not r.verdict]
        candidates.sort(key=lambda pair: -pair[0].saving.share)
        if not candidates:
            return
        (first, leader), together, chosen = candidates[0], PLAIN, []
        # The variants of OpenMP's remedy set different variables, so they can add up.
        for best, remedy in list(candidates):
            for variant in remedy.variants:
                if remedy.id == "openmp" and variant.is_worthwhile and variant is not best:
                    candidates.append((variant, remedy))
        for number, (variant, remedy) in enumerate(candidates):
            seconds = bench.left() / (len(candidates) - number + 1)
            if not dict(together.environment).keys().isdisjoint(dict(variant.setting.environment)):
                continue
            objection = number and self._objection_to_adding(variant.setting, together, seconds)
            if not objection:
                together = together.plus(variant.setting)
                chosen.append(remedy)
            elif remedy not in chosen:
                remedy.verdict = objection
        # Fresh runs, because the best of many measurements is too good on average.
        final = Measurement(together)
        measure(bench, PLAIN, [final], bench.left())
        if not final.has_enough_pairs and not final.failure:
            for remedy in chosen:
                remedy.verdict = f"not combined. {bench.advice_on_budget}"
            final, chosen = first, [leader]
        if first.setting in bench.other_results:
            final.failure = f"changes the result: {bench.other_results[first.setting]}"
        for remedy in chosen:
            remedy.chosen = final.is_worthwhile
            remedy.verdict = "" if remedy.chosen else final.failure or "no gain when measured again"
        self.combination = final if final.is_worthwhile else None

    def _objection_to_adding(self, setting: Setting, earlier: Setting, seconds: float) -> str:
        bench, trial = self.bench, Measurement(earlier.plus(setting))
        reserve = bench.left() - seconds
        try:
            if trial.setting != earlier and self._can_build(trial.setting, seconds / 2):
                bench.prepare(trial.setting)
                measure(bench, earlier, [trial], bench.left() - reserve)
        except TrialFailed as failure:
            trial.failure = str(failure)
        if trial.failure:
            return f"combined with the others, {trial.failure}"
        if trial.setting != earlier and not trial.has_enough_pairs:
            return f"not combined. {bench.advice_on_budget}"
        return "" if trial.is_worthwhile else "adds nothing to the chosen speedups"

    def _name_sums(self) -> None:
        """Lists the hot summation loops in the report, if `-ffast-math` made the program faster.

        The user can then let the compiler reorder the arithmetic in only those loops.
        """
        with_lines, builds = Setting(flags=("-g",)), self.bench.builds
        for remedy in self.remedies:
            gains = remedy.is_worthwhile and not remedy.verdict.startswith("no gain")
            if remedy.id != "fast-math" or not gains or not builds:
                continue
            seconds = self.bench.left() / 2 - self.bench.time_of_a_run
            if self._can_build(with_lines, seconds) and (profile := self._profile(with_lines)):
                builds.date_as_new()
                sums = in_order_sums(profile, SourceFinder(SourceOptions(), profile.inputs))
                remedy.details += [
                    f"The sum at {loop.place} takes {share(loop.share, 1)} of the CPU time. To "
                    f"reorder only that loop, put `{loop.pragma}` above it, and compile with "
                    "-O3 -fopenmp-simd."
                    for loop in sums[:_MOST_LOOPS]
                ]
