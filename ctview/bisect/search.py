"""Finds the source files that fail a test with the --bad flags, and the options that fix each."""

from __future__ import annotations

import os
import random
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import combinations
from math import ceil, log2

from elftools.common.exceptions import ELFError
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from ctview.bisect.cures import Cure, cures_for
from ctview.bisect.judge import Judge, UnconfirmedError
from ctview.bisect.overrides import Override, find_overrides
from ctview.bisect.session import FAILS, PASSES, UNCLEAR, Mix, Session
from ctview.build_hook.build import Compiled
from ctview.model.display import counted
from ctview.model.errors import CtviewError

_ORDERS = 3  # how many orders of the files to try when test results are inconclusive
_ATTEMPTS = 4  # how often to search before giving up on a confirmed result
_RUNS_BEFORE_REFUSING = 8  # if the good flags fail, or the bad flags pass
_RUNS_OF_THE_REST = 4  # with only the culprits at the good flags
_LTO = (
    "The build uses link-time optimization, which optimizes all files together and so defeats "
    "per-file flags; add -fno-lto to both --good and --bad, or turn it off in the build"
)


@dataclass
class Culprit:
    """A source file that makes the test fail when it is compiled with the --bad flags.

    `cures` holds the compiler options that fix the failure.
    """

    compiled: Compiled
    partners: list[str]  # the files that must have the bad flags too, for the test to fail
    has_no_code: bool  # it defines only data
    cures: list[Cure] = field(default_factory=list)
    refused: list[Cure] = field(default_factory=list)  # the build fails with these
    undecided: list[Cure] = field(default_factory=list)  # the test was inconclusive with these
    needs_all: bool = False  # the cures work only together


@dataclass
class Result:
    """The result of a bisect search.

    The test passed with the --good flags for the files in `culprits`, and --bad for all others.
    """

    culprits: list[Culprit]
    files: int
    steps: int
    search_steps: int  # before the cures were tried
    warnings: list[str]
    overrides: list[Override]  # how to keep the culprits at the good flags


def minimal(
    pool: Sequence[str], holds: Callable[[list[str], int], bool | None]
) -> list[str] | None:
    """Finds a minimal subset of `pool` for which the predicate `holds` is true, by bisection.

    `holds(subset, steps_left)` must be true for the whole pool and false for an empty list.
    `steps_left` estimates how many bisection steps remain. `holds` may return None for
    "inconclusive". If it does so too often, this function returns None.
    """
    needed: list[str] = []
    while pool:
        low, high = 0, len(pool)  # it holds with the first `high`, and not with the first `low`
        while high - low > 1:
            left = ceil(log2(high - low))
            cuts = sorted(range(low + 1, high), key=lambda cut: abs(2 * cut - low - high))
            for cut in cuts[:4]:
                if (answer := holds([*needed, *pool[:cut]], left)) is not None:
                    break
            else:
                return None
            low, high = (low, cut) if answer else (cut, high)
        needed, pool = [*needed, pool[high - 1]], pool[: high - 1]
        if (answer := holds(needed, 0)) is not False:
            return needed if answer else None
    return None


def bisect(judge: Judge) -> Result:
    """Finds the files that fail at the bad flags, and the options that fix them.

    The search restarts, a few times at most, if repeated test runs do not confirm its result.
    """
    session, progress = judge.session, judge.progress
    is_resuming = progress.is_saved
    if is_resuming:
        session.tell("retesting the good and the bad flags before resuming the interrupted search")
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
                "reported file and fix, but a file that makes the test fail only rarely may have "
                "been missed"
            )
        files = len({entry.file for entry in compiled})
        culprit_files = [culprit.compiled.file for culprit in culprits]
        overrides = find_overrides(session, judge.good_end, culprit_files)
        return Result(culprits, files, progress.steps, search_steps, warnings, overrides)
    if judge.is_flaky:
        raise judge.too_flaky()
    raise CtviewError(
        "cannot tell which file is at fault: builds that had succeeded failed when repeated, or "
        f"the test exited with status 125 (no answer). Last output: {session.last_output}"
    )


