"""Marks source lines that have no machine code, and shows a line's instructions."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from ctview.model.display import printable, share
from ctview.model.profile import Profile
from ctview.source.lookup.finder import SourceFinder
from ctview.tui.panes.base import Pane
from ctview.tui.panes.source_view import SourceView
from ctview.tui.widgets.picture import BOLD, DIM, PLAIN, text

if TYPE_CHECKING:
    from ctview.analysis.annotate.instructions import Listed
    from ctview.tui.browser import Browser


def mark_later(pane: Pane, source: SourceView, finder: SourceFinder) -> None:
    """Schedules a job that marks the pane's source lines that have no machine code.

    The source is shown first, without these marks, because debug information is slow to read.
    """

    def read() -> Callable[[], None]:
        from ctview.analysis.annotate.machine_code import NO_CODE, machine_code  # pyelftools

        code = machine_code(source.document.path, finder)

        def show() -> None:
            lost = (line for line, has_code in code.has_code.items() if not has_code)
            source.marks = source.marks | dict.fromkeys(lost, NO_CODE)
            notes = [pane.caveat, *code.warnings]
            if code.findings:
                distances = [abs(line - source.line) for line in code.lost_loops]
                nearest = code.findings[distances.index(min(distances))]
                more = f" (1 of {len(distances)} in this file)." if distances[1:] else "."
                keep = "To keep the loop, use its result or make its data volatile."
                notes.append(f"{nearest.title[:-1]}{more} {keep} {NO_CODE}: no machine code.")
            pane.caveat = " ".join(filter(None, notes))

        return show

    if finder.binary:
        pane.later = read


def toggle_instructions(
    browser: Browser, source: SourceView, profile: Profile, finder: SourceFinder
) -> None:
    """Shows or hides the disassembly of the current source line, with each instruction's cost."""
    line, metric = source.line, browser.tab.metric(browser.metric) or profile.metric
    whole = profile.total.get(metric or "")

    def disassemble() -> list[Listed]:
        from ctview.analysis.annotate.instructions import line_instructions

        return line_instructions(profile, metric, source.document.path, line, finder)

    def show(listed: list[Listed]) -> None:
        width = 6 if any(instruction.cost for instruction in listed) else 0
        rows = [
            [
                text(f"{share(cost, whole) if cost else '':>{width}}", BOLD),
                text(printable(words), PLAIN if cost else DIM),
            ]
            for words, cost in listed
        ]
        source.unfold("instructions", {line: rows} if rows else {})

    browser.attempt("instructions", disassemble, show)
