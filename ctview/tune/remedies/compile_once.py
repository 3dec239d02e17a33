"""The remedy `compile-once`: reuses one object file where several targets compile a source.

The target that still compiles the source is its owner. The other targets borrow the object.
"""

from __future__ import annotations

import filecmp
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from os.path import basename

from ctview.model.display import counted
from ctview.tune.checks.same_code import CodeVerifier, NotCompiled
from ctview.tune.compile_flags import search_options
from ctview.tune.containers import grouped_by
from ctview.tune.plan import Plan
from ctview.tune.project import CMAKE, Project, Source
from ctview.tune.real_build import RealBuild
from ctview.tune.remedies.remedy import Remedy
from ctview.tune.scope import Scope
from ctview.tune.trials import Stage, Trials

_CHECKED = "In an untuned build, each reused object file was identical to the one that it replaces."
_PRICE = "Building a target that reuses object files can also build the target that compiles them."
_LIBTOOL_PRICE = "No static library is built, so programs link the shared one."
_OBJECT_NAME = re.compile(r"[\w.+-]+", re.ASCII)  # that a generator expression can match
_LEAST_CMAKE = (3, 21)  # it can link another target's objects


def try_compile_once(
    trials: Trials, remedy: Remedy, scope: Scope, real: RealBuild | None, verifier: CodeVerifier
) -> None:
    """Looks for sources that the build compiles twice, and plans to compile them only once.

    With CMake, one target reuses the object file of another. With libtool, `--disable-static` is
    proposed. The findings are stored in `remedy`.
    """
    if static_copies := libtool_copies(trials.project):
        remedy.plan, remedy.price = Plan(borrowed=static_copies), _LIBTOOL_PRICE
        twice = counted(len(static_copies), "source")
        remedy.details = [
            f"libtool compiles {twice} again for static libraries, as well as for shared ones."
        ]
    elif trials.project.tool != CMAKE:
        remedy.details = ["Reusing object files needs CMake or libtool."]
    elif real and real.configuration.cmake_version < _LEAST_CMAKE:
        remedy.details = ["Reusing object files needs CMake 3.21."]
    elif real:
        remedy.plan = _Borrowing(trials, remedy, scope, real, verifier).plan()
        remedy.checked, remedy.price = _CHECKED, _PRICE
        remedy.details = described(remedy.plan) or ["No two targets can share an object file."]


def described(plan: Plan) -> list[str]:
    pairs = Counter((source.target, owner.target) for source, owner in plan.borrowed.items())
    return [
        f"{target} reuses {counted(count, 'object')} from {owner}."
        for (target, owner), count in pairs.items()
    ]


def libtool_copies(project: Project) -> dict[Source, Source]:
    """Pairs up the two compiles that libtool runs for each source of a library.

    Returns {compile for the static library: compile of the same file with -fPIC}.
    """
    by_output = {source.compile.output_path or "": source for source in project.sources}
    copies = {}
    for source in by_output.values():
        shared = by_output.get(source.compile.libtool_pic_path)
        if shared and shared.name == source.name:
            copies[source] = shared
    return copies


