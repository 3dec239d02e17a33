"""Checks whether -ftime-trace can be added to a build without affecting any of its commands."""

from __future__ import annotations

import os
import re
import resource
import shlex
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

from ctview.record.clang_identity import clang_identity
from ctview.record.harmless_options import NotKnownHarmless, is_harmless
from ctview.record.ninja_steps import NinjaSteps
from ctview.toolchain.build_commands import literal_commands
from ctview.toolchain.command import Argument, read_arguments
from ctview.toolchain.compile import CLANG, GCC, family_of
from ctview.toolchain.ninja import manifest_texts
from ctview.toolchain.ninja_call import NINJA_NAMES, NinjaCall, ninja_call
from ctview.toolchain.programs import is_elf, is_meson, programs_named, real_name
from ctview.toolchain.tool_queries import ToolQueries

_NO_CLANG = "ctview found no sign that the build command runs Clang"
_CLANG_VARIABLE = re.compile(r"CCC_.*|CC_(PRINT|LOG)_.*|RC_DEBUG_.*|(FORCE_)?CLANG_.*CRASH.*")
# Writing a trace needs file space, memory and CPU time, so it could exceed one of these limits.
_LIMITS = {
    resource.RLIMIT_FSIZE: "file size",
    resource.RLIMIT_AS: "address space",
    resource.RLIMIT_DATA: "data size",
    resource.RLIMIT_CPU: "CPU time",
}
# For other targets, such as Windows, Clang puts its command line into the debug information.
_PLAIN_TARGET = re.compile(r"-(linux|none|wasi|freebsd)")
_FILE_TOOL = re.compile(r"rm|ln|(.+-)?(ar|ranlib)(-[\d.]+)?")
_CMAKE_FILE_COMMANDS = frozenset(
    ("rm", "remove", "create_symlink", "cmake_symlink_library", "cmake_symlink_executable")
)
_CCACHE_SETTING = re.compile(r"\) (\w+) = ?(.*)")
_CCACHE_PASSES_THROUGH = {"disable": "true", "compiler": "", "path": "", "prefix_command": ""}


def reason_to_trace_after(command: Sequence[str], environment: Mapping[str, str]) -> str | None:
    """Returns the reason why -ftime-trace must not be added to this build command.

    Returns None if adding the option is safe.
    """
    try:
        if call := ninja_call(command, environment):
            _check_ninja(call, environment)
        elif _names_clang(command[:2] if _is_ccache(command[0]) else command[:1], ".", environment):
            _check_environment_and_limits(environment)
            with ToolQueries(environment) as queries:
                _CommandChecker(queries, ".").check_all([list(command)])
        else:
            return _NO_CLANG
    except (NotKnownHarmless, OSError) as reason:
        return str(reason)
    return None


def _check_ninja(call: NinjaCall, environment: Mapping[str, str]) -> None:
    manifests = manifest_texts(call.folder, call.manifest)
    if manifests is None:
        raise NotKnownHarmless("build.ninja, or a file that it includes, cannot be read")
    is_mentioned = any(b"clang" in text for text in manifests)
    if not is_mentioned and not _names_clang(["cc", "c++"], call.folder, environment):
        raise NotKnownHarmless(_NO_CLANG)
    _check_environment_and_limits(environment)
    with ToolQueries(environment) as queries:
        steps = NinjaSteps(call, queries)
        lines = steps.commands()
        if not _names_clang(_first_programs(lines), call.folder, environment):
            raise NotKnownHarmless(_NO_CLANG)
        commands = (words for line in steps.with_response_files(lines) for words in _split(line))
        _CommandChecker(queries, call.folder).check_all(commands)
        steps.check_complete(manifests)


def _first_programs(lines: list[str]) -> set[str]:
    """Returns the program that each shell line starts with, judging only by the first words.

    For `ccache clang -c a.c`, the program is `clang`.
    """
    programs = set()
    for line in lines:
        first, _, rest = line.lstrip().partition(" ")
        programs.add(rest.lstrip().partition(" ")[0] if _is_ccache(first) else first)
    return programs


def _split(line: str) -> list[list[str]]:
    commands = literal_commands(line)
    if commands is None:
        raise NotKnownHarmless("a build step uses shell syntax that ctview cannot check")
    return commands


def _is_ccache(name: str) -> bool:
    return os.path.basename(name) == "ccache"


def _names_clang(names: Iterable[str], folder: str, environment: Mapping[str, str]) -> bool:
    for name in names:
        path = next(programs_named(name, folder, environment), None)
        if path and family_of(real_name(path), name) == CLANG:
            return True
    return False


def _check_environment_and_limits(environment: Mapping[str, str]) -> None:
    for name in environment:
        if _CLANG_VARIABLE.fullmatch(name):
            raise NotKnownHarmless(f"{name} is set")
    for limit, subject in _LIMITS.items():
        if resource.getrlimit(limit)[0] != resource.RLIM_INFINITY:
            raise NotKnownHarmless(f"{subject} is limited")


