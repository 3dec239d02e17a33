"""Finds the files that need the good flags, and the options that cure each."""

from __future__ import annotations

import json
import os
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from math import ceil, log2

from ctview.bisect.cures import Cure, cures_for
from ctview.bisect.session import FAILS, PASSES, UNCLEAR, Compiled, Flags, Session
from ctview.model.display import counted
from ctview.model.errors import CtviewError

_ORDERS = 3  # that are tried when the test cannot tell
_LTO = (
    "The build uses link-time optimization, which optimizes files together, whatever flags each "
    "was compiled with; add -fno-lto to both --good and --bad, or turn it off in the build"
)


@dataclass
class Culprit:
    """A file that needs the good flags."""

    compiled: Compiled
    partners: list[str]  # the files that must have the bad flags too, for the test to fail
    targets: list[str]  # its objects, as their rules name them
    cures: list[Cure] = field(default_factory=list)
    untried: list[str] = field(default_factory=list)  # the build failed, or the test could not tell
    needs_all: bool = False  # the cures work only together


@dataclass
class Result:
    """The culprits. The test has passed with just these at the good flags."""

    culprits: list[Culprit]
    files: int
    steps: int
    search_steps: int  # before the cures were tried
    is_built: bool  # the tree holds that mix
    warnings: list[str]


def minimal(
    pool: Sequence[str], holds: Callable[[list[str], int], bool | None]
) -> list[str] | None:
    """Returns a part of the pool for which `holds` is true, and without any one of which it is not.

    It must be true of the pool and false of nothing. It also gets the number of steps that may
    remain, and may answer None. The result is None if that happens too often.
    """
    found: list[str] = []
    while pool:
        low, high = 0, len(pool)  # it holds with the first `high`, and not with the first `low`
        while high - low > 1:
            left = ceil(log2(high - low))
            for cut in sorted(range(low + 1, high), key=lambda n: abs(2 * n - low - high))[:4]:
                if (answer := holds([*found, *pool[:cut]], left)) is not None:
                    break
            else:
                return None
            low, high = (low, cut) if answer else (cut, high)
        found, pool = [*found, pool[high - 1]], pool[: high - 1]
        if (answer := holds(found, 0)) is not False:
            return found if answer else None
    return None


def bisect(session: Session) -> Result:
    """Runs the whole search. It leaves the tree built with only the culprits at the good flags."""
    good, bad = session.request.good, session.request.bad
    _check_end(session, good, PASSES)
    _check_end(session, bad, FAILS)
    by_file = {each.file: each for each in session.compiled.values()}
    rest, culprits = sorted(by_file), list[Culprit]()
    warnings = [_LTO] * _has_lto(session)

    def fails(files: list[str], left: int = 0, runs: int = 1) -> bool | None:
        what = (
            f"{os.path.relpath(files[0])} alone" if len(files) == 1 else counted(len(files), "file")
        )
        what += f" at {' '.join(bad)}" + f" (about {left + 1} more for this culprit)" * bool(left)
        verdict = session.verdict(good, dict.fromkeys(files, bad), what, runs)
        return None if verdict == UNCLEAR else verdict == FAILS

    while (is_broken := fails(rest)) is not False:
        orders = (random.Random(n).sample(rest, len(rest)) if n else rest for n in range(_ORDERS))
        found = next(filter(None, (minimal(each, fails) for each in orders if is_broken)), None)
        if not found:
            names = ", ".join(os.path.relpath(each.compiled.file) for each in culprits)
            raise CtviewError(
                "too many mixes of the flags fail to build, or make the test exit with 125, to "
                f"find a tested result. The last said: {session.last_output}"
                + f". Found before that: {names}" * bool(names)
                + "".join(f". {each}" for each in warnings)
            )
        # One file can hide another's fault, so only a test shows that each partner is needed.
        while fewer := next(filter(fails, map(list, combinations(found, len(found) - 1))), None):
            found = fewer
        fails(found, runs=2)  # a flaky test could have led here
        for file in sorted(found):
            targets = {c.spelt for c in session.compiled.values() if c.file == file and c.spelt}
            culprits.append(Culprit(by_file[file], sorted({*found} - {file}), sorted(targets)))
        rest = [each for each in rest if each not in found]
    if not culprits:
        raise CtviewError(
            "the test fails only if sources that differ from build to build, such as the probes of "
            "a configure script, get the bad flags too; configure before you run bisect"
        )
    search_steps = session.steps
    for each in culprits:
        _find_cures(session, each)
    fails(rest, runs=2)
    is_built = session.build(json.dumps({"others": good, "files": dict.fromkeys(rest, bad)}))
    return Result(culprits, len(by_file), session.steps, search_steps, is_built, warnings)


def _check_end(session: Session, flags: Flags, expected: str) -> None:
    words, name = " ".join(flags), "good" if expected == PASSES else "bad"
    verdict = session.verdict(flags, {}, f"all files at {words}", runs=2)
    if verdict == expected:
        return
    if verdict == UNCLEAR:
        cause = "the test exits with 125" if session.is_built else "the build fails"
    else:
        cause = f"the test {verdict}"
    said = f". It said: {session.last_output}" if session.last_output and verdict != PASSES else ""
    hint = f". {_LTO}" if _has_lto(session) else ""
    if verdict == PASSES and not hint:
        seen = counted(len({each.file for each in session.compiled.values()}), "file")
        hint = (
            f", so there is nothing to find. They went to the compiles of only {seen}, and to no "
            "link; if there are more, let the build command clean first"
        )
    raise CtviewError(f"with the {name} flags ({words}) {cause}{said}{hint}")


def _find_cures(session: Session, culprit: Culprit) -> None:
    """Tries each option alone and, if none helps, looks for the fewest that help together."""
    good, bad, file = session.request.good, session.request.bad, culprit.compiled.file
    cures = {each.option: each for each in cures_for(culprit.compiled, bad)}

    def verdict(options: list[str], left: int) -> str:
        flags = (*bad, *(word for each in options for word in each.split()))
        what = f"{os.path.relpath(file)} with {' '.join(options)} (at most {left} more for it)"
        return session.verdict(good, {**dict.fromkeys(culprit.partners, bad), file: flags}, what)

    def is_cured(options: list[str], left: int) -> bool | None:
        return {PASSES: True, FAILS: False}.get(verdict(options, left))

    alone = {option: is_cured([option], len(cures) - n) for n, option in enumerate(cures, 1)}
    found = [option for option, answer in alone.items() if answer]
    culprit.untried = [option for option, answer in alone.items() if answer is None]
    usable = [option for option, answer in alone.items() if answer is False]
    if not found and len(usable) > 1 and is_cured(usable, len(usable)):
        found, culprit.needs_all = (minimal(usable, is_cured) or usable), True
    culprit.cures = [cure for option, cure in cures.items() if option in found]


def _has_lto(session: Session) -> bool:
    switches = (
        [o for o in each.options if o.startswith(("-flto", "-fno-lto", "-ipo"))]
        for each in session.compiled.values()
    )
    return any(each and each[-1] != "-fno-lto" for each in switches)
