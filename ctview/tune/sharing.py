"""Tries the two remedies that share work between compiles, and chooses for each set of flags."""

from __future__ import annotations

import random
from collections.abc import Sequence

from ctview.tune.checks.same_code import CodeVerifier
from ctview.tune.figures import saving_of
from ctview.tune.plan import Group, Plan, PrecompiledHeader, Step
from ctview.tune.project import MAKE, MESON, Source
from ctview.tune.remedies import precompiled_header, unity
from ctview.tune.remedies.precompiled_header import Choice, Precompiling
from ctview.tune.remedies.remedy import Remedy
from ctview.tune.remedies.unity import Grouping
from ctview.tune.scope import Scope
from ctview.tune.survey import like_sets
from ctview.tune.trials import Stage, Trials

_UNITY_COST = 0.45  # of its sources alone, as a first guess
_FEWEST_TIMED = 3  # groups or sources, however large the build
_WORTH_ADDING = 0.02  # of a set's cost, that a header must save on top of unity


class Sharing:
    """Fills in `unity` and `precompiled-header`, either of which may be absent."""

    def __init__(
        self,
        trials: Trials,
        verifier: CodeVerifier,
        grouped: Remedy | None,
        precompiled: Remedy | None,
    ) -> None:
        self._trials, self._unity, self._pch = trials, grouped, precompiled
        self._verifier = verifier
        self._grouping, self._precompiling = Grouping(trials, verifier), Precompiling(trials)
        self._sets: list[list[Source]] = []
        self._groups: list[Group] = []  # that are proven
        self._choices: dict[Source, Choice] = {}
        self._safe: dict[tuple[Group, PrecompiledHeader], bool] = {}
        self._unproven = 0.0  # the CPU time that the groups still need
        self._timed, self._lacked_budget = 0, False

    def run(self, scope: Scope) -> None:
        """Finds groups and headers, and times each against the plain compiles, in turns."""
        trials, self._sets = self._trials, like_sets(self._trials)
        self._scope, groups = scope, []
        if self._unity:
            groups = self._grouping.candidates(self._sets, scope)
        self._unproven = _UNITY_COST * sum(trials.cost(s) for group in groups for s in group)
        if self._pch:
            with trials.keeping(self._unproven + 0.2 * trials.whole):
                stage = Stage(self._pch.id, "choosing headers")
                trials.each(stage, self._choose_header, self._sets)
        grouped = {source for group in groups for source in group}
        singles = [(each,) for each in trials.sources if each not in grouped]
        for blocks in (groups, singles):  # so that what is timed is a fair sample
            random.Random(0).shuffle(blocks)
        trials.each(Stage("unity", "compiling groups and their files"), self._try_group, groups)
        name = self._pch.id if self._pch and self._choices else ""
        trials.each(Stage(name, "compiling the other files"), self._try_single, singles)

    def is_safe(self, step: Step) -> bool:
        """Says whether the step's code is unchanged behind its precompiled header."""
        if step.pch and (step.sources, step.pch) not in self._safe:
            is_safe = self._precompiling.is_safe(step.sources, step.pch)
            changed = self._verifier.changed(step) if is_safe else {}
            for source, why in changed.items():
                self._precompiling.left_out[source] = f"with the header, {why}"
            self._safe[step.sources, step.pch] = is_safe and not changed
        return not step.pch or self._safe[step.sources, step.pch]

    def is_checked(self, step: Step) -> bool:
        """Says whether `is_safe` has said yes."""
        return not step.pch or self._safe.get((step.sources, step.pch), False)

    def best(self) -> Plan:
        """Returns, for each set, whichever of unity, a header or both saves most."""
        trials, groups, pch = self._trials, list[Group](), dict[Source, PrecompiledHeader]()
        self.describe()
        may_group, may_precompile = (bool(r and r.saving.pays) for r in (self._unity, self._pch))
        may_group &= trials.project.tool != MAKE  # there, groups are only proposed
        for members in self._sets:
            mine = [group for group in self._groups if may_group and group[0] in members]
            users = self._users(members) if may_precompile else {}
            options = [(0.0, Plan())]
            for plan in (Plan(mine), Plan((), users)):
                options.append((saving_of(trials, plan).share * trials.whole, plan))
            if mine and not options[1][0]:  # none of its groups was timed, so go by the others
                rest = [group for group in self._groups if group not in mine]
                shares = (saving_of(trials, Plan(each)).share for each in (self._groups, rest))
                options[1] = (next(shares) - next(shares)) * trials.whole, Plan(mine)
            if mine and (both := self._with_header(members, mine, users)):
                choice = self._choices[next(iter(both))]
                gain = choice.net(sum(bool(step.pch) for step in Plan(mine, both).steps(members)))
                if gain > _WORTH_ADDING * sum(map(trials.cost, members)):
                    options.append((options[1][0] + gain, Plan(mine, both)))
            chosen = max(options, key=lambda each: each[0])[1]
            groups, pch = [*groups, *chosen.groups], {**pch, **chosen.pch}
        return Plan(groups, pch)

    def describe(self) -> None:
        """Writes what is known by now into the two remedies."""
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
            remedy.details = remedy.details or ["No two files of a target can share a compile."]
            remedy.saving = saving_of(trials, remedy.plan)
        if remedy := self._pch:
            users = {s: pch for members in self._sets for s, pch in self._users(members).items()}
            remedy.plan, remedy.price = Plan((), users), precompiled_header.PRICE
            remedy.checked = precompiled_header.CHECKED if users else ""
            remedy.left_out = [(s.name, why) for s, why in self._precompiling.left_out.items()]
            remedy.details = [
                f"For {pch.model.target}: {', '.join(map(trials.project.name_of, pch.headers))}."
                for pch in dict.fromkeys(users.values())
            ]
            if self._lacked_budget:
                advice = trials.advice_on_budget
                remedy.details.append(
                    f"The budget ran out before all targets were tried. {advice}."
                )
            remedy.details = remedy.details or ["No headers were found that pay for building them."]
            remedy.details += self._precompiling.notes
            remedy.saving = saving_of(trials, remedy.plan)

    def _choose_header(self, members: Sequence[Source]) -> None:
        obstacles = self._scope.header_obstacles(members)
        self._precompiling.left_out |= obstacles
        sound = [source for source in members if not (source.problem or source in obstacles)]
        if sound and (choice := self._precompiling.choose(sound)):
            self._choices |= dict.fromkeys(choice.users, choice)
        elif len(sound) > 2 and self._trials.left < 8 * max(map(self._trials.cost, sound)):
            self._lacked_budget = True

    def _users(self, members: Sequence[Source]) -> dict[Source, PrecompiledHeader]:
        left_out = self._precompiling.left_out
        users = [s for s in members if s in self._choices and s not in left_out and not s.problem]
        alike = (s for s in self._trials.sources if s.flag_set[:2] == members[0].flag_set[:2])
        if self._trials.project.tool == MESON and len(users) < len(list(alike)):
            return {}  # Meson cannot leave a source out
        is_worth = users and self._choices[users[0]].net(len(users)) > 0
        return {each: self._choices[each].pch for each in users} if is_worth else {}

    def _with_header(
        self, members: Sequence[Source], groups: list[Group], users: dict[Source, PrecompiledHeader]
    ) -> dict[Source, PrecompiledHeader]:
        """Every group of a target gets its header, as Meson cannot leave one out."""
        if not users:
            return {}
        pch = next(iter(users.values()))
        has_obstacle = self._scope.header_obstacles([s for group in groups for s in group])
        if has_obstacle or not all(self._safe.get((group, pch), True) for group in groups):
            return {}
        return users | {source: pch for group in groups for source in group}

    def _try_group(self, group: Group) -> None:
        trials = self._trials
        is_timed = self._may_time(group)
        self._unproven -= _UNITY_COST * sum(map(trials.cost, group))
        for source in group if is_timed else ():
            trials.measure(Step((source,)))
        if sound := tuple(each for each in group if not each.problem):
            self._groups += self._grouping.proven(sound, self._scope)
            if is_timed:
                self._try_header(sound[len(sound) // 2])

    def _try_single(self, block: Group) -> None:
        if self._may_time(block) and self._trials.measure(Step(block)):
            self._try_header(block[0])

    def _try_header(self, source: Source) -> None:
        if (choice := self._choices.get(source)) and self._trials.left > self._unproven:
            step = Step((source,), choice.pch)
            if self.is_safe(step) and not self._trials.measure(step):
                self._precompiling.left_out[source] = "it does not compile with the header"

    def _may_time(self, block: Group) -> bool:
        """Plain compiles give way to proofs, but a few are always timed."""
        trials = self._trials
        cost = sum(map(trials.cost, block))
        kept = self._unproven + trials.kept_for_later if self._timed >= _FEWEST_TIMED else 0
        is_timed = trials.left > cost * (1 + _UNITY_COST) + kept
        self._timed += is_timed
        return is_timed
