"""Reports why compiles are slow or, if no known cause applies, which phase takes longest."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from heapq import nlargest
from itertools import filterfalse, islice
from statistics import median

from ctview.analysis.findings import compile_advice as advice
from ctview.analysis.findings.commands import record_build, record_command
from ctview.analysis.findings.compile_causes import Slowdown, causes, unlisted_time
from ctview.analysis.findings.compile_costs import (
    CompileTimes,
    TimedEntry,
    compiles_of,
    is_fully_timed,
    sum_of,
    time_of,
    whole_build,
)
from ctview.analysis.findings.finding import Advice, Finding, Saving
from ctview.analysis.findings.wording import listed, named, seconds, title_with
from ctview.analysis.glossary.families import family_of
from ctview.model.display import counted, share
from ctview.model.facts import COMPILER, WHOLE_BUILD
from ctview.model.profile import Profile

_EXAMINED = 40  # the slowest units
_LONG_BUILD = 10.0  # seconds
_LONG_WAIT = 5.0
_LIBRARY_DETAIL = re.compile(r"(?:^|::)_[_A-Z]")  # a reserved name, internal to a library
_ABOUT_ONE_FUNCTION = ("huge-function", "huge-initializer", "register-allocation")
_SHOWN_ROWS = 12
_LEADING = 0.2  # of a compile
_TIME = {"cpu": "CPU time", "user": "user time", "wall": "wall time"}
_SLOW_COMPILE, _SLOW_BUILD = 3.0, 5.0  # seconds
_FRONT_PHASE = re.compile(
    r"pars|deferred|front.?end|IR generation|cudafe|\(preprocessing", re.IGNORECASE
)
_FRONT_FAMILIES = ("front-end", "templates", "constexpr", "lookup")


def compile_findings(profile: Profile) -> list[Finding]:
    """Returns one finding for each cause of slow compiles, such as templates or headers.

    A cause may affect several translation units. Its finding describes the worst affected one. A
    further finding is added if the compiler spends most of its time waiting rather than running.
    """
    units = profile.units
    timed = _timed_units(profile)
    if not timed:
        return []
    jobs = compiles_of(profile, nlargest(_EXAMINED, timed, key=lambda n: time_of(units[n])))
    times = [time_of(units[number]) for number in timed]
    compilers = (time for n, time in zip(timed, times, strict=True) if COMPILER in units[n].facts)
    typical = median(list(compilers) or times)  # a recording has many short jobs of other tools
    cases: defaultdict[str, list[tuple[Slowdown, CompileTimes]]] = defaultdict(list)
    for job in jobs:
        if not lacks_compiler_timings(job):
            for cause in causes(job):
                cases[cause.id].append((cause, job))

    found = {}
    for id, matches in cases.items():
        cause, job = max(matches, key=lambda match: match[0].time)
        by_unit = tuple((slowed.number, its_cause.time) for its_cause, slowed in matches)
        stake = sum(time for _, time in by_unit)
        # In a large build, a cause counts if it costs as much as several typical compiles.
        if stake >= 0.05 * sum(times) or cause.time >= 3 * typical or id == "checking-build":
            found[id] = _finding(cause, job, Saving(stake, by_unit=by_unit))
    build = whole_build(profile, [units[number] for number in timed]) if len(timed) > 1 else None
    if build and build.total >= _LONG_BUILD:
        for cause in causes(build):
            reported = found[cause.id].stake if cause.id in found else 0
            if cause.id not in _ABOUT_ONE_FUNCTION and cause.time > 2 * reported:
                found[cause.id] = _finding(cause, build, Saving(cause.time))
    stakes = [finding.stake for finding in found.values()]
    waits = (wait for job in filter(None, (build, *jobs)) for wait in _waiting(job, stakes))
    return [*found.values(), *islice(waits, 1)]


def _timed_units(profile: Profile) -> list[int]:
    return [n for n, unit in enumerate(profile.units) if time_of(unit) > 0 and is_fully_timed(unit)]


def lacks_compiler_timings(job: CompileTimes) -> bool:
    """Returns whether a job has no times for compiler passes, phases, headers or templates.

    For example, a link job has no such times. Neither does a profile of a running program. ctview
    treats that profile as a job if the user opens it together with compile-time reports.
    """
    return not any(job.places.get(view) for view in ("passes", "phases", "headers", "templates"))


def _finding(cause: Slowdown, job: CompileTimes, saving: Saving) -> Finding:
    culprits = _culprits(cause, job)
    part, where = share(cause.time, job.total), compile_name(job)
    if cause.id == "checking-build" and not cause.time:
        title = "This compiler runs internal self-checks, which inflate all compile times."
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
    evidence += "." if adds_nothing else f": {_top_three(cause.rows, job)}."
    if culprits:
        evidence += f" The costliest code: {_top_three(culprits, job)}."
    if cause.doubt:
        evidence += f" {cause.doubt}"
    if len(saving.by_unit) > 1:
        others = counted(len(saving.by_unit) - 1, "other translation unit")
        evidence += f" It also slows {others}, by {seconds(saving.seconds - cause.time)}."
    entries = tuple(row.entry for row in (culprits or cause.rows)[:_SHOWN_ROWS])
    view = job.profile.entries.view[entries[0]] if entries else None
    action, why = _advice(cause, job, culprits)
    stake = saving.seconds
    return Finding(
        cause.id, title, evidence, why, stake, view, entries, action, saving if stake else None
    )


def compile_name(job: CompileTimes) -> str:
    """Returns how a finding refers to a compile: its file name, "the compile" or "the build"."""
    unit, profile = job.unit, job.profile
    if job.is_build:
        return "the build"
    if unit.name is None and (len(profile.units) == 1 or unit.row is None):
        return "the compile"
    return unit.name or profile.entries.name[unit.row or 0]


def _file_name(job: CompileTimes) -> str:
    """Returns how advice refers to the source: its name, "this file" or "the slowest files"."""
    if job.is_build:
        return "the slowest files"
    return "this file" if compile_name(job) == "the compile" else named(compile_name(job))


def _top_three(rows: list[TimedEntry], job: CompileTimes) -> str:
    """Formats the first three rows as `a (40%), b (20%) and c (5%)` of the compile's time."""
    return listed([f"{named(row.name)} ({share(row.time, job.total)})" for row in rows[:3]])


