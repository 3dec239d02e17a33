"""Turns the causes of slow compiles into findings: one of each kind, for the worst unit."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from heapq import nlargest
from itertools import islice
from statistics import median

from ctview.analysis.findings import compile_advice as advice
from ctview.analysis.findings.commands import record_build, record_command
from ctview.analysis.findings.compile_causes import Cause, causes
from ctview.analysis.findings.compile_costs import (
    Compile,
    TimedEntry,
    compiles_of,
    is_whole,
    sum_of,
    time_of,
    whole_build,
)
from ctview.analysis.findings.finding import Advice, Finding, Saving
from ctview.analysis.findings.wording import listed, named, seconds, title_with
from ctview.model.display import counted, share
from ctview.model.facts import COMPILER
from ctview.model.profile import Profile

_EXAMINED = 40  # the slowest units
_LONG_BUILD = 10.0  # seconds
_LONG_WAIT = 5.0
_LIBRARY_DETAIL = re.compile(r"(?:^|::)_[_A-Z]")  # a reserved name, which nobody writes
_ABOUT_ONE_FUNCTION = ("huge-function", "huge-initializer", "register-allocation")
_SHOWN_ROWS = 12
_LEADING = 0.2  # of a compile
_TIME = {"cpu": "CPU time", "user": "user time", "wall": "wall time"}


def compile_findings(profile: Profile) -> list[Finding]:
    """Returns the findings about slow compiles, and about a compiler that waits."""
    units = profile.units
    timed = [number for number, unit in enumerate(units) if time_of(unit) > 0 and is_whole(unit)]
    if not timed:
        return []
    jobs = compiles_of(profile, nlargest(_EXAMINED, timed, key=lambda n: time_of(units[n])))
    times = [time_of(units[number]) for number in timed]
    compilers = (time for n, time in zip(timed, times, strict=True) if COMPILER in units[n].facts)
    typical = median(list(compilers) or times)  # a recording has many short jobs of other tools
    cases: defaultdict[str, list[tuple[Cause, Compile]]] = defaultdict(list)
    for job in jobs:
        if not is_program(job):
            for cause in causes(job):
                cases[cause.id].append((cause, job))

    found = {}
    for id, alike in cases.items():
        cause, job = max(alike, key=lambda case: case[0].time)
        stake = sum(each.time for each, _ in alike)
        # In a large build, a unit counts if its cost alone is that of several typical ones.
        if stake >= 0.05 * sum(times) or cause.time >= 3 * typical or id == "checking-build":
            others = (
                f" It also slows {counted(len(alike) - 1, 'other unit')}, by "
                f"{seconds(stake - cause.time)}."
            )
            saving = Saving(stake, by_unit=tuple((one.number, case.time) for case, one in alike))
            found[id] = _finding(cause, job, saving, others if len(alike) > 1 else "")
    build = whole_build(profile, [units[number] for number in timed]) if len(timed) > 1 else None
    if build and build.total >= _LONG_BUILD:
        for cause in causes(build):
            known = found[cause.id].stake if cause.id in found else 0
            if cause.id not in _ABOUT_ONE_FUNCTION and cause.time > 2 * known:
                found[cause.id] = _finding(cause, build, Saving(cause.time), "")
    stakes = [each.stake for each in found.values()]
    waits = (wait for job in filter(None, (build, *jobs)) for wait in _waiting(job, stakes))
    return [*found.values(), *islice(waits, 1)]


def is_program(job: Compile) -> bool:
    """Says whether a unit is a run-time profile that was opened with compile reports."""
    return not any(job.places.get(view) for view in ("passes", "phases", "headers", "templates"))


def _finding(cause: Cause, job: Compile, saving: Saving, others: str) -> Finding:
    culprits = _culprits(cause, job)
    part, where = share(cause.time, job.total), name_of(job)
    if cause.id == "checking-build" and not cause.time:
        title = "This compiler runs self-checks, which inflate all times."
    elif cause.id == "huge-function" and culprits:
        whole = "the build" if job.is_build else "its compile"
        title = title_with(culprits[0].name, f"One function takes {part} of {whole}: ", "")
    else:
        title = title_with(where, f"{cause.what} takes {part} of ", job.title_end)
    evidence = (
        f"{cause.what} takes {seconds(cause.time)} of the {seconds(job.total)} of "
        f"{_TIME[job.metric]} in {where}"
    )
    adds_nothing = [row.name.lower() for row in cause.rows] in ([], [cause.what.lower()])
    evidence += "." if adds_nothing else f": {largest(cause.rows, job)}."
    if culprits:
        evidence += f" The costliest code: {largest(culprits, job)}."
    evidence += f" {cause.doubt}" * bool(cause.doubt) + others
    entries = tuple(row.entry for row in (culprits or cause.rows)[:_SHOWN_ROWS])
    view = job.profile.entries.view[entries[0]] if entries else None
    action, why = _advice(cause, job, culprits)
    stake = saving.seconds
    return Finding(
        cause.id, title, evidence, why, stake, view, entries, action, saving if stake else None
    )


def name_of(job: Compile) -> str:
    """Returns what a sentence calls the compile."""
    unit, profile = job.unit, job.profile
    if job.is_build:
        return "the build"
    if unit.name is None and (len(profile.units) == 1 or unit.row is None):
        return "the compile"
    return unit.name or profile.entries.name[unit.row or 0]


def file_of(job: Compile) -> str:
    """Returns what an action calls the source."""
    if job.is_build:
        return "the slowest files"
    return "this file" if name_of(job) == "the compile" else named(name_of(job))


def largest(rows: list[TimedEntry], job: Compile) -> str:
    """Lists the first three rows, each with its share."""
    return listed([f"{named(row.name)} ({share(row.time, job.total)})" for row in rows[:3]])


def _culprits(cause: Cause, job: Compile) -> list[TimedEntry]:
    """Returns the costliest code, from the first view that explains a fair part of the time."""
    for view in cause.culprits:
        rows = job.rows(view, inclusive=view == "headers", most=_SHOWN_ROWS)
        if view == "functions":
            rows = job.generated_functions(_SHOWN_ROWS)
        if rows and (view in ("templates", "constexpr") or rows[0].time >= 0.1 * cause.time):
            return [row for row in rows if row.time >= 0.1 * rows[0].time]
    return []


def _advice(cause: Cause, job: Compile, culprits: list[TimedEntry]) -> Advice:
    """Returns a flag that removes the cost, or else an edit, or else how to find the code."""
    remedy = advice.REMEDIES[cause.id]
    sentences = [(job.is_fortran and remedy.fortran) or remedy.why]
    leading = [row.name for row in cause.rows[:3] if row.time >= 0.06 * job.total]
    if cause.id in _ABOUT_ONE_FUNCTION:
        flags = [advice.FOR_PASS[name] for name in leading if name in advice.FOR_PASS]
        has_levels = not (job.is_msvc or job.is_nvcc)  # nvcc's -O is for the host's code
        if cause.id != "huge-initializer" and has_levels and _may_optimize_fully(job):
            flags.append("-O1")
        switch = "" if advice.FOR_PASS.keys() & leading[:1] else switch_advice(job)
        if switch or flags:
            sentences.append(switch or f"Without an edit, try {' or '.join(flags)}.")
    elif cause.id == "headers" and leading[:1] == ["preprocessing"]:
        sentences.insert(0, advice.MACROS)
    elif (
        cause.id == "templates"
        and job.is_gcc
        and not job.is_time_report
        and _may_describe_types(job)
    ):
        sentences.append(advice.TYPES_IN_TEMPLATES)

    if flag := remedy.gcc if job.is_gcc else remedy.clang:
        action = f"Add {flag} to the flags of {file_of(job)}"
    elif cause.id == "checking-build":
        action = remedy.edit
    elif job.is_time_report or not remedy.edit:
        action = how_to_name_code(job)
        sentences.append(advice.NAMES_THE_CODE)
    elif cause.id == "templates" and culprits and _LIBRARY_DETAIL.search(culprits[0].name):
        action = f"Use fewer of the library's templates in {file_of(job)}"
    else:
        code = named(culprits[0].name) if culprits else f"the costliest code of {file_of(job)}"
        action = remedy.edit.format(code=code, file=file_of(job))
    return Advice(action, " ".join(sentences))


def switch_advice(job: Compile) -> str:
    """Names the switch of the costliest pass that takes a fifth of the compile and has one."""
    rows = [row for row in job.rows("passes", most=3) if row.time >= _LEADING * job.total]
    if not rows:
        return ""
    from ctview.analysis.glossary.terms import explain_row  # it reads files, so only now

    for row in rows:
        term = explain_row(row.name, "gcc" if job.is_gcc else "llvm")
        if term.off:
            return (
                f"{row.name} takes {share(row.time, job.total)}: try {term.off} on "
                f"{file_of(job)}, and time the program too. {term.caution or ''}"
            ).rstrip()
    return ""


def how_to_name_code(job: Compile) -> str:
    """Returns the step from a time report, which names only passes, to the code at fault."""
    if job.is_msvc:
        return advice.MSVC_DETAILS
    if job.is_nvcc:
        return advice.NVCC_TRACE
    if not job.is_gcc:
        return advice.TRACE
    return record_build(job.profile) if job.is_build else record_command(job.unit)


def _may_optimize_fully(job: Compile) -> bool:
    levels = ["-O0", *(flag for flag in job.flags if flag.startswith("-O"))]
    return not job.flags or bool(re.match(r"-O(?:[2-9]|fast)", levels[-1]))


def _may_describe_types(job: Compile) -> bool:
    levels = ["-g0", *(flag for flag in job.flags if flag.startswith("-g"))]
    return not job.flags or not levels[-1].endswith(("0", "1"))


def _waiting(job: Compile, stakes: list[float]) -> Iterator[Finding]:
    total = job.unit.total
    wall, cpu = total.get("wall", 0.0), job.total + total.get("system", 0.0)
    if job.metric != "user" or "system" not in total or wall < 2.5 * cpu or wall - cpu < _LONG_WAIT:
        return
    reading = {
        metric: [row for row in job.rows("passes", metric=metric) if row.name == "preprocessing"]
        for metric in ("wall", "user", "system")
    }
    working = sum_of(reading["user"]) + sum_of(reading["system"])
    blocked = sum_of(reading["wall"]) - working
    evidence = (
        f"{seconds(wall)} passed in {name_of(job)}, of which the compiler ran for {seconds(cpu)}."
    )
    stake, remedy = wall - cpu, advice.BUSY
    rows = job.rows("passes", metric="wall", most=_SHOWN_ROWS)
    if blocked / (wall - cpu) > working / max(cpu, 0.01) + 0.4:
        evidence += f" {seconds(blocked)} of the wait is in preprocessing, which opens the files."
        remedy, rows = advice.SLOW_FILES, reading["wall"]
    else:
        # A busy machine stretches all work alike: mending any cause shortens the wait too.
        stake = min([stake, *stakes])
    title = f"The compiler waits, and does not run, for {share(wall - cpu, wall)} of the time."
    entries = tuple(row.entry for row in rows)
    view = "passes" if rows else None
    yield Finding("waiting", title, evidence, remedy.why, stake, view, entries, remedy.action)
