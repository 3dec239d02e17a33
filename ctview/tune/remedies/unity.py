"""The remedy `unity`: groups sources into unity files, and leaves out those that conflict."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain, pairwise
from math import ceil

import psutil

from ctview.experiment.preprocess import NotPreprocessed
from ctview.model.display import counted, quantity
from ctview.tune.checks.preprocessed_diff import changed_sources
from ctview.tune.checks.same_code import CodeVerifier, NotCompiled
from ctview.tune.checks.unit_text import is_toolchain, words_in
from ctview.tune.containers import grouped_by
from ctview.tune.plan import Group, Step
from ctview.tune.project import Source, files_read_by
from ctview.tune.scope import Scope
from ctview.tune.trials import Stage, Trials

CHECKED = (
    "Each source compiles to the same unoptimized code in its unity file as alone, and no two "
    "sources come to share a static variable."
)
PRICE = (
    "A unity file needs more memory to compile. In a static library, a unity file is one object "
    "file, which a program links whole. So the program can grow, and can no longer override just "
    "one source of the group."
)
NO_BUDGET = "the budget ran out before its unity group was tried"
_LARGEST = 12  # sources in a group; more save little, and slow each rebuild
_REGROUPED_FROM = 16  # sources in a set; in a smaller one, what is left out stays out
_ATTEMPTS = 5
_SHARE_OF_MEMORY = 0.8


class Grouping:
    """Forms and verifies unity groups, the sets of sources that are compiled as one file.

    `left_out` maps each source that is in no group to the reason.
    """

    def __init__(self, trials: Trials, verifier: CodeVerifier) -> None:
        self._trials, self._verifier = trials, verifier
        self.left_out: dict[Source, str] = {}

    def candidates(self, sets: Sequence[Sequence[Source]], scope: Scope) -> list[Group]:
        """Divides each set of sources into candidate unity groups.

        Every source must preprocess to the same text in its group as it does alone. This check is
        cheap, and it avoids compiling groups that would fail verification.
        """
        trials, stage = self._trials, Stage("unity", "looking for macros and names that clash")
        size = max(2, min(_LARGEST, ceil(sum(map(len, sets)) / trials.runner.jobs)))
        sets = [[source for source in members if self._may_join(source, scope)] for members in sets]
        sets = [part for members in sets for part in _by_borrowers(members, scope)]
        first = [group for members in sets for group in _parts(members, size, scope.earlier_groups)]
        large = [members for members in sets if len(members) >= _REGROUPED_FROM]
        if trials.left < sum(map(trials.cost, chain.from_iterable(large))):
            large = []  # finding their static names takes about as long as compiling them
        names = dict(trials.run_stage(stage, self._private_names, chain.from_iterable(large)))
        first = [self._without_name_clashes(group, names) for group in first]
        groups = [group for _, group in trials.run_stage(stage, self._without_macro_clashes, first)]
        second = []
        for members in large:
            rest = [source for source in members if source in self.left_out]
            second += _packed(rest, names, size)
        for _, group in trials.run_stage(stage, self._without_macro_clashes, second):
            groups.append(group)
            for source in group if len(group) > 1 else ():
                del self.left_out[source]
        return [group for group in groups if len(group) > 1]

    def proven(self, group: Group, scope: Scope) -> list[Group]:
        """Compiles, verifies and times a unity group, and drops the sources that fail in it.

        A source fails if it no longer compiles, or if its code changes. Returns the groups that
        remain: none, one, or several if the group was split because it needed too much memory.
        """
        trials = self._trials
        room = _SHARE_OF_MEMORY * psutil.virtual_memory().total / trials.runner.jobs
        for _ in range(_ATTEMPTS):
            if len(group) < 2:
                return []
            if not trials.can_afford(0.3 * sum(map(trials.cost, group))):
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
                    cleared = map(self._without_macro_clashes, halves)
                    return [part for half in cleared for part in self.proven(half, scope)]
                else:
                    peak = quantity(outcome.peak, "bytes")
                    why = (
                        f"its unity file needs {peak} of memory, too much to run one on every core"
                    )
                    faults = dict.fromkeys(group, why)
            self.left_out |= faults
            rest = tuple(source for source in group if source not in faults)
            group = self._without_macro_clashes(rest)
        if len(group) > 1:
            self.left_out |= dict.fromkeys(group, "its unity group has too many conflicts")
        return []

    def _may_join(self, source: Source, scope: Scope) -> bool:
        if why := scope.unity_obstacle(source):
            self.left_out[source] = why
        return not why

    def _private_names(self, source: Source) -> set[str]:
        """Returns the names that have internal linkage in a source file, such as static functions.

        Names that also appear in the source's non-system headers are left out. Two sources that
        share a returned name are likely to conflict in a unity file.
        """
        with suppress(NotCompiled):  # the comparison reports that
            names = self._verifier.plain(source).private
            for file in files_read_by(source) - {source.text and source.text.source}:
                if not is_toolchain(file):
                    names = names - words_in(file)
            return names & words_in(source.compile.path)
        return set()

    def _without_name_clashes(self, group: Group, names: Mapping[Source, set[str]]) -> Group:
        kept: list[Source] = []
        for source in group:
            own = names.get(source, set())
            if rival := next((other for other in kept if own & names.get(other, set())), None):
                name = min(own & names[rival])
                self.left_out[source] = f"it and {rival.name} both define a file-local `{name}`"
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
        return {source: f"in a unity file, {why}" for source, why in faults.items()}

    def _without_macro_clashes(self, group: Group) -> Group:
        """Returns the unity group without the sources whose macros conflict with the others."""
        while len(group) > 1 and (fault := self._macro_clash(group)):
            self.left_out[fault[0]] = fault[1]
            group = tuple(source for source in group if source is not fault[0])
        return group

    def _macro_clash(self, group: Group) -> tuple[Source, str] | None:
        if not (changed := self._changed(group)):
            return None
        victim, where = next(iter(changed.items()))
        for cause in group[: group.index(victim)]:
            if victim in self._changed((cause, victim)):
                break
        else:
            return victim, f"in a unity file, {where}"

        def still_changed(dropped: Source) -> int:
            return len(self._changed(tuple(source for source in group if source is not dropped)))

        if still_changed(victim) < still_changed(cause):
            why = "because a macro leaks or is defined too late"
            return victim, f"after {cause.name} in a unity file, {where}, {why}"
        why = "probably through a leaked macro or pragma"
        return cause, f"when {victim.name} follows it in a unity file, {where}, {why}"

    def _changed(self, group: Group) -> dict[Source, str]:
        try:
            changed = changed_sources(self._trials, Step(group)) if len(group) > 1 else {}
        except NotPreprocessed as problem:
            return {group[-1]: f"preprocessing fails ({problem})"}
        return {source: f"{file} expands differently" for source, file in changed.items()}


def described(groups: Sequence[Group]) -> str:
    return f"{counted(sum(map(len, groups)), 'file')} in {counted(len(groups), 'group')}."


def _by_borrowers(sources: Sequence[Source], scope: Scope) -> list[list[Source]]:
    """Groups sources by which other targets reuse their object files.

    Only sources in the same group may share a unity file, since its object file is reused whole.
    """

    def targets(source: Source) -> frozenset[str]:
        return frozenset(borrower.target for borrower in scope.borrowers.get(source, ()))

    return list(grouped_by(sources, targets).values())


def _parts(sources: Sequence[Source], size: int, earlier: Sequence[Group]) -> list[Group]:
    """Divides sources into unity groups, keeping the `earlier` groups of a previous tune run."""
    kept = [tuple(source for source in sources if source in group) for group in earlier]
    kept = [group for group in kept if len(group) > 1]
    grouped = {source for group in kept for source in group}
    return [*kept, *_even_parts([source for source in sources if source not in grouped], size)]


def _packed(sources: Sequence[Source], names: Mapping[Source, set[str]], size: int) -> list[Group]:
    """Packs sources into unity groups of at most `size` sources each.

    `names` maps each source to its names with internal linkage. No two sources in a group share
    such a name.
    """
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
    """Cuts the sources into consecutive groups of similar size, at most `size` each.

    Keeping the sources in order keeps the order of their static initializers.
    """
    count = ceil(len(sources) / size)
    ends = [len(sources) * n // count for n in range(count + 1)] if count else []
    return [tuple(sources[a:b]) for a, b in pairwise(ends) if b - a > 1]
