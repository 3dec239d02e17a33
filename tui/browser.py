"""Tracks the user's navigation: the open pages, the current table, and its detail pane."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import TypeVar

from ctview.model.errors import CtviewError
from ctview.tui.background import Background
from ctview.tui.panes.base import Pane
from ctview.tui.tabs.base import Destination, Page, Tab
from ctview.tui.widgets.prompt import Prompt
from ctview.tui.widgets.table import Arranged, Arrangement

_T = TypeVar("_T")


class Browser:
    """The stack of pages that the user has opened, with the visible table and its detail pane."""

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
        self._pane_subject: Hashable = None
        self._outdated: list[Page] = []
        self._renewals = 0
        self._wanted_row: tuple[bool, Hashable] = False, None  # in the table that is being made
        self._prepare()

    @property
    def page(self) -> Page:
        return self.pages[-1]

    @property
    def tab(self) -> Tab:
        return self.page.tab

    @property
    def pane_key(self) -> Hashable:
        """A value that changes whenever the detail pane must show another row or metric."""
        return self.tab, self.tab.table.key, self.metric

    @property
    def pane_is_stale(self) -> bool:
        return self.pane_key != self._pane_made_for

    def choose_tab(self, place: int, row: Hashable = None) -> None:
        """Switches to the tab at index `place`. If `row` is a row's key, moves the cursor to it."""
        page = self.page
        page.active, page.opening, page.came_from = place, None, None
        self.in_pane = self.full = False
        self._prepare(keep_row=True, go_to=row)

    def choose_number(self, number: int) -> None:
        """Handles a number key. Each number key selects a group of tabs.

        `number` is the group's index. The first press shows the group's first tab. Further presses
        cycle through the group's tabs.
        """
        active = self.page.active
        for group in self.page.groups[number : number + 1]:
            self.choose_tab(active + 1 if active in group[:-1] else group[0])

    def step_tab(self, step: int) -> None:
        self.choose_tab((self.page.active + step) % len(self.page.tabs))

    def sort_by(self, column: int) -> None:
        """Sorts the table by a column. Choosing the same column again reverses the order."""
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
        tab, key, renewals = self.tab, self.tab.table.key, self._renewals

        def opened(page: Page | None) -> None:
            if tab.table is not self.tab.table:
                return
            if page is None:
                self.with_pane(self._enlarge_or_explain)
            else:
                self.enter(page)
                if self._renewals != renewals:
                    self._catch_up()

        if key is not None and tab.chosen:
            tab.chosen(key)
        elif key is not None and not self._jump(tab.destinations(key)):
            self.background.run("drill", lambda: tab.open(key), opened)

    def _jump(self, destinations: Sequence[Destination]) -> bool:
        """Moves the cursor to a row on another tab of this page. Returns True if it moved.

        Each destination is a tab's title and a row's key. This uses the first destination whose tab
        exists. Afterwards, Esc takes the user back to the previous tab.
        """
        page, origin = self.page, self.tab.title
        for title, key in destinations:
            place = page.place_of(title)
            if place is not None and page.tabs[place].is_table:
                tab = page.tabs[place]
                tab.arrangement = replace(tab.arrangement, filter="")
                self.choose_tab(place, key)
                page.came_from = origin
                return True
        return False

    def enter(self, page: Page) -> None:
        self.pages.append(page)
        self.choose_tab(0)

    def restart(self, top: Page, *, keep_place: bool) -> None:
        if keep_place:
            self.pages[0].renew(top.tabs)
        self.pages = [self.pages[0] if keep_place else top]
        self.in_pane = self.full = False
        self._prepare(keep_row=True)

    def renew(self, page: Page, tabs: list[Tab]) -> None:
        """Replaces a page's tabs with ones made from newer data. The cursor stays on its row."""
        self._outdated = [open_page for open_page in self.pages if open_page is not page]
        self._renewals += 1
        page.renew(tabs)
        if page is self.page:
            self._prepare(keep_row=True, urgent=False)
        else:  # the user has moved on meanwhile
            self._catch_up()

    def remake_page(
        self, kind: str, change: Callable[[], object], then: Callable[[], object] = lambda: None
    ) -> None:
        """Calls `change` to alter the profile, and rebuilds the current page, in a background job.

        The current page may show the details of one row. If the change removes that row, the app
        returns to the top-level page. The callback `then` runs last. `kind` is the job's name; the
        job replaces any pending job of that name.
        """

        def work() -> tuple[Page, list[Tab]]:
            change()
            page = self.page
            return page, page.make_tabs()

        def done(result: tuple[Page, list[Tab]]) -> None:
            page, tabs = result
            if not tabs and page is self.page and len(self.pages) > 1:
                del self.pages[1:]
                self.remake_page(kind, lambda: None, then)
            else:
                self.renew(page, tabs)
                then()

        self.background.run(kind, work, done)

    def attempt(self, kind: str, work: Callable[[], _T], done: Callable[[_T], object]) -> None:
        """Runs `work` in the background and passes its result to `done`.

        A `CtviewError` is shown in the footer instead.
        """

        def guarded() -> _T | CtviewError:
            try:
                return work()
            except CtviewError as error:
                return error

        def finish(result: _T | CtviewError) -> None:
            if isinstance(result, CtviewError):
                self.message = str(result)
            else:
                done(result)

        self.background.run(kind, guarded, finish)

    def confirm(self, question: str, action: Callable[[], object]) -> None:
        def answered(text: str) -> None:
            self.prompt = None
            if text in ("y", "Y"):
                action()

        self.prompt = Prompt(f"{question} (y/n)", changed=answered)

    @property
    def can_go_back(self) -> bool:
        return self.in_pane or self.full or bool(self.tab.arrangement.filter) or self.has_way_back

    @property
    def has_way_back(self) -> bool:
        """Whether the user reached the current table with Enter, so that Esc can go back."""
        return len(self.pages) > 1 or self.page.came_from is not None

    def back(self) -> None:
        self.background.drop("drill")
        if self.in_pane and self.pane.source and self.pane.source.query:
            self.pane.source.query = ""
        elif self.in_pane or self.full:
            self.in_pane = self.full = False
        elif self.tab.arrangement.filter:
            self.filter("")
        elif self.page.came_from:
            self.choose_tab(self.page.place_of(self.page.came_from) or 0)
        elif len(self.pages) > 1:
            self.pages.pop()
            self._prepare(keep_row=True)
            if any(self.page is page for page in self._outdated):
                self._catch_up()

    def with_pane(self, action: Callable[[], object] | None = None) -> None:
        """Updates the detail pane for the row under the cursor, and then calls `action`."""
        tab, key, metric, pane_key = self.tab, self.tab.table.key, self.metric, self.pane_key

        def made(pane: Pane) -> None:
            if (tab.table, key) != (self.tab.table, self.tab.table.key):
                return
            if self._pane_subject == (tab.table, key):
                pane.inherit(self.pane)
            self._pane_subject = (tab.table, key)
            self.pane, self._pane_made_for = pane, pane_key
            if not (pane.body or pane.facts):
                self.in_pane = self.full = False
            if source := pane.source:
                self.background.run(
                    "colour", source.document.highlight, lambda _: None, urgent=False
                )
            if pane.later:
                self.background.run("later", pane.later, lambda show: show(), urgent=False)
            if action:
                action()

        if not self.pane_is_stale:
            if action:
                action()
        elif key is None:
            made(Pane())
        elif action or not self.background.is_urgent("pane"):
            self.background.run("pane", lambda: tab.pane(key, metric), made, urgent=bool(action))

    def _catch_up(self) -> None:
        """Rebuilds the current page from the newest data.

        The page may show the details of one row. If that row no longer exists, the page is closed.
        """
        page = self.page

        def done(tabs: list[Tab]) -> None:
            if not tabs and page is self.page and len(self.pages) > 1:
                self.pages.pop()
                self.in_pane = self.full = False
                self._catch_up()
            else:
                self.renew(page, tabs)

        self.background.run("renew", page.make_tabs, done)

    def _enlarge_or_explain(self) -> None:
        if self.pane.body:
            self.in_pane = self.full = True
        else:
            self.message = "The profile has no more details on this row."

    def _prepare(
        self, *, keep_row: bool = False, urgent: bool = True, go_to: Hashable = None
    ) -> None:
        """Rebuilds the table in the background if its data, metric, sort or filter changed.

        If `go_to` is a row's key, the cursor moves to that row. Otherwise `keep_row` keeps the
        cursor on its current row. `urgent` means that the user is waiting for the result.
        """
        tab, metric = self.tab, self.tab.metric(self.metric)
        table, arrangement = tab.table, tab.arrangement
        table.on_heading = self.sort_by
        same_sheet = tab.sheet_made_for == metric
        same_order = table.shown.arrangement == arrangement
        if same_sheet and same_order and go_to is None:
            self.background.drop("table")
            return
        if not urgent and self.background.is_urgent("table"):  # the user's own change comes first
            (keep_row, go_to), urgent = self._wanted_row, True
        self._wanted_row = keep_row, go_to
        before, key = table.shown.sheet, table.key

        def work() -> tuple[Arranged, int]:
            shown = tab.arrange(before if same_sheet else tab.sheet(metric), arrangement)
            if go_to is not None:
                return shown, shown.place_of(go_to)
            return shown, shown.place_of(key if keep_row else None)

        def done(result: tuple[Arranged, int]) -> None:
            shown, place = result
            if keep_row and table.key != key:
                place = shown.place_of(table.key)
            table.replace(shown, place)
            tab.sheet_made_for = metric
            if not urgent and self._pane_subject == (table, table.key):
                self.with_pane()

        self.background.run("table", work, done, urgent=urgent)
