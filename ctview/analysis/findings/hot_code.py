"""Finds a profiled program's binaries, and the hot innermost loops in its source."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ctview.analysis.findings.finding import Finding, Saving
from ctview.analysis.findings.largest_function import costliest, is_worth_judging, time_metric
from ctview.analysis.findings.wording import listed, title_with
from ctview.analysis.remarks.by_line import CLOCK_SLACK
from ctview.model.display import quantity, share
from ctview.model.profile import Profile
from ctview.source.lookup.finder import Found, SourceFinder
from ctview.source.syntax.statements import Statement
from ctview.source.system_paths import is_system_path

if TYPE_CHECKING:
    from ctview.analysis.remarks.source_outline import Outline
    from ctview.source.machine.inner_loops import MachineLoop

_HOT, _WARM_LINE = 0.1, 0.03  # of the run
# Larger files are skipped, because start-up waits while they are read.
_LARGEST_SOURCE, _LARGEST_BINARY = 512 << 10, 128 << 20


class HotLoop(NamedTuple):
    """An innermost loop of the program's source, with the self cost of its lines."""

    path: Path
    outline: Outline
    head: Statement
    body: list[Statement]
    cost: float
    share: float
    rows: tuple[int, ...]  # its lines, the costliest first

    @property
    def place(self) -> str:
        return f"{self.path.name}:{self.head.first}"


def own_binaries(profile: Profile, finder: SourceFinder) -> Iterator[tuple[Path, dict[int, float]]]:
    """Yields (path, {code address: CPU seconds}) for each profiled executable that the user built.

    If --binary was given, only that file is considered. Otherwise the candidates are the programs
    that `ctview record` profiled. A program is skipped if its file has changed since the recording.
    The dict is empty if no addresses were sampled.
    """
    paths = [finder.binary] if finder.binary else [Path(built.path) for built in profile.programs]
    for path in dict.fromkeys(paths):
        with suppress(OSError, ValueError):
            if is_system_path(str(path)) or os.stat(path).st_size > _LARGEST_BINARY:
                continue
            from ctview.source.binary.elf import identity_of  # pyelftools

            identity = identity_of(path)
            recorded = [built for built in profile.programs if built.identity == identity]
            if recorded or not profile.programs:
                yield path, recorded[0].costs.get("cpu", {}) if recorded else {}


def hot_loops(profile: Profile, finder: SourceFinder) -> list[HotLoop]:
    """Returns the innermost loops that take a tenth of the run or more, the costliest first."""
    metric, entries = time_metric(profile), profile.entries
    if not metric or not is_worth_judging(profile, metric):
        return []
    own, whole = entries.costs.own[metric], profile.total[metric]
    rows_by_file = defaultdict(list)
    for row in costliest(profile, "lines", metric, most=200):
        if (file := entries.file[row]) and entries.line[row] and not is_system_path(file):
            rows_by_file[file].append(row)
    loops = []
    for file, rows in rows_by_file.items():
        warm = [entries.line[row] for row in rows if own[row] >= _WARM_LINE * whole]
        found = finder.file(file) if warm else None
        if not isinstance(found, Found) or found.is_one_of_several:
            continue
        if (outline := _outline(found.path)) is None:
            continue
        for head, body in dict(filter(None, map(outline.innermost_loop, warm))).items():
            inside = tuple(row for row in rows if head.first <= entries.line[row] <= head.end)
            if (cost := sum(own[row] for row in inside)) >= _HOT * whole:
                loops.append(HotLoop(found.path, outline, head, body, cost, cost / whole, inside))
    return sorted(loops, key=lambda loop: -loop.cost)


def compiled_copies(profile: Profile, finder: SourceFinder, loop: HotLoop) -> list[MachineLoop]:
    """Returns the machine-code loops that a source loop was compiled to, found by disassembly.

    If the profile has costs by address, cold copies are left out. A copy is cold if it has under a
    quarter of the source loop's cost.
    """
    from ctview.source.machine.inner_loops import machine_loops
    from ctview.source.machine.line_addresses import file_code

    for binary, costs in own_binaries(profile, finder):
        with suppress(Exception):  # no code from this file, no objdump, or damage of any kind
            if loop.path.stat().st_mtime > binary.stat().st_mtime + CLOCK_SLACK:
                continue
            lines = range(loop.head.first, loop.head.end + 1)
            copies = machine_loops(file_code(binary, loop.path, finder), lines, costs)
            if not costs:
                return copies
            if busy := [copy for copy in copies if copy.cost >= loop.cost / 4]:
                return busy
    return []


def _outline(path: Path) -> Outline | None:
    with suppress(OSError):
        if (status := path.stat()).st_size <= _LARGEST_SOURCE:
            return _read_outline(path, status.st_mtime_ns)
    return None


@lru_cache(maxsize=8)
def _read_outline(path: Path, version: int) -> Outline:
    from ctview.analysis.remarks.source_outline import Outline

    return Outline(path)


def loop_finding(
    id: str, profile: Profile, loops: list[HotLoop], kind: str, cause: str, action: str, advice: str
) -> Finding:
    """Returns one finding for several hot loops that have the same problem.

    The finding describes the first loop and only names the others. `kind` completes the title "40%
    is in ...", for example with "a loop that jumps through memory". `cause` says why such a loop is
    slow, `action` says what to do, and `advice` adds details.
    """
    first, metric = loops[0], time_metric(profile) or ""
    unit, whole = profile.metrics[metric], profile.total[metric]
    title = title_with(first.place, f"{share(first.cost, whole)} is in {kind}: ", ".")
    evidence = f"The loop takes {quantity(first.cost, unit)} of {quantity(whole, unit)}. {cause}"
    if others := [f"{loop.place} ({share(loop.cost, whole)})" for loop in loops[1:]]:
        evidence += f" The same applies to {listed(others)}."
    stake = first.cost if unit == "seconds" else 0
    rows = tuple(row for loop in loops for row in loop.rows)
    saving = Saving(stake) if stake else None
    return Finding(id, title, evidence, advice, stake, "lines", rows, action, saving)
