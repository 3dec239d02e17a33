"""Asks the linker which object files go into a program, and compares two links of the program."""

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
    """An input of a link: an object file, or a member of a static library."""

    path: str
    member: str = ""

    def __str__(self) -> str:
        name = os.path.basename(self.path)
        return f"{name}({self.member})" if self.member else name


class LinkDifference(NamedTuple):
    inputs: Sequence[Input]
    text: str


def inputs_of(runner: Runner, link: Command, *more: str) -> tuple[list[Input], float]:
    """Reruns a link command with `--trace` to find out which object files it uses.

    Returns those files in link order, and the link's CPU seconds. The toolchain's own object files
    are left out. Raises CtviewError if the link fails.
    """
    outcome = run_link(runner, link, _TRACE, *more)
    outcome.discard()
    if not outcome.ok:
        raise CtviewError(f"{os.path.basename(link.output or '')} does not link: {outcome.problem}")
    inputs = []
    for line in outcome.diagnostics.splitlines():
        line = line.removeprefix("trace: ")
        match = _MEMBER.fullmatch(line)
        if not (match or line.endswith(".o")):
            continue
        path = (match["a"] or match["archive"]) if match else line
        path = os.path.normpath(os.path.join(link.folder, path))
        if os.path.isfile(path) and not is_toolchain(os.path.realpath(path)):
            inputs.append(Input(path, (match["m"] or match["member"]) if match else ""))
    return list(dict.fromkeys(inputs)), outcome.cpu


def link_differences(
    plain: Sequence[Input],
    tuned: Sequence[Input],
    symbols: Mapping[Input, Symbols],
    unit_of: Callable[[Input], Unit | None],
) -> Iterator[LinkDifference]:
    """Compares an untuned and a tuned link. Yields each difference that could change the program.

    `plain` and `tuned` are the object files of the two links, in order. In `tuned`, the caller must
    first replace each unity object file with the untuned object files of its sources. `unit_of`
    returns an object file's definitions and static initializers, or None if the build did not
    compile that file.
    """
    place = {taken: number for number, taken in enumerate(tuned)}
    for taken in plain:
        if taken not in place:
            yield LinkDifference([taken], f"{taken} would no longer be linked")
            return
    known: set[str] = set()
    for names in map(symbols.__getitem__, plain):
        known |= names.strong | names.weak | names.needed | names.optional
    was_taken = set(plain)
    for extra in (taken for taken in tuned if taken not in was_taken):
        unit = unit_of(extra)
        if rivals := (symbols[extra].strong | symbols[extra].overridable) & known:
            yield LinkDifference(
                [extra],
                f"`{demangle(min(rivals))}` would come from {extra}, which was not linked before",
            )
        elif unit is None or unit.side_effect or unit.sections:
            yield LinkDifference(
                [extra], f"{extra} would be linked, and could run initializers at program startup"
            )
    swapped = [pair for pair in combinations(plain, 2) if place[pair[0]] > place[pair[1]]]
    for first, second in swapped:
        if both := symbols[first].overridable & symbols[second].overridable:
            name = demangle(min(both))
            yield LinkDifference(
                [first, second], f"the weak `{name}` would come from {second} instead of {first}"
            )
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
