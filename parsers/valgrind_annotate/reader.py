"""Reads the totals, the list of functions and the annotated sources of each report in a text."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from ctview.model.errors import ParseError
from ctview.parsers.input import Input

Costs = dict[str, int]  # by event

_COUNT = r"-?[0-9]{1,20}+(?>[,.'][0-9]{3}){0,6}+|\."
_SHARE = r"(?> ++\((?>[-0-9.,% ]{1,30}%|n/a(?:, *+n/a)?)\))?+"
_EVENTS = r"(?>[A-Za-z]\w{0,60}+(?: ++|$)){1,200}"
_EVENT_HEADING = re.compile(_EVENTS)
_TABLE_HEADING = re.compile(rf"({_EVENTS})(file:function|function:file)")
_SETTING = re.compile(r"(Command|Profiled target|Events shown): ++(.+)")
_SOURCE_HEADING = re.compile(
    r"-- (?:(?:Auto|User)-annotated source|Annotated source file): (?:.* \+ )?(.+)"
)
_LINE_MARK = re.compile(r"-- line ([0-9]{1,9}) -++")
_CALL = re.compile(r"(=>|<|>) ++(.+) \(([0-9,]{1,26})x\)(?: \[.*\])?")
_INCLUSIVE_COMMAND = re.compile(r"(?:.{0,200}[$%#] )?callgrind_annotate .*--inclusive=yes")
_PROCESS = re.compile(r" \(PID [0-9]++[^()]*+\)$")
_NO_SOURCE_LINE = ("<unknown (line 0)>", "<counts for unidentified lines", "<bogus line ")
_UNNAMED_EVENT = "events"


class Place(NamedTuple):
    """A function in one of the files that its code comes from."""

    file: str
    function: str  # with any `'2` for deeper recursion


class FunctionRow(NamedTuple):
    place: Place
    costs: Costs
    object: str = ""


class SourceLine(NamedTuple):
    file: str
    number: int
    costs: Costs


@dataclass
class Report:
    command: str | None = None
    total: Costs = field(default_factory=dict)
    is_said_inclusive: bool = False  # by the command line above it
    is_total_a_sum: bool = False  # the profile had none, so the tool added up the rows
    by_file: list[FunctionRow] = field(default_factory=list)
    # Valgrind 3.21 and later: each function's whole cost, and the files that it is mostly in.
    by_function: list[tuple[str, Costs, list[str]]] = field(default_factory=list)
    calls: dict[tuple[Place, Place], tuple[int, Costs]] = field(default_factory=dict)
    lines: list[SourceLine] = field(default_factory=list)
    shortened_sources: dict[str, None] = field(default_factory=dict)
    whole_sources: list[str] = field(default_factory=list)  # no costly line of them is missing


def read_reports(source: Input) -> list[Report]:
    reader = _Reader(source.name)
    for number, line in source.lines():
        text = line.expandtabs().strip()
        if text.strip("-") and not text.startswith("@"):  # not a rule, nor a warning
            reader.read(text, number)
    reader.end_excerpt()
    return [r for r in reader.reports if r.total or r.by_file or r.by_function or r.lines]


@cache
def _row_pattern(columns: int) -> re.Pattern[str]:
    return re.compile(r"([<>] *+)?" + rf"({_COUNT}){_SHARE}(?: ++|$)" * columns + "(.*)")


def _count(text: str) -> int:
    return int(re.sub(r"[,.']", "", text) or 0)


def _place(text: str) -> Place:
    file, colon, function = text.partition(":")
    return Place(file, function) if colon and function[:1] != ":" else Place("???", text)


class _Reader:
    def __init__(self, input_name: str) -> None:
        self.reports = [Report()]
        self._input_name = input_name
        self._command: str | None = None
        self._is_said_inclusive = False
        self._events: list[str] = []
        self._last_heading: list[str] = []  # the line before, if it could name events
        self._read_row: Callable[[str, Costs, str], None] | None = None
        self._file = ""  # of a listing, or of a group of rows
        self._callers: list[tuple[Place, int, Costs]] = []
        self._excerpt: list[SourceLine] = []  # the lines of a listing since the last mark
        self._next_line: int | None = None
        self._has_gap = False  # in the listing of this file

    def read(self, text: str, number: int) -> None:
        heading, self._last_heading = self._last_heading, []
        if text.removesuffix(" (calculated)").endswith(" PROGRAM TOTALS"):
            self._read_total(text, heading, number)
        elif self._read_row and (row := self._row(text, number)):
            self._read_row(*row)
        elif mark := _LINE_MARK.fullmatch(text):
            self._read_line_mark(int(mark[1]))
        elif table := _TABLE_HEADING.fullmatch(text):
            self._start_table(_event_names(table[1]), is_by_file=table[2] == "file:function")
        elif source := _SOURCE_HEADING.fullmatch(text):
            self._end_listing()
            self._start(self._read_source_line)
            self._file, self._next_line = source[1], 1
        elif setting := _SETTING.fullmatch(text):
            self._start(None)
            if setting[1] == "Events shown":
                self._events = _event_names(setting[2])
            else:
                self._command = _PROCESS.sub("", " ".join(setting[2].split()))
        elif "callgrind_annotate " in text:
            self._start(None)
            self._is_said_inclusive = bool(_INCLUSIVE_COMMAND.match(text))
        elif text.startswith(("-- ", "The following files chosen")):
            self._end_listing()
            self._start(None)
        elif _EVENT_HEADING.fullmatch(text) and _event_names(text) == self._events:
            self._last_heading = self._events
            if self._excerpt:
                self.end_excerpt()
        elif _EVENT_HEADING.fullmatch(text) and not self._excerpt:
            self._last_heading = _event_names(text)
            if self._next_line == 1 and not self._events:
                self._events = self._last_heading
        elif self._read_row == self._read_source_line:  # prose, or dots where lines were left out
            self._has_gap = True
            self.end_excerpt()

    def _row(self, text: str, number: int) -> tuple[str, Costs, str] | None:
        """Returns a row's mark, its costs and its label."""
        found = _row_pattern(len(self._events)).fullmatch(text) if self._events else None
        if not found:
            return None
        mark, *cells, label = found.groups()
        if any(cell.startswith("-") for cell in cells):
            cause = "it shows the difference of two profiles; give both to ctview diff"
            raise ParseError(self._input_name, cause, number)
        return mark or "", dict(zip(self._events, map(_count, cells), strict=True)), label

    def _start(self, read_row: Callable[[str, Costs, str], None] | None) -> None:
        self.end_excerpt()
        self._read_row, self._file, self._has_gap = read_row, "", False
        self._callers = []

    def _end_listing(self) -> None:
        """Notes that the tool's next part follows, so the listing was not cut short."""
        report = self.reports[-1]
        if self._read_row == self._read_source_line and not self._has_gap:
            report.whole_sources.append(self._file)

    def _new_report(self) -> Report:
        self.reports.append(Report())
        return self.reports[-1]

    def _read_total(self, text: str, heading: list[str], number: int) -> None:
        self._start(None)
        for events in (heading, self._events, [_UNNAMED_EVENT]):
            self._events = events
            row = self._row(text, number)
            if row and row[2].startswith("PROGRAM TOTALS"):
                report = self._new_report()
                report.total, report.command, self._command = row[1], self._command, None
                report.is_said_inclusive, self._is_said_inclusive = self._is_said_inclusive, False
                report.is_total_a_sum = text.endswith("(calculated)")
                self._read_row = self._read_row_without_heading
                return
        self._events = []

    def _start_table(self, events: list[str], *, is_by_file: bool) -> None:
        self._start(self._read_file_row if is_by_file else self._read_function_row)
        report = self.reports[-1]
        if report.by_function or (is_by_file and report.by_file):
            self._new_report()
        elif list(report.total) == [_UNNAMED_EVENT] and len(events) == 1:
            report.total = {events[0]: report.total[_UNNAMED_EVENT]}
        self._events = events

    def _read_row_without_heading(self, mark: str, costs: Costs, label: str) -> None:
        if ":" in label:
            self._read_file_row(mark, costs, label)

    def _read_file_row(self, mark: str, costs: Costs, label: str) -> None:
        """Reads a row of `file:function`, in either layout."""
        report = self.reports[-1]
        if call := _CALL.fullmatch(label):
            other, count = _place(call[2]), _count(call[3])
            if call[1] == "<":
                self._callers.append((other, count, costs))
            elif report.by_file:
                report.calls[report.by_file[-1].place, other] = count, costs
        elif mark and label.endswith(":"):
            self._file = label[:-1]
        elif self._file and not mark:
            report.by_file.append(FunctionRow(Place(self._file, label), costs))
        elif ":" in label:
            name, library = label.removeprefix("*").lstrip(), ""
            before, bracket, inside = name.rpartition(" [")
            if bracket and name.endswith("]") and not inside.startswith(("clone ", "abi:", "]")):
                name, library = before, inside[:-1]
            report.by_file.append(FunctionRow(_place(name), costs, library))
            for caller, count, call_costs in self._callers:
                report.calls[caller, _place(name)] = count, call_costs
            self._callers = []

    def _read_function_row(self, mark: str, costs: Costs, label: str) -> None:
        """Reads a row of `function:file`. Its mark is lost, as it looks like mail quoting."""
        functions = self.reports[-1].by_function
        function, colon, file = label.rpartition(":")
        if colon:
            functions.append((function, costs, [file] if file else []))
        elif functions:
            functions[-1][2].append(label)

    def _read_source_line(self, mark: str, costs: Costs, label: str) -> None:
        call = _CALL.fullmatch(label)
        if call and call[1] == "=>":
            return
        if label.removeprefix("percentage of ") == "events annotated":
            self._end_listing()
            self._start(None)
        elif self._next_line is not None and not label.startswith(_NO_SOURCE_LINE):
            self._excerpt.append(SourceLine(self._file, self._next_line, costs))
            self._next_line += 1

    def _read_line_mark(self, number: int) -> None:
        """Reads the number of an excerpt's first line, or that of its last, which is a check."""
        if not self._excerpt:
            self._next_line = number
            return
        if self._excerpt[-1].number != number:
            self.reports[-1].shortened_sources[self._file] = None
            self._excerpt, self._has_gap = [], True
        self.end_excerpt()

    def end_excerpt(self) -> None:
        self.reports[-1].lines += [line for line in self._excerpt if any(line.costs.values())]
        self._excerpt, self._next_line = [], None


def _event_names(text: str) -> list[str]:
    return list(dict.fromkeys(word.rstrip("_") for word in text.split()))[:200]
