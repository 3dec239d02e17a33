"""Removes the clutter that terminals, CI servers, shells, mail and web pages add to a report.

Examples are colour codes, timestamps, `>` quoting and Markdown. No cleaning step changes the number
of lines. Each step gets text that starts with a newline, so that its regexes can start with a
literal newline. That is faster than `^`, because the regex engine can skip ahead to a literal.
"""

import re
from collections.abc import Callable
from itertools import groupby, pairwise

from ctview.parsers.tidy import prefixes
from ctview.parsers.tidy.repeated import RepeatedPrefixes

# Colours, erase-to-end-of-line and hyperlinks. Other escapes stay, and are shown as text.
_DECORATION = re.compile(
    r"\x1b(?:\[[0-9;:]{0,64}[mK]|\(B|\]8;[^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\))"
)
_LOOKALIKES = {"\u00a0": " ", "\u202f": " ", "\u200b": "", "\ufeff": "", "\f": "", "\0": ""}
_MOST_LAYERS = 4  # of prefixes, as when a CI server runs a container that runs a build tool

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

_MARKDOWN_RULE = re.compile(
    r"\n[ \t]*+\|?(?>[ \t]*+:?-++:?[ \t]*+\|)++(?:[ \t]*+:?-++:?)?[ \t]*+(?=\n)"
)
_MARKDOWN_CELL = re.compile(r"(?>\\\||`[^`]*+`|[^|])++")  # a bar counts unless escaped or in code
_EMPHASIS = re.compile(r"(\*\*|`)(.+)\1")
_ESCAPE = re.compile(r"\\(?=[|_*<>\[\]`#])")
_GCC_TIME = re.compile(r"-?\d++[.,]\d\d *+\( *+\d++%\)")

_RECORD_END = "FullyQualifiedErrorId : NativeCommandError"
_LONGEST_RECORD = 24  # lines
_CONSOLE_WIDTHS = (79, 119)  # one less than the console has
_RECORD_START = re.compile(r"[\w.+:\\/-]{1,260} :(?: |$)")
_ECHO = re.compile(r" *+\+ ")  # the command and the category, after a line that says where
_WRAP_WARNING = (
    "PowerShell seems to have wrapped long lines, so names may be cut and rows lost; "
    'redirect with: cmd /c "COMMAND 2> report.txt"'
)


def without_colours(text: str) -> str:
    """Returns the text without colour codes, hyperlinks and invisible characters."""
    if "\x1b" in text:
        text = _DECORATION.sub("", text)
    for odd, plain in _LOOKALIKES.items():
        if odd in text:
            text = text.replace(odd, plain)
    return text


