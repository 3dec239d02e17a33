"""Turns one gprof report into a unit, its rows and its edges."""

from collections import Counter, defaultdict

from ctview.model.builder import ProfileBuilder
from ctview.model.facts import PARTIAL_VIEWS
from ctview.parsers.gprof.line_mode import functions_of, is_line_mode
from ctview.parsers.gprof.records import ROUNDING, Report, Symbol, Warn
from ctview.parsers.gprof.symbols import Calls, Node, join_tables
from ctview.parsers.gprof.totals import per_call_unit, total_from_calls, whole_run
from ctview.source.demangle import demangle

_MEMBERS_NAMED = 4


def add_report(builder: ProfileBuilder, report: Report, warn: Warn) -> None:
    if not (report.flat_heading.seen or report.graph_heading.seen):
        warn(report.line, "the gprof table has no heading; its times are taken to be seconds")
    nodes, calls = join_tables(report)
    whole, is_cut = whole_run(report, warn)
    unit = _Unit(builder, report, whole, is_cut=is_cut)
    if unit.whole == 0:
        warn(report.line, "gprof took no samples: the run was too short, or spent in libraries")
    if is_line_mode(nodes):
        unit.add_lines(nodes, calls)
        return
    unit.add_functions(nodes, calls)
    # A caller with no time and no calls, often `main`, has no entry even in a whole graph.
    called = {callee for (_, callee), arc in calls.items() if arc.calls}
    if missing := sum(not (node.entry or node.symbol.hidden) for node in called):
        text = f"the gprof call graph is cut short: no entry for {missing} of its functions"
        warn(report.graph_heading.line, text)
    if any(_tables_disagree(node, report) for node in nodes):
        warn(report.line, "gprof's flat profile and call graph disagree: are they of one run?")


def _tables_disagree(node: Node, report: Report) -> bool:
    if node.own is None or node.entry is None:
        return False
    scale = report.graph_heading.scale
    error = 3 * ROUNDING * max(scale, report.flat_heading.scale)
    return abs(node.own - node.entry.own * scale) > error


class _Unit:
    def __init__(
        self, builder: ProfileBuilder, report: Report, whole: float, *, is_cut: bool
    ) -> None:
        self.whole = whole
        self._builder, self._report = builder, report
        # Only the flat profile is sorted by self time, so that its last row bounds the others.
        facts = {PARTIAL_VIEWS: "functions lines"} if is_cut and report.flat else {}
        self._id = builder.add_unit(None, self._cost(whole), facts=facts)
        self._copies: Counter[tuple[str, str | None, int | None]] = Counter()

    def add_functions(self, nodes: list[Node], calls: Calls) -> None:
        per_call, cycles = per_call_unit(self._report), self._cycle_notes(nodes)
        scale = self._report.graph_heading.scale
        entries = {}
        for node in nodes:
            total = self._total(node, per_call)
            entry = entries[node] = self._add_function(node.symbol, node.own, total, node.calls)
            notes = [cycles[node.symbol.cycle]] if node.symbol.cycle is not None else []
            if recursion := calls.get((node, node)):
                notes.append(_recursion_note(recursion.calls))
            if node.entry and node.entry.spontaneous:
                notes.append("gprof did not see who calls it.")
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
        """Adds the rows of `gprof -l`. It passes no time up to callers, so none has a total."""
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
                self._builder.note(entry, "The count includes any recursive calls.")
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
        name, file, line = key = demangle(symbol.name), symbol.file, symbol.line
        entry = self._builder.entry("functions", name, file=file, line=line, copy=self._copies[key])
        self._copies[key] += 1
        self._builder.add(
            entry, self._id, own=self._cost(own), total=self._cost(total), count=count
        )
        return entry

    def _total(self, node: Node, per_call: float | None) -> float | None:
        if node.entry:
            return max(self._inclusive(node.entry.own + node.entry.children), node.own or 0)
        total = total_from_calls(node.row, per_call) if node.row else None
        return None if total is None else min(total * self._report.flat_heading.scale, self.whole)

    def _inclusive(self, graph_time: float) -> float:
        """Caps a total at the whole run, which the sum of two rounded times can pass."""
        return min(graph_time * self._report.graph_heading.scale, self.whole)

    def _cycle_notes(self, nodes: list[Node]) -> dict[int | None, str]:
        members: defaultdict[int | None, list[str]] = defaultdict(list)
        for node in nodes:
            if node.symbol.cycle is not None:
                members[node.symbol.cycle].append(demangle(node.symbol.name))
        notes = {}
        for cycle, names in members.items():
            more = len(names) - _MEMBERS_NAMED
            listed = ", ".join(names[:_MEMBERS_NAMED]) + (f" and {more} more" if more > 0 else "")
            notes[cycle] = (
                f"In cycle {cycle} ({listed}). Its total leaves out calls to the other members."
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
    return f"Recursive calls, which the count leaves out: {calls:,}."
