"""Finds the addresses of the machine code of each line of one source file."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

from ctview.model.errors import CtviewError
from ctview.source.binary.dwarf import inlined_calls
from ctview.source.binary.line_table import LineTable
from ctview.source.binary.units import Unit
from ctview.source.lookup.finder import Found, SourceFinder
from ctview.source.machine.code_sections import CodeLayout, CodeSection, read_layout

# Debug information is decoded on first use, which is not thread-safe.
_READ_LOCK = threading.Lock()


@dataclass
class FileCode:
    """Maps each line of one source file to the address ranges of its machine code in a binary."""

    binary: Path
    sections: list[CodeSection]
    machine: str
    spans: dict[int, list[tuple[int, int]]] = field(default_factory=dict)  # never of length 0
    mentioned: set[int] = field(default_factory=set)  # lines with a row, even of no length
    doubt: str | None = None  # why a line without spans may have code all the same

    def add(self, line: int, low: int, high: int) -> None:
        self.mentioned.add(line)
        if line and low < high:
            self.spans.setdefault(line, []).append((low, high))


def file_code(binary: Path, path: Path, finder: SourceFinder) -> FileCode:
    """Returns the address ranges of each line of a source file, including inlined calls.

    Raises `CtviewError` if the binary is damaged or has no code from the source file.
    """
    try:
        with _READ_LOCK:
            code = _read(binary, binary.stat().st_mtime_ns, path, finder)
    except CtviewError:
        raise
    except Exception as error:  # damage raises almost anything
        raise CtviewError(f"{binary} is damaged, or has damaged debug information") from error
    if not code.spans:
        raise CtviewError(
            f"{binary} has no code from {path.name}: compile that file with -g, "
            "or pass --map OLD=NEW if it has moved"
        )
    return code


@lru_cache(maxsize=1)
def _layout(binary: Path, version: int) -> CodeLayout:
    return read_layout(binary)


@lru_cache(maxsize=32)
def _read(binary: Path, version: int, path: Path, finder: SourceFinder) -> FileCode:
    layout = _layout(binary, version)
    tables = [(unit, LineTable(unit)) for unit in layout.dwarf.units]
    named = [(unit, table, table.files_named(path.name)) for unit, table in tables]
    ours = _spellings({name for *_, files in named for name in files.values()}, path, finder)
    code = FileCode(binary, layout.sections, layout.machine)
    for unit, table, files in named:
        if numbers := {number for number, name in files.items() if name in ours}:
            _add_unit(code, unit, table, numbers.__contains__)
    return code


def _spellings(names: set[str], path: Path, finder: SourceFinder) -> set[str]:
    """Returns the members of `names` that refer to the file `path`.

    `names` holds the source paths in a binary's DWARF. Some matches are only guesses, such as a
    match of the base name alone. A guess is accepted only if no other name matches and the name
    cannot mean another file.
    """
    real = Path(os.path.realpath(path))
    fits = {}
    for name in names:
        if isinstance(place := finder.file(name), Found) and place.path == real:
            fits[name] = place
    if certain := {name for name, found in fits.items() if not found.guess}:
        return certain
    is_clear = len(fits) == 1 and not any(place.is_one_of_several for place in fits.values())
    return set(fits) if is_clear else set()


def _add_unit(code: FileCode, unit: Unit, table: LineTable, is_ours: Callable[[int], bool]) -> None:
    for (low, file, line), (high, _, _) in pairwise(zip(*table.rows, strict=True)):
        if is_ours(file):
            code.add(line, low, high)
    if unit.whole is None:
        code.doubt = f"a .dwo file of {code.binary} is missing or stale: rebuild the binary"
        return
    for file, line, ranges in inlined_calls(unit.whole):
        for low, high in ranges if is_ours(file) else ():
            code.add(line, low, high)
