"""What a process of a build is, from its name and arguments."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from ctview.live.gcc.sampler import is_compiler
from ctview.model.facts import COMPILER, FLAGS
from ctview.toolchain.command import read_arguments, sources_of, values_of, with_response_files

_CLANG = re.compile(r"clang(\+\+)?(-[\d.]+)?")
# The kernel cuts a name at 15 bytes, which often leaves only a driver's target.
_DRIVER = re.compile(
    r"(.+-)?(cc|c\+\+|gcc|g\+\+|gfortran|f77|f95|clang|clang\+\+)(-[\d.]+)?|\w+-(\w+-)?linux-gn?u?"
)
_LINKER = re.compile(r"(.+-)?(ld(\.\w+)?|lld|mold)(-[\d.]+)?")
_BUILD_TOOLS = frozenset(
    "make gmake bmake ninja samu cmake meson scons ccache collect2 lto-wrapper libtool".split()  # noqa: SIM905
)
ELSEWHERE = frozenset({"sccache", "distcc", "icecc", "bazel", "buck2", "docker", "podman"})
_SHELLS = frozenset({"sh", "bash", "dash", "zsh", "ksh", "ash", "env", "nice", "time", "timeout"})
_STOPS_BEFORE_LINKING = frozenset({"-c", "-S", "-E", "-M", "-MM", "-fsyntax-only", "--precompile"})
_LEVEL = re.compile(r"-O(\d?|[sgz]|fast)")
_DEBUG = re.compile(r"-g(gdb)?[0-3]?|-gdwarf(-\d)?|-gline-tables-only")


class Kind(Enum):
    GCC = auto()
    CLANG = auto()
    TOOL = auto()  # a job if it starts no other process
    OVERHEAD = auto()  # make, shells and drivers


@dataclass(frozen=True)
class Command:
    kind: Kind
    name: str = ""
    file: str | None = None  # a compiler's source, absolute
    folder: str = ""
    arguments: Sequence[str] = ()  # never saved: they may hold secrets

    @property
    def facts(self) -> dict[str, str]:
        """Of the arguments, only the levels of optimization and debug info."""
        if self.kind not in (Kind.GCC, Kind.CLANG):
            return {}
        facts = {COMPILER: self.kind.name.lower()}
        if self.arguments:
            words = [each.option for each in read_arguments(self.arguments[1:])]
            level = ["-O0", *filter(_LEVEL.fullmatch, words)][-1]
            facts[FLAGS] = " ".join([level, *filter(_DEBUG.fullmatch, words)])
        return facts


def compiles(name: str) -> bool:
    return is_compiler(name) or bool(_CLANG.fullmatch(name))


def belongs_to_a_build(name: str) -> bool:
    return name in _BUILD_TOOLS or compiles(name) or bool(_DRIVER.fullmatch(name))


def identify(name: str, program: str, arguments: Sequence[str], folder: str) -> Command:
    """`name` is the kernel's for the process, and `program` that of the file which it runs."""
    called = os.path.basename(arguments[0])
    if _CLANG.fullmatch(program):
        arguments = with_response_files(arguments, folder)
    parsed = list(read_arguments(arguments[1:]))
    sources, outputs = sources_of(parsed), values_of("-o", parsed)
    if is_compiler(name):
        if sources and not name.startswith("lto1"):
            return source_command(Kind.GCC, sources[0], folder, arguments)
        base = "".join(values_of("-dumpbase", parsed)[-1:])
        return Command(Kind.GCC, _label(called, base))
    if _CLANG.fullmatch(program):
        is_alone = len(sources) <= 1 and not _STOPS_BEFORE_LINKING.isdisjoint(arguments)
        if "-cc1" in arguments or (is_alone and "-fno-integrated-cc1" not in arguments):
            if sources:
                return source_command(Kind.CLANG, sources[-1], folder, arguments)
            return Command(Kind.CLANG, called, None, folder, arguments)
        return Command(Kind.OVERHEAD)
    if name in _SHELLS or (belongs_to_a_build(name) and name != "cmake"):
        return Command(Kind.OVERHEAD)
    output = outputs[-1] if outputs else "a.out" if _LINKER.fullmatch(called) else None
    files = (word for word in arguments[1:9] if os.path.isfile(os.path.join(folder, word)))
    # A program may have rewritten its first argument into a whole sentence.
    tool = called if re.fullmatch(r"[\w.+-]+", called) else name
    return Command(Kind.TOOL, _label(tool, output or next(files, None)))


def source_command(kind: Kind, source: str, folder: str, arguments: Sequence[str] = ()) -> Command:
    """Named as seen from where ctview runs, since a build has many working folders."""
    path = os.path.normpath(os.path.join(folder, source))
    try:
        name = path.removeprefix(os.path.join(os.getcwd(), ""))
    except OSError:
        name = path
    return Command(
        kind, _text(name), _text(path) if os.path.isabs(path) else None, folder, arguments
    )


def _label(tool: str, subject: str | None) -> str:
    is_safe = subject and "=" not in subject
    return _text(f"{tool} {os.path.basename(subject)}" if subject and is_safe else tool)


def _text(name: str) -> str:
    """A name that is not UTF-8 could not be saved."""
    return os.fsencode(name).decode(errors="replace")
