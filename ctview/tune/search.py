"""Tries each remedy, and then proves and measures the best combination."""

from __future__ import annotations

import random
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from ctview.model.display import counted, quantity
from ctview.model.errors import Cancelled, CtviewError
from ctview.tune.checks.same_code import CodeVerifier
from ctview.tune.configuration import Configuration
from ctview.tune.edit_loop import EditLoop
from ctview.tune.figures import (
    Effect,
    Pair,
    Saving,
    effect_of,
    measured_saving,
    saving_in_words,
    saving_of,
    times_of,
)
from ctview.tune.plan import Plan, Step
from ctview.tune.project import CMAKE, MAKE, MESON, Project, Source
from ctview.tune.real_build import RealBuild
from ctview.tune.recheck import earlier_groups
from ctview.tune.remedies import HEADER, IDS, ONCE, PRICED, UNITY, compile_once
from ctview.tune.remedies.debug_info import try_debug_info
from ctview.tune.remedies.flags import try_flags
from ctview.tune.remedies.includes import try_includes
from ctview.tune.remedies.linker import try_linkers
from ctview.tune.remedies.remedy import Remedy
from ctview.tune.remedies.unity import described
from ctview.tune.scope import Scope
from ctview.tune.sharing import Sharing
from ctview.tune.survey import survey
from ctview.tune.trials import Stage, Trials
from ctview.tune.verification import Verified, verified_build

# The remedies that stand alone, in the order of their trials, and the share of what is left of
# the budget that each may take when there are others.
_OTHERS: dict[str, tuple[Callable[[Trials, Remedy], None], float]] = {
    "linker": (try_linkers, 0.6),
    "debug-info": (try_debug_info, 0.25),
    "flags": (try_flags, 0.25),
    "includes": (try_includes, 1.0),
}
_OPTIONS = ("debug-info", "flags", "linker")
_LATER = 0.8  # clean builds that timing leaves for the other remedies and the last proof
_PROOF = 0.6  # the cost of a changed compile, as a share of the plain one, where not measured
_CAUTION = 1.5  # times the estimate is kept for a proof, which also checks and builds headers
_VERIFYING = 2.0  # clean builds that verifying may add; what it takes beyond, the trials give up
_NAMED_PROBLEMS = 5


@dataclass
class Result:
    """What was found, and the plan that is verified."""

    project: Project
    plan: Plan
    saving: Saving
    effect: Effect
    remedies: list[Remedy]
    cores: int
    spent: float
    warnings: list[str]
    verifying: float = 0.0  # CPU seconds, beyond `spent`
    proposal: Plan = field(default_factory=Plan)  # what the user may add by hand
    verified: Verified = Verified()  # noqa: RUF009 (it is frozen)
    configuration: Configuration | None = None
    edits: int = 0  # the commits from which the typical edit is taken


