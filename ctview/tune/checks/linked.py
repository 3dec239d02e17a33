"""Asks the linker which objects went into a program, and compares two links of it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from ctview.experiment.runner import Runner
from ctview.live.build.commands import Command
from ctview.model.errors import CtviewError
from ctview.source.demangle import demangle
from ctview.tune.checks.assembly import Unit
from ctview.tune.checks.symbols import Symbols
from ctview.tune.checks.unit_text import is_toolchain
from ctview.tune.links import run_link

_MEMBER = re.compile(r"\((?P<a>.*\.a)\)(?P<m>.+)|(?P<archive>.*\.a)\((?P<member>.+)\)")
_TRACE = "-Wl,--trace,--trace"  # GNU ld names archive members only when asked twice


class Input(NamedTuple):
    """An object in a link: a file, or a member of an archive."""

    path: str
    member: str = ""

    def __str__(self) -> str:
        name = os.path.basename(self.path)
        return f"{name}({self.member})" if self.member else name


class LinkDifference(NamedTuple):
    inputs: Sequence[Input]
    text: str


def inputs_of(runner: Runner, link: Command, *more: str) -> tuple[list[Input], float]:
    """Links again in scratch. Returns the objects in their order, and the CPU time."""
    outcome = run_link(runner, link, _TRACE, *more)
    outcome.discard()
    if not outcome.ok:
        raise CtviewError(f"{os.path.basename(link.output or '')} does not link: {outcome.problem}")
    inputs = []
    for line in outcome.diagnostics.splitlines():
        line = line.removeprefix("trace: ")
        found = _MEMBER.fullmatch(line)
        if not (found or line.endswith(".o")):
            continue
        path = (found["a"] or found["archive"]) if found else line
        path = os.path.normpath(os.path.join(link.folder, path))
        if os.path.isfile(path) and not is_toolchain(os.path.realpath(path)):
            inputs.append(Input(path, (found["m"] or found["member"]) if found else ""))
    return list(dict.fromkeys(inputs)), outcome.cpu


def link_differences(
    plain: Sequence[Input],
    tuned: Sequence[Input],
    symbols: Mapping[Input, Symbols],
    unit_of: Callable[[Input], Unit | None],
) -> Iterator[LinkDifference]:
    """Yields what could make the two links different programs.

    In `tuned`, each unity object has been replaced by its members' plain objects. `unit_of`
    returns None for an object that the build did not compile.
    """
    place = {taken: number for number, taken in enumerate(tuned)}
    for taken in plain:
        if taken not in place:
            yield LinkDifference([taken], f"it would no longer take {taken}")
            return
    known: set[str] = set()
    for found in map(symbols.__getitem__, plain):
        known |= found.strong | found.weak | found.needed | found.optional
    was_taken = set(plain)
    for extra in (taken for taken in tuned if taken not in was_taken):
        unit = unit_of(extra)
        if rivals := (symbols[extra].strong | symbols[extra].overridable) & known:
            yield LinkDifference([extra], f"it would take `{demangle(min(rivals))}` from {extra}")
        elif unit is None or unit.side_effect or unit.sections:
            yield LinkDifference([extra], f"it would take {extra}, whose initializers would run")
    swapped = [pair for pair in combinations(plain, 2) if place[pair[0]] > place[pair[1]]]
    for first, second in swapped:
        if both := symbols[first].overridable & symbols[second].overridable:
            name = demangle(min(both))
            yield LinkDifference([first, second], f"the weak `{name}` of {second} would win")
        elif _order_matters(first, second, unit_of):
            text = f"the initializers of {second} would run before those of {first}"
            yield LinkDifference([first, second], text)


def _order_matters(first: Input, second: Input, unit_of: Callable[[Input], Unit | None]) -> bool:
    units = []
    for taken in (first, second):
        unit = unit_of(taken)
        if unit and not (unit.initializers or unit.sections):
            return False
        units.append(unit)
    return any(unit is None or unit.side_effect or unit.sections for unit in units)
