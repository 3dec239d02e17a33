"""Defines `Tab`, a table with a detail pane, and `Page`, a set of tabs.

A tab's methods `sheet`, `pane` and `open` are called off the UI thread.
"""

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
from ctview.tui.selection import FocusSelection
from ctview.tui.tabs.row_keys import RowKey
from ctview.tui.widgets.picture import DIM, Line, wrapped
from ctview.tui.widgets.table import Arranged, Arrangement, Table, arrange

_UNMADE = ""  # no metric's name
TAB_KEYS = "1234567890"


class Destination(NamedTuple):
    """A row that Enter can jump to: the title of a tab on the same page, and the row's key."""

    title: str
    key: Hashable = None


class Tab:
    """The base class of the app's tabs: a table, with a detail pane for each row.

    Each row is identified by a key from `Sheet.keys`, which stays the same while a live profile
    grows.
    """

    has_chart = False
    is_table = True  # if not, it fills the screen, and has no order to change and no filter
    table_share = 0.62  # of the height, when the pane is below
    hints: Sequence[str] = ()  # key hints for the footer, in place of the usual ones
    shows_hidden: bool | None = None  # None if it hides no rows
    chosen: Callable[[Any], None] | None = None  # if set, Enter calls this and not `open`

    def __init__(self, title: str) -> None:
        self.title = title
        self.group = title  # adjacent tabs of one group share a number key
        self.table = Table()
        self.arrangement = Arrangement()
        self.metrics: Sequence[str] = ()
        self.sheet_made_for: str | None = _UNMADE

    def sheet(self, metric: str | None) -> Sheet:
        raise NotImplementedError

    def arrange(self, sheet: Sheet, arrangement: Arrangement) -> Arranged:
        return arrange(sheet, arrangement)

    def table_lines(self, room: int, *, in_pane: bool) -> int:
        """Returns the table's height in screen lines.

        `room` is the height for the table and the detail pane together. `in_pane` is whether the
        pane has the keyboard focus.
        """
        return min(self.table.lines_wanted(), max(3, round(room * self.table_share)))

    def pane(self, key: Any, metric: str | None) -> Pane:
        raise NotImplementedError

    def open(self, key: Any) -> Page | None:
        return None

    def destinations(self, key: Any) -> Sequence[Destination]:
        """Returns the rows on other tabs that Enter may jump to from the row `key`, best first."""
        return ()

    def take_pane(self, pane: Pane) -> None:
        """Receives the current detail pane before each redraw, and by default ignores it.

        A tab that draws the detail pane inside its own layout, as the Summary tab does, overrides
        this.
        """

    def toggle_hidden(self) -> None:
        self.shows_hidden, self.sheet_made_for = not self.shows_hidden, _UNMADE

    def metric(self, wanted: str | None) -> str | None:
        return wanted


class EmptyTab(Tab):
    """A placeholder for a table with no rows, which shows why there are none.

    It keeps the number keys of the other tabs from shifting.
    """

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
    """A set of tabs, one of which is visible. Pressing Enter on a row opens a new page."""

    title: str
    make_tabs: Callable[[], list[Tab]]
    active: int = 0
    # Returns the titles of the tabs to open on, best first. It applies until the first key press.
    opening: Callable[[], Sequence[str]] | None = None
    has_fixed_order: bool = False  # if not, a tab that appears later is added at the end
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
        """For each number key, the indexes of the tabs that it cycles through.

        If there are more groups of tabs than keys, the last key gets all the remaining tabs.
        """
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
        """Replaces the tabs with newer ones. Each keeps its number key, cursor, sort and filter."""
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
            place = next((index for index, tab in enumerate(tabs) if tab.group == shown.group), 0)
        self.active = place
        self._follow_opening()

    def _follow_opening(self) -> None:
        if self.opening:
            places = map(self.place_of, self.opening())
            self.active = next((place for place in places if place is not None), 0)


class TabContext(Protocol):
    """The attributes and methods of `OpenProfile` that tabs may use."""

    profile: Profile
    finder: SourceFinder
    findings: Sequence[Finding]
    selection: FocusSelection

    def inside(self, key: RowKey) -> Page | None: ...

    def page(self, title: str, listings: Callable[[Profile], list[Listing]]) -> Page | None: ...
