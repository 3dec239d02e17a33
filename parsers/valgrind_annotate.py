"""Parses the output of Valgrind's callgrind_annotate and cg_annotate.

Functions and lines get the same names as when the raw Callgrind file is read.
"""

from __future__ import annotations

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from ctview.model.builder import ProfileBuilder
from ctview.model.display import share
from ctview.model.errors import ParseError
from ctview.model.facts import ANNOTATED, PARTIAL_ROWS, PARTIAL_VIEWS
from ctview.model.profile import NOTE, Profile
from ctview.parsers.callgrind import main_event, split_level
from ctview.parsers.cmake_names import is_source
from ctview.parsers.input import Input
from ctview.parsers.profile_helpers import line_entry
from ctview.source.demangle import demangle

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

_UNKNOWN = "???"
_START_UP = ("(below main)", "_start", "__libc_start_main")  # they do next to nothing themselves
_MOST_UNLISTED_PARTS = 20  # files inlined into one function that cost too little to be listed
_MAY_LACK_CALLS = (
    "The report lists this function under two paths, so its total cost may omit the calls made to "
    "it from its own source file. Run callgrind_annotate outside the source folder, or open the "
    "raw callgrind.out file."
)


class FileFunction(NamedTuple):
    """A function, and one of the files that its code comes from, as Valgrind's `file:function`."""

    file: str
    function: str  # with any `'2` for deeper recursion


class FunctionRow(NamedTuple):
    place: FileFunction
    costs: Costs
    object: str = ""


class SourceLine(NamedTuple):
    file: str
    number: int
    costs: Costs


@dataclass
class AnnotateReport:
    command: str | None = None
    total: Costs = field(default_factory=dict)
    is_said_inclusive: bool = False  # by the command line above it
    is_total_a_sum: bool = False  # the profile had none, so the tool added up the rows
    by_file: list[FunctionRow] = field(default_factory=list)
    # Valgrind 3.21 and later: each function's whole cost, and the files that it is mostly in.
    by_function: list[tuple[str, Costs, list[str]]] = field(default_factory=list)
    calls: dict[tuple[FileFunction, FileFunction], tuple[int, Costs]] = field(default_factory=dict)
    lines: list[SourceLine] = field(default_factory=list)
    shortened_sources: dict[str, None] = field(default_factory=dict)
    whole_sources: list[str] = field(default_factory=list)  # no costly line of them is missing


def read_reports(source: Input) -> list[AnnotateReport]:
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


def _place(text: str) -> FileFunction:
    file, colon, function = text.partition(":")
    is_qualified = colon and function[:1] != ":"
    return FileFunction(file, function) if is_qualified else FileFunction("???", text)


class _Reader:
    def __init__(self, input_name: str) -> None:
        self.reports = [AnnotateReport()]
        self._input_name = input_name
        self._command: str | None = None
        self._is_said_inclusive = False
        self._events: list[str] = []
        self._last_heading: list[str] = []  # the line before, if it could name events
        self._read_row: Callable[[str, Costs, str], None] | None = None
        self._file = ""  # of a listing, or of a group of rows
        self._callers: list[tuple[FileFunction, int, Costs]] = []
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
        """Parses a row of callgrind_annotate or cg_annotate into (mark, costs by event, label).

        The mark is a leading `<` or `>`, or "". Returns None if the text is not a row.
        """
        match = _row_pattern(len(self._events)).fullmatch(text) if self._events else None
        if not match:
            return None
        mark, *cells, label = match.groups()
        if any(cell.startswith("-") for cell in cells):
            cause = (
                "this report is the difference of two profiles; give the two original profiles to "
                "ctview diff"
            )
            raise ParseError(self._input_name, cause, number)
        return mark or "", dict(zip(self._events, map(_count, cells), strict=True)), label

    def _start(self, read_row: Callable[[str, Costs, str], None] | None) -> None:
        self.end_excerpt()
        self._read_row, self._file, self._has_gap = read_row, "", False
        self._callers = []

    def _end_listing(self) -> None:
        """Finishes reading one annotated source file of a Valgrind report.

        If the report skipped none of the file's lines, the file is added to `whole_sources`.
        """
        report = self.reports[-1]
        if self._read_row == self._read_source_line and not self._has_gap:
            report.whole_sources.append(self._file)

    def _new_report(self) -> AnnotateReport:
        self.reports.append(AnnotateReport())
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
        """Reads a row of the `file:function` table, in either of Valgrind's two layouts."""
        report = self.reports[-1]
        if call := _CALL.fullmatch(label):
            function, count = _place(call[2]), _count(call[3])
            if call[1] == "<":
                self._callers.append((function, count, costs))
            elif report.by_file:
                report.calls[report.by_file[-1].place, function] = count, costs
        elif mark and label.endswith(":"):
            self._file = label[:-1]
        elif self._file and not mark:
            report.by_file.append(FunctionRow(FileFunction(self._file, label), costs))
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
        """Reads a row of cg_annotate's `function:file` table.

        The `>` that starts such a row is already gone: ctview's text cleaning takes it for mail
        quoting.
        """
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
        """Handles a `-- line N --` mark in Valgrind's annotated source.

        Before an excerpt of source, N is the excerpt's first line number. After an excerpt, N must
        be its last line number. Otherwise lines are missing, and the excerpt is discarded.
        """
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


