"""The data classes that hold parsed time reports until they are matched with source files."""

from array import array
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import count
from typing import Literal

from ctview.model.costs import Floats, ints, unknowns
from ctview.model.facts import STAGE
from ctview.parsers.compile_log.match_reports import Attribution

EXTRA_CHECKS = (
    "this GCC ran with extra checks (-fchecking or a development build): times are inflated"
)

_FRONT_END_TIMERS = {"phase parsing", "preprocessing", "parser", "parser (global)"}


@dataclass
class Timers:
    """A table of compiler timers: their names, and a column of values for each metric.

    The table is flat, with no parent or child rows. NaN stands for an unknown value.
    """

    names: list[str] = field(default_factory=list)
    columns: dict[str, list[float]] = field(default_factory=dict)


@dataclass
class TimeReport:
    """The time report of one compiler process."""

    format: str
    first_line: int
    last_line: int
    total: dict[str, float]
    views: dict[str, Timers]  # `phases`, `passes`, `overlapping`
    # (name in `passes`, name in `overlapping`, cost of the second within the first)
    breakdowns: list[tuple[str, str, dict[str, float]]] = field(default_factory=list)
    notes: dict[tuple[str, str], str] = field(default_factory=dict)  # by (view, name)
    facts: dict[str, str] = field(default_factory=dict)
    # interleaved with other output or empty: it ends a job, but its numbers are not used
    torn: bool = False
    source: str | None = None  # the compiled file, if the report itself names it
    reader_state: tuple[int, ...] = ()  # the reader's state after this report


@dataclass
class ReportedUnit:
    attribution: Attribution
    total: dict[str, float]
    facts: dict[str, str]
    source: str | None  # if the report itself names the file


class ReportBatch:
    """Compilers' time reports, packed into arrays that are cheap to send between processes.

    `attributions` holds the position of each report in the log. `units` holds the totals of each
    usable report. A garbled or empty report has no item in `units` and no timer rows.
    """

    def __init__(self) -> None:
        self.attributions: list[Attribution] = []
        self.units: list[ReportedUnit] = []
        self.formats: dict[str, None] = {}
        self.torn = 0
        self.breakdowns: list[tuple[str, str, dict[str, float]]] = []
        self.notes: dict[tuple[str, str], str] = {}
        self.timers: list[tuple[str, str]] = []  # view and name
        self.timer_of, self.unit_of = ints(), ints()  # for each row
        self.columns: dict[str, Floats] = {}
        self._numbers: defaultdict[str, dict[str, int]] = defaultdict(dict)  # of timers, by view

    def add(self, report: TimeReport, *, is_wanted: bool = True) -> None:
        attribution = Attribution(report.first_line, report.last_line, _stage(report))
        self.attributions.append(attribution)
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
        self.units.append(ReportedUnit(attribution, report.total, report.facts, report.source))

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


def _stage(report: TimeReport) -> Literal["compile", "link", "either"]:
    """Returns whether a time report comes from a compilation or from a link.

    A very quick GCC run prints so few timers that it could be either.
    """
    if report.facts.get(STAGE) == "lto":
        return "link"
    parsed = any(not _FRONT_END_TIMERS.isdisjoint(view.names) for view in report.views.values())
    return "compile" if parsed else "either"
