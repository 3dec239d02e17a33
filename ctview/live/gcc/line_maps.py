"""Turns GCC's `location_t` into a file, a line and the `#include` that led there."""

from __future__ import annotations

from array import array
from bisect import bisect_right
from contextlib import suppress
from itertools import pairwise
from math import gcd
from operator import itemgetter, neg
from struct import Struct
from typing import NamedTuple

from ctview.live.gcc.memory import Memory, TornRead

_LONGEST_PATH = 4096
_MACRO_BLOCK = 64  # maps that are read at once
_UNSETTLED = 2  # GCC still changes its newest maps
_MAX_INDIRECTIONS = 1024
_SLOTS_AT_ONCE, _ENOUGH_SLOTS, _MAX_SLOTS = 1024, 16, 1 << 20
_MAX_CACHED = 20_000


class LineLayout(NamedTuple):
    location: Struct
    vector: Struct  # address, capacity and length of an array of maps
    ordinary: Struct
    order: tuple[int, ...]  # where start, file, line, column bits and includer are in `ordinary`
    macro: Struct  # start, number of tokens, where it was expanded
    includer_is_index: bool = False


def _layout(*forms: str, order: tuple[int, ...], includer_is_index: bool = False) -> LineLayout:
    location, vector, ordinary, macro = map(Struct, forms)
    return LineLayout(location, vector, ordinary, order, macro, includer_is_index)


LAYOUTS = (
    # GCC 9 to 14; 15 and later; 8 and earlier
    _layout("I", "QII8x", "I2xBxQII", "II16xI4x", order=(0, 2, 3, 1, 4)),
    _layout("Q", "QQQ8x", "Q2xBxIQQ", "QI20xQ", order=(0, 4, 2, 1, 3)),
    _layout(
        "I", "QII8x", "I4xQIixB6x", "I12xI12xI4x", order=(0, 1, 2, 4, 3), includer_is_index=True
    ),
)


class Position(NamedTuple):
    file: str  # as the compiler spells it
    line: int
    includer: int  # the location of the #include; 0 in the main file


def find_line_layout(memory: Memory, table: int, location_size: int, fewest: int) -> LineLayout:
    """Detects which struct layout this GCC uses for its line maps, or raises `TornRead`.

    A layout fits if the table has at least `fewest` maps, and the first maps have ascending start
    locations and valid file names.
    """
    for layout in LAYOUTS:
        with suppress(TornRead):
            address, capacity, length = memory.unpack(layout.vector, table)
            if layout.location.size == location_size and fewest <= length <= capacity:
                data = memory.read(address, min(length, 3) * layout.ordinary.size)
                maps = map(itemgetter(*layout.order), layout.ordinary.iter_unpack(data))
                starts, files, _, bits, includers = zip(*maps, strict=True)
                for file in files:
                    memory.text(file, _LONGEST_PATH)
                outermost = includers[0] == (-1 if layout.includer_is_index else 0)
                if outermost and max(bits) < 32 and all(a < b for a, b in pairwise((0, *starts))):
                    return layout
    raise TornRead


