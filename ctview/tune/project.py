"""Describes the build that is being tuned: its tool, its compiles and its links."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ctview.experiment.preprocess import real_path
from ctview.experiment.redirect import writes_a_file
from ctview.live.build.commands import Command, Kind, identify, with_known_compiler
from ctview.model.errors import CtviewError
from ctview.toolchain.build_commands import commands_in
from ctview.toolchain.command import INPUT, values_of
from ctview.toolchain.compile import Compile, arguments_of, compiles_of
from ctview.toolchain.database import read_database
from ctview.toolchain.languages import CXX, PREPROCESSED, suffix_of

if TYPE_CHECKING:
    from ctview.model.include_graph import Directive
    from ctview.tune.checks.unit_text import UnitText

CMAKE, MESON, MAKE = "cmake", "meson", "make"
DATABASE = "compile_commands.json"
_TARGET = re.compile(r".*(?:/CMakeFiles/([^/]+)\.dir|/([^/]+)\.p)/")
_MODULES = (".cppm", ".ccm", ".cxxm", ".c++m", ".ixx", ".mpp")
_CACHE = re.compile(r'(?:^|["/ ])(s?ccache|buildcache)(?:$|[" ])')
_HOW_TO_GET_ONE = (
    "configure CMake with -DCMAKE_EXPORT_COMPILE_COMMANDS=ON, "
    "or let ctview watch a clean build: ctview tune -- make -j8"
)


@dataclass(eq=False)
class Source:
    """A translation unit: one source file with its compile command.

    A file that two targets compile is two `Source` objects.
    """

    compile: Compile
    name: str  # relative to the project's root
    target: str  # the library or program that its object goes into
    recorded_cpu: float | None = None
    text: UnitText | None = None  # once it is preprocessed
    directives: Sequence[Directive] = ()
    problem: str | None = None  # the error, if its original compile command fails
    has_own_rule: bool = True  # whether a makefile has a rule for its object, which tune can extend

    @property
    def key(self) -> tuple[str, str]:
        """The target and the source path, which identify this compile in any build folder."""
        return self.target, self.compile.path

    @property
    def included(self) -> set[str]:
        """The paths of all headers that the source includes, as the compiler found them."""
        return {directive.header for directive in self.directives}

    @property
    def given_path(self) -> str:
        """The source's absolute path as its command spells it, with any `..` left in."""
        return os.path.join(self.compile.folder, self.compile.source)

    @cached_property
    def language(self) -> str | None:
        """`c` or `c++`, or None if the source cannot use a unity file or a precompiled header."""
        given, suffix = self.compile, suffix_of(self.compile.source)
        if given.is_cl or not given.family or suffix in PREPROCESSED or not self.has_own_rule:
            return None
        if given.language and not (given.language == "c++" and suffix in CXX):
            return None
        if suffix not in (*CXX, ".c"):
            return None
        is_cxx = suffix in CXX or given.source.endswith(".C") or "++" in Path(given.program).name
        return "c++" if is_cxx else "c"

    @cached_property
    def flag_set(self) -> tuple[object, ...]:
        """A key that is equal for sources with the same target, compiler, folder and flags."""
        given = self.compile.without(writes_a_file)
        return self.target, self.language, given.program, given.folder, given.options


class Link(NamedTuple):
    """A link command of the build, with its CPU seconds if they were recorded."""

    command: Command
    recorded_cpu: float | None = None


@dataclass
class Project:
    """The build to tune, as read from a compilation database or from a recorded build."""

    tool: str  # CMAKE, MESON or MAKE
    root: str
    folder: str  # where it is built
    sources: list[Source] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    command: Sequence[str] = ()  # the build command, if one was recorded
    recorded_cpu: float = 0.0
    cache: dict[str, str] = field(default_factory=dict)  # CMake's variables
    warnings: list[str] = field(default_factory=list)
    compiler_cache: str = ""  # such as ccache, where a database or a compiler's path shows one

    @property
    def has_modules(self) -> bool:
        """Whether some source is the interface of a C++ module."""
        return any(suffix_of(source.compile.source) in _MODULES for source in self.sources)

    @property
    def knows_targets(self) -> bool:
        """Whether it is known which program or library each object file goes into.

        The compile_commands.json of a makefile project does not say.
        """
        return self.tool != MAKE or bool(self.command)

    def name_of(self, path: str) -> str:
        """Returns the path relative to the project's root, or unchanged if it lies outside."""
        return os.path.normpath(path).removeprefix(os.path.join(self.root, ""))

    def owns(self, path: str) -> bool:
        """Returns whether the file is in the source tree and not in a separate build folder."""
        real = Path(path).resolve()
        is_generated = self.folder != self.root and real.is_relative_to(Path(self.folder).resolve())
        return real.is_relative_to(Path(self.root).resolve()) and not is_generated


