"""Defines tabs and pages. A tab's `sheet`, `pane` and `open` run off the UI thread."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from ctview.analysis.findings.finding import Finding
from ctview.analysis.tables.listing import Listing
from ctview.analysis.tables.sheet import Sheet
from ctview.model.profile import Profile
from ctview.source.lookup.finder import SourceFinder
from ctview.tui.panes.base import Pane
from ctview.tui.selection import Selection
from ctview.tui.tabs.row_keys import RowKey
from ctview.tui.widgets.table import Arranged, Arrangement, Table, arrange

_UNMADE = ""  # no metric's name
TAB_KEYS = "1234567890"


class Tab:
    """A table, with a pane for each row.

    Rows are named by the sheet's keys, which stay the same while a live profile grows.
    """

    has_chart = False
    table_share = 0.62  # of the height, when the pane is below
    hints: Sequence[str] = ()  # for the footer, if not those of a table
    shows_hidden: bool | None = None  # None if it hides no rows
    chosen: Callable[[Any], None] | None = None  # what Enter does, if not `open`

    def __init__(self, title: str) -> None:
        self.title = title
        self.number = 0  # given by its page; the first few are places in TAB_KEYS
        self.table = Table()
        self.arrangement = Arrangement()
        self.metrics: Sequence[str] = ()
        self.sheet_made_for: str | None = _UNMADE

    def sheet(self, metric: str | None) -> Sheet:
        raise NotImplementedError

    def arrange(self, sheet: Sheet, arrangement: Arrangement) -> Arranged:
        return arrange(sheet, arrangement)

    def pane(self, key: Any, metric: str | None) -> Pane:
        raise NotImplementedError

    def open(self, key: Any) -> Page | None:
        return None

    def toggle_hidden(self) -> None:
        self.shows_hidden, self.sheet_made_for = not self.shows_hidden, _UNMADE

    def metric(self, wanted: str | None) -> str | None:
        return wanted


@dataclass
class Page:
    """A set of tabs, of which one is in sight. Opening a row gives a new page."""

    title: str
    make_tabs: Callable[[], list[Tab]]
    active: int = 0
    touched: bool = True  # until the user has done anything, the first tab is the one in sight
    expected: Callable[[], Sequence[str]] = tuple  # titles that get a number before they come
    numbers: dict[str, int] = field(default_factory=dict)  # by title, also of absent tabs
    tabs: list[Tab] = field(init=False)

    def __post_init__(self) -> None:
        tabs = self.make_tabs()
        self.tabs = self._numbered(tabs)
        self.active = self.tabs.index(tabs[self.active]) if tabs else 0

    @property
    def tab(self) -> Tab:
        return self.tabs[self.active]

    def renew(self, tabs: list[Tab]) -> None:
        """Takes tabs made from newer data. Each keeps its number, cursor, sort and filter."""
        before, title = {tab.title: tab for tab in self.tabs}, self.tab.title if self.tabs else ""
        for tab in tabs:
            if old := before.get(tab.title):
                tab.table, tab.arrangement = old.table, old.arrangement
                tab.shows_hidden = old.shows_hidden
        if tabs:
            self.tabs = self._numbered(tabs)
            same = (tab for tab in tabs if self.touched and tab.title == title)
            self.active = self.tabs.index(next(same, tabs[0]))

    def _numbered(self, tabs: list[Tab]) -> list[Tab]:
        """Gives each tab the number that it had, or else the next, and sorts them by it."""
        for title in (*self.expected(), *(tab.title for tab in tabs)):
            self.numbers.setdefault(title, len(self.numbers))
        for tab in tabs:
            tab.number = self.numbers[tab.title]
        return sorted(tabs, key=lambda tab: tab.number)


class TabContext(Protocol):
    """What a tab may ask of the open profile that it belongs to."""

    profile: Profile
    finder: SourceFinder
    findings: Sequence[Finding]
    selection: Selection

    def inside(self, key: RowKey) -> Page | None: ...

    def page(self, title: str, listings: Callable[[Profile], list[Listing]]) -> Page | None: ...
