"""Reads the debug sections of an ELF file, and those of the .dwo or .dwp files that it names."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from elftools.elf.sections import Section

from ctview.source.binary.elf_file import ElfFile
from ctview.source.binary.forms import Reader
from ctview.source.binary.units import Dwarf, Unit
from ctview.source.text import open_regular

_NEEDED = {
    *("info", "abbrev", "aranges", "addr", "line", "ranges", "rnglists"),
    *("str", "line_str", "str_offsets", "cu_index", "sup"),
}
_DWO_NAME, _GNU_DWO_NAME = 0x76, 0x2130
_PACKAGED = {1: "info", 3: "abbrev", 6: "str_offsets", 8: "rnglists"}  # columns of a .dwp's index


def debug_sections(elf: ElfFile, *, split: bool = False) -> dict[str, Section]:
    """Returns the DWARF sections that are needed to look up functions and source lines.

    The keys are names such as `info` for `.debug_info`. Set `split` for a .dwo or .dwp file.
    """
    sections = {}
    for section in elf.iter_sections():
        prefix, _, name = section.name.partition("debug_")
        is_wanted = split or not name.endswith(".dwo")
        if prefix in (".", ".z") and is_wanted and section["sh_type"] != "SHT_NOBITS":
            sections[name.removesuffix(".dwo")] = section
    return {name: section for name, section in sections.items() if name in _NEEDED}


def read_dwarf(elf: ElfFile, *, split: bool = False) -> Dwarf:
    """Reads a file's debug sections into memory."""
    headers = debug_sections(elf, split=split)
    sections = {name: _content(elf, section) for name, section in headers.items()}
    return Dwarf(sections, "little" if elf.little_endian else "big")


class Supplement(NamedTuple):
    """The contents of a `.debug_sup` section, which links to a file of shared DWARF 5 data.

    The section holds a checksum. The linked file has its own `.debug_sup` with the same checksum.
    """

    is_this_file: bool
    name: str
    checksum: str


def read_supplement(elf: ElfFile) -> Supplement | None:
    """Reads the section `.debug_sup`, if there is one."""
    if (section := debug_sections(elf).get("sup")) is None:
        return None
    reader = Reader(_content(elf, section), 2, "big")  # after the version
    is_this_file, name = bool(reader.fixed(1)), os.fsdecode(reader.text())
    length = reader.number()
    return Supplement(is_this_file, name, reader.data[reader.at : reader.at + length].hex())


def _content(elf: ElfFile, section: Section) -> bytes:
    elf.stream.seek(section["sh_offset"])
    data = elf.stream.read(min(section["sh_size"], elf.stream_len))
    if section.name.startswith(".z"):
        return zlib.decompress(data[12:])
    if not section.compressed:
        return data
    packed = data[24 if elf.elfclass == 64 else 12 :]
    if int.from_bytes(data[:4], "little" if elf.little_endian else "big") == 1:
        return zlib.decompress(packed)
    from zstandard import ZstdDecompressor

    return ZstdDecompressor().stream_reader(packed, read_across_frames=True).readall()


class SplitFiles:
    """Finds the DWARF that -gsplit-dwarf moved out of a program into .dwo or .dwp files."""

    def __init__(self, program: Path) -> None:
        self._program = program

    def find(self, skeleton: Unit) -> Unit | None:
        """Returns the full compilation unit that -gsplit-dwarf moved to a .dwo or .dwp file.

        `skeleton` is the stub that was left in the program. Returns None if the file is missing, or
        if it comes from a different compile (its DWO id does not match).
        """
        name = skeleton.top.text(_DWO_NAME) or skeleton.top.text(_GNU_DWO_NAME) or ""
        if packaged := self._package.get(skeleton.split_id or 0):
            return _sliced(*packaged).units[0]
        beside = self._program.parent
        for place in (beside / skeleton.folder / name, beside / name, beside / Path(name).name):
            with suppress(Exception):  # absent or damaged
                units = _read_split(place).units
                return next(unit for unit in units if unit.split_id == skeleton.split_id)
        return None

    @cached_property
    def _package(self) -> dict[int, tuple[Dwarf, dict[str, slice]]]:
        with suppress(Exception):  # absent or damaged
            package = _read_split(Path(f"{self._program}.dwp"))
            return {split_id: (package, parts) for split_id, parts in _index(package)}
        return {}


def _read_split(path: Path) -> Dwarf:
    with open_regular(path) as stream:
        return read_dwarf(ElfFile(stream), split=True)


def _index(package: Dwarf) -> Iterator[tuple[int, dict[str, slice]]]:
    """Reads the index of a .dwp file, and yields (DWO id, slices) for each compilation unit.

    `slices` maps a section's name to the unit's byte range in that section.
    """
    index = package.reader("cu_index", 4)
    width, units, slots = (index.fixed(4) for _ in range(3))
    ids, rows = ([index.fixed(size) for _ in range(slots)] for size in (8, 4))
    columns, *table = ([index.fixed(4) for _ in range(width or 1)] for _ in range(1 + 2 * units))
    for split_id, row in zip(ids, rows, strict=True):
        if row:
            parts, offsets, sizes = {}, table[row - 1], table[units + row - 1]
            for column, at, size in zip(columns, offsets, sizes, strict=True):
                if column in _PACKAGED:
                    parts[_PACKAGED[column]] = slice(at, at + size)
            yield split_id, parts


def _sliced(package: Dwarf, parts: dict[str, slice]) -> Dwarf:
    own = {name: package.sections.get(name, b"")[part] for name, part in parts.items()}
    return Dwarf(package.sections | own, package.order)
