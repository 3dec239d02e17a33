"""Parses single lines of gprof's output, in which runs of spaces have been collapsed.

Rows are recognised by their form, because headings may be missing or translated. Times stay in the
unit of their table.
"""

import re
from dataclasses import dataclass, field

from ctview.parsers.text_helpers import opening_parenthesis

ROUNDING = 0.005  # times have two decimals

_TIME = r"[0-9]{1,15}[.,][0-9]{2}"
_PERCENT = r"(?:[0-9]{1,3}[.,][0-9]{1,2}|-?nan|inf)"
_COUNT = r"[0-9]{1,20}"
_NAME = r"([^0-9 ].*)"
# The index is cut to six columns, so from 10000 on it loses its bracket.
_LEADING_INDEX = r"\[[0-9]{1,9}\]?"

FLAT_NUMBERS = re.compile(rf"({_PERCENT}) ({_TIME}) ({_TIME})(?: ({_COUNT}) ({_TIME}) ({_TIME}))?")
_FLAT = re.compile(rf"{FLAT_NUMBERS.pattern} {_NAME}")
_PRIMARY = re.compile(
    rf"{_LEADING_INDEX} ({_PERCENT}) ({_TIME}) ({_TIME})(?: ({_COUNT})(?:\+({_COUNT}))?)? {_NAME}"
)
_ARC = re.compile(rf"(?:({_TIME}) ({_TIME}) )?({_COUNT})(?:/({_COUNT})|\+{_COUNT})? {_NAME}")
ROW_START = re.compile(rf"(?:{_LEADING_INDEX} )?{_PERCENT} {_TIME}(?: |$)")
UNTIMED_ARC_START = re.compile(rf"{_COUNT}(?: |$)")
SEPARATOR = re.compile(r"[-–—]{5,}$")
SPONTANEOUS = "<spontaneous>"

INDEX = re.compile(r"(?:^| )(?:\[([0-9]{1,9})\]|\(([0-9]{1,9})\))$")
_CYCLE = re.compile(r"(?:^| )<(?:cycle|[^\W\d_]{1,12}) ([0-9]{1,9})( [^<>]{1,40})?>$")
_POSITION_END = re.compile(r":([0-9]{1,9})(?: @ (?:0x)?([0-9a-f]{1,16}))?\)$")

_FLAT_HEADING = re.compile(r"(?:time|%) (\w{1,15}) \1 calls (?:([TGMKmunpfa]?s/call) )?")
_GRAPH_HEADING = re.compile(r"index ?% ?(?:time )?self (?:children|(descend[ae]nts)) ")
_GRANULARITY = re.compile(rf"granularity: .{{1,80}} of ({_TIME}) ?(\w*)")
_MULTIPLIERS = re.compile(r"\(([KMG])\)(?: \([KMG]\))*$")
_SCALES = {"K": 1e3, "M": 1e6, "G": 1e9}


@dataclass(frozen=True)
class Symbol:
    """A gprof symbol: `name (file:line @ address) <cycle n> [index]`. Only the name is required."""

    name: str
    file: str | None = None
    line: int | None = None
    address: int | None = None
    cycle: int | None = None
    index: int | None = None
    hidden: bool = False  # `(index)`: gprof was told to print no graph entry for it
    whole_cycle: bool = False


@dataclass(frozen=True)
class FlatRow:
    symbol: Symbol
    percent: float
    cumulative: float
    own: float
    calls: int | None
    own_per_call: float
    total_per_call: float


@dataclass(frozen=True)
class Arc:
    """A caller or callee line in an entry of gprof's call graph. Recursive calls have no times."""

    symbol: Symbol
    calls: int
    callee_calls: int | None
    own: float | None
    children: float


@dataclass
class GraphEntry:
    symbol: Symbol
    percent: float
    own: float
    children: float
    calls: int | None
    recursive_calls: int | None
    spontaneous: bool = False
    callers: list[Arc] = field(default_factory=list)
    callees: list[Arc] = field(default_factory=list)


