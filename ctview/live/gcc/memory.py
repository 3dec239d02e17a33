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


class Torn(Exception):
    """The memory is unmapped, half written, or not what was expected there."""


class Memory:
    """Reads one run of one program. Reads fail after it ends, whoever gets its pid."""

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
            raise Torn
        return form.unpack_from(self._buffer)

    def word(self, address: int) -> int:
        found: int = self.unpack(WORD, address)[0]
        return found

    def up_to(self, address: int, size: int) -> bytes:
        """Reads so many bytes, or fewer if the mapping ends first."""
        if size > _BUFFER_SIZE:
            try:
                return os.pread(self._descriptor, size, address)
            except (OSError, OverflowError):
                raise Torn from None
        self._address.value = address
        count = _pread(self._descriptor, self._into, size, self._address)
        if count < 0:
            raise Torn
        found: bytes = self._buffer[:count]  # type: ignore[assignment]
        return found

    def read(self, address: int, size: int) -> bytes:
        data = self.up_to(address, size)
        if len(data) != size:
            raise Torn
        return data

    def text(self, address: int, limit: int = 64) -> str:
        """Reads a C string, which must be neither empty nor have control characters."""
        data, end, _ = self.up_to(address, limit).partition(b"\0")
        if not (data and end) or min(data) < 0x20:
            raise Torn
        return data.decode(errors="replace")


class Variables:
    """Reads scattered variables in one system call, and so at nearly one instant."""

    def __init__(self, pid: int, memory: Memory, wanted: list[tuple[int | None, str]]) -> None:
        """Takes an address and a `struct` code for each. One without an address reads as 0."""
        self._memory = memory
        self._form = Struct("=" + "".join(code for _, code in wanted))
        self._buffer = ctypes.create_string_buffer(self._form.size)
        self._parts: list[tuple[int, int, int]] = []  # offset, address, size
        offset = 0
        for address, code in wanted:
            size = Struct(code).size
            self._parts += [(offset, address, size)] if address else []
            offset += size
        start, vectors = ctypes.addressof(self._buffer), ctypes.c_uint64 * (2 * len(self._parts))
        ours = vectors(*(n for offset, _, size in self._parts for n in (start + offset, size)))
        theirs = vectors(*(n for _, address, size in self._parts for n in (address, size)))
        count, flags = ctypes.c_ulong(len(self._parts)), ctypes.c_ulong(0)
        self._gather = partial(_LIBC["process_vm_readv"], pid, ours, count, theirs, count, flags)
        self._size = sum(size for _, _, size in self._parts)

    def read(self) -> tuple[Any, ...]:
        if self._gather() != self._size:  # a container may forbid the call
            for offset, address, size in self._parts:
                ctypes.memmove(
                    ctypes.byref(self._buffer, offset), self._memory.read(address, size), size
                )
        return self._form.unpack_from(self._buffer)
