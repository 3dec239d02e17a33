"""Runs `ctview tune` on a build: tries each way to speed it up, and combines those that help.

`Search._combination` returns the candidate plan. Verification may remove parts of that plan, but
never adds any. First `_prove` verifies each compile. Then, for a CMake project,
`_verified_by_build` verifies a full build.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from ctview.experiment.runner import Outcome
from ctview.model.display import counted, quantity
from ctview.model.errors import Cancelled, CtviewError
from ctview.tune.checks.same_code import CodeVerifier
from ctview.tune.compile_flags import has_lto
from ctview.tune.configuration import Configuration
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
from ctview.tune.real_build import RealBuild, Rejection
from ctview.tune.rebuild_times import RebuildTimes
from ctview.tune.recheck import earlier_groups
from ctview.tune.remedies import HEADER, IDS, ONCE, OPT_IN, UNITY, compile_once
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

# The remedies that are tried independently, in order. The number is the fraction of the remaining
# budget that a remedy may use if others follow it.
_OTHERS: dict[str, tuple[Callable[[Trials, Remedy], None], float]] = {
    "linker": (try_linkers, 0.6),
    "debug-info": (try_debug_info, 0.25),
    "flags": (try_flags, 0.25),
    "includes": (try_includes, 1.0),
}
_OPTIONS = ("debug-info", "flags", "linker")
_RESERVED_BUILDS = 0.8  # clean builds' worth of budget reserved for later remedies and verification
_TUNED_COST = 0.6  # the assumed cost of an untimed tuned compile, relative to the untuned one
# Multiplies the estimated cost of a verification, which also checks and builds headers.
_SAFETY_FACTOR = 1.5
# Verification is free of the budget up to this many clean builds. The trials pay for the rest.
_FREE_VERIFYING_BUILDS = 2.0
_NAMED_PROBLEMS = 5
_PRECISE_ROUNDS, _ROUNDS = 2, 5  # later rounds drop whole targets, as each round costs a build


@dataclass(frozen=True)
class Verified:
    """The evidence from a full CMake build, in a scratch folder, that the tuning is safe."""

    build: Outcome | None = None  # the clean, tuned build
    programs: int = 0  # the number of links that were compared
    is_tested: bool = False


@dataclass
class Result:
    """The outcome of `ctview tune`: the verified changes, their saving, and what else was tried."""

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
    verified: Verified = Verified()
    configuration: Configuration | None = None
    edits: int = 0  # how many commits the rebuild estimate is based on


class Search:
    """One run of `ctview tune` on a build.

    `only` names the speedups to try, such as `unity`. If it is empty, all are tried.
    """

    def __init__(
        self,
        trials: Trials,
        only: Collection[str],
        excluded: Collection[str] = (),
        test: str | None = None,
        output: Path | None = None,
    ) -> None:
        """Prepares the search. `output` is the result folder, which may hold an earlier result."""
        self._output = output
        self._trials, self._only, self._excluded, self._test = trials, only, excluded, test
        self.remedies = {name: Remedy(name) for name in IDS if not only or name in only}
        trials.saving_so_far = self._saving_so_far
        self._verifier = CodeVerifier(trials)
        self._sharing = Sharing(trials, self._verifier, *map(self.remedies.get, (UNITY, HEADER)))
        self._real: RealBuild | None = None
        self._scope = Scope(trials.project, excluded, None)
        self._warnings = list(trials.project.warnings)
        self._needed = 0.0  # the CPU time of the verification compiles still to run
        self._failed: dict[Step, str] = {}

    def run(self) -> Result:
        """Runs all trials and returns the result.

        If the user interrupts the run, the result has only what was verified by then.
        """
        trials = self._trials
        try:
            if trials.project.tool == CMAKE and self.remedies.keys() != {"includes"}:
                self._build_baseline()
            survey(trials)
            self._try_compile_once()
            if self.remedies.keys() & {UNITY, HEADER}:
                reserved = min(_RESERVED_BUILDS * trials.build_cpu, 0.2 * trials.budget)
                self._sharing.run(self._scope, reserved)
                self._prove()  # first, as it decides what is left for the others
            self._try_others()
            self._prove()
        except Cancelled:
            self._warnings.append(
                "Interrupted: only what was verified by then is written to the output folder"
            )
        except OSError as error:
            cause = f"{error.strerror} ({trials.runner.scratch})"
            if not trials.runs:
                raise CtviewError(f"no trial could run: {cause}") from error
            self._warnings.append(f"The trials ended early: {cause}")
        if not trials.sources:
            first = trials.project.sources[0]
            raise CtviewError(f"no source compiles, even untuned; {first.name}: {first.problem}")
        return self._result()

    def _saving_so_far(self, remedy_id: str) -> str:
        remedy = self.remedies.get(remedy_id)
        return saving_in_words(remedy.saving) if remedy and any(remedy.saving) else ""

    def _build_baseline(self) -> None:
        trials = self._trials
        stage = Stage("", "building the untuned project")
        try:
            real = trials.run_once(stage, partial(RealBuild, trials, self._verifier))
            real.read_plain_links()
        except Cancelled:
            raise
        except CtviewError as problem:
            self._warnings.append(f"Nothing can be verified, and so nothing is applied: {problem}")
            return
        if self._test and not (outcome := real.test(self._test)).ok:
            raise CtviewError(f"--test fails even in an untuned scratch build: {outcome.problem}")
        self._real, self._scope = real, Scope(trials.project, self._excluded, real)
        trials.baseline_cpu = max(trials.baseline_cpu, real.plain.cpu)
        real.record_compile_times()
        if self._output:
            groups = earlier_groups(trials.project, real.configuration, self._output)
            self._scope.earlier_groups = groups

    def _try_compile_once(self) -> None:
        trials, remedy = self._trials, self.remedies.get(ONCE)
        if remedy:
            compile_once.try_compile_once(trials, remedy, self._scope, self._real, self._verifier)
            remedy.saving = saving_of(trials, remedy.plan)
            if remedy.saving.is_worthwhile and trials.project.tool == CMAKE:
                self._scope.borrowed = remedy.plan.borrowed

    def _try_others(self) -> None:
        trials = self._trials
        wanted = [name for name in _OTHERS if name in self.remedies]
        for name in wanted:
            work, share = _OTHERS[name]
            if name == "linker" and self._real:
                work = partial(try_linkers, objection=self._real.linker_objection)
            free = trials.left - self._still_needed()
            allowed = free if name == wanted[-1] else share * free
            with trials.reserving(trials.left - max(0.0, allowed)):
                work(trials, self.remedies[name])

    def _still_needed(self) -> float:
        """Returns the CPU seconds of budget to reserve for verifying the combined speedups."""
        trials, plan = self._trials, self._combination()
        needed = _SAFETY_FACTOR * sum(map(self._cost, self._unproven(plan)))
        if self._real and not plan.is_empty:
            steps = list(plan.steps(trials.sources))
            times = times_of(trials, steps)
            tuned_build = sum(times[step] for step in steps) + sum(trials.link_cpu.values())
            verifying = trials.verifying - self._real.plain.cpu + tuned_build
            needed += max(0.0, verifying - _FREE_VERIFYING_BUILDS * self._real.plain.cpu)
        return needed

    def _prove(self) -> None:
        """Verifies and times each unverified compile of the combined tuning plan.

        A compile that fails changes the plan. So there are up to three rounds.
        """
        stage = Stage("", "verifying and timing the combination")
        for _ in range(3):
            if not (steps := self._unproven(self._combination())):
                break
            random.Random(0).shuffle(steps)
            steps.sort(key=lambda step: len(step.sources) == 1)  # groups save the most
            self._needed = sum(map(self._cost, steps))
            self._trials.run_stage(stage, self._prove_step, steps)
        if self._real:
            steps = self._sharing.steps_after_edits(self._combination())
            steps = [step for step in steps if not self._sharing.is_checked(step)]
            stage = Stage(HEADER, "verifying sources outside their unity file")
            self._trials.run_stage(stage, self._sharing.is_safe, steps)

    def _prove_step(self, step: Step) -> None:
        trials, cost = self._trials, self._cost(step)
        self._needed -= cost
        if not trials.can_afford_verifying(_SAFETY_FACTOR * cost * trials.runner.jobs):
            self._failed[step] = f"not verified, as the budget ran out. {trials.advice_on_budget}"
        elif not self._sharing.is_safe(step):
            self._failed[step] = ""
        elif not self._has_run(step):
            with_baseline = _SAFETY_FACTOR * (self._needed + cost) + cost / _TUNED_COST
            if trials.can_afford(with_baseline) and not self._scope.is_timed:
                for source in step.sources:
                    trials.measure(Step((source,)))
            outcome = trials.run(step)
            outcome.discard()
            if not outcome.ok:
                self._failed[step] = f"it fails with the remedies combined: {outcome.problem}"

    def _cost(self, step: Step) -> float:
        if runs := self._trials.runs.get(Step(step.sources)):
            return runs[-1].cpu
        return _TUNED_COST * sum(map(self._trials.cost, step.sources))

    def _is_proven(self, step: Step) -> bool:
        return self._has_run(step) and self._sharing.is_checked(step)

    def _has_run(self, step: Step) -> bool:
        """Returns whether this tuned compile has already been run successfully as a trial.

        The rule is looser when a full CMake build will run later anyway. A trial of any other
        source then counts too, if it used the same precompiled header and flags.
        """
        runs = self._trials.runs
        if step in runs or not (self._scope.is_timed and step.pch):
            return step in runs
        kind = step.pch, step.options, step.sources[0].flag_set[1:]
        compiles = (run for run in list(runs) if run.sources)
        return any((run.pch, run.options, run.sources[0].flag_set[1:]) == kind for run in compiles)

    def _unproven(self, plan: Plan) -> list[Step]:
        return self._unverified(plan, lambda step: step in self._failed or self._is_proven(step))

    def _unverified(self, plan: Plan, has_passed: Callable[[Step], bool]) -> list[Step]:
        """Returns the compiles of a tuning plan that still need to be verified.

        A compile is returned if it uses a unity file or a precompiled header, and `has_passed`
        returns false for it. A compile whose only change is a debug or optimization option is never
        returned. Such options are tested only on a sample of the sources.
        """
        steps = plan.steps(self._trials.sources)
        return [step for step in steps if step.shares_work and not has_passed(step)]

    def _combination(self) -> Plan:
        """Returns the plan that combines all speedups that save enough time.

        A compile that has failed loses its precompiled header or unity group.
        """
        plan = self._sharing.best()
        if self._scope.borrowed:
            movable = self.remedies[ONCE].plan.movable
            plan = replace(plan, borrowed=self._scope.borrowed, movable=movable)
        for name in _OTHERS.keys() & self.remedies.keys():
            remedy = self.remedies[name]
            remedy.saving = saving_of(self._trials, remedy.plan, remedy.linked)
        if self._trials.project.tool != MAKE:  # there, options are only proposed
            plan = self._with_options(plan)
        return self._only_proven(plan, lambda step: step not in self._failed)

    def _with_options(self, plan: Plan) -> Plan:
        options: dict[Source, tuple[str, ...]] = {}
        for remedy in self._worthwhile_options():
            added = self._scope.without_excluded(remedy.plan.options)
            for source, words in added.items():
                options[source] = (*options.get(source, ()), *words)
            plan = replace(plan, link_options=plan.link_options + remedy.plan.link_options)
            if remedy.id == "flags":
                # A file with flags of its own can share nothing. Its whole unity group goes,
                # because a group is verified only as a whole.
                groups = (group for group in plan.groups if not added.keys().isdisjoint(group))
                alone = set(added).union(*groups)
                plan = plan.without(groups=alone, headers=alone, borrowed=added)
        unlike = {s for s, owner in plan.borrowed.items() if options.get(s) != options.get(owner)}
        return replace(plan, options=options).without(borrowed=unlike)

    def _worthwhile_options(self) -> list[Remedy]:
        allowed = (name for name in _OPTIONS if name not in OPT_IN or name in self._only)
        remedies = (self.remedies[name] for name in allowed if name in self.remedies)
        return [remedy for remedy in remedies if remedy.saving.is_worthwhile]

    def _only_proven(self, plan: Plan, is_good: Callable[[Step], bool]) -> Plan:
        """Returns the plan with tuning withdrawn from each compile for which `is_good` is false.

        Such a compile first loses its precompiled header. If `is_good` is still false for it, its
        unity group is dissolved.
        """
        while bad := self._unverified(plan, is_good):
            headless = {source for step in bad if step.pch for source in step.sources}
            if self._trials.project.tool == MESON:  # it cannot leave a source out
                headers = {step.pch for step in bad}
                headless = {source for source, pch in plan.pch.items() if pch in headers}
            if headless:
                plan = plan.without(headers=headless)
            else:
                alone = {source for step in bad for source in step.sources}
                plan = plan.without(groups=alone, headers=alone)
        return plan

    def _result(self) -> Result:
        trials, plan, verified = self._trials, self._best_proven(), Verified()
        for step, why in self._failed.items():
            if why:
                self._leave_out(HEADER if step.pch else UNITY, step.sources, why)
        if trials.project.tool == CMAKE:
            plan, verified = self._after_real_build(plan)
        if plan.groups and (unity := self.remedies.get(UNITY)):
            unity.details[0] = described(plan.groups)
        if plan.borrowed:
            self.remedies[ONCE].details = compile_once.described(plan)
        linked = self._linked(plan)
        saving = saving_of(trials, plan, linked)
        effect = effect_of(trials, plan, saving, linked)
        if self._real and verified.build:
            before, after = self._real.plain, verified.build
            cpu, elapsed = Pair(before.cpu, after.cpu), Pair(before.wall, after.wall)
            loop = RebuildTimes(trials, plan, self._real.configuration)
            edit = loop.typical(self._scope.history.edits, linked)
            self._warnings += self._database_notes(plan, self._real.configuration)
            saving = measured_saving(cpu, self._real.changed_share)
            effect = Effect(cpu, elapsed, loop.one_source(), after.peak, edit)
        used = {UNITY: plan.groups, HEADER: plan.pch, ONCE: plan.borrowed, "linker": linked}
        for remedy in self._worthwhile_options():
            used.setdefault(remedy.id, [*remedy.plan.options.keys() & plan.options.keys()])
        for remedy in self.remedies.values():
            remedy.chosen = bool(used.get(remedy.id))
        verifying = trials.verifying
        if self._real and trials.budget_includes_baseline:
            verifying -= self._real.plain.cpu
        return Result(
            trials.project,
            plan,
            saving,
            effect,
            list(self.remedies.values()),
            trials.runner.jobs,
            trials.spent,
            [*self._warnings, *self._final_warnings()],
            verifying,
            self._proposal(),
            verified,
            self._real.configuration if self._real else None,
            len(self._scope.history.edits) if effect.edit else 0,
        )

    def _leave_out(self, remedy_id: str, sources: Iterable[Source], why: str) -> None:
        if remedy := self.remedies.get(remedy_id):
            remedy.left_out += [(source.name, why) for source in sources]

    @staticmethod
    def _database_notes(plan: Plan, configuration: Configuration) -> list[str]:
        moved = {source.target for source in (*plan.borrowed, *(group[0] for group in plan.groups))}
        return [
            f"Note: in compile_commands.json, tuning changes these options for some sources of "
            f"{target}: {', '.join(dict.fromkeys(copy.differences))}. Use --exclude {target} to "
            "avoid that"
            for target, copy in configuration.copies.items()
            if target in moved and copy.differences
        ]

    def _best_proven(self) -> Plan:
        plan = self._only_proven(self._combination(), self._is_proven)
        plan = self._sharing.with_worthy_headers(plan)
        steps = filter(self._sharing.is_checked, self._sharing.steps_after_edits(plan))
        return replace(plan, pch_when_edited={s.sources[0]: s.pch for s in steps if s.pch})

    def _after_real_build(self, plan: Plan) -> tuple[Plan, Verified]:
        """Checks the plan with a full CMake build. Returns (the part that passed, the evidence).

        The returned plan is empty if no part passes, or if the tuned build is not measurably
        faster.
        """
        if self._real is None or plan.is_empty:
            return Plan(), Verified()
        try:
            plan, verified = self._verified_by_build(self._real, plan)
        except Cancelled:
            self._warnings.append("Nothing is applied, because no full build verified the result")
            return Plan(), Verified()
        except (CtviewError, OSError) as problem:
            self._warnings.append(f"The result cannot be verified, and is not applied: {problem}")
            return Plan(), Verified()
        if verified.build:
            cpu = Pair(self._real.plain.cpu, verified.build.cpu)
            if not measured_saving(cpu, self._real.changed_share).is_worthwhile:
                before, after = (quantity(seconds, "seconds") for seconds in cpu)
                self._warnings.append(
                    f"Nothing is applied, because a full build took {after} of CPU time with the "
                    f"remedies, and {before} without"
                )
                return Plan(), Verified()
        return plan, verified

    def _verified_by_build(self, real: RealBuild, plan: Plan) -> tuple[Plan, Verified]:
        """Verifies the plan with a full CMake build, which is compared with the untuned build.

        Parts of the plan that fail or change the program are dropped, and the build is repeated.
        Returns what passed, and how it was verified. The plan is empty if five builds were not
        enough.
        """
        for number in range(1, _ROUNDS + 1):
            plan = self._with_same_code(plan)
            if plan.is_empty:
                break
            stage = Stage("", "building the tuned project, and comparing its links")
            build, rejections = self._trials.run_once(stage, partial(real.try_plan, plan))
            if build and not rejections:
                if not self._test or (outcome := real.test(self._test)).ok:
                    return plan, Verified(build, real.program_count, bool(self._test))
                why = f"--test fails in the tuned build: {outcome.problem}"
                rejections = [_likeliest_cause(plan, why)]
            for rejection in rejections:
                if number >= _PRECISE_ROUNDS:
                    targets = {source.target for source in rejection.from_groups}
                    rejection.from_groups = [s for s in plan.grouped if s.target in targets]
                plan = self._reject(plan, rejection)
        return Plan(), Verified()

    def _with_same_code(self, plan: Plan) -> Plan:
        """Returns the plan, minus any tuning that would change a source's `-O0` assembly.

        Taking a source out of a unity group creates a new, unverified group. So the check repeats
        until every compile is verified.
        """
        while steps := self._unverified(plan, self._verifier.is_same):
            stage = Stage("", "comparing unoptimized code")
            for step, changed in self._trials.run_stage(stage, self._verifier.changed, steps):
                for source, why in changed.items():
                    if len(step.sources) == 1:
                        plan = self._reject(plan, Rejection(why, from_headers=[source]))
                    else:
                        plan = self._reject(plan, Rejection(why, from_groups=[source]))
        return plan

    def _reject(self, plan: Plan, rejection: Rejection) -> Plan:
        """Returns the plan without a part that failed verification, and records the reason."""
        groups, headers = rejection.from_groups, rejection.from_headers
        self._leave_out(UNITY, groups, rejection.why)
        self._leave_out(HEADER, headers, rejection.why)
        self._leave_out(ONCE, rejection.from_borrowed, rejection.why)
        if rejection.linker:
            plan = replace(plan, link_options=())
            if (remedy := self.remedies.get("linker")) and remedy.linked:
                remedy.details.insert(0, f"Not applied: {rejection.why}.")
        return plan.without(groups=groups, headers=headers, borrowed=rejection.from_borrowed)

    def _linked(self, plan: Plan) -> list[Pair]:
        return list(self.remedies["linker"].linked) if plan.link_options else []

    def _proposal(self) -> Plan:
        """Returns the changes that save time but that the user must review and apply by hand."""
        proposal = Plan()
        if self._trials.project.tool == MAKE:
            unity = self.remedies.get(UNITY)
            groups = unity.plan.groups if unity and unity.saving.is_worthwhile else ()
            proposal = self._with_options(Plan(groups))
            if (once := self.remedies.get(ONCE)) and once.saving.is_worthwhile:
                proposal = replace(proposal, borrowed=once.plan.borrowed)
        includes = self.remedies.get("includes")
        return replace(proposal, edits=includes.plan.edits if includes else None)

    def _final_warnings(self) -> list[str]:
        trials, project = self._trials, self._trials.project
        broken = [(source.name, source.problem) for source in project.sources if source.problem]
        warnings = []
        for name, problem in broken[:_NAMED_PROBLEMS]:
            warning = f"{name} does not compile even without tuning, and is left out: {problem}"
            if "No such file" in problem or "not found" in problem:
                warning += "; if the build generates that file, build once first"
            warnings.append(warning)
        if len(broken) > _NAMED_PROBLEMS:
            warnings.append(f"{len(broken) - _NAMED_PROBLEMS} more sources do not compile either")
        if not trials.runner.is_confined:
            warnings.append(
                "This kernel has no Landlock sandbox, so nothing stopped the trial compiles from "
                "writing outside their scratch folder"
            )
        missing = len({link.command.output for link in project.links} - trials.link_cpu.keys())
        if missing and not self._real:  # a full build has timed them
            warning = (
                f"{counted(missing, 'link')} could not be timed, so the percentages leave "
                f"{'them' if missing > 1 else 'it'} out; build once first"
            )
            if any(has_lto(source.compile) for source in trials.sources):
                warning += (
                    ". With -flto, links do much of the work, so the true saving is far less "
                    "than reported"
                )
            warnings.append(warning)
        if not trials.can_afford(0.02 * trials.budget):
            warnings.append(
                f"Note: the budget of {quantity(trials.budget, 'seconds')} of CPU time is used up, "
                f"so some trials may have been skipped. {trials.advice_on_budget} for more"
            )
        return warnings


def _likeliest_cause(plan: Plan, why: str) -> Rejection:
    """Returns the part of the plan to drop after `--test` has failed in the tuned build.

    The unity groups are suspected first, then the precompiled headers, the reused object files and
    the linker.
    """
    if plan.groups:
        return Rejection(why, from_groups=plan.grouped)
    if plan.pch:
        return Rejection(why, from_headers=[*plan.pch])
    return Rejection(why, from_borrowed=[*plan.borrowed], linker=not plan.borrowed)
