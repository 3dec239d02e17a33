"""Marks which statements of a source file have machine code, and reports loops that have none."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ctview.analysis.annotate.optimized_away import find_optimized_away
from ctview.analysis.findings.finding import Finding
from ctview.analysis.findings.wording import named
from ctview.analysis.remarks.by_line import CLOCK_SLACK
from ctview.model.errors import CtviewError
from ctview.model.profile import Profile
from ctview.source.binary.elf import identity_of
from ctview.source.lookup.finder import SourceFinder
from ctview.source.machine.line_addresses import FileCode, file_code
from ctview.source.syntax.c_statements import c_bodies
from ctview.source.syntax.fortran_statements import fortran_bodies
from ctview.source.syntax.statements import Statement
from ctview.source.system_paths import is_system_path
from ctview.source.text import read_source
from ctview.toolchain.languages import OTHER_LANGUAGES, is_fixed_form, is_fortran, suffix_of

NO_CODE = "∅"
_RENUMBERED = re.compile(r"\s*+#\s*+(?:line\s++)?\d")
_KEEP_IN_C = (
    "To keep the loop from being optimized away without printing a result, read through a volatile "
    'pointer, or pass each value to asm volatile("" : : "r"(value)). Also read the input of the '
    "loop at run time, so that the compiler cannot precompute the result."
)
_KEEP_IN_FORTRAN = (
    "To keep the loop from being optimized away without printing a result, declare its result "
    "variable VOLATILE. Also read the input of the loop at run time, so that the compiler cannot "
    "precompute the result."
)


@dataclass
class MachineCode:
    """Which lines of a file have machine code, with a finding for each loop that has none."""

    has_code: dict[int, bool] = field(default_factory=dict)  # lines left out are unknown
    findings: list[Finding] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    lost_loops: list[int] = field(default_factory=list)  # the first line of each finding's loop


def machine_code(path: Path, finder: SourceFinder, profile: Profile | None = None) -> MachineCode:
    """Finds which statements of a source file have machine code, and which loops have none.

    Examines the --binary file if one was given, or else the program that the profile recorded. If
    neither is available, the result is empty. If the --binary file cannot be used, the result holds
    a warning.
    """
    if finder.binary is None:
        for program in profile.programs if profile else ():
            with suppress(CtviewError, OSError):  # most have no code from this file
                binary = Path(program.path)
                if not is_system_path(program.path) and identity_of(binary) == program.identity:
                    return _examine(path, read_source(path), file_code(binary, path, finder))
        return MachineCode()
    try:
        return _examine(path, read_source(path), file_code(finder.binary, path, finder))
    except CtviewError as error:
        return MachineCode(warnings=[str(error)])
    except OSError as error:
        return MachineCode(warnings=[f"{error.filename}: {error.strerror}"])


def _examine(path: Path, lines: Sequence[str], code: FileCode) -> MachineCode:
    if suffix_of(path.name) in OTHER_LANGUAGES:
        raise CtviewError(
            f"{path.name}: ctview can show which statements have machine code only for C, C++ and "
            "Fortran"
        )
    if any(map(_RENUMBERED.match, lines)):
        raise CtviewError(
            f"{path.name} has #line directives, so ctview cannot tell which of its statements have "
            "machine code"
        )
    warnings = _staleness(path, lines, code)
    text, fortran = "\n".join(lines), is_fortran(path.name)
    bodies = fortran_bodies(text, is_fixed_form(path.name)) if fortran else c_bodies(text)
    verdicts = find_optimized_away(list(bodies), lines, code.spans, code.mentioned)
    if code.doubt:
        certain = {line: True for line, has_code in verdicts.has_code.items() if has_code}
        return MachineCode(certain, [], [*warnings, code.doubt])
    advice = _KEEP_IN_FORTRAN if fortran else _KEEP_IN_C
    findings = [_finding(path, code, *lost, advice) for lost in verdicts.lost_loops]
    heads = [loop.first for _, loop in verdicts.lost_loops]
    return MachineCode(verdicts.has_code, findings, warnings, heads)


def _staleness(path: Path, lines: Sequence[str], code: FileCode) -> list[str]:
    """Returns a warning if the source file is newer than the binary.

    Raises CtviewError if the source's lines no longer match the binary's line table.
    """
    if max(code.spans) > len(lines):
        raise CtviewError(
            f"{path} is shorter than the source that {code.binary} was built from: build it again"
        )
    if path.stat().st_mtime <= code.binary.stat().st_mtime + CLOCK_SLACK:
        return []
    newer = f"{path} is newer than {code.binary}"
    if any(lines[number - 1].strip()[:2] in ("", "//") for number in code.spans):
        raise CtviewError(f"{newer}, and its lines have moved: build it again")
    return [f"{newer}: the wrong lines may be marked as having no machine code"]


def _finding(path: Path, code: FileCode, function: str, loop: Statement, advice: str) -> Finding:
    place = f"line {loop.first}" if loop.first == loop.end else f"lines {loop.first}-{loop.end}"
    owner = named(function) if function.isidentifier() else "the function around it"
    lost = "The loop"
    evidence = (
        f"No instruction in {code.binary.name} comes from {place}, although {owner} was compiled. "
        "Either nothing uses the loop's result, or the compiler got the result without looping, "
        "or the loop can never run. A benchmark of this loop measures nothing."
    )
    if any(line in code.spans for line in range(loop.first, loop.last + 1)):
        lost = "The work of the loop"
        evidence = (
            f"In the loop at {place}, only the counter has instructions in {code.binary.name}. "
            "Most likely nothing uses the loop's result. A benchmark would time an empty loop."
        )
    title = f"{lost} at {path.name}:{loop.first} was optimized away."
    action = f"Print a sum of what the loop at {path.name}:{loop.first} computes"
    return Finding("optimized-away", title, evidence, advice, stake=0.0, action=action)
