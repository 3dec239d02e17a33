"""Reads one compilation unit's DWARF line table."""

from __future__ import annotations

import os
import posixpath
from array import array
from bisect import bisect_right
from collections.abc import Iterator
from functools import cache, cached_property

from ctview.source.binary.forms import Reader, form_sizes
from ctview.source.binary.units import Unit

_STMT_LIST = 0x10
_PATH, _FOLDER_NUMBER = 1, 2  # columns of the tables of folders and files


class LineTable:
    """Maps the addresses of one compilation unit to files and lines."""

    def __init__(self, unit: Unit) -> None:
        self._unit, self.file = unit, cache(self._path)
        self._files: dict[int, tuple[str, str]] = {}  # by number: folder and name
        self._start = self._end = 0  # of the instructions that give the rows
        if (offset := unit.top.number(_STMT_LIST)) is not None:
            self._read_header(unit.dwarf.reader("line", offset))

    def _read_header(self, header: Reader) -> None:
        self._end, offset_size = header.extent()
        version = header.fixed(2)
        if version >= 5:
            header.at += 2  # address_size and segment_selector_size
        self._start = header.fixed(offset_size) + header.at
        self._step = header.fixed(1)
        header.at += 2 if version >= 4 else 1
        self._line_base, self._line_range = (header.fixed(1) ^ 128) - 128, header.fixed(1)
        self._operands = [0, *(header.fixed(1) for _ in range(header.fixed(1) - 1))]
        if version >= 5:
            sizes = form_sizes(version, self._unit.address_size, offset_size)
            folders = [name for name, _ in self._paths(header, sizes)]
            for number, (name, folder) in enumerate(self._paths(header, sizes)):
                self._files[number] = folders[folder], name
        else:  # both lists start at 1
            folders = ["", *map(os.fsdecode, iter(header.text, b""))]
            for number, raw in enumerate(iter(header.text, b""), 1):
                folder, _, _ = (header.number() for _ in range(3))
                self._files[number] = folders[folder], os.fsdecode(raw)

    def _paths(self, header: Reader, sizes: dict[int, int]) -> Iterator[tuple[str, int]]:
        forms = {header.number(): header.number() for _ in range(header.fixed(1))}
        for _ in range(min(header.number(), self._start - header.at)):
            row = {column: header.value(form, sizes) for column, form in forms.items()}
            name = self._unit.text(forms[_PATH], row[_PATH], "line")
            yield name or "", row.get(_FOLDER_NUMBER, 0)

    def _path(self, number: int) -> str | None:
        if number not in self._files:
            return None
        (folder, name), home = self._files[number], self._unit.folder
        # Folder 0 is the compilation folder itself, which may be relative: -fdebug-prefix-map.
        return posixpath.normpath(posixpath.join("" if folder == home else home, folder, name))

    def files_named(self, name: str) -> dict[int, str]:
        """Returns the paths in the line table whose base name is `name`, by DWARF file number."""
        paths = {}
        for number, (_, file) in self._files.items():
            if posixpath.basename(file) == name and (path := self.file(number)):
                paths[number] = path
        return paths

    def at(self, address: int) -> tuple[str | None, int | None]:
        addresses, files, lines = self.rows
        row = bisect_right(addresses, address) - 1
        if row < 0 or files[row] < 0:
            return None, None
        return self.file(files[row]), lines[row] or None

    @cached_property
    def rows(self) -> tuple[array[int], array[int], array[int]]:
        """The addresses, file numbers and lines of the line table, sorted by address.

        File number -1 marks the end of a contiguous sequence of code.
        """
        # The linker leaves the lines of code that it dropped at address 0 or -1.
        runs = sorted(run for run in self._runs() if run[0][0] > 0 and run[-1][0] < 2**64 - 2)
        rows = [row for run in runs for row in run]
        addresses, files, lines = ([row[column] for row in rows] for column in range(3))
        return array("Q", addresses), array("q", files), array("q", lines)

    def _runs(self) -> Iterator[list[tuple[int, int, int]]]:
        """Executes the DWARF line number program, and yields a list of rows for each code sequence.

        Each row is (address, file number, line).
        """
        if not self._end:
            return
        code = self._unit.dwarf.reader("line", self._start)
        end, special = self._end, len(self._operands)
        data, step, line_base, line_range = code.data, self._step, self._line_base, self._line_range
        address, file, line, run = 0, 1, 1, []
        while code.at < end:
            operation = data[code.at]
            code.at += 1
            if operation >= special:
                address += (operation - special) // line_range * step
                line += line_base + (operation - special) % line_range
                run.append((address, file, line))
            elif operation == 1:  # copy
                run.append((address, file, line))
            elif operation == 3:  # advance_line
                line += code.number(signed=True)
            elif operation == 4:  # set_file
                file = code.number()
            elif operation == 2:  # advance_pc
                address += code.number() * step
            elif operation == 8:  # const_add_pc
                address += (255 - special) // line_range * step
            elif operation == 9:  # fixed_advance_pc
                address += code.fixed(2)
            elif operation:
                for _ in range(self._operands[operation]):
                    code.number()
            else:
                size = code.number()
                after, extended = code.at + size, code.fixed(1)
                if extended == 1:  # end_sequence
                    yield [*run, (address, -1, line)]
                    address, file, line, run = 0, 1, 1, []
                elif extended == 2:  # set_address
                    address = code.fixed(size - 1)
                code.at = after
