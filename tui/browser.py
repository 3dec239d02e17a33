"""Where the user is: the pages drilled into, the table, and the pane that follows its cursor."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import replace

from ctview.tui.background import Background
from ctview.tui.cursor import Cursor
from ctview.tui.pane import Pane
from ctview.tui.prompt import Prompt
from ctview.tui.table import Arranged, Arrangement, arrange
from ctview.tui.tabs import Page, Tab


class Browser:
    def __init__(self, top: Page, metric: str | None, background: Background) -> None:
        self.pages = [top]
        self.metric = metric
        self.pane = Pane()
        self.in_pane = False
        self.full = False
        self.prompt: Prompt | None = None
        self.message = ""
        self.background = background
        self._pane_made_for: Hashable = None
        self._prepare()

    @property
    def page(self) -> Page:
        return self.pages[-1]

    @property
    def tab(self) -> Tab:
        return self.page.tab

    @property
    def spot(self) -> Hashable:
        """What the pane depends on."""
        return self.tab, self.tab.table.row, self.metric

    @property
    def pane_is_stale(self) -> bool:
        return self.spot != self._pane_made_for

    def choose_tab(self, number: int) -> None:
        if number < len(self.page.tabs):
            self.page.active = number
            self.in_pane = self.full = False
            self._prepare()

    def step_tab(self, step: int) -> None:
        self.choose_tab((self.page.active + step) % len(self.page.tabs))

    def sort_by(self, column: int) -> None:
        """A column that is already the sorted one is reversed."""
        now = self.tab.arrangement
        self.rearrange(replace(now, sort=column, reverse=column == now.sort and not now.reverse))

    def sort_by_next(self) -> None:
        self.sort_by(
            (self.tab.arrangement.sort + 1) % (len(self.tab.table.shown.sheet.columns) + 1)
        )

    def filter(self, text: str) -> None:
        self.rearrange(replace(self.tab.arrangement, filter=text))

    def next_metric(self) -> None:
        metrics, current = self.tab.metrics, self.tab.metric(self.metric)
        if len(metrics) < 2 or current is None:
            self.message = "This table has no other metric."
            return
        self.metric = metrics[(metrics.index(current) + 1) % len(metrics)]
        self.tab.arrangement = Arrangement(filter=self.tab.arrangement.filter)
        self._prepare(keep_row=self.in_pane)

    def rearrange(self, arrangement: Arrangement) -> None:
        cleared = bool(self.tab.arrangement.filter) and not arrangement.filter
        self.tab.arrangement = arrangement
        self._prepare(keep_row=cleared)

    def drill(self) -> None:
        tab, row = self.tab, self.tab.table.row
        if row is None:
            return

        def opened(page: Page | None) -> None:
            if tab is not self.tab:
                return
            if page is None:
                self.with_pane(self._enlarge_or_explain)
            else:
                self.pages.append(page)
                self.choose_tab(0)

        self.background.run("drill", lambda: tab.open(row), opened)

    def back(self) -> None:
        self.background.drop("drill")
        if self.in_pane and self.pane.source and self.pane.source.query:
            self.pane.source.query = ""
        elif self.in_pane or self.full:
            self.in_pane = self.full = False
        elif self.tab.arrangement.filter:
            self.filter("")
        elif len(self.pages) > 1:
            self.pages.pop()
            self._prepare(keep_row=True)

    def with_pane(self, action: Callable[[], object] | None = None) -> None:
        """Brings the pane up to date with the cursor, then acts."""
        tab, row, metric, spot = self.tab, self.tab.table.row, self.metric, self.spot

        def made(pane: Pane) -> None:
            if spot != self.spot:
                return
            self.pane, self._pane_made_for = pane, spot
            if pane.body is None:
                self.in_pane = self.full = False
            if source := pane.source:
                self.background.run("colour", source.document.highlight, _ignore, urgent=False)
            if action:
                action()

        if not self.pane_is_stale:
            if action:
                action()
        elif row is None:
            made(Pane())
        else:
            self.background.run("pane", lambda: tab.pane(row, metric), made, urgent=bool(action))

    def _enlarge_or_explain(self) -> None:
        if self.pane.body:
            self.in_pane = self.full = True
        else:
            self.message = "The report says no more about this row."

    def _prepare(self, *, keep_row: bool = False) -> None:
        """Makes the table agree with the chosen metric, sort and filter."""
        tab, metric = self.tab, self.tab.metric(self.metric)
        table, arrangement = tab.table, tab.arrangement
        table.on_heading = self.sort_by
        same_sheet = tab.sheet_made_for == metric
        if same_sheet and table.shown.arrangement == arrangement:
            self.background.drop("table")
            return
        before, row = table.shown.sheet, table.row if keep_row else None

        def work() -> tuple[Arranged, int]:
            shown = arrange(before if same_sheet else tab.sheet(metric), arrangement)
            places = () if row is None else (n for n, each in enumerate(shown.order) if each == row)
            return shown, next(iter(places), 0)

        def done(result: tuple[Arranged, int]) -> None:
            table.shown, index = result
            table.cursor, tab.sheet_made_for = Cursor(index), metric

        self.background.run("table", work, done)


def _ignore(result: object) -> None:
    return None
