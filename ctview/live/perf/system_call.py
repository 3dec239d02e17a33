"""Calls perf_event_open, and turns its errors into advice for the user."""

from __future__ import annotations

import ctypes
import errno
import os
import platform
import struct
import sys
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ctview.live.perf import tally
from ctview.live.processors import BY_UNAME, HOST, NAMES
from ctview.model.errors import CtviewError

ANY_CPU = -1
ENABLE, DISABLE, SET_OUTPUT = 0x2400, 0x2401, 0x2405  # ioctl requests

_PERF_EVENT_OPEN, _SOFTWARE, _CLOSE_ON_EXEC = HOST.system_calls["perf_event_open"], 1, 8
_ATTRIBUTES = struct.Struct("IIQQQQQ32xQIi32x")
_SAMPLE_FIELDS = sum(1 << bit for bit in (1, 2, 3, 5, 12, 13))  # tid time addr chain regs stack
_DATA_PAGE_SIZE = 1 << 22  # a last field, which tells a huge page; since Linux 5.11
_DISABLED, _INHERIT, _EXCLUDE_KERNEL = 1, 2, 1 << 5
# exclude_hv, sample_id_all, exclude_callchain_kernel, use_clockid
_ALWAYS = sum(1 << bit for bit in (6, 18, 21, 25))
# mmap, comm, task, mmap_data, mmap2, comm_exec
_TRACKING = sum(1 << bit for bit in (8, 9, 13, 17, 23, 24))
_LIBC = ctypes.CDLL(None, use_errno=True)


class PerfUnavailable(CtviewError):
    """Raised when perf events cannot be used. The one-line message says how to allow them."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"no source lines: {cause}")
        self.cause = cause


class Event(NamedTuple):
    metric: str
    config: int
    period: int
    stack_bytes: int
    tracking: int = 0
    in_kernel: bool = False  # it also samples while the kernel works for the thread
    with_page_size: bool = False


# The periods are prime, so as not to fall in step with loops and timers. The size of a sample's
# stack copy tells its event: an id would need a table with an entry for each thread and CPU.
# The largest record is 64 kB. Small rings get smaller copies, or fewer: see `Rings`.
CLOCK = Event(tally.CPU, 1, 3_001_001, 16 << 10)  # nanoseconds
DEEP_CLOCK = Event(tally.CPU, 1, 3_001_001, 62 << 10)
MAJOR = Event(tally.MAJOR, 6, 1, 2048, _TRACKING)
SOME_MINOR = Event(tally.MINOR, 5, 127, 512)
EVERY_MINOR = Event(tally.MINOR, 5, 1, 512)
CALLERS = Event("", 2, 31, 24 << 10)  # of any fault; it counts nothing, and completes the others
DUMMY = Event("", 9, 0, 0)  # only holds a ring


def check_platform() -> None:
    system, machine = platform.system(), platform.machine()
    if system != "Linux" or machine not in BY_UNAME or sys.maxsize < 2**32:
        raise PerfUnavailable(
            f"sampling needs Linux on {NAMES} and a 64-bit Python, "
            f"and this is {system} on {machine}"
        )


def open_event(event: Event, tid: int, cpu: int, *, enabled: bool = True) -> int:
    """Opens a perf event on a thread, and returns the file descriptor.

    An event on a specific CPU is inherited by new threads and children. With `ANY_CPU` it is not.
    """
    flags = _ALWAYS | event.tracking | (0 if enabled else _DISABLED)
    flags |= 0 if event.in_kernel else _EXCLUDE_KERNEL
    if cpu != ANY_CPU and event is not DUMMY:
        flags |= _INHERIT
    attributes = ctypes.create_string_buffer(_ATTRIBUTES.size)
    fields = _SAMPLE_FIELDS | (_DATA_PAGE_SIZE if event.with_page_size else 0)
    head = (_SOFTWARE, _ATTRIBUTES.size, event.config, event.period, fields, 0, flags)
    tail = (HOST.perf_register_mask, event.stack_bytes, time.CLOCK_MONOTONIC)
    _ATTRIBUTES.pack_into(attributes, 0, *head, *tail)
    numbers = map(ctypes.c_long, (tid, cpu, -1, _CLOSE_ON_EXEC))
    descriptor: int = _LIBC.syscall(ctypes.c_long(_PERF_EVENT_OPEN), attributes, *numbers)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def may_sample_kernel() -> bool:
    """Returns whether perf events may sample kernel code, which usually requires root."""
    return _may_open(DUMMY._replace(in_kernel=True))


@cache
def tells_page_sizes() -> bool:
    return _may_open(DUMMY._replace(with_page_size=True))


def _may_open(event: Event) -> bool:
    try:
        os.close(open_event(event, 0, ANY_CPU))
    except OSError:
        return False
    return True


def setting(name: str, default: int) -> int:
    try:
        return int(Path(f"/proc/sys/kernel/perf_event_{name}").read_text())
    except (OSError, ValueError):
        return default


def online_cpus() -> list[int]:
    """Returns the numbers of all online CPUs, not just those in a process's affinity mask.

    A sampled process may change its affinity at any time.
    """
    try:
        spans = Path("/sys/devices/system/cpu/online").read_text().split(",")
    except OSError:
        return list(range(os.cpu_count() or 1))
    ends = [span.split("-") for span in spans]
    return [cpu for end in ends for cpu in range(int(end[0]), int(end[-1]) + 1)]


def refusal(error: OSError, pid: int | None = None) -> PerfUnavailable:
    """Converts an error from perf_event_open into an exception that gives the cause and the fix.

    Pass the target's `pid` only if perf events are known to work on ctview's own process. A
    permission error is then blamed on the target, and not on the system's settings.
    """
    paranoid = setting("paranoid", 2)
    if error.errno in (errno.EMFILE, errno.ENFILE):
        cause = "too many files are open; raise `ulimit -n`"
    elif error.errno == errno.ENOMEM:
        cause = (
            "no locked memory is left for perf's sample buffers; "
            "raise `ulimit -l` or end other profilers"
        )
    elif error.errno not in (errno.EACCES, errno.EPERM):
        cause = (
            f"perf_event_open failed ({error.strerror}); "
            "it needs Linux 4.1 or later with CONFIG_PERF_EVENTS, and some sandboxes block it"
        )
    elif pid is not None:
        cause = (
            f"process {pid} is another user's process, or is protected; "
            "run ctview as its user or as root"
        )
    elif error.errno == errno.EACCES and paranoid > 2:
        cause = (
            f"kernel.perf_event_paranoid is {paranoid}; "
            "allow sampling with `sudo sysctl kernel.perf_event_paranoid=2`"
        )
    else:
        cause = (
            "a seccomp filter or security policy forbids perf_event_open; "
            "in a container, allow it with `--cap-add PERFMON`"
        )
    return PerfUnavailable(cause)
