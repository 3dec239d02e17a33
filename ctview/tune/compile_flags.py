"""Reads and compares compiler flags, and works out how to copy a CMake target's flags.

ctview adds helper targets to the build in helper_targets.cmake, and copies the flags to them. The
helper targets build shared precompiled headers. They also ensure that compile_commands.json still
lists the untuned compile commands.
"""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field

from ctview.experiment.redirect import writes_a_file
from ctview.toolchain.command import Argument, values_of
from ctview.toolchain.compile import Compile
from ctview.tune.containers import grouped_by
from ctview.tune.project import Project, Source

ENTRIES, BUILDER = "ctview-entries-", "ctview-header-"  # prefixes of the helper targets' names
_FOR_MODULES = re.compile(r"modmap|^-fmodules-ts$|^-fdeps-|^-xc\+\+$|^-x$|^c\+\+$")
# Users commit the result, so it must contain no flag that can hold a path or a secret.
_PUBLIC_FLAG = re.compile(
    r"-[fmWOg][\w+-]*|-(?:std|fvisibility|flto|march|mtune|W[\w+-]+)=[\w+.-]+|-pthread|-w|-pedantic"
    r"|-D\w+_EXPORTS"
)
_WARNING = re.compile(r"-W(?![apl],).*|-w|-pedantic(?:-errors)?")
_OPTIMIZATION = re.compile(r"-O(?:\d*|[sgz]|fast)")
_FULL_DEBUG = re.compile(r"-g(?:gdb|lldb)?[23]?|-gdwarf(?:-\d)?|-gfull")
_LESS_DEBUG = re.compile(r"-g(?:gdb)?[01]|-gline-\w+-only|-gmlt|-gtoggle")


@dataclass
class FlagCopy:
    """The extra settings that give a helper CMake target the flags of one of the user's targets.

    ctview adds such helper targets to the build, and CMake does not copy every flag to them.
    """

    missing: dict[str, list[str]] = field(default_factory=dict)  # to add, by language
    system: list[str] = field(default_factory=list)  # patterns for the system folders' ends
    differences: list[str] = field(default_factory=list)  # the options that still differ


def flag_copies(project: Project) -> dict[str, FlagCopy]:
    """Returns {name of a user's target: the flags that its helper target lacks}.

    ctview adds a helper target that imitates each of the user's targets, but CMake does not copy
    every flag to it. This function compares the helper's flags with the most common set of flags
    among the sources of the user's target.
    """
    by_kind = grouped_by(project.sources, lambda source: (source.target, source.language))
    copies: dict[str, FlagCopy] = {}
    for (target, language), sources in by_kind.items():
        if not language or (ENTRIES + target, language) not in by_kind:
            continue
        [(commonest, _)] = Counter(source.flag_set for source in sources).most_common(1)
        model = next(source for source in sources if source.flag_set == commonest)
        [helper] = by_kind[ENTRIES + target, language]
        copy, copied = copies.setdefault(target, FlagCopy()), _flags(helper)
        lacking = [flag for flag in _flags(model) if flag not in copied]
        copy.missing[language] = [flag for flag in lacking if _PUBLIC_FLAG.fullmatch(flag)]
        unequal = (code_flags(model) ^ code_flags(helper)) - set(copy.missing[language])
        copy.differences += sorted(map(option_name, unequal))
        for folder in values_of("-isystem", model.compile.options):
            if (pattern := _ending_pattern(project, folder)) not in copy.system:
                copy.system.append(pattern)
    return copies


def flags_of(source: Source) -> list[str]:
    """Returns a source's compiler arguments, except those for output files and module scanning."""
    options = source.compile.without(writes_a_file).options
    return [word for option in options for word in option.words if not _FOR_MODULES.search(word)]


def code_flags(source: Source) -> set[str]:
    """Returns a source's compiler options that can affect the code. Warning options are omitted."""
    return {flag for flag in _flags(source) if not _WARNING.fullmatch(flag)}


def search_options(source: Source) -> list[str]:
    """Returns, in order, a source's options that set the include search path."""
    return [
        flag for flag in _flags(source) if flag.startswith(("-I", "-i", "--sysroot", "-nostdinc"))
    ]


def option_name(flag: str) -> str:
    """Returns a compiler option without its value, so that a message cannot reveal a secret."""
    return re.split(r"[= /]", flag)[0]


def _flags(source: Source) -> list[str]:
    options = source.compile.without(writes_a_file).options
    return [_normalized(option) for option in options if not _FOR_MODULES.search(option.words[0])]


def _normalized(argument: Argument) -> str:
    if argument.option in ("-I", "-isystem"):
        return f"-I {argument.value}"
    if argument.option in ("-D", "-U"):
        return f"{argument.option}{argument.value}"
    return " ".join(argument.words)


def _ending_pattern(project: Project, folder: str) -> str:
    """Returns a CMake regular expression for the last two components of a folder's path."""
    name = folder.removeprefix(project.folder).removeprefix(project.root)
    return re.sub(r"[^\w/-]", ".", "/".join(name.strip("/").split("/")[-2:]), flags=re.ASCII)


def optimization(compile_: Compile) -> str:
    """Returns the compile command's effective `-O` option, which is `-O0` if it has none."""
    return _last_option(compile_, _OPTIMIZATION) or "-O0"


def has_full_debug_info(compile_: Compile) -> bool:
    """Returns whether the compile command emits debug information for types and variables."""
    return bool(_FULL_DEBUG.fullmatch(_last_option(compile_, _FULL_DEBUG, _LESS_DEBUG)))


def has_lto(compile_: Compile) -> bool:
    """Returns whether the compile command enables link-time optimization."""
    return _last_option(compile_, re.compile(r"-f(?:no-)?lto(?:=.*)?")).startswith("-flto")


def _last_option(compile_: Compile, *patterns: re.Pattern[str]) -> str:
    for argument in reversed(compile_.options):
        if any(pattern.fullmatch(argument.option) for pattern in patterns):
            return argument.option
    return ""
