"""Makes the table of a build's jobs."""

from __future__ import annotations

from math import nan

from ctview.analysis.build.schedule import Schedule
from ctview.analysis.tables.sheet import Column, Sheet, status_mark
from ctview.model.causes import CAUSES
from ctview.model.costs import positions
from ctview.model.facts import CRITICAL
from ctview.model.profile import Profile

ON_PATH = "*"


def job_sheet(plan: Schedule) -> Sheet:
    """Returns the table of a build's jobs, in starting order.

    The columns are each job's duration, how long it was the only job running, and its start time.
    """
    short = {row for row, unit in enumerate(plan.units) if "wall" in unit.partial}
    alone = [plan.alone[job.unit] for job in plan.jobs]
    columns = [
        Column("took", "seconds", [unit.duration for unit in plan.units], partial=short),
        Column("alone", "seconds", [time if time >= 0.001 else nan for time in alone]),
        Column("start", "seconds", [job.start for job in plan.jobs]),
    ]
    names = [plan.name_of(unit) + status_mark([unit]) for unit in plan.units]
    return Sheet("job", names, columns, [job.unit for job in plan.jobs])


def path_marks(plan: Schedule) -> list[str]:
    """Returns `*` for each job that is on the build's critical path, and a space for the others."""
    return [ON_PATH if CRITICAL in unit.facts else " " for unit in plan.units]


def causes_by_unit(profile: Profile) -> dict[int, list[int]]:
    """Says why each job of an incremental build ran.

    Maps the job's index in `profile.units` to the ids of its rows in the Causes table.
    """
    causes: dict[int, list[int]] = {}
    # A filter narrows the views, but must not take a job's causes away.
    if rows := {row for row, view in enumerate(profile.entries.view) if view == CAUSES}:
        shares = profile.shares
        for at in positions(shares.left, rows):
            causes.setdefault(shares.right[at], []).append(shares.left[at])
    return causes
