"""Tries each remedy by itself, then combines those that pay, and measures the combination."""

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
from ctview.tune.remedies import PRICED

_FOR_BUILDS, _FOR_REMEDIES = 0.4, 0.65  # of the time that is left when each step starts
_RUNS_BEFORE_PROFILING = 12  # a smaller budget is better spent on trials
_MOST_LOOPS = 3
_HIDDEN_GAIN = 0.08  # a range that reaches so high is too wide for the verdict "no gain"
CANNOT_TELL = "cannot tell"


@dataclass
class Search:
    """The state of the search. It is filled in as it goes, so that stopping loses nothing."""

    bench: Bench
    remedies: list[Remedy] = field(default_factory=list)
    combination: Measurement | None = None  # of the chosen remedies, against the plain run

    def run(self) -> None:
        bench = self.bench
        bench.start()
        can_profile = bench.left() > _RUNS_BEFORE_PROFILING * bench.time_of_a_run + 8
        self.remedies = remedies_for(bench, self._profile(PLAIN) if can_profile else None)
        self._build_variants()
        variants = [found for remedy in self.remedies for found in remedy.variants]
        may_differ = [
            found.setting
            for remedy in self.remedies
            for found in remedy.variants
            if remedy.id in PRICED
        ]
        measure(bench, PLAIN, variants, _FOR_REMEDIES * bench.left(), may_differ)
        if not any(found.pays for found in variants):  # then nothing needs time to be combined
            measure(bench, PLAIN, variants, bench.left(), may_differ)
        for remedy in self.remedies:
            remedy.verdict = remedy.verdict or self._objection_to(remedy)
        self._name_sums()
        self._combine()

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
        for remedy in sorted(self.remedies, key=lambda remedy: remedy.id in PRICED):
            for found in [found for found in remedy.variants if not found.failure]:
                try:
                    if not self._can_build(found.setting, bench.left() - reserve):
                        raise TrialFailed(f"not tried. {bench.advice_on_budget}")
                    bench.prepare(found.setting)
                    if builds and found.setting.build != PLAIN:
                        for known in filter(builds.has, (PLAIN, remedy.base)):
                            if builds.is_same_code(found.setting, known):
                                raise TrialFailed(f"the same code as {known}")
                except TrialFailed as failure:
                    found.failure = str(failure)
                if remedy.id == "lto" and not found.failure:  # another linker is only a fallback
                    remedy.variants = [found]
                    break

    def _objection_to(self, remedy: Remedy) -> str:
        """Returns why a remedy is no candidate for the combination, or nothing."""
        best = remedy.best
        if best is None:
            failures = (found.failure for found in remedy.variants if found.failure)
            return next(failures, f"not tried. {self.bench.advice_on_budget}")
        if not best.pays:
            if best.saving.high >= _HIDDEN_GAIN and best.is_settled:
                return f"{CANNOT_TELL}: the times vary too much. Use an idle machine"
            if best.saving.high >= _HIDDEN_GAIN:
                return f"{CANNOT_TELL} from so few runs. {self.bench.advice_on_budget}"
            return "saves under 3%, which is too little" if best.saving.is_gain else "no gain"
        for other in self.remedies:
            for base in other.variants:
                if base.setting == remedy.base and base.pays and not self._beats(best, base):
                    return f"no gain beyond {remedy.base}"
        if difference := self.bench.other_results.get(best.setting):
            return f"changes the result: {difference}"
        if remedy.id in PRICED and remedy.id not in self.bench.request.only:
            return f"has a price; --only {remedy.id},... chooses it"
        return ""

    def _beats(self, variant: Measurement, base: Measurement) -> bool:
        """Says whether a variant is faster than the optimization level that it includes."""
        needed = base.saving.share + LEAST_SAVING * (1 - base.saving.share)
        if variant.saving.share < needed:
            return False
        if variant.saving.low > base.saving.high:
            return True
        # The ranges overlap, so the difference may be noise. Time the two against each other.
        direct = Measurement(variant.setting)
        measure(self.bench, base.setting, [direct], self.bench.left() / 3, [variant.setting])
        return direct.pays

    def _combine(self) -> None:
        """Adds each candidate, best first, that makes those before it faster still."""
        bench = self.bench
        candidates = [(r.best, r) for r in self.remedies if r.best and not r.verdict]
        candidates.sort(key=lambda pair: -pair[0].saving.share)
        if not candidates:
            return
        (first, leader), together, chosen = candidates[0], PLAIN, []
        # The variants of OpenMP's remedy set different variables, so they can add up.
        candidates += [
            (found, remedy)
            for best, remedy in candidates
            for found in remedy.variants
            if remedy.id == "openmp" and found.pays and found is not best
        ]
        for number, (found, remedy) in enumerate(candidates):
            seconds = bench.left() / (len(candidates) - number + 1)
            if not dict(together.environment).keys().isdisjoint(dict(found.setting.environment)):
                continue
            objection = number and self._objection_to_adding(found.setting, together, seconds)
            if not objection:
                together = together.plus(found.setting)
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
            remedy.chosen = final.pays
            remedy.verdict = "" if final.pays else final.failure or "no gain when measured again"
        self.combination = final if final.pays else None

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
            return f"with the others, {trial.failure}"
        if trial.setting != earlier and not trial.has_enough_pairs:
            return f"not combined. {bench.advice_on_budget}"
        return "" if trial.pays else "adds nothing to the chosen ones"

    def _name_sums(self) -> None:
        """Finds the loops that gain from reordering, so that the change can be confined to them."""
        with_lines, builds = Setting(flags=("-g",)), self.bench.builds
        for remedy in self.remedies:
            gains = remedy.best and remedy.best.pays and not remedy.verdict.startswith("no gain")
            if remedy.id != "fast-math" or not gains or not builds:
                continue
            seconds = self.bench.left() / 2 - self.bench.time_of_a_run
            if self._can_build(with_lines, seconds) and (profile := self._profile(with_lines)):
                builds.date_as_new()
                sums = in_order_sums(profile, SourceFinder(SourceOptions(), profile.inputs))
                remedy.details += [
                    f"The sum at {found.place} takes {share(found.share, 1)} of the CPU time. To "
                    f"reorder only that loop, put `{found.pragma}` above it, and compile with "
                    "-O3 -fopenmp-simd."
                    for found in sums[:_MOST_LOOPS]
                ]
