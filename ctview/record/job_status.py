"""Infers whether a build job succeeded, when ctview could not read its exit status.

The evidence is the job's output file or ninja's log. This is needed before Linux 6.15, where a
process's exit status is lost as soon as its parent has waited for it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ctview.live.build.commands import Kind
from ctview.live.build.jobs import RecordedJob
from ctview.model.profile import Unit

FILE_TIME_LAG = 0.02  # seconds by which a file's timestamp may lag behind the clock
NEAR = 0.1  # the greatest `distance` at which a job can match a step in ninja's log


def has_exited(job: RecordedJob) -> bool:
    """Returns whether the job ended before the recording did."""
    return not job.is_running and not any(process.has_outlived_watch for process in job.members)


def distance(step: Unit, job: RecordedJob) -> float:
    """Returns how far apart in time a step in ninja's log and a recorded job are, in seconds.

    That is the gap between their starts plus the gap between their ends.
    """
    return abs(job.start - (step.start or 0)) + abs(job.end - (step.end or 0))


def statuses_by_output(
    jobs: Sequence[RecordedJob], epoch: float, has_failed: bool
) -> dict[RecordedJob, str]:
    """Infers from their output files whether compiles and links succeeded. Returns {job: status}.

    This covers only jobs whose exit status is unknown. A job succeeded if it wrote its output file.
    Jobs without any evidence are left out. `epoch` is the build's start as a Unix time, and
    `has_failed` says whether the whole build failed.
    """
    linking_drivers = {job.members[0].parent for job in jobs if job.command.kind is Kind.LINK}
    statuses = {}
    for job in jobs:
        if job.status or not has_exited(job):
            continue
        parent = job.members[0].parent
        driver = parent.command if parent and parent.kind is Kind.DRIVER else None
        if driver and driver.output and job.command.kind is Kind.COMPILE:
            # Its object is a temporary file. The driver links only if every compile succeeded.
            if parent in linking_drivers:
                statuses[job] = "ok"
        elif job.output_time is not None:
            is_made = job.output_time >= epoch + job.start - FILE_TIME_LAG
            has_error = any(process.exit_code for process in job.members)
            if is_made and not has_error:
                statuses[job] = "ok"
            elif not is_made and (has_error or has_failed):
                statuses[job] = job.bad_end
    return statuses


def statuses_by_log(
    jobs: Sequence[RecordedJob],
    logged: Mapping[str, Unit],
    paired: Mapping[str, RecordedJob],
    has_failed: bool,
) -> dict[RecordedJob, str]:
    """Infers the status of jobs from ninja's log, which lists only the steps that succeeded.

    Returns {job: status}, and leaves out the jobs whose status stays unknown. `logged` maps each
    output path to its step in the log. The steps' times count from the start of the recording.
    `paired` maps the same paths to the jobs that ctview saw.

    Some pairs are based only on start and end times, because the job's output file is unknown. Such
    a pair is ignored if the build failed and an unpaired job ran at about the same time.
    """
    in_log = set(paired.values())
    unpaired = [job for job in jobs if job not in in_log and job.status in ("ok", None)]
    statuses = {}
    for output, job in paired.items():
        is_sure = job.command.output or not has_failed
        if is_sure or all(distance(logged[output], rival) >= NEAR for rival in unpaired):
            statuses[job] = "ok"
    if has_failed and len(paired) == len(logged):
        # Earlier steps may have regenerated build.ninja, after which ninja restarts its clock.
        first_end = min(step.end or 0 for step in logged.values())
        first_start = min(step.start or 0 for step in logged.values())
        for job in unpaired:
            is_of_this_run = job.end > first_end or job.start >= first_start
            is_unlogged = all(distance(step, job) >= NEAR for step in logged.values())
            if job.ninja and not job.status and has_exited(job) and is_of_this_run and is_unlogged:
                statuses[job] = job.bad_end
    return statuses
