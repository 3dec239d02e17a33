"""Learns the layout of one compiler executable, once for all its processes."""

from __future__ import annotations

import os
import re
from struct import Struct

from ctview.live.gcc.exported_symbols import Exports, Symbol, read_exports
from ctview.live.gcc.line_maps import LineLayout, find_line_layout
from ctview.live.gcc.memory import Memory, Torn
from ctview.live.gcc.trees import TreeLayout, find_tree_layout
from ctview.live.processors import NAMES

NEWEST_TESTED = 16

CODE_NAME = "_Z18get_tree_code_name9tree_code"
INSTANTIATION = "_Z21current_instantiationv"
CONSTEXPR_CALLS = "_Z16cx_error_contextv"
FREE = "_Z8ggc_freePv"  # returns at once while the garbage collector runs
# True until the front end returns, and so the exact start of `phase opt and generate`.
IN_FRONT_END = "ggc_protect_identifiers"
_NEEDED = (
    IN_FRONT_END,
    CODE_NAME,
    FREE,
    "current_pass",
    "current_function_decl",
    "input_location",
    "line_table",
    "integer_types",
)
_CXX_ONLY = ("at_eof", INSTANTIATION, CONSTEXPR_CALLS)

_AUXILIARY_PAIR, _AT_ENTRY = Struct("QQ"), 9
_INT = 5  # in integer_types


class Unsupported(Exception):
    """Says why this executable cannot be read at all."""


class Program:
    def __init__(self, path: str, exports: Exports) -> None:
        self.path, self._exports = path, exports
        self.name = os.path.basename(path)
        self.trees: TreeLayout | None = None
        self.lines: LineLayout | None = None
        self.level_form: Struct | None = None  # of a level of template instantiation
        self._statics: dict[str, int] = {}

    @classmethod
    def of(cls, pid: int) -> Program:
        link = f"/proc/{pid}/exe"  # the path may mean another file in our mount namespace
        path = os.readlink(link)
        is_cxx = os.path.basename(path).startswith("cc1plus")
        exports = read_exports(link, _NEEDED + _CXX_ONLY * is_cxx)
        if exports is None:
            raise Unsupported(f"it is not a 64-bit program for {NAMES}")
        if not exports.symbols.keys() >= set(_NEEDED):
            raise Unsupported("it lacks the symbols that a GCC with plug-in support exports")
        return cls(path, exports)

    @property
    def version(self) -> int | None:
        """Returns the major version, after which GCC names its compilers' folder."""
        found = re.search(r"/(\d{1,3})(?:[.-][^/]*)?/[^/]*$", self.path)
        return int(found[1]) if found else None

    def load_bias(self, pid: int) -> int:
        if not self._exports.movable:
            return 0
        with open(f"/proc/{pid}/auxv", "rb") as file:
            entry: int = dict(_AUXILIARY_PAIR.iter_unpack(file.read())).get(_AT_ENTRY, 0)
        if not entry:  # exec is still under way
            raise Torn
        return entry - self._exports.entry

    def symbols(self, bias: int) -> dict[str, Symbol]:
        linked = self._exports.symbols
        return {name: Symbol(address + bias, size) for name, (address, size) in linked.items()}

    def learn_trees(self, memory: Memory, symbols: dict[str, Symbol]) -> TreeLayout:
        """Learns the layout of nodes. Raises Torn until GCC has started, or if it is unknown."""
        if self.trees is None:
            int_type = memory.word(symbols["integer_types"].address + 8 * _INT)
            function, instructions = symbols[CODE_NAME], self._exports.processor.instructions
            tables = instructions.addresses(memory.read(*function), function.address)
            self.trees = find_tree_layout(memory, int_type, tables)
        return self.trees

    def learn_lines(self, memory: Memory, symbols: dict[str, Symbol]) -> LineLayout:
        if self.lines is None:
            table = memory.word(symbols["line_table"].address)
            fewest = 1 if self.name.startswith("lto1") else 3  # it may never have more than one
            self.lines = find_line_layout(memory, table, symbols["input_location"].size, fewest)
        return self.lines

    def static_behind(self, name: str, memory: Memory, symbols: dict[str, Symbol]) -> int | None:
        """Returns the address of the one unexported variable that a small function reads."""
        if name not in symbols:
            return None
        function = symbols[name]
        if name not in self._statics:
            instructions = self._exports.processor.instructions
            read = instructions.flags_read if name == FREE else instructions.pointers_read
            targets = set(read(memory.read(*function), function.address))
            if len(targets) != 1:
                return None
            self._statics[name] = targets.pop() - function.address
        return function.address + self._statics[name]
