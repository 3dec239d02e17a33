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

from ctview.live.perf.expressions import CONSTANT, DEREF, PLUS, REGISTER, Expression

BX, BP, SP, IP = 3, 6, 7, 16  # DWARF register numbers
_ENTRY = struct.Struct("<IIi")  # size, distance to its common part, distance to its function
_USUAL_HEADER = b"\x01\x1b\x03\x3b"  # version 1, with signed 32-bit offsets throughout
_POINTER_SIZES = {0: 8, 2: 2, 3: 4, 4: 8, 10: 2, 11: 4, 12: 8}
_CONSTANT_SIZES = {8: 1, 10: 2, 12: 4, 14: 8}  # DW_OP_constNu; each is followed by its signed twin
_START_CODE = 64  # bytes at the entry point

# Where the frame is, and each register: at an offset from the frame, or by an expression.
_State = dict[int | str, int | Expression]


class Rule(NamedTuple):
    """Says where the caller's frame is.

    Its stack pointer is `base` plus `offset`, and the return address is just below that.
    """

    base: int
    offset: int
    saved_bp: int | None  # from the caller's stack pointer; 0 if bp is unchanged, None if lost
    saved_bx: int = 0  # likewise, but 0 also if it is lost
    distance: int = 0  # from the start of the function


class Computed(NamedTuple):
    """Says how to compute the caller's registers, as in a signal frame or a realigned stack."""

    frame: Expression  # its stack pointer
    caller: Expression
    bp: Expression
    is_signal: bool = False  # then the caller was interrupted, and made no call
    distance: int = 0


OUTERMOST = Computed(((CONSTANT, 0),), (), ())  # the function has no caller


class EhFrame:
    """The unwind tables of one file."""

    def __init__(self, descriptor: int) -> None:
        self._loads: list[tuple[int, int, int]] = []  # offset in the file, size, address
        self._data, self._address = b"", 0  # of .eh_frame
        # Where each function starts, in order, and where its entry is. Both count from `_origin`.
        self._starts: Sequence[int] = ()
        self._entries: Sequence[int] = ()
        self._origin = self._entry_point = 0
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
            self._entry_point = elf["e_entry"]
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

    def rule_at(self, file_offset: int) -> Rule | Computed | None:
        """Returns the rule for an address, or None if it has none."""
        for at, size, address in self._loads:
            if at <= file_offset < at + size:
                address += file_offset - at
                target = address - self._origin
                if (index := bisect_right(self._starts, target) - 1) >= 0:
                    entry = _Reader(self._data, self._entries[index] + self._origin - self._address)
                    with suppress(IndexError, KeyError, ValueError):  # damaged, or of a rare kind
                        if rule := _rule(entry, target - self._starts[index]):
                            return rule
                if 0 <= address - self._entry_point < _START_CODE:  # ld.so's has no rule
                    return OUTERMOST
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

    def expression(self) -> Expression:
        size = self.number()
        end, steps = self.at + size, []
        while self.at < end:
            operation = self.byte()
            if 0x30 <= operation < 0x50:  # lit
                steps.append((CONSTANT, operation - 0x30))
            elif size := _CONSTANT_SIZES.get(operation & ~1, 0):
                value, sign = self.fixed(size), (operation & 1) << 8 * size - 1
                steps.append((CONSTANT, value - 2 * (value & sign)))
            elif operation in (0x10, CONSTANT, 0x23):  # constu, consts, plus_uconst
                steps.append((CONSTANT, self.number(signed=operation == CONSTANT)))
                steps += [(PLUS, 0)] * (operation == 0x23)
            else:
                has_offset = REGISTER <= operation < REGISTER + 32
                steps.append((operation, self.number(signed=True) if has_offset else 0))
        self.at = end
        return tuple(steps)


def _rule(entry: _Reader, distance: int) -> Rule | Computed | None:
    """Returns the rule for the instruction `distance` bytes into the entry's function."""
    common = _Reader(entry.data, entry.at - entry.fixed(4))
    common.at += 5  # its id and version
    letters = common.data[common.at : common.data.index(0, common.at)]
    common.at += len(letters) + 1
    factors = common.number(), common.number(signed=True)
    if common.number() != IP or letters not in (b"zR", b"zPR", b"zLR", b"zPLR", b"zRS"):
        return None
    common.skip_block()
    pointer_size = _POINTER_SIZES[common.data[common.at - 1] & 15]  # R's byte comes last
    entry.at += pointer_size
    if distance >= entry.fixed(pointer_size):
        return None
    entry.skip_block()
    initial = _run(common, {}, 0, *factors)
    state = _run(entry, initial, distance, *factors)
    base, offset, bp, bx = state["base"], state.get("offset", 0), state.get(BP, 0), state.get(BX, 0)
    if state[IP] == ():
        return OUTERMOST
    assert isinstance(offset, int)
    if base in (BP, SP) and state[IP] == -8 and (isinstance(bp, int) or not bp):
        saved_bp, saved_bx = bp if isinstance(bp, int) else None, bx if isinstance(bx, int) else 0
        return Rule(BP if base == BP else SP, offset, saved_bp, saved_bx, distance)
    frame = ((REGISTER + base, offset),) if isinstance(base, int) else base
    return Computed(frame, _value(IP, state[IP]), _value(BP, bp), b"S" in letters, distance)


def _value(register: int, place: int | Expression) -> Expression:
    """Returns the expression for what a register held in the caller."""
    if isinstance(place, int):
        return ((CONSTANT, place), (PLUS, 0), (DEREF, 0)) if place else ((REGISTER + register, 0),)
    return place


def _run(code: _Reader, initial: _State, distance: int, step: int, scale: int) -> _State:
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
                state[code.number()] = () if operation == 7 else 0
            case 9:  # register
                register = code.number()
                state[register] = ((REGISTER + code.number(), 0),)
            case 0x14 | 0x15:  # val_offset, val_offset_sf
                register = code.number()
                state[register] = ((CONSTANT, code.number(operation == 0x15) * scale), (PLUS, 0))
            case 0x10 | 0x16:  # expression, val_expression
                register = code.number()
                state[register] = code.expression() + ((DEREF, 0),) * (operation == 0x10)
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
                state["base"] = code.expression()
            case 0x2E:  # GNU_args_size
                code.number()
            case 0:  # nop
                pass
            case _:
                raise ValueError
    return state
