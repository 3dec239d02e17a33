"""Defines the facts about a processor architecture that the samplers need."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple


class Registers(NamedTuple):
    """The DWARF numbers of the registers that unwinding follows."""

    ip: int
    sp: int
    bp: int  # the frame pointer; it points at the caller's, which the return address follows
    bx: int  # the register in which the dynamic linker may keep its frame
    link: int | None  # it gets the return address of a call; None if a call pushes that


class SignalFrame(NamedTuple):
    """Describes how to unwind from a signal handler into the code that the signal interrupted.

    This is for processors whose sigreturn trampoline has no usable unwind rule.
    """

    code: bytes
    saved_at: Mapping[int, int]  # by DWARF number: the offset from the stack pointer in that code


class Branch(NamedTuple):
    """A decoded call or jump instruction."""

    end: int  # the address after the instruction, to which a call returns
    target: int | None  # None if it is in a register
    is_call: bool


class Instructions(NamedTuple):
    """Decoders for the few instructions that the samplers need to recognize.

    Each decoder takes machine code and the address of that code.
    """

    call_size: int  # bytes of a direct call
    # The calls and jumps. Where instructions vary in length, the code must be just one.
    branches: Callable[[bytes, int], Iterable[Branch]]
    addresses: Callable[[bytes, int], Iterable[int]]  # all that the code may refer to
    pointers_read: Callable[[bytes, int], Iterable[int]]  # the addresses of static variables
    flags_read: Callable[[bytes, int], Iterable[int]]  # likewise, for those of one byte
    # Where a stub of the PLT keeps its target. Only processors with a link register need it.
    stub_slot: Callable[[bytes, int], int | None] = lambda code, start: None


class StoppedThread(NamedTuple):
    """The index of each register in the array of words that PTRACE_GETREGS returns."""

    words: int
    by_dwarf_number: tuple[int, ...]
    call: int  # the number of the system call, or -1
    arguments: tuple[int, ...]
    result: int
    is_64_bit: Callable[[list[int]], bool]
    is_in_fault: Callable[[list[int]], bool]


class Processor(NamedTuple):
    """The system calls, registers and instructions of a 64-bit, little-endian architecture."""

    name: str
    elf_machine: int
    system_calls: Mapping[str, int]
    registers: Registers
    perf_register_mask: int
    perf_registers: tuple[int, ...]  # their DWARF numbers, in a sample's order
    instructions: Instructions
    signal_frame: SignalFrame | None
    signs_return_addresses: bool  # in the bits above those of an address
    reorders_memory: bool  # another CPU may see a load or store pass an earlier load
    stopped_thread: StoppedThread | None  # None if a pause cannot be hidden from the program

    def call_numbers(self, names: str) -> frozenset[int]:
        """Returns the numbers of the system calls in `names`, a space-separated list.

        Calls that this architecture lacks are skipped.
        """
        return frozenset(
            self.system_calls[name] for name in names.split() if name in self.system_calls
        )