class Search:
    """One run of `ctview tune`. `only` names the remedies to try; empty means all."""

    def __init__(
        self,
        trials: Trials,
        only: Collection[str],
        excluded: Collection[str] = (),
        test: str | None = None,
        output: Path | None = None,
    ) -> None:
        """`output` is the folder in which an earlier run may have left its result."""
        self._output = output
        self._trials, self._only, self._excluded, self._test = trials, only, excluded, test
        self.remedies = {each: Remedy(each) for each in IDS if not only or each in only}
        trials.saving_so_far = self._saving_so_far
        self._verifier = CodeVerifier(trials)
        self._sharing = Sharing(trials, self._verifier, *map(self.remedies.get, (UNITY, HEADER)))
        self._real: RealBuild | None = None
        self._scope = Scope(trials.project, excluded, None)
        self._warnings = list(trials.project.warnings)
        self._needed = 0.0  # the CPU time of the proofs still to run
        self._failed: dict[Step, str] = {}

    def run(self) -> Result:
        """Returns the result. If the runner is cancelled, that is what was verified by then."""
        trials = self._trials
        try:
            if trials.project.tool == CMAKE and self.remedies.keys() != {"includes"}:
                self._build_plainly()
            survey(trials)
            self._try_compile_once()
            if self.remedies.keys() & {UNITY, HEADER}:
                trials.kept_for_later = min(_LATER * trials.whole, 0.2 * trials.budget)
                self._sharing.run(self._scope)
                self._prove()  # first, as it decides what is left for the others
            self._try_others()
            self._prove()
        except Cancelled:
            self._warnings.append("Interrupted: only what was verified by then is written")
        except OSError as error:
            cause = f"{error.strerror} ({trials.runner.scratch})"
            if not trials.runs:
                raise CtviewError(f"no trial could run: {cause}") from error
            self._warnings.append(f"The trials ended early: {cause}")
        if not trials.sources:
            first = trials.project.sources[0]
            raise CtviewError(f"no source compiles unchanged; {first.name}: {first.problem}")
        return self._result()

    def _saving_so_far(self, remedy_id: str) -> str:
        remedy = self.remedies.get(remedy_id)
        return saving_in_words(remedy.saving) if remedy and any(remedy.saving) else ""

    def _build_plainly(self) -> None:
        trials = self._trials
        stage = Stage("", "building the project as it is")
        try:
            [(_, real)] = trials.each(stage, lambda _: RealBuild(trials, self._verifier), [None])
            real.read_plain_links()
        except Cancelled:
            raise
        except CtviewError as problem:
            self._warnings.append(f"Nothing can be verified, and so nothing is applied: {problem}")
            return
        if self._test and not (outcome := real.test(self._test)).ok:
            raise CtviewError(f"--test fails in a plain build in scratch: {outcome.problem}")
        self._real, self._scope = real, Scope(trials.project, self._excluded, real)
        trials.baseline_cpu = max(trials.baseline_cpu, real.plain.cpu)
        real.note_costs()
        if self._output:
            groups = earlier_groups(trials.project, real.configuration, self._output)
            self._scope.earlier_groups = groups

    def _try_compile_once(self) -> None:
        trials, remedy = self._trials, self.remedies.get(ONCE)
        if remedy:
            compile_once.try_compile_once(trials, remedy, self._scope, self._real, self._verifier)
            remedy.saving = saving_of(trials, remedy.plan)
            if remedy.saving.pays and trials.project.tool == CMAKE:
                self._scope.borrowed = remedy.plan.borrowed

    def _try_others(self) -> None:
        trials = self._trials
        wanted = [each for each in _OTHERS if each in self.remedies]
        for name in wanted:
            work, share = _OTHERS[name]
            if name == "linker" and self._real:
                work = partial(try_linkers, objection=self._real.linker_objection)
            free = trials.left - self._still_needed()
            allowed = free if name == wanted[-1] else share * free
            with trials.keeping(trials.left - max(0.0, allowed)):
                work(trials, self.remedies[name])

    def _still_needed(self) -> float:
        """Returns the CPU time that the budget must keep for verifying the combination."""
        trials, plan = self._trials, self._combination()
        needed = _CAUTION * sum(map(self._cost, self._unproven(plan)))
        if self._real and not plan.is_empty:
            steps = list(plan.steps(trials.sources))
            times = times_of(trials, steps)
            tuned_build = sum(times[step] for step in steps) + sum(trials.link_cpu.values())
            verifying = trials.verifying - self._real.plain.cpu + tuned_build
            needed += max(0.0, verifying - _VERIFYING * self._real.plain.cpu)
        return needed

    def _prove(self) -> None:
        """Compiles what has not yet run in the combination. A failure changes the combination."""
        stage = Stage("", "verifying and timing the combination")
        for _ in range(3):
            if not (steps := self._unproven(self._combination())):
                break
            random.Random(0).shuffle(steps)
            steps.sort(key=lambda step: len(step.sources) == 1)  # groups save the most
            self._needed = sum(map(self._cost, steps))
            self._trials.each(stage, self._prove_step, steps)
        if self._real:
            steps = self._sharing.steps_after_edits(self._combination())
            steps = [step for step in steps if not self._sharing.is_checked(step)]
            stage = Stage(HEADER, "verifying the header for edited sources")
            self._trials.each(stage, self._sharing.is_safe, steps)

    def _prove_step(self, step: Step) -> None:
        trials, cost = self._trials, self._cost(step)
        self._needed -= cost
        if trials.budget - trials.spent < _CAUTION * cost * trials.runner.jobs:
            self._failed[step] = (
                f"the budget ran out before it was tried. {trials.advice_on_budget}"
            )
        elif not self._sharing.is_safe(step):
            self._failed[step] = ""
        elif not self._has_run(step):
            has_room = trials.left > _CAUTION * (self._needed + cost) + cost / _PROOF
            if has_room and not self._scope.is_timed:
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
        if not step.shares_work:
            return True
        return self._has_run(step) and self._sharing.is_checked(step)

    def _has_run(self, step: Step) -> bool:
        """Where a real build follows, one compile shows that a target accepts a header."""
        runs = self._trials.runs
        if step in runs or not (self._scope.is_timed and step.pch):
            return step in runs
        kind = step.pch, step.options, step.sources[0].flag_set[1:]
        return any(
            (s.pch, s.options, s.sources[0].flag_set[1:]) == kind for s in [*runs] if s.sources
        )

    def _unproven(self, plan: Plan) -> list[Step]:
        steps = plan.steps(self._trials.sources)
        is_alone = (s for s in steps if s.shares_work)
        return [step for step in is_alone if not self._is_proven(step) and step not in self._failed]

    def _combination(self) -> Plan:
        """Returns the remedies that gain together, less the steps that have failed."""
        plan = self._sharing.best()
        if self._scope.borrowed:
            plan = replace(
                plan, borrowed=self._scope.borrowed, movable=self.remedies[ONCE].plan.movable
            )
        for name in _OTHERS.keys() & self.remedies.keys():
            remedy = self.remedies[name]
            remedy.saving = saving_of(self._trials, remedy.plan, remedy.linked)
        if self._trials.project.tool != MAKE:  # there, options are only proposed
            plan = self._with_options(plan)
        return self._only_proven(plan, lambda step: step not in self._failed)

    def _with_options(self, plan: Plan) -> Plan:
        options: dict[Source, tuple[str, ...]] = {}
        for remedy in self._paying_options():
            added = self._scope.without_excluded(remedy.plan.options)
            for source, words in added.items():
                options[source] = (*options.get(source, ()), *words)
            plan = replace(plan, link_options=plan.link_options + remedy.plan.link_options)
            if remedy.id == "flags":  # a file with flags of its own can share nothing
                plan = self._less(plan, {*added})
        unlike = {s for s, owner in plan.borrowed.items() if options.get(s) != options.get(owner)}
        return replace(plan, options=options).without_borrowing(unlike)

    def _paying_options(self) -> list[Remedy]:
        remedies = [self.remedies[name] for name in _OPTIONS if name in self.remedies]
        return [r for r in remedies if r.saving.pays and (r.id not in PRICED or r.id in self._only)]

    def _less(self, plan: Plan, sources: set[Source]) -> Plan:
        """Takes out the sources, and their whole groups, which were checked only as they are."""
        mates = {each for group in plan.groups if not sources.isdisjoint(group) for each in group}
        return plan.without(sources | mates).without_borrowing(sources)

    def _only_proven(self, plan: Plan, is_good: Callable[[Step], bool]) -> Plan:
        """Replaces a bad group by the same without its header, or else by plain compiles."""
        while bad := [
            step
            for step in plan.steps(self._trials.sources)
            if step.shares_work and not is_good(step)
        ]:
            headless = {source for step in bad if step.pch for source in step.sources}
            if self._trials.project.tool == MESON:  # it cannot leave a source out
                headers = {step.pch for step in bad}
                headless = {source for source, pch in plan.pch.items() if pch in headers}
            if headless:
                plan = replace(plan, pch={s: h for s, h in plan.pch.items() if s not in headless})
            else:
                plan = plan.without({source for step in bad for source in step.sources})
        return plan

    def _result(self) -> Result:
        trials, plan, verified = self._trials, self._best_proven(), Verified()
        for step, why in self._failed.items():
            if why and (remedy := self.remedies.get(HEADER if step.pch else UNITY)):
                remedy.left_out += [(source.name, why) for source in step.sources]
        if trials.project.tool == CMAKE:
            plan, verified = self._after_real_build(plan)
        if plan.groups and (unity := self.remedies.get("unity")):
            unity.details[0] = described(plan.groups)
        if plan.borrowed:
            self.remedies[ONCE].details = compile_once.described(plan)
        linked = self._linked(plan)
        saving = saving_of(trials, plan, linked)
        effect = effect_of(trials, plan, saving, linked)
        if self._real and verified.build:
            before, after = self._real.plain, verified.build
            cpu, elapsed = Pair(before.cpu, after.cpu), Pair(before.wall, after.wall)
            loop = EditLoop(trials, plan, self._real.configuration)
            edit = loop.typical(self._scope.history.edits, linked)
            self._warnings += self._notes_on_entries(plan, self._real.configuration)
            saving = measured_saving(cpu, self._real.changed_share)
            effect = Effect(cpu, elapsed, loop.one_source(), after.peak, edit)
        used = {
            UNITY: plan.groups,
            HEADER: plan.pch,
            ONCE: plan.borrowed,
            "linker": plan.link_options,
        }
        for remedy in self._paying_options():
            used.setdefault(remedy.id, [*remedy.plan.options.keys() & plan.options.keys()])
        for remedy in self.remedies.values():
            remedy.chosen = bool(used.get(remedy.id))
        return Result(
            trials.project,
            plan,
            saving,
            effect,
            list(self.remedies.values()),
            trials.runner.jobs,
            trials.spent,
            [*self._warnings, *self._cautions()],
            trials.verifying
            - (self._real.plain.cpu if self._real and trials.pays_for_baseline else 0),
            self._proposal(),
            verified,
            self._real.configuration if self._real else None,
            len(self._scope.history.edits) if effect.edit else 0,
        )

    @staticmethod
    def _notes_on_entries(plan: Plan, configuration: Configuration) -> list[str]:
        moved = {source.target for source in (*plan.borrowed, *(group[0] for group in plan.groups))}
        return [
            f"Note: in compile_commands.json, some sources of {target} differ from a plain build "
            f"in {', '.join(dict.fromkeys(copy.differences))}. --exclude {target} avoids that"
            for target, copy in configuration.copies.items()
            if target in moved and copy.differences
        ]

    def _best_proven(self) -> Plan:
        plan = self._only_proven(self._combination(), self._is_proven)
        plan = self._sharing.with_worthy_headers(plan)
        steps = filter(self._sharing.is_checked, self._sharing.steps_after_edits(plan))
        return replace(plan, pch_when_edited={s.sources[0]: s.pch for s in steps if s.pch})

    def _after_real_build(self, plan: Plan) -> tuple[Plan, Verified]:
        """Returns what a real build has confirmed of the plan, which may be nothing."""
        if self._real is None or plan.is_empty:
            return Plan(), Verified()
        try:
            plan, verified, rejections = verified_build(
                self._trials, self._real, self._verifier, plan, self._test
            )
        except Cancelled:
            self._warnings.append("No real build has verified the result, so nothing is applied")
            return Plan(), Verified()
        except (CtviewError, OSError) as problem:
            self._warnings.append(f"The result cannot be verified, and is not applied: {problem}")
            return Plan(), Verified()
        for rejection in rejections:
            dropped = rejection.from_groups, rejection.from_headers, rejection.from_borrowed
            for name, sources in zip((UNITY, HEADER, ONCE), dropped, strict=True):
                if remedy := self.remedies.get(name):
                    remedy.left_out += [(source.name, rejection.why) for source in sources]
            if rejection.linker and (remedy := self.remedies.get("linker")) and remedy.linked:
                remedy.details.insert(0, f"Not applied: {rejection.why}.")
        if verified.build:
            cpu = Pair(self._real.plain.cpu, verified.build.cpu)
            if not measured_saving(cpu, self._real.changed_share).pays:
                before, after = (quantity(seconds, "seconds") for seconds in cpu)
                self._warnings.append(
                    f"Nothing is applied, because a real build took {after} of CPU time with the "
                    f"remedies, and {before} without"
                )
                return Plan(), Verified()
        return plan, verified

    def _linked(self, plan: Plan) -> list[Pair]:
        return list(self.remedies["linker"].linked) if plan.link_options else []

    def _proposal(self) -> Plan:
        """Returns what pays, but cannot be applied safely without the user."""
        proposal = Plan()
        if self._trials.project.tool == MAKE:
            unity = self.remedies.get("unity")
            groups = unity.plan.groups if unity and unity.saving.pays else ()
            proposal = self._with_options(Plan(groups))
            if (once := self.remedies.get(ONCE)) and once.saving.pays:
                proposal = replace(proposal, borrowed=once.plan.borrowed)
        includes = self.remedies.get("includes")
        return replace(proposal, edits=includes.plan.edits if includes else None)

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
        if not trials.runner.is_confined:
            found.append(
                "This kernel has no Landlock, so nothing stopped a trial from writing outside its "
                "scratch folder"
            )
        missing = len({each.command.output for each in project.links} - trials.link_cpu.keys())
        if missing and not self._real:  # a real build has timed them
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
            found.append(
                f"Note: the budget of {spent} of CPU time is spent, so some trials may be missing. "
                f"{trials.advice_on_budget} for more"
            )
        return found
