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
    """One compile of the build. A file that two targets compile is two of these."""

    compile: Compile
    name: str  # as seen from the project's root
    target: str  # the library or program that its object goes into
    recorded_cpu: float | None = None
    text: UnitText | None = None  # once it is preprocessed
    directives: Sequence[Directive] = ()
    problem: str | None = None  # why it does not compile unchanged
    has_own_rule: bool = True  # in a makefile, through which its compile can be changed

    @cached_property
    def language(self) -> str | None:
        """`c` or `c++`, or None for what cannot share a compile or a precompiled header."""
        given, suffix = self.compile, suffix_of(self.compile.source)
        if given.is_cl or not given.family or suffix in PREPROCESSED:
            return None
        if given.language and not (given.language == "c++" and suffix in CXX):
            return None
        if not self.has_own_rule:
            return None
        is_cxx = suffix in CXX or given.source.endswith(".C") or "++" in Path(given.program).name
        return None if suffix not in (*CXX, ".c") else "c++" if is_cxx else "c"

    @cached_property
    def flag_set(self) -> tuple[object, ...]:
        """What is equal for sources that are compiled alike, for one target."""
        given = self.compile.without(writes_a_file)
        return self.target, self.language, given.program, given.folder, given.options


class Link(NamedTuple):
    """One link of the build."""

    command: Command
    recorded_cpu: float | None = None


@dataclass
class Project:
    """A build, as a compilation database or a recording shows it."""

    tool: str  # CMAKE, MESON or MAKE
    root: str
    folder: str  # where it is built
    sources: list[Source] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    command: Sequence[str] = ()  # that was recorded, if one was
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
        """Whether it is known which objects end up together. A database alone does not say."""
        return self.tool != MAKE or bool(self.command)

    def name_of(self, path: str) -> str:
        """Returns the path as seen from the root, if it is below it."""
        return os.path.normpath(path).removeprefix(os.path.join(self.root, ""))

    def owns(self, path: str) -> bool:
        """Says whether the file is in the source tree, and not one that the build makes."""
        real = Path(path).resolve()
        is_generated = self.folder != self.root and real.is_relative_to(Path(self.folder).resolve())
        return real.is_relative_to(Path(self.root).resolve()) and not is_generated


def from_database(path: Path) -> Project:
    """Returns the project of a build folder or of a compilation database."""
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
    project.links = [Link(each) for each in _links_in(project)]
    return project


def from_recording(jobs: Sequence[tuple[Command, float]], command: Sequence[str]) -> Project:
    """Returns the project of a recorded build, from its jobs and their CPU times."""
    jobs = [(with_known_compiler(job), cpu) for job, cpu in jobs]
    times = {c.compiles[0]: cpu for c, cpu in jobs if c.kind is Kind.COMPILE and not c.is_internal}
    if not times:
        raise CtviewError("the command compiled nothing; clean the build first, as with make clean")
    users = [each for each, _ in jobs if each.kind is Kind.LINK or each.name.endswith(".a")]
    project = _project(list(times), os.getcwd(), times, users)
    project.links = [Link(each, cpu) for each, cpu in jobs if each.kind is Kind.LINK]
    if (database := Path(project.folder, DATABASE)).is_file():
        project.compiler_cache = _cache_in_database(database)
    project.command, project.recorded_cpu = command, sum(cpu for _, cpu in jobs)
    for source in project.sources if project.tool == MAKE else ():
        made = source.compile.output_path or ""
        libtools = os.path.splitext(made.replace("/.libs/", "/"))[0] + ".lo"  # the rule's target
        source.has_own_rule = os.path.exists(made) and not os.path.exists(libtools)
    if lost := [each.name for each in project.sources if not each.has_own_rule]:
        project.warnings.append(
            f"No rule of make names the object of some sources ({len(lost)}, such as {lost[0]}), "
            "so no remedy can reach them; give each a rule with -c, and without libtool"
        )
    return project


def cache_named_in(commands: str) -> str:
    """Returns the compiler cache, if any, that a text of commands names as a program."""
    found = _CACHE.search(commands)
    return found[1] if found else ""


