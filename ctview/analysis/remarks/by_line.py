"""Groups a file's optimization remarks by source line, and picks a symbol for each line."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from ctview.model.profile import Profile
from ctview.model.remark import Remark, folded
from ctview.source.lookup.finder import Found, SourceFinder

MARKS = {"missed": "✗", "passed": "✓", "analysis": "·"}  # the one that matters most first
CLOCK_SLACK = 2  # seconds by which a source may be newer than its output, as after a checkout


def remarks_in(profile: Profile, path: Path, finder: SourceFinder) -> dict[int, list[Remark]]:
    """Returns a source file's optimization remarks by line number, missed optimizations first.

    Duplicates are merged, and remarks about compiler internals are left out.
    """
    path = Path(os.path.realpath(path))
    files = {remark.file for remark in profile.remarks}
    spellings = {file for file in files if file and _refers_to(file, path, finder)}
    here = (
        remark for remark in profile.remarks if remark.file in spellings and not remark.bookkeeping
    )
    lines: dict[int, list[Remark]] = {}
    for remark in sorted(folded(here), key=lambda remark: list(MARKS).index(remark.kind)):
        if remark.line:
            lines.setdefault(remark.line, []).append(remark)
    return dict(sorted(lines.items()))


def mark(remarks: Iterable[Remark]) -> str:
    """Returns the symbol that sums up the optimization remarks on one source line.

    ✓ means optimized, ✗ a missed optimization, ± both, and · only analysis notes.
    """
    kinds = {remark.kind for remark in remarks}
    if {"missed", "passed"} <= kinds:
        return "±"
    return next(symbol for kind, symbol in MARKS.items() if kind in kinds)


def wording(remark: Remark) -> str:
    """Returns a remark's message, followed by its reason if the compiler gave that separately."""
    more = [part for part in (remark.reason or "").split("; ") if part not in remark.message]
    return f"{remark.message}: {'; '.join(more)}" if more else remark.message


def is_newer_than_reports(path: Path, profile: Profile, slack: float = CLOCK_SLACK) -> bool:
    """Returns whether a source file is newer than all the reports that a profile was read from.

    If so, the line numbers in the reports may be out of date. The source must be newer by more than
    `slack` seconds.
    """
    try:
        made = [os.stat(report).st_mtime for report in profile.inputs if os.path.isfile(report)]
        return bool(made) and path.stat().st_mtime > max(made) + slack
    except OSError:
        return False


def _refers_to(file: str, path: Path, finder: SourceFinder) -> bool:
    if file.replace("\\", "/").rpartition("/")[2].lower() != path.name.lower():
        return False  # this avoids a search for every other file
    found = finder.file(file)
    return isinstance(found, Found) and found.path == path