def files_read_by(source: Source) -> set[str]:
    """Returns the canonical paths of a source file and of every header that it includes."""
    return set(map(real_path, (source.compile.path, *source.included)))


def from_database(path: Path) -> Project:
    """Returns the project described by a compile_commands.json, or by the folder that has one."""
    database = path / DATABASE if path.is_dir() else path
    if not database.exists():
        cause = f"has no {DATABASE}" if path.is_dir() else "does not exist"
        raise CtviewError(f"{path} {cause}; {_HOW_TO_GET_ONE}")
    warnings: list[str] = []
    compiles = [
        _with_single_dollars(compile_)
        for compile_ in read_database(database, warnings.append)
        if not _is_only_for_editors(compile_)
    ]
    project = _project(compiles, str(database.resolve().parent), {}, [])
    project.warnings += warnings
    first_program = project.sources[0].compile.program
    project.compiler_cache = _cache_in_database(database) or cache_behind(first_program)
    project.links = [Link(command) for command in _links_in(project)]
    return project


def from_recording(jobs: Sequence[tuple[Command, float]], command: Sequence[str]) -> Project:
    """Returns a `Project` with the compiles and links that ctview recorded during a build.

    `jobs` has each command that the build ran, with its CPU seconds. `command` started the build.
    """
    jobs = [(with_known_compiler(job), cpu) for job, cpu in jobs]
    times = {}
    for job, cpu in jobs:
        if job.kind is Kind.COMPILE and not job.is_internal:
            times[job.compiles[0]] = cpu
    if not times:
        raise CtviewError("the command compiled nothing; clean the build first, as with make clean")
    users = [job for job, _ in jobs if job.kind is Kind.LINK or job.name.endswith(".a")]
    project = _project(list(times), os.getcwd(), times, users)
    project.links = [Link(job, cpu) for job, cpu in jobs if job.kind is Kind.LINK]
    if (database := Path(project.folder, DATABASE)).is_file():
        project.compiler_cache = _cache_in_database(database)
    project.command, project.recorded_cpu = command, sum(cpu for _, cpu in jobs)
    for source in project.sources if project.tool == MAKE else ():
        made = source.compile.output_path or ""
        libtools = os.path.splitext(made.replace("/.libs/", "/"))[0] + ".lo"  # the rule's target
        source.has_own_rule = os.path.exists(made) and not os.path.exists(libtools)
    if lost := [source.name for source in project.sources if not source.has_own_rule]:
        project.warnings.append(
            f"Some sources cannot be tuned ({len(lost)}, such as {lost[0]}), because no make rule "
            "has their object file as its target. Give each a rule that uses -c, without libtool"
        )
    return project


def cache_named_in(commands: str) -> str:
    """Returns the compiler cache, such as ccache, named in the text of commands, or "" if none."""
    match = _CACHE.search(commands)
    return match[1] if match else ""


def cache_behind(program: str) -> str:
    """Returns the name of a compiler cache, such as ccache, if `program` is a symbolic link to one.

    Returns "" otherwise.
    """
    return cache_named_in(os.path.basename(os.path.realpath(shutil.which(program) or program)))


def _cache_in_database(path: Path) -> str:
    return cache_named_in(os.fsdecode(path.read_bytes()))


def _is_only_for_editors(compile_: Compile) -> bool:
    """Returns whether a compile_commands.json entry is for a header that is never compiled.

    Some tools add such entries for editors. An entry that precompiles a header does not count.
    """
    return compile_.is_precompiling and suffix_of(compile_.output or "") not in (".gch", ".pch")


def _with_single_dollars(compile_: Compile) -> Compile:
    """Returns the compile command with each `$$` changed back to `$`.

    CMake doubles `$` for Ninja and make, and leaves it doubled in compile_commands.json.
    """
    words = compile_.words()
    if "CMakeFiles/" not in (compile_.output or "") or not any("$$" in word for word in words):
        return compile_
    words = [word.replace("\\$$", "$").replace("$$", "$") for word in words]
    return compiles_of(words, compile_.folder, compile_.family, compile_.environment)[0]


