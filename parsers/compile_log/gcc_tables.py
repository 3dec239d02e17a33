"""Finds and parses the tables of `gcc -ftime-report`, in every layout from GCC 3 to 16."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from math import inf
from typing import Any, NamedTuple, TypeVar

from ctview.parsers.text_helpers import decimal

TimerLine = tuple[str, ...]  # as printed: the name, then one cell for each metric

_SECONDS = r"-?\d{1,20}[.,]\d\d"
_SIZE = r"\d{1,15}(?>[ \t]*+kB|[kMG])?+"
_OPEN_SHARE = r"[ \t]*+\([ \t]*+-?\d{1,20}"
_SHARE = rf"{_OPEN_SHARE}%\)"
# The static analyzer's timers are the ones with a colon: `analyzer: supergraph`.
_LABEL = r"([^:\n]{1,200}+(?>:(?=[ \t][a-z])[^:\n]{1,80}+)?+):"

HEADING = re.compile(
    r"Time\s++variable\s++(?:usr\s++sys\s++)?wall\s++GGC$|Execution\s++times\s++\(seconds\)$"
)
_NAME = re.compile(r"(?:\||`- )?[A-Za-z](?:[\w .&/()+,'-]|: ){0,60}")
_TIME_CELL = re.compile(rf"\s*+({_SECONDS}){_SHARE}(?:\s*+(usr|sys|wall))?", re.ASCII)
_ROW = re.compile(
    rf"{_LABEL}(?P<times>(?>{_TIME_CELL.pattern}){{1,3}}+)"
    rf"(?:\s*+(?P<memory>{_SIZE}){_SHARE}(?P<ggc>\s*+ggc)?)?",
    re.ASCII,
)
_TOTAL = re.compile(rf"([^\s:]{{2,20}})\s*+:((?>\s*+{_SECONDS}){{1,3}}+)\s*+({_SIZE})?", re.ASCII)
_PERCENT = re.compile(r"(\d{1,20})%\)", re.ASCII)
# Matches the remains of a row that was truncated, or that another process wrote into.
_ROW_FRAGMENT = re.compile(
    rf"(?:{_LABEL})?\s*+(?:{_SECONDS}|{_SIZE}){_SHARE}|[^:]{{1,60}}  :$|.*%\)\s*+{_SIZE}{_SHARE}",
    re.ASCII,
)
_CELLS_ONLY = re.compile(r"(?>[-\d.,()%:kMGB\s]|usr|sys|wall|ggc|GGC)++", re.ASCII)

_LEAST_TIME, _MOST_TIME = -60, 1e7  # seconds; a clock correction may give a small negative time
_METRICS = {"usr": "user", "sys": "system", "wall": "wall"}
_TIMES = tuple(_METRICS.values())
_BYTES = {"kB": 1 << 10, "k": 1 << 10, "M": 1 << 20, "G": 1 << 30}

_CELL = re.compile(r"%\)(?<=[ (\d]\d%\))(?<![.,]\d%\))(?<![.,]\d\d%\))")
_BARE_TOTAL = re.compile(r"TOTAL\s*+:")


class Layout(NamedTuple):
    """The column layout of the rows in one GCC time report.

    The layout depends on GCC's version.
    """

    times: int
    words: tuple[str, ...]  # `usr`, `sys` and `wall` follow the cells up to GCC 7
    memory: str  # "kB" up to GCC 10, "scaled" from 11, and "" in GCC 3

    def metrics(self, heading: str) -> tuple[str, ...]:
        """Returns the metric name, such as `wall` or `memory`, of each column of a GCC time report.

        In GCC 8 to 14, the heading may name three time columns although the rows have only one.
        """
        if self.words:
            times = tuple(_METRICS[word] for word in self.words)
        elif self.times == 1 and self.memory == "scaled" and "usr" not in heading:
            times = ("wall",)
        else:
            times = _TIMES[: self.times]
        return (*times, "memory") if self.memory else times


def read_row(line: str) -> tuple[Layout, TimerLine] | None:
    match = _ROW.fullmatch(line) if "%)" in line else None
    if not match or not timer_name(match[1]):
        return None
    cells = _TIME_CELL.findall(match["times"])
    times, words = [time for time, _ in cells], tuple(word for _, word in cells if word)
    memory = match["memory"]
    if len(set(words)) != (len(times) if match["ggc"] or not memory else 0):
        return None
    if not memory:
        return Layout(len(times), words, ""), (match[1], *times)
    style = "kB" if memory.endswith("kB") else "scaled"
    return Layout(len(times), words, style), (match[1], *times, memory)


def read_total(line: str, layout: Layout | None) -> tuple[Layout, TimerLine] | None:
    """Parses the TOTAL line of a GCC time report, or returns None for any other line.

    `layout` is that of the table's rows, or None if the table has no rows.
    """
    match = _TOTAL.fullmatch(line)
    # Up to GCC 7 the word is translated.
    if not match or not (match[1] == "TOTAL" or (layout and layout.words and match[3])):
        return None
    times, memory = re.findall(_SECONDS, match[2]), match[3]
    if memory and memory.isdigit() and memory != "0":
        return None  # every compile allocates enough to need a suffix, so the line was cut
    style = "" if not memory else "kB" if memory.endswith("kB") else "scaled"
    total_layout = Layout(len(times), layout.words if layout else (), style)
    is_valid = total_layout == layout if layout else bool(memory)
    if not is_valid:
        return None
    return total_layout, (match[1], *times, memory) if memory else (match[1], *times)


def values_of(line: TimerLine, layout: Layout) -> list[float]:
    """Converts the cells of a timer's line to numbers: times in seconds, then memory in bytes."""
    times, sizes = line[1 : 1 + layout.times], line[1 + layout.times :]
    return [*map(seconds, times), *map(_size, sizes)]


