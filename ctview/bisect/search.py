"""Finds the files that need the good flags, and the options that cure each."""

from __future__ import annotations

import os
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from math import ceil, log2

from ctview.bisect.cures import Cure, cures_for
from ctview.bisect.judge import Judge, UnconfirmedError
from ctview.bisect.object_code import has_no_code
from ctview.bisect.overrides import Override, find_overrides
from ctview.bisect.session import FAILS, PASSES, UNCLEAR, Mix, Session
from ctview.build_hook.build import Compiled
from ctview.model.display import counted
from ctview.model.errors import CtviewError

_ORDERS = 3  # that are tried when the test cannot tell
_ATTEMPTS = 4  # at a search whose result new runs confirm
_RUNS_BEFORE_REFUSING = 8  # of an end that is not as the user said
_RUNS_OF_THE_REST = 4  # with only the culprits at the good flags
_LTO = (
    "The build uses link-time optimization, which optimizes files together, whatever flags each "
    "was compiled with; add -fno-lto to both --good and --bad, or turn it off in the build"
)


@dataclass
class Culprit:
    """A file that needs the good flags."""

    compiled: Compiled
    partners: list[str]  # the files that must have the bad flags too, for the test to fail
    has_no_code: bool  # it defines only data
    cures: list[Cure] = field(default_factory=list)
    refused: list[Cure] = field(default_factory=list)  # the build fails with these
    undecided: list[Cure] = field(default_factory=list)  # the test could not tell
    needs_all: bool = False  # the cures work only together


@dataclass
class Result:
    """The culprits. The test has passed with just these at the good flags."""

    culprits: list[Culprit]
    files: int
    steps: int
    search_steps: int  # before the cures were tried
    warnings: list[str]
    overrides: list[Override]  # how to keep the culprits at the good flags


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


def bisect(judge: Judge) -> Result:
    """Runs the whole search, and starts it again if new runs do not confirm its result."""
    session, progress = judge.session, judge.progress
    is_resuming = progress.is_saved
    if is_resuming:
        session.tell("checking both ends again before resuming the interrupted search")
    _check_end(judge, judge.good_end, PASSES)
    _check_end(judge, judge.bad_end, FAILS)
    if steps := progress.begin([judge.objects[end.key] for end in (judge.good_end, judge.bad_end)]):
        session.tell(f"resuming after step {steps}; new runs will confirm the result")
    elif is_resuming:
        session.tell("the sources or the compiler have changed, so the search starts again")
    compiled = list(session.compiled)
    warnings = [_LTO] if _has_lto(session) else []
    for _ in range(_ATTEMPTS):
        if judge.is_flaky:
            judge.measure_flakiness()
        try:
            culprits = _find_culprits(judge, compiled, warnings)
            search_steps = progress.steps
            for culprit in culprits:
                _find_cures(judge, culprit)
        except UnconfirmedError:
            session.tell("new runs contradict earlier ones, so the search starts again")
            progress.discard_verdicts()
            continue
        if judge.is_flaky:
            warnings.append(
                f"The test is flaky: {judge.describe_flakiness()}. Repeated runs confirmed each "
                "file and cure, but a file that makes the test fail only rarely may be missing"
            )
        files = len({entry.file for entry in compiled})
        culprit_files = [culprit.compiled.file for culprit in culprits]
        overrides = find_overrides(session, judge.good_end, culprit_files)
        return Result(culprits, files, progress.steps, search_steps, warnings, overrides)
    if judge.is_flaky:
        raise judge.too_flaky()
    raise CtviewError(
        "cannot tell which file is at fault, because builds that succeeded before failed when they "
        f"were repeated, or the test could not tell. The last said: {session.last_output}"
    )


def _check_end(judge: Judge, end: Mix, expected: str) -> None:
    session = judge.session
    seen = judge.sample(end, 2)
    if seen and not seen[expected]:
        seen = judge.sample(end, _RUNS_BEFORE_REFUSING)
    if seen[expected]:
        return
    verdict = next((verdict for verdict in (PASSES, FAILS) if seen[verdict]), UNCLEAR)
    if verdict == UNCLEAR:
        cause = "the test exits with 125" if seen else "the build fails"
    else:
        cause = f"the test {verdict}"
    said = f". It said: {session.last_output}" if session.last_output and verdict != PASSES else ""
    hint = f". {_LTO}" if _has_lto(session) else ""
    if verdict == PASSES and not hint:
        files = counted(len({entry.file for entry in session.compiled}), "file")
        hint = (
            f" in {counted(seen[PASSES], 'run')}. If it is flaky, have it run several times and "
            f"fail if any run fails. The flags went to the compiles of only {files}, and to no "
            "link; if there are more, let the build command clean first"
        )
    name = "good" if expected == PASSES else "bad"
    raise CtviewError(f"with the {name} flags ({' '.join(end.others)}) {cause}{said}{hint}")


