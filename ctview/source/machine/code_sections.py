"""Reads the code sections and DWARF of a program or object file.

An object file's DWARF is relocated, so that its addresses match those of the code sections.
"""

from __future__ import annotations

import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ctview.model.errors import CtviewError
from ctview.source.binary.debug_sections import debug_sections
from ctview.source.binary.elf import read_elf
from ctview.source.binary.elf_file import ElfFile
from ctview.source.binary.units import Dwarf
from ctview.source.text import open_regular

_EXECUTABLE = 4  # SHF_EXECINSTR
_GAP = 0x1000  # also before the first section, since address 0 stands for dropped code
_ESCAPED_INDEX = 0xFFFF  # SHN_XINDEX
# The bytes that each absolute relocation fills. No other type matters to lines and ranges.
_WIDTHS = {
    "EM_X86_64": {1: 8, 10: 4, 11: 4},
    "EM_386": {1: 4},
    "EM_AARCH64": {257: 8, 258: 4},
    "EM_ARM": {2: 4},
    "EM_PPC64": {38: 8, 1: 4},
    "EM_S390": {22: 8, 4: 4},
}


class CodeSection(NamedTuple):
    """An executable ELF section, at the address that the debug information uses for it."""

    name: str
    start: int
    size: int
    shift: int  # how far `start` is above the address that objdump prints


@dataclass(frozen=True)
class CodeLayout:
    """A binary's executable sections, and debug information that agrees with their addresses."""

    dwarf: Dwarf
    sections: list[CodeSection]
    machine: str  # as pyelftools names it


def read_layout(path: Path) -> CodeLayout:
    """Reads the code sections and DWARF of a program or object file.

    Raises `CtviewError` if the file has no machine code or no debug information.
    """
    with open_regular(path) as stream:
        magic = stream.read(4)
        if magic == b"BC\xc0\xde":
            raise _made_for_lto(path)
        if magic != b"\x7fELF":
            raise CtviewError(f"{path} is not an ELF program or object file")
        elf = ElfFile(stream)
        headers = list(elf.iter_sections())
        sections = _code_sections(headers, is_object=elf["e_type"] == "ET_REL")
        if not sections and any(header.name.startswith(".gnu.lto_") for header in headers):
            raise _made_for_lto(path)
        image = read_elf(path, None)
        if image.dwarf is None:
            raise CtviewError(f"{path} {image.why_no_dwarf}")
        if elf["e_type"] == "ET_REL":
            if elf["e_machine"] not in _WIDTHS:
                problem = "object files for this processor are not supported"
                raise CtviewError(f"{path}: {problem}; pass the linked program")
            _relocate(elf, headers, sections, image.dwarf)
    return CodeLayout(image.dwarf, list(sections.values()), elf["e_machine"])


def _made_for_lto(path: Path) -> CtviewError:
    return CtviewError(
        f"{path} was compiled with -flto, so it has no machine code: pass the linked program, "
        "or compile without -flto"
    )


def _code_sections(headers: list[Any], *, is_object: bool) -> dict[int, CodeSection]:
    """Returns the executable sections by section index.

    In an object file all sections start at address 0, so they are given distinct addresses here.
    """
    sections, free = {}, _GAP
    for index, header in enumerate(headers):
        if header["sh_flags"] & _EXECUTABLE and (size := header["sh_size"]):
            shift = free if is_object else 0
            sections[index] = CodeSection(header.name, header["sh_addr"] + shift, size, shift)
            free += size + _GAP
    return sections


def _relocate(
    elf: ElfFile, headers: list[Any], sections: dict[int, CodeSection], dwarf: Dwarf
) -> None:
    """Applies an object file's relocations to its DWARF."""
    wide, widths, order = elf.elfclass == 64, _WIDTHS[elf["e_machine"]], dwarf.order
    names = {
        section["sh_offset"]: name
        for name, section in debug_sections(elf).items()
        if section["sh_size"]
    }
    prefix = "<" if elf.little_endian else ">"
    symbols = _symbol_addresses(elf, headers, sections)
    for table in headers:
        if table["sh_type"] not in ("SHT_RELA", "SHT_REL"):
            continue
        if (name := names.get(headers[table["sh_info"]]["sh_offset"])) is None:
            continue
        fields = ("QQq" if wide else "IIi")[: 3 if table["sh_type"] == "SHT_RELA" else 2]
        data = bytearray(dwarf.sections[name])
        for at, info, *given in struct.iter_unpack(prefix + fields, table.data()):
            symbol, kind = divmod(info, 1 << (32 if wide else 8))
            if width := widths.get(kind):
                addend = given[0] if given else int.from_bytes(data[at : at + width], order)
                value = (symbols[symbol] + addend) % (1 << 8 * width)
                data[at : at + width] = value.to_bytes(width, order)
        dwarf.sections[name] = bytes(data)


def _symbol_addresses(
    elf: ElfFile, headers: list[Any], sections: dict[int, CodeSection]
) -> list[int]:
    tables = {header["sh_type"]: header for header in headers}
    escaped = tables["SHT_SYMTAB_SHNDX"].data() if "SHT_SYMTAB_SHNDX" in tables else b""
    addresses = []
    for number, (_, _, index, value, _) in enumerate(elf.symbols(tables["SHT_SYMTAB"])):
        if index == _ESCAPED_INDEX:
            (index,) = struct.unpack_from("<I" if elf.little_endian else ">I", escaped, 4 * number)
        addresses.append(value + (sections[index].shift if index in sections else 0))
    return addresses
