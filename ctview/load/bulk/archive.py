"""A file that only grows, so that what was put there can be read for as long as it is open."""

from __future__ import annotations

import fcntl
import os
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, NamedTuple


class Archive:
    """Wraps an open file, and closes it when the last user is gone. Deleting it does no harm."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        weakref.finalize(self, os.close, descriptor)

    @property
    def size(self) -> int:
        return os.fstat(self._descriptor).st_size

    def add(self, write: Callable[[IO[bytes]], object]) -> Extent | None:
        """Appends what `write` writes. Returns None if the disk is full, or `write` gave up."""
        with suppress(OSError), self._locked():
            start = self.size
            try:
                with self.opened(start) as file:
                    write(file)
                return Extent(start, self.size - start)
            except (OSError, ValueError, TypeError, OverflowError):  # or a plug-in's odd values
                os.ftruncate(self._descriptor, start)
        return None

    def read(self, start: int, size: int) -> bytes:
        """Returns some bytes. Any thread may call it."""
        return os.pread(self._descriptor, size, start)

    def overwrite(self, start: int, data: bytes) -> None:
        os.pwrite(self._descriptor, data, start)

    def opened(self, start: int) -> IO[bytes]:
        """Returns the file at a position. It serves one thread at a time."""
        file = open(self._descriptor, "r+b", closefd=False)  # noqa: SIM115
        file.seek(start)
        return file

    @contextmanager
    def _locked(self) -> Iterator[None]:
        fcntl.flock(self._descriptor, fcntl.LOCK_EX)  # another ctview may be appending too
        try:
            yield
        finally:
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)


class Extent(NamedTuple):
    """A run of bytes in an archive."""

    start: int
    size: int


def scratch_archive() -> Archive | None:
    """Returns an archive without a name, or None if there is no room for one."""
    with suppress(OSError), tempfile.TemporaryFile() as file:
        return Archive(os.dup(file.fileno()))
    return None
