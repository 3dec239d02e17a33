"""Finds a few symbols in a compiler that exports tens of thousands.

Importing a full ELF library takes longer than a small compile does.
"""

from __future__ import annotations

import mmap
from array import array
from collections.abc import Iterable
from struct import Struct
from typing import NamedTuple

from ctview.live.processors import BY_ELF_MACHINE, Processor

_HEADER = Struct("<6s10xHH4xQ8xQ12xH")
_SECTION = Struct("<4xI16xQQI20x")
_SYMBOL = Struct("<6xHQQ")
_MAGIC = b"\x7fELF\x02\x01"  # 64 bits, little-endian
_POSITION_INDEPENDENT = 3
_SYMBOL_TABLES = (11, 2)  # the dynamic one, then that of a compiler that was not stripped


class Symbol(NamedTuple):
    address: int
    size: int


class Exports(NamedTuple):
    symbols: dict[str, Symbol]
    entry: int  # the entry point as linked
    movable: bool
    processor: Processor


def read_exports(path: str, names: Iterable[str]) -> Exports | None:
    """Returns the wanted symbols, or None unless the file is a program for a known processor."""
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
    found = {}
    for name in names:
        # The linker stores a name as the end of a longer one where it can, so try each match.
        at = -1
        while name not in found and (at := strings.find(name.encode() + b"\0", at + 1)) >= 0:
            index = _index_of(at, name_column)
            if index is not None:
                section, address, size = _SYMBOL.unpack_from(table, index * _SYMBOL.size)
                if section:
                    found[name] = Symbol(address, size)
    return found


def _index_of(value: int, column: bytes) -> int | None:
    at = -1
    while (at := column.find(value.to_bytes(4, "little"), at + 1)) >= 0:
        if at % 4 == 0:
            return at // 4
    return None
