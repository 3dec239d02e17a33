"""Shows the jobs of a build on one time axis."""

from __future__ import annotations

from dataclasses import dataclass
from math import ceil, nan

from rich.segment import Segment

from ctview.analysis.build.schedule import RUNNING, Schedule
from ctview.analysis.tables.drill_down import drill
from ctview.analysis.tables.sheet import Column, Sheet
from ctview.analysis.tables.shorten import shorten
from ctview.model.costs import known
from ctview.model.display import clock, counted, printable, quantity, share
from ctview.model.timeline import RSS, Timeline
from ctview.tui.panes.base import Pane
from ctview.tui.panes.entry import entry_pane
from ctview.tui.tabs.base import Page, Tab, TabContext
from ctview.tui.widgets.chart import bars
from ctview.tui.widgets.picture import (
    ACCENT,
    ALERT,
    BOLD,
    COLOURS,
    DIM,
    Line,
    fitted,
    text,
    under_cursor,
)
from ctview.tui.widgets.table import Arrangement, Table

_CELL = 9


@dataclass(frozen=True)
class _JobSheet(Sheet):
    schedule: Schedule | None = None
    memory: Timeline | None = None


class JobsTab(Tab):
    """A build's schedule, with a bar for each job."""

    table_share = 0.85

    def __init__(self, context: TabContext, schedule: Schedule) -> None:
        super().__init__("Jobs")
        self._context, self._profile, self._schedule = context, context.profile, schedule
        self.table, self.arrangement = _Gantt(), Arrangement(sort=2, reverse=True)

    def sheet(self, metric: str | None) -> Sheet:
        profile, plan = self._profile, self._schedule
        units = [profile.units[job.unit] for job in plan.jobs]
        names = [
            u.name or ("(unnamed)" if u.row is None else profile.entries.name[u.row]) for u in units
        ]
        columns = [
            Column("took", "seconds", [job.end - job.start for job in plan.jobs]),
            Column(
                "alone",
                "seconds",
                [
                    plan.alone[job.unit] if plan.alone[job.unit] >= 0.001 else nan
                    for job in plan.jobs
                ],
            ),
            Column("start", "seconds", [job.start for job in plan.jobs]),
        ]
        keys = [job.unit for job in plan.jobs]
        return _JobSheet("job", names, columns, keys, True, plan, profile.overall)

    def pane(self, key: int, metric: str | None) -> Pane:
        profile = self._profile
        row = profile.units[key].row
        pane = (
            Pane()
            if row is None
            else entry_pane(profile, row, profile.metric, self._context.finder)
        )
        pane.body = None
        return pane

    def open(self, key: int) -> Page | None:
        row = self._profile.units[key].row
        if row is None:
            return None
        return self._context.page(self._profile.entries.name[row], lambda now: drill(now, row))


class _Gantt(Table):
    def __init__(self) -> None:
        super().__init__()
        self._above = 0  # lines before the heading

    def lines_wanted(self) -> int:
        return super().lines_wanted() + 6

    def click(self, x: int, y: int) -> None:
        if y == self._above and x < 3 * _CELL:
            self.on_heading(x // _CELL)
        elif y > self._above:
            super().click(x, y - self._above)

    def draw(self, width: int, height: int) -> list[Line]:
        sheet, order = self.shown.sheet, self.shown.order
        if not isinstance(sheet, _JobSheet) or (plan := sheet.schedule) is None:
            return []
        named = min(self.shown.name_width, max(10, (width - 3 * _CELL) * 2 // 5))
        margin = 3 * _CELL + named + 3
        cells = max(1, width - margin - 1)
        running = plan.running.peaks(RUNNING, 0, plan.length, cells)
        held_up = [count == 1 < plan.widest for count in running]
        lines = (
            _overview(sheet, plan, running, held_up, margin)
            if height >= min(11, len(order) + 6)
            else []
        )
        self._above = len(lines)
        axis = "0 ".ljust(cells - len(clock(plan.length)) - 1, "─") + " " + clock(plan.length)
        lines.append([text(self._labels().ljust(margin), BOLD), text(axis, DIM)])
        for index in self.cursor.window(len(order), height - len(lines)):
            row = order[index]
            figures = (quantity(each.values[row], each.unit).rjust(_CELL) for each in sheet.columns)
            label = f"{''.join(figures)}  {shorten(printable(sheet.names[row]), named)}"
            line = [Segment(label.ljust(margin))]
            if index == self.cursor.index:
                line = under_cursor(line, margin, focused=self.focused)
            job, scale = plan.jobs[row], cells / plan.length
            left = min(int(job.start * scale), cells - 1)
            span = range(left, min(cells, max(left + 1, ceil(job.end * scale - 0.5))))
            marks = (Segment("▓", ALERT) if held_up[x] else Segment("█", ACCENT) for x in span)
            lines.append([*line, Segment(" " * left), *Segment.simplify(marks)])
        return lines

    def _labels(self) -> str:
        sheet, arrangement = self.shown.sheet, self.shown.arrangement
        labels = [*(column.label for column in sheet.columns), sheet.heading]
        by_name = arrangement.sort == len(sheet.columns)
        labels[arrangement.sort] += " ▲" if arrangement.reverse != by_name else " ▼"
        return "".join(label.rjust(_CELL) for label in labels[:-1]) + "  " + labels[-1]


def _overview(
    sheet: _JobSheet, plan: Schedule, running: list[float], held_up: list[bool], margin: int
) -> list[Line]:
    busy = sum(job.end - job.start for job in plan.jobs) / plan.length
    alone = sum(plan.alone.values())
    earlier = f" ({plan.earlier_jobs:,} earlier left out)" if plan.earlier_jobs else ""
    words = [
        f"{counted(len(plan.jobs), 'job')} in {quantity(plan.length, 'seconds')}{earlier}",
        f"up to {plan.widest} at once, {busy:.1f} on average",
        f"one alone for {quantity(alone, 'seconds')} ({share(alone, plan.length)})",
    ]
    charts = bars(running, plan.widest, 2, COLOURS[2], None)
    charts.append([Segment(" " + "".join("▓" if held else " " for held in held_up), ALERT)])
    if sheet.memory and RSS in sheet.memory.series:
        memory = sheet.memory.peaks(RSS, plan.origin, plan.origin + plan.length, len(running))
        peak = max(filter(known, memory), default=0.0)
        words += [f"memory, up to {quantity(peak, 'bytes')}", ""]
        charts += bars(memory, peak, 2, COLOURS[1], None)
    rows = zip(words, charts, strict=True)
    return [
        [*fitted([text(f" {label}".ljust(margin - 1))], margin - 1), *chart]
        for label, chart in rows
    ]