def _project(
    compiles: list[Compile], folder: str, times: dict[Compile, float], users: list[Command]
) -> Project:
    compiles = [compile_ for compile_ in dict.fromkeys(compiles) if compile_.makes_code]
    gone = [compile_.path for compile_ in compiles if not os.path.isfile(compile_.path)]
    compiles = [compile_ for compile_ in compiles if os.path.isfile(compile_.path)]
    if not compiles:
        cause = f"its sources are gone, such as {gone[0]}; is it stale?" if gone else "it is empty"
        raise CtviewError(f"there is nothing to tune in this build: {cause}")
    project = _empty_project(compiles, folder)
    if gone and not times:
        project.warnings.append(
            f"{DATABASE} lists sources that do not exist ({len(gone)}, such as {gone[0]}), so they "
            "are left out of every figure. It is stale, or the build has not generated them yet"
        )
    used_by: dict[str, list[str]] = {}
    for user in users:
        for word in values_of(INPUT, arguments_of(user.words)) if user.words else ():
            path = os.path.normpath(os.path.join(user.folder, word))
            used_by.setdefault(path, []).append(user.name)
    for compile_ in compiles:
        output = compile_.output_path or ""
        if project.tool != MAKE and (named := _TARGET.match(output)):
            target = named[1] or named[2]
        else:
            target = ", ".join(sorted({*used_by.get(output, ())})) or os.path.dirname(output)
        name = project.name_of(compile_.path)
        project.sources.append(Source(compile_, name, target, times.get(compile_)))
    return project


def _empty_project(compiles: list[Compile], folder: str) -> Project:
    """Returns a `Project` with a build tool, a build folder and a root, but no sources yet."""
    for place in (Path(compiles[0].folder), *Path(compiles[0].folder).parents):
        with suppress(OSError):
            text = os.fsdecode((place / "CMakeCache.txt").read_bytes())
            cache = dict(re.findall(r"^(\w+):\w+=(.*)$", text, re.MULTILINE))
            is_cmake_object = "/CMakeFiles/" in (compiles[0].output_path or "")
            if is_cmake_object and "CMAKE_HOME_DIRECTORY" in cache:
                return Project(CMAKE, cache["CMAKE_HOME_DIRECTORY"], str(place), cache=cache)
    here = compiles[0].folder
    with suppress(OSError, ValueError, KeyError):
        info = json.loads(Path(here, "meson-info", "meson-info.json").read_bytes())
        return Project(MESON, info["directories"]["source"], here)
    here = os.path.commonpath([compile_.folder for compile_ in compiles])
    root = os.path.commonpath([here, *(os.path.dirname(compile_.path) for compile_ in compiles)])
    return Project(MAKE, root, folder if Path(here).is_relative_to(folder) else here)


def _links_in(project: Project) -> Iterable[Command]:
    """Yields the link commands in build.ninja, or in the link.txt files that CMake writes."""
    lines: list[tuple[str, str]] = []
    if Path(project.folder, "build.ninja").is_file():
        lines = [(project.folder, line) for line in _ninja_commands(project)]
    elif project.tool == CMAKE:
        for folder in {source.compile.folder for source in project.sources}:
            for script in Path(folder).glob("CMakeFiles/*.dir/link.txt"):
                lines += [(folder, line) for line in os.fsdecode(script.read_bytes()).splitlines()]
    for folder, line in lines:
        if " -c " in line:
            continue
        with suppress(ValueError):  # an unclosed quote
            for words, place, _ in commands_in(line, folder):
                command = identify(os.path.basename(words[0]), words[0], words, place)
                if command.kind is Kind.LINK:
                    yield command


def _ninja_commands(project: Project) -> list[str]:
    """Returns the commands of Ninja's default build, with response files expanded.

    They must be expanded because Ninja deletes response files after a build.
    """
    ninja = shutil.which(project.cache.get("CMAKE_MAKE_PROGRAM", "")) or "ninja"

    def ask(*tool: str) -> str:  # these Ninja tools only read build.ninja
        listed = subprocess.run([ninja, "-t", *tool], cwd=project.folder, capture_output=True)
        return os.fsdecode(listed.stdout)

    lines: list[str] = []
    with suppress(OSError, ValueError):
        lines = ask("commands").splitlines()
        if any("@" in line and " -c " not in line for line in lines):
            steps = zip(json.loads(ask("compdb")), json.loads(ask("compdb", "-x")), strict=True)
            expanded = {short["command"]: whole["command"] for short, whole in steps}
            lines = [expanded.get(line, line) for line in lines]
    return lines
