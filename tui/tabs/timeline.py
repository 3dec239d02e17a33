"""The tab of watched processes and their charts, titled Live, or Timeline for a saved profile."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from rich.segment import Segment

from ctview.analysis.tables.processes import (
    ProcessKey,
    is_thread,
    parents_of,
    process_rows,
    process_sheet,
    tree_order,
)
from ctview.analysis.tables.sheet import Column, Sheet
from ctview.live.titles import Titles
from ctview.model.activity import Focus
from ctview.model.errors import CtviewError
from ctview.model.profile import Profile
from ctview.model.timeline import Timeline
from ctview.record.feed import Feed
from ctview.tui.panes.activity import CODE_VIEWS, ActivityView, TopLines, top_lines
from ctview.tui.panes.base import Pane
from ctview.tui.tabs.base import Page, Tab, TabContext
from ctview.tui.widgets import picture
from ctview.tui.widgets.chart import Chart
from ctview.tui.widgets.picture import BOLD, DIM, PLAIN, Line, text
from ctview.tui.widgets.table import Arranged, Arrangement, Table, arrange

_LEAST_NAME = 20  # columns that essential figures leave for the names; other figures leave half
_FIGURE_WIDTHS = {"percent": 4, "bytes": 7, "seconds": 8, "count": 7}
_BAR_WIDTH, _WIDTH_FOR_BAR = 10, 110


class TimelineContext(TabContext, Protocol):
    """The members of `OpenProfile`, beyond `TabContext`, that the tabs with charts may use."""

    unfocused: Profile
    feed: Feed | None

    @property
    def leads_with_faults(self) -> bool: ...

    @property
    def titles(self) -> Titles: ...

    def part(self, focus: Focus) -> Profile: ...

    def chart(self, timeline: Timeline) -> Chart: ...


class TimelineTab(Tab):
    """A tree of watched processes and threads, with charts and costliest lines for the current row.

    The tree and the charts ignore the selected time range and threads, because they are where the
    user makes that selection.
    """

    has_chart = True
    table_share = 0.32

    def __init__(self, subject: TimelineContext, only: ProcessKey | None = None) -> None:
        super().__init__("Live" if subject.feed else "Timeline")
        self._subject, self._profile, self._only = subject, subject.unfocused, only
        self._rows = process_rows(self._profile, only)
        self._is_running = bool(subject.feed and not subject.feed.finished)
        self.table = _ProcessTree()
        is_program = subject.leads_with_faults or self._profile.activity
        if is_program and self._profile.views.keys() & CODE_VIEWS:
            self.metrics = self._profile.stacks.metrics
        if self._profile.activity:
            self.chosen = self._narrow

    def metric(self, wanted: str | None) -> str | None:
        return self._subject.profile.metric_among(self.metrics, wanted) or wanted

    def sheet(self, metric: str | None) -> Sheet:
        flat = process_sheet(self._rows, current=self._is_running)
        numbers = {key: number for number, key in enumerate(self._rows)}
        parents = parents_of(self._rows)
        return _TreeSheet(
            flat.heading,
            [self._name(key) for key in self._rows],
            flat.columns,
            flat.keys,
            shortens=False,
            before_bar=flat.before_bar,
            pinned=[numbers[()]] if () in numbers else [],
            parents=[numbers[parents[key]] if key in parents else None for key in self._rows],
            ended={numbers[key] for key in self._rows if self._is_running and self._has_ended(key)},
        )

    def arrange(self, sheet: Sheet, arrangement: Arrangement) -> Arranged:
        assert isinstance(sheet, _TreeSheet)
        return _arrange_tree(sheet, arrangement)

    def pane(self, key: ProcessKey, metric: str | None) -> Pane:
        if key not in self._rows:
            return Pane()
        label, timeline = self._rows[key]
        label = label if is_thread(key) else self._name(key)
        metric = self.metric(metric)
        lines, note = self._top_lines(key, metric) if self.metrics else ({}, "")
        return Pane(label, body=ActivityView(self._subject.chart(timeline), lines, metric, note))

    def open(self, key: ProcessKey) -> Page | None:
        """Returns a page with the charts of one process or thread, for the Enter key.

        Enter normally limits the profile's tables to the process or thread. It opens this page only
        if the profile's tables cannot be limited in that way. Returns None if the row `key` no
        longer exists, or if no other row is shown.
        """
        if key == self._only or key not in self._rows or len(self._rows) == 1:
            return None
        title = self._rows[key].label
        if self._profile.views:
            title += " (charts only: this profile has no tables by thread or process)"
        return Page(title, lambda: [TimelineTab(self._subject, key)])

    def _has_ended(self, key: ProcessKey) -> bool:
        return any(self._rows[part].timeline.ended for part in (key, key[:2]) if part in self._rows)

    def _name(self, key: ProcessKey) -> str:
        label, timeline = self._rows[key]
        if not key or not timeline.pid:
            return timeline.command if key else label
        if is_thread(key):
            name = f"{{{timeline.command}}}"  # in braces, as pstree writes a thread
        else:
            name = self._subject.titles.of(timeline, is_watched=self._is_running)
        return f"{timeline.pid} {name} (ended)" if timeline.ended else f"{timeline.pid} {name}"

    def _focus_on(self, key: ProcessKey) -> Focus | None:
        """Returns a selection of the process or thread in row `key`, over the current time range.

        Returns None for a row that sums several exited processes or threads.
        """
        focus = replace(self._subject.selection.focus, threads=(), processes=())
        if not key:
            return focus
        if not self._rows[key].timeline.pid:
            return None
        if is_thread(key):
            return replace(focus, threads=(str(key[2]),))
        return replace(focus, processes=(str(key[0]),))

    def _narrow(self, key: ProcessKey) -> None:
        if key in self._rows:
            self._subject.selection.narrow_to(self._focus_on(key))

    def _top_lines(self, key: ProcessKey, metric: str | None) -> tuple[dict[str, TopLines], str]:
        """Returns the costliest source lines of a process or thread in the selected time range.

        The result is (a dict from metric name to those lines, the note to show if the dict is
        empty).
        """
        subject = self._subject
        is_all = not key or (len(self._profile.timelines) == 1 and not is_thread(key))
        if not self._profile.activity:
            scope = "" if is_all else ", in all processes and threads"
            return top_lines(subject.profile, metric, subject.finder, scope), ""
        focus = self._focus_on(() if is_all else key)
        if focus is None:
            return {}, "No source lines: this row sums several exited processes or threads."
        try:
            part = subject.part(focus)
        # it has just started, or exited so long ago that its samples were merged
        except CtviewError:
            return {}, "No source line has samples in this selection."
        scope = "" if focus.start is None and focus.end is None else " in the range"
        return top_lines(
            part, metric, subject.finder, scope
        ), "No source line has samples in this selection."


@dataclass(frozen=True)
class _TreeSheet(Sheet):
    """The data of the process table, with each row's parent, so that it can be drawn as a tree."""

    parents: Sequence[int | None] = ()
    pinned: Sequence[int] = ()  # rows that stay on top
    ended: Collection[int] = ()
    # each row's tree lines, once it is sorted
    branches: Mapping[int, str] = field(default_factory=dict)


