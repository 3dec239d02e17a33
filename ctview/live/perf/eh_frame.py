"""Finds where a function keeps its caller's address, in the .eh_frame of an ELF file.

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
from elftools.elf.enums import ENUM_E_MACHINE

from ctview.live.perf.expressions import CONSTANT, DEREF, PLUS, REGISTER, Expression
from ctview.live.processors import HOST
from ctview.live.processors.description import Processor, Registers

_ENTRY = struct.Struct("<IIi")  # size, distance to its common part, distance to its function
_USUAL_HEADER = b"\x01\x1b\x03\x3b"  # version 1, with signed 32-bit offsets throughout
_POINTER_SIZES = {0: 8, 2: 2, 3: 4, 4: 8, 10: 2, 11: 4, 12: 8}
_CONSTANT_SIZES = {8: 1, 10: 2, 12: 4, 14: 8}  # DW_OP_constNu; each is followed by its signed twin
_START_CODE = 64  # bytes at the entry point
_SMALL_CODE = 1 << 20  # bytes; the code that signal handlers return to is in the vDSO or in musl
_KNOWN_LETTERS = (b"zR", b"zPR", b"zLR", b"zPLR", b"zRS")
_LETTERS_WITHOUT_DATA = b"BG"  # a second key for signatures, and tagged stacks

# Where the frame is, and each register: at an offset from the frame, or by an expression.
_State = dict[int | str, int | Expression]


class Rule(NamedTuple):
    """Says where the caller's frame is.

    Its stack pointer is the register `base` plus `offset`.
    """

    base: int
    offset: int
    saved_bp: int | None  # from the caller's stack pointer; 0 if bp is unchanged, None if lost
    saved_bx: int = 0  # likewise, but 0 also if it is lost
    distance: int = 0  # from the start of the function
    saved_ip: int = -8  # of the return address, like `saved_bp`; 0 if it is in the link register


class Computed(NamedTuple):
    """Says how to compute the caller's registers, as in a signal frame or a realigned stack."""

    frame: Expression  # its stack pointer
    caller: Expression
    bp: Expression
    is_signal: bool = False  # then the caller was interrupted, and made no call
    distance: int = 0
    link: Expression = ()  # of an interrupted caller


OUTERMOST = Computed(((CONSTANT, 0),), (), ())  # the function has no caller


class EhFrame:
    """The unwind tables of one file."""

    def __init__(self, descriptor: int, processor: Processor = HOST) -> None:
        self._processor = processor
        self._signal_return = range(0)  # offsets in the file
        self._loads: list[tuple[int, int, int]] = []  # offset in the file, size, address
        self._data, self._address = b"", 0  # of .eh_frame
        # Where each function starts, in order, and where its entry is. Both count from `_origin`.
        self._starts: Sequence[int] = ()
        self._entries: Sequence[int] = ()
        self._origin = self._entry_point = 0
        with suppress(Exception):  # pyelftools raises almost anything on a damaged file
            self._read(descriptor)

    def function_at(self, file_offset: int) -> range | None:
        """Returns the addresses of the function around a place, if it has an entry."""
        for at, size, address in self._loads:
            target = file_offset - at + address - self._origin
            if at <= file_offset < at + size and (index := bisect_right(self._starts, target)):
                start, entry = self._starts[index - 1], self._entries[index - 1]
                entry += self._origin - self._address + _ENTRY.size
                length = int.from_bytes(self._data[entry : entry + 4], "little")
                if target - start < length:
                    return range(start + self._origin, start + self._origin + length)
        return None

    def _read(self, descriptor: int) -> None:
        with open(descriptor, "rb", closefd=False) as stream:
            elf = ELFFile(stream)
            if (ENUM_E_MACHINE[elf["e_machine"]], elf.elfclass) != (
                self._processor.elf_machine,
                64,
            ):
                return
            self._find_signal_return(elf)
            frames, header = map(elf.get_section_by_name, (".eh_frame", ".eh_frame_hdr"))
            if frames is None:
                return
            self._entry_point = elf["e_entry"]
            loads = elf.iter_segments("PT_LOAD")
            self._loads = [(load["p_offset"], load["p_filesz"], load["p_vaddr"]) for load in loads]
            self._data, self._address = frames.data(), frames["sh_addr"]
            if header is not None and (table := header.data()).startswith(_USUAL_HEADER):
                size = 8 * int.from_bytes(table[8:12], "little")
                pairs = memoryview(table)[12 : 12 + size].cast("i")
                self._origin = header["sh_addr"]
                self._starts, self._entries = pairs[::2], pairs[1::2]
            else:  # GCC links a static program without the table
                self._origin = self._address
                self._starts, self._entries = zip(*sorted(_index(self._data)), strict=True)

    def _find_signal_return(self, elf: ELFFile) -> None:
        frame = self._processor.signal_frame
        if frame is None:
            return
        for load in elf.iter_segments("PT_LOAD"):
            is_searched = load["p_flags"] & 1 and load["p_filesz"] < _SMALL_CODE
            if is_searched and (at := load.data().find(frame.code)) >= 0:
                start = load["p_offset"] + at
                # A return address is looked up by the byte before it.
                self._signal_return = range(start - 1, start + len(frame.code))

    def rule_at(self, file_offset: int) -> Rule | Computed | None:
        """Returns the rule for an address, or None if it has none."""
        if file_offset in self._signal_return:
            return _signal_rule(self._processor)
        registers = self._processor.registers
        for at, size, address in self._loads:
            if at <= file_offset < at + size:
                address += file_offset - at
                target = address - self._origin
                if (index := bisect_right(self._starts, target) - 1) >= 0:
                    entry = _Reader(self._data, self._entries[index] + self._origin - self._address)
                    with suppress(IndexError, KeyError, ValueError):  # damaged, or of a rare kind
                        if rule := _rule(entry, target - self._starts[index], registers):
                            return rule
                if 0 <= address - self._entry_point < _START_CODE:  # ld.so's has no rule
                    return OUTERMOST
        return None


