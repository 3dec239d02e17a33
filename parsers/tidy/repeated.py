"""Detects and removes a prefix that some unknown tool added to the lines of a log.

A prefix is the start of a line that the surrounding lines repeat, apart from numbers. A report's
own first column repeats too, so repeated text counts as a prefix only if it is one of these:

- text before the heading of a report
- a comment or diff mark, such as `#` or `+`, before a line that only a report would contain
- a mark such as `#` or `|`, or a line number, before every line of the text
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

# The headings of reports: a string that is quick to find, and a pattern for what follows it.
_HEADINGS = {
    start: re.compile(rest)
    for start, rest in {
        "Time variable": r" ++(?:usr|wall)",
        "Execution times": r" \(",
        "phase ": r"(?:setup|parsing|opt and generate) *+:",
        "===---": r"-{9}",
        "Flat profile:": "",
        "Each sample counts": "",
        "index % time": "",
        "Samples:": r" *+\d++[KMG]? ++of event",
        "Overhead ": r" *+(?:Command|Shared|Symbol|Samples)",
        "Children ": r" *+Self",
        "Linux ": r"\d\S*+ \(",
        "# ninja log v": "",
        "# callgrind format": "",
        "desc: ": r"I1 cache",
        "--- !": r"[A-Z]",
        "LOOP BEGIN at": "",
        "Begin optimization report": "",
        "Mono log profiler data": "",
        "Method call summary": "",
        "Performance counter stats": "",
        "Command being timed:": "",
        "**** ": r"Time summary|Expensive headers|[A-Za-z ]{1,20} that took longest",
        "Include Headers:": "",
        "Code Generation Summary": "",
        "time(": r"[^\n]{0,400}?\.dll\)=\d",
        "source file name": r" ?, ?phase name",
        "Profile data file '": "",
        "Events shown:": "",
    }.items()
}
_PERF_HEADINGS = ("Samples:", "Overhead ", "Children ")  # perf itself may put `#` before them
# Strings in the rows of excerpts with no heading. Before these, only a mark is taken as a prefix.
_SIGNS = (" ms: ", " nvcc ", "PROGRAM TOTALS", "file:function", "(seconds): ", "task-clock", "[.] ")
_COMMENT_MARK = r"[ \t]{0,8}+(?:#|\*|//|;|!)(?:[ \t]|$)"
_MARK = re.compile(rf"{_COMMENT_MARK}|\+")
_ROW_START = re.compile(
    r'[\s+-]*+\d|.*(?:file:function|\(seconds\): \d|, nvcc , \d|"counter-value")'
)
_FOLDED_ROW = re.compile(r"\+[^%]*+%")  # on perf's screen, `+` marks a collapsed row
# A remark starts with a path, which may hold spaces. So its prefix must end in a mark or a number.
_REMARK_LABELS = (": remark: ", ": optimized: ", ": missed: ", ": note: ")
_BEFORE_REMARK = re.compile(
    r"\n((?>[^\s/\\]++[ \t]++|[ \t]++){1,12}?)(?=\S+:\d++: (?:remark|optimized|missed|note): )"
)
_BAR_OR_NUMBER = re.compile(r"[ \t]*+(?:(?:\d{1,6}+ *+)?[|│](?: |$)|\d{1,6}+(?:[.):]?[ \t]|:|$))")
_ENDS_IN_MARK = re.compile(r"(?:[|│>\]:]|\d[.)]?)\s++$")
_ENDS_BETWEEN_WORDS = re.compile(r"[\s|│>\]:=+#]$|^-$")
# The starts of the reports' and build tools' own lines, also where two jobs wrote into one line.
_OWN_COLUMN = re.compile(
    r".*(?:%|\S  ++:)|\s*+(?:[-=]{2,}+|\[[\d/]++\]|\d++[.,]\d{2,4}|[\d:]{8})\s*+$"
)
_MARKDOWN_ROW = re.compile(r"\s*+\|.*\|(?:\s|$)")
_LINE_NUMBER = re.compile(r"\s*+\d++[\s.):|│]*+")
# The parts of a prefix that change from line to line. The rest must stay the same.
_VARIABLE_PARTS = (
    r"[ \t]*+\d++",
    r"[ \t]*+\[(?![\d/% ]++\])[^\]\n]{1,80}+\]",
    r"[ \t]*+(?:DEBUG|INFO|NOTICE|WARN(?:ING)?|ERROR|std(?:out|err))",
    r"[ \t]*+[A-Z][a-z]{2}(?= ++\d| [A-Z][a-z]{2} )",  # a month or a day
    r"[ \t]*+[A-Za-z][\w.-]{0,62}+ *+\|",
)
_PART = re.compile("|".join(f"({part})" for part in _VARIABLE_PARTS) + r"|[ \t]*+(\S)")
_LONGEST_PREFIX = 200
_LEAST_LINES = 3
_MOST_REMEMBERED = 16


class _Shape(NamedTuple):
    """A regex for a line prefix, which matches any value of its varying parts, such as numbers."""

    pattern: str
    is_line_number: bool
    has_words: bool  # so no row starts like it by chance, and it is removed everywhere


class RepeatedPrefixes:
    """Learns and removes the line prefixes of one text, block by block.

    A prefix that is learned in one block is also removed from later blocks.
    """

    def __init__(self) -> None:
        self._known: dict[_Shape, None] = {}
        self._is_first_block = True

    def stripped(self, block: str) -> str:
        """Returns the block without its line prefixes. The block must start with a newline."""
        candidates = sorted([*_before_headings(block), *_marks_before_signs(block)])
        first_line = block.lstrip("\n")[:_LONGEST_PREFIX].partition("\n")[0]
        margin = _BAR_OR_NUMBER.match(first_line)
        if self._is_first_block and not _FOLDED_ROW.match(first_line):
            margin = margin or _on_every_line(_MARK.match(first_line), block)
        self._is_first_block = False
        if not (candidates or margin or self._known):
            return block
        lines = _Lines(block)
        for shape in self._known:
            lines.strip(shape, lines.run(shape, 0))
        number = position = 0
        for start, prefix in candidates:
            number += block.count("\n", position, start)
            position = start
            if number not in lines.prefix_ends:
                # After a patch's `+`, a space is the report's indentation.
                shapes = dict.fromkeys(map(_shape, (prefix, _without_indentation(prefix))))
                self._learn(lines, shapes, number)
        if margin and not lines.prefix_ends and not _MARKDOWN_ROW.match(first_line):
            shape = _shape(margin[0])
            run = lines.run(shape, 0)
            if len(run) == lines.filled and (not shape.is_line_number or lines.has_text(run)):
                self._learn(lines, [shape], 0)
        return lines.joined() if lines.prefix_ends else block

    def _learn(self, lines: "_Lines", shapes: Iterable[_Shape], number: int) -> None:
        """Chooses a line prefix from the candidates in `shapes`, and strips it from the lines.

        The winner is the prefix that the most consecutive lines around line `number` start with. It
        is remembered for later blocks of the log.
        """
        runs = {shape: lines.run(shape, number) for shape in shapes}
        shape = max(runs, key=lambda shape: len(runs[shape]))
        if run := runs[shape]:
            lines.strip(shape, run)
            if len(self._known) < _MOST_REMEMBERED:
                self._known[shape] = None


class _Lines:
    """The lines of a block of log text, and the prefixes found on them so far.

    `prefix_ends` maps a line's index to the column where its prefix ends.
    """

    def __init__(self, block: str) -> None:
        self._lines = block.split("\n")
        self.filled = sum(1 for line in self._lines if line.strip())
        self.prefix_ends: dict[int, int] = {}
        self._searched: set[_Shape] = set()

    def run(self, shape: _Shape, number: int) -> dict[int, int]:
        """Finds the consecutive lines around line `number` that start with the prefix `shape`.

        Returns a map from each line's index to the column where its prefix ends. The map is empty
        if too few lines have the prefix.
        """
        run = dict(self._walk(shape, range(number, len(self._lines))))
        if run:
            run |= self._walk(shape, range(min(run), -1, -1))
        return run if len(run) >= min(_LEAST_LINES, self.filled) else {}

    def _walk(self, shape: _Shape, numbers: range) -> Iterator[tuple[int, int]]:
        pattern, expected = re.compile(shape.pattern), None
        for number in numbers:
            if not self._lines[number].strip():
                continue
            prefix = pattern.match(self._lines[number])
            if not prefix or number in self.prefix_ends:
                return
            if shape.is_line_number:
                printed = int(re.sub(r"\D", "", prefix[0])[:18])
                if expected not in (None, printed):
                    return
                expected = printed + numbers.step
            yield number, prefix.end()

    def has_text(self, run: dict[int, int]) -> bool:
        """Returns whether the leading numbers on some lines are line numbers, not report data.

        `run` maps each line's index to the column where its leading number ends. The result is True
        if, on at least one line, text follows the number. This rules out a table of numbers whose
        first column happens to count upwards.
        """
        starts = (self._lines[number][end:].lstrip()[:1] for number, end in run.items())
        return len(run) > 1 and any(start and not start.isdigit() for start in starts)

    def strip(self, shape: _Shape, run: dict[int, int]) -> None:
        self.prefix_ends |= run
        if (
            shape.has_words
            and shape not in self._searched
            and len(self._searched) < _MOST_REMEMBERED
        ):
            self._searched.add(shape)
            pattern = re.compile(shape.pattern)
            for number, line in enumerate(self._lines):
                if prefix := pattern.match(line):
                    self.prefix_ends.setdefault(number, prefix.end())

    def joined(self) -> str:
        ends = self.prefix_ends
        return "\n".join(line[ends.get(number, 0) :] for number, line in enumerate(self._lines))


def _before_headings(block: str) -> Iterator[tuple[int, str]]:
    """Yields candidates for a line prefix, as (offset of the line in `block`, prefix).

    A candidate is whatever precedes a report's heading or a compiler remark on the same line.
    """
    for start, prefix in _line_starts(block):
        if prefix.rstrip().endswith("#") and block.startswith(_PERF_HEADINGS, start + len(prefix)):
            prefix = prefix.rstrip()[:-1]
        if not prefix.strip() or not _ENDS_BETWEEN_WORDS.search(prefix):
            continue
        line = block[start : start + 2 * _LONGEST_PREFIX].partition("\n")[0]
        if not (_OWN_COLUMN.match(prefix) or _MARKDOWN_ROW.match(line)):
            yield start, prefix


def _marks_before_signs(block: str) -> Iterator[tuple[int, str]]:
    """Yields each comment or diff mark, such as `#` or `+`, that precedes a row of a report.

    Each item is (offset of the line in `block`, mark).
    """
    for sign in _SIGNS:
        position = 0
        while (position := block.find(sign, position)) > 0:
            start = block.rfind("\n", 0, position) + 1
            mark = _MARK.match(block, start, position + 1)
            if mark and _has_figures(block, mark, sign):
                yield start, mark[0]
            position = block.find("\n", position)


def _has_figures(block: str, mark: re.Match[str], sign: str) -> bool:
    """Returns whether the text after a comment or diff mark, such as `#`, is a row of a report.

    A commented-out command or setting gives False. So does a `+` before a perf row: perf's
    interactive screen prints that `+` itself, to mark a collapsed row.
    """
    rest = block[mark.end() : mark.end() + _LONGEST_PREFIX].partition("\n")[0]
    if sign == "[.] " and mark[0] == "+":
        return False
    return bool(_ROW_START.match(rest))


def _on_every_line(mark: re.Match[str] | None, block: str) -> re.Match[str] | None:
    """Quickly checks whether a mark, such as `#`, could start every line of the block.

    `mark` is the match on the first line. Returns `mark` if the last line starts with the same
    text, and None otherwise. The lines in between are not checked.
    """
    last_line = block.rstrip().rpartition("\n")[2]
    return mark if mark and last_line.startswith(mark[0].rstrip()) else None


def _without_indentation(prefix: str) -> str:
    return prefix.rstrip() if prefix.strip() in ("+", "-", "#") else prefix


def _line_starts(block: str) -> Iterator[tuple[int, str]]:
    for heading, rest in _HEADINGS.items():
        position = 0
        while (position := block.find(heading, position + 1)) > 0:
            start = block.rfind("\n", max(0, position - _LONGEST_PREFIX), position) + 1
            if 0 < start < position and rest.match(block, position + len(heading)):
                yield start, block[start:position]
    if any(label in block for label in _REMARK_LABELS):
        for match in _BEFORE_REMARK.finditer(block):
            if len(match[1]) < _LONGEST_PREFIX and _ENDS_IN_MARK.search(match[1]):
                yield match.start(1), match[1]


def _shape(prefix: str) -> _Shape:
    pattern = ""
    for part in _PART.finditer(prefix):
        kind = (part.lastindex or 0) - 1
        if kind < len(_VARIABLE_PARTS):
            pattern += _VARIABLE_PARTS[kind]
        else:
            pattern += r"[ \t]*+" + re.escape(part[0].strip())
    # One space is the prefix's, and any more are the report's indentation.
    if prefix[-1].isspace() or prefix[-1].isdigit():
        pattern += r"(?:[ \t]|$)"
    is_number = bool(_LINE_NUMBER.fullmatch(prefix))
    return _Shape(pattern, is_number, any(map(str.isalpha, prefix)))