def _find_culprits(judge: Judge, compiled: list[Compiled], warnings: list[str]) -> list[Culprit]:
    by_file = {entry.file: entry for entry in compiled}
    rest, culprits = sorted(by_file), list[Culprit]()
    while (is_broken := judge.fails(_mix_of(judge, rest))) is not False:
        group = _find_group(judge, rest) if is_broken else None
        if not group and (judge.is_flaky or judge.progress.earlier):
            raise UnconfirmedError
        if not group:
            message = (
                "too many mixes of the flags fail to build, or make the test exit with 125, to "
                f"find a tested result. The last said: {judge.session.last_output}"
            )
            if names := ", ".join(os.path.relpath(culprit.compiled.file) for culprit in culprits):
                message += f". Found before that: {names}"
            raise CtviewError(". ".join([message, *warnings]))
        for file in sorted(group):
            partners = sorted({*group} - {file})
            if not judge.confirms(_mix_of(judge, group), _mix_of(judge, partners)):
                raise UnconfirmedError
            culprits.append(Culprit(by_file[file], partners, has_no_code(by_file[file])))
        rest = [file for file in rest if file not in group]
    if judge.fails(_mix_of(judge, rest), _RUNS_OF_THE_REST) is not False:
        raise UnconfirmedError
    if not culprits and judge.is_flaky:
        raise UnconfirmedError
    if not culprits:
        raise CtviewError(
            "the test fails only if sources that differ from build to build, such as the probes of "
            "a configure script, get the bad flags too; configure before you run bisect"
        )
    return culprits


def _find_group(judge: Judge, suspects: list[str]) -> list[str] | None:
    """Returns files that seem to fail together at the bad flags, and not with one fewer."""

    def fails(files: list[str], left: int = 0) -> bool | None:
        mix = _mix_of(judge, files, left)
        if mix.key in judge.progress.earlier:
            return judge.progress.earlier[mix.key]
        answer = judge.fails(mix)
        if answer is not None:
            judge.progress.record(mix.key, answer)
        return answer

    for seed in range(_ORDERS):
        order = random.Random(seed).sample(suspects, len(suspects)) if seed else suspects
        if group := minimal(order, fails):
            # One file can hide another's fault, so only a test shows that each partner is needed.
            while fewer := next(
                filter(fails, map(list, combinations(group, len(group) - 1))), None
            ):
                group = fewer
            return group
    return None


def _mix_of(judge: Judge, files: list[str], steps_left: int = 0) -> Mix:
    """Returns the mix with these files at the bad flags, and all others at the good flags."""
    if not files:
        return judge.good_end
    request = judge.session.request
    names = f"{os.path.relpath(files[0])} alone" if len(files) == 1 else counted(len(files), "file")
    label = f"{names} at {' '.join(request.bad)}"
    if steps_left:
        label += f" (about {steps_left} more to find a suspect)"
    return Mix(request.good, dict.fromkeys(files, request.bad), label)


def _find_cures(judge: Judge, culprit: Culprit) -> None:
    """Tries each option alone and, if none helps, looks for the fewest that help together."""
    good, bad, file = judge.session.request.good, judge.session.request.bad, culprit.compiled.file
    uncured = _mix_of(judge, [file, *culprit.partners])

    def mix_with(options: list[str]) -> Mix:
        flags = (*bad, *" ".join(options).split())
        label = f"{os.path.relpath(file)} with {' '.join(options)}"
        return Mix(good, {**uncured.by_file, file: flags}, label)

    def seems_cured(options: list[str], _steps_left: int = 0) -> bool | None:
        fails = judge.fails(mix_with(options))
        return None if fails is None else not fails

    def is_confirmed(options: list[str]) -> bool:
        # The second check rejects an option that only makes a flaky failure less frequent.
        return judge.confirms(uncured, mix_with(options)) and bool(seems_cured(options))

    useless: dict[str, Cure] = {}
    for spellings in cures_for(culprit.compiled, bad):
        cure = next((cure for cure in spellings if judge.sample(mix_with([cure.option]), 1)), None)
        if not cure:
            culprit.refused.append(spellings[0])
        elif (answer := seems_cured([cure.option])) is False:
            useless[cure.option] = cure
        elif answer and is_confirmed([cure.option]):
            culprit.cures.append(cure)
        else:
            culprit.undecided.append(cure)
    if not culprit.cures and len(useless) > 1 and seems_cured(list(useless)):
        options = minimal(list(useless), seems_cured) or list(useless)
        options = [option for option in useless if option in options]
        cures = [useless[option] for option in options]
        if is_confirmed(options) and all(
            judge.confirms(mix_with(list(fewer)), mix_with(options))
            for fewer in combinations(options, len(options) - 1)
            if fewer
        ):
            culprit.cures, culprit.needs_all = cures, len(cures) > 1
        else:
            culprit.undecided += cures


def _has_lto(session: Session) -> bool:
    for entry in session.compiled:
        switches = [o for o in entry.options if o.startswith(("-flto", "-fno-lto", "-ipo"))]
        if switches and switches[-1] != "-fno-lto":
            return True
    return False
