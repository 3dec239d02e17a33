"""Reads VTune's `gprof-cc` report, a call graph like gprof's with no call counts."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from ctview.model.builder import ProfileBuilder
from ctview.parsers.detectors import VTUNE_HEADING
from ctview.parsers.input import Input
from ctview.parsers.profile_helpers import DistinctEntries, Warn
from ctview.parsers.text_helpers import decimal
from ctview.source.demangle import demangle

_NUMBER = r"-?[0-9]{1,15}(?:[.,][0-9]{1,9})?"
_APART = r"[\s;,]++"  # also with `-format csv`
_LINE = re.compile(
    rf"(?:\[([0-9]{{1,9}})\]{_APART}({_NUMBER}){_APART}|[;,]*+)({_NUMBER}){_APART}({_NUMBER})"
    rf"{_APART}(.*[^\s;,]){_APART}\[([0-9]{{1,9}})\]"
)
# Without a heading, only a `0.0` tells VTune from gprof, which prints times with two decimals.
_ROW_WITH_ZERO = re.compile(
    rf"\[[0-9]{{1,9}}\][ \t]++{_NUMBER}[ \t]++(?:{_NUMBER}[ \t]++)?0[.,]0[ \t]++.*\[[0-9]++\]"
)
_CYCLE = re.compile(r" <cycle [0-9]++>$")
_PERCENT_ROUNDING = 0.05


class _Function(NamedTuple):
    name: str
    percent: float
    own: float
    children: float


class _Call(NamedTuple):
    caller: int
    callee: int
    own: float
    children: float


@dataclass
class Graph:
    line: int
    has_heading: bool
    functions: dict[int, _Function] = field(default_factory=dict)  # by index
    # Only a blank line separates one function's callees from the next one's callers, and pasting
    # loses it. So each line is read both ways, and a call counts if both functions list it.
    listed_as_callee: set[_Call] = field(default_factory=set)
    listed_as_caller: set[_Call] = field(default_factory=set)


def read_graphs(source: Input) -> list[Graph]:
    """Returns the call graphs of VTune's `gprof-cc` reports in the input, if there are any."""
    blocks = (block for _, block in source.blocks())
    if not any(VTUNE_HEADING.search(block) or _ROW_WITH_ZERO.search(block) for block in blocks):
        return []
    graphs = [Graph(1, has_heading=False)]
    previous: int | None = None
    between: list[tuple[int, float, float]] = []  # the calls since the previous function
    for number, line in source.lines():
        if VTUNE_HEADING.search(line):
            graphs.append(Graph(number, has_heading=True))
            previous, between = None, []
        if not (match := _LINE.fullmatch(" ".join(line.split()))):
            continue
        index, own, children = int(match[6]), _number(match[3]), _number(match[4])
        if not match[1]:
            between.append((index, own, children))
            if previous is not None:
                graphs[-1].listed_as_callee.add(_Call(previous, index, own, children))
            continue
        if index in graphs[-1].functions:
            graphs.append(Graph(number, has_heading=False))
        graph = graphs[-1]
        graph.listed_as_caller.update(_Call(caller, index, *times) for caller, *times in between)
        previous, between = index, []
        if not match[5].startswith("<cycle "):
            name = _CYCLE.sub("", match[5].strip('"'))
            graph.functions[index] = _Function(name, _number(match[2]), own, children)
    return [graph for graph in graphs if graph.functions]


def _number(text: str) -> float:
    return max(decimal(text), 0)


def add_graph(builder: ProfileBuilder, graph: Graph, warn: Warn) -> None:
    functions = graph.functions.values()
    listed = sum(function.own for function in functions)
    largest = max(functions, key=lambda function: function.percent)
    percent = min(largest.percent + _PERCENT_ROUNDING, 100)
    whole = 100 * (largest.own + largest.children) / percent
    if whole > 1.01 * listed:
        warn(graph.line, f"the VTune table is cut short: it lists {listed:.2f} of {whole:.2f} s")
    if not graph.has_heading:
        warn(graph.line, "the VTune table has no heading; its times are taken to be seconds")
    whole = max(whole, listed)
    unit = builder.add_unit(None, {"cpu": round(whole, 6)})
    entries: dict[int, int] = {}
    distinct = DistinctEntries(builder)
    for index, function in graph.functions.items():
        entries[index] = distinct.add(demangle(function.name))
        total = round(min(function.own + function.children, whole), 6)
        builder.add(entries[index], unit, own={"cpu": function.own}, total={"cpu": total})
    for call in sorted(graph.listed_as_callee & graph.listed_as_caller):
        if call.caller in entries and call.callee in entries:
            total = round(min(call.own + call.children, whole), 6)
            ends = entries[call.caller], entries[call.callee]
            builder.link(*ends, own={"cpu": call.own}, total={"cpu": total})
