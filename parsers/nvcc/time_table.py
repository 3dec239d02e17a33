"""Parses the table that `nvcc --time` writes, which has a row for each tool that ran."""

import csv
import re
from typing import NamedTuple

from ctview.model.builder import ProfileBuilder
from ctview.model.errors import ParseError
from ctview.model.facts import PARTIAL
from ctview.model.profile import Profile
from ctview.parsers.input import Input
from ctview.parsers.nvcc import add_source, phase_name

# nvcc puts blanks around its commas and quotes nothing. A spreadsheet does the opposite.
_OWN_SEPARATOR = re.compile(r"(?<= ),(?= )|^,")
_LAST_SEPARATOR = re.compile(r'\d[ "]*+([,;\t])[ "]*+ms\b')
_TIME = re.compile(r"(\d{1,12}?|\d{1,3}(?:[.,' ]\d{3}){1,3}?)(?:[.,](\d{1,9}))?")
_DAMAGED_ROW = re.compile(r" , .* , |[,;\t] *+(?:nvcc|compute_\d|sm_\d)")
_PROCESS = re.compile(r"tmpxft_[0-9a-f]++_")  # in the names of one run's temporary files
_DRIVER = "nvcc (driver)"
_COLUMNS = 8


class _Step(NamedTuple):
    source: str
    name: str
    inputs: str
    output: str
    architecture: str
    seconds: float


def parse(source: Input) -> Profile:
    builder, steps = ProfileBuilder("nvcc-time"), []
    is_cut = False
    for number, line in source.lines():
        if step := _step(line):
            steps.append(step)
        elif _DAMAGED_ROW.search(line) and "phase name" not in line.lower():
            builder.warn(
                f"{source.name}:{number}: skipped a line that is not a complete row of nvcc --time"
            )
            is_cut = True
    if not steps:
        raise ParseError(source.name, "no row of this table has the 8 columns of nvcc --time")
    units = _add_steps(builder, steps)
    # nvcc ends each run with a row for itself. NVRTC's tools write none.
    is_nvcc = any("(preprocessing" in step.name for step in steps)
    if is_nvcc and steps[-1].name != _DRIVER:
        builder.unit(units[-1]).facts[PARTIAL] = "wall"
        if not is_cut:
            builder.warn(f"{source.name}: the last compile failed, or the table is cut short")
    return builder.build()


def _step(line: str) -> _Step | None:
    if not (last := _LAST_SEPARATOR.search(line)):
        return None
    cells = _OWN_SEPARATOR.split(line.strip())
    if cells[-1].strip() != "ms" or len(cells) != _COLUMNS:
        try:
            cells = next(csv.reader([line], delimiter=last[1], skipinitialspace=True))
        except csv.Error:
            return None
    cells = [cell.strip() for cell in cells]
    if cells[_COLUMNS - 1 : _COLUMNS] != ["ms"] or not (time := _TIME.fullmatch(cells[6])):
        return None
    milliseconds = float(re.sub(r"\D", "", time[1]) + "." + (time[2] or "0"))
    source, name, inputs, output, architecture = cells[:5]
    return _Step(source, name, inputs, output, architecture, milliseconds / 1000)


def _add_steps(builder: ProfileBuilder, steps: list[_Step]) -> list[int]:
    """Adds the compilations in an `nvcc --time` table to the profile, with their steps' times.

    Returns, for each step, the unit id of its compilation. One table may mix the steps of parallel
    compilations and of several builds, because nvcc appends to the file.
    """
    by_process: dict[tuple[str, str], int] = {}
    latest: dict[str, int] = {}  # by source
    first_steps: dict[int, tuple[str, str]] = {}
    units: list[int] = []
    for step in steps:
        process = _PROCESS.search(step.inputs + step.output)
        if not step.source and units:
            unit = units[-1]
        else:
            previous = (
                by_process.get((step.source, process[0])) if process else latest.get(step.source)
            )
            if previous is None or first_steps[previous] == (step.name, step.inputs + step.output):
                unit = add_source(builder, step.source or "nvcc")
                first_steps[unit] = step.name, step.inputs + step.output
            else:
                unit = previous
            latest[step.source] = unit
            if process:
                by_process[step.source, process[0]] = unit
        units.append(unit)
        builder.unit(unit).total["wall"] += step.seconds
        time = {"wall": step.seconds}
        phase = builder.entry("phases", phase_name(step.name, step.architecture))
        builder.add(phase, unit, own=time, total=time)
    return units
