"""The system call numbers, registers and instruction decoders that sampling needs on AArch64."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from functools import partial

from ctview.live.processors.description import (
    Branch,
    Instructions,
    Processor,
    Registers,
    SignalFrame,
)

_SYSTEM_CALLS = {
    "io_getevents": 4, "epoll_pwait": 22, "fcntl": 25, "flock": 32, "read": 63, "write": 64,
    "readv": 65, "writev": 66, "pread64": 67, "pwrite64": 68, "preadv": 69, "pwritev": 70,
    "sendfile": 71, "pselect6": 72, "ppoll": 73, "splice": 76, "sync": 81, "fsync": 82,
    "fdatasync": 83, "sync_file_range": 84, "waitid": 95, "futex": 98, "nanosleep": 101,
    "clock_nanosleep": 115, "ptrace": 117, "rt_sigsuspend": 133, "rt_sigtimedwait": 137,
    "mq_timedsend": 182, "mq_timedreceive": 183, "msgrcv": 188, "msgsnd": 189, "semtimedop": 192,
    "semop": 193, "accept": 202, "connect": 203, "sendto": 206, "recvfrom": 207, "sendmsg": 211,
    "recvmsg": 212, "clone": 220, "msync": 227, "perf_event_open": 241, "accept4": 242,
    "recvmmsg": 243, "wait4": 260, "syncfs": 267, "sendmmsg": 269, "sched_setattr": 274,
    "getrandom": 278, "preadv2": 286, "pwritev2": 287, "io_pgetevents": 292, "clone3": 435,
    "epoll_pwait2": 441, "futex_waitv": 449,
}  # fmt: skip

_FP, _LR, _SP, _PC = 29, 30, 31, 32
_SIGRETURN = struct.pack("<II", 0xD2801168, 0xD4000001)  # mov x8, #139; svc #0
_SAVED_X0 = 128 + 176 + 8  # past siginfo_t, ucontext_t's head, and the address of the fault
_BTI_C, _BR_X17 = 0xD503245F, 0xD61F0220
_KEPT_BY_CALLS = range(19, 30)


def _words(code: bytes, start: int) -> Iterator[tuple[int, int]]:
    """Yields the address and the encoding of each instruction."""
    for index, (word,) in enumerate(struct.iter_unpack("<I", code[: len(code) & ~3])):
        yield start + 4 * index, word


def _signed(value: int, bits: int) -> int:
    return (value & (1 << bits - 1) - 1) - (value & 1 << bits - 1)


def _branches(code: bytes, start: int) -> Iterator[Branch]:
    for address, word in _words(code, start):
        if word & 0x7C000000 == 0x14000000:  # b, bl
            yield Branch(address + 4, address + 4 * _signed(word, 26), is_call=bool(word >> 31))
        elif word & 0xFEFF0000 == 0xD63F0000:  # blr, with or without authentication
            yield Branch(address + 4, None, is_call=True)


def _references(code: bytes, start: int) -> Iterator[tuple[int, int]]:
    """Yields `(address, size)` for each address that AArch64 code computes or loads from.

    `size` is the number of bytes loaded, or 0 if the address is only computed. Forming an address
    takes two or three instructions, so register values are tracked.
    """
    values: dict[int, int] = {}
    for address, word in _words(code, start):
        target, base = word & 31, values.get(word >> 5 & 31)
        immediate, size = word >> 10 & 0xFFF, 1 << (word >> 30)
        if word & 0x1F000000 == 0x10000000:  # adr, adrp
            distance = _signed(word >> 3 & 0x1FFFFC | word >> 29 & 3, 21)
            page = (address & ~0xFFF) + (distance << 12)
            values[target] = page if word >> 31 else address + distance
            yield values[target], 0
        elif word & 0xBF800000 == 0x91000000 and base is not None:  # add or sub, of an immediate
            amount = immediate << 12 if word & 1 << 22 else immediate
            values[target] = base - amount if word & 1 << 30 else base + amount
            yield values[target], 0
        elif word & 0xFC000000 == 0x94000000:  # bl
            values = {number: values[number] for number in _KEPT_BY_CALLS if number in values}
        elif word & 0x1C000000 != 0x14000000 and word & 0x0A400000 != 0x08000000:
            # It is no branch or store, so it overwrites its target.
            if base is not None and word & 0x3FC00000 == 0x39400000:  # ldr, ldrh, ldrb
                yield base + immediate * size, size
            elif base is not None and word & 0x3FE00C00 == 0x38400000:  # ldur, ldurh, ldurb
                yield base + _signed(word >> 12, 9), size
            values.pop(target, None)


def _of_size(wanted: int, code: bytes, start: int) -> Iterator[int]:
    return (address for address, size in _references(code, start) if size == wanted)


def _stub_slot(code: bytes, start: int) -> int | None:
    """Returns the address of the GOT slot that a PLT stub jumps through, or None if not a stub.

    A stub is adrp, ldr, add and `br x17`, optionally with a BTI landing pad and an authentication.
    """
    words = [word for _, word in _words(code, start)]
    first = 1 if words[:1] == [_BTI_C] else 0
    if _BR_X17 not in words[first + 3 : first + 5]:
        return None
    return next(_of_size(8, code[: 4 * first + 8], start), None)


AARCH64 = Processor(
    name="AArch64",
    elf_machine=183,
    system_calls=_SYSTEM_CALLS,
    registers=Registers(ip=_PC, sp=_SP, bp=_FP, bx=19, link=_LR),
    perf_register_mask=(1 << _PC + 1) - 1,
    perf_registers=tuple(range(_PC + 1)),
    instructions=Instructions(
        call_size=4,
        branches=_branches,
        addresses=partial(_of_size, 0),
        pointers_read=partial(_of_size, 8),
        flags_read=partial(_of_size, 1),
        stub_slot=_stub_slot,
    ),
    signal_frame=SignalFrame(
        _SIGRETURN, {number: _SAVED_X0 + 8 * number for number in (_FP, _LR, _SP, _PC)}
    ),
    signs_return_addresses=True,
    reorders_memory=True,
    # At a stop the kernel has forgotten the system call, and has overwritten its first argument
    # with the result. So a call that the stop cut short cannot be repeated.
    stopped_thread=None,
)
