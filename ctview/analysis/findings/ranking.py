"""Ranks findings by how much elapsed time their advice would save."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace

from ctview.analysis.build.schedule import Schedule
from ctview.analysis.findings.finding import Finding, Saving
from ctview.model.facts import CRITICAL, KIND
from ctview.model.profile import Profile, Unit

# These findings name a cost but no cause, so only part of that cost is likely to be saved.
_WITHOUT_CAUSE, _LIKELY_PART = ("largest-cost", "leading-phase"), 0.5
_MIN_ELAPSED_GAIN = 0.1  # of the saving that a build with no idle cores would have
_OFF_THE_PATH = (
    " Little of this time is on the critical path, so the build would hardly end sooner if the "
    "time were saved."
)


def by_saving(profile: Profile, plan: Schedule | None, found: Iterable[Finding]) -> list[Finding]:
    """Sorts findings by the elapsed time that their advice would save, the largest saving first.

    A build runs jobs in parallel, so seconds saved in its jobs do not shorten it by as much. Such
    savings are first converted to an estimate of how much sooner the build would end.
    """
    scored = []
    for finding in found:
        gain, saving = finding.stake, finding.saving
        if saving and saving.is_elapsed:
            gain = saving.seconds
        elif saving and plan:
            gain = elapsed_gain(plan, dict(saving.by_unit) or _spread(plan, saving.seconds))
            if gain >= _MIN_ELAPSED_GAIN * saving.seconds / plan.width:
                finding = replace(finding, saving=Saving(gain, saving.is_upper_bound, True))
            elif plan.critical:
                finding = replace(finding, evidence=finding.evidence + _OFF_THE_PATH)
        elif saving:
            gain = saving.seconds / _busy_cores(profile)
        weight = _LIKELY_PART if finding.id in _WITHOUT_CAUSE else 1
        scored.append((round(gain * weight, 6), finding.stake * weight, finding))
    scored.sort(key=lambda item: (-item[0], -item[1]))
    return [finding for _, _, finding in scored]


def work_of(unit: Unit) -> float:
    """Returns a job's CPU time in seconds, or its elapsed time if CPU time is unknown."""
    times = (unit.total.get(metric) for metric in ("cpu", "user", "wall", "job_wall"))
    return next(filter(None, times), unit.duration)


def elapsed_gain(plan: Schedule, saved: Mapping[int, float]) -> float:
    """Estimates how many seconds sooner a build would end if some of its jobs were faster.

    `saved` maps a job's index in `profile.units` to the seconds saved in that job. The build's
    duration is modelled as `max(critical path, longest job, total work / parallel jobs)`. If a job
    was the only one running for a time, the saving in that period counts in full.
    """
    work = path = longest = longest_before = alone = 0.0
    for job, unit in zip(plan.jobs, plan.units, strict=True):
        part = min(1.0, saved.get(job.unit, 0.0) / (work_of(unit) or 1.0))
        left = unit.duration * (1 - part)
        work += left
        path += left if CRITICAL in unit.facts else 0.0
        longest, longest_before = max(longest, left), max(longest_before, unit.duration)
        alone += part * plan.alone[job.unit]
    before = max(plan.critical_length, longest_before, plan.work / plan.width)
    return max(alone, before - max(path, longest, work / plan.width))


def _spread(plan: Schedule, seconds: float) -> dict[int, float]:
    """Divides a saving of `seconds` evenly among a build's compiles.

    Returns each compile's part in seconds, keyed by its index in `profile.units`. A part is capped
    at that compile's own time, and the excess goes to the longer compiles.
    """
    units = plan.profile.units
    numbers = [job.unit for job in plan.jobs]
    numbers = [n for n in numbers if units[n].facts.get(KIND, "compile") == "compile"] or numbers
    numbers.sort(key=lambda number: work_of(units[number]))
    saved = {}
    for done, number in enumerate(numbers):
        saved[number] = min(work_of(units[number]), seconds / (len(numbers) - done))
        seconds -= saved[number]
    return saved


def _busy_cores(profile: Profile) -> float:
    run = max((unit.duration for unit in profile.units), default=0.0)
    return max(1.0, profile.total.get("cpu", 0.0) / run) if run else 1.0
