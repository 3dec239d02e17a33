"""Finds GCC's time tables in a text, and records what is wrong with each."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ctview.parsers.compile_log import gcc_lines as lines
from ctview.parsers.compile_log.gcc_lines import Layout, TimerLine

_CELL = re.compile(r"%\)(?<=[ (\d]\d%\))(?<![.,]\d%\))(?<![.,]\d\d%\))")
_BARE_TOTAL = re.compile(r"TOTAL\s*+:")


@dataclass
class Table:
    """The lines from a heading to a TOTAL. Either may be missing."""

    first_line: int
    last_line: int
    heading: str = ""
    layout: Layout | None = None
    rows: list[str] = field(default_factory=list)  # their names
    columns: list[list[float]] = field(default_factory=list)
    total: TimerLine | None = None
    closed: bool = False  # its TOTAL was seen, if not read
    debris: int = 0  # lines that are only part of a row
    garbled: bool = False  # more than its last line is debris
    interrupted: bool = False  # other text lies between its rows
    checking: bool = False
    texts: list[str] = field(default_factory=list)  # of the rows, one or more in each
    names: set[str] = field(default_factory=set)

    def add(self, names: list[str], columns: list[list[float]], text: str) -> None:
        self.rows += names
        self.names.update(names)
        self.texts.append(text)
        self.columns = self.columns or [[] for _ in columns]
        for column, values in zip(self.columns, columns, strict=True):
            column += values

    def percentages(self) -> list[list[int]]:
        """Returns the percentages that each row prints."""
        return [lines.percentages(row) for text in self.texts for row in text.split("\n")]


def may_hold_table(text: str) -> bool:
    """Says whether the text may hold GCC's rows. Unlike LLVM's, they have whole percentages."""
    return "GGC" in text or "(seconds)" in text or "TOTAL" in text or bool(_CELL.search(text))


def find_tables(blocks: Iterable[tuple[int, str]]) -> Iterator[Table]:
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
        self.done: list[Table] = []
        self._table: Table | None = None  # the latest; a closed one may still get its trailer
        self._prefix = ""  # what an IDE put before the heading, and so before every line
        self._layout: Layout | None = None  # of the latest row, and so most likely of the next
        self._held = ""  # a line waits for the next, which may be its wrapped end
        self._held_lines = (0, 0)
        self._after_other_text = False

    def is_near_table(self, number: int) -> bool:
        return self._table is not None and number - self._table.last_line < 10

    def skip(self) -> None:
        self._release()
        self._after_other_text = True

    def finish(self) -> None:
        self._release()
        if self._table:
            self.done.append(self._table)

    def scan(self, number: int, block: str) -> None:
        start = tried_until = 0
        while start < len(block):
            end = block.find("\n", start) + 1 or len(block)
            line = block[start:end].strip().removeprefix(self._prefix).lstrip()
            if line and self._held and lines.continues(self._held, line):
                self._held += " " + line
                self._held_lines = (self._held_lines[0], number)
            elif line:
                self._release()
                line = line.removeprefix(self._prefix).lstrip()  # if that was the heading
                if start > tried_until and self._expects_row():
                    total = block.find("TOTAL", start)
                    tried_until = block.rfind("\n", 0, total if total >= 0 else len(block)) + 1
                    if taken := self._take_rows(block, start, tried_until, number):
                        start, number = tried_until, number + taken
                        continue
                    if self._table and not self._table.rows:
                        tried_until = start  # the layout may have changed
                self._held, self._held_lines = line, (number, number)
            start, number = end, number + 1

    def _expects_row(self) -> bool:
        table = self._table
        if not table or not self._layout or table.closed or table.debris:
            return False
        return bool(table.heading) and not self._after_other_text and not table.interrupted

    def _take_rows(self, block: str, start: int, end: int, number: int) -> int:
        """Reads a stretch in one go, if it holds nothing but whole rows."""
        table, layout = self._table, self._layout
        assert table and layout
        if layout.words and not layout.memory:
            return 0  # its last cell may be on the next line
        text = block[start - 1 : end - 1]
        if end <= start or not (rows := lines.read_rows(text, layout)):
            return 0
        table.layout = layout
        table.add(*rows, text[1:])
        table.last_line = number + len(rows[0]) - 1
        return len(rows[0])

    def _release(self) -> None:
        line, self._held = self._held, ""
        if not line:
            return
        table = self._table if self._table and not self._table.closed else None
        if line.endswith(("GGC", "(seconds)")) and (heading := lines.HEADING.search(line)):
            table = self._begin()
            table.heading, self._prefix = (
                heading[0],
                line[: heading.start()].strip() or self._prefix,
            )
        elif row := lines.read_row(line):
            table = self._add_row(table, *row, line)
        elif total := lines.read_total(line, table.layout if table else None):
            table = table or self._begin()
            table.layout, table.total = total
            table.closed = True
            table.garbled |= table.debris > 0
            table.interrupted |= self._after_other_text
        elif lines.is_debris(line) or (table and _BARE_TOTAL.match(line)):
            table = table or self._begin()
            table.garbled |= table.debris > 0
            table.debris += 1
            if _BARE_TOTAL.search(line):
                table.closed = True
        else:
            if self._table and line.startswith("Extra diagnostic checks enabled"):
                self._table.checking = True
            self._after_other_text = True
            return
        table.last_line = self._held_lines[1]
        self._after_other_text = False

    def _add_row(self, table: Table | None, layout: Layout, row: TimerLine, line: str) -> Table:
        name = lines.timer_name(row[0])
        repeated = table is not None and name in table.names and not name.startswith("`")
        if (
            table is None
            or (repeated and self._after_other_text)
            or not (table.heading or table.rows)
        ):
            table, repeated = self._begin(), False
        table.garbled |= table.debris > 0 or (repeated and name.startswith("phase "))
        if table.layout not in (None, layout):
            table.debris += 1
            return table
        table.interrupted |= self._after_other_text and bool(table.rows)
        table.layout = self._layout = layout
        table.add([name], [[value] for value in lines.values_of(row, layout)], line)
        return table

    def _begin(self) -> Table:
        if self._table:
            self.done.append(self._table)
        self._table = Table(*self._held_lines)
        self._after_other_text = False
        return self._table
