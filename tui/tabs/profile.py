"""Defines the tabs that are plain tables: costs, findings, warnings, command output, processes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

from ctview.analysis.findings.finding import Finding
from ctview.analysis.tables.listing import Listing, some_rows
from ctview.analysis.tables.sheet import Sheet, TextColumn, entry_sheet
from ctview.model.activity import THREADS, Focus
from ctview.model.profile import Profile
from ctview.parsers.tidy import without_colours
from ctview.record.attach_list import running_processes
from ctview.tui.panes.base import BLANK, Pane
from ctview.tui.panes.entry import entry_pane
from ctview.tui.tabs.base import Page, Tab, TabContext
from ctview.tui.tabs.row_keys import RowKey, entry_of, keys_of
from ctview.tui.widgets.picture import BOLD, KEY, PLAIN
from ctview.tui.widgets.table import Arranged, Table


class EntryTab(Tab):
    """A tab that shows one of the profile's cost tables, such as functions or headers."""

    def __init__(self, context: TabContext, profile: Profile, listing: Listing) -> None:
        super().__init__(listing.title)
        self.context, self.profile, self.listing = context, profile, listing
        self.metrics = listing.metrics(profile)
        self._usual_metric = listing.metric_for(profile, None)
        if listing.view not in ("passes", "phases", "overlapping"):
            self.table_share = 0.5  # the rest is for source
        if listing.view == THREADS and profile.activity:
            self.chosen = self._narrow_to_thread

    def metric(self, wanted: str | None) -> str | None:
        return self.profile.metric_among(self.metrics, wanted or self._usual_metric)

    def sheet(self, metric: str | None) -> Sheet:
        sheet = entry_sheet(self.profile, self.listing, self.metric(metric))
        return replace(sheet, keys=keys_of(self.profile.entries, self.listing.entries))

    def pane(self, key: RowKey, metric: str | None) -> Pane:
        entry = entry_of(self.profile.entries, key)
        if entry is None:  # a row of the table that this one replaces
            return Pane()
        return entry_pane(
            self.profile,
            entry,
            self.metric(metric) or metric or self.profile.metric,
            self.context.finder,
        )

    def open(self, key: RowKey) -> Page | None:
        if self.listing.view == "lines":  # a line leads to its source
            return None
        graph = self.profile.includes
        if graph and isinstance(key, int) and key in graph.line_rows:  # and this to its header
            header = graph.header[graph.line_rows[key]]
            key = next((row for row, file in graph.header_rows.items() if file == header), key)
        return self.context.inside(key)

    def _narrow_to_thread(self, key: RowKey) -> None:
        threads = self.profile.activity.threads if self.profile.activity else []
        ids = tuple(str(thread.tid) for thread in threads if thread.row == key and thread.tid)
        self.context.selection.narrow_to(Focus(threads=ids) if ids else None)


class FindingTab(Tab):
    """The tab that lists the findings. Enter opens the table rows that a finding is about."""

    table_share = 0.4
    hints = ("enter rows", "y copy action", "/ filter", "v full size")

    def __init__(self, context: TabContext) -> None:
        super().__init__("Findings")
        self._context = context
        self._findings = {finding.id: finding for finding in context.findings}
        self.table = _FindingTable()

    def sheet(self, metric: str | None) -> Sheet:
        findings = list(self._findings.values())
        # Keep the findings in their ranked order, which is not just that of their savings.
        ranks = [-float(place) for place in range(len(findings))]
        savings = [str(finding.saving or "").removeprefix("saves ") for finding in findings]
        label = "saves".rjust(max(map(len, savings), default=0) - 2)
        return _FindingSheet(
            "finding",
            [finding.title for finding in findings],
            [TextColumn(label, ranks, savings.__getitem__)] if any(savings) else [],
            list(self._findings),
            False,
            findings=findings,
        )

    def pane(self, key: str, metric: str | None) -> Pane:
        finding = self._findings.get(key)
        return finding_pane(finding) if finding else Pane()

    def open(self, key: str) -> Page | None:
        finding = self._findings.get(key)
        if not finding or not finding.entries:
            return None
        return self._context.page(key, lambda now: [some_rows(now, finding.entries)])


def finding_pane(finding: Finding) -> Pane:
    """Returns a detail pane with a finding's title, evidence, action and advice."""
    facts = [(finding.title, BOLD), BLANK, (finding.evidence, PLAIN), BLANK]
    if finding.action:
        facts.append((f"→ {finding.action}", KEY))
    facts.append((finding.advice, PLAIN))
    return Pane(" · ".join(filter(None, [finding.id, str(finding.saving or "")])), facts=facts)


@dataclass(frozen=True)
class _FindingSheet(Sheet):
    findings: Sequence[Finding] = ()


class _FindingTable(Table):
    """The table of findings, drawn without bar graphs. Copying a row copies its suggested fix."""

    def fit_columns(self, width: int) -> tuple[list[int], int]:
        return list(range(len(self.shown.sheet.columns))), 0

    def row_text(self) -> str:
        sheet, row = self.shown.sheet, self.row
        if row is None or not isinstance(sheet, _FindingSheet):
            return ""
        return sheet.findings[row].action or sheet.findings[row].title


class WarningTab(Tab):
    """A list of warnings or other messages."""

    def __init__(self, warnings: Sequence[str], title: str = "Warnings") -> None:
        super().__init__(title)
        self._warnings = warnings

    def sheet(self, metric: str | None) -> Sheet:
        return Sheet(
            "what was skipped, cut short or guessed", self._warnings, (), self._warnings, False
        )

    def pane(self, key: str, metric: str | None) -> Pane:
        return Pane("Warning", facts=[(key, PLAIN)])


class OutputTab(Tab):
    """The lines that a recorded command has printed."""

    table_share = 0.85

    def __init__(self, lines: Sequence[str]) -> None:
        super().__init__("Output")
        self._lines = list(lines)
        self.table = _Tail()

    def sheet(self, metric: str | None) -> Sheet:
        lines = [without_colours(line).expandtabs() for line in self._lines]
        return Sheet("what the command printed", lines, shortens=False)

    def pane(self, key: int, metric: str | None) -> Pane:
        return Pane(facts=[(without_colours(line), PLAIN) for line in self._lines[key : key + 1]])


class _Tail(Table):
    """A table that follows new rows, like `tail -f`, whenever the cursor is on the last row."""

    def replace(self, shown: Arranged, place: int) -> None:
        at_end = self.cursor.index >= len(self.shown.order) - 1
        super().replace(shown, max(0, len(shown.order) - 1) if at_end else place)


class PickerTab(Tab):
    """Lists the processes that can be attached to."""

    table_share = 0.85

    def __init__(self, chosen: Callable[[int], None]) -> None:
        super().__init__("Processes")
        self.chosen = chosen
        self._sheet = cache(running_processes)

    def sheet(self, metric: str | None) -> Sheet:
        return self._sheet()

    def pane(self, key: int, metric: str | None) -> Pane:
        names = dict(zip(self._sheet().keys or (), self._sheet().names, strict=True))
        return Pane("Enter attaches", facts=[(names.get(key, ""), PLAIN)])
