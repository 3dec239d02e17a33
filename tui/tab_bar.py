"""Draws a page's numbered tabs, and the tables of the group that is in sight."""

from __future__ import annotations

from typing import NamedTuple

from rich.segment import Segment
from rich.style import Style

from ctview.tui.tabs.base import TAB_KEYS, EmptyTab, Page
from ctview.tui.widgets.picture import ALERT, CURSOR, DIM, KEY, PLAIN, Line, text

_CHOSEN_TABLE = KEY + Style(underline=True)
_SHORTEST_TITLE = 3


class _Label(NamedTuple):
    line: Line
    place: int | None = None  # of the tab that a click chooses


class TabBar(NamedTuple):
    """One or two lines of labels."""

    rows: list[list[_Label]]

    @property
    def lines(self) -> list[Line]:
        return [[segment for label in row for segment in label.line] for row in self.rows]

    def place_at(self, x: int, y: int) -> int | None:
        """Returns the place of the tab whose label is at a cell."""
        for label in self.rows[y] if 0 <= y < len(self.rows) else ():
            x -= Segment.get_line_length(label.line)
            if x < 0:
                return label.place
        return None


def tab_bar(page: Page, status: str, width: int) -> TabBar:
    """Lays out the tabs on one line. Their group's tables and `status` follow, or take a second."""
    numbered = _numbered(page, " ", None)
    longest = max(len(tab.group) for tab in page.tabs)
    for letters in (*range(longest, _SHORTEST_TITLE - 1, -1), 0):
        if _width(numbered) > width:
            numbered = _numbered(page, "", letters)
    style = DIM if page.tab.table.shown.problem else ALERT  # a half-typed pattern is no alarm
    tables, last = _tables(page, width), [_Label([text(status, style)])]
    divider = [_Label([text(" │", DIM)])] if tables else []
    if _width([*numbered, *divider, *tables, *last]) <= width or not (tables or status):
        return TabBar([[*numbered, *divider, *tables, *last]])
    return TabBar([numbered, [*_tables(page, width - len(status)), *last]])


def _numbered(page: Page, gap: str, letters: int | None) -> list[_Label]:
    """Returns a label for each group. Those not in sight keep at most so many letters."""
    labels = [_Label([text(gap)])]
    is_after_chosen = False
    for key, group in zip(TAB_KEYS, page.groups, strict=False):
        title = page.tabs[group[0]].group
        if page.active in group:
            line = [text(f" {key} {title} ", KEY + CURSOR)]
        else:
            is_empty = all(isinstance(page.tabs[place], EmptyTab) for place in group)
            if letters is not None and len(title) > letters:
                title = title[: letters - 1] + "…" if letters else ""
            lead = "" if is_after_chosen and not gap else " "  # so that no label moves
            line = [
                text(f"{lead}{key}", DIM if is_empty else KEY),
                text(f" {title}".rstrip() + gap, DIM if is_empty else PLAIN),
            ]
        is_after_chosen = page.active in group
        labels.append(_Label(line, group[0]))
    return labels


def _tables(page: Page, width: int) -> list[_Label]:
    """Returns a label for each table of the group in sight, from as far back as there is room."""
    group = next(group for group in page.groups if page.active in group)
    if len(group) == 1 and page.tab.title == page.tab.group:
        return []
    labels = []
    for place in group:
        tab = page.tabs[place]
        style = DIM if isinstance(tab, EmptyTab) else PLAIN
        style = _CHOSEN_TABLE if place == page.active else style
        labels.append(_Label([text(" "), text(tab.title, style), text(" ")], place))
    chosen = group.index(page.active)
    while chosen and _width(labels[: chosen + 1]) > width:
        labels, chosen = labels[1:], chosen - 1
    if len(group) > 1:
        hint = _Label([text(f" ({TAB_KEYS[page.groups.index(group)]} again)", DIM)])
        labels += [hint] if _width([*labels, hint]) <= width else []
    return labels


def _width(labels: list[_Label]) -> int:
    return sum(Segment.get_line_length(label.line) for label in labels)