def parse(source: Input) -> Profile:
    if not (reports := read_reports(source)):
        return Profile()
    report = source.one_of(reports)
    builder = ProfileBuilder("valgrind-annotate")
    is_inclusive = not report.by_function and _is_inclusive(report)
    total = {} if is_inclusive and report.is_total_a_sum else report.total
    unit = builder.add_unit(report.command, total)
    if not total:
        builder.warn(f"{NOTE}the report has no PROGRAM TOTALS, so there are no percentages.")
    functions = _Functions(builder, unit, report)
    if report.by_function:
        functions.add_whole_costs()
    elif is_inclusive:
        functions.add_totals()
        builder.warn(f"{NOTE}this report used --inclusive=yes, so functions have no self cost.")
    else:
        functions.add_self_costs()
    functions.add_calls()
    _add_lines(builder, unit, report)
    builder.unit(unit).facts[ANNOTATED] = "\n".join(report.whole_sources)
    for file in report.shortened_sources:
        builder.warn(f"{source.name}: skipped an excerpt of {file} from which lines are missing")

    listed = _summed(costs for _, costs, _ in report.by_function) or _summed(
        row.costs for row in report.by_file
    )
    has_all = not is_inclusive and listed == total
    builder.unit(unit).facts[PARTIAL_VIEWS] = "lines" if has_all else "functions lines"
    if report.by_file and not (has_all or is_inclusive or report.by_function):
        builder.unit(unit).facts[PARTIAL_ROWS] = "functions"
        event = next(iter(total), "")
        if total.get(event):
            rest = max(0, total[event] - listed.get(event, 0))
            builder.warn(
                f"{NOTE}the report leaves out {share(rest, total[event])} of {event}, which may "
                "include code that was inlined into the listed functions."
            )
    profile = builder.build()
    profile.first_metric = main_event(profile.metrics)
    return profile


def _summed(rows: Iterable[Costs]) -> Costs:
    sums: Counter[str] = Counter()
    for costs in rows:
        sums.update(costs)
    return dict(sums)


def _is_inclusive(report: AnnotateReport) -> bool:
    """Returns whether the costs include callees, as with `callgrind_annotate --inclusive=yes`.

    The report does not say so itself, so this is inferred from the command line or the numbers.
    """
    if not report.by_file:
        return False
    if report.is_said_inclusive:
        return True
    event = next(iter(report.by_file[0].costs))
    costs = [row.costs.get(event, 0) for row in report.by_file]
    if event in report.total and sum(costs) > 1.01 * report.total[event]:
        return True
    return any(
        row.place.function.startswith(_START_UP) and 2 * cost > max(costs)
        for row, cost in zip(report.by_file, costs, strict=True)
    )


def _short_path(path: str, known: set[str]) -> str | None:
    """Returns the longest suffix of `path` that is in `known`, or None.

    For example, `/home/me/src/a.c` matches `src/a.c`. One file can appear in both forms, because
    callgrind_annotate removes its working directory from most paths but not from all.
    """
    while path and path not in known:
        path = path.partition("/")[2]
    return path or None


