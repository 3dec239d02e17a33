"""Reads the ring buffers that the kernel writes records into."""

from __future__ import annotations

import errno
import math
import mmap
import os
import resource
import struct

from ctview.live.perf.system_call import NOTHING, open_event, setting

SAMPLE = 9
SMALLEST, _LARGEST = 32 << 10, 1 << 20
_HEAD, _TAIL = 128, 129  # words of the control page
_LONGEST_SAMPLE = 2400
_HEADER = struct.Struct("I2xH")
_TIME = struct.Struct("Q")

Record = tuple[int, int, bytes]  # time, type, all its bytes


def ring_size(cpus: int) -> int:
    """Returns a size at which all rings take at most half of the memory that a user may lock."""
    own = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    allowed = setting("mlock_kb", 516) * 1024 * cpus + (own if own >= 0 else 64 << 20)
    return min(_LARGEST, 1 << max(SMALLEST, allowed // (4 * cpus)).bit_length() - 1)


class Ring:
    def __init__(self, tid: int, cpu: int, size: int) -> None:
        self.descriptor = open_event(NOTHING, tid, cpu)
        while True:
            try:
                self._memory = mmap.mmap(self.descriptor, mmap.PAGESIZE + size)
                break
            except OSError as error:  # the user's other profilers share the allowance
                size //= 2
                if size < SMALLEST:
                    os.close(self.descriptor)
                    code = errno.ENOMEM if error.errno == errno.EPERM else error.errno
                    raise OSError(code, error.strerror) from error
        self._size = size
        self._words = memoryview(self._memory).cast("Q")  # whole words are read and set at once
        self.overflowed = False  # before the last read

    def read(self) -> list[Record]:
        head, tail = self._words[_HEAD], self._words[_TAIL]
        self.overflowed = False
        if head == tail:
            return []
        start = mmap.PAGESIZE + tail % self._size
        data = self._memory[start : start + head - tail]
        data += self._memory[mmap.PAGESIZE : mmap.PAGESIZE + head - tail - len(data)]
        self._words[_TAIL] = head
        self.overflowed = self._words[_HEAD] - tail > self._size - _LONGEST_SAMPLE
        records, at = [], 0
        while at < len(data):
            kind, size = _HEADER.unpack_from(data, at)
            (when,) = _TIME.unpack_from(data, at + (16 if kind == SAMPLE else size - 8))
            records.append((when, kind, data[at : at + size]))
            at += size
        return records

    def close(self) -> None:
        self._words.release()
        self._memory.close()
        os.close(self.descriptor)


class RingPair:
    """The rings of one CPU, or of one thread.

    `full` gets every minor fault, while that is affordable. `steady` gets all else, with a thin
    sample of the minor faults that stands in whenever `full` is off or has overflowed.
    """

    FILES = 4  # mmap keeps a descriptor of its own

    def __init__(self, tid: int, cpu: int, size: int, *, complete: bool) -> None:
        self.cpu = cpu
        self.steady = Ring(tid, cpu, size)
        try:
            self.full = Ring(tid, cpu, size)
        except OSError:
            self.steady.close()
            raise
        # The span of time in which `full` has missed nothing.
        self.complete_from: float = 0 if complete else math.inf
        self.complete_until: float = math.inf

    def close(self) -> None:
        self.steady.close()
        self.full.close()
