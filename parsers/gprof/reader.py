"""Finds gprof's tables in a text, and says which of them make one report."""

from itertools import pairwise

from ctview.model.errors import ParseError
from ctview.parsers.gprof import syntax
from ctview.parsers.gprof.records import ROUNDING, Arc, FlatRow, GraphEntry, Heading, Report, Warn
from ctview.parsers.gprof.unwrap import Line, unwrapped
from ctview.parsers.input import Input

_NO_ROWS = "the gprof report has no rows: it is cut short, or no code was compiled with -pg"


def read_reports(source: Input, warn: Warn) -> list[Report]:
    reader = _Reader(warn)
    for line in unwrapped(source.lines()):
        reader.read(line)
    reader.finish()
    reports: list[Report] = []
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
    """Says whether rows with no heading are more than three numbers and a word."""
    return any(row.calls for row in rows) or any(
        abs(before.cumulative + row.own - row.cumulative) < 3 * ROUNDING
        for before, row in pairwise(rows)
    )


class _Reader:
    def __init__(self, warn: Warn) -> None:
        self.reports = [Report()]
        self.heading = Heading()  # of the table that comes next
        self._warn = warn
        self._number = 0
        self._table: str | None = None  # the kind of the latest row
        self._in_rows = False  # no prose has come since that row
        self._has_top_row = False
        self._indices: set[int | None] = set()
        self._entry: GraphEntry | None = None  # whose callees are being read
        self._callers: list[Arc] = []
        self._spontaneous = self._lost_brackets = False

    def read(self, line: Line) -> None:
        self._number, text = line.number, line.text
        if line.lost_brackets and not self._lost_brackets:
            self._lost_brackets = True
            self._warn(line.number, "wrapped names have lost a `>` that looked like mail quoting")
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
            self._warn(self._number, "skipped gprof callers whose function is missing")
        self._callers = []

    def _start_report(self) -> None:
        self._drop_callers()
        self.reports.append(Report())
        self._table = self._entry = None
        self._in_rows = self._has_top_row = False
        self._indices = set()

    def _take_heading(self) -> Heading:
        heading, self.heading = self.heading, Heading()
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
            self._warn(self._number, "no dashes part these gprof entries: skipped the calls above")
            self._entry.callees.clear()
        if self._table != "graph" or self.heading.seen or entry.symbol.index in self._indices:
            if self.reports[-1].graph or self.heading.opens_report:
                self._start_report()
            self.reports[-1].graph_heading = self._take_heading()
        entry.callers, entry.spontaneous, self._spontaneous = callers, self._spontaneous, False
        self.reports[-1].graph.append(entry)
        self._indices.add(entry.symbol.index)
        self._table, self._entry, self._in_rows = "graph", entry, True
