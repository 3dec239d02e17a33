"""Reads another process's memory, without stopping it."""

from __future__ import annotations

import ctypes
import os
from struct import Struct
from typing import Any

WORD = Struct("Q")
_BUFFER_SIZE = 1 << 13

# os.pread lets go of the interpreter's lock. Beside a thread that draws the screen each read
# would then take milliseconds, and the compiler would have moved on before a stack was read.
_pread = ctypes.PyDLL(None).pread
_pread.argtypes = [ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_uint64]
_pread.restype = ctypes.c_ssize_t


class Torn(Exception):
    """The memory is unmapped, half written, or not what was expected there."""


class Memory:
    """Bound to one run of one program: reads fail after it ends, whoever gets its pid."""

    def __init__(self, pid: int) -> None:
        self._file = open(f"/proc/{pid}/mem", "rb", buffering=0)  # noqa: SIM115
        self._descriptor = self._file.fileno()
        self._buffer = ctypes.create_string_buffer(_BUFFER_SIZE)
        self._start = ctypes.addressof(self._buffer)

    def close(self) -> None:
        self._descriptor = -1
        self._file.close()

    def unpack(self, form: Struct, address: int) -> tuple[Any, ...]:
        if _pread(self._descriptor, self._start, form.size, address) != form.size:
            raise Torn
        return form.unpack_from(self._buffer)

    def word(self, address: int) -> int:
        found: int = self.unpack(WORD, address)[0]
        return found

    def up_to(self, address: int, size: int) -> bytes:
        """Fewer bytes if the mapping ends first."""
        if size > _BUFFER_SIZE:
            try:
                return os.pread(self._descriptor, size, address)
            except (OSError, OverflowError):
                raise Torn from None
        count = _pread(self._descriptor, self._start, size, address)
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
        """A C string that is neither empty nor has control characters."""
        data, end, _ = self.up_to(address, limit).partition(b"\0")
        if not (data and end) or min(data) < 0x20:
            raise Torn
        return data.decode(errors="replace")
