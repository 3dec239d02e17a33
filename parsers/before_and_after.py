"""Cuts a post with stacks from before and after a change at its headings.

Stacks have no totals and no header, so nothing else tells one run from two.
"""

import re
from collections.abc import Callable

from ctview.parsers.input import Input

# A line that is no frame, which is indented, no folded stack, and no sample's first line.
_HEADING = r"(?im)^(?![ \t]|.*(?:;\S|\d\.\d+:|\d$))(?=.{{1,120}}$).*\b(?:{})\b.*$"
_BEFORE = re.compile(_HEADING.format("before|old|baseline|original"))
_AFTER = re.compile(_HEADING.format("after|new|now|patched|optimi[sz]ed"))
_SEARCHED = 4096  # characters at the start, for the first heading


def one_side(source: Input, has_stacks: Callable[[str], object]) -> Input:
    """Returns the run that is wanted if the text has two, and otherwise the source."""
    if not (source.text_head and _BEFORE.search(source.text_head.text[:_SEARCHED])):
        return source
    text = "".join(block for _, block in source.blocks())
    starts = (found.start() for found in _AFTER.finditer(text))
    cut = next((start for start in starts if has_stacks(text[:start])), None)
    if cut is None or not has_stacks(text[cut:]):
        return source
    side = source.one_of([text[:cut], "\n" * text.count("\n", 0, cut) + text[cut:]])
    return Input.of(side.encode(errors="replace"), source.name)
