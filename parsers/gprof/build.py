"""Adds the functions, source lines and calls of one gprof report to a profile."""

from collections import Counter, defaultdict
from math import floor

from ctview.model.builder import ProfileBuilder
from ctview.model.display import first_few
from ctview.model.facts import PARTIAL_VIEWS
from ctview.parsers.gprof.symbols import Calls, Node, functions_of, is_line_mode, join_tables
from ctview.parsers.gprof.syntax import ROUNDING, FlatRow, GprofReport, Symbol
from ctview.parsers.profile_helpers import DistinctEntries, Warn
from ctview.source.demangle import demangle

_MEMBERS_NAMED = 4

_PREFIXES = {prefix.strip(): 1000.0 ** (4 - step) for step, prefix in enumerate("TGMK munpfa")}
_PERCENT_ROUNDING = 0.05
_NEGLIGIBLE = 0.01


def add_report(builder: ProfileBuilder, report: GprofReport, warn: Warn) -> None:
    if not (report.flat_heading.seen or report.graph_heading.seen):
        warn(report.line, "the gprof table has no heading; its times are taken to be seconds")
    nodes, calls = join_tables(report)
    whole, is_cut = _whole_run(report, warn)
    writer = _ReportWriter(builder, report, whole, is_cut=is_cut)
    if writer.whole == 0:
        warn(
            report.line,
            "gprof took no samples: the run was too short, or spent its time in libraries",
        )
    if is_line_mode(nodes):
        writer.add_lines(nodes, calls)
        return
    writer.add_functions(nodes, calls)
    # A caller with no time and no calls, often `main`, has no entry even in a whole graph.
    called = {callee for (_, callee), arc in calls.items() if arc.calls}
    if missing := sum(not (node.entry or node.symbol.hidden) for node in called):
        text = f"the gprof call graph is cut short: no entry for {missing} of its functions"
        warn(report.graph_heading.line, text)
    if any(_tables_disagree(node, report) for node in nodes):
        warn(report.line, "gprof's flat profile and call graph disagree; are they of the same run?")


def _tables_disagree(node: Node, report: GprofReport) -> bool:
    if node.own is None or node.entry is None:
        return False
    scale = report.graph_heading.scale
    error = 3 * ROUNDING * max(scale, report.flat_heading.scale)
    return abs(node.own - node.entry.own * scale) > error


class _ReportWriter:
    def __init__(
        self, builder: ProfileBuilder, report: GprofReport, whole: float, *, is_cut: bool
    ) -> None:
        self.whole = whole
        self._builder, self._report = builder, report
        # Only the flat profile is sorted by self time, so only its last row bounds missing rows.
        facts = {PARTIAL_VIEWS: "functions lines"} if is_cut and report.flat else {}
        self._id = builder.add_unit(None, self._cost(whole), facts=facts)
        self._functions = DistinctEntries(builder)

    def add_functions(self, nodes: list[Node], calls: Calls) -> None:
        per_call, cycles = _per_call_unit(self._report), self._cycle_notes(nodes)
        scale = self._report.graph_heading.scale
        entries = {}
        for node in nodes:
            total = self._total(node, per_call)
            entry = entries[node] = self._add_function(node.symbol, node.own, total, node.calls)
            notes = [cycles[node.symbol.cycle]] if node.symbol.cycle is not None else []
            if recursion := calls.get((node, node)):
                notes.append(_recursion_note(recursion.calls))
            if node.entry and node.entry.spontaneous:
                notes.append("gprof recorded no caller of this function.")
            if notes:
                self._builder.note(entry, " ".join(notes))
        for (caller, callee), arc in calls.items():
            own = None if arc.own is None else arc.own * scale
            total = None if arc.own is None else self._inclusive(arc.own + arc.children)
            self._builder.link(
                entries[caller],
                entries[callee],
                own=self._cost(own),
                total=self._cost(total),
                count=arc.calls,
            )

    def add_lines(self, nodes: list[Node], calls: Calls) -> None:
        """Adds the rows of gprof's line-by-line mode, `gprof -l`.

        In that mode gprof propagates no time to callers, so no row has an inclusive time.
        """
        functions = functions_of(nodes)
        start = {node: function[0] for function in functions for node in function}
        counts: Counter[tuple[Node, Node]] = Counter()
        recursive: Counter[Node] = Counter()
        for (caller, callee), arc in calls.items():
            counts[start[caller], start[callee]] += arc.calls
            # Calls from another line of the same function are in the printed count.
            if caller is not callee and start[caller] is start[callee]:
                recursive[start[callee]] += arc.calls
        entries = {}
        for function in functions:
            first = function[0]
            times = [node.own for node in function if node.own is not None]
            count = first.calls and max(first.calls - recursive[first], 0)
            entry = self._add_function(first.symbol, sum(times) if times else None, None, count)
            entries[first] = entry
            if counts[first, first]:
                self._builder.note(entry, _recursion_note(counts[first, first]))
            elif count and not first.entry:
                self._builder.note(entry, "The call count includes any recursive calls.")
        self._add_line_rows({node: entries[start[node]] for node in nodes})
        for (caller, callee), count in counts.items():
            self._builder.link(entries[caller], entries[callee], count=count)

    def _add_line_rows(self, function_of: dict[Node, int]) -> None:
        times: defaultdict[tuple[int, str, int | None], float] = defaultdict(float)
        for node, function in function_of.items():
            if node.symbol.file and node.own is not None:
                times[function, node.symbol.file, node.symbol.line] += node.own
        for (function, file, line), time in times.items():
            entry = self._builder.entry("lines", f"{file}:{line}", file=file, line=line)
            self._builder.add(entry, self._id, own=self._cost(time))
            self._builder.link(function, entry, own=self._cost(time), total=self._cost(time))

    def _add_function(
        self, symbol: Symbol, own: float | None, total: float | None, count: int | None
    ) -> int:
        entry = self._functions.add(demangle(symbol.name), symbol.file, symbol.line)
        self._builder.add(
            entry, self._id, own=self._cost(own), total=self._cost(total), count=count
        )
        return entry

    def _total(self, node: Node, per_call: float | None) -> float | None:
        if node.entry:
            return max(self._inclusive(node.entry.own + node.entry.children), node.own or 0)
        total = _total_from_calls(node.row, per_call) if node.row else None
        return None if total is None else min(total * self._report.flat_heading.scale, self.whole)

    def _inclusive(self, graph_time: float) -> float:
        """Converts an inclusive time from the unit of gprof's call graph to the profile's unit.

        The result is capped at the time of the whole run. gprof rounds the self and children times,
        so their sum can be slightly too large.
        """
        return min(graph_time * self._report.graph_heading.scale, self.whole)

    def _cycle_notes(self, nodes: list[Node]) -> dict[int | None, str]:
        members: defaultdict[int | None, list[str]] = defaultdict(list)
        for node in nodes:
            if node.symbol.cycle is not None:
                members[node.symbol.cycle].append(demangle(node.symbol.name))
        notes = {}
        for cycle, names in members.items():
            listed = first_few(names, _MEMBERS_NAMED)
            notes[cycle] = (
                f"In cycle {cycle} ({listed}). The functions of a cycle call each other "
                "recursively. This function's total time excludes its calls to the others."
            )
        for entry in self._report.graph:
            if entry.symbol.whole_cycle and entry.symbol.cycle in notes:
                time = self._inclusive(entry.own + entry.children)
                metric = self._report.metric
                size = f"{time:.2f} s" if metric == "cpu" else f"{time:,.0f} {metric}"
                notes[entry.symbol.cycle] += f" The whole cycle takes {size}."
        return notes

    def _cost(self, time: float | None) -> dict[str, float]:
        return {} if time is None else {self._report.metric: round(time, 2)}


