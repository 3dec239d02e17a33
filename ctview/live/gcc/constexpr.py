"""Reads the constexpr calls that the C++ front end is evaluating."""

from __future__ import annotations

from struct import Struct

from ctview.live.gcc.memory import Memory, TornRead
from ctview.live.gcc.names import Names
from ctview.live.gcc.places import Places, SourceLocation
from ctview.live.gcc.rows import Rows, Stack
from ctview.live.gcc.trees import DECL_LOCATION, EXPRESSION_LOCATION, FIRST_OPERAND, Node, Trees

_VECTOR = Struct("II")  # capacity and length; the calls follow
_MAX_CALL_DEPTH = 1 << 16
_CALLS = ("call_expr", "aggr_init_expr")
_CALLEE = FIRST_OPERAND + 1


def calls_in(memory: Memory, vector: int) -> Node:
    """Reads GCC's stack of constexpr calls. Returns the call nodes' addresses, outermost first."""
    capacity, length = memory.unpack(_VECTOR, vector)
    if length > min(capacity, _MAX_CALL_DEPTH):
        raise TornRead
    return tuple(memoryview(memory.read(vector + 8, 8 * length)).cast("Q")) if length else ()


class Evaluations:
    def __init__(self, trees: Trees, names: Names, places: Places, rows: Rows) -> None:
        self._trees, self._names, self._places, self._rows = trees, names, places, rows
        self._outermost: Node = ()
        self._callees: dict[int, int] = {}  # no call is freed while the outermost one lasts

    def describe(self, calls: Node) -> tuple[SourceLocation, Stack]:
        """Returns the source location of the outermost constexpr call, and the stack of functions.

        `calls` holds the addresses of GCC's call nodes, outermost first. In the result, each
        function is a row number in the profile's `constexpr` table. The innermost function is last.
        Repeated entries from recursion are omitted.
        """
        outermost = self._call(calls[0])
        identity = (calls[0], *outermost[: _CALLEE + 1])
        if identity != self._outermost:
            self._outermost, self._callees = identity, {}
        callees = self._callees
        for call in calls:
            if call not in callees:
                callees[call] = self._callee(self._call(call))
        stack = tuple(dict.fromkeys(map(callees.__getitem__, calls)))
        if stack[-1] != callees[calls[-1]]:
            stack += (callees[calls[-1]],)
        return self._places.at(outermost[EXPRESSION_LOCATION]), stack

    def _call(self, address: int) -> Node:
        kind, node = self._trees.node(address)
        if kind not in _CALLS:
            raise TornRead
        return node

    def _callee(self, call: Node) -> int:
        kind, pointer = self._trees.node(call[_CALLEE])
        if kind != "addr_expr":
            return self._rows.add("constexpr", "(indirect call)")
        function = self._trees.expect("function_decl", pointer[FIRST_OPERAND])
        name, _ = self._names.qualified("function_decl", function)
        place = self._places.at(function[DECL_LOCATION])
        return self._rows.add("constexpr", name, place.file, place.line)
