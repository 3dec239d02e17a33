"""Gathers the rows of `gprof -l` into functions."""

from bisect import bisect_right
from collections import defaultdict

from ctview.parsers.gprof.symbols import Node


def is_line_mode(nodes: list[Node]) -> bool:
    """Says whether the rows are source lines.

    Old versions print no address, so there the sign is a function with several lines in one file.
    """
    lines: dict[tuple[str, str], int | None] = {}
    return any(
        symbol.address is not None
        or lines.setdefault((symbol.name, symbol.file), symbol.line) != symbol.line
        for symbol in (node.symbol for node in nodes)
        if symbol.file
    )


def functions_of(nodes: list[Node]) -> list[list[Node]]:
    """Returns the rows of each function, with the one at which it starts first."""
    by_name: defaultdict[str, list[Node]] = defaultdict(list)
    for node in nodes:
        by_name[node.symbol.name].append(node)
    return [
        sorted(function, key=_earliness)
        for namesakes in by_name.values()
        for function in _tell_apart(namesakes)
    ]


def _earliness(node: Node) -> tuple[bool, bool, int, int]:
    symbol = node.symbol
    return symbol.file is None, node.calls is None, symbol.address or 0, symbol.line or 0


def _tell_apart(namesakes: list[Node]) -> list[list[Node]]:
    """Divides the rows of one name into functions.

    Each row with a count of calls starts another. The file does not tell, because inlining brings
    lines of other files into a function.
    """
    starts = sorted(node.symbol.address or 0 for node in namesakes if node.calls)
    functions: defaultdict[object, list[Node]] = defaultdict(list)
    for node in namesakes:
        symbol = node.symbol
        if symbol.file is None:
            functions[node].append(node)
        elif symbol.address is None:
            functions[symbol.file if len(starts) > 1 else None].append(node)
        else:
            functions[max(bisect_right(starts, symbol.address), 1)].append(node)
    return list(functions.values())
