"""Finds the tables of `perf report` and `perf top` in a text, printed or copied from the screen."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

from ctview.parsers.perf.columns import (
    PERCENT,
    SYMBOL,
    SYMBOL_MARK,
    Columns,
    Hierarchy,
    OverheadLine,
    layout_of,
    read_heading,
    read_row,
    spacing_of,
)
from ctview.parsers.text_helpers import open_angles, open_parentheses

_SAMPLES = re.compile(r"#?\s*+Samples:\s*+([0-9]{1,15}[KMG]?)\s++of\s++events?\s++'([^']*+)")
_COUNT = re.compile(r"Event\s++count\s++\(approx\.\):\s*+([0-9]{1,20})")
_LOST = re.compile(r"#\s*+Total\s++Lost\s++Samples:\s*+([1-9][0-9]{0,20})")
_FIRST_COLUMN = r"(?:#\s*+)?(?:Overhead|Children|Self|Latency|Baseline(?:/0)?)"
_PERCENTS = re.compile(rf"(?>{PERCENT}(?:\s++|$))++")
_SEPARATOR = re.compile(rf"(?:{_FIRST_COLUMN}|(?>{PERCENT} *+)++) *+([,;|@!^~])")  # of `-t`
# What `perf diff` puts beside the baseline: a change or a ratio.
_CHANGE = re.compile(rf"(?:{PERCENT}\s++)?[+-]{PERCENT}\s.*\[[.k]\]")
# A time looks like a ratio, but is aligned on the left of its 12 columns.
_TIME = r"  (?=[0-9.,]++  )[0-9., ]{14}"
_RATIO = re.compile(rf"(?:{PERCENT}(?!{_TIME})\s++)?[0-9]++[.,][0-9]{{6}}\s[^%]*\[[.k]\]")
_LONGEST_ROW = 20_000

# On the screen, `+` starts a row that can be opened and `-` one that is open.
_FOLD_MARK = re.compile(r"([+-])\s++")
_SCROLL_BAR = re.compile("[◆▒♦]|â–’|â—†")  # also when UTF-8 was taken for Windows-1252
# Without line-drawing characters, the scroll bar is one of these in the screen's last column.
_PLAIN_BAR, _NARROWEST_SCREEN, _TALLEST_SCREEN = "a`#+:?\ufffd", 40, 500
_STATUS_LINE = re.compile(r"\(?Tip:|Press '\?'|For a higher level|Cannot load tips|no symbols")
# Columns are two spaces apart. A call chain has one space between its percentage and its name.
_CHAIN = re.compile(rf"{PERCENT} (\S++)(.*)")


class _Line(NamedTuple):
    number: int
    text: str  # without indentation, fold mark and scroll bar
    fold_mark: str = ""
    indent: int = 0  # up to the end of the first percentage, as those are aligned on the right
    is_whole: bool = False  # it ends in the scroll bar, so it was not wrapped


@dataclass
class PerfTable:
    """One table of `perf report`: the rows of one event, or of one group of events."""

    line: int
    event: str = ""
    samples: str = ""  # as printed, so perhaps `12K`
    count: int | None = None
    columns: Columns = field(default_factory=Columns)
    rows: list[OverheadLine] = field(default_factory=list)
    top_level: list[OverheadLine] = field(default_factory=list)  # of a hierarchy
    lost: str = ""
    is_comparison: bool = False  # of `perf diff`
    has_heading: bool = False
    starts_anew: bool = False  # after prose, with a larger percentage than the row before
    spacings: set[str] = field(default_factory=set)  # of rows with no heading
    warning: str = ""  # if the meaning of their percentages is a guess

    @property
    def events(self) -> list[str]:
        """Returns the names of the table's events. An event group has a column for each event."""
        inside = self.event.partition("{")[2].rstrip("} ") or self.event
        return inside.strip().split(", ")

    @property
    def covered(self) -> float:
        """Returns the percentage of the total cost that the table's rows account for.

        This is the sum of the rows' self percentages. In a table of several events, only the first
        event is used.
        """
        return sum(map(self.own, self.rows))

    @property
    def rounding(self) -> float:
        return 0.01 + 0.005 * len(self.rows)

    def total(self, row: OverheadLine, event: int = 0) -> float:
        return min(row.total[event], 100) if event < len(row.total) else 0

    def own(self, row: OverheadLine, event: int = 0) -> float:
        return min(row.own[event], 100) if event < len(row.own) else 0


def tables_of(lines: Iterable[tuple[int, str]]) -> list[PerfTable]:
    """Returns the `perf report` tables in the text, in order.

    Rows that only quote a part of another table, as in a forum post, are omitted.
    """
    tables: list[PerfTable] = []
    for piece in _pieces(lines):
        # A hierarchy that lost its indentation seems to be all top level, and adds up to too much.
        top_level = replace(piece, rows=piece.top_level)
        if not piece.rows and top_level.covered <= 100 + top_level.rounding:
            piece.rows = piece.top_level
        _assign_percentages(piece)
        if tables and (rows := _joined_rows(tables[-1], piece)) is not None:
            tables[-1].rows = rows
            tables[-1].spacings |= piece.spacings
        elif piece.rows or piece.event or piece.is_comparison:
            tables.append(piece)
    for table in tables:
        _assign_percentages(table)  # again, as all its rows tell more than those of one piece
    return [table for table in tables if not _is_quotation(table, tables)]


