"""Builds the report of `ctview bisect`. Scripts rely on the JSON: add fields, and change none."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator
from typing import Any

from ctview.bisect.search import Culprit, Result
from ctview.bisect.session import Request
from ctview.model.display import counted
from ctview.output.report import Code, Heading, Note, Paragraph, Report, Section
from ctview.toolchain.languages import C, is_fortran, suffix_of
from ctview.toolchain.quoting import for_cmake, for_make


def bisect_report(result: Result, request: Request) -> Report:
    """Returns the culprits, their cures, and the lines that keep them safe."""
    good, bad = shlex.join(request.good), shlex.join(request.bad)
    count = len(result.culprits)
    objects = (
        f"The objects are left with {counted(count, 'file')} at {good} and the rest at {bad}, and "
        "the test passes with those. Your build tool does not know that: clean before you build."
    )
    cmake = [_cmake_line(each, request) for each in result.culprits]
    make = [_make_line(each, good) for each in result.culprits]

    def sections() -> Iterator[Section]:
        for each in result.culprits:
            yield from _culprit_sections(each, bad)
        yield Heading(f"To keep just these at {good}")
        yield Note("In the CMakeLists.txt that makes the target (paths are from here):")
        yield Code(cmake)
        yield Paragraph("Or at the end of the makefile:")
        yield Code(make)

    def fields() -> dict[str, Any]:
        return {
            "files": list(map(_culprit_fields, result.culprits)),
            "steps": result.steps,
            "warnings": result.warnings,
            "search_steps": result.search_steps,
            "cmake": cmake,
            "make": make,
            "objects": objects,
        }

    headline = [
        f"{count} of {counted(result.files, 'file')} {'needs' if count == 1 else 'need'} {good}",
        f"{counted(result.steps, 'run')} of the test",
    ]
    return Report(headline, sections(), fields, warnings=result.warnings, conclusion=objects)


def _culprit_sections(culprit: Culprit, bad: str) -> Iterator[Section]:
    yield Heading(_name(culprit.compiled.file))
    if culprit.partners:
        others = " and ".join(map(_name, culprit.partners))
        yield Note(f"It fails only together with {others}, so keeping one of them safe is enough.")
    if not culprit.cures:
        yield Note(
            f"None of the usual options cures it at {bad}. Build it with "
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


def _cmake_line(culprit: Culprit, request: Request) -> str:
    file, options = for_cmake(_name(culprit.compiled.file)), " ".join(map(for_cmake, request.good))
    return f"set_property(SOURCE {file} APPEND PROPERTY COMPILE_OPTIONS {options})"


def _make_line(culprit: Culprit, good: str) -> str:
    file = culprit.compiled.file
    variable = "FFLAGS" if is_fortran(file) else "CFLAGS" if suffix_of(file) in C else "CXXFLAGS"
    target = culprit.compiled.spelt or os.path.splitext(_name(file))[0] + ".o"
    return f"{for_make(target)}: private override {variable} += {good.replace('$', '$$')}"


def _name(path: str) -> str:
    return os.fsencode(path.removeprefix(os.path.join(os.getcwd(), ""))).decode(errors="replace")
