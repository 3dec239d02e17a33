"""Finds where a function keeps its caller's address, in the .eh_frame of an x86-64 ELF file.

Entries are found through the sorted table in .eh_frame_hdr and decoded one at a time. pyelftools
decodes the whole section, which takes far too long while samples are waiting.
"""

from __future__ import annotations

import struct
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from elftools.elf.elffile import ELFFile

BP, SP, _RETURN = 6, 7, 16  # DWARF register numbers
_ENTRY = struct.Struct("<IIi")  # size, distance to its common part, distance to its function
_USUAL_HEADER = b"\x01\x1b\x03\x3b"  # version 1, with signed 32-bit offsets throughout
_POINTER_SIZES = {0: 8, 2: 2, 3: 4, 4: 8, 10: 2, 11: 4, 12: 8}
_UNKNOWN = 1  # in place of an offset: the register is somewhere that ctview does not follow


class Rule(NamedTuple):
    """Says where the caller's frame is.

    Its stack pointer is `base` plus `offset`, and the return address is just below that.
    """

    base: int
    offset: int
    saved_bp: int | None  # from the caller's stack pointer; 0 if bp is unchanged, None if lost


class EhFrame:
    """The unwind tables of one file."""

    def __init__(self, descriptor: int) -> None:
        self._loads: list[tuple[int, int, int]] = []  # offset in the file, size, address
        self._data, self._address = b"", 0  # of .eh_frame
        # Where each function starts, in order, and where its entry is. Both count from `_origin`.
        self._starts: Sequence[int] = ()
        self._entries: Sequence[int] = ()
        self._origin = 0
        with suppress(Exception):  # pyelftools raises almost anything on a damaged file
            self._read(descriptor)

    def function_at(self, file_offset: int) -> int | None:
        """Returns the address at which the function around a place starts, if it has an entry."""
        for at, size, address in self._loads:
            target = file_offset - at + address - self._origin
            if at <= file_offset < at + size and (index := bisect_right(self._starts, target)):
                start, entry = self._starts[index - 1], self._entries[index - 1]
                entry += self._origin - self._address + _ENTRY.size
                if target - start < int.from_bytes(self._data[entry : entry + 4], "little"):
                    return start + self._origin
        return None

    def _read(self, descriptor: int) -> None:
        with open(descriptor, "rb", closefd=False) as stream:
            elf = ELFFile(stream)
            frames, header = map(elf.get_section_by_name, (".eh_frame", ".eh_frame_hdr"))
            if frames is None or (elf["e_machine"], elf.elfclass) != ("EM_X86_64", 64):
                return
            loads = elf.iter_segments("PT_LOAD")
            self._loads = [(each["p_offset"], each["p_filesz"], each["p_vaddr"]) for each in loads]
            self._data, self._address = frames.data(), frames["sh_addr"]
            if header is not None and (table := header.data()).startswith(_USUAL_HEADER):
                size = 8 * int.from_bytes(table[8:12], "little")
                pairs = memoryview(table)[12 : 12 + size].cast("i")
                self._origin = header["sh_addr"]
                self._starts, self._entries = pairs[::2], pairs[1::2]
            else:  # GCC links a static program without the table
                self._origin = self._address
                self._starts, self._entries = zip(*sorted(_index(self._data)), strict=True)

    def rule_at(self, file_offset: int) -> Rule | None:
        """Returns the rule for an address.

        Returns None for the outermost function, and wherever the caller cannot be told for sure.
        """
        for at, size, address in self._loads:
            if at <= file_offset < at + size:
                target = file_offset - at + address - self._origin
                if (index := bisect_right(self._starts, target) - 1) >= 0:
                    entry = _Reader(self._data, self._entries[index] + self._origin - self._address)
                    with suppress(IndexError, KeyError, ValueError):  # damaged, or of a rare kind
                        return _rule(entry, target - self._starts[index])
        return None


