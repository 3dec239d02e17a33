"""Draws the lines above the table: totals, phases, the first warning and the tabs."""

from __future__ import annotations

import re
from collections.abc import Sequence

from rich.segment import Segment

from ctview.analysis.findings.finding import Finding
from ctview.analysis.tables.headline import headline
from ctview.analysis.tables.listing import whole_view
from ctview.analysis.tables.shorten import shorten
from ctview.model.display import printable, share
from ctview.model.profile import NOTE, Profile
from ctview.tui.open_profile import OpenProfile
from ctview.tui.tabs.base import TAB_KEYS
from ctview.tui.widgets.picture import (
    ALERT,
    BOLD,
    COLOURS,
    CURSOR,
    DIM,
    KEY,
    Line,
    Picture,
    fitted,
    text,
)
from ctview.tui.workspace import Workspace

_LONG_PATH = re.compile(r"^\S*/")


class Header(Picture):
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._browser = workspace, workspace.browser
        self._tab_ends: list[tuple[int, int]] = []  # line and column

    def lines(self, width: int, *, compact: bool) -> list[Line]:
        browser, subject = self._browser, self._workspace.subject_in_sight
        lines = [_title(["ctview", "choose a process to watch"], width)]
        if subject:
            profile = subject.profile
            metric = browser.tab.metric(browser.metric) or profile.metric
            # The scope has a line of its own.
            parts = [part for part in headline(profile, metric) if part != profile.scope]
            if subject.feed:
                pace = "paused" if self._workspace.paused else f"every {subject.feed.interval:g} s"
                parts[:2] = [subject.feed.status, *([] if subject.feed.finished else [pace])]
            lines = [_title(parts, width)]
            lines += _scope(subject)
            if not compact:
                lines += _phases(profile, metric, width) if len(browser.pages) == 1 else []
                lines += _alert(subject.findings, profile.warnings, width)
        elif study := self._workspace.study:
            lines = [_title(study.headline(browser.tab.metric(browser.metric)), width)]
            lines += [] if compact else _alert(study.findings, study.warnings, width)
        if len(browser.pages) > 1:
            lines.append(self._breadcrumb(width))
        return [*lines, *self._tabs(width, len(lines), compact=compact)]

    def draw(self, width: int, height: int) -> list[Line]:
        lines = self.lines(width, compact=False)
        return lines if len(lines) <= height else self.lines(width, compact=True)

    def click(self, x: int, y: int) -> None:
        for place, (line, end) in enumerate(self._tab_ends[: len(self._browser.page.tabs)]):
            if y == line and x < end:
                self._browser.choose_tab(place)
                return

    def _breadcrumb(self, width: int) -> Line:
        pages = self._browser.pages
        steps = [pages[0].tab.title, *(printable(page.title) for page in pages[1:])]
        if len(steps) > 4:
            steps[1:-2] = ["…"]
        way = "".join(f"{shorten(step, width // 5)} › " for step in steps[:-1])
        return [text(f" {way}", DIM), text(shorten(steps[-1], width - len(way) - 2), BOLD)]

    def _tabs(self, width: int, first_line: int, *, compact: bool) -> list[Line]:
        """Draws the tabs' titles, or only their numbers where lines are scarce."""
        page, subject = self._browser.page, self._workspace.subject_in_sight
        search = page.tab.table.shown.arrangement.filter
        status = search and f" /{search}: {page.tab.table.filter_status()}"
        status += " own code" if subject and subject.only_own else ""
        status += " inlined folded" if subject and subject.is_folded else ""
        crowded = compact and sum(len(tab.title) + 4 for tab in page.tabs) > width
        lines: list[Line] = [[Segment(" ")]]
        self._tab_ends = []
        keyed = sum(tab.number < len(TAB_KEYS) for tab in page.tabs)
        for place, tab in enumerate(page.tabs):
            key = f" {TAB_KEYS[tab.number]} " if place < keyed else " "
            label = [text(f"{key}{tab.title} ", CURSOR + BOLD)]
            if place == keyed != page.active:
                label = [text(" ] ", KEY), text("" if crowded else "more ")]
            elif place != page.active:
                label = [text(key, KEY), text("" if crowded else f"{tab.title} ")] * (place < keyed)
            if Segment.get_line_length(lines[-1] + label) > width and not crowded:
                lines.append([Segment(" ")])
            lines[-1] += label
            self._tab_ends.append((first_line + len(lines) - 1, Segment.get_line_length(lines[-1])))
        if Segment.get_line_length(lines[-1]) + len(status) > width and not compact:
            lines.append([])
        lines[-1].append(text(status, ALERT))
        return lines


def _title(parts: list[str], width: int) -> Line:
    subject, *rest = parts or ["ctview"]
    subject = shorten(printable(subject), width - 2)
    while rest and len(" · ".join([subject, *rest])) > width - 2:
        rest.pop()
    return [text(f" {subject}", BOLD), text("".join(f" · {part}" for part in rest))]


def _scope(subject: OpenProfile) -> list[Line]:
    """Says to which times and threads the tables are narrowed."""
    if not subject.focus:
        return []
    words = (
        f"Nothing to show: {subject.problem}"
        if subject.problem
        else f"Only {subject.profile.scope}"
    )
    return [[text(" "), text(f" {words} ", KEY + CURSOR), text(" esc", KEY), text(" widens")]]


def _phases(profile: Profile, metric: str | None, width: int) -> list[Line]:
    """Draws the total, divided among the phases in their own order."""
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
                each for each in labels if len(printable(each)) < cells and each[1:2] != "…"
            )
            colour = COLOURS[(len(line) - 1) % len(COLOURS)]
            line.append(text(printable(label).ljust(cells - 1) + "▕", colour + CURSOR))
            drawn += cells
    return [line]


def _alert(findings: Sequence[Finding], warnings: Sequence[str], width: int) -> list[Line]:
    """Draws the top finding and the first warning. Notes show only in the tab of warnings."""
    lines = [[text(" ! ", ALERT), text(finding.title, BOLD)] for finding in findings[:1]]
    if warnings := [each for each in warnings if not each.startswith(NOTE)]:
        suffix = f" (+{len(warnings) - 1:,} more)" if warnings[1:] else ""
        first, room = printable(warnings[0]), width - 11 - len(suffix)
        first = _LONG_PATH.sub("", first) if len(first) > room else first
        lines.append([text(" Warning: ", ALERT), *fitted([text(first)], room), text(suffix, DIM)])
    return lines
