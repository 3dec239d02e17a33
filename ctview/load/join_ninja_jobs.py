"""Joins each time trace or time report to the ninja job that wrote it."""

from __future__ import annotations

import os
from collections import defaultdict
from dataclasses import replace
from datetime import datetime
from itertools import takewhile
from pathlib import PureWindowsPath

from ctview.model.display import first_few
from ctview.model.facts import NINJA_LOG, OUTPUT, STARTED, TRACE
from ctview.model.profile import Profile, Unit

JOB_WALL = "job_wall"
_SLACK = 2.0  # seconds; a file system's clock is coarse
_NAMED_IN_WARNING = 3


def join_traces_to_jobs(profile: Profile) -> Profile:
    """Returns a profile in which each compile's trace or time report is joined to its ninja job.

    The time that the compiler measured stays in the metric `wall`. The time that ninja measured
    moves to the metric `job_wall`, even for jobs with no trace. `profile` must be a result of
    `merge`. Its data is changed in place, so it must not be used afterwards.
    """
    units = profile.units
    traces = [n for n, unit in enumerate(units) if TRACE in unit.facts]
    jobs = [n for n, unit in enumerate(units) if _is_job(unit) and "wall" in unit.total]
    if not jobs:
        return profile
    reports = _reports(profile)
    if not traces and not reports:
        return profile
    job_of = _pairs(units, traces, jobs)
    shifts, zero = _clock(units, jobs, job_of)
    stale = [units[t].facts[TRACE] for t, j in job_of.items() if _is_stale(units[t], units[j])]
    job_of |= _pairs_by_name(units, reports, set(jobs) - set(job_of.values()))
    changed = {}
    for number in jobs:
        job = _shifted(units[number], shifts.get(units[number].facts[NINJA_LOG]))
        changed[number] = replace(job, total={JOB_WALL: job.total["wall"]})
    for number in (*traces, *reports):
        trace = units[number]
        if number in job_of:
            job = changed[job_of[number]]
            total, facts = trace.total | job.total, trace.facts | job.facts
            changed[number] = replace(trace, total=total, facts=facts, start=job.start, end=job.end)
        else:
            in_build = zero is not None and trace.start is not None and trace.start >= zero
            changed[number] = _shifted(trace, -zero if zero is not None and in_build else None)
    from ctview.model.replace_units import with_units  # needs numpy

    joined = with_units(profile, changed, set(job_of.values()))
    joined.metrics = profile.metrics | {JOB_WALL: "seconds"}
    joined.warnings = [*profile.warnings, *_stale_warning(stale)]
    return joined


def _is_job(unit: Unit) -> bool:
    return NINJA_LOG in unit.facts and OUTPUT in unit.facts and TRACE not in unit.facts


def _pairs(units: list[Unit], traces: list[int], jobs: list[int]) -> dict[int, int]:
    """Maps each trace to the ninja job that wrote it. Traces and jobs are indexes into `units`.

    The trace's path is matched to the job's output path. Clang puts `x.json` beside `x.o`, and lld
    puts `x.time-trace` beside `x`.
    """
    here, made = os.getcwd(), {}
    for job in jobs:
        facts = units[job].facts
        output = facts[OUTPUT].replace("\\", "/")
        path = os.path.normpath(os.path.join(here, os.path.dirname(facts[NINJA_LOG]), output))
        made[path + ".time-trace"] = made[path + ".json"] = job  # lld's, and nvcc's
        stem, ending = os.path.splitext(path)
        if ending in (".o", ".obj") or stem + ".json" not in made:
            made[stem + ".json"] = job
    job_of, taken = {}, set()
    for trace in traces:
        path = os.path.normpath(os.path.join(here, units[trace].facts[TRACE]))
        found = made.get(path.removesuffix(".gz"))
        if found is not None and found not in taken:
            job_of[trace] = found
            taken.add(found)
    # -ftime-trace=FOLDER, or a copy, leaves only the file's own name and the time to go by.
    namesakes = defaultdict(list)
    if len(job_of) < len(traces):
        for path, job in made.items():
            namesakes[os.path.basename(path)].append(job)
    for trace in traces:
        if trace not in job_of:
            name = os.path.basename(units[trace].facts[TRACE]).removesuffix(".gz")
            fits = [
                j for j in namesakes[name] if j not in taken and _ran_in(units[trace], units[j])
            ]
            if len(fits) == 1:
                job_of[trace] = fits[0]
                taken.add(fits[0])
    return job_of


