"""Builds a plan for real, drops what differs from the plain build, and tries again."""

from __future__ import annotations

from dataclasses import dataclass

from ctview.experiment.runner import Outcome
from ctview.tune.checks.same_code import CodeVerifier
from ctview.tune.plan import Plan
from ctview.tune.real_build import RealBuild, Rejection, without
from ctview.tune.trials import Stage, Trials

_PRECISE_ROUNDS, _ROUNDS = 2, 5  # later rounds drop whole targets, as each costs a build


@dataclass(frozen=True)
class Verified:
    """What the real build tool has confirmed."""

    build: Outcome | None = None  # the clean, tuned build
    programs: int = 0
    is_tested: bool = False


def verified_build(
    trials: Trials, real: RealBuild, verifier: CodeVerifier, plan: Plan, test: str | None
) -> tuple[Plan, Verified, list[Rejection]]:
    """Returns the part of the plan that holds, its build, and what was dropped."""
    dropped: list[Rejection] = []
    for number in range(1, _ROUNDS + 1):
        plan = _with_same_code(trials, verifier, plan, dropped)
        if plan.is_empty:
            break
        stage = Stage("", "building the tuned project, and comparing its links")
        [(_, (build, rejections))] = trials.each(stage, real.try_plan, [plan])
        if build and not rejections and test and not (outcome := real.test(test)).ok:
            rejections = [_likeliest_cause(plan, f"with it, --test fails: {outcome.problem}")]
        if build and not rejections:
            return plan, Verified(build, real.program_count, bool(test)), dropped
        for rejection in rejections:
            if number >= _PRECISE_ROUNDS:
                targets = {source.target for source in rejection.from_groups}
                rejection.from_groups = [s for g in plan.groups for s in g if s.target in targets]
            dropped.append(rejection)
            plan = without(plan, rejection)
    return Plan(), Verified(), dropped


def _with_same_code(
    trials: Trials, verifier: CodeVerifier, plan: Plan, dropped: list[Rejection]
) -> Plan:
    """Verifies each compile that a rejection has changed, until all have been verified."""
    while steps := [
        step
        for step in plan.steps(trials.sources)
        if step.shares_work and not verifier.is_same(step)
    ]:
        stage = Stage("", "comparing unoptimized code")
        for step, changed in trials.each(stage, verifier.changed, steps):
            for source, why in changed.items():
                rejection = Rejection(why, from_groups=[source])
                if len(step.sources) == 1:
                    rejection = Rejection(why, from_headers=[source])
                dropped.append(rejection)
                plan = without(plan, rejection)
    return plan


def _likeliest_cause(plan: Plan, why: str) -> Rejection:
    if plan.groups:
        return Rejection(why, from_groups=[source for group in plan.groups for source in group])
    if plan.pch:
        return Rejection(why, from_headers=[*plan.pch])
    return Rejection(why, from_borrowed=[*plan.borrowed], linker=not plan.borrowed)
