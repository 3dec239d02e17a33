"""Shows the jobs of a build on one time axis."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

from rich.segment import Segment

from ctview.analysis.build.schedule import RUNNING, Schedule
from ctview.analysis.build.story import story
from ctview.analysis.tables.drill_down import drill
from ctview.analysis.tables.jobs import ON_PATH, job_sheet, path_marks
from ctview.analysis.tables.sheet import Sheet
from ctview.analysis.tables.shorten import shorten
from ctview.model.display import clock, printable, quantity, share
from ctview.model.timeline import RSS
from ctview.tui.panes.base import Pane
from ctview.tui.panes.entry import unit_pane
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
    wrapped,
)
from ctview.tui.widgets.table import Arrangement, Table

_CELL = 10
_ROOMY = 26  # lines
_FEWEST_ROWS = 4  # job rows that are shown even if the summary and charts must go


@dataclass(frozen=True)
class _JobSheet(Sheet):
    schedule: Schedule | None = None
    story: Sequence[str] = ()
    brief_story: Sequence[str] = ()
    marks: Sequence[str] = ()


class JobsTab(Tab):
    """A build's schedule, with a bar for each job."""

    table_share = 0.85

    def __init__(self, context: TabContext, schedule: Schedule) -> None:
        super().__init__("Jobs")
        self._context, self._profile, self._schedule = context, context.profile, schedule
        self.table, self.arrangement = _Gantt(), Arrangement(sort=2, reverse=True)

    def sheet(self, metric: str | None) -> Sheet:
        plan, sheet = self._schedule, job_sheet(self._schedule)
        extras = plan, list(story(plan)), list(story(plan, brief=True)), path_marks(plan)
        return _JobSheet(sheet.heading, sheet.names, sheet.columns, sheet.keys, True, *extras)

    def pane(self, key: int, metric: str | None) -> Pane:
        pane = unit_pane(self._profile, key, self._context.finder)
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
        return super().lines_wanted() + 17  # the summary and the charts at their largest

    def click(self, x: int, y: int) -> None:
        if y == self._above and x < 3 * _CELL:
            self.on_heading(x // _CELL)
        elif y > self._above:
            super().click(x, y - self._above)

    def draw(self, width: int, height: int) -> list[Line]:
        sheet, order = self.shown.sheet, self.shown.order
        if not isinstance(sheet, _JobSheet) or (plan := sheet.schedule) is None:
            return []
        heading = self._labels()
        if plan.critical:
            heading += f"  {ON_PATH} critical path"
        named = min(self.shown.name_width, max(10, (width - 3 * _CELL) * 2 // 5))
        margin = max(3 * _CELL + named + 4, len(heading) + 1)
        cells = max(1, width - margin - 1)
        running = plan.running.peaks(RUNNING, 0, plan.length, cells)
        held_up = [count == 1 < plan.widest for count in running]
        size = 2 if height >= _ROOMY else 1
        lines: list[Line] = []
        for part in _story(sheet, width, size), _charts(plan, running, held_up, margin, size):
            lines += part if len(lines) + len(part) + min(len(order), _FEWEST_ROWS) < height else []
        self._above = len(lines)
        axis = "0 ".ljust(cells - len(clock(plan.length)) - 1, "─") + " " + clock(plan.length)
        window = self.cursor.window(len(order), height - len(lines) - 1)
        labels = self.with_position([text(heading, BOLD)], window, margin)
        lines.append([*Segment.adjust_line_length(labels, margin), text(axis, DIM)])
        for index in window:
            row = order[index]
            figures = (column.text(row).rjust(_CELL) for column in sheet.columns)
            name = shorten(printable(sheet.names[row]), margin - 3 * _CELL - 4)
            label = f"{''.join(figures)} {sheet.marks[row]} {name}"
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
        sheet = self.shown.sheet
        labels = [*(column.label for column in sheet.columns), sheet.heading]
        labels = [label + self.sort_arrow(index) for index, label in enumerate(labels)]
        return "".join(label.rjust(_CELL) for label in labels[:-1]) + "   " + labels[-1]


def _story(sheet: _JobSheet, width: int, most: int) -> list[Line]:
    """Draws the sentences that summarize a build. Each is wrapped to no more than `most` lines."""
    if most == 1:
        return [fitted([text(f" {sentence}")], width) for sentence in sheet.brief_story]
    return [line for sentence in sheet.story for line in wrapped(sentence, width, most=most)]


def _charts(
    plan: Schedule, running: list[float], held_up: list[bool], margin: int, height: int
) -> list[Line]:
    """Draws two charts of a build over time: the number of running jobs, and memory use if known.

    Each chart is `height` lines high. `running` and `held_up` have one item per screen column.
    `held_up` is True where a parallel build was running only one job.
    """
    alone, blanks = sum(plan.alone.values()), [""] * (height - 1)
    words = [
        f"up to {plan.widest} at once, {plan.work / plan.length:.1f} on average",
        *blanks,
        f"only 1 job for {quantity(alone, 'seconds')} ({share(alone, plan.length)})",
    ]
    charts = bars(running, plan.widest, height, COLOURS[2], None)
    charts.append([Segment("".join("▓" if held else " " for held in held_up), ALERT)])
    if (whole := plan.profile.overall) and (peak := plan.memory_peak):
        memory = whole.peaks(RSS, plan.origin, plan.origin + plan.length, len(running))
        words += [f"memory, up to {quantity(peak.size, 'bytes')}", *blanks]
        charts += bars(memory, peak.size, height, COLOURS[1], None)
    rows = zip(words, charts, strict=True)
    return [
        [*fitted([text(f" {label}".ljust(margin - 1))], margin - 1), Segment(" "), *chart]
        for label, chart in rows
    ]
