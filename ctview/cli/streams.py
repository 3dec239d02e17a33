"""Handles standard streams that are closed, on a full disk, or a pipe without a reader."""

from __future__ import annotations

import io
import os
import sys
from typing import TYPE_CHECKING, TextIO

from ctview.model.errors import CtviewError

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class ReaderGone(Exception):
    """Raised when the reader of standard output has exited, as after `| head`.

    ctview does not treat this as an error. The class does not derive from OSError, because click
    would then exit with status 1.
    """


class _GuardedOutput(io.FileIO):
    """A raw stream for stdout or stderr that keeps write errors from repeating.

    On stdout, the first failed write raises, and later output is discarded. On stderr, write errors
    are ignored.
    """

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
    """Replaces `sys.stdout` and `sys.stderr` with streams that handle write errors.

    It also opens /dev/null on descriptors 0, 1 and 2 if they are closed. Call this before opening
    any file, or that file could take one of those descriptors.
    """
    # Fill each closed descriptor with /dev/null, or the next opened file would take its number. For
    # stdin and stdout it is opened in the wrong direction, so that using them still fails.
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
        io.BufferedWriter(_GuardedOutput(number, "w", closefd=False)),
        encoding=original.encoding if original else None,
        errors="backslashreplace",
        line_buffering=number == 2 or os.isatty(number),
    )
