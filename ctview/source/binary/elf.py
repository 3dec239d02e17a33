"""Reads the segments, symbols and DWARF of an ELF file and of its separate debug file."""

from __future__ import annotations

import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from elftools.elf.sections import NoteSection

from ctview.source.binary.debug_sections import (
    SplitFiles,
    debug_sections,
    read_dwarf,
    read_supplement,
)
from ctview.source.binary.elf_file import ElfFile, Segment, address_of
from ctview.source.binary.symbol_table import FunctionSymbol, SymbolTable
from ctview.source.binary.units import Dwarf
from ctview.source.text import open_regular

_DEBUG_FOLDER = "usr/lib/debug"
_STUBS = "(stubs for calls into libraries)"
_FUNCTION_TYPES = (2, 10)  # STT_FUNC, STT_GNU_IFUNC

Fetch = Callable[[str], Path | None]  # gets the debug file of a build id from elsewhere


@dataclass
class ElfContents:
    """The segments, function symbols and DWARF of an ELF file, as needed to symbolize addresses."""

    segments: list[Segment]
    symbols: SymbolTable
    dwarf: Dwarf | None
    why_no_dwarf: str
    identity: str  # see `identity_of`

    def address_of(self, file_offset: int) -> int | None:
        return address_of(file_offset, self.segments)


def read_elf(
    path: Path, root: Path | None, *, lines: bool = True, fetch: Fetch = lambda build_id: None
) -> ElfContents:
    """Reads the segments, symbols and DWARF of an ELF file and of its separate debug file.

    The debug file is also searched for under `root`, such as /proc/PID/root. If it is not found,
    `fetch` is called with the build id to download it. If `lines` is false, DWARF is not read.
    """
    with open_regular(path) as stream:
        elf = ElfFile(stream)
        segments = elf.load_segments()
        symbols = list(_symbols(elf))
        dwarf, why = None, "has no debug information: build it with -g"
        try:
            if "info" in debug_sections(elf):
                dwarf = _dwarf(elf, path, root, fetch) if lines else None
            elif debug_path := _debug_file(elf, path, root) or _fetched(_build_id(elf), fetch):
                with open_regular(debug_path) as debug_stream:
                    debug_elf = ElfFile(debug_stream)
                    symbols += _symbols(debug_elf)
                    if lines and "info" in debug_sections(debug_elf):
                        dwarf = _dwarf(debug_elf, debug_path, root, fetch)
        except Exception:  # the symbols are still good
            why = "has debug information that is damaged"
        if dwarf:
            dwarf.find_split = SplitFiles(path.resolve()).find
        return ElfContents(segments, SymbolTable(symbols), dwarf, why, _identity(elf))


def identity_of(path: Path) -> str | None:
    """Returns a string that identifies one build of a program, or None if it cannot be read.

    The string is the ELF build id or, without a build id, the file's size and modification time.
    """
    with suppress(Exception), open_regular(path) as stream:
        return _identity(ElfFile(stream))
    return None


def _identity(elf: ElfFile) -> str:
    with suppress(Exception):  # a damaged note
        if build_id := _build_id(elf):
            return build_id
    status = os.fstat(elf.stream.fileno())
    return f"{status.st_size} bytes at {status.st_mtime_ns}"


def _symbols(elf: ElfFile) -> Iterator[FunctionSymbol]:
    """Yields the function symbols of an ELF file, and a pseudo-symbol for each PLT section."""
    mask = ~1 if elf["e_machine"] == "EM_ARM" else ~0  # the lowest bit marks Thumb code
    for section in elf.iter_sections():
        if section.name.startswith(".plt"):  # it has no symbols
            yield FunctionSymbol(section["sh_addr"], section["sh_size"], _STUBS)
        if section["sh_type"] not in ("SHT_SYMTAB", "SHT_DYNSYM"):
            continue
        names = elf.get_section(section["sh_link"]).data()
        for name, info, defined, address, size in elf.symbols(section):
            if defined and info & 15 in _FUNCTION_TYPES:
                text = names[name : names.find(b"\0", name)].decode(errors="replace")
                yield FunctionSymbol(address & mask, size, text)


def _dwarf(elf: ElfFile, path: Path, root: Path | None, fetch: Fetch) -> Dwarf:
    dwarf = read_dwarf(elf)
    if link := _link_to_shared(elf):
        name, build_id = link
        places = [path.resolve().parent / name, *([root / name.lstrip("/")] if root else [])]
        if shared := _with_build_id(build_id, root, places) or _fetched(build_id, fetch):
            with open_regular(shared) as stream:
                dwarf.shared = read_dwarf(ElfFile(stream))
    return dwarf


def _link_to_shared(elf: ElfFile) -> tuple[str, str] | None:
    """Returns the file name and build id of the shared debug file that dwz created, or None."""
    if (link := elf.get_section_by_name(".gnu_debugaltlink")) is not None:
        name, _, build_id = link.data().partition(b"\0")
        return os.fsdecode(name), build_id.hex()
    supplement = read_supplement(elf)
    if supplement and not supplement.is_this_file:
        return supplement.name, supplement.checksum
    return None


def _fetched(build_id: str | None, fetch: Fetch) -> Path | None:
    place = fetch(build_id) if build_id else None
    return place if place and identity_of(place) == build_id else None


def _build_id(elf: ElfFile) -> str | None:
    """Returns an ELF file's build id, or the checksum that `dwz -5` writes in place of one."""
    for section in elf.iter_sections():
        for note in section.iter_notes() if isinstance(section, NoteSection) else ():
            if note["n_type"] == "NT_GNU_BUILD_ID":
                return str(note["n_desc"])
    supplement = read_supplement(elf)
    return supplement.checksum if supplement and supplement.is_this_file else None


def _debug_folders(root: Path | None) -> list[Path]:
    return [prefix / _DEBUG_FOLDER for prefix in (root, Path("/")) if prefix]


def _with_build_id(wanted: str, root: Path | None, places: list[Path]) -> Path | None:
    name = f".build-id/{wanted[:2]}/{wanted[2:]}.debug"
    for place in [*(folder / name for folder in _debug_folders(root)), *places]:
        with suppress(Exception), open_regular(place) as stream:
            if _build_id(ElfFile(stream)) == wanted:
                return place
    return None


def _debug_file(elf: ElfFile, path: Path, root: Path | None) -> Path | None:
    """Finds the separate debug file of an ELF file, by build id or by `.gnu_debuglink`.

    The build id or checksum must match, because a stale debug file would give wrong lines.
    """
    if (build_id := _build_id(elf)) and (by_build_id := _with_build_id(build_id, root, [])):
        return by_build_id
    link = elf.get_dwarf_link()
    if link is None:
        return None
    folders = []
    for home in dict.fromkeys((path.absolute().parent, path.resolve().parent)):
        inside = home.relative_to(root if root and home.is_relative_to(root) else "/")
        for beside in (home, *([root / inside] if root else [])):
            folders += [beside, beside / ".debug"]
        folders += [folder / inside for folder in _debug_folders(root)]
    for folder in dict.fromkeys(folders):
        place = folder / os.fsdecode(link["filename"])
        with suppress(Exception), open_regular(place) as stream:
            checksum = 0
            while block := stream.read(2**20):
                checksum = zlib.crc32(block, checksum)
            if checksum == link["checksum"]:
                return place
    return None