def read_rows(text: str, layout: Layout) -> tuple[list[str], list[list[float]]] | None:
    """Parses many rows of a GCC time report at once, as a fast path.

    Returns (timer names, one list of values per column), or None if any line is not an intact row.
    In `text`, a newline must precede each row. A log repeats the same few thousand cells, so each
    distinct cell is checked and converted only once.
    """
    name_of, *converters = _cell_readers(layout)
    *cells, rest = text.replace(":", "%)").split("%)")
    width = 1 + len(converters)
    ending = "ggc" if layout.words else ""
    if len(cells) != width * text.count("\n") or rest.strip(" \t") != ending:
        return None
    try:
        names = list(map(name_of, cells[::width]))
        columns = [list(map(convert, cells[n::width])) for n, convert in enumerate(converters, 1)]
        return names, columns
    except ValueError:
        return None


@cache
def _cell_readers(layout: Layout) -> list[Callable[[str], Any]]:
    """Returns a caching parser for each column of a GCC time report, the timer's name first.

    Each parser takes all the text from the end of the previous cell to the end of its own, and
    raises ValueError if that text is malformed.
    """

    def reader(pattern: str, convert: Callable[[str], object]) -> Callable[[str], Any]:
        match = re.compile(pattern, re.ASCII).fullmatch

        def read(text: str) -> object:
            if not (cell := match(text)) or (value := convert(cell[1])) == "":
                raise ValueError(text)
            return value

        return _Memo(read).__getitem__

    size = r"\d{1,15}+[ \t]*+kB" if layout.memory == "kB" else r"\d{1,15}+[kMG]?+"
    cells: list[tuple[str, Callable[[str], float]]] = [(_SECONDS, seconds)] * layout.times
    if layout.memory:
        cells.append((size, _size))
    words = ("", *layout.words) if layout.words else [""] * len(cells)
    ending = "(?:ggc)?" if layout.words else ""  # the end of the previous row
    return [reader(rf"[ \t]*+{ending}[ \t]*+\n(.{{1,200}})", timer_name)] + [
        reader(rf"[ \t]*+{word}[ \t]*+({cell}){_OPEN_SHARE}", convert)
        for word, (cell, convert) in zip(words, cells, strict=True)
    ]


def is_row_fragment(line: str) -> bool:
    return ("%)" in line or line.endswith(":")) and _ROW_FRAGMENT.match(line) is not None


