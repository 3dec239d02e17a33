"""Builds the report of `ctview bisect`. Scripts rely on its JSON, so only add fields to it."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator
from typing import Any

from ctview.bisect.overrides import CMAKE, MAKE, Override, safe_flags
from ctview.bisect.search import Culprit, Result
from ctview.bisect.session import Request
from ctview.model.display import as_text, counted
from ctview.output.report import Code, Heading, Note, Paragraph, Report, Section


def bisect_report(result: Result, request: Request, objects: str) -> Report:
    """Returns the report of `ctview bisect`.

    It lists the failing files, the options that fix them, and lines to add to CMakeLists.txt or the
    makefile. `objects` is the report's closing sentence. It says whether the object files and other
    outputs that bisect built have been removed.
    """
    good, bad = shlex.join(request.good), shlex.join(request.bad)
    count = len(result.culprits)
    safe, lasting = safe_flags(request)
    instructions = []
    for override in result.overrides:
        if override.obstacle:
            instructions.append(_instruction(override, safe))
    warnings = list(result.warnings)
    for culprit in result.culprits:
        warnings += _untested_cures(culprit)
    if lasting:
        warnings.append(
            f"Appending the good flags does not undo {shlex.join(lasting)}; you must remove that "
            "from the compile commands of the failing files yourself"
        )

    def sections() -> Iterator[Section]:
        for culprit in result.culprits:
            yield from _culprit_sections(culprit, bad)
        yield Heading(f"To compile only these files at {good}")
        yield from _lines_to_paste(result.overrides)
        yield from map(Paragraph, instructions)

    def fields() -> dict[str, Any]:
        return {
            "files": list(map(_culprit_fields, result.culprits)),
            "steps": result.steps,
            "warnings": warnings,
            "search_steps": result.search_steps,
            "cmake": [override.line for override in result.overrides if override.tool == CMAKE],
            "make": [override.line for override in result.overrides if override.tool == MAKE],
            "instructions": instructions,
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
            f"{name} is untested with {options}: bisect tried that as a fix, but the build failed. "
            "The compiler may lack the option, or C++ modules may require the same option in all "
            f"files. To look for the kind of bug that the option works around: {checks}"
        )
    if options := ", ".join(cure.option for cure in culprit.undecided):
        yield f"The test results do not show whether {options} fixes {name}"


def _culprit_sections(culprit: Culprit, bad: str) -> Iterator[Section]:
    yield Heading(_name(culprit.compiled.file))
    if culprit.partners:
        others = " and ".join(map(_name, culprit.partners))
        yield Note(f"The test fails only if the bad flags are also used for {others}.")
    if not culprit.cures:
        yield Note(
            f"None of the compiler options that bisect tried fixes this file at {bad}. Before you "
            "suspect a compiler bug, test the whole program with -fsanitize=address,undefined."
        )
    elif culprit.needs_all:
        yield Note("No single option fixes this file, but the following options together do.")
    for cure in culprit.cures:
        yield Note(f"{cure.option} fixes it. {cure.suggests} To confirm: {cure.confirm}")
    yield Note(_where_the_bug_is(culprit))


def _where_the_bug_is(culprit: Culprit) -> str:
    if culprit.has_no_code:
        return (
            "This file has no code, so the flags only change how its data is laid out. The bug is "
            "probably in another file, such as one that writes past the end of a variable that is "
            "defined here."
        )
    if not culprit.cures:
        return (
            "The flags of this file trigger the failure, but the bug may well be in another file, "
            "such as one that overwrites this file's variables or passes it invalid arguments."
        )
    return "The flags of this file trigger the failure, but the bug can be in another file."


def _culprit_fields(culprit: Culprit) -> dict[str, Any]:
    options = [cure.option for cure in culprit.cures]
    return {
        "name": _name(culprit.compiled.file),
        "cures": [" ".join(options)] if culprit.needs_all else options,
        "only_with": list(map(_name, culprit.partners)),
        "has_no_code": culprit.has_no_code,
        "explained": [cure._asdict() for cure in culprit.cures],
    }


def _lines_to_paste(overrides: list[Override]) -> Iterator[Section]:
    lines_by_place: dict[str, list[str]] = {}
    for override in overrides:
        if override.tool == CMAKE:
            lists = _name(os.path.join(override.folder, "CMakeLists.txt"))
            place = f"At the end of {lists} (CMake 3.18 or later; bisect has not tested this):"
        elif override.tool == MAKE:
            makefile = "the makefile that compiles the file"
            if override.folder != os.getcwd():
                makefile += f" (make runs in {_name(override.folder)})"
            place = f"At the end of {makefile}:"
        else:
            continue
        lines_by_place.setdefault(place, []).append(override.line)
    for place, lines in lines_by_place.items():
        yield Paragraph(place)
        yield Code(lines)


def _instruction(override: Override, flags: list[str]) -> str:
    text = f"No build-file line can be suggested for {_name(override.file)}. {override.obstacle}"
    if flags:
        text += f" Change the build so that {shlex.join(flags)} comes last on this file's command."
    return text


def _name(path: str) -> str:
    return as_text(path.removeprefix(os.path.join(os.getcwd(), "")))
