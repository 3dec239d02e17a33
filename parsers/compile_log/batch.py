"""Packs many reports into a few columns, which pass quickly from one process to another."""

from array import array
from collections import defaultdict
from dataclasses import dataclass
from itertools import count
from typing import Literal

from ctview.model.costs import Floats, ints, unknowns
from ctview.model.facts import COMPILER, STAGE
from ctview.parsers.compile_log.match_reports import Claim
from ctview.parsers.compile_log.report import Report, Timers

_FRONT_END_TIMERS = {"phase parsing", "preprocessing", "parser", "parser (global)"}


@dataclass
class ReportedUnit:
    claim: Claim
    total: dict[str, float]
    facts: dict[str, str]
    source: str | None  # as the report itself gives it


class Batch:
    """Reports in order. Each has a claim, and each whole one a unit and rows."""

    def __init__(self) -> None:
        self.claims: list[Claim] = []
        self.units: list[ReportedUnit] = []
        self.formats: dict[str, None] = {}
        self.torn = 0
        self.breakdowns: list[tuple[str, str, dict[str, float]]] = []
        self.notes: dict[tuple[str, str], str] = {}
        self.timers: list[tuple[str, str]] = []  # view and name
        self.timer_of, self.unit_of = ints(), ints()  # for each row
        self.columns: dict[str, Floats] = {}
        self._numbers: defaultdict[str, dict[str, int]] = defaultdict(dict)  # of timers, by view

    def add(self, report: Report, *, is_wanted: bool = True) -> None:
        self.claims.append(Claim(report.first_line, report.last_line, _stage(report)))
        self.formats[report.format] = None
        self.torn += report.torn
        if report.torn or not is_wanted:
            return
        for view, timers in report.views.items():
            if timers.names:
                self._add_rows(view, timers)
        self.unit_of += array("i", [len(self.units)]) * (len(self.timer_of) - len(self.unit_of))
        self.breakdowns += report.breakdowns
        self.notes.update(report.notes)
        report.facts[COMPILER] = report.facts.get(COMPILER) or _llvm_program(report)
        self.units.append(ReportedUnit(self.claims[-1], report.total, report.facts, report.source))

    def _add_rows(self, view: str, timers: Timers) -> None:
        numbers, before = self._numbers[view], len(self.timer_of)
        try:
            self.timer_of.fromlist(list(map(numbers.__getitem__, timers.names)))
        except KeyError:
            new = [name for name in dict.fromkeys(timers.names) if name not in numbers]
            numbers.update(zip(new, count(len(self.timers))))
            self.timers += [(view, name) for name in new]
            self.timer_of.extend(map(numbers.__getitem__, timers.names))
        for metric, values in timers.columns.items():
            if metric not in self.columns:
                self.columns[metric] = unknowns(before)
            self.columns[metric].fromlist(values)
        if len(self.columns) > len(timers.columns):
            for column in self.columns.values():
                column += unknowns(len(self.timer_of) - len(column))


def _stage(report: Report) -> Literal["compile", "link", "either"]:
    """Says whether a report is of a compile or a link. A very quick GCC run could be either."""
    if report.facts.get(STAGE) == "lto":
        return "link"
    parsed = any(not _FRONT_END_TIMERS.isdisjoint(view.names) for view in report.views.values())
    return "compile" if parsed else "either"


def _llvm_program(report: Report) -> str:
    """Names the program that printed a report. opt, llc and linkers time no front end."""
    from ctview.parsers.compile_log.llvm_groups import FRONT_END
    from ctview.parsers.compile_log.llvm_report import BACK_END, BEFORE_BACK_END

    phases, passes = (report.views.get(view, Timers()).names for view in ("phases", "passes"))
    is_tool = len(passes) > 1 and {FRONT_END, BEFORE_BACK_END, BACK_END}.isdisjoint(phases)
    return "llvm" if is_tool else "clang"