def continues(start: str, rest: str) -> bool:
    """Returns whether `start` and `rest` may be one table line that a mail client wrapped."""
    if len(start) > 300 or not _CELLS_ONLY.fullmatch(rest):
        return False
    if start.startswith("Time"):
        return not start.endswith("GGC")
    if total := _TOTAL.fullmatch(start):
        return not total[3] or rest == "kB"
    row = _ROW.fullmatch(start)
    return not (row and row["memory"]) or rest == "ggc"


_Value = TypeVar("_Value")


class _Memo(dict[str, _Value]):
    """A dict that computes a missing key's value with `convert`, and clears itself if too large."""

    def __init__(self, convert: Callable[[str], _Value]) -> None:
        self._convert = convert

    def __missing__(self, text: str) -> _Value:
        if len(self) > 100_000:
            self.clear()
        value = self[text] = self._convert(text)
        return value


def _timer_name(label: str) -> str:
    """Returns a GCC timer's name without its padding, or "" if the label cannot be such a name."""
    name = " ".join(label.split())
    glued = " phase " in name or "TOTAL" in name
    return name if _NAME.fullmatch(name) and not glued else ""


def _seconds(cell: str) -> float:
    """Parses a time cell of a GCC report into seconds.

    Returns infinity if the value is implausible, which means that GCC's clock wrapped around.
    """
    time = decimal(cell)
    return max(0.0, time) if _LEAST_TIME < time < _MOST_TIME else inf


def _size(cell: str) -> float:
    digits = cell.rstrip("kMGB")
    return float(digits) * _BYTES.get(cell[len(digits) :], 1)


timer_name = _Memo(_timer_name).__getitem__
seconds = _Memo(_seconds).__getitem__


@dataclass
class GccTable:
    """One GCC time report in a log, from its heading to its TOTAL line.

    The heading or the TOTAL line may be missing, as in a pasted excerpt.
    """

    first_line: int
    last_line: int
    heading: str = ""
    layout: Layout | None = None
    rows: list[str] = field(default_factory=list)  # the timers' names
    columns: list[list[float]] = field(default_factory=list)
    total: TimerLine | None = None
    closed: bool = False  # its TOTAL line was seen, even if it could not be parsed
    fragments: int = 0  # the number of lines that are only part of a row
    garbled: bool = False  # a line other than the last is damaged
    interrupted: bool = False  # other text lies between its rows
    checking: bool = False  # GCC said that it ran with extra checks
    texts: list[str] = field(default_factory=list)  # each holds one or more rows, as printed
    names: set[str] = field(default_factory=set)

    def add(self, names: list[str], columns: list[list[float]], text: str) -> None:
        self.rows += names
        self.names.update(names)
        self.texts.append(text)
        self.columns = self.columns or [[] for _ in columns]
        for column, values in zip(self.columns, columns, strict=True):
            column += values

    def percentages(self) -> list[list[int]]:
        """Returns, for each row of the table, the percentages that GCC printed in it."""
        rows = (row for text in self.texts for row in text.split("\n"))
        return [list(map(int, _PERCENT.findall(row))) for row in rows]


def may_hold_table(text: str) -> bool:
    """Returns whether the text may contain part of a GCC time report, as a quick first check.

    GCC's rows have whole percentages, whereas LLVM's have a decimal.
    """
    return "GGC" in text or "(seconds)" in text or "TOTAL" in text or bool(_CELL.search(text))


def find_tables(blocks: Iterable[tuple[int, str]]) -> Iterator[GccTable]:
    scanner = _Scanner()
    for number, block in blocks:
        if scanner.is_near_table(number) or may_hold_table(block):
            scanner.scan(number, block)
        else:
            scanner.skip()
        yield from scanner.done
        scanner.done.clear()
    scanner.finish()
    yield from scanner.done


