"""Finds what a stand-in of stand_ins.cmake needs in order to have all of a target's flags."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field

from ctview.experiment.redirect import writes_a_file
from ctview.toolchain.command import Argument, values_of
from ctview.tune.project import Project, Source

ENTRIES, BUILDER = "ctview-entries-", "ctview-header-"  # the starts of the stand-ins' names
_FOR_MODULES = re.compile(r"modmap|^-fmodules-ts$|^-fdeps-|^-xc\+\+$|^-x$|^c\+\+$")
# A result is committed, so it names no flag that can hold a path or a secret.
_PUBLIC_FLAG = re.compile(
    r"-[fmWOg][\w+-]*|-(?:std|fvisibility|flto|march|mtune|W[\w+-]+)=[\w+.-]+|-pthread|-w|-pedantic"
    r"|-D\w+_EXPORTS"
)
_WARNING = re.compile(r"-W(?![apl],).*|-w|-pedantic(?:-errors)?")


@dataclass
class FlagCopy:
    """How to copy one target's flags."""

    missing: dict[str, list[str]] = field(default_factory=dict)  # to add, by language
    system: list[str] = field(default_factory=list)  # patterns for the system folders' ends
    differences: list[str] = field(default_factory=list)  # the options that still differ


def flag_copies(project: Project) -> dict[str, FlagCopy]:
    """Compares each target's commonest flags with those of its stand-in in the probed project."""
    by_kind: dict[tuple[str, str], list[Source]] = {}
    for source in project.sources:
        if source.language:
            by_kind.setdefault((source.target, source.language), []).append(source)
    copies: dict[str, FlagCopy] = {}
    for (target, language), sources in by_kind.items():
        if (ENTRIES + target, language) not in by_kind:
            continue
        [(commonest, _)] = Counter(source.flag_set for source in sources).most_common(1)
        model = next(source for source in sources if source.flag_set == commonest)
        [stand_in] = by_kind[ENTRIES + target, language]
        copy, copied = copies.setdefault(target, FlagCopy()), _flags(stand_in)
        lacking = [flag for flag in _flags(model) if flag not in copied]
        copy.missing[language] = [flag for flag in lacking if _PUBLIC_FLAG.fullmatch(flag)]
        unequal = (code_flags(model) ^ code_flags(stand_in)) - set(copy.missing[language])
        copy.differences += sorted(map(name_of, unequal))
        for folder in values_of("-isystem", model.compile.options):
            if (pattern := _end_of(project, folder)) not in copy.system:
                copy.system.append(pattern)
    return copies


def flags_of(source: Source) -> list[str]:
    """Returns the words that decide the code, without those for output files or module scans."""
    options = source.compile.without(writes_a_file).options
    return [word for option in options for word in option.words if not _FOR_MODULES.search(word)]


def code_flags(source: Source) -> set[str]:
    """Returns the options, less those that only decide the warnings."""
    return {flag for flag in _flags(source) if not _WARNING.fullmatch(flag)}


def search_options(source: Source) -> list[str]:
    """Returns, in order, the options that decide which files an #include finds."""
    return [
        flag for flag in _flags(source) if flag.startswith(("-I", "-i", "--sysroot", "-nostdinc"))
    ]


def name_of(flag: str) -> str:
    """Returns an option without its value, which may be a secret."""
    return re.split(r"[= /]", flag)[0]


def _flags(source: Source) -> list[str]:
    options = source.compile.without(writes_a_file).options
    return [_spelt(option) for option in options if not _FOR_MODULES.search(option.words[0])]


def _spelt(argument: Argument) -> str:
    if argument.option in ("-I", "-isystem"):
        return f"-I {argument.value}"
    if argument.option in ("-D", "-U"):
        return f"{argument.option}{argument.value}"
    return " ".join(argument.words)


def _end_of(project: Project, folder: str) -> str:
    """Returns a pattern for the last two parts of a folder's name."""
    name = folder.removeprefix(project.folder).removeprefix(project.root)
    return re.sub(r"[^\w/-]", ".", "/".join(name.strip("/").split("/")[-2:]), flags=re.ASCII)
