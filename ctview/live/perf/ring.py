"""Reads the ring buffers that the kernel writes records into."""

from __future__ import annotations

import errno
import math
import mmap
import os
import resource
import struct
from contextlib import ExitStack, closing

from ctview.live.perf.barrier import full_barrier
from ctview.live.perf.system_call import (
    CALLERS,
    CLOCK,
    DEEP_CLOCK,
    EVERY_MINOR,
    MAJOR,
    NOTHING,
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


def smallest_ring() -> int:
    """Returns the least size of a ring, which the kernel wants in whole pages."""
    return max(_SMALLEST, mmap.PAGESIZE)


def ring_size(cpus: int) -> int:
    """Returns a size for the steady rings at which all rings fit in what a user may lock.

    The other two rings of a CPU have a half and a quarter of that size.
    """
    own = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    allowed = setting("mlock_kb", 516) * 1024 + (own if own >= 0 else 64 << 20) // cpus
    room = (allowed - 3 * mmap.PAGESIZE) * 4 // 7
    return min(_LARGEST, 1 << max(smallest_ring(), room).bit_length() - 1)


class Ring:
    def __init__(self, tid: int, cpu: int, size: int) -> None:
        self.descriptor = open_event(NOTHING, tid, cpu)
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
    """The rings of one CPU, or of one thread.

    `full` gets every minor fault, while that is affordable, and `callers` deep copies for a few
    faults. `steady` gets all else, with a thin sample of the minor faults that stands in whenever
    `full` is off or has overflowed.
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
        self.events = {each.stack_bytes: each for each in map(self.fitted, kinds)}
        # The span of time in which `full` has missed nothing.
        self.complete_from: float = 0 if complete else math.inf
        self.complete_until: float = math.inf

    def ring_of(self, event: Event) -> Ring:
        return {EVERY_MINOR: self.full, CALLERS: self.callers}.get(event, self.steady)

    def fitted(self, event: Event) -> Event:
        """Returns the event with a copy, and for CPU time a rate, that its ring has room for."""
        room = self.ring_of(event).size
        if event is CLOCK or event is DEEP_CLOCK:
            size = min(event.stack_bytes, room // (8 if event is CLOCK else 4))
            slower = math.ceil(size * _BETWEEN_READS / room)
            return event._replace(stack_bytes=size, period=event.period * slower)
        return event._replace(stack_bytes=min(event.stack_bytes, room // 4 - 8))
