"""Preempts a thread at a random time, so that stopping it with ptrace gives an unbiased sample.

ptrace alone would favour system calls and page faults. A thread that has just woken and awaits a
CPU stops in the call that it slept in. For a thread on another CPU, the stop request takes
microseconds to arrive, and takes effect at any system call or page fault in that time. By contrast,
a thread that a timer has preempted stops where it was, or at the end of the call or fault that it
was in.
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
_MAX_QUEUE_TIME = 5000  # nanoseconds in the run queue
# A switch runs with interrupts off, so a timer that expires during one fires just after it.
_SWITCH_TIME = 2000  # nanoseconds
_PROCESSOR = 36  # in /proc/PID/stat, counted from the state
_THIS_THREAD = "/proc/thread-self"


def is_supported() -> bool:
    """Returns whether the kernel provides /proc/PID/sched and /proc/PID/schedstat."""
    return _run_clock(_THIS_THREAD) is not None and _queue_counts(_THIS_THREAD)[1] > 0


def is_real_time(tid: int) -> bool:
    """Returns whether a thread has a real-time policy, which ordinary threads cannot preempt."""
    try:
        policy = os.sched_getscheduler(tid) & ~os.SCHED_RESET_ON_FORK
    except OSError:
        return False
    return policy not in (os.SCHED_OTHER, os.SCHED_BATCH, os.SCHED_IDLE)


def prepare_to_preempt() -> None:
    """Makes the calling thread wake on time, and more likely to preempt a running thread.

    This minimizes its timer slack and its time slice. Since Linux 6.12, a thread with a short time
    slice is scheduled first. Older kernels ignore the slice.
    """
    LIBC.prctl(_SET_TIMER_SLACK, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    nice = os.getpriority(os.PRIO_PROCESS, 0)
    attributes = _ATTRIBUTES.pack(_ATTRIBUTES.size, 0, _KEEP_POLICY, nice, 0, _SHORTEST_SLICE, 0, 0)
    LIBC.syscall(ctypes.c_long(_SCHED_SETATTR), ctypes.c_long(0), attributes, ctypes.c_long(0))


def last_cpu(pid: int, tid: int) -> int | None:
    """Returns the CPU that a thread runs on, or last ran on."""
    fields = procfs.stat_fields(pid, tid)
    return int(fields[_PROCESSOR]) if len(fields) > _PROCESSOR else None


def preempt(cpu: int, delay: float) -> int | None:
    """Sleeps for `delay` seconds, and wakes up on `cpu`, preempting the thread that runs there.

    Returns the scheduler's clock, in nanoseconds, at that context switch.

    Returns None if the calling thread had to wait in the run queue. Such a wait means that the
    other thread gave up the CPU by itself, for example by blocking. The switch was then not at a
    random time. Some kernels let the other thread finish a system call before they switch. That
    delay does not count as waiting in the run queue.
    """
    try:
        os.sched_setaffinity(0, [cpu])
    except OSError:  # the CPU is outside ctview's cpuset
        time.sleep(delay)
        return None
    queued_before, turns_before = _queue_counts(_THIS_THREAD)
    time.sleep(delay)
    switched_at = _run_clock(_THIS_THREAD)
    queued, turns = _queue_counts(_THIS_THREAD)
    if turns != turns_before + 1 or queued - queued_before > _MAX_QUEUE_TIME:
        return None
    return switched_at


def ran_until(pid: int, tid: int, switched_at: int) -> bool:
    """Returns whether a thread left the CPU at the time `switched_at`, and has not run since.

    `switched_at` is in nanoseconds on the scheduler's clock.
    """
    last_ran = _run_clock(f"/proc/{pid}/task/{tid}")
    return last_ran is not None and 0 <= switched_at - last_ran <= _SWITCH_TIME


def turns_on_cpu(pid: int, tid: int) -> int:
    """Returns how often the scheduler has switched to the thread."""
    return _queue_counts(f"/proc/{pid}/task/{tid}")[1]


def _run_clock(folder: str) -> int | None:
    """Returns the scheduler's clock, in nanoseconds, when a thread was last on a CPU.

    `folder` is the thread's directory in /proc.
    """
    fields = _read_start(f"{folder}/sched").partition(b"\nse.exec_start")[2].split(None, 2)
    return int(fields[1].replace(b".", b"")) if len(fields) > 1 else None


def _queue_counts(folder: str) -> tuple[int, int]:
    """Returns a thread's nanoseconds in the run queue, and how often it has been scheduled."""
    _, queued, turns = (_read_start(f"{folder}/schedstat") or b"0 0 0").split()
    return int(queued), int(turns)


def _read_start(path: str) -> bytes:
    """Returns the first 256 bytes of a file, or no bytes on failure.

    It does not release the GIL, because waiting to get the GIL back would give up the CPU.
    """
    descriptor = LIBC.open(path.encode(), os.O_RDONLY | os.O_CLOEXEC)
    if descriptor < 0:
        return b""
    buffer = ctypes.create_string_buffer(256)
    size = LIBC.read(descriptor, buffer, ctypes.c_size_t(len(buffer)))
    LIBC.close(descriptor)
    return buffer.raw[: max(size, 0)]
