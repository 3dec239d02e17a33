"""Gives CMake and the real build tool the last word on a plan."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ctview.experiment.runner import Outcome
from ctview.model.errors import CtviewError
from ctview.tune.checks.assembly import Unit
from ctview.tune.checks.linked import Input, LinkDifference, inputs_of, link_differences
from ctview.tune.checks.same_code import CodeVerifier, NotCompiled
from ctview.tune.checks.symbols import Symbols, symbols_in
from ctview.tune.compile_times import shared_times, times_by_output
from ctview.tune.configuration import Obstacles
from ctview.tune.plan import Plan
from ctview.tune.project import Link, Project, Source
from ctview.tune.scratch_build import ScratchBuild, ScratchFailed
from ctview.tune.stand_ins import BUILDER, code_flags, flag_copies, flags_of, name_of
from ctview.tune.trials import Trials
from ctview.tune.writers.cmake import result_files

_SHORTEST_COMPILE = 0.005  # seconds; the times come in ticks of 0.01
_HEADER_REFUSED = re.compile(r".*cmake_pch.*\[-W(?:error=)?invalid-pch\]")
_FOR_THE_HEADER = re.compile(r"cmake_pch|-fpch-|^-Xclang -(?:emit-pch|include|include-pch)$")
_INCLUDED = re.compile(r'^#include "(.*)"$', re.MULTILINE)


@dataclass
class Rejection:
    """What must leave a plan, and why."""

    why: str
    from_groups: Sequence[Source] = ()
    from_headers: Sequence[Source] = ()
    linker: bool = False
    from_borrowed: Sequence[Source] = ()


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
        self._configured = {str(path) for path in Path(self._scratch.folder).rglob("*")}
        self.plain = self._scratch.build(self._targets)
        self._plain_times = self._scratch.compile_times.take()
        self.changed_share = 1.0  # of the plain build's time, in the last tuned one
        self.project = self._scratch.project()
        self.configuration.copies = flag_copies(self.project)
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

    def obstacles(self, source: Source) -> Obstacles:
        """Returns, for each remedy, why the source cannot get it."""
        key = source.target, source.compile.path
        if key not in self.configuration.sources:
            why = "it is generated, or is not named plainly among its target's sources"
        elif key not in self._built:
            why = "the build does not compile it by default"
        elif flags_of(source) != list(map(self._scratch.as_the_users, flags_of(self._built[key]))):
            why = "a new build folder with the same settings compiles it with other flags"
        else:
            settings = self.configuration.sources[key]
            return Obstacles(*(name and f"the project sets {name}" for name in settings))
        return Obstacles(why, why, why)

    def is_archived(self, source: Source) -> bool:
        target = self.configuration.targets.get(source.target)
        return target is None or target.kind in ("STATIC_LIBRARY", "OBJECT_LIBRARY")

    def plain_object(self, source: Source) -> str | None:
        """Returns the path of the source's object, until the first tuned build."""
        built = self._plain_of(source)
        return built.compile.output_path if built else None

    def is_made_by_the_build(self, path: str) -> bool:
        """Says whether a file of the user's build folder is missing right after configuring."""
        folder = os.path.join(os.path.realpath(self._trials.project.folder), "")
        if self._trials.project.owns(path) or not path.startswith(folder):
            return False
        return os.path.join(self._scratch.folder, path.removeprefix(folder)) not in self._configured

    def note_costs(self) -> None:
        """Gives each source the time of its compile, and drops targets that are not built."""
        project, times = self._trials.project, times_by_output(self._plain_times)
        targets = {target for target, _ in self._built}
        project.sources = [s for s in project.sources if s.target in targets] or project.sources
        costs = {}
        for source in project.sources:
            built = self._plain_of(source)
            if built and built.compile.output in times:
                costs[source] = max(times[built.compile.output], _SHORTEST_COMPILE)
        if len(costs) == len(project.sources):
            for source, seconds in costs.items():
                source.recorded_cpu = seconds

    def read_plain_links(self) -> None:
        """Times each plain link, and notes what it takes. Call it before the first tuned build."""
        by_name: dict[str, list[Source]] = {}
        for source in self._built.values():
            by_name.setdefault(os.path.basename(source.compile.output or ""), []).append(source)
        paths: set[str] = set()
        timed = []
        for output, command in self._links.items():
            self._inputs[output], cpu = inputs_of(self._trials.runner, command)
            timed.append(Link(command, cpu))
            paths.update(taken.path for taken in self._inputs[output])
        self._trials.project.links = timed  # the user's folder may not have their inputs
        paths.update(str(path) for path in Path(self._scratch.folder).rglob("*.a"))
        for path in paths:
            for member, symbols in symbols_in(path).items():
                namesakes = by_name.get(member or os.path.basename(path), [])
                exact = [source for source in namesakes if source.compile.output_path == path]
                self._symbols[Input(path, member)] = symbols
                self._sources[Input(path, member)] = exact or namesakes

    def linker_objection(self, option: str) -> str:
        """Links the plain objects with another linker, and returns the first difference."""
        for output in self._links:
            try:
                inputs = self._link(output, option)
            except CtviewError as problem:
                return str(problem)
            for difference in self._differences(output, inputs):
                if any(word.startswith("-flto") for word in self._links[output].words):
                    return "with -flto the links cannot be compared"
                return f"in {_name(output)}, {difference.text}"
        return ""

    def try_plan(self, plan: Plan) -> tuple[Outcome | None, list[Rejection]]:
        """Builds the plan from clean. Returns that build, and all that must leave the plan."""
        self._scratch.clean()
        self._scratch.configure(result_files(self._trials.project, plan, self.configuration))
        tuned = self._scratch.project()
        if rejections := list(self._ignored(plan, tuned)):
            return None, rejections
        try:
            outcome = self._build_without_drift()
        except ScratchFailed as failure:
            return None, [self._cause_of(failure, plan, tuned)]
        if refusal := _HEADER_REFUSED.search(outcome.diagnostics):
            why = f"the compiler refuses the header: {refusal[0].rpartition('.gch: ')[2]}"
            return None, [Rejection(why, from_headers=_header_users(plan, refusal[0]))]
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
        for source in plan.borrowed:
            if (source.target, (source.compile.path,)) in compiles:
                yield Rejection("CMake still compiles it", from_borrowed=[source])
        yield from self._other_header_flags(plan, tuned)
        for step in plan.steps([s for s in self._trials.sources if self._plain_of(s)]):
            first = step.sources[0]
            found = compiles.get((first.target, tuple(s.compile.path for s in step.sources)))
            plain = self._plain_of(first)
            if found is None or plain is None:
                yield Rejection("CMake does not make its group", from_groups=step.sources)
            elif _has_other_flags(found, plain, step.options):
                others = [source for source in plan.pch if source.name == first.name]
                yield Rejection("CMake would change its flags", step.sources, others or [*plan.pch])
            elif step.pch and not any("cmake_pch" in word for word in flags_of(found)):
                yield Rejection("CMake does not give it the header", from_headers=step.sources)

    def _other_header_flags(self, plan: Plan, tuned: Project) -> Iterator[Rejection]:
        """Yields each shared header that would be built with other flags than were verified."""
        builders = {
            source.target.rpartition("-")[2]: source
            for source in tuned.sources
            if source.target.startswith(BUILDER) and source.compile.is_precompiling
        }
        for number, header in enumerate(dict.fromkeys(plan.pch.values()), 1):
            if builder := builders.get(str(number)):
                found = {self._scratch.as_the_users(flag) for flag in code_flags(builder)}
                found = {flag for flag in found if not _FOR_THE_HEADER.search(flag)}
                if other := found ^ code_flags(header.model):
                    users = [source for source, used in plan.pch.items() if used is header]
                    why = f"CMake would build the header with another {name_of(min(other))}"
                    yield Rejection(why, from_headers=users)

    def _cause_of(self, failure: ScratchFailed, plan: Plan, tuned: Project) -> Rejection:
        """Blames the groups that the errors name, or else the whole plan."""
        errors = [line for line in failure.log.splitlines() if not line.startswith("[")]
        for source in tuned.sources:
            name, members = os.path.basename(source.compile.path), _members(source)
            if len(members) > 1 and any(
                f"({name}" in line or f"{name}:" in line for line in errors
            ):
                blamed = [self._users[source.target, path] for path in members]
                if header := plan.pch.get(blamed[0]):  # a trial has compiled it without
                    users = [user for user, used in plan.pch.items() if used is header]
                    return Rejection(str(failure), from_headers=users)
                return Rejection(str(failure), from_groups=blamed)
        if plan.borrowed and "cmake_pch" not in failure.log:
            return Rejection(str(failure), from_borrowed=[*plan.borrowed])
        if plan.pch:
            return Rejection(str(failure), from_headers=_header_users(plan, failure.log))
        return Rejection(str(failure), [s for group in plan.groups for s in group], linker=True)

    def _changed_links(self, plan: Plan, tuned: Project) -> Iterator[Rejection]:
        groups = {}
        for source in tuned.sources:
            if len(members := _members(source)) > 1:
                plain = [self._built[source.target, path].compile.output_path for path in members]
                groups[os.path.basename(source.compile.output or "")] = plain
        grouped = {source for group in plan.groups for source in group}
        commands = {link.command.output: link.command for link in tuned.links}
        for output in self._links if groups or plan.borrowed else ():
            inputs, cpu = inputs_of(self._trials.runner, commands[output])
            self._trials.count_as_verifying(cpu)
            inputs = [plain for taken in inputs for plain in _as_plain(taken, groups)]
            own = self._objects_replaced(plan, output)
            inputs = [own.get(taken, taken) for taken in inputs]
            for difference in self._differences(output, inputs):
                why = f"in {_name(output)}, {difference.text}"
                if borrowers := self._users_of(difference.inputs) & plan.borrowed.keys():
                    yield Rejection(why, from_borrowed=list(borrowers))
                    break
                blamed = self._users_of(difference.inputs) & grouped
                if not blamed:  # some group has moved it, by needing it earlier or at all
                    blamed = self._users_of([taken for taken in inputs if taken.member]) & grouped
                borrowers = set() if grouped else {*plan.borrowed}
                yield Rejection(why, list(blamed or grouped), from_borrowed=list(borrowers))
                if len(blamed or grouped) > 2:
                    break

    def _objects_replaced(self, plan: Plan, output: str | None) -> dict[Input, Input]:
        """Returns, for each object that a link borrows, the one of its own that it took before."""
        taken, replaced = set(self._inputs[output]), {}
        for source, owner in plan.borrowed.items():
            if (own := Input(self.plain_object(source) or "")) in taken:
                replaced[Input(self.plain_object(owner) or "")] = own
        return replaced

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
        plan.without_borrowing(set(rejection.from_borrowed)),
        groups=[group for group in groups if len(group) > 1],
        pch={source: header for source, header in plan.pch.items() if source not in headless},
        link_options=() if rejection.linker else plan.link_options,
    )


def _has_other_flags(tuned: Source, plain: Source, options: Sequence[str]) -> bool:
    """Says whether a compile lacks a flag, or has one that is not the plan's or a header's."""
    expected = code_flags(replace(plain, compile=plain.compile.plus(*options)))
    added = [flag for flag in code_flags(tuned) - expected if not _FOR_THE_HEADER.search(flag)]
    return bool(added) or not set(flags_of(plain)) <= set(flags_of(tuned))


def _header_users(plan: Plan, log: str) -> list[Source]:
    """Returns the users of a header in the targets whose failure the log names, or else all."""
    failures = "\n".join(re.findall(r"^(?:FAILED: |.*\*\*\* \[).*", log, re.MULTILINE))
    named = [source for source in plan.pch if f"/{source.target}.dir/" in failures]
    return named or [*plan.pch]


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


def _is_built(source: Source) -> bool:
    return os.path.isfile(source.compile.output_path or "")


def _name(output: str | None) -> str:
    return os.path.basename(output or "")


def _risk(unit: Unit) -> tuple[bool, bool]:
    return bool(unit.side_effect or unit.sections), bool(unit.initializers)
