"""The system call numbers, registers and instruction decoders that sampling needs on x86-64."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial

from ctview.live.processors.description import (
    Branch,
    Instructions,
    Processor,
    Registers,
    StoppedThread,
)

_SYSTEM_CALLS = {
    "read": 0, "write": 1, "poll": 7, "pread64": 17, "pwrite64": 18, "readv": 19, "writev": 20,
    "select": 23, "msync": 26, "pause": 34, "nanosleep": 35, "sendfile": 40, "connect": 42,
    "accept": 43, "sendto": 44, "recvfrom": 45, "sendmsg": 46, "recvmsg": 47, "clone": 56,
    "vfork": 58, "wait4": 61, "semop": 65, "msgsnd": 69, "msgrcv": 70, "fcntl": 72, "flock": 73,
    "fsync": 74, "fdatasync": 75, "ptrace": 101, "rt_sigtimedwait": 128, "rt_sigsuspend": 130,
    "sync": 162, "futex": 202, "io_getevents": 208, "semtimedop": 220, "clock_nanosleep": 230,
    "epoll_wait": 232, "mq_timedsend": 242, "mq_timedreceive": 243, "waitid": 247, "pselect6": 270,
    "ppoll": 271, "splice": 275, "sync_file_range": 277, "epoll_pwait": 281, "accept4": 288,
    "preadv": 295, "pwritev": 296, "perf_event_open": 298, "recvmmsg": 299, "syncfs": 306,
    "sendmmsg": 307, "sched_setattr": 314, "getrandom": 318, "preadv2": 327, "pwritev2": 328,
    "io_pgetevents": 333, "clone3": 435, "epoll_pwait2": 441, "futex_waitv": 449,
}  # fmt: skip

_DIRECT_CALL, _CALL_SIZE = b"\xe8", 5
_LOAD_POINTER = rb"(?s)[\x48\x4c]\x8b[\x05\x0d\x15\x1d\x25\x2d\x35\x3d](.{4})"
_TEST_FLAG = rb"(?s)\x80\x3d(.{4})\x00"

_AX, _DX, _SI, _DI, _CALL, _IP, _SEGMENT, _FLAGS, _SP = 10, *range(12, 20)  # in user_regs_struct
_RESUME = 1 << 16  # the processor sets this flag at a fault, and in the middle of a `rep`
_WIDE = 0x33  # the code segment of 64-bit programs


def _signed(data: bytes) -> int:
    return int.from_bytes(data, "little", signed=True)


def _branches(code: bytes, start: int) -> Iterator[Branch]:
    if code.startswith(_DIRECT_CALL):
        end = start + _CALL_SIZE
        yield Branch(end, end + _signed(code[1:_CALL_SIZE]), is_call=True)


def _addresses(code: bytes, start: int) -> Iterator[int]:
    """Yields every address that x86-64 code might refer to.

    Instructions are not decoded: any four bytes are tried as an absolute and as a relative address.
    """
    for end in range(4, len(code) + 1):
        value = _signed(code[end - 4 : end])
        yield value
        yield start + end + value


def _operands(pattern: bytes, code: bytes, start: int) -> Iterator[int]:
    for match in re.finditer(pattern, code):
        yield start + match.end() + _signed(match[1])


X86_64 = Processor(
    name="x86-64",
    elf_machine=62,
    system_calls=_SYSTEM_CALLS,
    registers=Registers(ip=16, sp=7, bp=6, bx=3, link=None),
    perf_register_mask=0xFF01FF,  # all general ones, and ip
    perf_registers=(0, 3, 2, 1, 4, 5, 6, 7, 16, *range(8, 16)),
    instructions=Instructions(
        call_size=_CALL_SIZE,
        branches=_branches,
        addresses=_addresses,
        pointers_read=partial(_operands, _LOAD_POINTER),
        flags_read=partial(_operands, _TEST_FLAG),
    ),
    signal_frame=None,
    signs_return_addresses=False,
    reorders_memory=False,
    stopped_thread=StoppedThread(
        words=27,
        by_dwarf_number=(_AX, _DX, 11, 5, _SI, _DI, 4, _SP, 9, 8, 7, 6, 3, 2, 1, 0, _IP),
        call=_CALL,
        arguments=(_DI, _SI, _DX),
        result=_AX,
        is_64_bit=lambda words: words[_SEGMENT] == _WIDE,
        is_in_fault=lambda words: bool(words[_FLAGS] & _RESUME),
    ),
)
