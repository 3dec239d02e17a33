"""Describes a build in a few sentences: its jobs, failures, critical path and memory peak."""

from __future__ import annotations

import re
from collections.abc import Iterator
from heapq import nlargest

from ctview.analysis.build.schedule import Schedule
from ctview.analysis.tables.sheet import status_mark
from ctview.analysis.tables.shorten import STEP_MARK, shorten
from ctview.model.display import at_least, clock, counted, first_few, quantity
from ctview.model.facts import BAD_ENDS, CRITICAL, STATUS
from ctview.model.profile import Unit

_KINDS = {"compile": "compile", "link": "link", "tool": "tool", None: "other job"}
_NAMED = 5
_NAME_WIDTH = 60
_FOLDERS = re.compile(r"\S*/")


def story(plan: Schedule, *, brief: bool = False) -> Iterator[str]:
    """Yields sentences on a build's jobs, failures, critical path and memory peak, where known.

    With `brief`, file names have no directories.
    """
    kinds = plan.time_by_kind
    totals = ", ".join(
        f"{counted(kinds[kind][0], noun)} ({_seconds(kinds[kind][1])})"
        for kind, noun in _KINDS.items()
        if kind in kinds
    )
    totals = counted(len(plan.jobs), "job") if kinds.keys() == {None} else totals
    earlier = f" ({plan.earlier_jobs:,} earlier left out)" if plan.earlier_jobs else ""
    bound = "at least " if plan.misses_jobs else ""
    yield f"{_seconds(plan.elapsed)} for {bound}{totals}{earlier}."
    for status in BAD_ENDS:
        ended = [_name(plan, job, brief) for job in plan.units if job.facts.get(STATUS) == status]
        if ended:
            yield f"{status.capitalize()}: {first_few(ended, _NAMED)}."
    if plan.critical:
        length = _seconds(plan.critical_length)
        yield f"Critical path, {length}{path_caveat(plan)}: {path_steps(plan, brief=brief)}."
        twice = 2 * plan.width
        yield (
            f"More cores: at best {_seconds(plan.best_elapsed(twice))} with {twice} jobs at once, "
            f"and {_seconds(plan.best_elapsed())} with any number."
        )
    else:
        yield "The critical path is unknown: the profile does not say which job depends on which."
    if peak := plan.memory_peak:
        jobs = [_name(plan, job, brief) + status_mark([job]) + _memory(job) for job in peak.jobs]
        names = first_few(jobs, _NAMED) or "no recorded job was running then"
        yield f"Memory peak, {quantity(peak.size, 'bytes')} at {clock(peak.time)}: {names}."


def path_caveat(plan: Schedule) -> str:
    """Returns " (estimated from files)" if a build's critical path is an estimate, or else "".

    It is an estimate if ctview inferred the dependencies between jobs from the files that the jobs
    read and wrote. Dependencies that were read from ninja need no caveat.
    """
    return " (estimated from files)" if plan.critical[0].facts[CRITICAL] == "files" else ""


def path_steps(plan: Schedule, *, brief: bool = False) -> str:
    """Formats the jobs on a build's critical path in order. Only the five longest are named."""
    path, steps = plan.critical, []
    named = nlargest(_NAMED, range(len(path)), key=lambda n: path[n].duration)
    for number, job in enumerate(path):
        if number in named:
            name = _name(plan, job, brief) + status_mark([job])
            steps.append(f"{name} ({_seconds(job.duration)})")
        elif steps[-1:] != ["…"]:
            steps.append("…")
    return STEP_MARK.join(steps) + (f", {len(path):,} jobs in all" if len(path) > _NAMED else "")


def _name(plan: Schedule, job: Unit, brief: bool) -> str:
    name = shorten(plan.name_of(job), _NAME_WIDTH)
    return _FOLDERS.sub("", name) if brief else name


def _memory(job: Unit) -> str:
    if "peak_memory" not in job.total:
        return ""
    size = quantity(job.total["peak_memory"], "bytes")
    return f" ({at_least(size)})" if "peak_memory" in job.partial else f" (up to {size})"


def _seconds(time: float) -> str:
    return quantity(time, "seconds")
