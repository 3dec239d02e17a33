"""Removes the fences around a pasted report, and the copies of it that replies quote."""

import re
from collections.abc import Callable
from itertools import groupby

_FENCES = {
    "`": re.compile(r"(?<=\n)```++(?![\w+#-]*+ *+\n)|(?<=[^\n`])```++(?= *+(?:\n|\Z))"),
    "code]": re.compile(r"(?<=\n)\[code\]|\[/code\](?= *+(?:\n|\Z))"),
    "CODE]": re.compile(r"(?<=\n)\[CODE\]|\[/CODE\](?= *+(?:\n|\Z))"),
    "pre>": re.compile(r"(?<=\n)<pre>(?:<code>)?|(?:</code>)?</pre>(?= *+(?:\n|\Z))"),
}
_QUOTED_LINE = re.compile(r"\n[ \t]{0,8}+>")
_WORD = re.compile(r"(?<!\S)[A-Za-z]++[,.:?]?(?!\S)")
_ROW_MARK = re.compile(r"%|[A-Za-z]:\d|\.\d\d++\s++\d")
_DIGIT = re.compile(r"[0-9]")


def unfenced(block: str) -> str:
    """Removes fences that share a line with the report. One on a line of its own is prose."""
    for sign, fence in _FENCES.items():
        if sign in block:
            block = fence.sub("", block)
    return block


def without_copies(block: str, warn: Callable[[str], None]) -> str:
    """Blanks each quotation whose figures all stand in the text with fewer quote marks too."""
    if not _QUOTED_LINE.search(block):
        return block
    lines = block.split("\n")
    bare = [line.lstrip("> \t") for line in lines]
    depths = [a.count(">") - b.count(">") for a, b in zip(lines, bare, strict=True)]
    figures = list(map(_figures, bare))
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
    """Returns a line's figures. Prose gives none, even if it holds a date or a version."""
    if not _DIGIT.search(line) or (len(_WORD.findall(line)) > 2 and not _ROW_MARK.search(line)):
        return ""
    return " ".join(line.split())