def _assign_percentages(table: PerfTable) -> None:
    """Decides which percentages are the self and inclusive costs, in a table with no heading."""
    if table.columns.names or not table.rows or len(table.events) > 1:
        return
    own, table.warning = layout_of([row.percents for row in table.rows], table.spacings)
    table.rows = [
        row._replace(own=[row.percents[own]], total=row.percents[:1] if own else [])
        for row in table.rows
    ]


def _joined_rows(table: PerfTable, piece: PerfTable) -> list[OverheadLine] | None:
    """Joins two fragments of one `perf report` table, and returns the rows of both.

    The fragments may be two pages copied from perf's interactive screen. A row that is on both
    pages is returned once. Returns None if `piece` is not a part of the same table as `table`.
    """
    titles = [(part.event, part.samples, part.count) for part in (table, piece)]
    if table.is_comparison != piece.is_comparison or (piece.event and titles[0] != titles[1]):
        return None
    if table.columns.names == piece.columns.names:
        for upper, lower in ((table.rows, piece.rows), (piece.rows, table.rows)):
            if shared := _overlap(upper, lower):
                return upper + lower[shared:]
    if piece.has_heading:
        # Each page repeats the title, whose count another run would not have.
        is_next_page = piece.count and table.rows and piece.rows and table.columns == piece.columns
        if not is_next_page or piece.rows[0].percents > table.rows[-1].percents:
            return None
    return table.rows + piece.rows if _continues(table, piece) else None


def _overlap(upper: list[OverheadLine], lower: list[OverheadLine]) -> int:
    """Returns how many rows at the end of one screen page are repeated at the start of the next.

    Two identical pages count as having no overlap.
    """
    for start, row in enumerate(upper if lower else ()):
        if row.is_copy_of(lower[0]):
            shared = min(len(upper) - start, len(lower))
            is_copy = len(upper) == len(lower) == shared
            if not is_copy and all(map(OverheadLine.is_copy_of, upper[start:], lower)):
                return shared
            break
    return 0


def _continues(table: PerfTable, piece: PerfTable) -> bool:
    """Returns whether the perf rows in `piece` continue `table`, rather than start a new table."""
    if piece.starts_anew and piece.rows[1:] and table.rows[1:]:
        return False
    repeats = not {row.key for row in table.rows}.isdisjoint(row.key for row in piece.rows)
    whole = replace(table, rows=table.rows + piece.rows)
    return not repeats and whole.covered <= 100 + whole.rounding


def _is_quotation(table: PerfTable, tables: list[PerfTable]) -> bool:
    fuller = (other for other in tables if len(other.rows) > len(table.rows))
    return bool(table.rows and not table.has_heading) and any(
        all(row in other.rows for row in table.rows) for other in fuller
    )


def _pieces(lines: Iterable[tuple[int, str]]) -> Iterator[PerfTable]:
    """Yields the fragments of `perf report` tables in the lines, for the caller to join.

    A new fragment starts at a heading, after other text, and where the sort order restarts.
    """
    table, lost = PerfTable(1), ""
    events, hierarchy = 1, Hierarchy()
    after_prose = in_graph = is_open = False
    row_lines = (0, 0)  # of the last two rows
    for number, line, fold_mark, indent, _ in _unwrapped(lines):
        is_ratio = "Time" not in table.columns.names and _RATIO.match(line)
        is_change, row = bool(is_ratio or _CHANGE.match(line)), None
        if table.columns.is_hierarchy:
            row = hierarchy.read(line, indent, table.columns, events)
            if row and not row.symbol:
                table.top_level.append(row)
                continue
        elif not _is_chain(line, table, under_open_row=is_open):
            row = read_row(line, table.columns, events)
        if row or is_change:
            rises = row and table.rows and row.percents[:1] > table.rows[-1].percents[:1]
            # Overloads may print identical rows, but then no blank line separates them.
            if row and table.rows and row_lines[0] + 1 == row_lines[1] < number - 1:
                rises = rises or (not in_graph and row.is_copy_of(table.rows[-1]))
            row_lines = row_lines[1], number
            restarts = rises and table.columns.is_sorted and not (table.is_comparison or is_change)
            is_interrupted = after_prose and not (in_graph or table.columns.is_hierarchy)
            if (table.rows or table.is_comparison) and (restarts or is_interrupted):
                yield table
                starts_anew = bool(restarts and after_prose)
                table = PerfTable(number, columns=table.columns, starts_anew=starts_anew)
            if not (table.has_heading or table.rows or table.is_comparison):
                table.line = number
            if row:
                table.rows.append(row)
            if not table.columns.names:
                table.spacings.add(spacing_of(line))
            table.is_comparison |= is_change
            after_prose, is_open = False, fold_mark == "-"
            in_graph = is_open
            continue
        is_expected = bool(table.event) and not (table.columns.names or table.rows)
        if samples := _SAMPLES.match(line):
            yield table
            table, lost = PerfTable(number, samples[2], samples[1], lost=lost, has_heading=True), ""
            events, is_open = len(table.events), False
        elif columns := read_heading(line, is_expected=is_expected):
            if table.rows or table.top_level or table.is_comparison:
                yield table
                table, events = PerfTable(number), 1
            table.columns, hierarchy, is_open = columns, Hierarchy(), False
            table.has_heading, table.is_comparison = True, columns.names[0] == "Baseline"
        elif match := _LOST.match(line):
            lost = match[1]
        elif _PERCENTS.match(line) or (line.startswith(("|", "---")) and line.strip("-")):
            in_graph = True
        elif not line.startswith(("#", ".")):
            after_prose = True
        if not table.rows and (count := _COUNT.search(line)):
            table.count = int(count[1])
    yield table


