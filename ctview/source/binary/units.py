"""Reads the compilation units of DWARF debug information, and their entries (DIEs).

An entry is decoded only on demand, and other entries are skipped by their size. pyelftools decodes
every entry that it passes, which takes seconds for one C++ file.
"""

from __future__ import annotations

import os
from bisect import bisect_right
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from ctview.source.binary import forms
from ctview.source.binary.forms import ByteOrder, Reader

_SIBLING, _LOW_PC, _HIGH_PC, _COMP_DIR, _RANGES = 0x01, 0x11, 0x12, 0x1B, 0x55
_STR_OFFSETS_BASE, _ADDR_BASE, _RNGLISTS_BASE = 0x72, 0x73, 0x74
_GNU_DWO_ID, _GNU_RANGES_BASE, _GNU_ADDR_BASE = 0x2131, 0x2132, 0x2133
_SPLIT_UNITS, _TYPE_UNITS = (4, 5), (2, 6)

Ranges = list[tuple[int, int]]


@dataclass(eq=False)
class Dwarf:
    """The raw DWARF sections of one file, keyed by names such as `info` for `.debug_info`."""

    sections: dict[str, bytes]
    order: ByteOrder
    shared: Dwarf | None = None  # what dwz moved out
    find_split: Callable[[Unit], Unit | None] = lambda skeleton: None

    def reader(self, section: str, at: int = 0) -> Reader:
        return Reader(self.sections.get(section, b""), at, self.order)

    @cached_property
    def units(self) -> list[Unit]:
        units: list[Unit] = []
        with suppress(IndexError):  # the end of the section, or damage
            while True:
                units.append(Unit(self, units[-1].end if units else 0))
        return units

    def unit_at(self, offset: int) -> Unit:
        return self.units[bisect_right(self.units, offset, key=lambda unit: unit.start) - 1]


@dataclass(slots=True)
class Abbreviation:
    """A DWARF abbreviation: the tag and the attribute forms shared by one kind of entry."""

    tag: int
    has_children: bool
    forms: dict[int, int] = field(default_factory=dict)  # by attribute, in the order of the values
    constants: dict[int, int] = field(default_factory=dict)
    steps: list[tuple[int, int]] = field(default_factory=list)  # fixed bytes, then a varying form
    tail: int = 0  # the fixed bytes after those
    ends_in_sibling: bool = False


class _Abbreviations(dict[int, Abbreviation]):
    """A compilation unit's abbreviations by code. The table is parsed only as far as needed."""

    def __init__(self, table: Reader, sizes: dict[int, int]) -> None:
        self._table, self._sizes = table, sizes

    def __missing__(self, wanted: int) -> Abbreviation:
        table = self._table
        while code := table.number():
            abbrev = self[code] = Abbreviation(table.number(), bool(table.fixed(1)))
            while (pair := (table.number(), table.number())) != (0, 0):
                name, form = pair
                abbrev.forms[name] = form
                abbrev.ends_in_sibling = pair == (_SIBLING, forms.REF4)
                if form == forms.IMPLICIT_CONST:
                    abbrev.constants[name] = table.number(signed=True)
                elif form in self._sizes:
                    abbrev.tail += self._sizes[form]
                else:
                    abbrev.steps.append((abbrev.tail, form))
                    abbrev.tail = 0
            if code == wanted:
                return abbrev
        table.at -= 1
        raise KeyError(wanted)