def _signal_rule(processor: Processor) -> Computed:
    """Returns the rule that reads the interrupted registers where the kernel saved them."""
    assert processor.signal_frame
    saved_at, (ip, sp, bp, _, link) = processor.signal_frame.saved_at, processor.registers

    def saved(register: int | None) -> Expression:
        return () if register is None else ((REGISTER + sp, saved_at[register]), (DEREF, 0))

    return Computed(saved(sp), saved(ip), saved(bp), is_signal=True, link=saved(link))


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


def _rule(entry: _Reader, distance: int, registers: Registers) -> Rule | Computed | None:
    """Returns the rule for the instruction `distance` bytes into the entry's function."""
    common = _Reader(entry.data, entry.at - entry.fixed(4))
    common.at += 5  # its id and version
    letters = common.data[common.at : common.data.index(0, common.at)]
    common.at += len(letters) + 1
    factors = common.number(), common.number(signed=True)
    return_column = common.number()
    if letters.rstrip(_LETTERS_WITHOUT_DATA) not in _KNOWN_LETTERS:
        return None
    common.skip_block()
    pointer_size = _POINTER_SIZES[common.data[common.at - 1] & 15]  # R's byte comes last
    entry.at += pointer_size
    if distance >= entry.fixed(pointer_size):
        return None
    entry.skip_block()
    initial = _run(common, {}, 0, *factors)
    state = _run(entry, initial, distance, *factors)
    base, offset, ip = state["base"], state.get("offset", 0), state.get(return_column, 0)
    bp, bx = state.get(registers.bp, 0), state.get(registers.bx, 0)
    if ip == ():
        return OUTERMOST
    assert isinstance(offset, int)
    is_usual = base in (registers.bp, registers.sp) and (isinstance(bp, int) or not bp)
    if is_usual and isinstance(ip, int) and (ip or return_column == registers.link):
        assert isinstance(base, int)
        saved_bp, saved_bx = bp if isinstance(bp, int) else None, bx if isinstance(bx, int) else 0
        return Rule(base, offset, saved_bp, saved_bx, distance, ip)
    frame = ((REGISTER + base, offset),) if isinstance(base, int) else base
    caller = _value(return_column, ip)
    return Computed(frame, caller, _value(registers.bp, bp), b"S" in letters, distance)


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
            case 0 | 0x2C | 0x2D:  # nop, and negate_ra_state: signatures are always masked off
                pass
            case _:
                raise ValueError
    return state