def _is_chain(line: str, table: PerfTable, *, under_open_row: bool) -> bool:
    """Returns whether a line of `perf report` is part of a call chain, rather than a table row.

    The test applies only if the table has a heading with no Symbol column. For any other table it
    returns False, because real rows can then be recognised by the mark before the symbol, such as
    `[.]`. `under_open_row` is whether the row above is expanded on perf's interactive screen.
    """
    if SYMBOL in table.columns.names or not table.columns.names:
        return False
    chain = _CHAIN.fullmatch(line)
    if not chain or _PERCENTS.match(chain[1]):
        return False
    return under_open_row or (table.columns.has_gaps and not chain[2])


def _with_one_scroll_bar(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """Yields the lines, with the ASCII scroll bar of perf's screen replaced by `▒`.

    The bar directly follows truncated names, so it would otherwise be read as part of them.
    """
    remaining = iter(lines)
    while screen := [(at, line.rstrip()) for at, line in islice(remaining, _TALLEST_SCREEN)]:
        rows = [line for _, line in screen if "%" in line]
        width = max(map(len, rows), default=0)
        ends = [line[-3:] for line in rows if len(line) == width >= _NARROWEST_SCREEN]
        has_bar = len(ends) > 1 and all(end[2] in _PLAIN_BAR for end in ends)
        has_bar = has_bar and any(end.startswith("  ") for end in ends)
        for number, line in screen:
            yield number, f"{line[:-1]}▒" if has_bar and len(line) == width else line


def _plain_lines(lines: Iterable[tuple[int, str]]) -> Iterator[_Line]:
    """Yields the non-blank lines of a perf report, without the marks of its interactive screen.

    Those are the scroll bar, and the `+` or `-` before a row that can be expanded or collapsed.
    """
    for number, raw in _with_one_scroll_bar(lines):
        # Some terminals copy no newline after a full line, so the scroll bar alone ends it.
        parts = [raw] if raw.isascii() else _SCROLL_BAR.split(raw)
        for position, part in enumerate(parts, 1):
            text, fold_mark = part.strip(), ""
            if mark := _FOLD_MARK.match(text):
                text, fold_mark = text[mark.end() :], mark[1]
            if text:
                indent = part.find("%") if "%" in part else len(part) - len(part.lstrip())
                yield _Line(number, _spaced(text), fold_mark, indent, position < len(parts))


def _unwrapped(lines: Iterable[tuple[int, str]]) -> Iterator[_Line]:
    held, may_wrap = _Line(0, ""), True
    for line in _plain_lines(lines):
        if may_wrap and _is_rest_of(held, line):
            held = held._replace(text=f"{held.text} {line.text}", is_whole=line.is_whole)
            continue
        if held.text:
            yield held
        held = line
        if columns := read_heading(line.text):
            may_wrap = SYMBOL in columns.names and columns.is_sorted
    yield held


def _is_rest_of(held: _Line, line: _Line) -> bool:
    """Returns whether `line` is the rest of the row `held`, which a mail client wrapped."""
    if held.is_whole or line.fold_mark or line.text.startswith(("#", "|", "--", "+", "```")):
        return False
    if _PERCENTS.match(line.text) or not _is_unfinished(held.text):
        return False
    if _STATUS_LINE.match(line.text) or _SAMPLES.match(line.text) or read_heading(line.text):
        return False
    # The screen cuts a long name short, and indents the call chain below it.
    return not (held.fold_mark == "-" and line.indent and SYMBOL_MARK.search(held.text))


def _spaced(line: str) -> str:
    """Replaces the field separator of `perf report -t` in a line with spaces.

    With `-t,` perf also prints a dot for each comma in a name. Those commas are restored.
    """
    if not (separator := _SEPARATOR.match(line)):
        return line
    line = line.replace(separator[1], "  ").strip()
    return re.sub(r"(?<=[^\s.])\. (?=\S)", ", ", line) if separator[1] == "," else line


def _is_unfinished(line: str) -> bool:
    if len(line) > _LONGEST_ROW or not _PERCENTS.match(line):
        return False
    symbol = "".join(SYMBOL_MARK.split(line, 1)[1:])
    return not symbol or open_angles(symbol) > 0 or open_parentheses(symbol) > 0
