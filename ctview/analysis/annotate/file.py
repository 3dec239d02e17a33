"""Collects each line's costs, optimization remarks and machine-code status for a source file."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ctview.analysis.annotate.include_lines import HAS_CHANGED, savings_in
from ctview.analysis.annotate.line_costs import costs_by_line
from ctview.analysis.annotate.machine_code import MachineCode, machine_code
from ctview.analysis.remarks.by_line import is_newer_than_reports, remarks_in
from ctview.model.profile import Profile
from ctview.model.remark import Remark
from ctview.source.lookup.finder import SourceFinder
from ctview.source.text import read_source

if TYPE_CHECKING:
    from ctview.analysis.build.include_queries import LineSaving


@dataclass(frozen=True)
class Annotation:
    """A source file's text, with a profile's data for each line.

    The data is keyed by line number. It gives the line's costs, the compiler's optimization
    remarks, and whether the line has machine code.
    """

    path: Path
    lines: list[str]
    profile: Profile
    own: dict[int, dict[str, float]]
    total: dict[int, dict[str, float]]
    remarks: dict[int, list[Remark]]
    savings: dict[int, LineSaving]  # of the `#include` lines
    code: MachineCode
    warnings: list[str]


def annotate(path: Path, profile: Profile, finder: SourceFinder) -> Annotation:
    """Reads a source file and attaches a profile's costs and remarks to its lines.

    The result has a warning if the file seems to have changed since the profile was made.
    """
    lines, real = read_source(path), path.resolve()
    own, total = costs_by_line(profile, real, lines, finder)
    remarks, code = remarks_in(profile, real, finder), machine_code(path, finder, profile)
    warnings = [*profile.warnings, *code.warnings]
    savings = savings_in(profile, real, lines, finder)
    last = max([*own, *total, *remarks, *(savings or ())], default=0)
    if savings is None:
        warnings.append(f"{path} {HAS_CHANGED}")
    elif last > len(lines):
        warnings.append(f"{path} is shorter than the report expects: it has no line {last}")
    elif last and is_newer_than_reports(real, profile):
        warnings.append(f"{path} is newer than the report: its lines may have moved")
    elif not last and not profile.is_empty:
        warnings.append(
            f"the report has no costs or remarks for {path}; if the source folder has moved, "
            "pass --map OLD=NEW"
        )
    return Annotation(path, lines, profile, own, total, remarks, savings or {}, code, warnings)
