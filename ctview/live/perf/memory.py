"""Reads the memory of a sampled process."""

from __future__ import annotations

import ctypes
import mmap
from array import array

# PyDLL holds the GIL during calls, so a paused thread need not wait until ctview gets it back.
LIBC = ctypes.PyDLL(None, use_errno=True)


def read_memory(tid: int, address: int, size: int) -> bytes:
    """Reads `size` bytes of another process's memory.

    Returns fewer bytes if the mapping ends, if access is denied, or if the thread has exited.
    """
    buffer = ctypes.create_string_buffer(size)
    spans = array("Q", (ctypes.addressof(buffer), size, address % 2**64, size))
    here, there = (ctypes.c_void_p(spans.buffer_info()[0] + at) for at in (0, 16))
    vectors, flags = ctypes.c_ulong(1), ctypes.c_ulong(0)
    count = LIBC.process_vm_readv(tid, here, vectors, there, vectors, flags)
    return ctypes.string_at(buffer, max(count, 0))


def words_of(data: bytes) -> memoryview:
    """Returns the bytes as 64-bit words."""
    return memoryview(data)[: len(data) & ~7].cast("Q")


class LiveStack:
    """Reads the current stack contents of another process's thread, caching whole pages."""

    def __init__(self, tid: int) -> None:
        self._tid = tid
        self._pages: dict[int, memoryview] = {}

    def word(self, address: int) -> int:
        """Returns the word at an address, or 0 if it cannot be read."""
        page, at = divmod(address, mmap.PAGESIZE)
        if page not in self._pages:
            self._pages[page] = words_of(read_memory(self._tid, address - at, mmap.PAGESIZE))
        return self._pages[page][at >> 3] if self._pages[page] else 0
