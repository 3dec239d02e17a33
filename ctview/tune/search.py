"""Tries each remedy, and then proves and measures the best combination."""

from __future__ import annotations

import random
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from ctview.model.display import counted, quantity
from ctview.model.errors import Cancelled, CtviewError
from ctview.tune.figures import Effect, Saving, effect_of, saving_of
from ctview.tune.plan import Plan, Step
from ctview.tune.project import CMAKE, Project, Source
from ctview.tune.remedies import IDS, PRICED
from ctview.tune.remedies.debug_info import try_debug_info
from ctview.tune.remedies.flags import try_flags
from ctview.tune.remedies.includes import try_includes
from ctview.tune.remedies.linker import try_linkers
from ctview.tune.remedies.remedy import Remedy
from ctview.tune.sharing import Sharing
from ctview.tune.survey import survey
from ctview.tune.trials import Stage, Trials

# The remedies that stand alone, in the order of their trials, and the share of what is left of
# the budget that each may take when there are others.
_OTHERS: dict[str, tuple[Callable[[Trials, Remedy], None], float]] = {
    "linker": (try_linkers, 0.2),
    "debug-info": (try_debug_info, 0.25),
    "flags": (try_flags, 0.25),
    "includes": (try_includes, 1.0),
}
_LATER = 0.8  # clean builds that timing leaves for the other remedies and the last proof
_PROOF = 0.6  # the cost of a changed compile, as a share of the plain one, where not measured
_CAUTION = 1.5  # times the estimate is kept for a proof, which also checks and builds headers
_NAMED_PROBLEMS = 5


@dataclass
class Result:
    """What was found, and the plan that is proven."""

    project: Project
    plan: Plan
    saving: Saving
    effect: Effect
    remedies: list[Remedy]
    cores: int
    spent: float
    warnings: list[str]


