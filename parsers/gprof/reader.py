"""Finds gprof's tables in a text, rejoins wrapped rows, and groups the tables into reports."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from ctview.model.errors import ParseError
from ctview.parsers.gprof import syntax
from ctview.parsers.gprof.syntax import (
    ROUNDING,
    Arc,
    FlatRow,
    GprofHeading,
    GprofReport,
    GraphEntry,
)
from ctview.parsers.input import Input
from ctview.parsers.profile_helpers import Warn
from ctview.parsers.text_helpers import open_angles, open_parentheses

_MAX_PIECES = 500
_BSD_PERCENT = re.compile(r"[0-9]+[.,][0-9] ")
_AFTER_SIGNATURE = re.compile(
    r"(?:const|volatile|&&?)(?:$|::| [\[(<&v])|\[clone\b|<cycle\b|[\[(][0-9]+[\])]$|\(\S+:[0-9]"
)
_SIGNATURE_END = re.compile(r"(?:[)\]]|(?:^|\) )const)$")
_IN_TEMPLATE = re.compile(r"::|[\w*&]>|^[(,]")
# Only templates are printed with a return type, so a second word goes on to a `<`.
_TEMPLATE = re.compile(r"(?:[\w*&]++ ){0,3}[^\s<]*+<(?!-)|\(anonymous\b")
_LEADING_WORD = re.compile(r"\b(?:operator|virtual|thunk|constructors|destructors|keyed|to)$")

_NO_ROWS = "the gprof report has no rows: it is cut short, or no code was compiled with -pg"
_NO_SEPARATOR = (
    "skipped the callers and callees listed just before this line: the line of dashes between two "
    "gprof entries is missing"
)


class _Line(NamedTuple):
    number: int
    text: str
    last: bool = False  # the input ends in it, with no newline
    wrapped: bool = False

    @property
    def cut(self) -> bool:
        text = self.text
        return self.last and not _is_whole(open_parentheses(text), open_angles(text), text)

    @property
    def lost_brackets(self) -> bool:
        return self.wrapped and open_angles(self.text) > 0


def _unwrapped(lines: Iterable[tuple[int, str]]) -> Iterator[_Line]:
    """Yields the non-blank lines of a gprof report, with spaces collapsed and wrapped rows joined.

    A rejoined C++ name may lack a closing `>`. That happens if a mail client wrapped the name just
    before the `>`: ctview's text cleaning mistakes a leading `>` for mail quoting and removes it.
    """
    numbers: list[int] = []
    pieces: list[str] = []
    ended = True
    for number, raw in lines:
        if not (text := " ".join(raw.split())):
            continue
        is_row = syntax.ROW_START.match(text) or syntax.UNTIMED_ARC_START.match(text)
        is_mark = text == syntax.SPONTANEOUS or syntax.SEPARATOR.match(text)
        if is_row or is_mark or len(pieces) == _MAX_PIECES:
            yield from _join_row(numbers, pieces, ended=True)
            numbers, pieces = [], []
        if is_row or pieces:
            numbers.append(number)
            pieces.append(text)
            ended = raw.endswith("\n")
        else:
            yield _Line(number, text)
    yield from _join_row(numbers, pieces, ended=ended)


def _join_row(numbers: list[int], pieces: list[str], *, ended: bool) -> Iterator[_Line]:
    """Rejoins a wrapped gprof row and yields it, then yields the remaining lines unchanged.

    `pieces` holds the row's first line and the lines below it. `numbers` holds their line numbers.
    `ended` is whether the last piece ends in a newline.
    """
    if not pieces:
        return
    used = 1
    if len(pieces) > 1:
        is_flat = syntax.FLAT_NUMBERS.match(pieces[0])
        has_index = not is_flat or _BSD_PERCENT.match(pieces[0])
        used = (has_index and _indexed_length(pieces)) or (_flat_length(pieces) if is_flat else 1)
    text = " ".join(pieces[:used])
    yield _Line(numbers[0], text, not ended, used > 1)
    for number, piece in zip(numbers[used:], pieces[used:], strict=True):
        yield _Line(number, piece)


def _flat_length(pieces: list[str]) -> int:
    length, depth, angles = 1, open_parentheses(pieces[0]), open_angles(pieces[0])
    whole = _is_whole(depth, angles, pieces[0]) and not syntax.FLAT_NUMBERS.fullmatch(pieces[0])
    for position, piece in enumerate(pieces[1:], 1):
        before = pieces[position - 1]
        if whole and not (_continues(before, piece) or (angles > 0 and _IN_TEMPLATE.search(piece))):
            break
        depth, angles = depth + open_parentheses(piece), angles + open_angles(piece)
        if whole := _is_whole(depth, angles, piece):
            length = position + 1
    return length


def _is_whole(depth: int, angles: int, end: str) -> bool:
    return depth <= 0 and (angles <= 0 or _SIGNATURE_END.search(end) is not None)


def _continues(before: str, piece: str) -> bool:
    if _AFTER_SIGNATURE.match(piece) or _LEADING_WORD.search(before):
        return True
    if _SIGNATURE_END.search(before):
        return False
    return bool(_TEMPLATE.match(piece) or (before[-1] in ">*&" and _IN_TEMPLATE.search(piece)))


def _indexed_length(pieces: list[str]) -> int:
    """Returns how many of the lines in `pieces` make up one wrapped gprof row.

    Call graph lines and BSD rows end in an index such as `[4]`, so this looks for a line that ends
    in an index. Returns 0 if there is none. A C++ name such as `f(double (&) [4])` can contain a
    false index. So an index outside parentheses is preferred.
    """
    first, depth = 0, 0
    for length, piece in enumerate(pieces, 1):
        depth += open_parentheses(piece)
        if syntax.INDEX.search(piece):
            if depth <= 0:
                return length
            first = first or length
    return first


def read_reports(source: Input, warn: Warn) -> list[GprofReport]:
    reader = _Reader(warn)
    for line in _unwrapped(source.lines()):
        reader.read(line)
    reader.finish()
    reports: list[GprofReport] = []
    earlier: set[FlatRow] = set()
    for report in reader.reports:
        if report.graph or report.flat_heading.seen:
            reports.append(report)
        elif report.flat and earlier > set(report.flat):
            warn(report.line, "these gprof rows quote an earlier report and are not counted again")
        elif _is_flat_profile(report.flat):
            reports.append(report)
        earlier.update(report.flat)
    if reader.heading.seen:
        if not reports:
            raise ParseError(source.name, _NO_ROWS, reader.heading.line)
        warn(reader.heading.line, "a gprof heading has no rows under it")
    return reports


def _is_flat_profile(rows: list[FlatRow]) -> bool:
    """Returns whether rows with no heading really are a gprof flat profile.

    Any line with three numbers and a word parses as a row, so more evidence is needed. Either some
    row has a call count, or some row's cumulative time is the previous row's plus its own self
    time.
    """
    return any(row.calls for row in rows) or any(
        abs(before.cumulative + row.own - row.cumulative) < 3 * ROUNDING
        for before, row in pairwise(rows)
    )


class _Reader:
    def __init__(self, warn: Warn) -> None:
        self.reports = [GprofReport()]
        self.heading = GprofHeading()  # of the table that comes next
        self._warn = warn
        self._number = 0
        self._table: str | None = None  # the kind of the latest row
        self._in_rows = False  # no prose has come since that row
        self._has_top_row = False
        self._indices: set[int | None] = set()
        self._entry: GraphEntry | None = None  # whose callees are being read
        self._callers: list[Arc] = []
        self._spontaneous = self._lost_brackets = False

    def read(self, line: _Line) -> None:
        self._number, text = line.number, line.text
        if line.lost_brackets and not self._lost_brackets:
            self._lost_brackets = True
            self._warn(
                line.number,
                "some wrapped names have lost a `>` that was taken for mail quoting, so C++ "
                "template names may be incomplete",
            )
        if line.cut:
            self._other(text)
        elif row := syntax.flat_row(text):
            self._add_flat(row, line.last)
        elif entry := syntax.primary_line(text):
            self._add_entry(entry)
        elif arc := syntax.arc_line(text):
            (self._entry.callees if self._entry else self._callers).append(arc)
        elif syntax.SEPARATOR.match(text) or text == syntax.SPONTANEOUS:
            self._drop_callers()
            self._entry, self._spontaneous = None, text == syntax.SPONTANEOUS
        elif syntax.read_heading(text, self.heading):
            self.heading.line = line.number
            self._entry, self._in_rows = None, False
        elif text == "Index by function name":
            self._start_report()
        else:
            self._other(text)

    def finish(self) -> None:
        self._drop_callers()
        if self._entry:
            self._warn(self._number, "the gprof call graph is cut short inside an entry")

    def _other(self, text: str) -> None:
        if syntax.ROW_START.match(text) and (self._in_rows or self.heading.seen):
            self._warn(self._number, "skipped a gprof row that is cut short or damaged")
        elif any(map(str.isalpha, text)) and not syntax.UNTIMED_ARC_START.match(text):
            self._in_rows = False

    def _drop_callers(self) -> None:
        if self._table == "graph" and any(arc.own is not None for arc in self._callers):
            self._warn(
                self._number,
                "skipped gprof callers whose function is missing: a call graph entry lists callers "
                "but lacks the line that names the called function",
            )
        self._callers = []

    def _start_report(self) -> None:
        self._drop_callers()
        self.reports.append(GprofReport())
        self._table = self._entry = None
        self._in_rows = self._has_top_row = False
        self._indices = set()

    def _take_heading(self) -> GprofHeading:
        heading, self.heading = self.heading, GprofHeading()
        heading.line = self._number
        return heading

    def _add_flat(self, row: FlatRow, last: bool) -> None:
        is_top = row.own == row.cumulative > 0
        if self._table != "flat" or self.heading.seen or (is_top and self._has_top_row):
            if self.reports[-1].flat or self.heading.opens_report:
                self._start_report()
            self.reports[-1].flat_heading = self._take_heading()
        rows = self.reports[-1].flat
        self._table, self._entry, self._in_rows = "flat", None, True
        self._has_top_row |= is_top
        has_indices = rows[-1].symbol.index is not None if rows else self.reports[-1].graph
        if last and has_indices and row.symbol.index is None:
            self._warn(self._number, "skipped a gprof row that has lost the end of its name")
        else:
            rows.append(row)

    def _add_entry(self, entry: GraphEntry) -> None:
        callers, self._callers = self._callers, []
        if self._entry and self._entry.callees:
            self._warn(self._number, _NO_SEPARATOR)
            self._entry.callees.clear()
        if self._table != "graph" or self.heading.seen or entry.symbol.index in self._indices:
            if self.reports[-1].graph or self.heading.opens_report:
                self._start_report()
            self.reports[-1].graph_heading = self._take_heading()
        entry.callers, entry.spontaneous, self._spontaneous = callers, self._spontaneous, False
        self.reports[-1].graph.append(entry)
        self._indices.add(entry.symbol.index)
        self._table, self._entry, self._in_rows = "graph", entry, True
