"""Reports a build's costliest job, if no more specific finding explains its cost."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection
from heapq import nlargest
from statistics import median

from ctview.analysis.build.schedule import Schedule
from ctview.analysis.detect_library_code import Ownership
from ctview.analysis.findings import commands
from ctview.analysis.findings.compile_costs import (
    CompileTimes,
    TimedEntry,
    compiles_of,
    is_fully_timed,
    time_of,
)
from ctview.analysis.findings.compile_time import (
    compile_name,
    lacks_compiler_timings,
    leading_phase_of,
)
from ctview.analysis.findings.finding import Advice, Finding, Saving
from ctview.analysis.findings.ranking import elapsed_gain, work_of
from ctview.analysis.findings.wording import named, seconds, title_with
from ctview.model.costs import positions
from ctview.model.deferred import within
from ctview.model.display import share
from ctview.model.facts import CRITICAL, KIND
from ctview.model.profile import Profile, Unit
from ctview.source.system_paths import is_system_path

_LEAST_TIME, _LEAST_SHARE, _LEAST_RATIO = 1.0, 0.1, 1.5  # seconds; of the build; to the median job
_LONG_BUILD = 5.0  # seconds
_EXPLAINED = 1 / 3  # of the job's time
_CANDIDATES, _MOST_ROWS = 3, 500
_CODE_VIEWS = ("headers", "instantiations", "functions")
_TEMPLATE = re.compile(r"[\w:]+")


def largest_job(
    profile: Profile, plan: Schedule | None, found: Collection[Finding], *, even_if_usual: bool
) -> Finding | None:
    """Returns the finding `largest-cost` for the compile or link that delays a build most.

    Returns None if a finding in `found` already explains that job's time. By default, also returns
    None if the job is not much slower than the others. With `even_if_usual`, such a job is still
    reported for a long build.
    """
    units = profile.units
    jobs = {n: work_of(unit) for n, unit in enumerate(units) if _is_job(unit)}
    if len(jobs) < 2:
        return None
    # The compiles of one file share a row. They are summed, and the longest represents them.
    by_row: defaultdict[int | None, dict[int, float]] = defaultdict(dict)
    for number, time in jobs.items():
        by_row[units[number].row][number] = time
    compiles = {max(parts, key=parts.__getitem__): parts for parts in by_row.values()}
    times = {number: sum(parts.values()) for number, parts in compiles.items()}
    candidates = nlargest(_CANDIDATES, times, key=times.__getitem__)
    on_path = [number for number in times if CRITICAL in units[number].facts]
    candidates += nlargest(1, on_path, key=lambda number: units[number].duration)
    gains = {n: elapsed_gain(plan, compiles[n]) / plan.elapsed if plan else 0 for n in candidates}
    number = max(candidates, key=lambda n: (round(gains[n], 6), times[n]))
    unit, time = units[number], times[number]
    # As in the tables, a job with only a duration is left out of the others' 100%.
    whole = sum(map(time_of if time_of(unit) else work_of, units))
    usual = median([other for n, other in times.items() if n != number] or [0])
    stands_out = time >= max(_LEAST_TIME, _LEAST_RATIO * usual)
    stands_out = stands_out and max(time / whole, gains[number]) >= _LEAST_SHARE
    if not (stands_out or (even_if_usual and whole >= _LONG_BUILD)):
        return None
    for finding in found:
        savings = finding.saving.by_unit if finding.saving else ()
        if sum(saved for n, saved in savings if n in compiles[number]) >= _EXPLAINED * time:
            return None

    job = compiles_of(profile, [number])[0]
    name = compile_name(job)
    evidence = f"It takes {seconds(time)} of the {seconds(whole)} of all jobs"
    if len(compiles[number]) > 1:
        evidence += f", in {len(compiles[number])} compiles of up to {seconds(jobs[number])}"
    if plan and CRITICAL in unit.facts:
        evidence += (
            f", and is on the critical path for {seconds(unit.duration)} of the "
            f"{seconds(plan.elapsed)} elapsed"
        )
    if lacks_compiler_timings(job):
        if any(f.id == "serial-build" and f.entries[:1] == (unit.row,) for f in found):
            return None
        inside, advice = "", _without_details(profile, unit)
    else:
        inside, advice = _costly_library(job) or _by_phase(job)
    claim = f" is the largest cost: {share(time, whole)} of the build{job.title_end}"
    if time < max(times.values()):
        claim = " is the largest cost on the critical path."
    title, evidence = title_with(name, "", claim), f"{evidence}. {inside}".rstrip()
    rows = () if unit.row is None else (unit.row,)
    saving = Saving(time, by_unit=tuple(compiles[number].items()))
    action, why = advice
    return Finding("largest-cost", title, evidence, why, time, "files", rows, action, saving)


def _is_job(unit: Unit) -> bool:
    return (
        unit.row is not None
        and unit.name != "(other)"
        and is_fully_timed(unit)
        and work_of(unit) > 0
    )


def _without_details(profile: Profile, unit: Unit) -> Advice:
    kind, name = unit.facts.get(KIND), named(unit.name or "this job")
    if kind == "link":
        return Advice(commands.tune(profile, "linker"), "`ctview tune` tries other linkers.")
    if kind == "tool":
        return Advice(
            f"Profile {name} by itself: run its command under ctview record --as-program",
            "This profile has only the job's total time.",
        )
    if "record" in profile.formats:
        return _split(name)
    return Advice(
        commands.record_build(profile),
        "This profile has only the job's total time. To see the time of the job's headers, "
        "templates and functions, run a clean build under `ctview record`.",
    )


def _by_phase(job: CompileTimes) -> tuple[str, Advice]:
    if lead := leading_phase_of(job):
        return lead.evidence, Advice(lead.action, lead.advice)
    return "", _split(named(compile_name(job)))


def _split(name: str) -> Advice:
    return Advice(
        f"Split {name} into smaller sources", "The smaller sources can then compile in parallel."
    )


def _costly_library(job: CompileTimes) -> tuple[str, Advice] | None:
    """Returns (explanation, advice) if one library template takes much of a compile, or else None.

    The template's time has three parts: parsing its header, instantiating it and compiling its
    functions. A profile does not say which functions belong to a template. So a library function is
    counted if its name contains the header's name, such as `regex`.
    """
    profile, rows = job.profile, _code_rows(job)
    if not rows["instantiations"]:
        return None
    root, owner = rows["instantiations"][0], Ownership(profile)
    template = _TEMPLATE.match(root.name)
    if not template or not owner.is_foreign(root.entry):
        return None
    for header in rows["headers"]:
        word = header.name.rpartition("/")[2].partition(".")[0]
        if not is_system_path(header.name) or word not in re.split("[:_]", template[0]):
            continue
        functions = [row for row in rows["functions"] if word in row.name]
        generating = sum(row.time for row in functions if owner.is_foreign(row.entry))
        if header.time + root.time + generating < _EXPLAINED * job.total:
            return None
        evidence = (
            f"Much of that is {template[0]}: its header takes {share(header.time, job.total)}, "
            f"instantiating it takes {share(root.time, job.total)}, and compiling library "
            f"functions with `{word}` in their names takes {share(generating, job.total)}."
        )
        return evidence, Advice(
            f"Replace {template[0]} in {named(compile_name(job))} with lighter code",
            "Every source that uses this template compiles the library's code again. If you need "
            "the template, use it only in one source that you rarely edit.",
        )
    return None


def _code_rows(job: CompileTimes) -> dict[str, list[TimedEntry]]:
    """Returns a compile's costliest headers, template instantiations and functions.

    The dict's keys are "headers", "instantiations" and "functions". A function has its self time.
    The time of a header or instantiation includes the work nested in it.
    """
    entries, shares = job.profile.entries, within(job.profile, {job.number}, _CODE_VIEWS)
    own, total = shares.costs.own.get(job.metric), shares.costs.total.get(job.metric)
    times: defaultdict[str, list[tuple[float, int]]] = defaultdict(list)
    for place in positions(shares.right, {job.number}):
        view = entries.view[shares.left[place]]
        column = own if view == "functions" else total
        if column and column[place] > 0:
            times[view].append((column[place], shares.left[place]))
    return {
        view: [TimedEntry(t, e, entries.name[e]) for t, e in nlargest(_MOST_ROWS, times[view])]
        for view in _CODE_VIEWS
    }
