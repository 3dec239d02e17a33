"""Verifies a tuning plan with full CMake builds in a scratch folder, untuned and then tuned."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ctview.experiment.runner import Outcome
from ctview.live.build.commands import Command
from ctview.model.errors import CtviewError
from ctview.tune.checks.assembly import Unit
from ctview.tune.checks.linked import Input, LinkDifference, inputs_of, link_differences
from ctview.tune.checks.same_code import CodeVerifier, NotCompiled
from ctview.tune.checks.symbols import Symbols, symbols_in
from ctview.tune.compile_flags import BUILDER, code_flags, flag_copies, flags_of, option_name
from ctview.tune.configuration import Obstacles
from ctview.tune.containers import grouped_by
from ctview.tune.plan import Plan, PrecompiledHeader
from ctview.tune.project import Link, Project, Source
from ctview.tune.scratch_build import ScratchBuild, ScratchFailed, shared_times, times_by_output
from ctview.tune.trials import Trials
from ctview.tune.writers.cmake import result_files

_SHORTEST_COMPILE = 0.005  # seconds; the times come in ticks of 0.01
_HEADER_REFUSED = re.compile(r".*cmake_pch.*\[-W(?:error=)?invalid-pch\]")
_FOR_THE_HEADER = re.compile(r"cmake_pch|-fpch-|^-Xclang -(?:emit-pch|include|include-pch)$")
_INCLUDED = re.compile(r'^#include "(.*)"$', re.MULTILINE)


@dataclass
class Rejection:
    """The sources whose tuning failed verification and must be undone, with the reason."""

    why: str
    from_groups: Sequence[Source] = ()  # these must leave their unity groups
    from_headers: Sequence[Source] = ()  # these must lose their precompiled header
    linker: bool = False  # whether the change of linker must be dropped
    from_borrowed: Sequence[Source] = ()  # these must stop reusing another target's object


class RealBuild:
    """Builds the untuned CMake project as a baseline, and compares tuned builds with it."""

    def __init__(self, trials: Trials, verifier: CodeVerifier) -> None:
        """Configures and builds the untuned project. Raises CtviewError if that fails."""
        self._trials, self._verifier = trials, verifier
        self._scratch = ScratchBuild(trials)
        self.configuration = self._scratch.probe()
        self._user_sources = {source.key: source for source in trials.project.sources}
        targets = self.configuration.targets.keys() & {target for target, _ in self._user_sources}
        # A recorded command may have built only some targets.
        is_partial = trials.project.command and targets != self.configuration.targets.keys()
        self._targets = sorted(targets) if is_partial else []
        self._configured = {str(path) for path in Path(self._scratch.folder).rglob("*")}
        self.plain = self._scratch.build(self._targets)
        self._plain_times = self._scratch.compile_times.take()
        # the fraction of the baseline's time that the last plan changed
        self.changed_share = 1.0
        self.project = self._scratch.project()
        self.configuration.copies = flag_copies(self.project)
        self._built = {source.key: source for source in self.project.sources if _is_built(source)}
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
        """The number of programs and shared libraries whose links are compared."""
        return len(self._links)

    def obstacles(self, source: Source) -> Obstacles:
        """Returns, for each kind of tuning, the reason why the source cannot get it.

        The kinds are a unity build, a precompiled header, and reuse of another target's object
        file. The reason is "" for a kind that the source can get.
        """
        built, with_user_paths = self._plain_of(source), self._scratch.with_user_paths
        if source.key not in self.configuration.sources:
            why = "it is generated, or is not listed directly in its target's SOURCES"
        elif built is None:
            why = "the build does not compile it by default"
        elif flags_of(source) != list(map(with_user_paths, flags_of(built))):
            why = "a new build folder with the same settings compiles it with different flags"
        else:
            settings = self.configuration.sources[source.key]
            return Obstacles(*(name and f"the project sets {name}" for name in settings))
        return Obstacles(why, why, why)

    def is_archived(self, source: Source) -> bool:
        target = self.configuration.targets.get(source.target)
        return target is None or target.kind in ("STATIC_LIBRARY", "OBJECT_LIBRARY")

    def plain_object(self, source: Source) -> str | None:
        """Returns the path of the source's object file in the untuned scratch build, or None.

        The file is valid only until the first tuned build, which uses the same folder.
        """
        built = self._plain_of(source)
        return built.compile.output_path if built else None

    def is_made_by_the_build(self, path: str) -> bool:
        """Returns whether a file in the user's build folder is generated by the build step.

        Such a file does not exist yet when CMake has only configured the project.
        """
        folder = os.path.join(os.path.realpath(self._trials.project.folder), "")
        if self._trials.project.owns(path) or not path.startswith(folder):
            return False
        return os.path.join(self._scratch.folder, path.removeprefix(folder)) not in self._configured

    def record_compile_times(self) -> None:
        """Stores each source's compile time from the baseline build in its `recorded_cpu`.

        Sources of targets that the build did not compile are removed from the project.
        """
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
        """Times each untuned link, and records the object files and symbols that go into it.

        Call this before the first tuned build, which overwrites the object files.
        """
        by_name = grouped_by(self._built.values(), lambda source: _name(source.compile.output))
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
        """Checks whether another linker would change what goes into the programs.

        It relinks the untuned object files with `option`, such as `-fuse-ld=lld`. Returns a
        description of the first difference or error, or "" if there is none.
        """
        for output in self._links:
            try:
                inputs = self._link(self._links[output], option)
            except CtviewError as problem:
                return str(problem)
            for difference in self._differences(output, inputs):
                if any(word.startswith("-flto") for word in self._links[output].words):
                    return (
                        "with -flto, ctview cannot verify that another linker links the same code"
                    )
                return f"in {_name(output)}, {difference.text}"
        return ""

    def try_plan(self, plan: Plan) -> tuple[Outcome | None, list[Rejection]]:
        """Makes a clean build with the tuning plan applied, and compares it with the untuned build.

        Returns a pair: the build's outcome (None if it could not be built as planned), and a list
        of the parts of the plan that must be dropped.
        """
        self._scratch.clean()
        self._scratch.configure(result_files(self._trials.project, plan, self.configuration))
        tuned = self._scratch.project()
        if rejections := list(self._not_as_planned(plan, tuned)):
            return None, rejections
        try:
            outcome = self._build_without_drift()
        except ScratchFailed as failure:
            return None, [self._cause_of(failure, plan, tuned)]
        if refusal := _HEADER_REFUSED.search(outcome.diagnostics):
            why = "the compiler rejects the precompiled header: " + refusal[0].split(".gch: ")[-1]
            return None, [Rejection(why, from_headers=_failed_header_users(plan, refusal[0]))]
        return outcome, list(self._changed_links(plan, tuned))

    def test(self, line: str) -> Outcome:
        """Runs the user's `--test` shell command in the scratch build folder."""
        return self._scratch.test(line)

    def _build_without_drift(self) -> Outcome:
        """Runs the tuned build, and corrects its times for changes in the machine's speed.

        Some compile commands are the same in the untuned and the tuned build. The ratio of their
        times in the two builds is the correction factor.
        """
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

    def _not_as_planned(self, plan: Plan, tuned: Project) -> Iterator[Rejection]:
        """Yields the parts of the plan to drop because CMake does not apply them as planned.

        `tuned` has the compile commands that CMake generated. They must use the same unity files,
        precompiled headers and flags as the compiles that ctview verified.
        """
        compiles = {(s.target, tuple(_members(s))): s for s in tuned.sources}
        for source in plan.borrowed:
            if (source.target, (source.compile.path,)) in compiles:
                yield Rejection(
                    "CMake still compiles it, and does not reuse the object file",
                    from_borrowed=[source],
                )
        yield from self._other_header_flags(plan, tuned)
        for step in plan.steps([s for s in self._trials.sources if self._plain_of(s)]):
            first = step.sources[0]
            generated = compiles.get((first.target, tuple(s.compile.path for s in step.sources)))
            plain = self._plain_of(first)
            if generated is None or plain is None:
                yield Rejection("CMake does not generate its unity file", from_groups=step.sources)
            elif _has_other_flags(generated, plain, step.options):
                others = [source for source in plan.pch if source.name == first.name]
                yield Rejection("CMake would change its flags", step.sources, others or [*plan.pch])
            elif step.pch and not any("cmake_pch" in word for word in flags_of(generated)):
                why = "CMake does not give it the precompiled header"
                yield Rejection(why, from_headers=step.sources)

    def _other_header_flags(self, plan: Plan, tuned: Project) -> Iterator[Rejection]:
        """Checks that CMake would build each precompiled header with the flags that were verified.

        Yields a `Rejection` for each header whose flags differ. The `Rejection` says to drop that
        header from the tuning plan.
        """
        builders = {
            source.target.rpartition("-")[2]: source
            for source in tuned.sources
            if source.target.startswith(BUILDER) and source.compile.is_precompiling
        }
        for number, header in enumerate(dict.fromkeys(plan.pch.values()), 1):
            if builder := builders.get(str(number)):
                flags = {self._scratch.with_user_paths(flag) for flag in code_flags(builder)}
                flags = {flag for flag in flags if not _FOR_THE_HEADER.search(flag)}
                if differing := flags ^ code_flags(header.model):
                    option = option_name(min(differing))
                    why = f"CMake would precompile the header with a different {option} option"
                    yield Rejection(why, from_headers=_users_of_header(plan, header))

    def _cause_of(self, failure: ScratchFailed, plan: Plan, tuned: Project) -> Rejection:
        """Returns the part of the tuning plan to drop after the tuned build has failed.

        If the errors name a unity file that uses a precompiled header, that header is dropped. If
        they name a unity file without one, that unity group is dropped. If they name no unity file,
        one whole kind of tuning is dropped, such as all reuse of object files.
        """
        errors = [line for line in failure.log.splitlines() if not line.startswith("[")]
        for source in tuned.sources:
            name, members = os.path.basename(source.compile.path), _members(source)
            is_named = any(f"({name}" in line or f"{name}:" in line for line in errors)
            if len(members) > 1 and is_named:
                blamed = [self._user_sources[source.target, path] for path in members]
                if header := plan.pch.get(blamed[0]):  # the group compiled in a trial without it
                    return Rejection(str(failure), from_headers=_users_of_header(plan, header))
                return Rejection(str(failure), from_groups=blamed)
        if plan.borrowed and "cmake_pch" not in failure.log:
            return Rejection(str(failure), from_borrowed=[*plan.borrowed])
        if plan.pch:
            return Rejection(str(failure), from_headers=_failed_header_users(plan, failure.log))
        return Rejection(str(failure), plan.grouped, linker=True)

    def _changed_links(self, plan: Plan, tuned: Project) -> Iterator[Rejection]:
        groups = {}
        for source in tuned.sources:
            if len(members := _members(source)) > 1:
                plain = [self._built[source.target, path].compile.output_path for path in members]
                groups[_name(source.compile.output)] = plain
        grouped = set(plan.grouped)
        commands = {link.command.output: link.command for link in tuned.links}
        for output in self._links if groups or plan.borrowed else ():
            inputs = self._link(commands[output])
            inputs = [plain for taken in inputs for plain in _as_plain(taken, groups)]
            own = self._objects_replaced(plan, output)
            inputs = [own.get(taken, taken) for taken in inputs]
            for difference in self._differences(output, inputs):
                why = f"in {_name(output)}, {difference.text}"
                if borrowers := self._sources_of(difference.inputs) & plan.borrowed.keys():
                    yield Rejection(why, from_borrowed=list(borrowers))
                    break
                blamed = self._sources_of(difference.inputs) & grouped
                # a unity group changed which archive members are linked, or their order
                if not blamed:
                    blamed = self._sources_of([taken for taken in inputs if taken.member]) & grouped
                borrowers = set() if grouped else {*plan.borrowed}
                yield Rejection(why, list(blamed or grouped), from_borrowed=list(borrowers))
                if len(blamed or grouped) > 2:
                    break

    def _objects_replaced(self, plan: Plan, output: str | None) -> dict[Input, Input]:
        """Returns {reused object file: the object file that it replaces} for the link of `output`.

        In the untuned build, each target links its own object file of a shared source. In the tuned
        build, one target reuses the identical object file of another target.
        """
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

    def _link(self, command: Command, *more: str) -> list[Input]:
        inputs, cpu = inputs_of(self._trials.runner, command, *more)
        self._trials.count_as_verifying(cpu)
        return inputs

    def _unit_of(self, taken: Input) -> Unit | None:
        """Returns the definitions and initializers of the object file `taken`, or None if unknown.

        Several archive members can have the same name. The result then describes the member that is
        most likely to change a program.
        """
        with suppress(NotCompiled):
            units = [self._verifier.plain(source) for source in self._sources_of([taken])]
            return max(units, key=_risk, default=None)
        return None

    def _sources_of(self, inputs: Sequence[Input]) -> set[Source]:
        """Returns the sources from which the given object files may have been compiled."""
        built = (source for taken in inputs for source in self._sources.get(taken, ()))
        return {self._user_sources.get(source.key, source) for source in built}

    def _plain_of(self, source: Source) -> Source | None:
        return self._built.get(source.key)


