"""Reads an MSVC log, and works out which compilation printed each report.

A compilation prints, in this order: the source's name, the three sections of /d1reportTime, the
front end's time, the summary of /d2cgsummary, and the back end's time. Any of them may be absent.
"""

from __future__ import annotations

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from math import inf
from typing import NamedTuple

from ctview.parsers.cmake_names import is_source, split_at_target
from ctview.parsers.input import Input
from ctview.parsers.text_helpers import decimal
from ctview.parsers.tidy import without_colours

_SECONDS = r"([0-9]{1,9}[.,][0-9]{1,9})"
_PROJECT = re.compile(r"(?:^[-+#]?|\s)([0-9]{1,4})(?::[0-9]{1,4})?>")
_TIME = re.compile(
    rf"\bc(1|1xx|2)\.dll\)={_SECONDS}s(?:\s*+<[-0-9 ]++>\s*+\w*+\s*+\[(.+)\])?", re.IGNORECASE
)
_ROW_TIME = re.compile(rf"{_SECONDS}(s| sec)(?:, [0-9]++ instrs)?")
_STATUS = re.compile(r"\[ *+[0-9]++(?:/[0-9]++[^\]]{0,30}|%)\] (.*)")  # of ninja or CMake
_BARE_NAME = re.compile(r"[\w+.-]++(?: [\w+.-]++)?")
_END_OF_COMMAND = re.compile(
    r"Compiling\.\.\.|Generating code|Finished generating code|\S.*\.vcxproj -> .*|-{6} .* -{6}"
)
_VIEWS = {
    "Include Headers:": "headers",
    "Class Definitions:": "classes",
    "Function Definitions:": "functions",
}
_FIRST_HEADINGS = ("Include Headers:", "Code Generation Summary")
_LABEL = re.compile(r"\S{1,80}:(?=\s)")
_SUMMARY_TIMES = (
    "Elapsed Time",
    "Total Compilation Time",
    "Average time per function",
    "Serialized Initializer Time",
)
ROUNDING = 0.002  # seconds; /Bt and /d2cgsummary print milliseconds
_MOST_PENDING = 256  # reports that await their /Bt line; no machine runs more compilers at once


class Stage(IntEnum):
    """How far an MSVC compilation has got in printing its output. Members are in printing order."""

    NAME = 0
    SECTIONS = 1
    FRONT_END = 2
    SUMMARY = 3
    BACK_END = 4


@dataclass(eq=False)
class Compilation:
    source: str | None = None
    stage: Stage = Stage.NAME
    front_end: float | None = None  # seconds
    back_end: float | None = None

    @property
    def has_times(self) -> bool:
        return self.front_end is not None or self.back_end is not None


class TimedRow(NamedTuple):
    indent: int
    name: str
    seconds: float


@dataclass
class Section:
    """One list that MSVC's /d1reportTime prints: of headers, classes or functions."""

    view: str
    indent: int  # of its line `Count:`, or else of its heading
    count: int | None = None
    total: float | None = None
    rows: list[TimedRow] = field(default_factory=list)
    top: list[TimedRow] | None = None  # the "top-level only" list, which repeats the costliest rows
    is_torn: bool = False  # its lines are mixed with those of another compile


@dataclass(eq=False)
class MsvcReport:
    """The /d1reportTime sections, or the /d2cgsummary summary, of one MSVC compilation."""

    owner: Compilation
    sections: list[Section] = field(default_factory=list)
    functions: list[TimedRow] = field(default_factory=list)
    elapsed: float | None = None  # of code generation
    is_summary: bool = False
    is_parallel: bool = False  # other compiles were printing at the time
    is_timed: bool = False  # a line of /Bt has been matched with it
    is_ambiguous: bool = False  # the log does not show who printed it, so `owner` is unreliable

    @property
    def least_time(self) -> float:
        """Returns a lower bound, in seconds, on the time of the MSVC stage that this report covers.

        The stage is the front end for /d1reportTime, and the back end for /d2cgsummary.
        """
        totals = [section.total or 0.0 for section in self.sections if not section.is_torn]
        return max([self.elapsed or 0.0, *totals])


@dataclass
class MsvcLog:
    compilations: list[Compilation] = field(default_factory=list)
    reports: list[MsvcReport] = field(default_factory=list)
    has_build_tool: bool = False


def read_log(source: Input) -> MsvcLog:
    log = MsvcLog()
    projects: defaultdict[str, _Project] = defaultdict(lambda: _Project(log))
    label = ""  # the prefix that a build tool such as Unreal's adds; learned from a heading
    for project, line in _lines_by_project(source):
        if line.endswith(_FIRST_HEADINGS) and (match := _LABEL.match(line)):
            label = match[0]
        projects[project].read(line.removeprefix(label))
    log.has_build_tool |= any(projects)
    if any(compilation.has_times for compilation in log.compilations):
        for report in log.reports:
            if report.is_parallel and not report.is_timed:  # its time is in some other /Bt line
                report.is_ambiguous = True
    return log


