"""Tries unity groups and precompiled headers together, since each changes what the other saves."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from ctview.model.display import counted
from ctview.tune.checks.same_code import CodeVerifier
from ctview.tune.figures import percent, saving_of
from ctview.tune.plan import Group, Plan, PrecompiledHeader, Step
from ctview.tune.project import MAKE, MESON, Source
from ctview.tune.remedies import precompiled_header, unity
from ctview.tune.remedies.header_lists import HeaderLists
from ctview.tune.remedies.precompiled_header import Choice, Precompiling
from ctview.tune.remedies.remedy import Remedy
from ctview.tune.remedies.unity import Grouping
from ctview.tune.scope import Scope
from ctview.tune.survey import sources_by_flags
from ctview.tune.trials import Stage, Trials

_UNITY_COST = 0.45  # the assumed cost of a unity group, relative to its sources compiled alone
_FEWEST_TIMED = 3  # groups or sources that are timed, however small the budget
# The fraction of the build that is timed again when a full build will measure the saving.
_TIMED_SHARE = 0.2
# The least that a unity group's member counts as a user of a precompiled header, since it is
# compiled alone after an edit.
_LEAST_WEIGHT = 0.3
_NAMED_TARGETS = 3


class Sharing:
    """Times unity files and precompiled headers on the user's build.

    Each of the two techniques has a `Remedy` object that receives its findings. A technique whose
    `Remedy` is None is not tried.
    """

    def __init__(
        self,
        trials: Trials,
        verifier: CodeVerifier,
        grouped: Remedy | None,
        precompiled: Remedy | None,
    ) -> None:
        self._trials, self._unity, self._pch = trials, grouped, precompiled
        self._verifier = verifier
        self._grouping = Grouping(trials, verifier)
        self._precompiling = Precompiling(trials, verifier)
        self._sets: list[list[Source]] = []
        self._groups: list[Group] = []  # the verified ones
        self._choices: list[Choice] = []
        # also for sources in the cluster that do not use it
        self._choice_of: dict[Source, Choice] = {}
        self._caches: dict[PrecompiledHeader, str] = {}  # the compiler cache that rules one out
        self._safe: dict[tuple[Group, PrecompiledHeader], bool] = {}
        self._unproven = 0.0  # the CPU time that the groups still need
        self._timed, self._timed_cost = 0, 0.0

    def run(self, scope: Scope, reserved: float) -> None:
        """Finds unity groups and precompiled headers, and times them against untuned compiles.

        `reserved` is the CPU seconds of budget that must remain after timing the untuned compiles.
        """
        trials, self._scope, self._reserved, groups = self._trials, scope, reserved, []
        self._sets = sources_by_flags(trials, left_out=scope.borrowed)
        if self._unity:
            groups = self._grouping.candidates(self._sets, scope)
        self._unproven = _UNITY_COST * sum(trials.cost(s) for group in groups for s in group)
        if self._pch:
            with trials.reserving(self._unproven + 0.2 * trials.build_cpu):
                self._choose_headers(self._pch.id, groups)
        grouped = {source for group in groups for source in group}
        singles = [(s,) for s in trials.sources if s not in grouped and s not in scope.borrowed]
        for blocks in (groups, singles):  # so that what is timed is a fair sample
            random.Random(0).shuffle(blocks)
        trials.run_stage(Stage("unity", "compiling groups of files"), self._try_group, groups)
        self._timed, self._timed_cost = 0, 0.0
        name = self._pch.id if self._pch and self._choices else ""
        trials.run_stage(
            Stage(name, "compiling files outside unity groups"), self._try_single, singles
        )

    def is_safe(self, step: Step) -> bool:
        """Returns whether a compile's precompiled header leaves the generated code unchanged.

        The answer is cached. It is True for a compile without a precompiled header.
        """
        if step.pch and (step.sources, step.pch) not in self._safe:
            is_safe = self._precompiling.is_safe(step.sources, step.pch)
            changed = self._verifier.changed(step) if is_safe else {}
            for source, why in changed.items():
                self._precompiling.left_out[source] = f"with the precompiled header, {why}"
            self._safe[step.sources, step.pch] = is_safe and not changed
        return not step.pch or self._safe[step.sources, step.pch]

    def is_checked(self, step: Step) -> bool:
        """Returns whether a compile has no precompiled header, or one already verified as safe."""
        return not step.pch or self._safe.get((step.sources, step.pch), False)

    def steps_after_edits(self, plan: Plan) -> list[Step]:
        """Returns the compiles that would run if the user later edited sources in unity files.

        An edited source leaves its unity file, and is compiled alone with its precompiled header.
        The result has one compile for each grouped source that can use a precompiled header.
        """
        steps, used = [], set(plan.pch.values())
        for choice in self._choices:
            if choice.pch in used:
                targets = {source.target for source, pch in plan.pch.items() if pch is choice.pch}
                grouped = {source for source in plan.grouped if source.target in targets}
                steps += [Step((s,), choice.pch) for s in self._users(choice) if s in grouped]
        return steps

    def best(self) -> Plan:
        """Returns a plan with the unity groups and precompiled headers that save time."""
        self.describe()
        groups, pch = self._best_groups(), dict[Source, PrecompiledHeader]()
        if not (self._pch and self._pch.saving.is_worthwhile):
            return Plan(groups)
        for choice in sorted(self._choices, key=lambda choice: -choice.net(len(choice.users))):
            blocks = self._blocks_for(choice, groups)
            if self._trials.project.tool != MESON:  # a target has one header
                taken = {source.target for source in pch}
                blocks = [block for block in blocks if block[0].target not in taken]
            if choice.pch not in self._caches and choice.is_worth(self._trials, len(blocks)):
                pch |= {source: choice.pch for block in blocks for source in block}
        return Plan(groups, pch)

    def with_worthy_headers(self, plan: Plan) -> Plan:
        """Returns the plan without the precompiled headers that are no longer worth building.

        A compile that fails verification stops using its precompiled header. The remaining compiles
        may then save too little time to pay for building that header.
        """
        compiles = Counter(step.pch for step in plan.steps(self._trials.sources))
        worthy = {c.pch for c in self._choices if c.is_worth(self._trials, compiles[c.pch])}
        return replace(plan, pch={s: pch for s, pch in plan.pch.items() if pch in worthy})

    def describe(self) -> None:
        """Updates the reported findings on unity files and precompiled headers from the timings."""
        trials = self._trials
        if remedy := self._unity:
            groups = self._groups
            remedy.plan, remedy.price = Plan(groups[:]), unity.PRICE
            remedy.checked = unity.CHECKED if groups else ""
            remedy.left_out = [(s.name, why) for s, why in self._grouping.left_out.items()]
            remedy.details = [unity.described(groups)] if groups else []
            if unity.NO_BUDGET in self._grouping.left_out.values():
                advice = trials.advice_on_budget
                remedy.details.append(f"The budget ran out before all groups were tried. {advice}.")
            remedy.details = remedy.details or ["No two files of a target can share a unity file."]
            remedy.saving = saving_of(trials, remedy.plan)
        if remedy := self._pch:
            self._describe_headers(remedy)

    def _describe_headers(self, remedy: Remedy) -> None:
        trials, users = self._trials, dict[Source, PrecompiledHeader]()
        remedy.details = []
        for choice in self._choices:
            mine = self._users(choice)
            if choice.net(len(mine)) > 0:
                users |= dict.fromkeys(mine, choice.pch)
                headers = ", ".join(map(trials.project.name_of, choice.pch.headers))
                remedy.details.append(f"For {_targets_of(mine)}: {headers}.")
        remedy.plan, remedy.price = Plan((), users), precompiled_header.PRICE
        remedy.checked = precompiled_header.CHECKED if users else ""
        remedy.left_out = [(s.name, why) for s, why in self._precompiling.left_out.items()]
        if self._precompiling.lacked_budget:
            advice = trials.advice_on_budget
            remedy.details.append(f"The budget ran out before all targets were tried. {advice}.")
        remedy.details = remedy.details or ["Found no headers that are worth precompiling."]
        remedy.details += self._precompiling.notes
        remedy.saving = saving_of(trials, remedy.plan)
        if self._caches and remedy.saving.is_worthwhile:
            self._describe_cache(remedy)

    def _describe_cache(self, remedy: Remedy) -> None:
        cache, groups = next(iter(self._caches.values())), self._best_groups()
        ruled_out = [choice for choice in self._choices if choice.pch in self._caches]
        savings = (choice.net(len(self._blocks_for(choice, groups))) for choice in ruled_out)
        lost = sum(saving for saving in savings if saving > 0)
        remedy.verdict = f"not applied, so that {cache} keeps working"
        remedy.details.append(
            f"By default {cache} does not cache a compile that uses a precompiled header, so none "
            f"is applied where {cache} runs. With a cold cache, that forgoes a saving of about "
            f"{percent(lost / self._trials.build_cpu)} of the untuned build's CPU time. "
            "Rebuilds after an edit do not get faster either."
        )

    def _best_groups(self) -> list[Group]:
        trials = self._trials
        if not (self._unity and self._unity.saving.is_worthwhile) or trials.project.tool == MAKE:
            return []  # with make, groups are only proposed
        groups = []
        for members in self._sets:
            mine = [group for group in self._groups if group[0] in members]
            if saving_of(trials, Plan(mine)).share >= 0:  # it is 0 if none of them was timed
                groups += mine
        return groups

    def _choose_headers(self, remedy_id: str, groups: Sequence[Group]) -> None:
        trials, scope = self._trials, self._scope
        pools: dict[object, list[Source]] = {}
        for members in self._sets:
            obstacles = scope.header_obstacles(members)
            self._precompiling.left_out |= obstacles
            sound = [source for source in members if not (source.problem or source in obstacles)]
            if sound:
                pools.setdefault(scope.header_pool(sound[0]), []).extend(sound)
        weights = dict.fromkeys(trials.project.sources, 1.0)
        for group in groups:
            weights |= dict.fromkeys(group, max(_LEAST_WEIGHT, 1 / len(group)))
        clusters = []
        for pool in pools.values():
            lists = HeaderLists(pool, scope.may_be_precompiled, weights)
            clusters += [(lists, cluster) for cluster in lists.clusters()]
        clusters.sort(key=lambda pair: -sum(map(trials.cost, pair[1])))
        stage = Stage(remedy_id, "choosing headers")
        chosen = trials.run_stage(stage, lambda pair: self._precompiling.choose(*pair), clusters)
        for (_, cluster), choice in chosen:
            if choice:
                self._choices.append(choice)
                self._choice_of |= dict.fromkeys(cluster, choice)
                if cache := scope.compiler_cache(choice.users):
                    self._caches[choice.pch] = cache

    def _users(self, choice: Choice) -> list[Source]:
        """Returns the sources that can use this precompiled header outside a unity file."""
        left_out = self._precompiling.left_out
        users = [s for s in choice.users if s not in left_out and not s.problem]
        if self._trials.project.tool == MESON:  # it cannot leave a source out
            kind = choice.users[0].flag_set[:2]
            if len(users) < sum(source.flag_set[:2] == kind for source in self._trials.sources):
                return []
        return users

    def _blocks_for(self, choice: Choice, groups: Sequence[Group]) -> list[Group]:
        """Returns the unity groups and single sources that would use a precompiled header.

        A single source is returned as a group of one.
        """
        users = set(self._users(choice))
        mine = [group for group in groups if not users.isdisjoint(group)]
        blocks = [
            group
            for group in mine
            if all(self._choice_of.get(source) is choice for source in group)
            and self._safe.get((group, choice.pch), True)
        ]
        if self._trials.project.tool == MESON and blocks != mine:
            return []
        grouped = {source for group in mine for source in group}
        return [*blocks, *((s,) for s in choice.users if s in users and s not in grouped)]

    def _try_group(self, group: Group) -> None:
        trials = self._trials
        is_timed = self._may_time(group)
        self._unproven -= _UNITY_COST * sum(map(trials.cost, group))
        for source in group if is_timed else ():
            trials.measure(Step((source,)))
        if sound := tuple(source for source in group if not source.problem):
            self._groups += self._grouping.proven(sound, self._scope)
            if is_timed:
                self._try_header(sound[len(sound) // 2])

    def _try_single(self, block: Group) -> None:
        if self._may_time(block) and self._trials.measure(Step(block)):
            self._try_header(block[0])

    def _try_header(self, source: Source) -> None:
        choice = self._choice_of.get(source)
        if choice and source in choice.users and self._trials.can_afford(self._unproven):
            step = Step((source,), choice.pch)
            if self.is_safe(step) and not self._trials.measure(step):
                self._precompiling.left_out[source] = "it fails with the precompiled header"

    def _may_time(self, block: Group) -> bool:
        """Returns whether the budget allows timing the untuned compiles of the sources in `block`.

        If so, this adds the block to the running totals of timed work. The first few blocks can use
        the whole budget. Later blocks must leave enough budget for verification.
        """
        trials = self._trials
        cost, has_sample = sum(map(trials.cost, block)), self._timed >= _FEWEST_TIMED
        has_enough = has_sample and self._timed_cost > _TIMED_SHARE * trials.build_cpu
        if has_enough and self._scope.is_timed:
            return False
        kept = self._unproven + self._reserved if has_sample else 0
        if not trials.can_afford(cost * (1 + _UNITY_COST) + kept):
            return False
        self._timed, self._timed_cost = self._timed + 1, self._timed_cost + cost
        return True


def _targets_of(sources: Sequence[Source]) -> str:
    targets = list(dict.fromkeys(source.target for source in sources))
    if len(targets) <= _NAMED_TARGETS:
        return ", ".join(targets)
    return f"{targets[0]}, {targets[1]} and {counted(len(targets) - 2, 'other target')}"
