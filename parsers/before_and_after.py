"""Uses the headings in pasted text, such as a forum post, to tell "before" runs from "after"."""

import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import TypeVar

from ctview.parsers.input import Input

SIDES = ("before", "after")
_OLD_WORDS, _NEW_WORDS = "old|baseline|original", "new|now|patched|optimi[sz]ed"
# A program's own output may say "new", so the synonyms count only if "before" and "after" fail.
_SIDE_WORDS = (
    re.compile(r"(?i)\b(?:(before)|after)\b"),
    re.compile(rf"(?i)\b(?:(before|{_OLD_WORDS})|after|{_NEW_WORDS})\b"),
)
_LINE_OF_A_REPORT = re.compile(r"Command being timed|counter stats for|\d[.,]\d\d(?:%|user)")
_LONGEST_HEADING = 120
_Run = TypeVar("_Run")
# A heading is not indented like a stack frame, and is neither a folded stack nor a sample's header.
_HEADING = r"(?im)^(?![ \t]|.*(?:;\S|\d\.\d+:|\d$))(?=.{{1,120}}$).*\b(?:{})\b.*$"
_BEFORE = re.compile(_HEADING.format(f"before|{_OLD_WORDS}"))
_AFTER = re.compile(_HEADING.format(f"after|{_NEW_WORDS}"))
# characters at the start of the text that are searched for the "before" heading
_HEADING_SEARCH_LENGTH = 4096


def by_heading(
    source: Input, runs: Sequence[_Run], line_of: Callable[[_Run], int]
) -> tuple[list[_Run], list[_Run]] | None:
    """Splits the runs in pasted text into (before, after), by the heading above each run.

    A heading is a short line with a word such as "before", "old", "after" or "new". `line_of` gives
    a run's line number. Returns None unless every run is under such a heading and neither list is
    empty.
    """
    if len(runs) < 2:
        return None
    prose = [
        (number, line)
        for number, line in source.lines()
        if len(line) <= _LONGEST_HEADING
        and _SIDE_WORDS[-1].search(line)
        and not _LINE_OF_A_REPORT.search(line)
    ]
    for words in _SIDE_WORDS:
        matches = ((number, words.search(line)) for number, line in prose)
        is_before = {number: bool(match[1]) for number, match in matches if match}
        headings = list(is_before)
        if not headings or headings[0] >= line_of(runs[0]):
            continue
        before: list[_Run] = []
        after: list[_Run] = []
        for run in runs:
            heading = headings[bisect_left(headings, line_of(run)) - 1]
            (before if is_before[heading] else after).append(run)
        if before and after:
            return before, after
    return None


def one_side(source: Input, has_stacks: Callable[[str], object]) -> Input:
    """Picks one of two runs from pasted stack samples that are headed "before" and "after".

    `source.run` selects the run. `has_stacks` tests whether a text contains stack samples. Returns
    `source` unchanged if either heading has no samples below it. Stack samples have no totals and
    no header, so only the user's headings show that there are two runs.
    """
    if not (source.text_head and _BEFORE.search(source.text_head.text[:_HEADING_SEARCH_LENGTH])):
        return source
    text = "".join(block for _, block in source.blocks())
    starts = (heading.start() for heading in _AFTER.finditer(text))
    cut = next((start for start in starts if has_stacks(text[:start])), None)
    if cut is None or not has_stacks(text[cut:]):
        return source
    side = source.one_of([text[:cut], "\n" * text.count("\n", 0, cut) + text[cut:]])
    return Input.of(side.encode(errors="replace"), source.name)
