"""Stops one thread for just long enough to copy its registers and its stack."""

from __future__ import annotations

import ctypes
import errno
import os
import stat
import time
from contextlib import suppress
from enum import Enum, auto
from typing import NamedTuple

from ctview.live import procfs
from ctview.live.perf.maps import AddressSpace
from ctview.live.perf.memory import LIBC, read_memory
from ctview.live.processors import HOST
from ctview.live.processors.description import StoppedThread

_POKE_USER, _GET_REGISTERS, _DETACH, _SEIZE, _INTERRUPT = 6, 12, 17, 0x4206, 0x4207
# WNOWAIT leaves the status pending. An exit is for the parent to collect, and a signal that stopped
# the thread would be lost if ctview collected it and then died.
_THIS_THREADS_TRACEE = os.WEXITED | os.WSTOPPED | os.WNOWAIT | 0x60000000  # __WALL, __WNOTHREAD
_CODE, _PID, _STATUS = 2, 4, 6  # in siginfo_t
_MAX_STACK_COPY = 256 << 10
_POLLING, _POLL_MICROSECONDS = 300e-6, 20  # a thread that gets the CPU back stops sooner

_READ, _GETRANDOM = HOST.system_calls["read"], HOST.system_calls["getrandom"]
# These fail with EINTR after any stop, having done nothing: see signal(7).
_RESTARTED = HOST.call_numbers(
    "read write readv writev connect accept accept4 sendto recvfrom sendmsg recvmsg sendmmsg "
    "recvmmsg semop semtimedop rt_sigtimedwait io_getevents epoll_wait epoll_pwait epoll_pwait2"
)
_UNLESS_HANDLED, _ALWAYS = -514, -513  # ERESTARTNOHAND and ERESTARTNOINTR
_ENDLESS = {(1, 5), (1, 8), (1, 9)}  # /dev/zero, /dev/random and /dev/urandom


class ThreadMode(Enum):
    """Whether a paused thread was in user code, in a system call or in a page fault."""

    USER_CODE = auto()
    SYSTEM_CALL = auto()
    FAULT = auto()  # or in the middle of a `rep` instruction, which looks the same


class Pause(NamedTuple):
    """The registers, stack contents and CPU time of a thread, copied while it was stopped."""

    registers: dict[int, int]  # by DWARF number
    stack: bytes
    place: ThreadMode
    repeated: int  # bytes that it must read again
    cpu: float  # seconds that it has run


class StillTracedError(Exception):
    """Raised when ptrace cannot detach from a thread, for example because the thread exited.

    The tracing thread must then end, which makes the kernel detach.
    """


def pause(tid: int, space: AddressSpace) -> Pause | None:
    """Stops a thread with ptrace, copies its registers and stack, and resumes the thread.

    Returns None for a 32-bit thread, and raises OSError if the thread cannot be traced. The calling
    thread must have no children. The kernel detaches all tracees when the tracing thread ends, so
    neither a failure here nor ctview's death leaves the target stopped.
    """
    layout = HOST.stopped_thread
    assert layout
    if _ptrace(_SEIZE, tid):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    _ptrace(_INTERRUPT, tid)
    code, tid, status = _wait()  # an exec changes a thread's id
    buffer = (ctypes.c_long * layout.words)()
    if code != os.CLD_TRAPPED or _ptrace(_GET_REGISTERS, tid, 0, ctypes.addressof(buffer)):
        raise StillTracedError
    values, state = buffer[:], None
    if layout.is_64_bit(values):
        sp, call = values[layout.by_dwarf_number[HOST.registers.sp]], values[layout.call]
        mapping = space.at(sp)
        stack = read_memory(tid, sp, min(mapping.end - sp if mapping else 1 << 16, _MAX_STACK_COPY))
        repeated = _restart_interrupted_call(tid, values, layout) if call >= 0 else 0
        place = ThreadMode.FAULT if layout.is_in_fault(values) else ThreadMode.USER_CODE
        cpu = procfs.thread_times(tid, tid)[0]
        state = stack, ThreadMode.SYSTEM_CALL if call >= 0 else place, repeated, cpu
    # A signal that came first is handed on. After a stop for job control the thread stays stopped.
    if _ptrace(_DETACH, tid, 0, 0 if status >> 8 else status):
        raise StillTracedError
    registers = {number: values[at] for number, at in enumerate(layout.by_dwarf_number)}
    return state and Pause(registers, *state)


def _ptrace(*arguments: int) -> int:
    result: int = LIBC.ptrace(*map(ctypes.c_long, (*arguments, 0, 0)[:4]))
    return result


def _wait() -> tuple[int, int, int]:
    """Waits until the traced thread stops or exits. Returns `si_code`, the tid and `si_status`.

    It polls at first, because a blocking wait releases the GIL, and the traced thread would stay
    stopped until the GIL is free again.
    """
    info, deadline = (ctypes.c_int * 32)(), time.monotonic() + _POLLING
    while time.monotonic() < deadline:
        LIBC.usleep(_POLL_MICROSECONDS)  # the thread needs this CPU to reach its stop
        if LIBC.waitid(os.P_ALL, 0, info, _THIS_THREADS_TRACEE | os.WNOHANG) == 0 and info[_PID]:
            return info[_CODE], info[_PID], info[_STATUS]
    with suppress(OSError):
        if result := os.waitid(os.P_ALL, 0, _THIS_THREADS_TRACEE):
            return result.si_code, result.si_pid, result.si_status
    raise StillTracedError


def _restart_interrupted_call(tid: int, values: list[int], layout: StoppedThread) -> int:
    """Makes the kernel restart a system call that a ptrace stop interrupted, where that is safe.

    `values` holds the thread's registers, and `layout` gives the index of each register.

    The stop can also cut short a read from getrandom, /dev/zero or a random device. Such a read is
    restarted from its beginning, and this function returns the number of bytes that had already
    been read. In all other cases it returns 0.
    """
    call, result = values[layout.call], values[layout.result]
    first, second, third = (values[at] for at in layout.arguments)
    if result == -errno.EINTR and call in _RESTARTED:
        _ptrace(_POKE_USER, tid, 8 * layout.result, _UNLESS_HANDLED)
    elif (call == _GETRANDOM and 0 < result < second) or (
        call == _READ and 0 < result < third and _is_endless_device(tid, first)
    ):
        _ptrace(_POKE_USER, tid, 8 * layout.result, _ALWAYS)
        return result
    return 0


def _is_endless_device(tid: int, descriptor: int) -> bool:
    try:
        status = os.stat(f"/proc/{tid}/fd/{descriptor & 0xFFFFFFFF}")
    except OSError:
        return False
    device = os.major(status.st_rdev), os.minor(status.st_rdev)
    return stat.S_ISCHR(status.st_mode) and device in _ENDLESS
