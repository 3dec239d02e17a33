"""Removes the error record that Windows PowerShell wraps around a program's first stderr line."""

import re
from collections.abc import Callable
from itertools import pairwise

_LAST = "FullyQualifiedErrorId : NativeCommandError"
_LONGEST_RECORD = 24  # lines
_USUAL_WIDTHS = (79, 119)  # one less than the console has
_OPENING = re.compile(r"[\w.+:\\/-]{1,260} :(?: |$)")
_ECHO = re.compile(r" *+\+ ")  # the command and the category, after a line that says where
_WRAP_WARNING = (
    "PowerShell seems to have wrapped long lines, so names may be cut and rows lost; "
    'redirect with: cmd /c "COMMAND 2> report.txt"'
)


def without_records(block: str, warn: Callable[[str], None]) -> str:
    if _LAST not in block:
        return block
    lines = block.split("\n")
    for last in [number for number, line in enumerate(lines) if _LAST in line]:
        before = range(last - 1, max(-1, last - _LONGEST_RECORD), -1)
        first = next((number for number in before if _OPENING.match(lines[number])), None)
        if first is None:
            continue
        echo = next((n for n in range(first + 1, last) if _ECHO.match(lines[n])), last)
        start = echo if "CategoryInfo" in lines[echo] else max(first + 1, echo - 1)
        # The blanks go first, so that the line stands next to those that followed it.
        message = [_OPENING.sub("", lines[first], 1), *lines[first + 1 : start]]
        end = last + 1 + (lines[last + 1 : last + 2] == [" "])
        lines[first:end] = [""] * (end - first - len(message)) + message
    widths = {*_USUAL_WIDTHS, max(*_USUAL_WIDTHS, *map(len, lines))}
    if any(_is_wrapped(*pair, width) for pair in pairwise(lines) for width in widths):
        warn(_WRAP_WARNING)
    return "\n".join(lines)


def _is_wrapped(line: str, following: str, width: int) -> bool:
    """Says whether PowerShell broke the line. It breaks after a space, before a long word."""
    word = following.partition(" ")[0]
    return bool(word) and line.endswith(" ") and len(line) - 1 <= width <= len(line) + len(word)
