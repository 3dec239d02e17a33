"""Parses ELF files with pyelftools, and adds the few operations that are missing or slow there."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator
from functools import cache
from typing import IO, NamedTuple

from elftools.elf.elffile import ELFFile
from elftools.elf.sections import Section


class Segment(NamedTuple):
    """A loadable ELF segment: its offset and size in the file, and its virtual address."""

    offset: int
    size: int
    address: int


class ElfFile(ELFFile):
    """A pyelftools `ELFFile` that parses each section header once, not at every search."""

    def __init__(self, stream: IO[bytes]) -> None:
        super().__init__(stream)
        self.get_section = cache(self.get_section)  # type: ignore[method-assign, assignment]

    def load_segments(self) -> list[Segment]:
        loads = self.iter_segments("PT_LOAD")
        return [Segment(load["p_offset"], load["p_filesz"], load["p_vaddr"]) for load in loads]

    def symbols(self, table: Section) -> Iterator[tuple[int, ...]]:
        """Yields `st_name`, `st_info`, `st_shndx`, `st_value` and `st_size` of each ELF symbol.

        The table is unpacked in bulk, because pyelftools is far slower.
        """
        order = "<" if self.little_endian else ">"
        if self.elfclass == 64:
            return struct.iter_unpack(order + "IBxHQQ", table.data())
        symbols = struct.iter_unpack(order + "IIIBxH", table.data())
        return ((name, info, index, value, size) for name, value, size, info, index in symbols)


def address_of(file_offset: int, segments: Iterable[Segment]) -> int | None:
    """Converts an offset in an ELF file to a virtual address.

    Returns None if no segment contains the offset.
    """
    for offset, size, address in segments:
        if offset <= file_offset < offset + size:
            return file_offset - offset + address
    return None
