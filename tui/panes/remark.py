"""Shows optimization remarks in the detail pane, as explanations and as marks in source code."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping
from functools import partial

from ctview.analysis.remarks.by_line import MARKS, is_newer_than_reports, mark, remarks_in, wording
from ctview.analysis.remarks.reasons import reason_for
from ctview.analysis.remarks.source_outline import Outlines
from ctview.model.profile import Profile
from ctview.model.remark import Remark
from ctview.source.lookup.finder import SourceFinder
from ctview.tui.panes.base import Pane, StyledText
from ctview.tui.widgets.picture import ACCENT, BOLD, PLAIN, Line, text


def explanation(remark: Remark, outlines: Outlines | None = None) -> list[StyledText]:
    """Returns lines that explain a missed optimization and suggest a fix.

    The list is empty if ctview does not know the reason for the remark.
    """
    reason = reason_for(remark, outlines)
    return [(reason.meaning, BOLD), (f"Next: {reason.remedy}", PLAIN)] if reason else []


def add_remarks(pane: Pane, profile: Profile, finder: SourceFinder) -> None:
    """Marks the pane's source lines that have optimization remarks.

    The user can then press `r` to show the remarks.
    """
    source = pane.source
    if not source or not (remarks := remarks_in(profile, source.document.path, finder)):
        return
    source.marks = {line: mark(on_line) for line, on_line in remarks.items()} | source.marks
    source.remarks = partial(_inserts, remarks)
    name = source.document.path.name
    if max(remarks) > len(source.document.lines):
        pane.caveat = pane.caveat or f"{name} has changed: the report refers to lines past its end."
    elif is_newer_than_reports(source.document.path, profile):
        pane.caveat = pane.caveat or f"{name} is newer than the report: lines may have moved."


def _inserts(remarks: Mapping[int, list[Remark]], width: int) -> dict[int, list[Line]]:
    return {
        line: [
            [text(part, ACCENT)]
            for words in dict.fromkeys(map(_words, on_line))
            for part in textwrap.wrap(
                words, max(width - 1, 20), subsequent_indent="  ", max_lines=6
            )
        ]
        for line, on_line in remarks.items()
    }


def _words(remark: Remark) -> str:
    times = f" ({remark.count:,} times)" if remark.count > 1 else ""
    copy = f"[{remark.copy}] " if remark.copy else ""
    return f"{MARKS[remark.kind]} {copy}{wording(remark)[:2000]}{times}"
