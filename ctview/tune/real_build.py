"""Gives CMake and the real build tool the last word on a plan."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ctview.experiment.redirect import writes_a_file
from ctview.experiment.runner import Outcome
from ctview.model.errors import CtviewError
from ctview.tune.checks.assembly import Unit
from ctview.tune.checks.linked import Input, LinkDifference, inputs_of, link_differences
from ctview.tune.checks.same_code import CodeVerifier, NotCompiled
from ctview.tune.checks.symbols import Symbols, symbols_in
from ctview.tune.compile_times import shared_times
from ctview.tune.plan import Plan
from ctview.tune.project import Project, Source
from ctview.tune.scratch_build import ScratchBuild, ScratchFailed
from ctview.tune.trials import Trials
from ctview.tune.writers.cmake import hook_with

_FOR_MODULES = re.compile(r"modmap|^-fmodules-ts$|^-fdeps-|^-xc\+\+$|^-x$|^c\+\+$")
_INCLUDED = re.compile(r'^#include "(.*)"$', re.MULTILINE)


@dataclass
class Rejection:
    """What must leave a plan, and why."""

    why: str
    from_groups: Sequence[Source] = ()
    from_headers: Sequence[Source] = ()
    linker: bool = False


class RealBuild:
    """Builds the project plainly, and then holds builds of plans against that."""

    def __init__(self, trials: Trials, verifier: CodeVerifier) -> None:
        """Raises CtviewError if the plain build cannot be made or read."""
        self._trials, self._verifier = trials, verifier
        self._scratch = ScratchBuild(trials)
        self.configuration = self._scratch.probe()
        self._users = {(s.target, s.compile.path): s for s in trials.project.sources}
        known = {source.target for source in trials.project.sources} & {*self.configuration.targets}
        # A recorded command may have built only some targets.
        is_partial = trials.project.command and known != self.configuration.targets.keys()
        self._targets = sorted(known) if is_partial else []
        self.plain = self._scratch.build(self._targets)
        self._plain_times = self._scratch.compile_times.take()
        self.changed_share = 1.0  # of the plain build's time, in the last tuned one
        self.project = self._scratch.project()
        self._built = {(s.target, s.compile.path): s for s in self.project.sources if _is_built(s)}
        self._links = {
            link.command.output: link.command
            for link in self.project.links
            if os.path.isfile(link.command.output or "")
        }
        self._inputs: dict[str | None, list[Input]] = {}
        self._symbols: dict[Input, Symbols] = {}
        self._sources: dict[Input, list[Source]] = {}

    @property
    def program_count(self) -> int:
        """How many programs and shared libraries are compared."""
        return len(self._links)

    def obstacles(self, source: Source) -> tuple[str, str]:
        """Returns why the source can get no unity group, and why no precompiled header."""
        key = source.target, source.compile.path
        if key not in self.configuration.sources:
            why = "it is generated, or is not named plainly among its target's sources"
        elif key not in self._built:
            why = "the build does not compile it by default"
        elif flags_of(source) != list(map(self._scratch.as_the_users, flags_of(self._built[key]))):
            why = "a new build folder with the same settings compiles it with other flags"
        else:
            unity, header = self.configuration.sources[key]
            return unity and f"the project sets {unity}", header and f"the project sets {header}"
        return why, why

    def is_archived(self, source: Source) -> bool:
        target = self.configuration.targets.get(source.target)
        return target is None or target.kind in ("STATIC_LIBRARY", "OBJECT_LIBRARY")

    def read_plain_links(self) -> None:
        """Notes what each plain link takes. Call it before the first tuned build."""
        by_name: dict[str, list[Source]] = {}
        for source in self._built.values():
            by_name.setdefault(os.path.basename(source.compile.output or ""), []).append(source)
        paths: set[str] = set()
        for output in self._links:
            self._inputs[output] = self._link(output)
            paths.update(taken.path for taken in self._inputs[output])
        paths.update(str(path) for path in Path(self._scratch.folder).rglob("*.a"))
        for path in paths:
            for member, symbols in symbols_in(path).items():
                namesakes = by_name.get(member or os.path.basename(path), [])
                exact = [source for source in namesakes if source.compile.output_path == path]
                self._symbols[Input(path, member)] = symbols
                self._sources[Input(path, member)] = exact or namesakes

    def linker_rejection(self, options: Sequence[str]) -> Rejection | None:
        """Links the plain objects with another linker, and compares."""
        for output in self._links:
            try:
                inputs = self._link(output, *options)
            except CtviewError as problem:
                return Rejection(str(problem), linker=True)
            for difference in self._differences(output, inputs):
                if any(word.startswith("-flto") for word in self._links[output].words):
                    return Rejection("with -flto the links cannot be compared", linker=True)
                return Rejection(f"in {_name(output)}, {difference.text}", linker=True)
        return None

    def try_plan(self, plan: Plan) -> tuple[Outcome | None, list[Rejection]]:
        """Builds the plan from clean. Returns that build, and all that must leave the plan."""
        self._scratch.clean()
        self._scratch.configure(hook_with(self._trials.project, plan, self.configuration))
        tuned = self._scratch.project()
        if rejections := list(self._ignored(plan, tuned)):
            return None, rejections
        try:
            outcome = self._build_without_drift()
        except ScratchFailed as failure:
            return None, [self._cause_of(failure, plan, tuned)]
        return outcome, list(self._changed_links(plan, tuned))

    def test(self, line: str) -> Outcome:
        """Runs a shell line in the build as it is now."""
        return self._scratch.test(line)

    def _build_without_drift(self) -> Outcome:
        """Builds, and gives the times for a machine as fast as during the plain build."""
        self._scratch.compile_times.take()
        outcome = self._scratch.build(self._targets)
        tuned_times = self._scratch.compile_times.take()
        self.changed_share = 1.0
        if not (shared := shared_times(self._plain_times, tuned_times, self.plain.cpu)):
            return outcome
        before, after = shared
        self.changed_share = max(0.0, 1 - before / self.plain.cpu)
        return replace(
            outcome, cpu=outcome.cpu * before / after, wall=outcome.wall * before / after
        )

    def _ignored(self, plan: Plan, tuned: Project) -> Iterator[Rejection]:
        """Yields the parts of the plan that CMake does not generate as they were verified."""
        compiles = {(s.target, tuple(_members(s))): s for s in tuned.sources}
        for step in plan.steps([s for s in self._trials.sources if self._plain_of(s)]):
            first = step.sources[0]
            found = compiles.get((first.target, tuple(s.compile.path for s in step.sources)))
            plain = self._plain_of(first)
            if found is None or plain is None:
                yield Rejection("CMake does not make its group", from_groups=step.sources)
            elif not set(flags_of(plain)) <= set(flags_of(found)):
                others = [source for source in plan.pch if source.name == first.name]
                yield Rejection("CMake would change its flags", step.sources, others or [*plan.pch])
            elif step.pch and not any("cmake_pch" in word for word in flags_of(found)):
                yield Rejection("CMake does not give it the header", from_headers=step.sources)

    def _cause_of(self, failure: ScratchFailed, plan: Plan, tuned: Project) -> Rejection:
        """Blames the groups that the errors name, or else the whole plan."""
        errors = [line for line in failure.log.splitlines() if not line.startswith("[")]
        for source in tuned.sources:
            name, members = os.path.basename(source.compile.path), _members(source)
            if len(members) > 1 and any(
                f"({name}" in line or f"{name}:" in line for line in errors
            ):
                blamed = [self._users[source.target, path] for path in members]
                return Rejection(str(failure), from_groups=blamed)
        if plan.pch:
            return Rejection(str(failure), from_headers=[*plan.pch])
        return Rejection(str(failure), [s for group in plan.groups for s in group], linker=True)

    def _changed_links(self, plan: Plan, tuned: Project) -> Iterator[Rejection]:
        groups = {}
        for source in tuned.sources:
            if len(members := _members(source)) > 1:
                plain = [self._built[source.target, path].compile.output_path for path in members]
                groups[os.path.basename(source.compile.output or "")] = plain
        grouped = {source for group in plan.groups for source in group}
        commands = {link.command.output: link.command for link in tuned.links}
        for output in self._links if groups else ():
            inputs, cpu = inputs_of(self._trials.runner, commands[output])
            self._trials.count_as_verifying(cpu)
            inputs = [plain for taken in inputs for plain in _as_plain(taken, groups)]
            for difference in self._differences(output, inputs):
                blamed = self._users_of(difference.inputs) & grouped
                if not blamed:  # some group has moved it, by needing it earlier or at all
                    blamed = self._users_of([taken for taken in inputs if taken.member]) & grouped
                why = f"in {_name(output)}, {difference.text}"
                yield Rejection(why, from_groups=list(blamed or grouped))
                if len(blamed or grouped) > 2:
                    break

    def _differences(self, output: str | None, inputs: list[Input]) -> Iterator[LinkDifference]:
        for taken in inputs:
            if taken not in self._symbols:
                self._symbols[taken] = symbols_in(taken.path).get(taken.member, Symbols())
        return link_differences(self._inputs[output], inputs, self._symbols, self._unit_of)

    def _link(self, output: str | None, *more: str) -> list[Input]:
        inputs, cpu = inputs_of(self._trials.runner, self._links[output], *more)
        self._trials.count_as_verifying(cpu)
        return inputs

    def _unit_of(self, taken: Input) -> Unit | None:
        """Of namesakes in several archives, it returns the one that could do the most harm."""
        with suppress(NotCompiled):
            units = [self._verifier.plain(source) for source in self._users_of([taken])]
            return max(units, key=_risk, default=None)
        return None

    def _users_of(self, inputs: Sequence[Input]) -> set[Source]:
        """Returns the sources of the user's build from which these objects may come."""
        found = set()
        for taken in inputs:
            for source in self._sources.get(taken, ()):
                found.add(self._users.get((source.target, source.compile.path), source))
        return found

    def _plain_of(self, source: Source) -> Source | None:
        return self._built.get((source.target, source.compile.path))


