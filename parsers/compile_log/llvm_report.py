"""Sorts the timers of one LLVM process into three tables: phases, passes and overlapping.

LLVM prints several timer tables ("groups"), and one table may break down a row of another. The time
of an "overlapping" timer is already included in other timers, so it must not be added to them.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, reduce
from itertools import repeat
from math import nan
from operator import add, itemgetter

from ctview.model.facts import COMPILER
from ctview.model.profile import UNACCOUNTED
from ctview.parsers.compile_log.llvm_groups import (
    BACK_END_TIMER,
    CODE_GENERATOR_PARTS,
    FRONT_END,
    IR_GENERATION,
    IR_TIMER,
    MACHINE_CODE,
    OPTIMIZER,
    PASS_KINDS,
    PHASES,
    WHOLE_TIMER,
    Cost,
    Group,
    Kind,
    add_up,
    is_wrapper,
    whole_cost,
)
from ctview.parsers.compile_log.report import TimeReport, Timers

BACK_END = "Optimizer and code generation"
BEFORE_BACK_END = "Front end and IR generation"

_METRICS = ("wall", "user", "system", "memory", "instructions")
_FRONT_PHASES = (FRONT_END, IR_GENERATION, BEFORE_BACK_END)
# The pass that a group breaks down, by its description (text) or its argument (JSON).
_PARENTS = {
    Kind.SELECTION: re.compile(r"DAG->DAG|.Instruction Selection$|(?<!finalize)-isel$"),
    Kind.ALLOCATION: re.compile(r"^(?:(?:Greedy|Basic) Register Allocator|greedy|regallocbasic)$"),
}
_IS_PARENT = {kind: lru_cache(1 << 12)(pattern.search) for kind, pattern in _PARENTS.items()}
_ANALYSIS_NOTE = "An LLVM analysis. Its time is also counted in the passes that requested it."
_WRAPPER_NOTE = "This pass runs other passes, and its time includes theirs."

Rows = dict[str, Cost]


def make_report(format: str, groups: list[Group], first_line: int, last_line: int) -> TimeReport:
    """Builds the time report of the LLVM process that printed these timer groups.

    If the process's total time is unknown, the report is marked `torn`, so that its numbers are not
    used.
    """
    lost_whole = any(group.torn and group.kind is Kind.WHOLE for group in groups)
    groups = [group for group in groups if not group.torn]
    if lost_whole or not groups:
        return TimeReport(format, first_line, last_line, {}, {}, torn=True)
    printed: set[str] = set()
    for group in groups:
        if group.rows:
            printed.update(group.rows[0][1])
    groups = [_with_zeros(group, printed) for group in groups]

    whole = add_up(whole_cost(group) for group in groups if group.kind is Kind.WHOLE)
    outer = [group for group in groups if group.kind in (Kind.WHOLE, Kind.STAGES)]
    stages = _merged(group.timers for group in outer)
    phases = _clang_phases(whole, stages, all(group.complete for group in outer))
    top = _top_level(groups, has_total=bool(whole or phases))
    passes = _merged(group.disjoint for group in top)
    in_passes = _sum_of([group.cost for group in top])
    total = whole or max(in_passes, _sum_of(phases.values()), key=lambda cost: cost.get("wall", -1))
    if not whole and total is in_passes:
        phases = _tool_phases(top)

    report = TimeReport(format, first_line, last_line, dict(total), {}, torn=not total)
    shown = {WHOLE_TIMER, BACK_END_TIMER, *PHASES}
    if IR_GENERATION in phases:
        shown.add(IR_TIMER)
    overlapping = _merged(
        [group.nested if group in top else group.timers for group in groups if group not in outer]
        + [{name: cost for name, cost in stages.items() if name not in shown}]
    )
    _explain_overlaps(report, groups, top, passes)
    rest = _minus(total, passes.values())
    if rest.get("wall", 0.0) > 0:
        passes[UNACCOUNTED] = rest
        report.notes["passes", UNACCOUNTED] = _unaccounted_note(rest, phases, bool(whole))
    if FRONT_END in phases and FRONT_END not in stages:
        report.notes["phases", FRONT_END] = "The compilation's total minus the other phases."
    views = {"phases": phases, "passes": passes, "overlapping": overlapping}
    report.views = {view: _timers(rows) for view, rows in views.items() if rows and total}
    # opt, llc and linkers time no front end.
    is_tool = len(passes) > 1 and {FRONT_END, BEFORE_BACK_END, BACK_END}.isdisjoint(phases)
    report.facts[COMPILER] = "llvm" if is_tool else "clang"
    return report


def _with_zeros(group: Group, printed: set[str]) -> Group:
    """Returns an LLVM timer table with its omitted columns restored, filled with zeros.

    LLVM omits a column whose values are all zero. `printed` holds the metrics that the report's
    other tables show. Only the columns of those metrics are restored.
    """
    zeros = dict.fromkeys(printed.intersection(group.zero), 0.0)
    if not zeros:
        return group
    rows = [(name, cost | zeros) for name, cost in group.rows]
    return replace(group, rows=rows, total=group.total and group.total | zeros)


def _merged(tables: Iterable[Rows]) -> Rows:
    merged: Rows = {}
    for table in tables:
        for name, cost in table.items():
            merged[name] = add_up((merged[name], cost)) if name in merged else cost
    return merged


def _sum_of(costs: Iterable[Cost]) -> Cost:
    """Adds costs up, keeping only the metrics that every non-empty cost has."""
    terms = [cost for cost in costs if cost]
    sums = {}
    for metric in terms[0] if terms else ():
        with suppress(KeyError):
            sums[metric] = reduce(add, map(itemgetter(metric), terms), 0.0)
    return sums


def _minus(total: Cost, parts: Iterable[Cost]) -> Cost:
    costs = list(parts)
    spent = _sum_of(costs) if costs else dict.fromkeys(total, 0.0)
    rest = {metric: round(total[metric] - spent[metric], 9) for metric in total if metric in spent}
    # Memory is a net change, and may fall. A time below zero is rounding.
    return {key: value if key == "memory" else max(value, 0.0) for key, value in rest.items()}


def _clang_phases(whole: Cost, stages: Rows, complete: bool) -> Rows:
    if FRONT_END in stages:
        return {name: stages[name] for name in PHASES if name in stages}
    back_end = {BACK_END: stages[BACK_END_TIMER]} if BACK_END_TIMER in stages else {}
    if not (whole and complete and (back_end or IR_TIMER in stages)):
        return back_end
    rest = _minus(whole, back_end.values())
    if IR_TIMER not in stages:
        return {FRONT_END: rest, **back_end}
    # The IR timer also runs for a moment before the timer of the whole starts.
    if stages[IR_TIMER]["wall"] > rest["wall"]:
        return {BEFORE_BACK_END: rest, **back_end}
    front_end = _minus(rest, [stages[IR_TIMER]])
    return {FRONT_END: front_end, IR_GENERATION: stages[IR_TIMER], **back_end}


def _tool_phases(top: list[Group]) -> Rows:
    """Returns the cost of each phase, by name, for a run of opt, llc or a linker.

    Unlike Clang, these tools have no phase timers. So each top-level timer table in `top` is
    treated as one phase. Returns {} if there would be fewer than two phases.
    """
    # Alone, the legacy manager's group may hold optimizations, code generation or both.
    both = {group.kind for group in top}.issuperset(PASS_KINDS)
    names = {
        Kind.PARSING: "LLVM IR parsing",
        Kind.NEW_PASSES: OPTIMIZER,
        Kind.LEGACY_PASSES: MACHINE_CODE if both else "Passes",
    }
    phases = {names[group.kind]: group.cost for group in top if group.kind in names}
    return phases if len(phases) > 1 else {}


def _top_level(groups: list[Group], has_total: bool) -> list[Group]:
    """Selects the LLVM timer groups whose rows go into ctview's table of passes.

    Some groups only break down a single pass, such as register allocation, and are normally
    excluded. A pasted excerpt may have neither a total time (`has_total`) nor a group of passes. In
    that case, those detail groups are selected too.
    """
    top = [group for group in groups if group.kind in (*PASS_KINDS, Kind.PARSING)]
    if has_total or any(group.kind in PASS_KINDS for group in top):
        return top
    top += [group for group in groups if group.kind in CODE_GENERATOR_PARTS]
    rest = [group for group in groups if group.kind not in (Kind.WHOLE, Kind.STAGES)]
    return top or sorted(rest, key=lambda group: group.cost.get("wall", 0.0))[-1:]


def _explain_overlaps(
    report: TimeReport, groups: list[Group], top: list[Group], passes: Rows
) -> None:
    for group in groups:
        for name in group.nested:
            report.notes["overlapping", name] = (
                _WRAPPER_NOTE if is_wrapper(name) else _ANALYSIS_NOTE
            )
        if group in top:
            continue
        if group.kind is Kind.ANALYSES:
            report.notes.update({("overlapping", name): _ANALYSIS_NOTE for name in group.timers})
        elif group.kind in _PARENTS:
            parents = list(filter(_IS_PARENT[group.kind], passes))
            if len(parents) == 1:
                report.breakdowns += [(parents[0], *timer) for timer in group.timers.items()]


def _unaccounted_note(rest: Cost, phases: Rows, is_clang: bool) -> str:
    # No figures: the row is shared by all the compilations of a log.
    if not is_clang:
        return "Time that no row accounts for, because rows are rounded or missing from the report."
    front = sum(cost["wall"] for name, cost in phases.items() if name in _FRONT_PHASES)
    if front > rest["wall"] / 2:
        return (
            "Mostly the front end, where Clang has no pass timers. For details, use -ftime-trace."
        )
    return (
        "Time that no listed pass accounts for. It covers Clang's front end, which has no pass "
        "timers, and back-end work outside the passes shown."
    )


def _timers(rows: Rows) -> Timers:
    present = set().union(*rows.values())
    columns = {
        metric: list(map(dict.get, rows.values(), repeat(metric), repeat(nan)))
        for metric in _METRICS
        if metric in present
    }
    return Timers(list(rows), columns)
