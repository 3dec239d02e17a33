"""Puts the course of a build into a few sentences, for the screen and for print."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from heapq import nlargest

from ctview.analysis.build.schedule import Schedule
from ctview.analysis.tables.sheet import status_mark
from ctview.analysis.tables.shorten import STEP_MARK, shorten
from ctview.model.display import at_least, clock, counted, quantity
from ctview.model.facts import BAD_ENDS, CRITICAL, STATUS
from ctview.model.profile import Unit

_KINDS = {"compile": "compile", "link": "link", "tool": "tool", None: "other job"}
_NAMED = 5
_NAME_WIDTH = 60
_FOLDERS = re.compile(r"\S*/")


def story(plan: Schedule, *, brief: bool = False) -> Iterator[str]:
    """Yields a sentence for each thing that is known. `brief` leaves folders out of names."""
    kinds = plan.time_by_kind
    totals = ", ".join(
        f"{counted(kinds[kind][0], noun)} ({_seconds(kinds[kind][1])})"
        for kind, noun in _KINDS.items()
        if kind in kinds
    )
    totals = counted(len(plan.jobs), "job") if kinds.keys() == {None} else totals
    earlier = f" ({plan.earlier_jobs:,} earlier left out)" if plan.earlier_jobs else ""
    yield f"{_seconds(plan.elapsed)} for {'at least ' * plan.misses_jobs}{totals}{earlier}."
    for status in BAD_ENDS:
        if ended := [unit for unit in plan.units if unit.facts.get(STATUS) == status]:
            yield f"{status.capitalize()}: {_some([_name(plan, unit, brief) for unit in ended])}."
    if plan.critical:
        length = _seconds(plan.critical_length)
        yield f"Critical path, {length}{path_caveat(plan)}: {path_steps(plan, brief=brief)}."
        twice = 2 * plan.width
        yield (
            f"More cores: at best {_seconds(plan.best_elapsed(twice))} with {twice} jobs at once, "
            f"and {_seconds(plan.best_elapsed())} with any number."
        )
    else:
        yield "No critical path: it is not known which jobs need which."
    if peak := plan.memory_peak:
        names = _some(
            [_name(plan, unit, brief) + status_mark([unit]) + _memory(unit) for unit in peak.jobs]
        )
        size = quantity(peak.size, "bytes")
        yield f"Memory peak, {size} at {clock(peak.time)}: {names or 'no listed job was running'}."


def path_caveat(plan: Schedule) -> str:
    """Returns the words that follow the critical path's length if it is only an estimate."""
    return " (estimated from files)" if plan.critical[0].facts[CRITICAL] == "files" else ""


def path_steps(plan: Schedule, *, brief: bool = False) -> str:
    """Returns the critical path's jobs in order. Of many, only the longest are named."""
    path, steps = plan.critical, []
    named = nlargest(_NAMED, range(len(path)), key=lambda n: path[n].duration)
    for number, job in enumerate(path):
        if number in named:
            steps.append(
                f"{_name(plan, job, brief)}{status_mark([job])} ({_seconds(job.duration)})"
            )
        elif steps[-1:] != ["…"]:
            steps.append("…")
    return STEP_MARK.join(steps) + f", {len(path):,} jobs in all" * (len(path) > _NAMED)


def _name(plan: Schedule, job: Unit, brief: bool) -> str:
    name = shorten(plan.name_of(job), _NAME_WIDTH)
    return _FOLDERS.sub("", name) if brief else name


def _memory(job: Unit) -> str:
    if "peak_memory" not in job.total:
        return ""
    size = quantity(job.total["peak_memory"], "bytes")
    return f" ({at_least(size)})" if "peak_memory" in job.partial else f" (up to {size})"


def _some(names: Sequence[str]) -> str:
    more = len(names) - _NAMED
    return ", ".join(names[:_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def _seconds(time: float) -> str:
    return quantity(time, "seconds")
