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
    """One row of a line's disassembly."""

    text: str
    cost: float


def line_instructions(
    profile: Profile, metric: str | None, path: Path, line: int, finder: SourceFinder
) -> list[Listed]:
    """Returns a line's instructions in --binary, or in the recorded program where it cost most.

    It raises CtviewError, with the reason, if there are none.
    """
    found: list[tuple[FileCode, _Costs]] = []
    problems: list[str] = []
    for binary, identity in _candidates(profile, finder):
        try:
            present = identity_of(binary)
            if identity and identity != present:
                fate = "was rebuilt after it was recorded" if present else "is gone"
                remedy = "record again, or pass --binary FILE"
                problems.insert(0, f"{binary.name} {fate}: {remedy}.")
                continue
            same = (each for each in profile.programs if each.identity == present)
            costs = next((each.costs.get(metric or "", {}) for each in same), {})
            code = file_code(binary, path, finder)
            if line not in code.spans:
                problems.insert(0, f"No instruction in {binary.name} comes from line {line}.")
                continue
            found.append((code, _within(costs, code.spans[line])))
        except CtviewError as error:
            problems.append(str(error))
    if not found:
        raise CtviewError(
            next(iter(problems), "To see instructions, pass --binary FILE, built with -g.")
        )
    code, costs = max(found, key=lambda each: sum(each[1].values()))
    return [
        Listed(each.text, sum(costs.get(address, 0.0) for address in each.addresses))
        for each in instructions(code, line, costs)
    ]


def _candidates(profile: Profile, finder: SourceFinder) -> list[tuple[Path, str | None]]:
    """Returns each file to look in, and the build that it has to be."""
    if finder.binary:
        return [(finder.binary, None)]
    return [(Path(each.path), each.identity) for each in profile.programs]


def _within(costs: _Costs, spans: list[tuple[int, int]]) -> _Costs:
    return {at: cost for at, cost in costs.items() if any(low <= at < high for low, high in spans)}