def _culprits(cause: Slowdown, job: CompileTimes) -> list[TimedEntry]:
    """Returns the headers, templates, functions or lines most responsible for a compile's slowdown.

    `cause.culprits` names the tables to search, in order. The rows come from the first table that
    accounts for enough of the slowdown's time. Returns [] if no table accounts for enough.
    """
    for view in cause.culprits:
        rows = job.rows(view, inclusive=view == "headers", most=_SHOWN_ROWS)
        if view == "functions":
            rows = job.generated_functions(_SHOWN_ROWS)
        if rows and (view in ("templates", "constexpr") or rows[0].time >= 0.1 * cause.time):
            return [row for row in rows if row.time >= 0.1 * rows[0].time]
    return []


def _advice(cause: Slowdown, job: CompileTimes, culprits: list[TimedEntry]) -> Advice:
    """Returns what the user should do about one cause of a slow compile, and why.

    If a compiler flag removes the cost, that flag is suggested. Otherwise a source edit is
    suggested. If the slow code is unknown, the advice says how to find it.
    """
    remedy = advice.REMEDIES[cause.id]
    sentences = [(job.is_fortran and remedy.fortran) or remedy.why]
    leading = [row.name for row in cause.rows[:3] if row.time >= 0.06 * job.total]
    if cause.id in _ABOUT_ONE_FUNCTION:
        flags = [advice.FOR_PASS[name] for name in leading if name in advice.FOR_PASS]
        has_levels = not (job.is_msvc or job.is_nvcc)  # nvcc's -O is for the host's code
        if cause.id != "huge-initializer" and has_levels and _may_optimize_fully(job):
            flags.append("-O1")
        switch = "" if advice.FOR_PASS.keys() & leading[:1] else _disable_pass_advice(job)
        if switch or flags:
            sentences.append(switch or f"To avoid editing the source, try {' or '.join(flags)}.")
    elif cause.id == "headers" and leading[:1] == ["preprocessing"]:
        sentences.insert(0, advice.MACROS)
    elif cause.id == "templates" and _may_include_debug_info(job):
        sentences.append(advice.TYPES_IN_TEMPLATES)

    if flag := remedy.gcc if job.is_gcc else remedy.clang:
        action = f"Add {flag} to the flags of {_file_name(job)}"
    elif cause.id == "checking-build":
        action = remedy.edit
    elif job.is_time_report or not remedy.edit:
        action = _how_to_find_slow_code(job)
        sentences.append(advice.SHOWS_THE_CODE)
    elif cause.id == "templates" and culprits and _LIBRARY_DETAIL.search(culprits[0].name):
        action = f"Use fewer of the library's templates in {_file_name(job)}"
    else:
        code = named(culprits[0].name) if culprits else f"the costliest code of {_file_name(job)}"
        action = remedy.edit.format(code=code, file=_file_name(job))
    return Advice(action, " ".join(sentences))


