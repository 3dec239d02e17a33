"""Classifies a build's processes as compiles, links or other tools, by name and arguments."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum
from functools import lru_cache
from typing import NamedTuple

from ctview.live.build.log_library import without_library
from ctview.live.gcc.sampler import is_compiler
from ctview.model.display import as_text
from ctview.model.facts import COMPILER, FLAGS
from ctview.toolchain import command
from ctview.toolchain.command import read_arguments, values_of, with_response_files
from ctview.toolchain.compile import (
    CLANG,
    GCC,
    Compile,
    arguments_of,
    compiles_of,
    family_of,
    links,
)
from ctview.toolchain.tool_queries import with_known_family

_TRUNCATED_DRIVER = re.compile(r"\w+-(\w+-)?linux-gn?u?")  # the kernel keeps 15 bytes of a name
_LINKER = re.compile(r"(.+-)?(ld(\.\w+)?|lld(-link)?|mold|collect2)(-[\d.]+)?")
ASSEMBLER = re.compile(r"(.+-)?as")
NINJAS, MAKES = frozenset({"ninja", "samu"}), frozenset({"make", "gmake", "bmake"})
_BUILD_TOOLS = NINJAS | MAKES | {"cmake", "meson", "scons", "ccache", "lto-wrapper", "libtool"}
REMOTE_BUILD_TOOLS = frozenset({"sccache", "distcc", "icecc", "bazel", "buck2", "docker", "podman"})
SHELLS = frozenset({"sh", "bash", "dash", "zsh", "ksh", "ash", "env", "nice", "time", "timeout"})
_CMAKE_BOOKKEEPING = re.compile(r"cmake_\w+|-S.*|--check-build-system|--build")
_LEVEL = re.compile(r"-O(\d?|[sgz]|fast)")
_DEBUG = re.compile(r"-g(gdb)?[0-3]?|-gdwarf(-\d)?|-gline-tables-only")


class Kind(Enum):
    """The role of a process in a build, such as compiler, linker or build tool.

    Only the kinds COMPILE, LINK and TOOL appear in the profile's list of build jobs.
    """

    COMPILE = "compile"
    LINK = "link"
    TOOL = "tool"
    DRIVER = "driver"  # a compiler driver that runs several compiles, or a compile and a link
    BUILD_TOOL = "build tool"  # make or ninja
    OVERHEAD = "overhead"  # shells, launchers and CMake's bookkeeping


@dataclass(frozen=True)
class Command:
    """A parsed command line from a build: its role, display name, sources and output file."""

    kind: Kind
    name: str = ""
    folder: str = ""
    words: Sequence[str] = ()  # never saved: they may hold secrets
    compiles: Sequence[Compile] = ()
    output: str | None = None  # absolute
    # True for a driver's subprocess, such as cc1, whose options are not the user's.
    is_internal: bool = False

    @property
    def file(self) -> str | None:
        """The absolute path of the source file being compiled, or None if there is none."""
        is_named = self.kind is Kind.COMPILE and self.compiles and self.compiles[0].source != "-"
        return as_text(self.compiles[0].path) if is_named and self.folder else None

    @property
    def facts(self) -> dict[str, str]:
        """A compile's compiler and flags, keyed by `COMPILER` and `FLAGS`, to save in the profile.

        Only the -O and -g options are kept. The dictionary is empty for other kinds of command.
        """
        if self.kind is not Kind.COMPILE or not self.compiles:
            return {}
        options = [argument.option for argument in self.compiles[0].options]
        level = ["-O0", *filter(_LEVEL.fullmatch, options)][-1]
        compiler = self.compiles[0].family or as_text(os.path.basename(self.words[0]))
        return {COMPILER: compiler, FLAGS: " ".join([level, *filter(_DEBUG.fullmatch, options)])}


class Invocation(NamedTuple):
    """How a process was started, as read from /proc or reported by the LD_PRELOAD library."""

    name: str  # the kernel's name for the process, as in /proc/PID/comm
    program: str
    words: Sequence[str]
    folder: str
    environment: bytes
    stdout: str

    def command(self) -> Command:
        """Parses and classifies the process's command line."""
        parsed = identify(
            self.name, self.program, self.words, self.folder, lambda: _variables(self.environment)
        )
        if parsed.kind is Kind.TOOL:  # a generator often writes to its standard output
            return replace(parsed, words=[*parsed.words, self.stdout])
        return parsed


def compiles(name: str) -> bool:
    """Returns whether a process with this name is Clang, or a GCC compiler such as cc1plus."""
    return is_compiler(name) or family_of(name) == CLANG


def belongs_to_a_build(name: str) -> bool:
    """Returns whether the process name is that of a build tool, a compiler or a compiler driver."""
    is_driver = command.COMPILER.fullmatch(name) or _TRUNCATED_DRIVER.fullmatch(name)
    return name in _BUILD_TOOLS or compiles(name) or bool(is_driver)


