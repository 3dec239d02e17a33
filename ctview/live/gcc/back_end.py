"""Reads from GCC's memory which function is being optimized, and by which pass."""

from __future__ import annotations

from functools import lru_cache
from struct import Struct

from ctview.live.gcc.memory import Memory, TornRead
from ctview.live.gcc.places import NOWHERE, Places
from ctview.live.gcc.rows import Rows, Stack
from ctview.live.gcc.trees import DECL_LOCATION, Node, Trees
from ctview.source.demangle import demangle
from ctview.source.function_names import fortran_name

_PASS = Struct("8xI4xQ")  # kind and name
_PASS_KINDS = 4
_demangle = lru_cache(maxsize=4096)(demangle)  # inline functions come again in each unit


class BackEnd:
    def __init__(self, memory: Memory, rows: Rows) -> None:
        self._memory, self._rows = memory, rows
        self._passes = {0: rows.unaccounted}
        self._functions: dict[tuple[int, int], Stack] = {}

    def pass_row(self, address: int) -> int:
        if address not in self._passes:
            kind, name = self._memory.unpack(_PASS, address)
            if kind >= _PASS_KINDS:
                raise TornRead
            # A star only says that the pass has no dump file.
            self._passes[address] = self._rows.add("passes", self._memory.text(name).lstrip("*"))
        return self._passes[address]

    def function_rows(self, address: int, trees: Trees, places: Places | None) -> Stack:
        function = trees.expect("function_decl", address)
        key = address, function[trees.decl_uid]
        stack = self._functions.get(key)
        if stack is None:
            place = places.at(function[DECL_LOCATION]) if places else NOWHERE
            row = self._rows.add("functions", _name(function, trees), place.file, place.line)
            stack = self._functions[key] = (*place.own, row)
        return stack


def _name(function: Node, trees: Trees) -> str:
    """Returns the function's name. A clone such as `f.constprop.0` counts as its original."""
    if function[trees.assembler_name]:
        symbol = trees.identifier(function[trees.assembler_name]).partition(".")[0]
        if symbol.startswith("_Z"):
            return _demangle(symbol)
        if in_module := fortran_name(symbol):
            return "::".join(in_module)
    name = trees.identifier(function[trees.decl_name])
    return name.partition(".")[0] or name
