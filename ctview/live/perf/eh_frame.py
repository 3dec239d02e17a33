"""Reads the rules for unwinding the stack from the `.eh_frame` section of an ELF file.

Entries are found through the sorted table in `.eh_frame_hdr` and decoded one at a time. pyelftools
decodes the whole section, which takes far too long while samples are waiting.
"""

from __future__ import annotations

import operator
import struct
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from elftools.elf.enums import ENUM_E_MACHINE

from ctview.live.processors import HOST
from ctview.live.processors.description import Processor, Registers
from ctview.source.binary.elf_file import ElfFile, Segment, address_of
from ctview.source.binary.forms import Reader

Expression = tuple[tuple[int, int], ...]  # each DW_OP, and its operand

DEREF, CONSTANT, PLUS, REGISTER = 0x06, 0x11, 0x22, 0x70  # a register's number is added to the last
_BINARY: dict[int, Callable[[int, int], int]] = {
    0x1A: operator.and_,
    0x1C: operator.sub,
    0x1E: operator.mul,
    PLUS: operator.add,
    0x24: lambda value, bits: value << (bits & 63),
    0x2A: operator.ge,
}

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


def evaluate(
    expression: Expression, registers: Mapping[int, int], word: Callable[[int], int], frame: int = 0
) -> int:
    """Evaluates a DWARF expression from an unwind rule.

    `word` reads the memory at an address. `frame` is the initial value on the expression's stack.
    Returns 0 if an operation is unsupported, or if a register or memory word is unavailable.
    """
    stack = [frame]
    try:
        for operation, operand in expression:
            if operation == CONSTANT:
                stack.append(operand)
            elif operation in _BINARY:
                stack[-2:] = [_BINARY[operation](*stack[-2:])]
            elif operation == DEREF:
                if not (value := word(stack.pop())):
                    return 0
                stack.append(value)
            else:
                stack.append(registers[operation - REGISTER] + operand)
    except (KeyError, IndexError, TypeError):
        return 0
    return stack[-1] if expression else 0


class Rule(NamedTuple):
    """An unwind rule for an ordinary frame, which says where the caller's registers are saved.

    The caller's stack pointer (the CFA) is the register `base` plus `offset`.
    """

    base: int
    offset: int
    saved_bp: int | None  # from the caller's stack pointer; 0 if bp is unchanged, None if lost
    saved_bx: int = 0  # likewise, but 0 also if it is lost
    distance: int = 0  # from the start of the function
    saved_ip: int = -8  # of the return address, like `saved_bp`; 0 if it is in the link register


class Computed(NamedTuple):
    """An unwind rule made of DWARF expressions, as for a signal frame or a realigned stack."""

    frame: Expression  # its stack pointer
    caller: Expression
    bp: Expression
    is_signal: bool = False  # then the caller was interrupted, and made no call
    distance: int = 0
    link: Expression = ()  # of an interrupted caller


OUTERMOST = Computed(((CONSTANT, 0),), (), ())  # the function has no caller


class EhFrame:
    """The unwind tables (`.eh_frame`) of one executable or shared library."""

    def __init__(self, descriptor: int, processor: Processor = HOST) -> None:
        self._processor = processor
        self._signal_return = range(0)  # offsets in the file
        self._segments: list[Segment] = []
        self._data, self._address = b"", 0  # of .eh_frame
        # Where each function starts, in order, and where its entry is. Both count from `_origin`.
        self._starts: Sequence[int] = ()
        self._entries: Sequence[int] = ()
        self._origin = self._entry_point = 0
        with suppress(Exception):  # pyelftools raises almost anything on a damaged file
            self._read(descriptor)

    def function_at(self, file_offset: int) -> range | None:
        """Returns the address range of the function that contains a file offset, or None."""
        address = address_of(file_offset, self._segments)
        if address is None or not (nearest := self._nearest_entry(address)):
            return None
        start, entry = nearest
        length_at = entry + _ENTRY.size
        end = start + int.from_bytes(self._data[length_at : length_at + 4], "little")
        return range(start, end) if address < end else None

    def _nearest_entry(self, address: int) -> tuple[int, int] | None:
        """Finds the last function that starts at or before an address.

        Returns the function's address, and the offset of its entry (FDE) in `.eh_frame`.
        """
        index = bisect_right(self._starts, address - self._origin) - 1
        if index < 0:
            return None
        entry = self._origin + self._entries[index] - self._address
        return self._origin + self._starts[index], entry

    def _read(self, descriptor: int) -> None:
        with open(descriptor, "rb", closefd=False) as stream:
            elf = ElfFile(stream)
            machine = ENUM_E_MACHINE[elf["e_machine"]]
            if elf.elfclass != 64 or machine != self._processor.elf_machine:
                return
            self._find_signal_return(elf)
            frames, header = map(elf.get_section_by_name, (".eh_frame", ".eh_frame_hdr"))
            if frames is None:
                return
            self._entry_point = elf["e_entry"]
            self._segments = elf.load_segments()
            self._data, self._address = frames.data(), frames["sh_addr"]
            if header is not None and (table := header.data()).startswith(_USUAL_HEADER):
                size = 8 * int.from_bytes(table[8:12], "little")
                pairs = memoryview(table)[12 : 12 + size].cast("i")
                self._origin = header["sh_addr"]
                self._starts, self._entries = pairs[::2], pairs[1::2]
            else:  # GCC links a static program without the table
                self._origin = self._address
                self._starts, self._entries = zip(*sorted(_scan_entries(self._data)), strict=True)

    def _find_signal_return(self, elf: ElfFile) -> None:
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
        """Returns the unwind rule for the instruction at a file offset, or None."""
        if file_offset in self._signal_return:
            return _signal_rule(self._processor)
        address = address_of(file_offset, self._segments)
        if address is None:
            return None
        if nearest := self._nearest_entry(address):
            start, entry = nearest
            with suppress(IndexError, KeyError, ValueError):  # damaged, or of a rare kind
                reader = _EntryReader(self._data, entry)
                if rule := _rule(reader, address - start, self._processor.registers):
                    return rule
        is_start_code = 0 <= address - self._entry_point < _START_CODE  # ld.so has no rule for it
        return OUTERMOST if is_start_code else None


