"""Lists the instructions of a source line, with what each cost in a recording."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from ctview.model.errors import CtviewError
from ctview.model.profile import Profile
from ctview.source.binary.elf import identity_of
from ctview.source.lookup.finder import SourceFinder
from ctview.source.machine.disassembly import instructions
from ctview.source.machine.line_addresses import FileCode, file_code

_Costs = dict[int, float]


class Listed(NamedTuple):
    """One instruction of a source line's disassembly, with its sampled cost."""

    text: str
    cost: float


def line_instructions(
    profile: Profile, metric: str | None, path: Path, line: int, finder: SourceFinder
) -> list[Listed]:
    """Disassembles a source line, and returns its instructions with their sampled costs.

    The machine code comes from the --binary file, if one was given. Otherwise it comes from a
    binary that the profile recorded. If several of those contain the line, the one with the highest
    cost for the line is used. Raises CtviewError if no instructions are found.
    """
    matches: list[tuple[FileCode, _Costs]] = []
    problems: list[str] = []
    for binary, identity in _candidates(profile, finder):
        try:
            present = identity_of(binary)
            if identity and identity != present:
                fate = "was rebuilt after it was recorded" if present else "is gone"
                remedy = "record again, or pass --binary FILE"
                problems.insert(0, f"{binary.name} {fate}: {remedy}.")
                continue
            same = (program for program in profile.programs if program.identity == present)
            costs = next((program.costs.get(metric or "", {}) for program in same), {})
            code = file_code(binary, path, finder)
            if line not in code.spans:
                problems.insert(0, f"No instruction in {binary.name} comes from line {line}.")
                continue
            matches.append((code, _within(costs, code.spans[line])))
        except CtviewError as error:
            problems.append(str(error))
    if not matches:
        raise CtviewError(
            next(iter(problems), "To see instructions, pass --binary FILE, built with -g.")
        )
    code, costs = max(matches, key=lambda match: sum(match[1].values()))
    return [
        Listed(instruction.text, sum(costs.get(address, 0.0) for address in instruction.addresses))
        for instruction in instructions(code, line, costs)
    ]


def _candidates(profile: Profile, finder: SourceFinder) -> list[tuple[Path, str | None]]:
    """Returns (path, build id) for each binary to disassemble.

    The id dates from the recording, so the caller can detect that the binary has since been
    rebuilt. The id is None for the file given with --binary.
    """
    if finder.binary:
        return [(finder.binary, None)]
    return [(Path(program.path), program.identity) for program in profile.programs]


def _within(costs: _Costs, spans: list[tuple[int, int]]) -> _Costs:
    return {at: cost for at, cost in costs.items() if any(low <= at < high for low, high in spans)}