class LineMaps:
    """Translates GCC's `location_t` values into files and lines.

    GCC only appends to its line maps, so the ordinary (non-macro) maps are cached here.
    """

    def __init__(self, memory: Memory, layout: LineLayout, table: int) -> None:
        self._memory, self._layout, self.table = memory, layout, table
        self._fields = itemgetter(*layout.order)
        self._code = layout.location.format
        self.mask = (1 << 8 * layout.location.size) - 1
        shift = 0 if layout.location.size == 4 else 31
        self._first_macro, self._first_ad_hoc = 0x70000000 << shift, 0x80000000 << shift
        self._ordinary, self._starts = bytearray(), array(self._code)
        self._block_starts: dict[int, int] = {}
        self._expanded: dict[int, int] = {}  # the outer macros last from sample to sample
        self._files: dict[int, str] = {}
        self._ad_hoc: tuple[int, int] | None = None

    def position(self, location: int) -> Position | None:
        """Returns the file and line of a `location_t`, or None for a built-in location.

        A token that comes from a macro gets the position where the macro was expanded.
        """
        expanded = self._expanded
        if len(expanded) > _MAX_CACHED:
            expanded.clear()
        for _ in range(_MAX_INDIRECTIONS):
            if location >= self._first_ad_hoc:
                location = self._resolve_ad_hoc(location - self._first_ad_hoc)
            elif location >= self._first_macro:
                token = location
                location = expanded.get(token) or self._expansion_point(token)
                expanded[token] = location
            else:
                return self._ordinary_position(location) if location > 2 else None
        raise TornRead

    def _ordinary_position(self, location: int) -> Position | None:
        starts, form = self._starts, self._layout.ordinary
        index = bisect_right(starts, location) - 1
        if index >= len(starts) - _UNSETTLED:
            self._copy_new_maps()
            index = bisect_right(starts, location) - 1
        if index < 0:
            return None
        fields = form.unpack_from(self._ordinary, index * form.size)
        start, name, line, bits, includer = self._fields(fields)
        if self._layout.includer_is_index:  # the #include is the last thing in that map
            if includer >= index:
                raise TornRead
            includer = starts[includer + 1] - 1 if includer >= 0 else 0
        file = self._files.get(name)
        if file is None:
            file = self._files[name] = self._memory.text(name, _LONGEST_PATH)
        return Position(file, line + (location - start >> bits), includer)

    def _vector(self, place: int) -> tuple[int, int]:
        address, capacity, length = self._memory.unpack(self._layout.vector, place)
        if not 0 < length <= capacity < 1 << 28:
            raise TornRead
        return address, length

    def _starts_in(self, maps: bytes, form: Struct) -> array[int]:
        """Returns the start location of each line map in the raw array `maps`.

        The last map is omitted if GCC has not filled it in yet.
        """
        starts = array(self._code, maps)[:: form.size // self._layout.location.size]
        if not starts[-1]:
            starts.pop()
        return starts

    def _copy_new_maps(self) -> None:
        form = self._layout.ordinary
        address, length = self._vector(self.table)
        kept = max(min(len(self._starts), length) - _UNSETTLED, 0)
        maps = self._memory.read(address + kept * form.size, (length - kept) * form.size)
        starts = self._starts_in(maps, form)
        if self._vector(self.table)[0] != address:  # the array moved as it grew
            raise TornRead
        self._ordinary[kept * form.size :] = maps
        self._starts[kept:] = starts

    def _expansion_point(self, location: int) -> int:
        """Returns the location at which the macro that produced a token was expanded.

        GCC's macro maps are in descending order and can number millions, so only the boundaries
        between blocks of maps are cached.
        """
        memory, form, block_starts = self._memory, self._layout.macro, self._block_starts
        place = self.table + self._layout.vector.size
        address, length = self._vector(place)
        blocks, block, learned = (length + _MACRO_BLOCK - 1) // _MACRO_BLOCK, 0, {}
        # Steps of powers of two probe the same blocks however long the array has become.
        step = 1 << blocks.bit_length()
        while step := step >> 1:
            probe = block + step
            if probe < blocks:
                end = block_starts.get(probe)
                if end is None:  # the start of the map before the block is the end of the block
                    before = address + (probe * _MACRO_BLOCK - 1) * form.size
                    end = learned[probe] = memory.unpack(self._layout.location, before)[0]
                if location < end:
                    block = probe
        first = block * _MACRO_BLOCK
        count = min(_MACRO_BLOCK, length - first)
        maps = memory.read(address + first * form.size, count * form.size)
        starts = self._starts_in(maps, form)
        index = bisect_right(starts, -location - 1, key=neg)
        if index == len(starts) or (learned and self._vector(place)[0] != address):
            raise TornRead
        start, tokens, expansion = form.unpack_from(maps, index * form.size)
        if not start <= location < start + tokens:
            raise TornRead
        block_starts.update(learned)
        return int(expansion)

    def _resolve_ad_hoc(self, index: int) -> int:
        """Returns the plain `location_t` in entry `index` of GCC's table of ad hoc locations.

        An ad hoc location is a plain location plus a source range or a lexical block.
        """
        self._ad_hoc = place, size = self._ad_hoc or self._find_ad_hoc()
        entry = self._memory.word(place) + index * size
        return int(self._memory.unpack(self._layout.location, entry)[0])

    def _find_ad_hoc(self) -> tuple[int, int]:
        """Locates GCC's array of ad hoc locations (source locations with a range or a block).

        Returns a pair: the address of GCC's pointer to the array, and the size of an array element.
        The search looks in GCC's line table for a hash table whose slots point into the array. The
        wanted pointer comes right after that hash table.
        """
        memory, gap = self._memory, 8 + 2 * self._layout.location.size
        for place in range(self.table + 2 * self._layout.vector.size, self.table + 200, 8):
            with suppress(TornRead):
                hash_table, entries = memory.word(place), memory.word(place + gap)
                offsets = [slot - entries for slot in self._filled_slots(hash_table)]
                if offsets and min(offsets) >= 0 and gcd(*offsets) in (24, 32, 40):
                    return place + gap, gcd(*offsets)
        raise TornRead

    def _filled_slots(self, hash_table: int) -> list[int]:
        """Returns the pointers in the first few non-empty slots of a hash table in GCC's memory.

        After loading a precompiled header, GCC 12 and earlier leave nearly all slots empty.
        """
        memory, filled = self._memory, list[int]()
        address = memory.word(hash_table + 24)
        count = min(memory.word(hash_table + 32), _MAX_SLOTS)
        for first in range(0, count, _SLOTS_AT_ONCE):
            size = 8 * min(_SLOTS_AT_ONCE, count - first)
            filled += filter(None, array("Q", memory.read(address + 8 * first, size)))
            if len(filled) >= _ENOUGH_SLOTS:
                break
        return filled
