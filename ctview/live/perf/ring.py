"""Reads the ring buffers into which the kernel writes perf event records."""

from __future__ import annotations

import ctypes
import errno
import math
import mmap
import os
import resource
import struct
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import cache, partial

from ctview.live.perf.memory import LIBC
from ctview.live.perf.system_call import (
    CALLERS,
    CLOCK,
    DEEP_CLOCK,
    DUMMY,
    EVERY_MINOR,
    MAJOR,
    SOME_MINOR,
    Event,
    open_event,
    setting,
)
from ctview.live.processors import HOST

SAMPLE = 9
_SMALLEST, _LARGEST = 32 << 10, 2 << 20
_HEAD, _TAIL = 128, 129  # words of the control page
# Bytes of a sample, with the longest chain of frame pointers
_BESIDE_STACK = 1164 + 8 * len(HOST.perf_registers)
_BETWEEN_READS = 32  # samples of CPU time that a ring must hold, since a read may come late
_HEADER = struct.Struct("I2xH")
_TIME = struct.Struct("Q")

Record = tuple[int, int, bytes]  # time, type, all its bytes
_SEQUENTIALLY_CONSISTENT = 5  # memory_order_seq_cst


def smallest_ring() -> int:
    """Returns the minimum size of a ring buffer in bytes, which is at least one page."""
    return max(_SMALLEST, mmap.PAGESIZE)


def ring_size(cpus: int) -> int:
    """Returns the size in bytes for each CPU's main ring buffer.

    Each CPU also has two smaller ring buffers, of a half and a quarter of that size. The buffers of
    all `cpus` CPUs together fit within the limit on locked memory.
    """
    own = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    allowed = setting("mlock_kb", 516) * 1024 + (own if own >= 0 else 64 << 20) // cpus
    room = (allowed - 3 * mmap.PAGESIZE) * 4 // 7
    return min(_LARGEST, 1 << max(smallest_ring(), room).bit_length() - 1)


class Ring:
    def __init__(self, tid: int, cpu: int, size: int) -> None:
        self.descriptor = open_event(DUMMY, tid, cpu)
        while True:
            try:
                self._memory = mmap.mmap(self.descriptor, mmap.PAGESIZE + size)
                break
            except OSError as error:  # the user's other profilers share the allowance
                size //= 2
                if size < smallest_ring():
                    os.close(self.descriptor)
                    code = errno.ENOMEM if error.errno == errno.EPERM else error.errno
                    raise OSError(code, error.strerror) from error
        self.size = size
        self.longest = 0  # the largest copy of a stack that is being written to it
        self._words = memoryview(self._memory).cast("Q")  # whole words are read and set at once
        self._barrier = full_barrier() if HOST.reorders_memory else None
        self.overflowed = False  # before the last read
        self.fullness = 0.0  # the share of it that the last read found used

    def read(self) -> list[Record]:
        head, tail = self._words[_HEAD], self._words[_TAIL]
        self.overflowed, self.fullness = False, (head - tail) / self.size
        if head == tail:
            return []
        if self._barrier:  # or a record could be read before the head that announces it
            self._barrier()
        memory, records, at = self._memory, [], tail
        while at < head:
            start = mmap.PAGESIZE + at % self.size
            kind, size = _HEADER.unpack_from(memory, start)
            record = memory[start : start + size]
            if len(record) < size:
                record += memory[mmap.PAGESIZE : mmap.PAGESIZE + size - len(record)]
            (when,) = _TIME.unpack_from(record, 16 if kind == SAMPLE else size - 8)
            records.append((when, kind, record))
            at += size
        if self._barrier:  # or the kernel could overwrite a record that is still being read
            self._barrier()
        self._words[_TAIL] = head
        self.overflowed = self._words[_HEAD] - tail > self.size - self.longest - _BESIDE_STACK
        return records

    def close(self) -> None:
        self._words.release()
        self._memory.close()
        os.close(self.descriptor)


class Rings:
    """The three perf ring buffers of one CPU, or of one thread.

    - `full` receives every minor fault. It is turned off when decoding them costs too much.
    - `callers` receives a few faults, each with a large copy of the stack.
    - `steady` receives everything else, including a sparse sample of the minor faults.

    The sparse sample replaces `full` whenever `full` is off or has overflowed.
    """

    FILES = 6  # mmap keeps a descriptor of its own

    def __init__(self, tid: int, cpu: int, size: int, *, complete: bool) -> None:
        self.cpu = cpu
        with ExitStack() as stack:
            self.steady, self.full, self.callers = (
                stack.enter_context(closing(Ring(tid, cpu, max(part, smallest_ring()))))
                for part in (size, size // 2, size // 4)
            )
            self.close = stack.pop_all().close
        self.full.longest = EVERY_MINOR.stack_bytes
        kinds = (CLOCK, DEEP_CLOCK, MAJOR, SOME_MINOR, CALLERS)
        self.events = {event.stack_bytes: event for event in map(self.fitted, kinds)}
        # The span of time in which `full` has missed nothing.
        self.complete_from: float = 0 if complete else math.inf
        self.complete_until: float = math.inf

    def ring_of(self, event: Event) -> Ring:
        return {EVERY_MINOR: self.full, CALLERS: self.callers}.get(event, self.steady)

    def fitted(self, event: Event) -> Event:
        """Returns a perf event's settings, with the stack copy shrunk to fit the ring buffer.

        For samples of CPU time, the sampling rate is reduced too if necessary.
        """
        room = self.ring_of(event).size
        if event is CLOCK or event is DEEP_CLOCK:
            size = min(event.stack_bytes, room // (8 if event is CLOCK else 4))
            slower = math.ceil(size * _BETWEEN_READS / room)
            return event._replace(stack_bytes=size, period=event.period * slower)
        return event._replace(stack_bytes=min(event.stack_bytes, room // 4 - 8))


@cache
def full_barrier() -> Callable[[], object]:
    """Returns a function that acts as a full memory barrier, for reading the ring buffers.

    The function is C11's `atomic_thread_fence` from GCC's libatomic, if that is installed.
    membarrier(2) would not do: it skips the caller's barrier in a process with one thread, and
    interrupts other CPUs.
    """
    try:
        return partial(ctypes.PyDLL("libatomic.so.1").atomic_thread_fence, _SEQUENTIALLY_CONSISTENT)
    except (OSError, AttributeError):
        return _by_semaphore()


def _by_semaphore() -> Callable[[], None]:
    """Returns a memory barrier made of `sem_post` and `sem_trywait`, for use without libatomic.

    POSIX lists both calls as synchronizing memory. The first is a release and the second an
    acquire, and AArch64 keeps them in that order. Unlike a mutex, a semaphore does not skip its
    barriers in a single-threaded process.
    """
    semaphore = (ctypes.c_long * 16)()
    LIBC.sem_init(semaphore, 0, 0)

    def barrier() -> None:
        LIBC.sem_post(semaphore)
        LIBC.sem_trywait(semaphore)

    return barrier
