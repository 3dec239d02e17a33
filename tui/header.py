"""Draws the top of the screen: totals, the tab bar, a bar of compiler phases, and alerts."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from rich.segment import Segment
from rich.style import Style

from ctview.analysis.findings.finding import Finding
from ctview.analysis.tables.headline import headline
from ctview.analysis.tables.listing import whole_view
from ctview.analysis.tables.shorten import shorten
from ctview.model.display import printable, share
from ctview.model.profile import NOTE, Profile
from ctview.tui.open_profile import OpenProfile
from ctview.tui.tabs.base import TAB_KEYS, EmptyTab, Page
from ctview.tui.tabs.order import FINDINGS, SUMMARY
from ctview.tui.widgets.picture import (
    ALERT,
    BOLD,
    CURSOR,
    DIM,
    FILLS,
    KEY,
    PLAIN,
    Line,
    Picture,
    fitted,
    text,
)
from ctview.tui.workspace import Workspace

_LONG_PATH = re.compile(r"^\S*/")
_CHOSEN_TABLE = KEY + Style(underline=True)
_SHORTEST_TITLE = 3


class Header(Picture):
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._browser = workspace, workspace.browser
        self._bar, self._bar_top = _TabBar([]), 0

    def lines(self, width: int, *, compact: bool) -> list[Line]:
        """Returns the header's lines. Optional lines come last, so that the tab bar never moves."""
        browser, subject = self._browser, self._workspace.visible_subject
        title, notes = ["ctview", "choose a process to watch"], []
        if subject:
            profile = subject.profile
            metric = browser.tab.metric(browser.metric) or profile.metric
            # The scope has a line of its own.
            title = [part for part in headline(profile, metric) if part != profile.scope]
            if subject.feed:
                pace = "paused" if self._workspace.paused else f"every {subject.feed.interval:g} s"
                title[:2] = [subject.feed.status, *([] if subject.feed.finished else [pace])]
            notes = _scope(subject)
            if not compact and browser.tab.title in (SUMMARY, FINDINGS):  # which list the findings
                notes += _alert((), profile.warnings, width)
            elif not compact:
                has_summary = browser.page.place_of(SUMMARY) is not None
                if len(browser.pages) == 1 and (browser.tab.group == "Passes" or not has_summary):
                    notes += _phases(profile, metric, width)
                notes += _alert(subject.findings, profile.warnings, width)
        elif comparison := self._workspace.comparison:
            title = comparison.headline(browser.tab.metric(browser.metric))
            notes = [] if compact else _alert(comparison.findings, comparison.warnings, width)
        lines = [_title(title, width)]
        if len(browser.pages) > 1:
            lines.append(self._breadcrumb(width))
        self._bar, self._bar_top = _tab_bar(browser.page, self._status(), width), len(lines)
        return [*lines, *self._bar.lines, *notes]

    def draw(self, width: int, height: int) -> list[Line]:
        lines = self.lines(width, compact=False)
        return lines if len(lines) <= height else self.lines(width, compact=True)

    def click(self, x: int, y: int) -> None:
        if (place := self._bar.place_at(x, y - self._bar_top)) is not None:
            self._browser.choose_tab(place)

    def _breadcrumb(self, width: int) -> Line:
        pages = self._browser.pages
        steps = [pages[0].tab.title, *(printable(page.title) for page in pages[1:])]
        if len(steps) > 4:
            steps[1:-2] = ["…"]
        way = "".join(f"{shorten(step, width // 5)} › " for step in steps[:-1])
        return [text(f" {way}", DIM), text(shorten(steps[-1], width - len(way) - 2), BOLD)]

    def _status(self) -> str:
        """Returns the tab bar's status text, which says how the rows are filtered or regrouped.

        The text mentions the search filter, --own and --fold-inlined, each only if it is active.
        """
        table, subject = self._browser.tab.table, self._workspace.visible_subject
        search = table.shown.arrangement.filter
        status = search and f" /{search}: {table.filter_status()}"
        status += " own code" if subject and subject.only_own else ""
        status += " inlined folded" if subject and subject.is_folded else ""
        return status


def _title(parts: list[str], width: int) -> Line:
    subject, *rest = parts or ["ctview"]
    subject = shorten(printable(subject), width - 2)
    while rest and len(" · ".join([subject, *rest])) > width - 2:
        rest.pop()
    return [text(f" {subject}", BOLD), text("".join(f" · {part}" for part in rest))]


