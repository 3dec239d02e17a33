"""Standard streams that fail in known ways, whoever writes to them."""

from __future__ import annotations

import io
import os
import sys
from typing import TYPE_CHECKING, TextIO

from ctview.model.errors import CtviewError

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class ReaderGone(Exception):
    """As after `| head`, which is no error. Click would answer an OSError with status 1."""


class _Outlet(io.FileIO):
    """Standard output fails once, and not again at exit. Lost messages stop nothing."""

    _has_failed = False

    def write(self, data: ReadableBuffer) -> int:
        try:
            if not self._has_failed:
                return super().write(data)
        except OSError as error:
            if self.fileno() == 1:
                self._has_failed = True
                if isinstance(error, BrokenPipeError):
                    raise ReaderGone from error
                raise CtviewError(f"standard output: {error.strerror}") from error
        return memoryview(data).nbytes


def guard_streams() -> None:
    # The next file opened would take a closed stream's number. Opened the wrong way round, the
    # stand-ins for input and output still fail.
    for number, mode in enumerate((os.O_WRONLY, os.O_RDONLY, os.O_WRONLY)):
        try:
            os.fstat(number)
        except OSError:
            os.set_inheritable(os.open(os.devnull, mode), True)
    sys.stdout, sys.stderr = _guarded(1, sys.stdout), _guarded(2, sys.stderr)
    # Textual uses these, once they point at the terminal.
    vars(sys).update(
        __stdin__=sys.__stdin__ or io.TextIOWrapper(io.FileIO(0, closefd=False)),
        __stderr__=sys.__stderr__ or sys.stderr,
    )


def _guarded(number: int, original: TextIO | None) -> TextIO:
    return io.TextIOWrapper(
        io.BufferedWriter(_Outlet(number, "w", closefd=False)),
        encoding=original.encoding if original else None,
        errors="backslashreplace",
        line_buffering=number == 2 or os.isatty(number),
    )
