"""Draws the lines above the table: totals, the tabs, phases and the first warning."""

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
from ctview.tui.tab_bar import TabBar, tab_bar
from ctview.tui.tabs.order import FINDINGS, SUMMARY
from ctview.tui.widgets.picture import (
    ALERT,
    BOLD,
    CURSOR,
    DIM,
    FILLS,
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
        self._bar, self._bar_top = TabBar([]), 0

    def lines(self, width: int, *, compact: bool) -> list[Line]:
        """Returns the lines. The tabs come second, so that what comes and goes cannot move them."""
        browser, subject = self._browser, self._workspace.subject_in_sight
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
        elif study := self._workspace.study:
            title = study.headline(browser.tab.metric(browser.metric))
            notes = [] if compact else _alert(study.findings, study.warnings, width)
        lines = [_title(title, width)]
        if len(browser.pages) > 1:
            lines.append(self._breadcrumb(width))
        self._bar, self._bar_top = tab_bar(browser.page, self._status(), width), len(lines)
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
        """Says what is hidden from the table in sight."""
        table, subject = self._browser.tab.table, self._workspace.subject_in_sight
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
            fill = [*FILLS.values()][(len(line) - 1) % len(FILLS)]
            line.append(text(printable(label).ljust(cells - 1) + "▕", fill))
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