class Unit:
    """A compilation unit in the `.debug_info` section."""

    def __init__(self, dwarf: Dwarf, start: int) -> None:
        self.dwarf, self.start = dwarf, start
        self.skeleton = self  # for a unit in a .dwo file: its stub in the program
        header, self._id = dwarf.reader("info", start), None
        self.end, self.offset_size = header.extent()
        self.version = header.fixed(2)
        if self.version < 5:
            self._table, self.address_size = header.fixed(self.offset_size), header.fixed(1)
        else:
            kind, self.address_size = header.fixed(1), header.fixed(1)
            self._table = header.fixed(self.offset_size)
            self._id = header.fixed(8) if kind in _SPLIT_UNITS else None
            header.at += 8 + self.offset_size if kind in _TYPE_UNITS else 0
        self._first = header.at

    @cached_property
    def sizes(self) -> dict[int, int]:
        return forms.form_sizes(self.version, self.address_size, self.offset_size)

    @cached_property
    def abbrevs(self) -> _Abbreviations:
        return _Abbreviations(self.dwarf.reader("abbrev", self._table), self.sizes)

    @cached_property
    def top(self) -> Entry:
        return Entry(self, self._first)

    @property
    def folder(self) -> str:
        """The working directory of the compile (DW_AT_comp_dir)."""
        return self.top.text(_COMP_DIR) or ""

    @property
    def split_id(self) -> int | None:
        """The id that links a -gsplit-dwarf skeleton unit to its .dwo file, or None."""
        return self._id or self.top.number(_GNU_DWO_ID)

    @cached_property
    def whole(self) -> Unit | None:
        """The compilation unit that has this unit's full debug information.

        Normally that is `self`. With -gsplit-dwarf, `self` is only a stub, and the result is read
        from a .dwo or .dwp file. It is None if that file is missing.
        """
        if self.split_id is None:
            return self
        if split := self.dwarf.find_split(self):
            split.skeleton = self
        return split

    def walk(
        self, top: Entry, tags: Container[int], enter: Callable[[Abbreviation, list[Entry]], bool]
    ) -> Iterator[Entry]:
        """Yields the DWARF entries below `top` whose tag is in `tags`.

        `enter` receives an entry's abbreviation and ancestors, and returns whether to visit the
        entry's children. The walk only moves forward, so it ends even on damaged data.
        """
        reader, abbrevs, sizes, end = self.dwarf.reader("info"), self.abbrevs, self.sizes, self.end
        data, at, skipping = reader.data, top.end, 0
        parents = [top] if top.abbrev.has_children else []
        while parents and at < end:
            start, code = at, data[at]
            at += 1
            if not code:
                if skipping:
                    skipping -= 1
                else:
                    parents.pop()
                continue
            if code > 127:
                reader.at = start
                code, at = reader.number(), reader.at
            abbrev = abbrevs[code]
            for size, form in abbrev.steps:
                reader.at = at + size
                reader.value(form, sizes)
                at = reader.at
            at += abbrev.tail
            if not skipping and abbrev.tag in tags:
                yield Entry(self, start, abbrev)
            if not abbrev.has_children:
                continue
            if not skipping and enter(abbrev, parents):
                parents.append(Entry(self, start, abbrev))
            elif abbrev.ends_in_sibling:
                at = max(at, self.start + int.from_bytes(data[at - 4 : at], reader.order))
            else:
                skipping += 1

    def text(self, form: int, value: int, home: str = "info") -> str | None:
        """Returns the string that a raw DWARF attribute value refers to.

        Returns None if `form`, a DW_FORM code, is not one for strings. `home` names the section
        that the value was read from, which is where a DW_FORM_string is stored.
        """
        dwarf: Dwarf | None = self.dwarf
        if form in forms.STRING_INDEXES:
            header_size = 2 * self.offset_size if self.version >= 5 else 0
            base = self.top.number(_STR_OFFSETS_BASE) or header_size
            form, value = forms.STRP, self._offset("str_offsets", base, value)
        elif form in forms.SHARED_STRINGS:
            form, dwarf = forms.STRP, self.dwarf.shared
        section = {forms.STRING: home, forms.STRP: "str", forms.LINE_STRP: "line_str"}.get(form)
        return os.fsdecode(dwarf.reader(section, value).text()) if dwarf and section else None

    def address(self, index: int) -> int:
        """Returns the address at `index` in the compilation unit's part of `.debug_addr`."""
        top, size = self.skeleton.top, self.address_size
        base = top.number(_ADDR_BASE) or top.number(_GNU_ADDR_BASE) or 0
        return self.skeleton.dwarf.reader("addr", base + index * size).fixed(size)

    def ranges(self, form: int, value: int) -> Iterator[tuple[int, int]]:
        """Yields the address ranges of the range list that a DW_AT_ranges value refers to."""
        base = self.skeleton.top.number(_LOW_PC) or 0
        if self.version < 5:
            return self._old_ranges(value, base)
        if form == forms.RNGLISTX:
            table = self.top.number(_RNGLISTS_BASE) or 2 * self.offset_size + 4
            value = table + self._offset("rnglists", table, value)
        return self._new_ranges(self.dwarf.reader("rnglists", value), base)

    def _offset(self, section: str, table: int, index: int) -> int:
        return self.dwarf.reader(section, table + index * self.offset_size).fixed(self.offset_size)

    def _old_ranges(self, offset: int, base: int) -> Iterator[tuple[int, int]]:
        if self.skeleton is not self:
            offset += self.skeleton.top.number(_GNU_RANGES_BASE) or 0
        reader, size = self.skeleton.dwarf.reader("ranges", offset), self.address_size
        while (pair := (reader.fixed(size), reader.fixed(size))) != (0, 0):
            if pair[0] == 256**size - 1:
                base = pair[1]
            else:
                yield base + pair[0], base + pair[1]

    def _new_ranges(self, reader: Reader, base: int) -> Iterator[tuple[int, int]]:
        is_dropped = False

        def address(is_index: bool) -> int:
            return self.address(reader.number()) if is_index else reader.fixed(self.address_size)

        while kind := reader.fixed(1):
            if kind in (1, 5):  # base_addressx, base_address
                base = address(kind == 1)
                is_dropped = base == 0
            elif kind == 4:  # offset_pair
                pair = base + reader.number(), base + reader.number()
                if not is_dropped:
                    yield pair
            elif kind in (2, 6):  # startx_endx, start_end
                yield address(kind == 2), address(kind == 2)
            else:  # startx_length, start_length
                low = address(kind == 3)
                yield low, low + reader.number()


