"""Draws a build's jobs on one time axis."""

from ctview.analysis.build.schedule import Schedule
from ctview.analysis.tables.jobs import ON_PATH, job_sheet, path_marks
from ctview.output.html.axes import time_axis
from ctview.output.html.markup import Markup, Part, bar, table_html
from ctview.output.report import Table, more_rows

_THINNEST = 0.3  # percent of the axis


def job_parts(plan: Schedule, top: int | None) -> list[Part]:
    """Returns a row and a bar for each of the `top` longest jobs, and for the critical path."""
    sheet, marks = job_sheet(plan), path_marks(plan)
    longest = sorted(range(len(marks)), key=lambda row: -plan.units[row].duration)[:top]
    rows = sorted({*longest, *(row for row, mark in enumerate(marks) if mark == ON_PATH)})
    cells = [
        [*(column.text(row) for column in sheet.columns), marks[row].strip(), sheet.names[row]]
        for row in rows
    ]
    labels = [*(column.label for column in sheet.columns), "critical", sheet.heading]
    note = f"{ON_PATH} and an orange bar mark the critical path."
    notes = [note if plan.critical else "The critical path is not known."]
    table = Table(labels, cells, (), more_rows(len(marks) - len(rows)), notes)
    bars = [_bar(plan, row, marks[row] == ON_PATH) for row in rows]
    return [Markup(table_html(table, [time_axis(plan.length), *bars]))]


def _bar(plan: Schedule, row: int, is_critical: bool) -> str:
    job, scale = plan.jobs[row], 100 / plan.length
    width = max((job.end - job.start) * scale, _THINNEST)
    return bar(min(job.start * scale, 100 - width), width, "critical" if is_critical else "job")
