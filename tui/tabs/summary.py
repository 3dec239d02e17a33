"""The Summary tab: where the time went, what to do first, and the costliest rows."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ctview.analysis.build.schedule import schedule
from ctview.analysis.findings.finding import Finding
from ctview.analysis.summary import LEAST_ROW, Part, TopRows, summarize
from ctview.analysis.tables.listing import some_rows
from ctview.analysis.tables.sheet import Sheet, entry_sheet
from ctview.analysis.tables.views import style_of
from ctview.model.display import quantity, share
from ctview.tui.panes.base import Pane
from ctview.tui.panes.entry import entry_pane
from ctview.tui.tabs.base import Destination, Tab
from ctview.tui.tabs.order import FINDINGS, SUMMARY, titles_of
from ctview.tui.tabs.profile import finding_pane
from ctview.tui.tabs.row_keys import RowKey, entry_of, key_of
from ctview.tui.widgets.chart import Chart
from ctview.tui.widgets.job_lanes import JobLanes
from ctview.tui.widgets.summary_view import Bar, BarList, SummarySheet, SummaryView

if TYPE_CHECKING:
    from ctview.tui.tabs.timeline import TimelineContext

_MOST_ROWS = 12  # of a table, on a tall screen
_FINDING, _PART, _ROW = "finding", "part", "row"


class _Key(NamedTuple):
    kind: str
    name: str  # a finding's id, or a part's label
    row: RowKey | None = None


class SummaryTab(Tab):
    """The Summary tab. Its contents are computed only when it is shown."""

    is_table = False
    table_share = 0.5
    hints = ("enter go to row", "y copy", "v source")

    def __init__(self, subject: TimelineContext) -> None:
        super().__init__(SUMMARY)
        self._subject, self._profile, self._findings = subject, subject.profile, subject.findings
        self.table = SummaryView()
        self.metrics = list(self._profile.stacks.metrics or self._profile.metrics)

    def metric(self, wanted: str | None) -> str | None:
        return self._profile.metric_among(self.metrics, wanted)

    def sheet(self, metric: str | None) -> Sheet:
        summary = summarize(self._profile, self._findings, metric)
        items: dict[Hashable, str] = {
            _Key(_FINDING, finding.id): finding.title for finding in summary.actions
        }
        parts = None
        if summary.parts and not _repeats(summary.parts, summary.tables):
            parts = self._parts(summary.parts, items)
        tables = [self._table(table, items) for table in summary.tables]
        return SummarySheet(
            "",
            list(items.values()),
            keys=list(items),
            sentences=summary.lines,
            findings=summary.actions,
            parts=parts,
            tables=tables,
            over_time=self._over_time(),
        )

    def pane(self, key: _Key, metric: str | None) -> Pane:
        entry, finding = self._entry(key), self._finding(key)
        if entry is None:
            return finding_pane(finding) if finding else Pane()
        return entry_pane(self._profile, entry, self.metric(metric), self._subject.finder)

    def take_pane(self, pane: Pane) -> None:
        assert isinstance(self.table, SummaryView)
        self.table.pane = pane

    def destinations(self, key: _Key) -> Sequence[Destination]:
        entries, entry, finding = self._profile.entries, self._entry(key), self._finding(key)
        places = []
        if entry is not None:
            places.append(Destination(style_of(entries.view[entry]).title, key_of(entries, entry)))
        if finding:
            if finding.view and not finding.entries:
                places += map(Destination, titles_of(finding.view))
            places.append(Destination(FINDINGS, finding.id))
        # for the part that is a program's running time
        return places or [Destination("Functions")]

    def _finding(self, key: _Key) -> Finding | None:
        found = (finding for finding in self._findings if key == _Key(_FINDING, finding.id))
        return next(found, None)

    def _entry(self, key: _Key) -> int | None:
        """Returns the id of the table row that an item on the Summary tab is about.

        Returns None if there is no such row, or if an option such as --own hides it.
        """
        profile, finding = self._profile, self._finding(key)
        if finding is None:
            return None if key.row is None else entry_of(profile.entries, key.row)
        for entry in finding.entries:
            if entry in profile.views.get(profile.entries.view[entry], ()):
                return entry
        return None

    def _parts(self, parts: Sequence[Part], items: dict[Hashable, str]) -> BarList:
        bars, largest = [], max(part.value for part in parts)
        for part in parts:
            row = None if part.entry is None else key_of(self._profile.entries, part.entry)
            figure, percent = quantity(part.value, part.unit), share(part.value, part.whole)
            name = part.label.removeprefix("phase ")
            bars.append(Bar(len(items), name, figure, percent, part.value / largest))
            items[_Key(_PART, part.label, row)] = part.label
        return BarList("Where the time went", "", bars)

    def _table(self, table: TopRows, items: dict[Hashable, str]) -> BarList:
        profile, listing = self._profile, table.listing
        entries = [listing.entries[row] for row in listing.ranking(table.metric, _MOST_ROWS)]
        sheet = entry_sheet(profile, some_rows(profile, entries), table.metric)
        bars = []
        for column in sheet.columns[:1]:
            for row, entry in enumerate(entries):
                if (value := column.values[row]) > max(LEAST_ROW * column.values[0], 0):
                    name, percent = sheet.names[row], share(value, column.whole)
                    fraction = value / column.values[0]
                    bars.append(Bar(len(items), name, column.text(row), percent, fraction))
                    items[_Key(_ROW, "", key_of(profile.entries, entry))] = name
        return BarList(listing.title, sheet.columns[0].label if sheet.columns else "", bars)

    def _over_time(self) -> Chart | JobLanes | None:
        if (plan := schedule(self._profile)) and plan.jobs[1:]:
            return JobLanes(plan)
        whole = self._subject.unfocused
        timeline = whole.overall or (whole.timelines[0] if len(whole.timelines) == 1 else None)
        return self._subject.chart(timeline) if timeline and timeline.times else None


def _repeats(parts: Sequence[Part], tables: Sequence[TopRows]) -> bool:
    """Returns whether the Summary tab's "Where the time went" list is redundant.

    It is redundant if all of its items, `parts`, are also rows of the first of `tables`.
    """
    return bool(tables) and all(part.entry in tables[0].listing.entries for part in parts)