def _disable_pass_advice(job: CompileTimes) -> str:
    """Returns a sentence that suggests a flag to turn off a costly compiler pass.

    Returns "" unless a pass that has such a flag takes at least a fifth of the compile time.
    """
    rows = [row for row in job.rows("passes", most=3) if row.time >= _LEADING * job.total]
    if not rows:
        return ""
    from ctview.analysis.glossary.terms import explain_row  # reads files, so imported late

    for row in rows:
        term = explain_row(row.name, "gcc" if job.is_gcc else "llvm")
        if term.off:
            return (
                f"{row.name} takes {share(row.time, job.total)}: try {term.off} on "
                f"{_file_name(job)}, and check the run time. {term.caution or ''}"
            ).rstrip()
    return ""


def _how_to_find_slow_code(job: CompileTimes) -> str:
    """Returns advice on how to profile a compile again to see which source code is slow.

    The advice is a compiler flag such as -ftime-trace or, for GCC, a `ctview record` command.
    """
    if job.is_msvc:
        return advice.MSVC_DETAILS
    if job.is_nvcc:
        return advice.NVCC_TRACE
    if not job.is_gcc:
        return advice.TRACE
    return record_build(job.profile) if job.is_build else record_command(job.unit)


def _may_optimize_fully(job: CompileTimes) -> bool:
    levels = ["-O0", *(flag for flag in job.flags if flag.startswith("-O"))]
    return not job.flags or bool(re.match(r"-O(?:[2-9]|fast)", levels[-1]))


def _may_include_debug_info(job: CompileTimes) -> bool:
    """Returns whether the time reported for templates might include time spent on debug info.

    This is possible only in a GCC profile from `ctview record`. The compile must have used -g2 or
    higher, or its flags must be unknown.
    """
    if not job.is_gcc or job.is_time_report:
        return False
    levels = ["-g0", *(flag for flag in job.flags if flag.startswith("-g"))]
    return not job.flags or not levels[-1].endswith(("0", "1"))


def _waiting(job: CompileTimes, stakes: list[float]) -> Iterator[Finding]:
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
    name = compile_name(job)
    evidence = f"The compiler ran for only {seconds(cpu)} of the {seconds(wall)} that {name} took."
    stake, remedy = wall - cpu, advice.BUSY
    rows = job.rows("passes", metric="wall", most=_SHOWN_ROWS)
    if blocked / (wall - cpu) > working / max(cpu, 0.01) + 0.4:
        evidence += f" {seconds(blocked)} of the wait is in preprocessing, which opens the files."
        remedy, rows = advice.SLOW_FILES, reading["wall"]
    else:
        # A busy machine slows all work equally, so fixing any cause shortens the wait too.
        stake = min([stake, *stakes])
    title = f"The compiler is waiting, not running, for {share(wall - cpu, wall)} of the time."
    entries = tuple(row.entry for row in rows)
    view = "passes" if rows else None
    yield Finding("waiting", title, evidence, remedy.why, stake, view, entries, remedy.action)