def _index(data: bytes) -> Iterator[tuple[int, int]]:
    at = 0
    while at + _ENTRY.size <= len(data):
        size, common, start = _ENTRY.unpack_from(data, at)
        if size and common:
            yield at + 8 + start, at
        at += 4 + size


class _Reader:
    def __init__(self, data: bytes, at: int) -> None:
        self.data, self.at = data, at
        self.end = at + 4 + self.fixed(4)

    def fixed(self, size: int) -> int:
        self.at += size
        return int.from_bytes(self.data[self.at - size : self.at], "little")

    def byte(self) -> int:
        self.at += 1
        return self.data[self.at - 1]

    def number(self, signed: bool = False) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self.byte()
            value |= (byte & 127) << shift
            if byte < 128:
                return value - (128 << shift if signed and byte & 64 else 0)
        raise ValueError

    def skip_block(self) -> None:
        size = self.number()
        self.at += size


def _rule(entry: _Reader, distance: int) -> Rule | None:
    """Returns the rule for the instruction `distance` bytes into the entry's function."""
    common = _Reader(entry.data, entry.at - entry.fixed(4))
    common.at += 5  # its id and version
    letters = common.data[common.at : common.data.index(0, common.at)]
    common.at += len(letters) + 1
    factors = common.number(), common.number(signed=True)
    if common.number() != _RETURN or letters not in (b"zR", b"zPR", b"zLR", b"zPLR"):
        return None
    common.skip_block()
    pointer_size = _POINTER_SIZES[common.data[common.at - 1] & 15]  # R's byte comes last
    entry.at += pointer_size
    if distance >= entry.fixed(pointer_size):
        return None
    entry.skip_block()
    initial = _run(common, {}, 0, *factors)
    state = _run(entry, initial, distance, *factors)
    if state["base"] not in (BP, SP) or state[_RETURN] != -8:
        return None
    saved_bp = state.get(BP, 0)
    return Rule(state["base"], state["offset"], None if saved_bp == _UNKNOWN else saved_bp)


def _run(
    code: _Reader, initial: dict[int | str, int], distance: int, step: int, scale: int
) -> dict[int | str, int]:
    """Follows DW_CFA instructions. The state has the frame's base, and each register's place."""
    state, remembered = dict(initial), []
    while code.at < code.end and distance >= 0:
        byte = code.byte()
        operation, low = (byte & 0xC0, byte & 63) if byte > 63 else (byte, 0)
        match operation:
            case 0x40:  # advance_loc
                distance -= low * step
            case 2 | 3 | 4:  # advance_loc1, 2 and 4
                distance -= code.fixed(1 << operation - 2) * step
            case 0x80 | 5 | 0x11:  # offset, offset_extended, offset_extended_sf
                register = low if operation == 0x80 else code.number()
                state[register] = code.number(signed=operation == 0x11) * scale
            case 0xC0 | 6:  # restore, restore_extended
                register = low if operation == 0xC0 else code.number()
                state[register] = initial.get(register, 0)
            case 7 | 8:  # undefined, same_value
                state[code.number()] = _UNKNOWN if operation == 7 else 0
            case 9 | 0x14 | 0x15:  # register, val_offset, val_offset_sf
                state[code.number()] = _UNKNOWN
                code.number()
            case 0x10 | 0x16:  # expression, val_expression
                state[code.number()] = _UNKNOWN
                code.skip_block()
            case 0x0A:  # remember_state
                remembered.append(dict(state))
            case 0x0B:  # restore_state
                state = remembered.pop()
            case 0x0C:  # def_cfa
                state["base"], state["offset"] = code.number(), code.number()
            case 0x0D:  # def_cfa_register
                state["base"] = code.number()
            case 0x0E:  # def_cfa_offset
                state["offset"] = code.number()
            case 0x0F:  # def_cfa_expression
                state["base"] = _UNKNOWN
                code.skip_block()
            case 0x2E:  # GNU_args_size
                code.number()
            case 0:  # nop
                pass
            case _:
                raise ValueError
    return state
