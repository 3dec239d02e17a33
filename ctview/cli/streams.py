"""Makes the standard streams fail in known ways when they are closed, full or unread."""

from __future__ import annotations

import io
import os
import sys
from typing import TYPE_CHECKING, TextIO

from ctview.model.errors import CtviewError

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class ReaderGone(Exception):
    """Raised when nobody reads standard output any more, as after `| head`.

    That is no error. It is not an OSError, which click would answer with status 1.
    """


class _Outlet(io.FileIO):
    """An output stream. Standard output raises only its first error, and standard error none."""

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
    """Replaces standard output and error with guarded ones. Call it before opening any file."""
    # The next file opened would take a closed stream's number. Opened the wrong way round, the
    # stand-ins for input and output still fail.
    for number, mode in enumerate((os.O_WRONLY, os.O_RDONLY, os.O_WRONLY)):
        try:
            os.fstat(number)
        except OSError:
            os.open(os.devnull, mode)  # not inherited, so a recorded command finds it closed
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