class Search:
    """One run of `ctview tune`. `only` names the remedies to try; empty means all."""

    def __init__(self, trials: Trials, only: Collection[str]) -> None:
        self._trials, self._only = trials, only
        self.remedies = {each: Remedy(each) for each in IDS if not only or each in only}
        self._sharing = Sharing(trials, *map(self.remedies.get, IDS[:2]))
        self._warnings = list(trials.project.warnings)
        self._needed = 0.0  # the CPU time of the proofs still to run
        self._failed: dict[Step, str] = {}

    def run(self) -> Result:
        """Returns the result. If the runner is cancelled, that is what was proven by then."""
        trials = self._trials
        try:
            survey(trials)
            if self.remedies.keys() & IDS[:2]:
                trials.kept_for_later = min(_LATER * trials.whole, 0.2 * trials.budget)
                self._sharing.run()
                self._sharing.describe()
            self._try_others()
            self._prove()
        except Cancelled:
            self._warnings.append("Interrupted: only what was proven by then is written")
        except OSError as error:
            cause = f"{error.strerror} ({trials.runner.scratch})"
            if not trials.runs:
                raise CtviewError(f"no trial could run: {cause}") from error
            self._warnings.append(f"The trials ended early: {cause}")
        if not trials.sources:
            first = trials.project.sources[0]
            raise CtviewError(f"no source compiles unchanged; {first.name}: {first.problem}")
        return self._result()

    def _try_others(self) -> None:
        trials = self._trials
        wanted = [each for each in _OTHERS if each in self.remedies]
        for name in wanted:
            work, share = _OTHERS[name]
            free = trials.left - _CAUTION * sum(
                map(self._cost, self._unproven(self._combination()))
            )
            allowed = free if name == wanted[-1] else share * free
            with trials.keeping(trials.left - max(0.0, allowed)):
                work(trials, self.remedies[name])

    def _prove(self) -> None:
        """Compiles what has not yet run in the combination. A failure changes the combination."""
        stage = Stage("", "proving and timing the combination")
        for _ in range(3):
            if not (steps := self._unproven(self._combination())):
                return
            random.Random(0).shuffle(steps)
            steps.sort(key=lambda step: len(step.sources) == 1)  # groups save the most
            self._needed = sum(map(self._cost, steps))
            self._trials.each(stage, self._prove_step, steps)

    def _prove_step(self, step: Step) -> None:
        trials, cost = self._trials, self._cost(step)
        self._needed -= cost
        if trials.budget - trials.spent < _CAUTION * cost * trials.runner.jobs:
            self._failed[step] = "the budget ran out before it was proven"
        elif not self._sharing.is_safe(step):
            self._failed[step] = ""
        else:
            if trials.left > _CAUTION * (self._needed + cost) + sum(map(trials.cost, step.sources)):
                for source in step.sources:
                    trials.measure(Step((source,)))
            outcome = trials.run(step)
            outcome.discard()
            if not outcome.ok:
                self._failed[step] = f"in the combination: {outcome.problem}"

    def _cost(self, step: Step) -> float:
        if runs := self._trials.runs.get(Step(step.sources)):
            return runs[-1].cpu
        return _PROOF * sum(map(self._trials.cost, step.sources))

    def _is_proven(self, step: Step) -> bool:
        """An option of debug information or of optimization is proven on a sample."""
        if not (step.pch or step.edits or len(step.sources) > 1):
            return True
        return step in self._trials.runs and self._sharing.is_checked(step)

    def _unproven(self, plan: Plan) -> list[Step]:
        steps = plan.steps(self._trials.sources)
        is_alone = (s for s in steps if s.pch or len(s.sources) > 1)  # edits come with their proof
        return [step for step in is_alone if not self._is_proven(step) and step not in self._failed]

    def _combination(self, *, with_edits: bool = True) -> Plan:
        """Returns the remedies that gain together, less the steps that have failed."""
        plan = self._sharing.best()
        options: dict[Source, tuple[str, ...]] = {}
        for name in _OTHERS.keys() & self.remedies.keys():
            remedy = self.remedies[name]
            remedy.saving = saving_of(self._trials, remedy.plan, remedy.linked)
        for remedy in (r for r in self.remedies.values() if r.id in _OTHERS):
            is_allowed = remedy.id not in PRICED or remedy.id in self._only
            remedy.chosen = bool(remedy.plan.edits) or (is_allowed and remedy.saving.is_gain)
            if remedy.chosen:
                options |= {s: (*options.get(s, ()), *o) for s, o in remedy.plan.options.items()}
                plan = replace(
                    plan,
                    edits=plan.edits or remedy.plan.edits,
                    link_options=plan.link_options + remedy.plan.link_options,
                )
                if remedy.id == "flags":  # a file with flags of its own can share nothing
                    plan = self._less(plan, {*remedy.plan.options})
        plan = replace(plan, options=options, edits=plan.edits if with_edits else None)
        return self._only_proven(plan, lambda step: step not in self._failed)

    def _less(self, plan: Plan, sources: set[Source]) -> Plan:
        """Takes out the sources, and their whole groups, which were checked only as they are."""
        mates = {each for group in plan.groups if not sources.isdisjoint(group) for each in group}
        return plan.without(sources | mates)

    def _only_proven(self, plan: Plan, is_good: Callable[[Step], bool]) -> Plan:
        """Replaces a bad group by the same without its header, or else by plain compiles."""
        while bad := [
            step
            for step in plan.steps(self._trials.sources)
            if (step.pch or len(step.sources) > 1) and not is_good(step)
        ]:
            headers = {step.pch for step in bad if len(step.sources) > 1}
            if kept := headers - {None}:
                plan = replace(plan, pch={s: h for s, h in plan.pch.items() if h not in kept})
            else:
                plan = plan.without({source for step in bad for source in step.sources})
        return plan

    def _result(self) -> Result:
        trials = self._trials
        plan = self._only_proven(self._combination(), self._is_proven)
        if plan.edits:  # they must not cost the groups that there was no time to prove with them
            unedited = self._only_proven(self._combination(with_edits=False), self._is_proven)
            if len(unedited.groups) > len(plan.groups) and _saves_more(trials, unedited, plan):
                plan, self.remedies["includes"].chosen = unedited, False
        if trials.project.tool == CMAKE:
            plan = _agreed(plan, trials.sources)
        linked = [pair for r in self.remedies.values() if r.chosen for pair in r.linked]
        for header in set(plan.pch.values()):  # it may have lost users, or not paid after all
            lean = replace(plan, pch={s: h for s, h in plan.pch.items() if h is not header})
            if lean == self._only_proven(lean, self._is_proven):
                plan = max((lean, plan), key=lambda each: saving_of(trials, each).share)
        saving = saving_of(trials, plan, linked)
        if not saving.is_gain and (plan.groups or plan.pch):
            plan = replace(plan, groups=(), pch={})
            saving = saving_of(trials, plan, linked)
        for name, is_used in zip(IDS, (plan.groups, plan.pch), strict=False):
            if remedy := self.remedies.get(name):
                remedy.chosen = bool(is_used)
                is_pch = name == IDS[1]
                for step, why in self._failed.items():
                    if why and bool(step.pch) == is_pch:
                        remedy.left_out += [(each.name, why) for each in step.sources]
        effect, remedies = effect_of(trials, plan, saving, linked), list(self.remedies.values())
        warnings = [*self._warnings, *self._cautions()]
        cores = trials.runner.jobs
        return Result(trials.project, plan, saving, effect, remedies, cores, trials.spent, warnings)

    def _cautions(self) -> list[str]:
        trials, project = self._trials, self._trials.project
        broken = [each for each in project.sources if each.problem]
        found = [
            f"{each.name} does not compile unchanged, and is left out: {each.problem}"
            + "; if the build generates that file, build once first"
            * ("No such file" in each.problem or "not found" in each.problem)
            for each in broken[:_NAMED_PROBLEMS]
            if each.problem
        ]
        if len(broken) > _NAMED_PROBLEMS:
            found.append(f"{len(broken) - _NAMED_PROBLEMS} more sources do not compile unchanged")
        if missing := len({each.command.output for each in project.links} - trials.link_cpu.keys()):
            has_lto = any(
                o.option.startswith("-flto") for s in trials.sources for o in s.compile.options
            )
            found.append(
                f"{counted(missing, 'link')} could not be timed, so the shares leave "
                f"{'them' if missing > 1 else 'it'} out; build once first"
                + ". With -flto, links do much of the work, and the true saving is far less"
                * has_lto
            )
        if trials.left < 0.02 * trials.budget:
            spent = quantity(trials.budget, "seconds")
            found.append(f"Note: the budget of {spent} of CPU time is spent; --budget raises it")
        return found


def _saves_more(trials: Trials, plan: Plan, other: Plan) -> bool:
    return saving_of(trials, plan).share > saving_of(trials, other).share


def _agreed(plan: Plan, sources: list[Source]) -> Plan:
    """Drops the groups on which two targets differ, as CMake keeps one group for each file."""
    group_of = {s: tuple(each.name for each in group) for group in plan.groups for s in group}
    grouped = {each.target for each in group_of}
    seen: dict[str, set[object]] = {}
    for source in sources:
        if source.target in grouped:
            seen.setdefault(source.name, set()).add(group_of.get(source))
    bad = {s for group in plan.groups if any(len(seen[e.name]) > 1 for e in group) for s in group}
    return _agreed(plan.without(bad), sources) if bad else plan
