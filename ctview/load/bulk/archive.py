"""An append-only file that holds cached parse results.

A process that has the file open can still read it after another process deletes or replaces it.
"""

from __future__ import annotations

import fcntl
import os
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, NamedTuple


class Archive:
    """An open append-only file, which is closed when this object is garbage collected.

    It can still be read after the file has been deleted.
    """

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        weakref.finalize(self, os.close, descriptor)

    @property
    def size(self) -> int:
        return os.fstat(self._descriptor).st_size

    def add(self, write: Callable[[IO[bytes]], object]) -> Extent | None:
        """Calls `write` with a file object, and appends whatever it writes to the archive.

        Returns the offset and size of the new data, or None if writing failed.
        """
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
        """Returns `size` bytes from the offset `start`. It is thread-safe."""
        return os.pread(self._descriptor, size, start)

    def overwrite(self, start: int, data: bytes) -> None:
        os.pwrite(self._descriptor, data, start)

    def opened(self, start: int) -> IO[bytes]:
        """Returns a file object positioned at the offset `start`. It is not thread-safe."""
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
    """The offset and size of a range of bytes in an archive."""

    start: int
    size: int


def scratch_archive() -> Archive | None:
    """Returns an archive in an unnamed temporary file, or None if none can be created."""
    with suppress(OSError), tempfile.TemporaryFile() as file:
        return Archive(os.dup(file.fileno()))
    return None