def _recursion_note(calls: int) -> str:
    return f"Recursive calls, which are not in the call count: {calls:,}."


def _whole_run(report: GprofReport, warn: Warn) -> tuple[float, bool]:
    """Returns the time of a whole gprof run, and whether the report's table is truncated.

    The time is the sum of all self times, including an estimate for the missing rows.
    """
    if report.flat:
        heading = report.flat_heading
        # gprof rounds the running sum once, so it is better than a sum of rounded rows.
        listed, error = max(row.cumulative for row in report.flat), ROUNDING
        shares = [(row.own - ROUNDING, row.percent) for row in report.flat]
        stated = heading.total or report.graph_heading.total
    else:
        heading = report.graph_heading
        entries = [entry for entry in report.graph if not entry.symbol.whole_cycle]
        listed, error = round(sum(entry.own for entry in entries), 2), ROUNDING * len(entries)
        shares = [(row.own + row.children - 2 * ROUNDING, row.percent) for row in report.graph]
        stated = heading.total
    whole = stated or _least_whole(shares)
    if whole > listed * (1 + _NEGLIGIBLE) + error:
        size = f"{whole:.2f}" if stated else f"at least {whole:.2f}"
        warn(heading.line, f"the gprof table is cut short: it lists {listed:.2f} of {size}")
        return whole * heading.scale, True
    return (listed if report.flat else stated or max(listed, whole)) * heading.scale, False


def _least_whole(shares: list[tuple[float, float]]) -> float:
    """Estimates a run's total time from gprof rows, given as (time, percentage of the total).

    The percentages are rounded, so this returns the smallest total that agrees with every row.
    """
    wholes = (100 * time / (percent + _PERCENT_ROUNDING) for time, percent in shares if percent)
    return floor(max(wholes, default=0) * 100) / 100


def _per_call_unit(report: GprofReport) -> float | None:
    """Returns the factor that converts gprof's per-call times to the unit of its self times.

    For example, the factor is 0.001 for `ms/call`. Returns None if the unit is unknown.
    """
    if printed := report.flat_heading.per_call_unit:
        return _PREFIXES[printed.removesuffix("s/call")]
    units = list(_PREFIXES.values())
    for row in report.flat:
        if calls := row.calls:
            units = [
                unit
                for unit in units
                if abs(row.own - row.own_per_call * calls * unit)
                <= 1.01 * ROUNDING * (1 + calls * unit)
            ]
    return units[0] if len(units) == 1 else None


def _total_from_calls(row: FlatRow, unit: float | None) -> float | None:
    """Estimates a function's inclusive time from gprof's flat profile, as calls × total per call.

    Returns None if the rounding error of the time per call makes the product too inexact.
    """
    if unit is None or not row.calls:
        return None
    total, error = row.total_per_call * row.calls * unit, ROUNDING * row.calls * unit
    if error > max(ROUNDING, total * _NEGLIGIBLE):
        return None
    return row.own if row.total_per_call == row.own_per_call else max(row.own, round(total, 2))
