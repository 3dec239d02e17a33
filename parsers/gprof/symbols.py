"""Joins what the flat table and the call graph say about each symbol."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass

from ctview.parsers.gprof.records import Arc, FlatRow, GraphEntry, Report, Symbol


@dataclass(eq=False)
class Node:
    """A function or, in line mode, a run of instructions. Its times are scaled."""

    symbol: Symbol
    own: float | None = None
    calls: int | None = None
    row: FlatRow | None = None
    entry: GraphEntry | None = None


Calls = dict[tuple[Node, Node], Arc]


def join_tables(report: Report) -> tuple[list[Node], Calls]:
    """Returns the symbols, those of the flat table first, and the calls between them."""
    by_index, calls = _graph_nodes(report)
    flat = [
        Node(row.symbol, row.own * report.flat_heading.scale, row.calls, row) for row in report.flat
    ]
    twins = _pair(flat, list(by_index.values()))
    for node, twin in twins.items():
        twin.own, twin.row = node.own, node.row
        twin.calls = twin.calls if node.calls is None else node.calls
    nodes = [twins.get(node, node) for node in flat]
    return nodes + [node for node in by_index.values() if node.row is None], calls


def _graph_nodes(report: Report) -> tuple[dict[int | None, Node], Calls]:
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
    """Yields the lines that are calls. One with no times is recursion, or else prose."""
    for arc in arcs:
        recursive = arc.symbol == entry.symbol or arc.symbol.cycle is not None
        if (recursive or arc.own is not None) and not arc.symbol.whole_cycle:
            yield arc


def _label(node: Node) -> Hashable:
    # Each table is wrapped at other places, and a `>` that starts a line may be lost.
    name = node.symbol.name.replace(">", "").replace(" ", "")
    return name, node.symbol.file, node.symbol.line, node.symbol.address


# GNU's flat table has no indices, so functions of one name are told apart by their numbers.
_LIKENESSES: tuple[Callable[[Node], Hashable], ...] = (
    lambda node: node.symbol.index,
    lambda node: (node.symbol.name, _label(node), node.calls, node.own),
    lambda node: (_label(node), node.calls, node.own),
    lambda node: (_label(node), node.calls),
    _label,
)


def _pair(flat: list[Node], graph: list[Node]) -> dict[Node, Node]:
    twins: dict[Node, Node] = {}
    for likeness in _LIKENESSES:
        taken = set(twins.values())
        free: defaultdict[Hashable, deque[Node]] = defaultdict(deque)
        for node in graph:
            if node not in taken:
                free[likeness(node)].append(node)
        for node in flat:
            if node not in twins and (alike := free.get(likeness(node))):
                twins[node] = alike.popleft()
        flat = [node for node in flat if node.symbol.index is None]
    return twins
