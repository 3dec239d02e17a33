"""Builds the report of `ctview bisect`. Scripts rely on the JSON: add fields, and change none."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator
from typing import Any

from ctview.bisect.search import Culprit, Result
from ctview.bisect.session import Request
from ctview.model.display import counted
from ctview.output.report import Code, Heading, Note, Paragraph, Report, Section
from ctview.toolchain.languages import C, is_fortran
from ctview.toolchain.quoting import for_cmake, for_make


def bisect_report(result: Result, request: Request, objects: str) -> Report:
    """Returns the culprits, their cures, and the lines that keep them safe.

    `objects` says what has become of the files that the search built.
    """
    good, bad = shlex.join(request.good), shlex.join(request.bad)
    count = len(result.culprits)
    safe, lasting = _safe_flags(request)
    cmake = [_cmake_line(each, safe) for each in result.culprits]
    make = [_make_line(each, safe) for each in result.culprits]
    warnings = list(result.warnings)
    for culprit in result.culprits:
        warnings += _untested_cures(culprit)
    if lasting:
        warnings.append(
            f"The lines for CMake and make do not undo {shlex.join(lasting)}; keep that from these "
            "files yourself"
        )

    def sections() -> Iterator[Section]:
        for each in result.culprits:
            yield from _culprit_sections(each, bad)
        yield Heading(f"To keep just these at {good}")
        yield Note("In the CMakeLists.txt that makes the target (paths are from here):")
        yield Code(cmake)
        yield Paragraph("Or at the end of the makefile that compiles the file:")
        yield Code(make)

    def fields() -> dict[str, Any]:
        return {
            "files": list(map(_culprit_fields, result.culprits)),
            "steps": result.steps,
            "warnings": warnings,
            "search_steps": result.search_steps,
            "cmake": cmake,
            "make": make,
            "objects": objects,
        }

    headline = [
        f"{count} of {counted(result.files, 'file')} {'needs' if count == 1 else 'need'} {good}",
        f"{counted(result.steps, 'run')} of the test",
    ]
    return Report(headline, sections(), fields, warnings=warnings, conclusion=objects)


def _untested_cures(culprit: Culprit) -> Iterator[str]:
    name = _name(culprit.compiled.file)
    if options := ", ".join(cure.option for cure in culprit.refused):
        checks = "; ".join(dict.fromkeys(cure.confirm for cure in culprit.refused))
        yield (
            f"{name} is untested with {options}: the build fails, as it does if the compiler lacks "
            f"an option, or if C++ modules need it in all files. "
            f"To check for that kind of bug: {checks}"
        )
    if options := ", ".join(cure.option for cure in culprit.undecided):
        yield f"The test could not tell whether {name} is cured by {options}"


def _culprit_sections(culprit: Culprit, bad: str) -> Iterator[Section]:
    yield Heading(_name(culprit.compiled.file))
    if culprit.partners:
        others = " and ".join(map(_name, culprit.partners))
        yield Note(f"It fails together with {others}, and not alone.")
    if not culprit.cures:
        yield Note(
            f"No option was shown to cure it at {bad}. Build it with "
            "-fsanitize=address,undefined, and only then suspect the compiler."
        )
    elif culprit.needs_all:
        yield Note("No option cures it alone; these do together.")
    for cure in culprit.cures:
        yield Note(f"{cure.option} cures it. {cure.suggests} To confirm: {cure.confirm}")


def _culprit_fields(culprit: Culprit) -> dict[str, Any]:
    options = [each.option for each in culprit.cures]
    return {
        "name": _name(culprit.compiled.file),
        "cures": [" ".join(options)] if culprit.needs_all else options,
        "only_with": list(map(_name, culprit.partners)),
        "explained": [each._asdict() for each in culprit.cures],
    }


def _safe_flags(request: Request) -> tuple[list[str], list[str]]:
    """Returns the flags that give the good ones after the bad ones, and the bad ones that last.

    A later -O1 replaces -O3, but leaves -ffast-math on.
    """

    def setting(flag: str) -> str:
        return "-O" if flag.startswith("-O") else flag.replace("-fno-", "-f").partition("=")[0]

    replaced = set(map(setting, request.good))
    extra = [each for each in request.bad if setting(each) not in replaced]
    undone = [each for each in extra if re.fullmatch(r"-f(?!no-)[\w-]+", each)]
    safe = [*(f"-fno-{each[2:]}" for each in undone), *request.good]
    return safe, [each for each in extra if each not in undone]


def _cmake_line(culprit: Culprit, flags: list[str]) -> str:
    file, options = for_cmake(_name(culprit.compiled.file)), " ".join(map(for_cmake, flags))
    return f"set_property(SOURCE {file} APPEND PROPERTY COMPILE_OPTIONS {options})"


def _make_line(culprit: Culprit, flags: list[str]) -> str:
    file = culprit.compiled.file
    variable = "FFLAGS" if is_fortran(file) else "CFLAGS" if file.endswith(C) else "CXXFLAGS"
    targets = " ".join(map(for_make, culprit.targets or [os.path.splitext(_name(file))[0] + ".o"]))
    return f"{targets}: private override {variable} += {shlex.join(flags).replace('$', '$$')}"


def _name(path: str) -> str:
    return os.fsencode(path.removeprefix(os.path.join(os.getcwd(), ""))).decode(errors="replace")
