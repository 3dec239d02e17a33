"""Decodes the values in DWARF sections: integers, LEB128 numbers, strings and DW_FORM values."""

from __future__ import annotations

from typing import Literal

ByteOrder = Literal["little", "big"]

ADDR, STRING, SDATA, STRP, REF_ADDR, REF4, INDIRECT = 0x01, 0x08, 0x0D, 0x0E, 0x10, 0x13, 0x16
LINE_STRP, IMPLICIT_CONST, RNGLISTX = 0x1F, 0x21, 0x23
ADDRESS_INDEXES = frozenset({0x1B, 0x29, 0x2A, 0x2B, 0x2C, 0x1F01})
STRING_INDEXES = frozenset({0x1A, 0x25, 0x26, 0x27, 0x28, 0x1F02})
UNIT_REFERENCES = frozenset({0x11, 0x12, REF4, 0x14, 0x15})
SHARED_REFERENCES, SHARED_STRINGS = frozenset({0x1C, 0x24, 0x1F20}), frozenset({0x1D, 0x1F21})

_BY_SIZE = {
    0: (0x19, IMPLICIT_CONST),
    1: (0x0B, 0x0C, 0x11, 0x25, 0x29),
    2: (0x05, 0x12, 0x26, 0x2A),
    3: (0x27, 0x2B),
    4: (0x06, REF4, 0x1C, 0x28, 0x2C),
    8: (0x07, 0x14, 0x20, 0x24),
    16: (0x1E,),
}
_OFFSETS = (STRP, REF_ADDR, 0x17, 0x1D, LINE_STRP, 0x1F20, 0x1F21)
_UNSIGNED = frozenset({0x0F, 0x15, 0x1A, 0x1B, 0x22, RNGLISTX, 0x1F01, 0x1F02})
_BLOCKS = {0x03: 0x05, 0x04: 0x06, 0x09: 0x0F, 0x0A: 0x0B, 0x18: 0x0F}  # the form of the length


class Reader:
    """Reads consecutive values from a DWARF section.

    Damaged data raises IndexError, KeyError or ValueError.
    """

    __slots__ = ("at", "data", "order")

    def __init__(self, data: bytes, at: int, order: ByteOrder) -> None:
        self.data, self.at, self.order = data, at, order

    def fixed(self, size: int) -> int:
        start, self.at = self.at, self.at + size
        if self.at > len(self.data):
            raise IndexError("a value extends past the end of its DWARF section")
        return int.from_bytes(self.data[start : self.at], self.order)

    def number(self, signed: bool = False) -> int:
        """Reads a LEB128 number."""
        value = shift = 0
        while shift < 140:
            byte = self.data[self.at]
            self.at += 1
            value |= (byte & 127) << shift
            shift += 7
            if byte < 128:
                return value - (1 << shift) if signed and byte & 64 else value
        raise ValueError("a LEB128 number in the DWARF data is too long")

    def text(self) -> bytes:
        start, self.at = self.at, self.data.index(0, self.at) + 1
        return self.data[start : self.at - 1]

    def extent(self) -> tuple[int, int]:
        """Reads the length field that starts a DWARF compilation unit or table.

        Returns (end, offset size). `end` is the position in the section at which the unit or table
        ends. The offset size is 4 bytes for 32-bit DWARF, and 8 for 64-bit DWARF.
        """
        length, offset_size = self.fixed(4), 4
        if length == 0xFFFFFFFF:
            length, offset_size = self.fixed(8), 8
        return self.at + length, offset_size

    def value(self, form: int, sizes: dict[int, int]) -> int:
        """Reads a raw attribute value of the given DW_FORM.

        For a string or block, returns its offset in the section. `sizes` maps each fixed-size form
        to its size in bytes.
        """
        if form in sizes:
            return self.fixed(sizes[form])
        if form in _UNSIGNED or form == SDATA:
            return self.number(form == SDATA)
        start = self.at
        if form == STRING:
            self.text()
        elif form == INDIRECT:
            self.value(self.number(), sizes)
        else:
            length = self.value(_BLOCKS[form], sizes)
            self.at += length
        return start


def form_sizes(version: int, address_size: int, offset_size: int) -> dict[int, int]:
    """Returns the size in bytes of each fixed-size DW_FORM, by form number."""
    sizes = {form: size for size, forms in _BY_SIZE.items() for form in forms}
    sizes |= dict.fromkeys(_OFFSETS, offset_size)
    return sizes | dict.fromkeys((ADDR, REF_ADDR) if version == 2 else (ADDR,), address_size)