def _signal_rule(processor: Processor) -> Computed:
    """Returns the unwind rule for a signal frame, where the kernel saved the thread's registers."""
    assert processor.signal_frame
    saved_at, (ip, sp, bp, _, link) = processor.signal_frame.saved_at, processor.registers

    def saved(register: int | None) -> Expression:
        return () if register is None else ((REGISTER + sp, saved_at[register]), (DEREF, 0))

    return Computed(saved(sp), saved(ip), saved(bp), is_signal=True, link=saved(link))


def _scan_entries(data: bytes) -> Iterator[tuple[int, int]]:
    at = 0
    while at + _ENTRY.size <= len(data):
        size, common, start = _ENTRY.unpack_from(data, at)
        if size and common:
            yield at + 8 + start, at
        at += 4 + size


class _EntryReader(Reader):
    """Reads one entry (a CIE or an FDE) of `.eh_frame`. `end` is the offset after the entry."""

    def __init__(self, data: bytes, at: int) -> None:
        super().__init__(data, at, "little")
        self.end = at + 4 + self.fixed(4)

    def byte(self) -> int:
        self.at += 1
        return self.data[self.at - 1]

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
                if operation == 0x23:
                    steps.append((PLUS, 0))
            else:
                has_offset = REGISTER <= operation < REGISTER + 32
                steps.append((operation, self.number(signed=True) if has_offset else 0))
        self.at = end
        return tuple(steps)


def _rule(entry: _EntryReader, distance: int, registers: Registers) -> Rule | Computed | None:
    """Returns the unwind rule for the instruction `distance` bytes into a function.

    `entry` reads the function's record (FDE) in `.eh_frame`. Returns None if the offset is outside
    the function, or the record has an unknown format.
    """
    common = _EntryReader(entry.data, entry.at - entry.fixed(4))
    common.at += 5  # its id and version
    letters = common.text()  # the augmentation string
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
    initial = _run_cfa(common, {}, 0, *factors)
    state = _run_cfa(entry, initial, distance, *factors)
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
    caller = _caller_value(return_column, ip)
    return Computed(frame, caller, _caller_value(registers.bp, bp), b"S" in letters, distance)


def _caller_value(register: int, place: int | Expression) -> Expression:
    """Returns a DWARF expression for a register's value in the caller, given where it is saved."""
    if isinstance(place, int):
        return ((CONSTANT, place), (PLUS, 0), (DEREF, 0)) if place else ((REGISTER + register, 0),)
    return place


def _run_cfa(code: _EntryReader, initial: _State, distance: int, step: int, scale: int) -> _State:
    """Runs a function's DW_CFA instructions, to get the unwind state `distance` bytes into it.

    Returns a dictionary. Its keys "base" and "offset" give the frame's address (the CFA) as a
    register plus an offset. Its other keys are register numbers, which map to where each register
    is saved. `step` and `scale` are DWARF's code and data alignment factors.
    """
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
            case 0x10:  # expression
                register = code.number()
                state[register] = (*code.expression(), (DEREF, 0))
            case 0x16:  # val_expression
                register = code.number()
                state[register] = code.expression()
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
