"""Reads one compilation unit's DWARF line table."""

from __future__ import annotations

import os
import posixpath
from array import array
from bisect import bisect_right
from functools import cached_property

from elftools.dwarf.compileunit import CompileUnit


class LineTable:
    """Maps the addresses of one compilation unit to files and lines."""

    def __init__(self, unit: CompileUnit) -> None:
        self._program = unit.dwarfinfo.line_program_for_CU(unit)
        folder = unit.get_top_DIE().attributes.get("DW_AT_comp_dir")
        self._folder = _text(folder.value) if folder else ""

    def file(self, number: int) -> str | None:
        if self._program is None:
            return None
        header = self._program.header
        folders = [_text(folder) for folder in header["include_directory"]]
        if header["version"] < 5:  # both lists start at 1
            folders, number = ["", *folders], number - 1
        if not 0 <= number < len(header["file_entry"]):
            return None
        entry = header["file_entry"][number]
        # Folder 0 is the compilation folder itself, which may be relative: -fdebug-prefix-map.
        folder = folders[entry.dir_index]
        base = "" if folder == self._folder else self._folder
        return posixpath.normpath(posixpath.join(base, folder, _text(entry.name)))

    def files_named(self, name: str) -> dict[int, str]:
        """Returns the paths that end in a file name, by their numbers."""
        if self._program is None:
            return {}
        header = self._program.header
        entries = enumerate(header["file_entry"], int(header["version"] < 5))
        numbers = [n for n, entry in entries if posixpath.basename(_text(entry.name)) == name]
        return {number: path for number in numbers if (path := self.file(number))}

    def at(self, address: int) -> tuple[str | None, int | None]:
        addresses, files, lines = self.rows
        row = bisect_right(addresses, address) - 1
        if row < 0 or files[row] < 0:
            return None, None
        return self.file(files[row]), lines[row] or None

    @cached_property
    def rows(self) -> tuple[array[int], array[int], array[int]]:
        """Returns addresses, files and lines, sorted by address. File -1 ends a run of code."""
        runs: list[list[tuple[int, int, int]]] = []
        run: list[tuple[int, int, int]] = []
        for entry in self._program.get_entries() if self._program else ():
            if (state := entry.state) is None:
                continue
            run.append((state.address, -1 if state.end_sequence else state.file, state.line))
            if state.end_sequence:
                # The linker leaves the lines of code that it dropped at address 0 or -1.
                if run[0][0] > 0 and state.address < 2**64 - 2:
                    runs.append(run)
                run = []
        rows = [row for run in sorted(runs) for row in run]
        addresses, files, lines = ([row[column] for row in rows] for column in range(3))
        return array("Q", addresses), array("q", files), array("q", lines)


def _text(value: object) -> str:
    return os.fsdecode(value) if isinstance(value, bytes) else ""
