"""Tells from a post's headings what was measured before a change, and what after it."""

import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import TypeVar

from ctview.parsers.input import Input

SIDES = ("before", "after")
_OLD_WORDS, _NEW_WORDS = "old|baseline|original", "new|now|patched|optimi[sz]ed"
# A program's own output may say "new", so such words count only where the first two fail.
_SIDE_WORDS = (
    re.compile(r"(?i)\b(?:(before)|after)\b"),
    re.compile(rf"(?i)\b(?:(before|{_OLD_WORDS})|after|{_NEW_WORDS})\b"),
)
_LINE_OF_A_REPORT = re.compile(r"Command being timed|counter stats for|\d[.,]\d\d(?:%|user)")
_LONGEST_HEADING = 120
_Run = TypeVar("_Run")
# A line that is no frame, which is indented, no folded stack, and no sample's first line.
_HEADING = r"(?im)^(?![ \t]|.*(?:;\S|\d\.\d+:|\d$))(?=.{{1,120}}$).*\b(?:{})\b.*$"
_BEFORE = re.compile(_HEADING.format(f"before|{_OLD_WORDS}"))
_AFTER = re.compile(_HEADING.format(f"after|{_NEW_WORDS}"))
_SEARCHED = 4096  # characters at the start, for the first heading


def by_heading(
    source: Input, runs: Sequence[_Run], line_of: Callable[[_Run], int]
) -> tuple[list[_Run], list[_Run]] | None:
    """Returns the runs from before and those from after, if headings put each run on a side."""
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
        is_before = {n: bool(word[1]) for n, line in prose if (word := words.search(line))}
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
    """Returns the run that is wanted if the text has two, and otherwise the source.

    Stacks have no totals and no header, so nothing else tells one run from two.
    """
    if not (source.text_head and _BEFORE.search(source.text_head.text[:_SEARCHED])):
        return source
    text = "".join(block for _, block in source.blocks())
    starts = (found.start() for found in _AFTER.finditer(text))
    cut = next((start for start in starts if has_stacks(text[:start])), None)
    if cut is None or not has_stacks(text[cut:]):
        return source
    side = source.one_of([text[:cut], "\n" * text.count("\n", 0, cut) + text[cut:]])
    return Input.of(side.encode(errors="replace"), source.name)
