"""The Live tab, which is named Timeline for a file: the watched processes, and their charts."""

from __future__ import annotations

from dataclasses import replace
from typing import Protocol

from ctview.analysis.tables.processes import (
    ProcessKey,
    is_thread,
    parents_of,
    process_rows,
    process_sheet,
)
from ctview.analysis.tables.sheet import Sheet
from ctview.live.titles import Titles
from ctview.model.activity import Focus
from ctview.model.errors import CtviewError
from ctview.model.profile import Profile
from ctview.model.timeline import Timeline
from ctview.record.feed import Feed
from ctview.tui.panes.activity import CODE_VIEWS, ActivityView, TopLines, top_lines
from ctview.tui.panes.base import Pane
from ctview.tui.tabs.base import Page, Tab, TabContext
from ctview.tui.widgets.chart import Chart
from ctview.tui.widgets.process_tree import ProcessTree, TreeSheet, arrange_tree
from ctview.tui.widgets.table import Arranged, Arrangement


class TimelineContext(TabContext, Protocol):
    """What this tab, beyond other tabs, may ask of the open profile."""

    unfocused: Profile
    feed: Feed | None

    @property
    def leads_with_faults(self) -> bool: ...

    @property
    def titles(self) -> Titles: ...

    def part(self, focus: Focus) -> Profile: ...

    def chart(self, timeline: Timeline) -> Chart: ...


class TimelineTab(Tab):
    """The tree of watched processes and threads, with the charts and top lines of the chosen one.

    The tree and the charts always cover the whole profile, as the user selects from them.
    """

    has_chart = True
    table_share = 0.32

    def __init__(self, subject: TimelineContext, only: ProcessKey | None = None) -> None:
        super().__init__("Live" if subject.feed else "Timeline")
        self._subject, self._profile, self._only = subject, subject.unfocused, only
        self._rows = process_rows(self._profile, only)
        self._is_running = bool(subject.feed and not subject.feed.finished)
        self.table = ProcessTree()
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
        return TreeSheet(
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
        assert isinstance(sheet, TreeSheet)
        return arrange_tree(sheet, arrangement)

    def pane(self, key: ProcessKey, metric: str | None) -> Pane:
        if key not in self._rows:
            return Pane()
        label, timeline = self._rows[key]
        label = label if is_thread(key) else self._name(key)
        metric = self.metric(metric)
        lines, note = self._top_lines(key, metric) if self.metrics else ({}, "")
        return Pane(label, body=ActivityView(self._subject.chart(timeline), lines, metric, note))

    def open(self, key: ProcessKey) -> Page | None:
        """Narrows only the tree and the charts, for a profile whose tables cannot be narrowed."""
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
        """Returns the selected range of one row, or None for a row that sums ended ones."""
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
        """Returns a row's top lines in the selected range, or else why it has none."""
        subject = self._subject
        is_all = not key or (len(self._profile.timelines) == 1 and not is_thread(key))
        if not self._profile.activity:
            scope = "" if is_all else ", in all processes and threads"
            return top_lines(subject.profile, metric, subject.finder, scope), ""
        focus = self._focus_on(() if is_all else key)
        if focus is None:
            return {}, "This row sums several that have ended, and has no top lines."
        try:
            part = subject.part(focus)
        except CtviewError:  # it has just begun, or ended so long ago that it was merged
            return {}, "No line has samples here."
        scope = "" if focus.start is None and focus.end is None else " in the range"
        return top_lines(part, metric, subject.finder, scope), "No line has samples here."
