"""Says what leads in a compile that matches no known cause, and what to do next."""

from __future__ import annotations

import re
from heapq import nlargest
from itertools import filterfalse

from ctview.analysis.findings import compile_advice as advice
from ctview.analysis.findings.compile_causes import unlisted
from ctview.analysis.findings.compile_costs import (
    Compile,
    TimedEntry,
    compiles_of,
    is_whole,
    sum_of,
    time_of,
    whole_build,
)
from ctview.analysis.findings.compile_time import (
    file_of,
    how_to_name_code,
    is_program,
    largest,
    name_of,
    switch_advice,
)
from ctview.analysis.findings.finding import Finding, Saving
from ctview.analysis.findings.wording import named, seconds, title_with
from ctview.analysis.glossary.families import family_of
from ctview.model.display import share
from ctview.model.facts import WHOLE_BUILD
from ctview.model.profile import Profile

_SLOW, _LONG_BUILD = 3.0, 5.0  # seconds
_FRONT_PHASE = re.compile(
    r"pars|deferred|front.?end|IR generation|cudafe|\(preprocessing", re.IGNORECASE
)
_FRONT_FAMILIES = ("front-end", "templates", "constexpr", "lookup")


def leading_phase(profile: Profile, *, only_if_slow: bool = False) -> Finding | None:
    """Describes the largest phase of the slowest compile, or of a build of quick ones."""
    units = profile.units
    timed = [number for number, unit in enumerate(units) if time_of(unit) > 0 and is_whole(unit)]
    slow = nlargest(3, timed, key=lambda number: time_of(units[number]))
    least = max(_SLOW, 0.05 * sum(map(time_of, units)))
    slow = [number for number in slow if time_of(units[number]) >= least]
    job = next(filterfalse(is_program, compiles_of(profile, slow)), None) if slow else None
    is_long_build = len(timed) > 1 and sum(map(time_of, units)) >= _LONG_BUILD
    if job is None and timed and (is_long_build or not only_if_slow):
        is_build = len(timed) > 1
        whole = [units[number] for number in timed]
        job = whole_build(profile, whole) if is_build else compiles_of(profile, timed)[0]
    # A known cause may hide in the rows that an excerpt lacks.
    if job is None or (only_if_slow and unlisted(job) > job.total / 2):
        return None
    return leading_phase_of(job)


def leading_phase_of(job: Compile) -> Finding | None:
    """Describes the largest phase of one compile, or of the sum of all."""
    passes = _named_rows(job, "passes")
    for view, rows in (("phases", _named_rows(job, "phases")), ("passes", passes)):
        if rows and rows[0].time >= job.total - sum_of(rows):  # no absent row can be larger
            return _finding(job, view, rows, passes)
    return None


def _named_rows(job: Compile, view: str) -> list[TimedEntry]:
    return [row for row in job.rows(view) if not row.name.startswith("(")]


def _is_front_end(name: str, view: str) -> bool:
    if view == "phases":
        return bool(_FRONT_PHASE.search(name))
    return family_of(name) in _FRONT_FAMILIES


def _front_end_code(job: Compile) -> list[TimedEntry]:
    """Returns the costliest templates or, where the input does not time them apart, headers."""
    if job.is_msvc or WHOLE_BUILD in job.unit.facts:
        return job.rows("headers", inclusive=True, most=3)
    return job.rows("templates", most=3)


def _finding(job: Compile, view: str, rows: list[TimedEntry], passes: list[TimedEntry]) -> Finding:
    lead = rows[0]
    evidence = f"Of the {seconds(job.total)} in {name_of(job)}, these lead: {largest(rows, job)}."
    is_front_end = _is_front_end(lead.name, view)
    passes = [row for row in passes if _is_front_end(row.name, "passes") == is_front_end]
    if passes and view == "phases" and job.is_time_report:
        end = "front" if is_front_end else "back"
        evidence += f" The {end} end's costliest listed passes: {largest(passes, job)}."
    remedy = advice.FRONT_END if is_front_end else advice.BACK_END
    sentences = [(job.is_fortran and remedy.fortran) or remedy.why, switch_advice(job)]
    action = remedy.edit.format(file=file_of(job))
    if job.is_nvcc and lead.name.startswith(("cicc", "ptxas")):
        sentences = [advice.CUDA_DEVICE_CODE.why]
        action = advice.CUDA_DEVICE_CODE.action.format(file=file_of(job))
    lacks_headers = job.is_msvc and is_front_end and not job.places.get("headers")
    if job.is_time_report or lacks_headers:
        action = how_to_name_code(job)
        sentences.append(advice.NAMES_THE_CODE)
    elif job.is_fortran and is_front_end:
        action = f"Add only: lists to the use statements of {file_of(job)}"
    code = _front_end_code(job) if is_front_end else job.generated_functions(3)
    if code := [row for row in code if row.time >= 0.05 * job.total]:
        evidence += f" The costliest code: {largest(code, job)}."
    takes = f"{named(lead.name)} leads, with {share(lead.time, job.total)} of "
    title = title_with(name_of(job), takes, job.title_end)
    steps = " ".join(filter(None, sentences))
    saving = Saving(lead.time, by_unit=() if job.is_build else ((job.number, lead.time),))
    return Finding(
        "leading-phase", title, evidence, steps, lead.time, view, (lead.entry,), action, saving
    )