def identify(
    name: str,
    program: str,
    words: Sequence[str],
    folder: str,
    environment: Callable[[], Mapping[str, str]] = dict,
) -> Command:
    """Determines a process's role in a build, such as compile or link, from its command line.

    `name` is the kernel's name for the process. `program` is the executable, `words` is the argv,
    and `folder` is the working directory. These can disagree: for a wrapper script called `g++`,
    `name` is `g++`, but `program` and `words[0]` name the shell.
    """
    called, real = os.path.basename(words[0]), os.path.basename(program)
    if called in NINJAS | MAKES:
        return Command(Kind.BUILD_TOOL, called, folder, words)
    is_bookkeeping = called == "cmake" and any(map(_CMAKE_BOOKKEEPING.fullmatch, words[1:3]))
    is_launcher = {name, called} & SHELLS or {name, real} & (_BUILD_TOOLS - {"cmake"})
    if is_bookkeeping or is_launcher:
        return Command(Kind.OVERHEAD)
    words = with_response_files(words, folder)
    if name.startswith("lto1"):
        base = values_of("-dumpbase", read_arguments(words[1:]))
        return Command(Kind.COMPILE, _label(called, "".join(base[-1:])), folder, is_internal=True)
    family = GCC if is_compiler(name) else family_of(real, called)
    if family or command.COMPILER.fullmatch(called):
        variables = environment()
        path = _path_of(words[0], folder, variables.get("PATH"), program)
        return _compiler_command([path, *words[1:]], folder, family, variables, is_compiler(name))
    outputs = values_of("-o", read_arguments(words[1:]))
    if _LINKER.fullmatch(called):
        return link_command(words, folder, outputs)
    files = (word for word in words[1:9] if os.path.isfile(os.path.join(folder, word)))
    outputs = outputs or [word for word in words[1:4] if word.endswith(".a")][:1]  # ar's
    # A program may have overwritten argv[0] with a status message.
    tool = called if re.fullmatch(r"[\w.+-]+", called) else name
    return Command(Kind.TOOL, _label(tool, "".join(outputs[-1:]) or next(files, "")), folder, words)


def with_known_compiler(job: Command) -> Command:
    """Returns a compile command with its compiler identified as GCC or Clang.

    Other commands are returned unchanged. This may run the compiler, so call it only after the
    build has ended.
    """
    if job.kind is not Kind.COMPILE or job.is_internal:
        return job
    return replace(job, compiles=[with_known_family(compile_) for compile_ in job.compiles])


def compile_command(compile_: Compile, *, is_internal: bool = False) -> Command:
    """Returns the `Command` for compiling one source file.

    The command's display name is the file's path. That path is relative if the file is inside the
    current directory. Set `is_internal` for a subprocess of a compiler driver, such as cc1.
    """
    name = name_from_here(compile_.path)
    if compile_.source == "-":
        name = os.path.basename(compile_.program)
    words, output = compile_.words(), None if is_internal else compile_.output_path
    return Command(
        Kind.COMPILE, as_text(name), compile_.folder, words, [compile_], output, is_internal
    )


def link_command(words: Sequence[str], folder: str, outputs: Sequence[str]) -> Command:
    """Returns the `Command` for a link, named after its output file."""
    output = os.path.normpath(os.path.join(folder, outputs[-1] if outputs else "a.out"))
    return Command(Kind.LINK, _label("ld", output), folder, words, output=output)


def name_from_here(path: str) -> str:
    """Returns a path for display: relative if inside the current directory, and valid UTF-8."""
    with suppress(OSError):
        path = path.removeprefix(os.path.join(os.getcwd(), ""))
    return as_text(path)


def _compiler_command(
    words: Sequence[str], folder: str, family: str, variables: Mapping[str, str], is_cc1: bool
) -> Command:
    if is_cc1 or "-cc1" in words[1:2] or "-cc1as" in words[1:2]:
        sources = compiles_of([*words, "-S"], folder, family, variables)
        if not sources:
            return Command(Kind.COMPILE, os.path.basename(words[0]), folder, is_internal=True)
        return compile_command(sources[0 if is_cc1 else -1], is_internal=True)
    arguments, sources = arguments_of(words), compiles_of(words, folder, family, variables)
    link = link_command(words, folder, values_of("-o", arguments)) if links(arguments) else None
    if len(sources) + bool(link) > 1:
        return Command(Kind.DRIVER, "", folder, words, sources, link.output if link else None)
    return compile_command(sources[0]) if sources else link or Command(Kind.OVERHEAD, words=words)


@lru_cache(maxsize=256)
def _path_of(first_word: str, folder: str, search_path: str | None, program: str) -> str:
    """Returns the path by which a compiler was called, without resolving symbolic links.

    A link's name can select the language: clang and clang++ are the same executable. `first_word`
    is argv[0], and `search_path` is the process's PATH. Falls back to `program`, the real
    executable, if argv[0] leads to a different file.
    """
    path = first_word if "/" in first_word else shutil.which(first_word, path=search_path)
    path = os.path.join(folder, path or program)
    return path if os.path.realpath(path) == program or "/" not in program else program


@lru_cache(maxsize=64)  # most compiles have the same environment
def _variables(environment: bytes) -> dict[str, str]:
    pairs = (entry.partition("=") for entry in os.fsdecode(environment).split("\0"))
    return without_library({name: value for name, _, value in pairs if name})


def _label(tool: str, subject: str) -> str:
    return as_text(
        f"{tool} {os.path.basename(subject)}" if subject and "=" not in subject else tool
    )
