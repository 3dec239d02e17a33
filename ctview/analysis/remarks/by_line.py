"""Groups a file's remarks by source line, and gives each line its mark."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from ctview.model.profile import Profile
from ctview.model.remark import Remark, folded
from ctview.source.lookup.finder import Found, SourceFinder

MARKS = {"missed": "✗", "passed": "✓", "analysis": "·"}  # the one that matters most first
_CLOCK_SLACK = 2  # seconds; a checkout or an installer writes source and report in any order


def remarks_in(profile: Profile, path: Path, finder: SourceFinder) -> dict[int, list[Remark]]:
    """Returns a file's remarks by line, missed ones first, without repeats or bookkeeping."""
    path = Path(os.path.realpath(path))
    files = {remark.file for remark in profile.remarks}
    spellings = {file for file in files if file and _names(file, path, finder)}
    here = (each for each in profile.remarks if each.file in spellings and not each.bookkeeping)
    lines: dict[int, list[Remark]] = {}
    for remark in sorted(folded(here), key=lambda each: list(MARKS).index(each.kind)):
        if remark.line:
            lines.setdefault(remark.line, []).append(remark)
    return dict(sorted(lines.items()))


def mark(remarks: Iterable[Remark]) -> str:
    """Returns the one character that stands for a line's remarks."""
    kinds = {remark.kind for remark in remarks}
    if {"missed", "passed"} <= kinds:
        return "±"
    return next(symbol for kind, symbol in MARKS.items() if kind in kinds)


def wording(remark: Remark) -> str:
    """Returns a remark's message, followed by its reason if the compiler gave that separately."""
    more = [part for part in (remark.reason or "").split("; ") if part not in remark.message]
    return f"{remark.message}: {'; '.join(more)}" if more else remark.message


def is_newer_than_reports(path: Path, profile: Profile, slack: float = _CLOCK_SLACK) -> bool:
    """Says whether a file changed more than `slack` seconds after the last report was written."""
    try:
        made = [os.stat(each).st_mtime for each in profile.inputs if os.path.isfile(each)]
        return bool(made) and path.stat().st_mtime > max(made) + slack
    except OSError:
        return False


def _names(file: str, path: Path, finder: SourceFinder) -> bool:
    if file.replace("\\", "/").rpartition("/")[2].lower() != path.name.lower():
        return False  # which spares a search for each of the other files
    found = finder.file(file)
    return isinstance(found, Found) and found.path == path
