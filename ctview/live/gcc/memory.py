"""Reads another process's memory, without stopping it."""

from __future__ import annotations

import ctypes
import os
from functools import partial
from struct import Struct
from typing import Any

WORD = Struct("Q")
_BUFFER_SIZE = 1 << 13

# os.pread lets go of the interpreter's lock. Beside a thread that draws the screen each read
# would then take milliseconds, and the compiler would have moved on before a stack was read.
# No argument types are declared, as converting by them costs as much as the call.
_LIBC = ctypes.PyDLL(None)
_pread = _LIBC["pread"]


class TornRead(Exception):
    """Raised when the compiler's memory is unmapped, half written, or holds unexpected data."""


class Memory:
    """Reads the memory of one process through /proc/PID/mem.

    Reads fail once the process has exited, even if another process reuses its pid.
    """

    def __init__(self, pid: int) -> None:
        self._file = open(f"/proc/{pid}/mem", "rb", buffering=0)  # noqa: SIM115
        self._descriptor = self._file.fileno()
        self._buffer = ctypes.create_string_buffer(_BUFFER_SIZE)
        self._into, self._address = ctypes.byref(self._buffer), ctypes.c_uint64()

    def close(self) -> None:
        self._descriptor = -1
        self._file.close()

    def unpack(self, form: Struct, address: int) -> tuple[Any, ...]:
        self._address.value = address
        if _pread(self._descriptor, self._into, form.size, self._address) != form.size:
            raise TornRead
        return form.unpack_from(self._buffer)

    def word(self, address: int) -> int:
        value: int = self.unpack(WORD, address)[0]
        return value

    def up_to(self, address: int, size: int) -> bytes:
        """Reads `size` bytes at an address, or fewer if the memory mapping ends first."""
        if size > _BUFFER_SIZE:
            try:
                return os.pread(self._descriptor, size, address)
            except (OSError, OverflowError):
                raise TornRead from None
        self._address.value = address
        count = _pread(self._descriptor, self._into, size, self._address)
        if count < 0:
            raise TornRead
        data: bytes = self._buffer[:count]  # type: ignore[assignment]
        return data

    def read(self, address: int, size: int) -> bytes:
        data = self.up_to(address, size)
        if len(data) != size:
            raise TornRead
        return data

    def text(self, address: int, limit: int = 64) -> str:
        """Reads a C string. Raises `TornRead` if the string is empty or has control characters."""
        data, end, _ = self.up_to(address, limit).partition(b"\0")
        if not (data and end) or min(data) < 0x20:
            raise TornRead
        return data.decode(errors="replace")


class Variables:
    """Reads several variables of another process in one system call, so at almost the same time."""

    def __init__(self, pid: int, memory: Memory, wanted: list[tuple[int | None, str]]) -> None:
        """Prepares to read the variables in `wanted`, each an address and a `struct` format code.

        A variable whose address is None always reads as 0.
        """
        self._memory = memory
        self._form = Struct("=" + "".join(code for _, code in wanted))
        self._buffer = ctypes.create_string_buffer(self._form.size)
        self._parts: list[tuple[int, int, int]] = []  # offset, address, size
        offset = 0
        for address, code in wanted:
            size = Struct(code).size
            if address:
                self._parts.append((offset, address, size))
            offset += size
        start, vectors = ctypes.addressof(self._buffer), ctypes.c_uint64 * (2 * len(self._parts))
        ours, theirs = vectors(), vectors()  # arrays of struct iovec
        for index, (offset, address, size) in enumerate(self._parts):
            ours[2 * index], ours[2 * index + 1] = start + offset, size
            theirs[2 * index], theirs[2 * index + 1] = address, size
        count, flags = ctypes.c_ulong(len(self._parts)), ctypes.c_ulong(0)
        self._gather = partial(_LIBC["process_vm_readv"], pid, ours, count, theirs, count, flags)
        self._size = sum(size for _, _, size in self._parts)

    def read(self) -> tuple[Any, ...]:
        if self._gather() != self._size:  # a container may forbid the call
            for offset, address, size in self._parts:
                data = self._memory.read(address, size)
                ctypes.memmove(ctypes.byref(self._buffer, offset), data, size)
        return self._form.unpack_from(self._buffer)