def without(plan: Plan, rejection: Rejection) -> Plan:
    """Returns the plan less what is rejected. A group that loses a member is not verified yet."""
    alone, headless = set(rejection.from_groups), set(rejection.from_headers)
    groups = [tuple(s for s in group if s not in alone) for group in plan.groups]
    return replace(
        plan,
        groups=[group for group in groups if len(group) > 1],
        pch={source: header for source, header in plan.pch.items() if source not in headless},
        link_options=() if rejection.linker else plan.link_options,
    )


def _as_plain(taken: Input, groups: dict[str, list[str | None]]) -> list[Input]:
    """Returns the plain objects that stand for an object of the tuned build."""
    paths = groups.get(taken.member or os.path.basename(taken.path))
    if paths is None:
        return [taken]
    if taken.member:
        return [Input(taken.path, os.path.basename(path or "")) for path in paths]
    return [Input(path or "") for path in paths]


def _members(source: Source) -> list[str]:
    """Returns the paths that a unity file of ctview.cmake includes, or else the source's own."""
    path = Path(source.compile.path)
    if path.parent.name != "ctview-unity":
        return [str(path)]
    return list(map(os.path.normpath, _INCLUDED.findall(os.fsdecode(path.read_bytes()))))


def flags_of(source: Source) -> list[str]:
    """Returns the words that decide the code, without those for output files or module scans."""
    options = source.compile.without(writes_a_file).options
    return [word for option in options for word in option.words if not _FOR_MODULES.search(word)]


def _is_built(source: Source) -> bool:
    return os.path.isfile(source.compile.output_path or "")


def _name(output: str | None) -> str:
    return os.path.basename(output or "")


def _risk(unit: Unit) -> tuple[bool, bool]:
    return bool(unit.side_effect or unit.sections), bool(unit.initializers)
