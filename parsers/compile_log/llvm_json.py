"""Reads LLVM's timers from the JSON of `clang -ftime-report-json` and `-save-stats`.

A JSON library cannot be used. Keys repeat, once for each run of a pass, and the object may be
truncated or surrounded by other output.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from ctview.parsers.compile_log import llvm_groups as llvm
from ctview.parsers.compile_log.llvm_groups import Group, Kind
from ctview.parsers.compile_log.llvm_report import make_report
from ctview.parsers.compile_log.report import TimeReport
from ctview.parsers.detectors import LLVM_JSON_TIMER
from ctview.parsers.input import Input
from ctview.parsers.profile_helpers import Warn

FORMAT = "llvm-time-report-json"

_MEMBER = re.compile(
    r'\s*+"([^"]{1,2000})"\s*+:\s*+(-?[0-9]{1,20}(?:\.[0-9]{1,30})?(?:[eE][-+]?[0-9]{1,2})?)\s*+[,}]'
)
_METRICS = {
    "wall": "wall",
    "user": "user",
    "sys": "system",
    "mem": "memory",
    "instr": "instructions",
}
_KINDS = {
    "clang": Kind.WHOLE,
    "frontend": Kind.WHOLE,
    "misc": Kind.STAGES,
    "analysis": Kind.ANALYSES,
    "sdag": Kind.SELECTION,
    "regalloc": Kind.ALLOCATION,
    "dwarf": Kind.DWARF,
    "irparse": Kind.PARSING,
}
_TITLES = {"pass": llvm.PASS_TITLE} | {
    key: title
    for key, kind in _KINDS.items()
    for title in llvm.TITLES
    if llvm.TITLES[title] is kind
}
# The names that the text report gives to the same timers.
_NAMES = {
    ("clang", "frontend"): llvm.FRONT_END,
    ("clang", "irgen"): llvm.IR_GENERATION,
    ("clang", "optimizer"): llvm.OPTIMIZER,
    ("clang", "codegen"): llvm.MACHINE_CODE,
    ("frontend", "frontend"): llvm.WHOLE_TIMER,
    ("misc", "irgen"): llvm.IR_TIMER,
    ("misc", "codegen"): llvm.BACK_END_TIMER,
}


@dataclass
class _Object:
    first_line: int
    last_line: int
    opened: bool  # its `{` was seen
    lines: list[str] = field(default_factory=list)
    closed: bool = False
    overrun: bool = False  # another object began inside it


def read(input: Input, warn: Warn) -> Iterator[TimeReport]:
    """Yields a time report for each JSON object in the input that holds LLVM's timers."""
    interrupted = disturbed = False
    for timers in _objects(input):
        groups, intact = _groups(timers)
        # All compilers print the same keys, so one object's start can match another's end.
        torn = not intact or timers.overrun or interrupted or (disturbed and not timers.opened)
        interrupted = not timers.closed
        disturbed |= interrupted or torn
        line = timers.first_line
        if torn:
            warn(line, "these LLVM timers are mixed with other output, and are left out")
        elif not (timers.opened and timers.closed):
            warn(line, "this JSON object of LLVM timers is cut short")
        report = make_report(FORMAT, [] if torn else groups, line, timers.last_line)
        if timers.closed or not report.torn:
            yield report


def _objects(input: Input) -> Iterator[_Object]:
    json_object: _Object | None = None
    brace_line = 0  # the line of the latest `{`, if only blank lines and statistics follow it
    for number, line in input.lines():
        text = line.strip()
        if not text:
            continue
        if json_object and (text.endswith("{") or not ('"' in text or text[0] in "}-0123456789")):
            json_object.overrun = text.endswith("{")
            yield json_object
            json_object = None
        if json_object is None and '"time.' in text and (start := LLVM_JSON_TIMER.search(text)):
            if "{" in text[: start.start()]:
                brace_line = number
            json_object = _Object(brace_line or number, number, bool(brace_line))
            text = text[start.start() :]
        if json_object is None:
            if text.endswith("{"):
                brace_line = number
            elif text[0] != '"':
                brace_line = 0
            continue
        json_object.lines.append(text)
        json_object.last_line, json_object.closed, brace_line = number, text.endswith("}"), 0
        if json_object.closed:
            yield json_object
            json_object = None
    if json_object:
        yield json_object


def _groups(timers: _Object) -> tuple[list[Group], bool]:
    """Parses one JSON object of LLVM timers into timer groups, such as passes and analyses.

    Returns the groups, and whether all members of the JSON object are well-formed.
    """
    text, end = " ".join(timers.lines), 0
    groups: dict[str, Group] = {}
    timer = ""
    cost: llvm.Cost = {}
    while member := _MEMBER.match(text, end):
        end = member.end()
        key, _, suffix = " ".join(member[1].split()).rpartition(".")
        if not key.startswith("time.") or suffix not in _METRICS:
            continue
        if suffix == "wall":
            timer, cost = key, {}
            group, _, name = key.removeprefix("time.").partition(".")
            if group not in groups:
                title = _TITLES.get(group, group)
                groups[group] = Group(title, timers.first_line, timers.last_line, complete=True)
            groups[group].rows.append((_NAMES.get((group, name), name), cost))
        elif key != timer or _METRICS[suffix] in cost:
            return [], False
        cost[_METRICS[suffix]] = float(member[2])
    if "clang" in groups and llvm.FRONT_END not in groups["clang"].timers:
        del groups["clang"]  # the front end comes last, and without it there is no total
    rest = text[end:]
    return list(groups.values()), not rest if timers.closed else rest.count('"') <= 2
