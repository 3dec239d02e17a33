"""Parses the trace of `nvcc --fdevice-time-trace`, in which each tool that ran is a process."""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from math import inf
from typing import Annotated, NamedTuple

import msgspec
import numpy as np

from ctview.model.builder import ProfileBuilder
from ctview.model.errors import ParseError
from ctview.model.facts import PARTIAL, TRACE
from ctview.model.preorder import less_children, parents
from ctview.model.profile import UNACCOUNTED, Profile
from ctview.parsers import detectors
from ctview.parsers.input import Input
from ctview.parsers.nvcc import add_source, phase_name
from ctview.parsers.text_helpers import next_json_item
from ctview.parsers.tidy import without_colours
from ctview.parsers.time_trace.names import function_of, normal_path
from ctview.parsers.time_trace.nesting import nest

_EVENTS_START = re.compile(r'"traceEvents"\s*+:\s*+\[')
_TRACK_NAME = re.compile(r"(.*?)\s*+(?:\[(\w++)\])?", re.DOTALL)  # `blur.cu [compute_80]`
_HEADER = "Processing Header File"
_INSTANTIATIONS = ("Instantiating Template Class", "Instantiating Template Function")
_FUNCTIONS = ("Generating Function IR", "OptFunction", "Optimizing compilation unit")
_PASSES = {
    "CUDA C++ Front-End": "Parsing",
    "Generating Needed Template Instantiations": "Template instantiation",
    **dict.fromkeys(_INSTANTIATIONS, "Template instantiation"),
    "Generating NVVM IR": "IR generation",
    "Total PTXAS Time": "ptxas",
    **{name: name for name in ("LibNVVM", "NVVM Module Linker", "NVVM Optimizer", "NVVM CodeGen")},
}
_COUNTED = ("headers", "templates", "instantiations")
_Microseconds = Annotated[float, msgspec.Meta(ge=0, lt=2**52)]


class _Arguments(msgspec.Struct, frozen=True):
    detail: str = ""
    name: str = ""


class _Event(msgspec.Struct):
    pid: int = 0
    tid: int = 0
    ph: str = ""
    ts: _Microseconds = 0
    dur: _Microseconds = 0
    name: str = ""
    args: _Arguments = _Arguments()


@dataclass
class _Tool:
    """The trace events of one process that nvcc ran, such as cicc or ptxas."""

    name: str = ""
    track: str = ""  # its source and architecture
    spans: list[_Event] = field(default_factory=list)

    @property
    def start(self) -> int:
        return int(min(span.ts for span in self.spans))

    @property
    def end(self) -> int:
        return max(int(span.ts) + int(span.dur) for span in self.spans)


class _Trace(NamedTuple):
    tools: list[_Tool]  # those that have spans, by start
    first_source: str
    is_cut: bool
    skipped: int  # events of an unknown form


def parse(source: Input) -> Profile:
    builder = ProfileBuilder("nvcc-time-trace")
    traces = [trace for trace in _traces(_text(source)) if trace.tools]
    if not traces:
        raise ParseError(source.name, "the nvcc trace ends before its first complete event")
    for trace in traces:
        for unit in _add_trace(builder, trace):
            builder.unit(unit).facts[TRACE] = source.name
            if trace.is_cut:
                builder.unit(unit).facts[PARTIAL] = "wall"
        if trace.is_cut:
            builder.warn(
                f"{source.name}: the compile failed, or the trace is cut short; "
                "the times cover only the part that was traced"
            )
        if trace.skipped:
            builder.warn(
                f"{source.name}: skipped {trace.skipped} of the nvcc trace's events, which are in "
                "a format that ctview does not know"
            )
    return builder.build()


def _text(source: Input) -> str:
    head = source.text_head
    if head and detectors.nvcc_trace(head.text):  # its lines may be of any length
        return without_colours(source.data().decode(head.encoding, "replace"))
    return "".join(block for _, block in source.blocks())


def _traces(text: str) -> Iterator[_Trace]:
    """Yields each nvcc trace in the text, even if a failed compilation left its JSON open."""
    decoder, position = json.JSONDecoder(strict=False), 0
    while start := detectors.NVCC_TRACE_START.search(text, position):
        if not (opening := _EVENTS_START.search(text, start.end())):
            return
        sources = re.search(
            r'"inputFiles"\s*+:\s*+\[\s*+"([^"]*+)"', text[start.end() : opening.end()]
        )
        tools, skipped = defaultdict[int, _Tool](_Tool), 0
        position = opening.end()
        while True:
            position = next_json_item(text, position)
            if detectors.NVCC_TRACE_START.match(text, position):
                break
            try:
                fields, position = decoder.raw_decode(text, position)
                event = msgspec.convert(fields, _Event)
            except msgspec.ValidationError:
                skipped += 1
                continue
            except (ValueError, RecursionError):
                break
            tool = tools[event.pid]
            if event.ph == "X":
                tool.spans.append(event)
            elif event.name == "process_name":
                tool.name = event.args.name
            elif event.name == "thread_name":
                tool.track = tool.track or event.args.name
        timed = sorted((tool for tool in tools.values() if tool.spans), key=lambda tool: tool.start)
        is_cut = not text.startswith("]", position)
        yield _Trace(timed, sources[1] if sources else "", is_cut, skipped)


