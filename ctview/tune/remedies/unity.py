"""Groups sources into unity files, and leaves out those that clash."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import combinations, pairwise
from math import ceil

import psutil

from ctview.experiment.preprocess import NotPreprocessed
from ctview.experiment.runner import Outcome
from ctview.model.display import quantity
from ctview.tune.checks.company import changed_sources
from ctview.tune.checks.private_names import Names, clash
from ctview.tune.checks.symbols import Symbols, changed_symbol, symbols_of
from ctview.tune.generated_text import can_be_included
from ctview.tune.plan import Group, Step
from ctview.tune.project import CMAKE, Source
from ctview.tune.trials import Stage, Trials

CHECKED = (
    "Each group compiled. Each file's preprocessed text is the same alone and in its group, and no "
    "file meets another's private names, `using` lines or pragmas. {symbols} Not checked: "
    "overloads and specializations that another file's headers bring into sight, the order of "
    "static initializers, the link, and other configurations."
)
PRICE = "Editing one source recompiles its whole group, and a group needs more memory."
_LARGEST = 12  # sources in a group; more save little, and slow each rebuild
_REGROUPED_FROM = 16  # sources in a set; in a smaller one, what is left out stays out
_ATTEMPTS = 4
_SHARE_OF_MEMORY = 0.8


class Grouping:
    """Finds the groups. `left_out` says why each other source is in none."""

    def __init__(self, trials: Trials) -> None:
        self._trials = trials
        self.left_out: dict[Source, str] = {}
        self.compared: set[Group] = set()  # whose symbols were held against their members'
        self._names = cache(lambda source: Names(source.text))
        self._clash = cache(lambda a, b: clash(self._names(a), self._names(b)))

    def candidates(self, sets: Sequence[Sequence[Source]]) -> list[Group]:
        """Returns groups that pass every check that needs no compile."""
        trials, stage = self._trials, Stage("unity", "looking for clashes")
        size = max(2, min(_LARGEST, ceil(sum(map(len, sets)) / trials.runner.jobs)))
        sets = [[each for each in members if self._may_join(each)] for members in self._apart(sets)]
        first = [group for members in sets for group in _even_parts(members, size)]
        groups = [group for _, group in trials.each(stage, self._cleared, first)]
        rests = [
            [s for s in each if s in self.left_out] for each in sets if len(each) >= _REGROUPED_FROM
        ]
        second = [group for rest in rests for group in _even_parts(rest, size)]
        for _, group in trials.each(stage, self._cleared, second):
            groups.append(group)
            for source in group if len(group) > 1 else ():
                del self.left_out[source]
        return [group for group in groups if len(group) > 1]

    def proven(
        self, group: Group, plain: dict[Source, Symbols | None], *, is_changed: bool
    ) -> list[Group]:
        """Compiles the group, less any source that breaks it. `plain` has their own symbols."""
        trials, group = self._trials, self._cleared(group) if is_changed else group
        for _ in range(_ATTEMPTS):
            if len(group) < 2 or trials.left < 0.3 * sum(map(trials.cost, group)):
                break
            outcome = trials.run(Step(group))
            faults = self._faults(group, outcome, plain)
            outcome.discard()
            room = _SHARE_OF_MEMORY * psutil.virtual_memory().total / trials.runner.jobs
            if not faults and outcome.peak > room and len(group) > 3:
                halves = _even_parts(group, ceil(len(group) / 2))
                return [
                    each for half in halves for each in self.proven(half, plain, is_changed=True)
                ]
            if not faults and outcome.peak <= room:
                return [group]
            too_large = f"its group took {quantity(outcome.peak, 'bytes')}, too much for each core"
            self.left_out |= faults or dict.fromkeys(group, too_large)
            group = self._cleared(tuple(each for each in group if each not in self.left_out))
        if len(group) > 1:
            self.left_out |= dict.fromkeys(group, "its group could not be proven within the budget")
        return []

    def _apart(self, sets: Sequence[Sequence[Source]]) -> Iterator[Sequence[Source]]:
        """CMake keeps a source's group by folder, so targets that share the source must agree."""
        lists = {tuple(each.name for each in members) for members in sets if len(members) > 1}
        uses = Counter(name for names in lists for name in names)
        for members in sets:
            shared = [s for s in members if uses[s.name] > 1 and self._trials.project.tool == CMAKE]
            self.left_out |= dict.fromkeys(shared, "several targets compile it")
            yield [each for each in members if each not in shared] if len(members) > 1 else []

    def _may_join(self, source: Source) -> bool:
        path = os.path.join(source.compile.folder, source.compile.source)
        obstacle = self._names(source).obstacle()
        if not self._trials.project.knows_targets:
            obstacle = "the database does not say what links it; use ctview tune -- make"
        if obstacle or not can_be_included(path):
            self.left_out[source] = obstacle or "an #include cannot spell its path"
        return source not in self.left_out

    def _cleared(self, group: Group) -> Group:
        """Returns the group less the sources that would change, or change others."""
        while len(group) > 1 and (fault := self._name_clash(group) or self._macro_clash(group)):
            self.left_out[fault[0]] = fault[1]
            group = tuple(each for each in group if each is not fault[0])
        return group

    def _name_clash(self, group: Group) -> tuple[Source, str] | None:
        pairs = [pair for pair in combinations(group, 2) if self._clash(*pair)]
        if not pairs:
            return None
        counts = Counter(source for pair in reversed(pairs) for source in reversed(pair))
        worst = max(counts, key=counts.__getitem__)
        first, second = next(pair for pair in pairs if worst in pair)
        other = first if worst is second else second
        return worst, f"it clashes with {other.name}: {self._clash(first, second)}"

    def _macro_clash(self, group: Group) -> tuple[Source, str] | None:
        if not (changed := self._changed(group)):
            return None
        victim, where = next(iter(changed.items()))
        earlier = group[: group.index(victim)]
        cause = next((each for each in earlier if victim in self._changed((each, victim))), None)
        if cause is None:
            return victim, f"in a unity file, {where}"

        def still_changed(dropped: Source) -> int:
            return len(self._changed(tuple(each for each in group if each is not dropped)))

        if still_changed(victim) < still_changed(cause):
            return victim, f"after {cause.name} {where}, as by a macro that leaks or comes too late"
        return cause, f"for {victim.name} after it, {where}, as by a macro that leaks"

    def _changed(self, group: Group) -> dict[Source, str]:
        try:
            changed = changed_sources(self._trials, Step(group)) if len(group) > 1 else {}
        except NotPreprocessed as problem:
            return {_blamed(group, str(problem)): f"preprocessing fails ({problem})"}
        return {source: f"the text of {file} changes" for source, file in changed.items()}

    def _faults(
        self, group: Group, outcome: Outcome, plain: dict[Source, Symbols | None]
    ) -> dict[Source, str]:
        if not outcome.ok:
            problem = outcome.problem.replace(os.path.join(self._trials.project.root, ""), "")
            return {_blamed(group, outcome.diagnostics): f"in its group: {problem}"}
        members = [found for each in group if (found := plain.get(each))]
        if len(members) < len(group) or not (whole := symbols_of(outcome.output)):
            return {}
        self.compared.add(group)
        change = changed_symbol(members, whole)
        return {group[change[0]]: f"in its group, {change[1]}"} if change else {}


def _even_parts(sources: Sequence[Source], size: int) -> list[Group]:
    """Cuts the sources into runs. CMake keeps their order in a group, so no other is tried."""
    count = ceil(len(sources) / size)
    ends = [len(sources) * n // count for n in range(count + 1)] if count else []
    return [tuple(sources[a:b]) for a, b in pairwise(ends) if b - a > 1]


def _blamed(group: Group, diagnostics: str) -> Source:
    """Returns the source that was being read at the first error, or else the last."""
    head = re.split(r"\berror\b", diagnostics, maxsplit=1)[0]
    places = [
        (head.rfind(os.path.basename(s.compile.source) + ":"), n) for n, s in enumerate(group)
    ]
    return group[max(places)[1]]