def cache_behind(program: str) -> str:
    """Returns the compiler cache, if any, to which the compiler of this name is a link."""
    return cache_named_in(os.path.basename(os.path.realpath(shutil.which(program) or program)))


def _cache_in_database(path: Path) -> str:
    return cache_named_in(os.fsdecode(path.read_bytes()))


def _is_only_for_editors(compile_: Compile) -> bool:
    """Says whether it is the entry of a header that the build does not precompile."""
    return compile_.is_precompiling and suffix_of(compile_.output or "") not in (".gch", ".pch")


def _with_single_dollars(compile_: Compile) -> Compile:
    """Undoes the doubling of `$`, which CMake means for ninja or make and leaves in a database."""
    words = compile_.words()
    if "CMakeFiles/" not in (compile_.output or "") or not any("$$" in each for each in words):
        return compile_
    words = [each.replace("\\$$", "$").replace("$$", "$") for each in words]
    return compiles_of(words, compile_.folder, compile_.family, compile_.environment)[0]


def _project(
    compiles: list[Compile], folder: str, times: dict[Compile, float], users: list[Command]
) -> Project:
    compiles = [each for each in dict.fromkeys(compiles) if each.makes_code]
    gone = [each.path for each in compiles if not os.path.isfile(each.path)]
    compiles = [each for each in compiles if os.path.isfile(each.path)]
    if not compiles:
        cause = f"its sources are gone, such as {gone[0]}; is it stale?" if gone else "it is empty"
        raise CtviewError(f"there is nothing to tune in this build: {cause}")
    project = _located(compiles, folder)
    if gone and not times:
        project.warnings.append(
            f"The database names sources that do not exist ({len(gone)}, such as {gone[0]}): it is "
            "stale, or the build has not generated them yet. They are left out of every figure"
        )
    used_by: dict[str, list[str]] = {}
    for user in users:
        for word in values_of(INPUT, arguments_of(user.words)) if user.words else ():
            used_by.setdefault(os.path.normpath(os.path.join(user.folder, word)), []).append(
                user.name
            )
    for each in compiles:
        output = each.output_path or ""
        named = _TARGET.match(output) if project.tool != MAKE else None
        target = (
            named[named.lastindex or 0] if named else ", ".join(sorted({*used_by.get(output, ())}))
        )
        name = project.name_of(each.path)
        project.sources.append(
            Source(each, name, target or os.path.dirname(output), times.get(each))
        )
    return project


def _located(compiles: list[Compile], folder: str) -> Project:
    """Finds the build tool, the build folder and the root of the sources."""
    for place in (Path(compiles[0].folder), *Path(compiles[0].folder).parents):
        with suppress(OSError):
            text = os.fsdecode((place / "CMakeCache.txt").read_bytes())
            cache = dict(re.findall(r"^(\w+):\w+=(.*)$", text, re.MULTILINE))
            if (
                "/CMakeFiles/" in (compiles[0].output_path or "")
                and "CMAKE_HOME_DIRECTORY" in cache
            ):
                return Project(CMAKE, cache["CMAKE_HOME_DIRECTORY"], str(place), cache=cache)
    here = compiles[0].folder
    with suppress(OSError, ValueError, KeyError):
        info = json.loads(Path(here, "meson-info", "meson-info.json").read_bytes())
        return Project(MESON, info["directories"]["source"], here)
    here = os.path.commonpath([each.folder for each in compiles])
    root = os.path.commonpath([here, *(os.path.dirname(each.path) for each in compiles)])
    return Project(MAKE, root, folder if Path(here).is_relative_to(folder) else here)


def _links_in(project: Project) -> Iterable[Command]:
    """Yields the links that CMake's scripts or ninja's manifest hold."""
    lines: list[tuple[str, str]] = []
    if Path(project.folder, "build.ninja").is_file():
        lines = [(project.folder, line) for line in _ninja_commands(project)]
    elif project.tool == CMAKE:
        for folder in {each.compile.folder for each in project.sources}:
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
    """Returns the default build's commands, with the response files that ninja deletes."""
    ninja = shutil.which(project.cache.get("CMAKE_MAKE_PROGRAM", "")) or "ninja"

    def ask(*tool: str) -> str:  # these tools of ninja's only read the manifest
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