class _Scanner:
    def __init__(self) -> None:
        self.done: list[GccTable] = []
        # the latest; "Extra diagnostic checks" may still follow its TOTAL
        self._table: GccTable | None = None
        self._prefix = ""  # what an IDE put before the heading, and so before every line
        self._layout: Layout | None = None  # of the latest row, and so most likely of the next
        self._held = ""  # each line is held until the next is seen, which may continue it
        self._held_lines = (0, 0)
        self._after_other_text = False

    def is_near_table(self, number: int) -> bool:
        return self._table is not None and number - self._table.last_line < 10

    def skip(self) -> None:
        self._read_held_line()
        self._after_other_text = True

    def finish(self) -> None:
        self._read_held_line()
        if self._table:
            self.done.append(self._table)

    def scan(self, number: int, block: str) -> None:
        start = tried_until = 0
        while start < len(block):
            end = block.find("\n", start) + 1 or len(block)
            line = block[start:end].strip().removeprefix(self._prefix).lstrip()
            if line and self._held and continues(self._held, line):
                self._held += " " + line
                self._held_lines = (self._held_lines[0], number)
            elif line:
                self._read_held_line()
                # the held line may have been a heading that set the prefix
                line = line.removeprefix(self._prefix).lstrip()
                if start > tried_until and self._expects_row():
                    total = block.find("TOTAL", start)
                    tried_until = block.rfind("\n", 0, total if total >= 0 else len(block)) + 1
                    if taken := self._read_many_rows(block, start, tried_until, number):
                        start, number = tried_until, number + taken
                        continue
                    if self._table and not self._table.rows:
                        tried_until = start  # the layout may have changed
                self._held, self._held_lines = line, (number, number)
            start, number = end, number + 1

    def _expects_row(self) -> bool:
        table = self._table
        if not table or not self._layout or table.closed or table.fragments:
            return False
        return bool(table.heading) and not self._after_other_text and not table.interrupted

    def _read_many_rows(self, block: str, start: int, end: int, number: int) -> int:
        """Adds the rows in `block[start:end]` to the current GCC timer table, as a fast path.

        `number` is the line number of the first row. Returns how many rows were added. If any line
        is not an intact row, adds nothing and returns 0.
        """
        table, layout = self._table, self._layout
        assert table and layout
        if layout.words and not layout.memory:
            return 0  # its last cell may be on the next line
        text = block[start - 1 : end - 1]
        if end <= start or not (rows := read_rows(text, layout)):
            return 0
        table.layout = layout
        table.add(*rows, text[1:])
        table.last_line = number + len(rows[0]) - 1
        return len(rows[0])

    def _read_held_line(self) -> None:
        line, self._held = self._held, ""
        if not line:
            return
        table = self._table if self._table and not self._table.closed else None
        if line.endswith(("GGC", "(seconds)")) and (heading := HEADING.search(line)):
            table = self._begin()
            table.heading = heading[0]
            self._prefix = line[: heading.start()].strip() or self._prefix
        elif row := read_row(line):
            table = self._add_row(table, *row, line)
        elif total := read_total(line, table.layout if table else None):
            table = table or self._begin()
            table.layout, table.total = total
            table.closed = True
            table.garbled |= table.fragments > 0
            table.interrupted |= self._after_other_text
        elif is_row_fragment(line) or (table and _BARE_TOTAL.match(line)):
            table = table or self._begin()
            table.garbled |= table.fragments > 0
            table.fragments += 1
            if _BARE_TOTAL.search(line):
                table.closed = True
        else:
            if self._table and line.startswith("Extra diagnostic checks enabled"):
                self._table.checking = True
            self._after_other_text = True
            return
        table.last_line = self._held_lines[1]
        self._after_other_text = False

    def _add_row(
        self, table: GccTable | None, layout: Layout, row: TimerLine, line: str
    ) -> GccTable:
        name = timer_name(row[0])
        repeated = table is not None and name in table.names and not name.startswith("`")
        if (
            table is None
            or (repeated and self._after_other_text)
            or not (table.heading or table.rows)
        ):
            table, repeated = self._begin(), False
        table.garbled |= table.fragments > 0 or (repeated and name.startswith("phase "))
        if table.layout not in (None, layout):
            table.fragments += 1
            return table
        table.interrupted |= self._after_other_text and bool(table.rows)
        table.layout = self._layout = layout
        table.add([name], [[value] for value in values_of(row, layout)], line)
        return table

    def _begin(self) -> GccTable:
        if self._table:
            self.done.append(self._table)
        self._table = GccTable(*self._held_lines)
        self._after_other_text = False
        return self._table