def _reports(profile: Profile) -> list[int]:
    """Returns the ids of the compiles that were parsed from -ftime-report output.

    Such output is typically part of a build log.
    """
    if profile.views.keys().isdisjoint(("passes", "phases")):
        return []
    return [
        number
        for number, unit in enumerate(profile.units)
        if unit.start is None and unit.facts.keys().isdisjoint((TRACE, NINJA_LOG))
    ]


def _pairs_by_name(units: list[Unit], reports: list[int], jobs: set[int]) -> dict[int, int]:
    """Maps each time report to the ninja job whose object file best matches its source path.

    Reports and jobs are given as indexes into `units`. Ambiguous matches are left out.
    """
    namesakes = defaultdict(list)
    for job in jobs:
        path = PureWindowsPath(units[job].facts[OUTPUT])  # it takes either kind of slash
        if path.suffix in (".o", ".obj"):
            namesakes[PureWindowsPath(path.stem).stem].append((path, job))
    claims = defaultdict(list)
    for report in reports:
        source = PureWindowsPath(units[report].name or "")
        by_likeness = defaultdict(list)
        for path, job in namesakes[source.stem]:
            folders = zip(reversed(source.parent.parts), reversed(path.parent.parts), strict=False)
            shared = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], folders))
            if path.stem in (source.name, source.stem):
                by_likeness[shared].append(job)
        if by_likeness and len(best := by_likeness[max(by_likeness)]) == 1:
            claims[best[0]].append(report)
    return {claimants[0]: job for job, claimants in claims.items() if len(claimants) == 1}


def _started(job: Unit) -> float | None:
    try:
        return datetime.fromisoformat(job.facts[STARTED]).timestamp()
    except (KeyError, ValueError):
        return None


def _ran_in(trace: Unit, job: Unit) -> bool:
    started, wall = _started(job), job.total["wall"]
    if started is None or trace.start is None or trace.total.get("wall", 0) > wall + 0.01:
        return False
    return started - _SLACK <= trace.start <= started + wall + _SLACK


def _is_stale(trace: Unit, job: Unit) -> bool:
    started = _started(job)
    return started is not None and trace.end is not None and trace.end < started - _SLACK


def _stale_warning(stale: list[str]) -> list[str]:
    names = first_few(stale, _NAMED_IN_WARNING)
    cause = (
        "older than the job in the ninja log that last built the same object file or program, so "
        "the trace is out of date; did that job run without -ftime-trace?"
    )
    return [f"{names}: {cause}"] if stale else []


def _clock(
    units: list[Unit], jobs: list[int], job_of: dict[int, int]
) -> tuple[dict[str, float], float | None]:
    """Puts several ninja logs on one time axis. Each log counts from its own build's start.

    Returns a pair. The first item maps each log's path to the seconds to add to its times. The
    second is when the first build started, in seconds since the epoch, or None if that is unknown.
    """
    trace_of = {job: units[trace] for trace, job in job_of.items()}
    guesses = defaultdict(list)
    for number in jobs:
        job = units[number]
        started = _started(job) or (trace_of[number].start if number in trace_of else None)
        if job.start is not None and started is not None:
            guesses[job.facts[NINJA_LOG]].append(started - job.start)
    origins = {log: sorted(starts)[len(starts) // 2] for log, starts in guesses.items()}
    if not origins:  # the logs' order is unknown, so only the first keeps its times
        return {units[jobs[0]].facts[NINJA_LOG]: 0.0}, None
    zero = min(origins.values())
    return {log: origin - zero for log, origin in origins.items()}, zero


def _shifted(unit: Unit, shift: float | None) -> Unit:
    if shift is None or unit.start is None or unit.end is None:
        return replace(unit, start=None, end=None)
    return replace(unit, start=unit.start + shift, end=unit.end + shift)
