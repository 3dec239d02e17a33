"""Detects the data layout of a GCC executable once, for all the processes that run it."""

from __future__ import annotations

import mmap
import os
import re
from array import array
from collections.abc import Iterable
from struct import Struct
from typing import NamedTuple

from ctview.live.gcc.line_maps import LineLayout, find_line_layout
from ctview.live.gcc.memory import Memory, TornRead
from ctview.live.gcc.trees import TreeLayout, find_tree_layout
from ctview.live.processors import BY_ELF_MACHINE, NAMES, Processor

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

# The parts of ELF that `read_exports` needs
_HEADER = Struct("<6s10xHH4xQ8xQ12xH")
_SECTION = Struct("<4xI16xQQI20x")
_SYMBOL = Struct("<6xHQQ")
_MAGIC = b"\x7fELF\x02\x01"  # 64 bits, little-endian
_POSITION_INDEPENDENT = 3
_SYMBOL_TABLES = (11, 2)  # the dynamic one, then that of a compiler that was not stripped


class Unsupported(Exception):
    """Raised when a compiler executable cannot be sampled at all. The message gives the reason."""


class GccExecutable:
    def __init__(self, path: str, exports: Exports) -> None:
        self.path, self._exports = path, exports
        self.name = os.path.basename(path)
        self.trees: TreeLayout | None = None
        self.lines: LineLayout | None = None
        self.level_form: Struct | None = None  # of a level of template instantiation
        self._statics: dict[str, int] = {}

    @classmethod
    def of(cls, pid: int) -> GccExecutable:
        link = f"/proc/{pid}/exe"  # the path may mean another file in our mount namespace
        path = os.readlink(link)
        is_cxx = os.path.basename(path).startswith("cc1plus")
        exports = read_exports(link, _NEEDED + _CXX_ONLY if is_cxx else _NEEDED)
        if exports is None:
            raise Unsupported(f"the compiler is not a 64-bit program for {NAMES}")
        if not exports.symbols.keys() >= set(_NEEDED):
            raise Unsupported(
                "the compiler lacks the symbols that ctview needs; GCC exports them only if it was "
                "built with plug-in support"
            )
        return cls(path, exports)

    @property
    def version(self) -> int | None:
        """GCC's major version, taken from the name of the executable's directory, or None."""
        match = re.search(r"/(\d{1,3})(?:[.-][^/]*)?/[^/]*$", self.path)
        return int(match[1]) if match else None

    def load_bias(self, pid: int) -> int:
        if not self._exports.is_position_independent:
            return 0
        with open(f"/proc/{pid}/auxv", "rb") as file:
            entry: int = dict(_AUXILIARY_PAIR.iter_unpack(file.read())).get(_AT_ENTRY, 0)
        if not entry:  # exec is still under way
            raise TornRead
        return entry - self._exports.entry

    def symbols(self, bias: int) -> dict[str, Symbol]:
        linked = self._exports.symbols
        return {name: Symbol(address + bias, size) for name, (address, size) in linked.items()}

    def learn_trees(self, memory: Memory, symbols: dict[str, Symbol]) -> TreeLayout:
        """Detects the layout of GCC's `tree` nodes, and caches it.

        Raises `TornRead` if GCC has not finished starting up, or if the layout is not recognized.
        """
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
        """Returns the address of a static variable in GCC, by decoding a function that reads it.

        `name` is the name of that function, which GCC must export. Returns None if the function
        does not exist, or if it does not read exactly one such variable.
        """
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


class Symbol(NamedTuple):
    address: int
    size: int


class Exports(NamedTuple):
    symbols: dict[str, Symbol]
    entry: int  # the entry point as linked
    is_position_independent: bool
    processor: Processor


def read_exports(path: str, names: Iterable[str]) -> Exports | None:
    """Returns the address and size of each named symbol that an ELF executable defines.

    Returns None unless the file is a 64-bit program for a supported processor. This does not use
    pyelftools: importing it takes about 40 ms, so the first small compiles would get no samples.
    """
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as image:
        magic, kind, machine, entry, start, count = _HEADER.unpack_from(image)
        if magic != _MAGIC or machine not in BY_ELF_MACHINE:
            return None
        sections = list(_SECTION.iter_unpack(image[start : start + count * _SECTION.size]))
        symbols: dict[str, Symbol] = {}
        for wanted in _SYMBOL_TABLES:
            for section_kind, offset, size, link in sections:
                if section_kind == wanted:
                    _, strings, length, _ = sections[link]
                    symbols |= _look_up(
                        [name for name in names if name not in symbols],
                        image[offset : offset + size],
                        image[strings : strings + length],
                    )
    return Exports(symbols, entry, kind == _POSITION_INDEPENDENT, BY_ELF_MACHINE[machine])


def _look_up(names: list[str], table: bytes, strings: bytes) -> dict[str, Symbol]:
    name_column = array("I", table)[:: _SYMBOL.size // 4].tobytes()
    symbols = {}
    for name in names:
        # The linker stores a name as the end of a longer one where it can, so try each match.
        at = -1
        while name not in symbols and (at := strings.find(name.encode() + b"\0", at + 1)) >= 0:
            index = _index_of(at, name_column)
            if index is not None:
                section, address, size = _SYMBOL.unpack_from(table, index * _SYMBOL.size)
                if section:
                    symbols[name] = Symbol(address, size)
    return symbols


def _index_of(value: int, column: bytes) -> int | None:
    at = -1
    while (at := column.find(value.to_bytes(4, "little"), at + 1)) >= 0:
        if at % 4 == 0:
            return at // 4
    return None