def _lines_by_project(source: Input) -> Iterator[tuple[str, str]]:
    """Yields (MSBuild project number, line) for each line of an MSVC log.

    The number comes from a prefix such as `1>`, and is "" if there is none. `Input` may have
    stripped that prefix, so the raw text is read too. MSBuild's console logger prints the number
    only where the project changes.
    """
    project = ""
    for (_, block), (_, raw) in zip(source.blocks(), source.encoded_blocks(), strict=False):
        raw_lines = without_colours(raw.decode(errors="replace")).split("\n")
        for line, raw_line in zip(block.split("\n"), raw_lines, strict=False):
            line = line.rstrip()
            if len(raw_line.rstrip()) > len(line):
                start = raw_line.rfind(line.lstrip()[:40]) if line else len(raw_line)
                if prefix := _PROJECT.search(raw_line, 0, max(start, 0)):
                    project = prefix[1]
            if line.lstrip()[:1].isdigit() and (prefix := _PROJECT.match(line.lstrip())):
                project, line = prefix[1], line.lstrip()[prefix.end() :]
            if line:
                yield project, line


def _source_in_status(status: str) -> str | None:
    """Returns the source file that a status line of ninja or CMake names, or None.

    The line may name the object file, or show the whole command.
    """
    for word in reversed(status.replace('"', " ").split()):
        if is_source(word):
            return word
        stem = word.removesuffix(".obj")
        if stem != word and not word.startswith(("/F", "-F")):
            parts = split_at_target(stem)
            if parts:
                return "/".join(filter(None, parts))
            return stem if is_source(stem) else word
    return None


