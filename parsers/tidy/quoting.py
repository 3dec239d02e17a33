"""The marks around a pasted report, and the copies of it that replies quote."""

import re
from collections.abc import Callable
from itertools import groupby

from ctview.parsers.tidy.prefixes import QUOTES

_FENCES = {
    "`": re.compile(r"(?<=\n)```++(?![\w+#-]*+ *+\n)|(?<=[^\n`])```++(?= *+(?:\n|\Z))"),
    "code]": re.compile(r"(?<=\n)\[code\]|\[/code\](?= *+(?:\n|\Z))"),
    "CODE]": re.compile(r"(?<=\n)\[CODE\]|\[/CODE\](?= *+(?:\n|\Z))"),
    "pre>": re.compile(r"(?<=\n)<pre>(?:<code>)?|(?:</code>)?</pre>(?= *+(?:\n|\Z))"),
}
_QUOTED_LINE = re.compile(r"\n {0,3}>")
_DIGIT = re.compile(r"[0-9]")


def unfenced(block: str) -> str:
    """Without the fences that share a line with the report. One on a line of its own is prose."""
    for sign, fence in _FENCES.items():
        if sign in block:
            block = fence.sub("", block)
    return block


def without_copies(block: str, warn: Callable[[str], None]) -> str:
    """Blanks each quotation whose figures all stand in the text with fewer quote marks too."""
    if not _QUOTED_LINE.search(block):
        return block
    lines = block.split("\n")
    depths = [marks[0].count(">") if (marks := QUOTES.match(line)) else 0 for line in lines]
    figures = [_figures(line) for line in lines]
    shallowest = dict(sorted(zip(figures, depths, strict=True), key=lambda pair: -pair[1]))
    for depth, run in groupby(range(len(lines)), depths.__getitem__):
        numbers = list(run)
        quoted = {figures[number] for number in numbers} - {""}
        if quoted and all(shallowest[each] < depth for each in quoted):
            warn("a quotation only repeats figures of this text, and is not counted again")
            for number in numbers:
                lines[number] = ""
    return "\n".join(lines)


def _figures(line: str) -> str:
    return " ".join(line.lstrip("> ").split()) if _DIGIT.search(line) else ""