class Entry:
    """A DWARF entry (DIE), such as a function or an inlined call. Attributes are decoded lazily."""

    __slots__ = ("_decoded", "_end", "abbrev", "offset", "unit")

    def __init__(self, unit: Unit, offset: int, abbrev: Abbreviation | None = None) -> None:
        self.unit, self.offset = unit, offset
        self.abbrev = abbrev or unit.abbrevs[unit.dwarf.reader("info", offset).number()]
        self._decoded: dict[int, int] | None = None
        self._end = 0

    @property
    def end(self) -> int:
        """The offset just after this entry's attributes, where its first child or next entry
        starts.
        """
        self._values()
        return self._end

    def number(self, attribute: int) -> int | None:
        """Returns an attribute's constant, offset or address. Returns None if it is not set."""
        if (form := self.abbrev.forms.get(attribute)) is None:
            return None
        value = self._values()[attribute]
        return self.unit.address(value) if form in forms.ADDRESS_INDEXES else value

    def text(self, attribute: int) -> str | None:
        form = self.abbrev.forms.get(attribute)
        return None if form is None else self.unit.text(form, self._values()[attribute])

    def link(self, attribute: int) -> Entry | None:
        """Returns the DWARF entry that a reference attribute points to.

        Returns None if the attribute is absent, or if it points into a file that is missing.
        """
        form, unit = self.abbrev.forms.get(attribute), self.unit
        if form in forms.UNIT_REFERENCES:
            return Entry(unit, unit.start + self._values()[attribute])
        home = unit.dwarf.shared if form in forms.SHARED_REFERENCES else None
        if form == forms.REF_ADDR:
            home = unit.dwarf
        if home:
            offset = self._values()[attribute]
            return Entry(home.unit_at(offset), offset)
        return None

    def ranges(self) -> Ranges:
        """Returns the address ranges of this entry's machine code."""
        attributes, ranges = self.abbrev.forms, []
        if _LOW_PC in attributes and _HIGH_PC in attributes:
            low, high = self.number(_LOW_PC) or 0, self.number(_HIGH_PC) or 0
            form = attributes[_HIGH_PC]
            is_address = form == forms.ADDR or form in forms.ADDRESS_INDEXES
            ranges = [(low, high if is_address else low + high)]
        elif _RANGES in attributes:
            ranges = list(self.unit.ranges(attributes[_RANGES], self._values()[_RANGES]))
        # The linker leaves code that it dropped at address 0.
        return [(low, high) for low, high in ranges if 0 < low < high]

    def _values(self) -> dict[int, int]:
        if self._decoded is None:
            reader, sizes = self.unit.dwarf.reader("info", self.offset), self.unit.sizes
            reader.number()
            stored = {name: reader.value(form, sizes) for name, form in self.abbrev.forms.items()}
            self._decoded, self._end = stored | self.abbrev.constants, reader.at
        return self._decoded
