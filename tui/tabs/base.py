"""Defines tabs and pages. A tab's `sheet`, `pane` and `open` run off the UI thread."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from ctview.analysis.findings.finding import Finding
from ctview.analysis.tables.listing import Listing
from ctview.analysis.tables.sheet import Sheet
from ctview.model.profile import Profile
from ctview.source.lookup.finder import SourceFinder
from ctview.tui.panes.base import Pane
from ctview.tui.selection import Selection
from ctview.tui.tabs.row_keys import RowKey
from ctview.tui.widgets.picture import DIM, Line, wrapped
from ctview.tui.widgets.table import Arranged, Arrangement, Table, arrange

_UNMADE = ""  # no metric's name
TAB_KEYS = "1234567890"


class Destination(NamedTuple):
    """A row in another tab of the same page."""

    title: str
    key: Hashable = None


class Tab:
    """A table, with a pane for each row.

    Rows are named by the sheet's keys, which stay the same while a live profile grows.
    """

    has_chart = False
    is_table = True  # if not, it fills the screen, and has no order to change and no filter
    table_share = 0.62  # of the height, when the pane is below
    hints: Sequence[str] = ()  # for the footer, if not those of a table
    shows_hidden: bool | None = None  # None if it hides no rows
    chosen: Callable[[Any], None] | None = None  # what Enter does, if not `open`

    def __init__(self, title: str) -> None:
        self.title = title
        self.group = title  # neighbours in one group share a number
        self.table = Table()
        self.arrangement = Arrangement()
        self.metrics: Sequence[str] = ()
        self.sheet_made_for: str | None = _UNMADE

    def sheet(self, metric: str | None) -> Sheet:
        raise NotImplementedError

    def arrange(self, sheet: Sheet, arrangement: Arrangement) -> Arranged:
        return arrange(sheet, arrangement)

    def table_lines(self, room: int, *, in_pane: bool) -> int:
        """Returns how many lines the table takes, of those that it shares with a pane below."""
        return min(self.table.lines_wanted(), max(3, round(room * self.table_share)))

    def pane(self, key: Any, metric: str | None) -> Pane:
        raise NotImplementedError

    def open(self, key: Any) -> Page | None:
        return None

    def destinations(self, key: Any) -> Sequence[Destination]:
        """Returns where Enter goes instead of opening a page. The first that exists is taken."""
        return ()

    def take_pane(self, pane: Pane) -> None:
        """Is given the cursor's pane before each drawing, in case it has a place for it."""

    def toggle_hidden(self) -> None:
        self.shows_hidden, self.sheet_made_for = not self.shows_hidden, _UNMADE

    def metric(self, wanted: str | None) -> str | None:
        return wanted


class EmptyTab(Tab):
    """Keeps the place of a table that has no rows, and says so."""

    is_table = False
    hints = ("[ ] other tables",)

    def __init__(self, title: str, reason: str = "This table has no rows now.") -> None:
        super().__init__(title)
        self.table = _Notice(reason)

    def sheet(self, metric: str | None) -> Sheet:
        return Sheet("", ())


class _Notice(Table):
    def __init__(self, words: str) -> None:
        super().__init__()
        self._words = words

    def draw(self, width: int, height: int) -> list[Line]:
        return [[], *wrapped(self._words, width, DIM)]


@dataclass
class Page:
    """A set of tabs, of which one is in sight. Opening a row gives a new page."""

    title: str
    make_tabs: Callable[[], list[Tab]]
    active: int = 0
    # The titles to open on, best first. Until the user has done anything, a renewal follows them.
    opening: Callable[[], Sequence[str]] | None = None
    has_fixed_order: bool = False  # if not, a tab that comes later goes last
    came_from: str | None = None  # the tab to which Esc returns
    tabs: list[Tab] = field(init=False)

    def __post_init__(self) -> None:
        self.tabs = self.make_tabs()
        self._follow_opening()

    @property
    def tab(self) -> Tab:
        return self.tabs[self.active]

    @property
    def groups(self) -> list[list[int]]:
        """Returns the places of the tabs under each of `TAB_KEYS`. The last takes any surplus."""
        groups: list[list[int]] = []
        for place, tab in enumerate(self.tabs):
            is_new = not groups or tab.group != self.tabs[place - 1].group
            if is_new and len(groups) < len(TAB_KEYS):
                groups.append([])
            groups[-1].append(place)
        return groups

    def place_of(self, title: str | None) -> int | None:
        return next((place for place, tab in enumerate(self.tabs) if tab.title == title), None)

    def renew(self, tabs: list[Tab]) -> None:
        """Takes tabs made from newer data. Each keeps its number, cursor, sort and filter."""
        if not tabs:
            return
        before, shown = {tab.title: tab for tab in self.tabs}, self.tab
        for tab in tabs:
            old = before.get(tab.title)
            if old and type(old) is type(tab) and not isinstance(tab, EmptyTab):
                tab.table, tab.arrangement = old.table, old.arrangement
                tab.shows_hidden = old.shows_hidden
        if not self.has_fixed_order:
            new = {tab.title: tab for tab in tabs}
            tabs = [new.get(title) or EmptyTab(title) for title in before | new]
        self.tabs = tabs
        place = self.place_of(shown.title)
        if place is None:
            place = next((n for n, tab in enumerate(tabs) if tab.group == shown.group), 0)
        self.active = place
        self._follow_opening()

    def _follow_opening(self) -> None:
        if self.opening:
            places = map(self.place_of, self.opening())
            self.active = next((place for place in places if place is not None), 0)


class TabContext(Protocol):
    """What a tab may ask of the open profile that it belongs to."""

    profile: Profile
    finder: SourceFinder
    findings: Sequence[Finding]
    selection: Selection

    def inside(self, key: RowKey) -> Page | None: ...

    def page(self, title: str, listings: Callable[[Profile], list[Listing]]) -> Page | None: ...