class _Functions:
    """Adds one profile row for each function of a callgrind_annotate report.

    The report itself lists a function once for each file from which code was inlined into it.
    """

    def __init__(self, builder: ProfileBuilder, unit: int, report: AnnotateReport) -> None:
        self._builder, self._unit, self._report = builder, unit, report
        rows: defaultdict[str, list[FunctionRow]] = defaultdict(list)
        for row in report.by_file:
            rows[split_level(row.place.function)[0]].append(row)
        self._defining_files = {name: _defining_files(parts) for name, parts in rows.items()}

    def _entry(self, place: FileFunction) -> int:
        name, file = split_level(place.function)[0], place.file
        sources = self._defining_files.get(name, set())
        if len(sources) == 1 and name != _UNKNOWN:
            (file,) = sources
        else:
            file = _short_path(file, sources) or file
        return self._builder.entry(
            "functions",
            "(unknown code)" if name == _UNKNOWN else demangle(name),
            file=None if file == _UNKNOWN else file,
        )

    def _rows_by_entry(self) -> dict[int, list[FunctionRow]]:
        rows: defaultdict[int, list[FunctionRow]] = defaultdict(list)
        for row in self._report.by_file:
            entry = self._entry(row.place)
            rows[entry].append(row)
            if row.object not in ("", _UNKNOWN):
                self._builder.note(entry, f"In {posixpath.basename(row.object)}.")
        return rows

    def add_whole_costs(self) -> None:
        self._defining_files = {}
        for function, costs, files in self._report.by_function:
            file = next(filter(is_source, files), files[0] if files else _UNKNOWN)
            self._builder.add(self._entry(FileFunction(file, function)), self._unit, own=costs)

    def add_self_costs(self) -> None:
        for entry, rows in self._rows_by_entry().items():
            self._builder.add(entry, self._unit, own=_summed(row.costs for row in rows))

    def add_totals(self) -> None:
        """Adds each function's inclusive cost from a `callgrind_annotate --inclusive=yes` report.

        The report has a row for the function's own source file. It has another row for each file
        that inlined code came from. The row of the function's own file already includes the other
        rows, so they are not simply summed.
        """
        event = next(iter(self._report.by_file[0].costs))
        smallest = min(row.costs.get(event, 0) for row in self._report.by_file)
        for entry, rows in self._rows_by_entry().items():
            rows = [row for row in rows if not split_level(row.place.function)[1]]
            if not rows:
                continue
            largest = max(rows, key=lambda row: row.costs.get(event, 0))
            total = largest.costs
            if twins := _rows_of_one_file(rows, self._builder.entries.file[entry] or _UNKNOWN):
                # The row under the full path has the calls from other files. The other row has
                # those from its own file or, if there are none, is one of the function's parts.
                short, full = twins
                parts = sum(row.costs.get(event, 0) for row in rows if row is not full)
                missing = full.costs.get(event, 0) - parts
                if missing < 0 or missing > _MOST_UNLISTED_PARTS * smallest:
                    total = _summed([short.costs, full.costs])
                elif missing:
                    self._builder.note(entry, _MAY_LACK_CALLS)
            self._builder.add(entry, self._unit, total=total)

    def add_calls(self) -> None:
        calls: defaultdict[tuple[int, int], list[tuple[int, Costs | None]]] = defaultdict(list)
        for (caller, callee), (count, costs) in self._report.calls.items():
            pair = self._entry(caller), self._entry(callee)
            may_nest = pair[0] == pair[1] or split_level(callee.function)[1]
            calls[pair].append((count, None if may_nest else costs))
        for pair, parts in calls.items():
            total = _summed(costs for _, costs in parts if costs)
            self._builder.link(*pair, total=total, count=sum(count for count, _ in parts))


def _defining_files(rows: list[FunctionRow]) -> set[str]:
    """Returns the source files that define a function, given its rows in a Valgrind report.

    Several files are returned if different functions share the name. Files that only supplied
    inlined code are excluded. A file counts as defining if its row also names the executable or
    library. If no row names one, the files with a source suffix such as `.cpp` are used.
    """
    files = [row.place.file for row in rows]
    sources = [row.place.file for row in rows if row.object] or list(filter(is_source, files))
    distinct: set[str] = set()
    for file in sorted(set(sources or files[:1]), key=lambda file: (len(file), file)):
        if not _short_path(file, distinct):
            distinct.add(file)
    return distinct


def _rows_of_one_file(rows: list[FunctionRow], file: str) -> list[FunctionRow]:
    """Returns a function's two rows if callgrind_annotate lists it twice for the same `file`.

    The row with the relative path comes first, then the row with the full path. Returns [] if there
    is no such pair.
    """
    twins = [row for row in rows if _short_path(row.place.file, {file})]
    twins.sort(key=lambda row: len(row.place.file))
    return twins if len(twins) == 2 and twins[0].place.file != twins[1].place.file else []


def _add_lines(builder: ProfileBuilder, unit: int, report: AnnotateReport) -> None:
    """Adds the self cost of each annotated source line.

    Lines get no inclusive cost, because callgrind_annotate omits some of a line's calls.
    """
    for line in report.lines:
        if 0 < line.number < 1 << 31:
            builder.add(line_entry(builder, line.file, line.number), unit, own=line.costs)
