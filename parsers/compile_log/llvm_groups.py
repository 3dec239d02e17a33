"""Classifies LLVM's timer tables ("groups"), and finds the timers that count time twice."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property

Cost = dict[str, float]
Row = tuple[str, Cost]

ROUNDING = 0.00005  # seconds; the rounding error of a printed time

WHOLE_TIMER = "Clang front-end timer"  # despite its name, it runs through the back end too
BACK_END_TIMER = "Code Generation Time"
IR_TIMER = "LLVM IR Generation Time"

FRONT_END = "Front end"
IR_GENERATION = "LLVM IR generation"
OPTIMIZER = "Optimizer"
MACHINE_CODE = "Machine code generation"
PHASES = (FRONT_END, IR_GENERATION, OPTIMIZER, MACHINE_CODE)


class Kind(Enum):
    WHOLE = auto()  # the last group of a Clang process
    STAGES = auto()  # up to Clang 19: IR generation and the back end
    NEW_PASSES = auto()  # the new pass manager: the optimizer
    LEGACY_PASSES = auto()  # the code generator, and whatever shares its table
    ANALYSES = auto()
    SELECTION = auto()
    ALLOCATION = auto()
    DWARF = auto()
    PARSING = auto()
    OTHER = auto()


PASS_KINDS = (Kind.NEW_PASSES, Kind.LEGACY_PASSES)
CODE_GENERATOR_PARTS = (Kind.SELECTION, Kind.ALLOCATION, Kind.DWARF)

PASS_TITLE = "Pass execution timing report"
OLD_PASS_TITLE = f"... {PASS_TITLE} ..."
TITLES = {
    "Clang front-end time report": Kind.WHOLE,
    "Clang time report": Kind.WHOLE,
    "Miscellaneous Ungrouped Timers": Kind.STAGES,
    PASS_TITLE: Kind.LEGACY_PASSES,
    OLD_PASS_TITLE: Kind.LEGACY_PASSES,
    "Analysis execution timing report": Kind.ANALYSES,
    "Instruction Selection and Scheduling": Kind.SELECTION,
    "Register Allocation": Kind.ALLOCATION,
    "DWARF Emission": Kind.DWARF,
    "LLVM IR Parsing": Kind.PARSING,
}

# Rows that identify a group whose title is missing.
_KIND_BY_ROW = {
    FRONT_END: Kind.WHOLE,
    BACK_END_TIMER: Kind.STAGES,
    IR_TIMER: Kind.STAGES,
    "DAG Combining 1": Kind.SELECTION,
    "Instruction Scheduling Cleanup": Kind.SELECTION,
    "Seed Live Regs": Kind.ALLOCATION,
    "Debug Info Emission": Kind.DWARF,
    "Parse IR": Kind.PARSING,
}
_WRAPPER = re.compile(r"(?:WrapperPass|Wrapper|RepeatedPass|PassAdaptor|PassManager)(?:<|$)")
_ANALYSIS = re.compile(r"(?:Analysis|AA|AAManager|Proxy)$")


def is_wrapper(name: str) -> bool:
    return bool(_WRAPPER.search(name))


def _is_analysis(name: str) -> bool:
    return bool(_ANALYSIS.search(name.partition("<")[0]))


def add_up(costs: Iterable[Cost]) -> Cost:
    total: Cost = {}
    for cost in costs:
        for metric, value in cost.items():
            total[metric] = total.get(metric, 0.0) + value
    return total


@dataclass(eq=False)
class Group:
    """One table of an LLVM time report.

    The derived properties are cached, so use them only after all rows have been added.
    """

    title: str | None
    first_line: int
    last_line: int
    rows: list[Row] = field(default_factory=list)
    total: Cost = field(default_factory=dict)  # as printed; only `wall` if the last row is lost
    zero: tuple[str, ...] = ()  # metrics whose column LLVM left out because it held only zeros
    after_text: bool = False  # other output stands between it and the group before
    complete: bool = False
    torn: bool = False  # it is interleaved with other output

    @cached_property
    def timers(self) -> dict[str, Cost]:
        """Returns each timer's cost by name, summing repeated runs of a pass such as `X #2`."""
        timers: dict[str, Cost] = {}
        for name, cost in self.rows:
            if "#" in name:
                stem, mark, run = name.rpartition(" #")
                name = stem if mark and run.isdigit() else name
            timers[name] = add_up((timers[name], cost)) if name in timers else cost
        return timers

    @cached_property
    def kind(self) -> Kind:
        if WHOLE_TIMER in self.timers:  # LLVM 3 has it among the ungrouped timers
            return Kind.WHOLE
        kind = self._guess_kind() if self.title is None else TITLES.get(self.title, Kind.OTHER)
        if kind is Kind.LEGACY_PASSES:
            # The new manager prints class names, the legacy one descriptions.
            classes = sum(" " not in name.partition("<")[0] for name in self.timers)
            if 2 * classes > len(self.timers):
                return Kind.NEW_PASSES
        return kind

    def _guess_kind(self) -> Kind:
        if self.torn:
            return Kind.OTHER
        if sum(map(_is_analysis, self.timers)) > 0.8 * len(self.timers) and all(
            " " not in name.partition("<")[0] and not name.endswith("Pass") for name in self.timers
        ):
            return Kind.ANALYSES
        kinds = (_KIND_BY_ROW[name] for name in self.timers if name in _KIND_BY_ROW)
        return next(kinds, Kind.LEGACY_PASSES)

    @cached_property
    def nested(self) -> dict[str, Cost]:
        """Returns the costs, by timer name, of the rows whose time is also counted in other rows.

        Some LLVM releases never pause a timer in the new pass manager. A row then includes the time
        of everything that it runs. For those releases, the result holds the analyses and every pass
        that runs other passes. For other releases, the result is empty. The affected releases are
        recognised by the dots around the table's title.
        """
        if self.kind is not Kind.NEW_PASSES or self.title == PASS_TITLE:
            return {}
        timers = self.timers.items()
        return {name: cost for name, cost in timers if is_wrapper(name) or _is_analysis(name)}

    @cached_property
    def disjoint(self) -> dict[str, Cost]:
        return {name: cost for name, cost in self.timers.items() if name not in self.nested}

    @cached_property
    def cost(self) -> Cost:
        """Returns this LLVM timer table's total for each metric, such as wall time.

        Time that appears in several rows, as when one pass runs another, is counted once.
        """
        may_hide_nested = self.kind is Kind.NEW_PASSES and self.title != PASS_TITLE
        if self.nested or not self.total or (may_hide_nested and not self.complete):
            return add_up(self.disjoint.values())
        return self.total

    def fits(self, wall: float) -> bool:
        """Returns whether this LLVM timer table could come from a compilation of `wall` seconds.

        The table's timers must take at most `wall` seconds, plus a margin for rounding.
        """
        # The IR timer first runs while Clang sets up, before the timer of the whole compile starts.
        cost = self.timers.get(BACK_END_TIMER, {}) if self.kind is Kind.STAGES else self.cost
        return cost.get("wall", 0.0) <= wall + ROUNDING * (len(self.rows) + 4)


def whole_cost(group: Group) -> Cost:
    """Returns a whole compilation's cost by metric, read from the last table that Clang prints.

    Returns {} if the cost is unknown. The table's own Total row is not always usable, because that
    row counts module loading twice.
    """
    if group.torn:
        return {}
    if WHOLE_TIMER in group.timers:
        return group.timers[WHOLE_TIMER]
    if not group.complete:
        return {}
    if all(name in PHASES for name in group.timers):
        return group.cost
    return add_up(cost for name, cost in group.timers.items() if name in PHASES)
