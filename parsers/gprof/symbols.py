"""Matches the rows of gprof's flat profile with its call graph, and groups lines into functions."""

from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass

from ctview.parsers.gprof.syntax import Arc, FlatRow, GprofReport, GraphEntry, Symbol


@dataclass(eq=False)
class Node:
    """A function in a gprof report or, with `gprof -l`, a range of instructions.

    `own` is its self time, already multiplied by any (K), (M) or (G) factor in the table's heading.
    """

    symbol: Symbol
    own: float | None = None
    calls: int | None = None
    row: FlatRow | None = None
    entry: GraphEntry | None = None


Calls = dict[tuple[Node, Node], Arc]


def join_tables(report: GprofReport) -> tuple[list[Node], Calls]:
    """Merges gprof's flat profile and call graph into one node for each symbol.

    Returns the nodes, those of the flat profile first, and the calls between them.
    """
    by_index, calls = _graph_nodes(report)
    flat = [
        Node(row.symbol, row.own * report.flat_heading.scale, row.calls, row) for row in report.flat
    ]
    twins = _match_nodes(flat, list(by_index.values()))
    for node, twin in twins.items():
        twin.own, twin.row = node.own, node.row
        twin.calls = twin.calls if node.calls is None else node.calls
    nodes = [twins.get(node, node) for node in flat]
    return nodes + [node for node in by_index.values() if node.row is None], calls


def _graph_nodes(report: GprofReport) -> tuple[dict[int | None, Node], Calls]:
    entries = [entry for entry in report.graph if not entry.symbol.whole_cycle]
    scale = report.graph_heading.scale
    nodes = {
        entry.symbol.index: Node(entry.symbol, entry.own * scale, entry.calls, entry=entry)
        for entry in entries
    }
    calls: Calls = {}
    for entry in entries:
        node = nodes[entry.symbol.index]
        for arc in _calls_among(entry.callers, entry):
            calls[nodes.setdefault(arc.symbol.index, Node(arc.symbol)), node] = arc
        for arc in _calls_among(entry.callees, entry):
            callee = nodes.setdefault(arc.symbol.index, Node(arc.symbol))
            calls[node, callee] = arc
            if callee.entry is None and callee.symbol.cycle is None:
                callee.calls = arc.callee_calls
        if entry.recursive_calls:
            calls[node, node] = Arc(entry.symbol, entry.recursive_calls, None, None, 0)
    return nodes, calls


def _calls_among(arcs: list[Arc], entry: GraphEntry) -> Iterator[Arc]:
    """Filters the caller or callee lines of a gprof call graph entry, yielding only real calls.

    A line is a real call if it has times or is a recursive call. (gprof prints no times for
    recursive calls.) Any other line is unrelated text that happened to parse as a call.
    """
    for arc in arcs:
        recursive = arc.symbol == entry.symbol or arc.symbol.cycle is not None
        if (recursive or arc.own is not None) and not arc.symbol.whole_cycle:
            yield arc


def _label(node: Node) -> Hashable:
    # Each table is wrapped at other places, and a `>` that starts a line may be lost.
    name = node.symbol.name.replace(">", "").replace(" ", "")
    return name, node.symbol.file, node.symbol.line, node.symbol.address


# GNU's flat table has no indices, so functions of one name are told apart by their numbers.
_MATCH_KEYS: tuple[Callable[[Node], Hashable], ...] = (
    lambda node: node.symbol.index,
    lambda node: (node.symbol.name, _label(node), node.calls, node.own),
    lambda node: (_label(node), node.calls, node.own),
    lambda node: (_label(node), node.calls),
    _label,
)


def _match_nodes(flat: list[Node], graph: list[Node]) -> dict[Node, Node]:
    twins: dict[Node, Node] = {}
    for match_key in _MATCH_KEYS:
        taken = set(twins.values())
        free: defaultdict[Hashable, deque[Node]] = defaultdict(deque)
        for node in graph:
            if node not in taken:
                free[match_key(node)].append(node)
        for node in flat:
            if node not in twins and (alike := free.get(match_key(node))):
                twins[node] = alike.popleft()
        flat = [node for node in flat if node.symbol.index is None]
    return twins


def is_line_mode(nodes: list[Node]) -> bool:
    """Returns whether a gprof report's rows are source lines, as with `gprof -l`.

    Such rows normally include a code address. Old gprof versions print no address. Their output is
    recognised when one function has rows for several lines of the same file.
    """
    lines: dict[tuple[str, str], int | None] = {}
    for node in nodes:
        symbol = node.symbol
        if symbol.file:
            first_line = lines.setdefault((symbol.name, symbol.file), symbol.line)
            if symbol.address is not None or symbol.line != first_line:
                return True
    return False


def functions_of(nodes: list[Node]) -> list[list[Node]]:
    """Groups the rows of `gprof -l` by function. Each group starts with the entry point's row."""
    by_name: defaultdict[str, list[Node]] = defaultdict(list)
    for node in nodes:
        by_name[node.symbol.name].append(node)
    return [
        sorted(function, key=_entry_first)
        for rows in by_name.values()
        for function in _split_same_name(rows)
    ]


def _entry_first(node: Node) -> tuple[bool, bool, int, int]:
    symbol = node.symbol
    return symbol.file is None, node.calls is None, symbol.address or 0, symbol.line or 0


def _split_same_name(rows: list[Node]) -> list[list[Node]]:
    """Splits the `gprof -l` rows that share a function name into separate functions.

    Each row with a call count starts another function. File names cannot decide this, because
    inlining brings lines of other files into a function.
    """
    starts = sorted(node.symbol.address or 0 for node in rows if node.calls)
    functions: defaultdict[object, list[Node]] = defaultdict(list)
    for node in rows:
        symbol = node.symbol
        if symbol.file is None:
            functions[node].append(node)
        elif symbol.address is None:
            functions[symbol.file if len(starts) > 1 else None].append(node)
        else:
            functions[max(bisect_right(starts, symbol.address), 1)].append(node)
    return list(functions.values())