def _add_trace(builder: ProfileBuilder, trace: _Trace) -> list[int]:
    """Adds a compilation for each source file in an nvcc trace, and returns their unit ids."""
    units: dict[str, int] = {}
    counts = Counter[tuple[int, int]]()
    unit, reached = -1, inf
    for tool in trace.tools:
        track = _TRACK_NAME.fullmatch(tool.track)
        source, architecture = track.groups("") if track else ("", "")
        source = source or trace.first_source or "nvcc"
        if (gap := tool.start - reached) > 0:  # cicc and ptxas do not trace their start and exit
            rest = [builder.entry(view, UNACCOUNTED) for view in ("phases", "passes")]
            _charge(builder, unit, rest, gap)
        if source not in units:
            units[source] = add_source(builder, source)
        unit, reached = units[source], tool.end if reached == inf else max(reached, tool.end)
        for entry in _add_tool(builder, unit, tool, architecture):
            counts[entry, unit] += 1
    for (entry, unit), count in counts.items():
        builder.add(entry, unit, count=count)
    return list(units.values())


def _add_tool(builder: ProfileBuilder, unit: int, tool: _Tool, architecture: str) -> list[int]:
    """Adds the time of one tool that nvcc ran, such as ptxas, to the compilation `unit`.

    Nested trace events become stacks in the profile. Returns the row ids of the headers and
    templates seen. An id appears once for each inclusion or instantiation, so that the caller can
    count them.
    """
    name = tool.name or "NVRTC"  # that library is one nameless process
    # Of two equal spans, the later encloses the earlier. Other threads would count time twice.
    thread = max(tool.spans, key=lambda span: span.dur).tid
    spans = [span for span in reversed(tool.spans) if span.tid == thread and _labels(span)]
    start = np.array([tool.start, *(span.ts for span in spans)], np.int64)
    end = start + np.array([tool.end - tool.start, *(span.dur for span in spans)], np.int64)
    tree = nest(start, end)
    parent = parents(tree.stop)
    own = less_children(tree.duration, parent)

    phase = builder.entry("phases", phase_name(name, architecture))
    stacks: list[tuple[list[int], str]] = []  # of each node, with the pass that it is in
    counted = []
    for span, above, time in zip(tree.span.tolist(), parent.tolist(), own.tolist(), strict=True):
        stack, current_pass = stacks[above] if above >= 0 else ([phase], "")
        stack = stack.copy()
        for view, label in _labels(spans[span - 1]) if span else ():
            if view != "passes" or label != current_pass:
                stack.append(builder.entry(view, label, file=label if view == "headers" else None))
            if view == "passes":
                current_pass = label
            elif view in _COUNTED:
                counted.append(stack[-1])
        stacks.append((stack, current_pass))
        if current_pass:
            _charge(builder, unit, stack, time)
        elif time:
            _charge(builder, unit, [*stack, builder.entry("passes", name)], time)
    return counted


def _charge(builder: ProfileBuilder, unit: int, stack: list[int], microseconds: float) -> None:
    builder.unit(unit).total["wall"] += microseconds / 1e6
    builder.add_stack(stack, unit, {"wall": microseconds / 1e6})


def _labels(span: _Event) -> list[tuple[str, str]]:
    """Returns the profile rows that an nvcc trace event's time goes to, outermost first.

    Each row is (table name, row name), such as ("headers", "a.h").
    """
    labels = [("passes", _PASSES[span.name])] if span.name in _PASSES else []
    detail = span.args.detail or span.args.name
    if span.name == _HEADER:
        labels.append(("headers", normal_path(detail)))
    elif span.name in _INSTANTIATIONS:
        template, _, instance = detail.partition(" [")
        labels += (
            ("templates", template),
            ("instantiations", instance.removesuffix("]") or template),
        )
    elif span.name in _FUNCTIONS:
        labels.append(("functions", _function_of(detail)))
    return [(view, label) for view, label in labels if label]


_function_of = lru_cache(maxsize=1 << 14)(function_of)
