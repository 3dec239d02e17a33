"""Reads LLVM's timers from the JSON of `clang -ftime-report-json` and `-save-stats`.

A JSON library would not do: keys repeat, once for each run of a pass, and the object stands among
other output or is cut short.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from ctview.parsers.compile_log import llvm_groups as llvm
from ctview.parsers.compile_log.llvm_groups import Group, Kind
from ctview.parsers.compile_log.llvm_report import make_report
from ctview.parsers.compile_log.report import Report
from ctview.parsers.detectors import LLVM_JSON_TIMER
from ctview.parsers.input import Input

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


def read(input: Input, warn: Callable[[str], None]) -> Iterator[Report]:
    """Yields a report for each object that holds timers."""
    interrupted = disturbed = False
    for found in _objects(input):
        groups, intact = _groups(found)
        # Two compilers print the same keys, so the head of one can fit the tail of the other.
        torn = not intact or found.overrun or interrupted or (disturbed and not found.opened)
        interrupted = not found.closed
        disturbed |= interrupted or torn
        place = f"{input.name}:{found.first_line}"
        if torn:
            warn(f"{place}: these LLVM timers are mixed with other output, and are left out")
        elif not (found.opened and found.closed):
            warn(f"{place}: this object of LLVM timers is cut short")
        report = make_report(FORMAT, [] if torn else groups, found.first_line, found.last_line)
        if found.closed or not report.torn:
            yield report


def _objects(input: Input) -> Iterator[_Object]:
    found: _Object | None = None
    brace_line = 0  # of the `{` that only blank lines and counters have followed
    for number, line in input.lines():
        text = line.strip()
        if not text:
            continue
        if found and (text.endswith("{") or not ('"' in text or text[0] in "}-0123456789")):
            found.overrun = text.endswith("{")
            yield found
            found = None
        if found is None and '"time.' in text and (start := LLVM_JSON_TIMER.search(text)):
            if "{" in text[: start.start()]:
                brace_line = number
            found, text = (
                _Object(brace_line or number, number, bool(brace_line)),
                text[start.start() :],
            )
        if found is None:
            brace_line = number if text.endswith("{") else brace_line if text[0] == '"' else 0
            continue
        found.lines.append(text)
        found.last_line, found.closed, brace_line = number, text.endswith("}"), 0
        if found.closed:
            yield found
            found = None
    if found:
        yield found


def _groups(found: _Object) -> tuple[list[Group], bool]:
    """Returns the object's timers, and whether it holds nothing but well-formed members."""
    text, end = " ".join(found.lines), 0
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
                groups[group] = Group(title, found.first_line, found.last_line, complete=True)
            groups[group].rows.append((_NAMES.get((group, name), name), cost))
        elif key != timer or _METRICS[suffix] in cost:
            return [], False
        cost[_METRICS[suffix]] = float(member[2])
    if "clang" in groups and llvm.FRONT_END not in groups["clang"].timers:
        del groups["clang"]  # the front end comes last, and without it there is no total
    rest = text[end:]
    return list(groups.values()), not rest if found.closed else rest.count('"') <= 2
