"""Groups sources into unity files, and leaves out those that clash."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain, pairwise
from math import ceil

import psutil

from ctview.experiment.preprocess import NotPreprocessed
from ctview.model.display import counted, quantity
from ctview.tune.checks.company import changed_sources
from ctview.tune.checks.same_code import CodeVerifier, NotCompiled
from ctview.tune.checks.unit_text import is_toolchain, words_in
from ctview.tune.history import files_read_by
from ctview.tune.plan import Group, Step
from ctview.tune.project import Source
from ctview.tune.scope import Scope
from ctview.tune.trials import Stage, Trials

CHECKED = (
    "The compiler gives each source the same unoptimized code in its group as alone, and no "
    "private variable is shared."
)
PRICE = (
    "A group needs more memory. A program takes a static library's group whole, so it can grow, "
    "and can no longer replace one of its objects."
)
NO_BUDGET = "the budget ran out before its group was tried"
_LARGEST = 12  # sources in a group; more save little, and slow each rebuild
_REGROUPED_FROM = 16  # sources in a set; in a smaller one, what is left out stays out
_ATTEMPTS = 5
_SHARE_OF_MEMORY = 0.8


class Grouping:
    """Finds the groups. `left_out` says why each other source is in none."""

    def __init__(self, trials: Trials, verifier: CodeVerifier) -> None:
        self._trials, self._verifier = trials, verifier
        self.left_out: dict[Source, str] = {}

    def candidates(self, sets: Sequence[Sequence[Source]], scope: Scope) -> list[Group]:
        """Returns groups in which no source's preprocessed text changes. That saves compiles."""
        trials, stage = self._trials, Stage("unity", "looking for macros and names that clash")
        size = max(2, min(_LARGEST, ceil(sum(map(len, sets)) / trials.runner.jobs)))
        sets = [[source for source in members if self._may_join(source, scope)] for members in sets]
        sets = [part for members in sets for part in _by_borrowers(members, scope)]
        first = [group for members in sets for group in _parts(members, size, scope.earlier_groups)]
        large = [members for members in sets if len(members) >= _REGROUPED_FROM]
        if trials.left < sum(map(trials.cost, chain.from_iterable(large))):
            large = []  # reading their names takes about as long as compiling them
        names = dict(trials.each(stage, self._private_names, chain.from_iterable(large)))
        first = [self._without_namesakes(group, names) for group in first]
        groups = [group for _, group in trials.each(stage, self._cleared, first)]
        second = []
        for members in large:
            rest = [source for source in members if source in self.left_out]
            second += _packed(rest, names, size)
        for _, group in trials.each(stage, self._cleared, second):
            groups.append(group)
            for source in group if len(group) > 1 else ():
                del self.left_out[source]
        return [group for group in groups if len(group) > 1]

    def proven(self, group: Group, scope: Scope) -> list[Group]:
        """Verifies and times the group, less any source that it would change or break."""
        trials = self._trials
        room = _SHARE_OF_MEMORY * psutil.virtual_memory().total / trials.runner.jobs
        for _ in range(_ATTEMPTS):
            if len(group) < 2:
                return []
            if trials.left < 0.3 * sum(map(trials.cost, group)):
                self.left_out |= dict.fromkeys(group, NO_BUDGET)
                return []
            faults = self._link_faults(group, scope)
            faults = faults or self._in_group(self._verifier.changed(Step(group)))
            if not faults:
                outcome = trials.run(Step(group))
                outcome.discard()
                if not outcome.ok:
                    faults = self._in_group(self._verifier.blamed(group, outcome.diagnostics))
                elif outcome.peak <= room:
                    return [group]
                elif len(group) > 3:
                    halves = _even_parts(group, ceil(len(group) / 2))
                    return [
                        part for half in halves for part in self.proven(self._cleared(half), scope)
                    ]
                else:
                    peak = quantity(outcome.peak, "bytes")
                    faults = dict.fromkeys(group, f"its group took {peak}, too much for each core")
            self.left_out |= faults
            group = self._cleared(tuple(source for source in group if source not in faults))
        if len(group) > 1:
            self.left_out |= dict.fromkeys(group, "too many other sources of its group clashed")
        return []

    def _may_join(self, source: Source, scope: Scope) -> bool:
        if why := scope.unity_obstacle(source):
            self.left_out[source] = why
        return not why

    def _private_names(self, source: Source) -> set[str]:
        """Returns the static names that only the source itself spells. They predict clashes."""
        with suppress(NotCompiled):  # the comparison reports that
            names = self._verifier.plain(source).private
            for file in files_read_by(source) - {source.text and source.text.source}:
                if not is_toolchain(file):
                    names = {name for name in names if os.fsencode(name) not in words_in(file)}
            return {name for name in names if os.fsencode(name) in words_in(source.compile.path)}
        return set()

    def _without_namesakes(self, group: Group, names: Mapping[Source, set[str]]) -> Group:
        kept: list[Source] = []
        for source in group:
            own = names.get(source, set())
            if rival := next((other for other in kept if own & names.get(other, set())), None):
                name = min(own & names[rival])
                self.left_out[source] = f"it and {rival.name} each have a private `{name}`"
            else:
                kept.append(source)
        return tuple(kept)

    def _link_faults(self, group: Group, scope: Scope) -> dict[Source, str]:
        faults = {}
        for source in group:
            with suppress(NotCompiled):  # the comparison reports that
                if why := scope.link_obstacle(source, self._verifier.plain(source)):
                    faults[source] = why
        return faults

    @staticmethod
    def _in_group(faults: dict[Source, str]) -> dict[Source, str]:
        return {source: f"in its group, {why}" for source, why in faults.items()}

    def _cleared(self, group: Group) -> Group:
        """Returns the group less the sources whose macros would change others, or the reverse."""
        while len(group) > 1 and (fault := self._macro_clash(group)):
            self.left_out[fault[0]] = fault[1]
            group = tuple(source for source in group if source is not fault[0])
        return group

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
            return victim, f"after {cause.name}, {where}: a macro leaks, or is defined too late"
        return cause, f"when {victim.name} follows it, {where}, by a pragma or a macro that leaks"

    def _changed(self, group: Group) -> dict[Source, str]:
        try:
            changed = changed_sources(self._trials, Step(group)) if len(group) > 1 else {}
        except NotPreprocessed as problem:
            return {group[-1]: f"preprocessing fails ({problem})"}
        return {source: f"the text of {file} changes" for source, file in changed.items()}