def _check_arguments(arguments: Iterable[Argument]) -> None:
    for argument in arguments:
        if not is_harmless(argument):
            raise NotKnownHarmless(
                f"{' '.join(argument.words)} is not known to be harmless with -ftime-trace"
            )


class _CommandChecker:
    """Checks that -ftime-trace cannot affect a build's commands.

    The checker caches what it learns about each program, such as a compiler.
    """

    def __init__(self, queries: ToolQueries, folder: str) -> None:
        self._queries, self._folder = queries, folder
        self._program = cache(self._find_program)
        self._compiler = cache(self._find_compiler)
        # Each Clang, with its target options.
        self._clangs: set[tuple[str, tuple[str, ...]]] = set()

    def check_all(self, commands: Iterable[list[str]]) -> None:
        """Raises NotKnownHarmless unless -ftime-trace is known not to affect any of the commands.

        Each command must be a compile, a link or a simple file operation. At least one of them must
        run Clang.
        """
        for words in commands:
            if not self._only_handles_files(words):
                self._check_compiler(words)
        if not self._clangs:
            raise NotKnownHarmless(_NO_CLANG)
        for program, options in self._clangs:
            self._check_clang(program, options)

    def _only_handles_files(self, words: list[str]) -> bool:
        name = os.path.basename(words[0])
        match words:
            case [":"]:
                return True
            case [_, "--internal", "symbolextractor", *_]:
                return is_meson(self._program(words[0]))
            case [_, "-E", command, *_] if name == "cmake":
                is_known = command in _CMAKE_FILE_COMMANDS
            case [_, "-t", "clean"]:
                is_known = name in NINJA_NAMES
            case _:
                is_known = bool(_FILE_TOOL.fullmatch(name))
        return is_known and is_elf(self._program(words[0]))

    def _check_compiler(self, words: list[str]) -> None:
        launcher = ""
        if _is_ccache(words[0]) and len(words) > 1:
            launcher, words = words[0], words[1:]
        program, family = self._compiler(launcher, words[0])
        target_options: list[str] = []
        arguments = list(read_arguments(words[1:]))
        _check_arguments(arguments)
        for argument in arguments:
            if argument.option.startswith(("-m", "-target", "--target")):
                target_options += argument.words
        if family == CLANG:
            self._clangs.add((program, tuple(target_options)))

    def _find_program(self, name: str) -> str:
        return next(programs_named(name, self._folder, self._queries.environment), "")

    def _find_compiler(self, launcher: str, name: str) -> tuple[str, str]:
        """Returns the path and the family (GCC or CLANG) of the compiler that `name` runs.

        If `name` is a link to ccache, the result is the compiler that ccache would run. Raises
        NotKnownHarmless unless the compiler is a GCC or Clang executable.
        """
        program = self._program(name)
        if launcher:
            self._check_ccache(self._program(launcher))
        # A symlink to ccache runs the next program of that name in PATH.
        if _is_ccache(real_name(program)):
            self._check_ccache(os.path.realpath(program))
            environment = self._queries.environment
            candidates = programs_named(os.path.basename(name), self._folder, environment)
            program = next((path for path in candidates if not _is_ccache(real_name(path))), "")
        family = family_of(real_name(program))
        # The name by which Clang is called selects its mode.
        is_driver = family_of(name) == family or os.path.basename(name) in ("cc", "c++")
        if family not in (CLANG, GCC) or not is_driver or "clang-cl" in os.path.basename(name):
            raise NotKnownHarmless(
                f"ctview cannot verify that -ftime-trace has no effect on {os.path.basename(name)}"
            )
        if not is_elf(program):
            raise NotKnownHarmless(f"{os.path.basename(name)} is a script")
        return program, family

    def _check_ccache(self, program: str) -> None:
        if not is_elf(program):
            raise NotKnownHarmless("ccache is a wrapper script, which ctview cannot check")
        answer = self._queries.ask([program, "--show-config"], self._folder)
        settings = dict(_CCACHE_SETTING.findall(answer.output))
        if not _CCACHE_PASSES_THROUGH.items() <= settings.items():
            raise NotKnownHarmless(
                "ccache is enabled, or its configuration changes how the compiler is run"
            )

    def _check_clang(self, program: str, options: tuple[str, ...]) -> None:
        name = os.path.basename(program)
        identity = clang_identity(self._queries, program, options, self._folder)
        if identity is None or not os.path.samefile(identity.front_end, program):
            raise NotKnownHarmless(
                f"{name} seems to be a wrapper around Clang, judging by the output of `{name} -###`"
            )
        if not identity.takes_trace_path:
            raise NotKnownHarmless(f"{name} is Clang {identity.version}")
        if not _PLAIN_TARGET.search(identity.target):
            raise NotKnownHarmless(f"{name} compiles for {identity.target}")
        for path in identity.configuration_files:
            text = os.fsdecode(Path(self._folder, path).read_bytes())
            try:
                words = shlex.split(re.sub(r"(?m)^\s*#.*", "", text))
            except ValueError as error:
                raise NotKnownHarmless(f"{path} cannot be read") from error
            # A leading $ marks an option that is only for links.
            _check_arguments(read_arguments(word.removeprefix("$") for word in words))