def _users_of_header(plan: Plan, header: PrecompiledHeader) -> list[Source]:
    return [source for source, used in plan.pch.items() if used is header]


def _has_other_flags(tuned: Source, plain: Source, options: Sequence[str]) -> bool:
    """Returns whether a tuned compile command differs unexpectedly from the untuned one.

    It may add only the plan's `options`, warning options and options for a precompiled header.
    """
    expected = code_flags(replace(plain, compile=plain.compile.plus(*options)))
    added = [flag for flag in code_flags(tuned) - expected if not _FOR_THE_HEADER.search(flag)]
    return bool(added) or not set(flags_of(plain)) <= set(flags_of(tuned))


def _failed_header_users(plan: Plan, log: str) -> list[Source]:
    """Returns the sources that should lose their precompiled header after a failed build.

    These are the sources that use one and belong to a target that `log` shows as failed. If there
    are none, every source that uses a precompiled header is returned.
    """
    failures = "\n".join(re.findall(r"^(?:FAILED: |.*\*\*\* \[).*", log, re.MULTILINE))
    named = [source for source in plan.pch if f"/{source.target}.dir/" in failures]
    return named or [*plan.pch]


def _as_plain(taken: Input, groups: dict[str, list[str | None]]) -> list[Input]:
    """Replaces a unity object file with the untuned object files of the sources in it.

    `taken` is one input of a link. If it is not a unity object file, the result is `[taken]`.
    `groups` maps the name of each unity object file to the paths of the untuned object files.
    """
    paths = groups.get(taken.member or os.path.basename(taken.path))
    if paths is None:
        return [taken]
    if taken.member:
        return [Input(taken.path, os.path.basename(path or "")) for path in paths]
    return [Input(path or "") for path in paths]


def _members(source: Source) -> list[str]:
    """Returns the paths that a generated unity file includes, or an ordinary source's own path."""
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