@dataclass
class GprofHeading:
    """The units and the total that the heading of a gprof table states."""

    line: int = 0  # of the table's first row
    seen: bool = False
    opens_report: bool = False
    metric: str | None = None
    scale: float = 1
    per_call_unit: str | None = None
    total: float | None = None


@dataclass
class GprofReport:
    flat: list[FlatRow] = field(default_factory=list)
    flat_heading: GprofHeading = field(default_factory=GprofHeading)
    graph: list[GraphEntry] = field(default_factory=list)
    graph_heading: GprofHeading = field(default_factory=GprofHeading)

    @property
    def line(self) -> int:
        return self.flat_heading.line or self.graph_heading.line

    @property
    def metric(self) -> str:
        return self.flat_heading.metric or self.graph_heading.metric or "cpu"


def flat_row(text: str) -> FlatRow | None:
    if not (match := _FLAT.fullmatch(text)):
        return None
    percent, cumulative, own, calls, own_per_call, total_per_call, name = match.groups()
    if _number(own) > _number(cumulative):
        return None
    return FlatRow(
        _symbol(name),
        _number(percent),
        _number(cumulative),
        _number(own),
        _count(calls),
        _number(own_per_call),
        _number(total_per_call),
    )


def primary_line(text: str) -> GraphEntry | None:
    if not (match := _PRIMARY.fullmatch(text)):
        return None
    percent, own, children, calls, recursive, name = match.groups()
    times = _number(percent), _number(own), _number(children)
    symbol = _symbol(name)
    if symbol.index is None:
        return None
    return GraphEntry(symbol, *times, _count(calls), _count(recursive))


def arc_line(text: str) -> Arc | None:
    if not (match := _ARC.fullmatch(text)):
        return None
    own, children, calls, callee_calls, name = match.groups()
    symbol = _symbol(name)
    if symbol.index is None:
        return None
    own_time = _number(own) if own else None
    return Arc(symbol, int(calls), _count(callee_calls), own_time, _number(children))


def read_heading(text: str, heading: GprofHeading) -> bool:
    """Updates `heading` from a line, and returns whether the line is part of a gprof heading."""
    if text == "Flat profile:":
        heading.opens_report = True
    elif match := _FLAT_HEADING.match(text):
        heading.metric, heading.per_call_unit = _metric(match[1]), match[2]
    elif match := _GRAPH_HEADING.match(text):
        heading.opens_report = bool(match[1])  # the BSD layout starts with the graph
    elif match := _GRANULARITY.match(text):
        heading.total, heading.metric = _number(match[1]), _metric(match[2])
    elif match := _MULTIPLIERS.match(text):
        heading.scale, heading.metric = _SCALES[match[1]], heading.metric or "cycles"
    elif not text.startswith("Each sample counts as"):
        return False
    heading.seen = True
    return True


def _metric(dimension: str) -> str | None:
    return "cpu" if dimension == "seconds" else dimension or None


def _number(text: str | None) -> float:
    return float(text.replace(",", ".")) if text and text[0].isdigit() else 0.0


def _count(text: str | None) -> int | None:
    return int(text) if text else None


def _symbol(text: str) -> Symbol:
    index = cycle = file = line = address = None
    hidden = False
    if (match := INDEX.search(text)) and match.start():
        text, index, hidden = text[: match.start()], int(match[1] or match[2]), bool(match[2])
    if match := _CYCLE.search(text):
        cycle = int(match[1])
        if not match.start():
            return Symbol(text, cycle=cycle, index=index, whole_cycle=True)
        text = text[: match.start()]
    match = _POSITION_END.search(text)
    if match and (opening := opening_parenthesis(text, match.start())) > 1:
        file, line = text[opening + 1 : match.start()], int(match[1])
        address = int(match[2], 16) if match[2] else None
        text = text[:opening].rstrip()
    return Symbol(text, file, line, address, cycle, index, hidden)