class Tidier:
    """Removes colours, line prefixes, quoting and markup from one text, block by block in order."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._has_sample_table = False
        self._repeated = RepeatedPrefixes()

    def tidy(self, block: str) -> str:
        block = self._without_prefixes("\n" + without_colours(block))
        block = _without_markdown_tables(_without_fences(block))
        return _without_error_records(block, self._warn)[1:]

    def _without_prefixes(self, block: str) -> str:
        """Removes line prefixes such as timestamps and quote marks, including nested prefixes."""
        for layer in range(_MOST_LAYERS):
            has_clocks = prefixes.has_clocks(block)
            has_marks = has_clocks or prefixes.may_have_others(block)
            if has_marks:
                block = prefixes.without_times_and_quotes(_without_quoted_copies(block, self._warn))
            length = len(block)
            if layer == 0:
                block = self._repeated.stripped(block)
            if has_marks:
                block = prefixes.without_tags(block)
            if has_clocks:
                self._has_sample_table = self._has_sample_table or prefixes.has_sample_table(block)
                block = prefixes.without_bare_clocks(block, keep_one=self._has_sample_table)
            if len(block) == length:
                break
        return block


def _without_fences(block: str) -> str:
    """Removes code fences, such as ``` or `<pre>`, that share a line with the report.

    A fence on a line of its own is kept, since parsers skip it as prose.
    """
    for sign, fence in _FENCES.items():
        if sign in block:
            block = fence.sub("", block)
    return block


def _without_quoted_copies(block: str, warn: Callable[[str], None]) -> str:
    """Blanks the `>` quotations in a mail that only repeat rows of a report.

    A quotation is blanked if each of its rows also appears in `block` with fewer `>` marks. This
    stops a report from being counted twice when a reply quotes it.
    """
    if not _QUOTED_LINE.search(block):
        return block
    lines = block.split("\n")
    bare = [line.lstrip("> \t") for line in lines]
    depths = [
        line.count(">") - unquoted.count(">") for line, unquoted in zip(lines, bare, strict=True)
    ]
    figures = list(map(_figures, bare))
    shallowest = dict(sorted(zip(figures, depths, strict=True), key=lambda pair: -pair[1]))
    for depth, run in groupby(range(len(lines)), depths.__getitem__):
        numbers = list(run)
        quoted = {figures[number] for number in numbers} - {""}
        if quoted and all(shallowest[line] < depth for line in quoted):
            warn(
                "a quoted passage only repeats numbers found elsewhere in this file, and is not "
                "counted again"
            )
            for number in numbers:
                lines[number] = ""
    return "\n".join(lines)


def _figures(line: str) -> str:
    """Returns a line with its spaces collapsed if it looks like a report's row, and otherwise "".

    Prose gives "", even if it contains a date or a version number.
    """
    if not _DIGIT.search(line) or (len(_WORD.findall(line)) > 2 and not _ROW_MARK.search(line)):
        return ""
    return " ".join(line.split())


def _without_markdown_tables(block: str) -> str:
    """Turns each Markdown table back into the plain columns that the tool printed."""
    if "|" not in block or not _MARKDOWN_RULE.search(block):
        return block
    lines, in_table = block.split("\n"), False
    for number, line in enumerate(lines):
        in_table &= "|" in line
        if in_table:
            lines[number] = _plain_row(line)
        elif number > 1 and _MARKDOWN_RULE.match(f"\n{line}\n"):
            lines[number - 1 : number + 1] = "", _plain_row(lines[number - 1])
            in_table = True
    return "\n".join(lines)


def _plain_row(line: str) -> str:
    cells = [cell for cell in map(_plain_cell, _MARKDOWN_CELL.findall(line)) if cell]
    # GCC prints a colon after the timer's name, which the Markdown bar has replaced.
    is_gcc = cells[1:] and (cells[0] == "TOTAL" or _GCC_TIME.match(cells[1]))
    if is_gcc and not cells[0].endswith(":"):
        overlap_mark = "|" if re.match(r"\s*+\|\s*+\|\w", line) else ""
        cells[0] = f"{overlap_mark}{cells[0]}  :"
    return "  ".join(cells)


def _plain_cell(cell: str) -> str:
    cell = cell.strip()
    while emphasis := _EMPHASIS.fullmatch(cell):
        cell = emphasis[2]
    return _ESCAPE.sub("", cell)


def _without_error_records(block: str, warn: Callable[[str], None]) -> str:
    """Removes the error record that PowerShell wraps around a program's first stderr line."""
    if _RECORD_END not in block:
        return block
    lines = block.split("\n")
    for last in [number for number, line in enumerate(lines) if _RECORD_END in line]:
        before = range(last - 1, max(-1, last - _LONGEST_RECORD), -1)
        first = next((number for number in before if _RECORD_START.match(lines[number])), None)
        if first is None:
            continue
        echo = next((n for n in range(first + 1, last) if _ECHO.match(lines[n])), last)
        start = echo if "CategoryInfo" in lines[echo] else max(first + 1, echo - 1)
        # The blanks go first, so that the line stands next to those that followed it.
        message = [_RECORD_START.sub("", lines[first], 1), *lines[first + 1 : start]]
        end = last + 1 + (lines[last + 1 : last + 2] == [" "])
        lines[first:end] = [""] * (end - first - len(message)) + message
    widths = {*_CONSOLE_WIDTHS, max(*_CONSOLE_WIDTHS, *map(len, lines))}
    if any(_is_wrapped(*pair, width) for pair in pairwise(lines) for width in widths):
        warn(_WRAP_WARNING)
    return "\n".join(lines)


def _is_wrapped(line: str, following: str, width: int) -> bool:
    """Returns whether `following` seems to be the rest of `line`, wrapped by PowerShell.

    `width` is the console's width. PowerShell breaks a line after a space, when the next word would
    not fit.
    """
    word = following.partition(" ")[0]
    return bool(word) and line.endswith(" ") and len(line) - 1 <= width <= len(line) + len(word)
