"""Says what the totals of a run show about its page faults, which is never their place."""

from __future__ import annotations

from collections.abc import Iterator
from math import inf

from ctview.analysis.findings.finding import Finding, Saving
from ctview.analysis.findings.wording import estimated, seconds
from ctview.model.display import quantity
from ctview.model.facts import WHOLE_SYSTEM
from ctview.model.faults import (
    LEAST_MAJOR_FAULTS,
    LEAST_SHARE,
    MAJOR_FAULTS,
    MAJOR_SECONDS,
    MINOR_FAULTS,
    MINOR_SECONDS,
)
from ctview.model.profile import Profile, Unit
from ctview.model.totals import PAGE_FAULTS

_PAGE = 4096  # the smallest that there is
_LEAST_MINOR_FAULTS, _LEAST_MINOR_SHARE = 20_000, 0.1
_REUSED = 4  # times the peak memory; first touches and copy-on-write explain less
_RECORD = "ctview record -- PROGRAM"


def total_fault_findings(profile: Profile) -> list[Finding]:
    """Returns one finding of each kind, for the run where it costs most."""
    runs = [unit for unit in profile.units if WHOLE_SYSTEM not in unit.facts]
    found: list[Finding] = []
    for run in runs:
        subject = "It" if len(profile.units) == 1 else "One run"
        found += [*_minor(run, subject), *_major(run, subject)]
    found.sort(key=lambda finding: finding.stake)
    return list({finding.id: finding for finding in found}.values())


def _minor(run: Unit, subject: str) -> Iterator[Finding]:
    total = run.total
    faults, kind = total.get(MINOR_FAULTS), "minor faults"
    if faults is None:
        faults, kind = total.get(PAGE_FAULTS, 0), "page faults"
    time, clock = (total["cpu"], "CPU") if "cpu" in total else (total.get("wall", 0), "wall")
    most = min(total.get("system", inf), time)  # the kernel handles them
    stake = min(faults * MINOR_SECONDS, most)
    if faults < _LEAST_MINOR_FAULTS or not time or stake < _LEAST_MINOR_SHARE * time:
        return
    count, saving = quantity(round(faults), "count"), Saving(stake, is_upper_bound=stake == most)
    if not saving.is_upper_bound:
        cost = f"At about 3 µs each, they cost roughly {estimated(stake)} of its"
    elif stake < time:
        cost = f"They cost at most its system time, which is {seconds(stake)} of its"
    else:
        cost = "At a few microseconds each, they may account for much of its"
    evidence = f"{cost} {seconds(time)} of {clock} time."
    peak = total.get("peak_memory")
    if peak and faults * _PAGE >= _REUSED * peak:
        yield Finding(
            "fault-churn",
            f"{subject} took {count} {kind}, far more than its peak memory needs.",
            f"They cover at least {quantity(faults * _PAGE, 'bytes')}, and the peak was "
            f"{quantity(peak, 'bytes')}. {evidence}",
            "Either it gives memory back and takes it again, maps files repeatedly, or runs many "
            "processes. Totals cannot tell which; a recording shows the cause and the line.",
            stake,
            action=_RECORD,
            saving=saving._replace(is_upper_bound=True),
        )
        return
    if kind == "page faults" and MAJOR_FAULTS not in total:
        evidence += " That takes them all as minor ones: perf did not count major faults apart."
    yield Finding(
        "fault-count",
        f"{subject} took {count} {kind}, which may be a large part of its time.",
        evidence,
        "Totals cannot tell new memory from memory that is freed and used again. A recording "
        "shows the cause and the line.",
        stake,
        action=_RECORD,
        saving=saving._replace(is_upper_bound=True),
    )


def _major(run: Unit, subject: str) -> Iterator[Finding]:
    faults, wall = run.total.get(MAJOR_FAULTS, 0), run.total.get("wall")
    time = wall or run.total.get("cpu")
    if faults < LEAST_MAJOR_FAULTS or not time or faults * MAJOR_SECONDS < LEAST_SHARE * time:
        return
    stake = min(faults * MAJOR_SECONDS, wall or inf)
    evidence = (
        f"At 0.1 ms each, as on a solid-state disk, they take {estimated(faults * MAJOR_SECONDS)}."
    )
    if wall:
        evidence += f" The run took {seconds(wall)}"
        evidence += f", and {seconds(run.total['cpu'])} of CPU time." if "cpu" in run.total else "."
    yield Finding(
        "fault-disk",
        f"{subject} took {quantity(round(faults), 'count')} major faults, which wait for a file "
        "or for swap.",
        evidence,
        "If a second run has few, the files were only not cached yet. Otherwise a recording shows "
        "the file or the swapping, and the line.",
        stake,
        action=_RECORD,
    )