def _arrange_tree(sheet: _TreeSheet, arrangement: Arrangement) -> Arranged:
    """Returns the process table in tree order, with each row's children sorted.

    If a filter is active, the matching rows are returned as a flat list instead.
    """
    flat = arrange(replace(sheet, branches={}), arrangement)
    if arrangement.filter.strip():
        return flat
    branches = tree_order(sheet.parents, [*sheet.pinned, *flat.order])
    return flat._replace(sheet=replace(sheet, branches=branches), order=list(branches))


class _ProcessTree(Table):
    """A table widget that draws processes and their threads as a tree."""

    def draw(self, width: int, height: int) -> list[Line]:
        sheet, order = self.shown.sheet, self.shown.order
        if not isinstance(sheet, _TreeSheet):
            return []
        window = self.cursor.window(len(order), height - 1)
        bar_width = _BAR_WIDTH if width >= _WIDTH_FOR_BAR and sheet.columns else 0
        widths = self._widths(sheet.columns, [order[place] for place in window], width - bar_width)
        heading = self.with_position(self._labels(widths, bar_width), window, width)
        rows = self.draw_rows(
            window, width, lambda place: self._figures(sheet, order[place], widths, bar_width)
        )
        return [heading, *rows]

    def _widths(self, columns: Sequence[Column], rows: list[int], width: int) -> dict[int, int]:
        """Returns a dict from column index to width, for the columns that fit in `width`.

        The column by which the table is sorted is always included.
        """
        wanted = []
        for column in columns:
            cells = (len(column.text(row)) for row in rows)
            wanted.append(2 + max(len(column.label) + 1, _FIGURE_WIDTHS[column.unit], *cells))
        if not wanted:
            return {}
        widths = {self._bar_column: wanted[self._bar_column]}
        names = min(self.shown.name_width + 6, width // 2)
        for number, cells_wanted in enumerate(wanted):
            is_essential = number < self.shown.sheet.before_bar
            room = width - (min(names, _LEAST_NAME) if is_essential else names)
            if number not in widths and sum(widths.values()) + cells_wanted > room:
                break
            widths[number] = cells_wanted
        return dict(sorted(widths.items()))

    def _labels(self, widths: dict[int, int], bar_width: int) -> Line:
        sheet = self.shown.sheet
        heading, self._heading_ends = "", []
        for number, width in widths.items():
            heading += (sheet.columns[number].label + self.sort_arrow(number)).rjust(width)
            if bar_width and number == self._bar_column:
                heading += " " * (bar_width + 1)
            self._heading_ends.append((len(heading), number))
        return [text(f"{heading}  {sheet.heading}{self.sort_arrow(len(sheet.columns))}", BOLD)]

    def _figures(self, sheet: _TreeSheet, row: int, widths: dict[int, int], bar_width: int) -> Line:
        style, line = DIM if row in sheet.ended else PLAIN, []
        for number, width in widths.items():
            column = sheet.columns[number]
            line.append(Segment(column.text(row).rjust(width), style))
            if bar_width and number == self._bar_column:
                whole = max(self.shown.largest, 100 if column.unit == "percent" else 0)
                fraction = column.values[row] / whole if whole > 0 else 0
                line.append(Segment(" " + picture.bar(fraction, bar_width), picture.ACCENT))
        branch = Segment("  " + sheet.branches.get(row, ""), DIM)
        return [*line, branch, text(sheet.names[row], style)]