def leading_phase(profile: Profile, *, only_if_slow: bool = False) -> Finding | None:
    """Returns a finding for the costliest compiler phase of the slowest compile, or None.

    If no single compile is slow, the finding is about the sum of all compiles. If that sum is also
    small and `only_if_slow` is set, the result is None.
    """
    units = profile.units
    timed = _timed_units(profile)
    slow = nlargest(3, timed, key=lambda number: time_of(units[number]))
    least = max(_SLOW_COMPILE, 0.05 * sum(map(time_of, units)))
    slow = [number for number in slow if time_of(units[number]) >= least]
    jobs = compiles_of(profile, slow) if slow else []
    job = next(filterfalse(lacks_compiler_timings, jobs), None)
    is_long_build = len(timed) > 1 and sum(map(time_of, units)) >= _SLOW_BUILD
    if job is None and timed and (is_long_build or not only_if_slow):
        is_build = len(timed) > 1
        whole = [units[number] for number in timed]
        job = whole_build(profile, whole) if is_build else compiles_of(profile, timed)[0]
    # A known cause may hide in the rows that an excerpt lacks.
    if job is None or (only_if_slow and unlisted_time(job) > job.total / 2):
        return None
    return leading_phase_of(job)


def leading_phase_of(job: CompileTimes) -> Finding | None:
    """Returns a finding for the costliest phase or pass of a compile, or None if unknown."""
    passes = _named_rows(job, "passes")
    for view, rows in (("phases", _named_rows(job, "phases")), ("passes", passes)):
        if rows and rows[0].time >= job.total - sum_of(rows):  # no absent row can be larger
            return _phase_finding(job, view, rows, passes)
    return None


def _named_rows(job: CompileTimes, view: str) -> list[TimedEntry]:
    return [row for row in job.rows(view) if not row.name.startswith("(")]


def _is_front_end(name: str, view: str) -> bool:
    if view == "phases":
        return bool(_FRONT_PHASE.search(name))
    return family_of(name) in _FRONT_FAMILIES


def _front_end_code(job: CompileTimes) -> list[TimedEntry]:
    """Returns the three templates, at most, that cost the compiler's front end the most time.

    Returns headers instead if the compiler is MSVC, or if the report only summarizes a whole build.
    """
    if job.is_msvc or WHOLE_BUILD in job.unit.facts:
        return job.rows("headers", inclusive=True, most=3)
    return job.rows("templates", most=3)


def _phase_finding(
    job: CompileTimes, view: str, rows: list[TimedEntry], passes: list[TimedEntry]
) -> Finding:
    lead, name = rows[0], compile_name(job)
    evidence = (
        f"Of the {seconds(job.total)} in {name}, the largest parts are {_top_three(rows, job)}."
    )
    is_front_end = _is_front_end(lead.name, view)
    passes = [row for row in passes if _is_front_end(row.name, "passes") == is_front_end]
    if passes and view == "phases" and job.is_time_report:
        end = "front" if is_front_end else "back"
        evidence += f" The {end} end's costliest listed passes: {_top_three(passes, job)}."
    remedy = advice.FRONT_END if is_front_end else advice.BACK_END
    sentences = [(job.is_fortran and remedy.fortran) or remedy.why, _disable_pass_advice(job)]
    action = remedy.edit.format(file=_file_name(job))
    if job.is_nvcc and lead.name.startswith(("cicc", "ptxas")):
        sentences = [advice.CUDA_DEVICE_CODE.why]
        action = advice.CUDA_DEVICE_CODE.action.format(file=_file_name(job))
    lacks_headers = job.is_msvc and is_front_end and not job.places.get("headers")
    if job.is_time_report or lacks_headers:
        action = _how_to_find_slow_code(job)
        sentences.append(advice.SHOWS_THE_CODE)
    elif job.is_fortran and is_front_end:
        action = f"Add an `only:` list to each `use` statement of {_file_name(job)}"
    code = _front_end_code(job) if is_front_end else job.generated_functions(3)
    if code := [row for row in code if row.time >= 0.05 * job.total]:
        evidence += f" The costliest code: {_top_three(code, job)}."
    takes = f"{named(lead.name)} takes {share(lead.time, job.total)} of "
    title = title_with(name, takes, job.title_end)
    steps = " ".join(filter(None, sentences))
    saving = Saving(lead.time, by_unit=() if job.is_build else ((job.number, lead.time),))
    return Finding(
        "leading-phase", title, evidence, steps, lead.time, view, (lead.entry,), action, saving
    )