class _Project:
    """Parses the compiler output of one MSBuild project, or a whole log if it has no projects."""

    def __init__(self, log: MsvcLog) -> None:
        self._log = log
        self._without_back_end: defaultdict[str, list[Compilation]] = defaultdict(list)
        self._start_command()

    def _start_command(self) -> None:
        self._current: Compilation | None = None
        self._is_parallel = False  # as under /MP, where the order of lines says little
        self._is_named_by_status = False
        self._pending: list[MsvcReport] = []  # these wait for their line of /Bt
        self._front_report: MsvcReport | None = None
        self._summary: MsvcReport | None = None
        self._section: Section | None = None
        self._overlapping: list[Section] = []  # all that began since no section was open
        self._open_sections = 0

    def read(self, line: str) -> None:
        text = line.lstrip()
        indent = len(line[: len(line) - len(text)].expandtabs())
        name, _, value = text.rpartition(": ")
        if name and (time := _ROW_TIME.fullmatch(value.lstrip())):
            row = TimedRow(indent, sys.intern(name), decimal(time[1]))
            if time[2] == "s":
                self._read_section_row(row)
            else:
                self._read_summary_row(row)
        elif "time(" in text and (time := _TIME.search(text)):
            if time[1] == "2":
                self._read_back_end(decimal(time[2]), time[3])
            else:
                self._read_front_end(decimal(time[2]), time[3])
        elif text in _VIEWS:
            self._start_section(Section(_VIEWS[text], indent))
        elif name == "Count" and self._section and value.isascii() and value.isdigit():
            self._section.count, self._section.indent = int(value[:12]), indent
        elif text.endswith("(top-level only):"):
            if self._section:
                self._section.top = []
        elif text == "Code Generation Summary":
            self._start_summary()
        elif name == "Anomalistic Compile Times":
            if self._summary is None or self._summary.functions:  # an excerpt
                self._start_summary()
        else:
            self._read_other(text)

    def _read_other(self, text: str) -> None:
        if status := _STATUS.match(text):
            self._log.has_build_tool = True
            self._start_command()
            if source := _source_in_status(status[1]):
                self._begin(source)
                self._is_named_by_status = True
        elif text == "Generating Code...":  # the back ends of a batch follow, in no stated order
            self._current = None
        elif _END_OF_COMMAND.fullmatch(text):
            self._start_command()
        elif _BARE_NAME.fullmatch(text) and is_source(text):
            self._read_name(text)

    def _read_name(self, source: str) -> None:
        current = self._current
        if current and current.stage == Stage.NAME:
            if self._is_named_by_status:
                self._is_named_by_status = False
                if not (current.source or "").endswith(source):
                    current.source = source
                return
            self._is_parallel = True
        self._begin(source)

    def _begin(self, source: str | None) -> Compilation:
        self._current = Compilation(source)
        self._log.compilations.append(self._current)
        return self._current

    def _compilation_at(self, stage: Stage) -> Compilation:
        """Returns the MSVC compilation to which the next piece of output belongs.

        `stage` says which part of a compilation's output the piece is. Normally this advances the
        current compilation to `stage` and returns it. It starts a new, unnamed compilation instead
        if the build is parallel, or if the current compilation has already reached `stage`.
        """
        compilation = self._current
        if compilation is None or compilation.stage >= stage or self._is_parallel:
            compilation = self._begin(None)
        compilation.stage = stage
        return compilation

    def _new_report(self, stage: Stage) -> MsvcReport:
        report = MsvcReport(self._compilation_at(stage), is_summary=stage == Stage.SUMMARY)
        report.is_parallel = self._is_parallel
        self._log.reports.append(report)
        self._pending.append(report)
        del self._pending[:-_MOST_PENDING]
        return report

    def _continue_report(self, report: MsvcReport) -> None:
        """Reopens a /d1reportTime or /d2cgsummary report whose rows continue after a /Bt timing
        line.

        A /Bt line normally ends a report. A /Bt line in the middle of a report must come from
        another compilation. So ctview no longer knows which source file the report is for: the
        report is marked as ambiguous, and waits for another /Bt line.
        """
        if report.is_timed:
            report.is_timed, report.is_ambiguous = False, True
            self._pending.append(report)

    def _report_timed_at(self, seconds: float, *, is_summary: bool) -> MsvcReport | None:
        """Returns the MSVC report that a /Bt timing line belongs to, or None if that is uncertain.

        `seconds` is the time on the /Bt line. A report is a candidate if it has no /Bt line yet and
        took at most `seconds`. If there are several candidates, all are marked as ambiguous.
        `is_summary` selects /d2cgsummary reports instead of /d1reportTime ones.
        """
        fitting = [
            report
            for report in self._pending
            if report.is_summary == is_summary and report.least_time <= seconds + ROUNDING
        ]
        if not fitting:
            return None
        if len(fitting) > 1:
            for report in fitting:
                report.is_ambiguous = True
        first = fitting[0]
        first.is_timed = True
        self._pending.remove(first)
        return None if first.is_ambiguous else first

    def _read_front_end(self, seconds: float, source: str | None) -> None:
        report = self._report_timed_at(seconds, is_summary=False)
        if report and report.owner.front_end is None:
            compilation = report.owner
            compilation.stage = Stage.FRONT_END
        else:
            compilation = self._compilation_at(Stage.FRONT_END)
        compilation.front_end = seconds
        if source:
            compilation.source = source
            self._without_back_end[source].append(compilation)

    def _read_back_end(self, seconds: float, source: str | None) -> None:
        report = self._report_timed_at(seconds, is_summary=True)
        if source and self._without_back_end[source]:
            compilation = self._without_back_end[source].pop()
        elif source:
            compilation = Compilation(source)
            self._log.compilations.append(compilation)
        elif report and report.owner.back_end is None:
            compilation = report.owner
        else:
            compilation = self._compilation_at(Stage.BACK_END)
        compilation.stage, compilation.back_end = Stage.BACK_END, seconds
        if report:
            report.owner = compilation

    def _start_section(self, section: Section) -> None:
        report, order = self._front_report, list(_VIEWS.values())
        if report is None or order.index(section.view) <= order.index(report.sections[-1].view):
            before = report
            report = self._front_report = self._new_report(Stage.SECTIONS)
            if before and self._is_parallel and len(before.sections) < len(order):
                before.is_ambiguous = report.is_ambiguous = True  # their sections are interleaved
        self._continue_report(report)
        report.sections.append(section)
        self._section = section
        self._overlapping.append(section)
        self._open_sections += 1

    def _read_section_row(self, row: TimedRow) -> None:
        section = self._section
        if row.name == "Total" and row.indent <= self._total_indent():
            self._end_section(row.seconds)
        elif section:
            (section.rows if section.top is None else section.top).append(row)

    def _total_indent(self) -> float:
        """Returns the greatest indentation at which a `Total` row ends the /d1reportTime section.

        A `Total` row with deeper indentation is data: it describes a C++ class named Total.
        """
        section = self._section
        if section is None or section.top is not None or len(section.rows) >= (section.count or 0):
            return inf
        return section.indent

    def _end_section(self, total: float) -> None:
        if self._section and self._front_report:
            self._section.total = total
            self._continue_report(self._front_report)
        else:  # two ends in a row: sections were open at once
            for section in self._overlapping:
                section.is_torn = True
            self._overlapping.clear()
            self._pending = [
                report
                for report in self._pending
                if not any(section.is_torn for section in report.sections)
            ]
        self._section = None
        self._open_sections = max(0, self._open_sections - 1)
        if not self._open_sections:
            self._overlapping.clear()

    def _start_summary(self) -> None:
        self._summary = self._new_report(Stage.SUMMARY)

    def _read_summary_row(self, row: TimedRow) -> None:
        summary = self._summary
        if summary is None or row.name.endswith("Code Generation"):
            return
        if row.name == "Elapsed Time" and summary.elapsed is None:
            summary.elapsed = row.seconds
        elif row.name not in _SUMMARY_TIMES and " " not in row.name:
            summary.functions.append(row)
            self._continue_report(summary)