def _scope(subject: OpenProfile) -> list[Line]:
    """Returns a line that names the selected time range and threads, if there is a selection."""
    if not subject.focus:
        return []
    words = (
        f"Nothing to show: {subject.problem}"
        if subject.problem
        else f"Only {subject.profile.scope}"
    )
    return [[text(" "), text(f" {words} ", KEY + CURSOR), text(" esc", KEY), text(" widens")]]


def _phases(profile: Profile, metric: str | None, width: int) -> list[Line]:
    """Draws a stacked bar of the total cost, with a segment for each compiler phase, in order."""
    whole = profile.total.get(metric or "")
    if "phases" not in profile.views or not whole or metric is None:
        return []
    phases = whole_view(profile, "phases")
    values = phases.sides(metric).get("self")
    if values is None:
        return []
    line, reached, drawn = [Segment(" ")], 0.0, 0
    scale = (width - 2) / max(whole, sum(value for value in values if value > 0))
    for entry, value in zip(phases.entries, values, strict=True):
        reached += value if value > 0 else 0
        cells = round(reached * scale) - drawn
        if cells > 0:
            name, percent = profile.entries.name[entry].removeprefix("phase "), share(value, whole)
            labels = (f" {name} {percent}", f" {name[: max(0, cells - 7)]}… {percent}", percent, "")
            label = next(
                candidate
                for candidate in labels
                if len(printable(candidate)) < cells and candidate[1:2] != "…"
            )
            fill = [*FILLS.values()][(len(line) - 1) % len(FILLS)]
            line.append(text(printable(label).ljust(cells - 1) + "▕", fill))
            drawn += cells
    return [line]


def _alert(findings: Sequence[Finding], warnings: Sequence[str], width: int) -> list[Line]:
    """Draws a line for the most important finding, and one for the profile's first warning.

    Warnings that are marked as mere notes are skipped; they appear only on the Warnings tab.
    """
    lines = [[text(" ! ", ALERT), text(finding.title, BOLD)] for finding in findings[:1]]
    if warnings := [warning for warning in warnings if not warning.startswith(NOTE)]:
        suffix = f" (+{len(warnings) - 1:,} more)" if warnings[1:] else ""
        first, room = printable(warnings[0]), width - 11 - len(suffix)
        first = _LONG_PATH.sub("", first) if len(first) > room else first
        lines.append([text(" Warning: ", ALERT), *fitted([text(first)], room), text(suffix, DIM)])
    return lines


class _Label(NamedTuple):
    line: Line
    place: int | None = None  # index of the tab that a click selects


class _TabBar(NamedTuple):
    """The laid-out tab bar: one or two screen lines of clickable tab labels."""

    rows: list[list[_Label]]

    @property
    def lines(self) -> list[Line]:
        return [[segment for label in row for segment in label.line] for row in self.rows]

    def place_at(self, x: int, y: int) -> int | None:
        """Returns the index of the tab whose label is at the given position, or None."""
        for label in self.rows[y] if 0 <= y < len(self.rows) else ():
            x -= Segment.get_line_length(label.line)
            if x < 0:
                return label.place
        return None


def _tab_bar(page: Page, status: str, width: int) -> _TabBar:
    """Lays out the tab bar.

    First comes a label for each group of tabs, with the number key that selects it. The current
    group's tabs and the `status` text follow on the same line, or on a second if they do not fit.
    """
    numbered = _numbered(page, " ", None)
    longest = max(len(tab.group) for tab in page.tabs)
    for letters in (*range(longest, _SHORTEST_TITLE - 1, -1), 0):
        if _width(numbered) > width:
            numbered = _numbered(page, "", letters)
    style = DIM if page.tab.table.shown.problem else ALERT  # a half-typed pattern is no alarm
    tables, last = _tables(page, width), [_Label([text(status, style)])]
    divider = [_Label([text(" │", DIM)])] if tables else []
    if _width([*numbered, *divider, *tables, *last]) <= width or not (tables or status):
        return _TabBar([[*numbered, *divider, *tables, *last]])
    return _TabBar([numbered, [*_tables(page, width - len(status)), *last]])


def _numbered(page: Page, gap: str, letters: int | None) -> list[_Label]:
    """Returns a tab bar label for each group of tabs. A label has a number key and a title.

    `letters` is the maximum length of a title, or None for no limit. The current group's title is
    never shortened.
    """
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
    """Returns a tab bar label for each tab that shares the current tab's number key.

    Labels are dropped from the left until the current tab's label fits in `width`.
    """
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
