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
from ctview.tui.tabs.row_keys import RowKey
from ctview.tui.widgets.table import Arranged, Arrangement, Table, arrange

_UNMADE = ""  # no metric's name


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
    tabs: list[Tab] = field(init=False)

    def __post_init__(self) -> None:
        self.tabs = self.make_tabs()

    @property
    def tab(self) -> Tab:
        return self.tabs[self.active]

    def renew(self, tabs: list[Tab]) -> None:
        """Takes tabs made from newer data. Each keeps its cursor, sort and filter."""
        before, title = {tab.title: tab for tab in self.tabs}, self.tab.title if self.tabs else ""
        for tab in tabs:
            if old := before.get(tab.title):
                tab.table, tab.arrangement = old.table, old.arrangement
                tab.shows_hidden = old.shows_hidden
        self.tabs = tabs or self.tabs
        title = title if self.touched else ""
        self.active = next((n for n, tab in enumerate(self.tabs) if tab.title == title), 0)


class TabContext(Protocol):
    """What a tab may ask of the open profile that it belongs to."""

    profile: Profile
    finder: SourceFinder
    findings: Sequence[Finding]

    def inside(self, key: RowKey) -> Page | None: ...

    def page(self, title: str, listings: Callable[[Profile], list[Listing]]) -> Page | None: ...