class _Borrowing:
    """Chooses which target compiles each shared object file, avoiding dependency cycles."""

    def __init__(
        self, trials: Trials, remedy: Remedy, scope: Scope, real: RealBuild, verifier: CodeVerifier
    ) -> None:
        self._trials, self._remedy, self._scope = trials, remedy, scope
        self._real, self._verifier, self._targets = real, verifier, real.configuration.targets
        self._needs = {name: set(target.needs) for name, target in self._targets.items()}
        self._names = Counter((s.target, basename(s.compile.path)) for s in trials.project.sources)

    def plan(self) -> Plan:
        place = {key: number for number, key in enumerate(self._real.configuration.sources)}
        known = (s for s in self._trials.project.sources if s.target in self._targets)
        by_target = grouped_by(known, lambda source: source.target)
        # A static library cannot borrow, and no target can borrow from one that depends on it.
        order = sorted(by_target, key=lambda t: (self._targets[t].is_linked, len(self._needs[t])))
        owners: dict[str, list[Source]] = {}  # by path
        borrowed: dict[Source, Source] = {}
        movable: set[Source] = set()
        for target in order:
            sources = sorted(by_target[target], key=lambda source: place.get(source.key, 0))
            twins = {}
            for source in sources if self._targets[target].is_linked else ():
                if owner := self._owner_of(source, owners.get(source.compile.path, ())):
                    twins[source] = owner
            taken, are_movable = self._taken(sources, twins)
            for source in taken:
                borrowed[source] = twins[source]
                self._add_dependency(target, twins[source].target)
            movable.update(taken if are_movable else ())
            for source in sources:
                if source not in borrowed:
                    owners.setdefault(source.compile.path, []).append(source)
        return Plan(borrowed=borrowed, movable=frozenset(movable))

    def _owner_of(self, source: Source, candidates: Sequence[Source]) -> Source | None:
        for owner in candidates:
            if not self._is_same_object(source, owner):
                continue
            why = self._scope.borrowing_obstacle(source) or self._scope.borrowing_obstacle(owner)
            name = basename(owner.compile.path)
            # a header added later could make the objects differ
            if search_options(source) != search_options(owner):
                why = f"{source.target} and {owner.target} have different include folders"
            elif source.target in self._needs[owner.target]:
                why = f"{owner.target}, which has the same object file, depends on {source.target}"
            elif self._names[owner.target, name] > 1 or not _OBJECT_NAME.fullmatch(name):
                why = (
                    f"CMake cannot select its object file by name from {owner.target}, so it "
                    "cannot be reused"
                )
            if not why:
                return owner
            self._remedy.left_out.append((source.name, why))
        return None

    def _is_same_object(self, source: Source, owner: Source) -> bool:
        first, second = self._real.plain_object(source), self._real.plain_object(owner)
        is_known = source.language and source.text and owner.text
        return bool(is_known and first and second and filecmp.cmp(first, second, shallow=False))

    def _taken(
        self, sources: Sequence[Source], twins: dict[Source, Source]
    ) -> tuple[list[Source], bool]:
        """Chooses which of a target's sources reuse an identical object file of another target.

        `twins` maps a source to its counterpart in another target, which gives the same object
        file.

        Reuse moves an object file to the end of the link. That is safe for two sets of sources:
        those that are already last, and those whose code does not depend on link order. The set
        with more compile time is chosen. Returns (the chosen sources, whether they are the
        order-independent set).
        """
        # One source stays, of the language that decides how the target is linked.
        linked_as = [source for source in sources if source.language == "c++"] or sources
        takeable = [source for source in sources if source in twins]
        if all(source in twins for source in linked_as):
            takeable.remove(linked_as[0])
        last: list[Source] = []
        for source in reversed(sources):
            if source not in takeable:
                break
            last.insert(0, source)
        stage = Stage(self._remedy.id, "checking shared object files")
        checked = self._trials.run_stage(stage, lambda s: self._is_movable(twins[s]), takeable)
        free = [source for source, is_movable in checked if is_movable]
        are_movable = sum(map(self._trials.cost, free)) >= sum(map(self._trials.cost, last))
        taken = free if are_movable else last
        for source in takeable:
            if source not in taken:
                why = (
                    "reusing another target's object file would move it in the link order; list "
                    f"it last in {source.target}"
                )
                self._remedy.left_out.append((source.name, why))
        return taken, are_movable

    def _is_movable(self, owner: Source) -> bool:
        with suppress(NotCompiled):
            unit = self._verifier.plain(owner)
            return not (unit.weak or unit.initializers or unit.side_effect or unit.sections)
        return False

    def _add_dependency(self, target: str, owner: str) -> None:
        added = {owner, *self._needs[owner]}
        for name, needs in self._needs.items():
            if name == target or target in needs:
                needs |= added