def described(groups: Sequence[Group]) -> str:
    return f"{counted(sum(map(len, groups)), 'file')} in {counted(len(groups), 'group')}."


def _by_borrowers(sources: Sequence[Source], scope: Scope) -> list[list[Source]]:
    """Divides sources by the targets that take their objects, as those take a group whole."""
    parts: dict[frozenset[str], list[Source]] = {}
    for source in sources:
        targets = frozenset(borrower.target for borrower in scope.borrowers.get(source, ()))
        parts.setdefault(targets, []).append(source)
    return list(parts.values())


def _parts(sources: Sequence[Source], size: int, earlier: Sequence[Group]) -> list[Group]:
    """Keeps the groups of an earlier result, and makes new ones only of the other sources."""
    kept = [tuple(source for source in sources if source in group) for group in earlier]
    kept = [group for group in kept if len(group) > 1]
    grouped = {source for group in kept for source in group}
    return [*kept, *_even_parts([source for source in sources if source not in grouped], size)]


def _packed(sources: Sequence[Source], names: Mapping[Source, set[str]], size: int) -> list[Group]:
    """Puts each source into the first group that has room, and none of its private names."""
    groups: list[list[Source]] = []
    for source in sources:
        for group in groups:
            if len(group) < size and all(names[source].isdisjoint(names[mate]) for mate in group):
                group.append(source)
                break
        else:
            groups.append([source])
    return [tuple(group) for group in groups if len(group) > 1]


def _even_parts(sources: Sequence[Source], size: int) -> list[Group]:
    """Cuts the sources into runs, which keeps the order of their initializers."""
    count = ceil(len(sources) / size)
    ends = [len(sources) * n // count for n in range(count + 1)] if count else []
    return [tuple(sources[a:b]) for a, b in pairwise(ends) if b - a > 1]
