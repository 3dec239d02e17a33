"""Takes a CPU from a thread at a random instant, which makes that instant a fair sample.

A thread that is simply told to stop does so in the wrong place too often. If it is queued after a
wake-up, it stops in the call that it slept in. If it runs on another CPU, the request takes
microseconds to arrive, and any system call or fault in that time catches it. A thread that a timer
has preempted stays where it was, and stops there or at the end of that same call or fault.
"""

from __future__ import annotations

import ctypes
import os
import struct
import time

from ctview.live import procfs
from ctview.live.perf.memory import LIBC
from ctview.live.processors import HOST

_SCHED_SETATTR, _KEEP_POLICY, _SET_TIMER_SLACK = HOST.system_calls["sched_setattr"], 8, 29
_ATTRIBUTES = struct.Struct("IIQiIQQQ")
_SHORTEST_SLICE = 100_000  # nanoseconds
_AT_ONCE = 5000  # nanoseconds in the run queue
# A switch runs with interrupts off, so a timer that expires during one fires just after it.
_SWITCH = 2000  # nanoseconds
_PROCESSOR = 36  # in /proc/PID/stat, counted from the state
_OWN = "/proc/thread-self"


def is_supported() -> bool:
    """Says whether the kernel publishes the scheduler's clocks and counts."""
    return _run_clock(_OWN) is not None and _queue_counts(_OWN)[1] > 0


def is_real_time(tid: int) -> bool:
    """Says whether the thread has a scheduling policy that ordinary threads cannot preempt."""
    try:
        policy = os.sched_getscheduler(tid) & ~os.SCHED_RESET_ON_FORK
    except OSError:
        return False
    return policy not in (os.SCHED_OTHER, os.SCHED_BATCH, os.SCHED_IDLE)


def prepare_to_preempt() -> None:
    """Makes the calling thread's timers exact, and its wake-ups preempt more often.

    Since Linux 6.12 a thread with a short time slice goes first. Older kernels ignore the slice.
    """
    LIBC.prctl(_SET_TIMER_SLACK, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    nice = os.getpriority(os.PRIO_PROCESS, 0)
    attributes = _ATTRIBUTES.pack(_ATTRIBUTES.size, 0, _KEEP_POLICY, nice, 0, _SHORTEST_SLICE, 0, 0)
    LIBC.syscall(ctypes.c_long(_SCHED_SETATTR), ctypes.c_long(0), attributes, ctypes.c_long(0))


def last_cpu(pid: int, tid: int) -> int | None:
    """Returns the CPU that a thread runs on, or last ran on."""
    fields = (procfs.read(f"/proc/{pid}/task/{tid}/stat") or b"").rpartition(b")")[2].split()
    return int(fields[_PROCESSOR]) if len(fields) > _PROCESSOR else None


def preempt(cpu: int, delay: float) -> int | None:
    """Sleeps, and wakes on that CPU. Returns the scheduler's clock at the switch to this thread.

    Returns None if this thread had to queue: then the other thread chose the instant, as by
    blocking. A kernel that finishes a call before it switches does not count that as queuing.
    """
    try:
        os.sched_setaffinity(0, [cpu])
    except OSError:  # the CPU is outside ctview's cpuset
        time.sleep(delay)
        return None
    queued_before, turns_before = _queue_counts(_OWN)
    time.sleep(delay)
    switched_at = _run_clock(_OWN)
    queued, turns = _queue_counts(_OWN)
    if turns != turns_before + 1 or queued - queued_before > _AT_ONCE:
        return None
    return switched_at


def ran_until(pid: int, tid: int, switched_at: int) -> bool:
    """Says whether the thread had the CPU up to that switch, and has not run since."""
    last_ran = _run_clock(f"/proc/{pid}/task/{tid}")
    return last_ran is not None and 0 <= switched_at - last_ran <= _SWITCH


def turns_on_cpu(pid: int, tid: int) -> int:
    """Returns how often the scheduler has switched to the thread."""
    return _queue_counts(f"/proc/{pid}/task/{tid}")[1]


def _run_clock(folder: str) -> int | None:
    """Returns the scheduler's clock, in nanoseconds, when it last saw the thread on a CPU."""
    fields = _read_start(f"{folder}/sched").partition(b"\nse.exec_start")[2].split(None, 2)
    return int(fields[1].replace(b".", b"")) if len(fields) > 1 else None


def _queue_counts(folder: str) -> tuple[int, int]:
    """Returns a thread's nanoseconds in the run queue, and its turns on a CPU."""
    _, queued, turns = (_read_start(f"{folder}/schedstat") or b"0 0 0").split()
    return int(queued), int(turns)


def _read_start(path: str) -> bytes:
    """Reads the start of a file. It keeps the interpreter's lock, as a wait would lose the CPU."""
    descriptor = LIBC.open(path.encode(), os.O_RDONLY | os.O_CLOEXEC)
    if descriptor < 0:
        return b""
    buffer = ctypes.create_string_buffer(256)
    size = LIBC.read(descriptor, buffer, ctypes.c_size_t(len(buffer)))
    LIBC.close(descriptor)
    return buffer.raw[: max(size, 0)]