def _check_end(judge: Judge, end: Mix, expected: str) -> None:
    session = judge.session
    verdicts = judge.sample(end, 2)
    if verdicts and not verdicts[expected]:
        verdicts = judge.sample(end, _RUNS_BEFORE_REFUSING)
    if verdicts[expected]:
        return
    verdict = next((verdict for verdict in (PASSES, FAILS) if verdicts[verdict]), UNCLEAR)
    if verdict == UNCLEAR:
        cause = "the test exits with 125" if verdicts else "the build fails"
    else:
        cause = f"the test {verdict}"
    output = f". Output: {session.last_output}" if session.last_output and verdict != PASSES else ""
    hint = f". {_LTO}" if _has_lto(session) else ""
    if verdict == PASSES and not hint:
        files = counted(len({entry.file for entry in session.compiled}), "file")
        hint = (
            f" in {counted(verdicts[PASSES], 'run')}. If the test is flaky, make it run several "
            "times and fail if any run fails. bisect added the flags when compiling "
            f"{files}, and never adds them when linking. If the program has more files than that, "
            "make the build command start with a clean step"
        )
    name = "good" if expected == PASSES else "bad"
    raise CtviewError(f"with the {name} flags ({' '.join(end.others)}) {cause}{output}{hint}")


def _find_culprits(judge: Judge, compiled: list[Compiled], warnings: list[str]) -> list[Culprit]:
    by_file = {entry.file: entry for entry in compiled}
    rest, culprits = sorted(by_file), list[Culprit]()
    while (is_broken := judge.fails(_mix_of(judge, rest))) is not False:
        group = _find_group(judge, rest) if is_broken else None
        if not group and (judge.is_flaky or judge.progress.earlier):
            raise UnconfirmedError
        if not group:
            message = (
                "cannot find the file at fault: too many combinations of the flags fail to build, "
                f"or make the test exit with status 125. Last output: {judge.session.last_output}"
            )
            if names := ", ".join(os.path.relpath(culprit.compiled.file) for culprit in culprits):
                message += f". Files found so far: {names}"
            raise CtviewError(". ".join([message, *warnings]))
        for file in sorted(group):
            partners = sorted({*group} - {file})
            if not judge.confirms(_mix_of(judge, group), _mix_of(judge, partners)):
                raise UnconfirmedError
            culprits.append(Culprit(by_file[file], partners, _has_no_code(by_file[file])))
        rest = [file for file in rest if file not in group]
    if judge.fails(_mix_of(judge, rest), _RUNS_OF_THE_REST) is not False:
        raise UnconfirmedError
    if not culprits and judge.is_flaky:
        raise UnconfirmedError
    if not culprits:
        raise CtviewError(
            "cannot find the file at fault: the test fails only if temporary sources, such as the "
            "test programs of a configure script, get the bad flags too; run the configure step "
            "before bisect, not in the build command"
        )
    return culprits


def _find_group(judge: Judge, suspects: list[str]) -> list[str] | None:
    """Returns a minimal set of files whose --bad flags together seem to make the test fail.

    The files come from `suspects`. Returns None if too many test results are inconclusive.
    """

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
            while True:
                subsets = map(list, combinations(group, len(group) - 1))
                fewer = next(filter(fails, subsets), None)
                if not fewer:
                    return group
                group = fewer
    return None


def _mix_of(judge: Judge, files: list[str], steps_left: int = 0) -> Mix:
    """Returns a build's flags: the --bad flags for `files`, and the --good flags for all others.

    `steps_left` estimates the remaining bisection steps, for the progress message.
    """
    if not files:
        return judge.good_end
    request = judge.session.request
    names = f"{os.path.relpath(files[0])} alone" if len(files) == 1 else counted(len(files), "file")
    label = f"{names} at {' '.join(request.bad)}"
    if steps_left:
        label += f" (about {steps_left} more steps to find the file)"
    return Mix(request.good, dict.fromkeys(files, request.bad), label)


def _find_cures(judge: Judge, culprit: Culprit) -> None:
    """Finds the compiler options that fix a failing file, and stores them in `culprit`.

    Each option is tried alone. If none helps, this looks for the fewest that help together.
    """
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
        lto = [flag for flag in entry.options if flag.startswith(("-flto", "-fno-lto", "-ipo"))]
        if lto and lto[-1] != "-fno-lto":
            return True
    return False


def _has_no_code(compiled: Compiled) -> bool:
    """Returns whether the compile's object file is known to contain only data, and no code."""
    for path in (compiled.kept_object, compiled.output or ""):
        with suppress(OSError, ELFError), open(path, "rb") as file:
            for section in ELFFile(file).iter_sections():
                is_code = section["sh_flags"] & SH_FLAGS.SHF_EXECINSTR and section["sh_size"]
                if is_code or section.name.startswith(".gnu.lto"):
                    return False
            return True
    return False
