"""Turns the names that the user gave into files that can be read."""

from __future__ import annotations

import os
import stat
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from ctview.load.folder_filter import (
    is_program,
    is_unrelated_folder,
    is_unrelated_name,
    is_unwritten_trace,
)
from ctview.load.progress import Progress
from ctview.model.display import as_text, quantity
from ctview.model.errors import ParseError

STDIN = "-"
_SECOND = 10**9
_FINE_TICK, _COARSE_TICK = _SECOND // 20, 3 * _SECOND  # with a margin: FAT counts in two seconds


class InputFile(NamedTuple):
    """A file to read, and its state when it was found."""

    name: str
    path: str
    size: int
    named: bool  # by the user, rather than found in a folder
    stamp: tuple[int, ...] = ()  # its `stamp_of` when it was found; empty for a pipe
    settled: bool = False  # whether any later change is sure to give another stamp

    def is_unchanged(self) -> bool:
        return bool(self.stamp) and stamp_at(self.path) == self.stamp


def stamp_of(status: os.stat_result) -> tuple[int, ...]:
    """Returns a file's device, inode, size and times. This "stamp" changes when the file
    changes.
    """
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def stamp_at(path: str | bytes) -> tuple[int, ...]:
    """Returns a file's device, inode, size and times, or an empty tuple if it does not exist."""
    try:
        return stamp_of(os.stat(path))
    except OSError:
        return ()


def is_settled(status: os.stat_result, now: int) -> bool:
    """Returns whether a file is old enough that any later change will alter its timestamps.

    Two changes within one tick of the file system's clock get the same timestamp. `now` is in
    nanoseconds since the epoch.
    """
    # A second change within one tick of the file system's clock leaves the times as they were.
    return status.st_ctime_ns + (_FINE_TICK if status.st_ctime_ns % _SECOND else _COARSE_TICK) < now


class ReadMeter:
    """Reports the progress of a load as the share of the input files' bytes that has been read."""

    def __init__(self, sources: Sequence[InputFile], progress: Progress) -> None:
        self._progress, self._whole = progress, max(1, sum(source.size for source in sources))
        self._current, self._done = InputFile("", "", 0, named=False), 0

    def turn_to(self, source: InputFile) -> None:
        self._current, self._done = source, self._done + self._current.size
        self.show()

    def show(self, fraction: float = 0.0) -> None:
        name, _, size, *_ = self._current
        self._progress.update(f"Reading {name}", (self._done + fraction * size) / self._whole)

    def watching(self, source: InputFile) -> Callable[[float], None]:
        """Returns a progress callback for the parser of `source`.

        The parser calls it with the fraction of the file that it has read. That fraction moves the
        progress bar only if `source` is the current file, as set by `turn_to`.
        """
        return self.show if source is self._current else lambda fraction: self.show()


class InputFinder:
    """Expands the user's file, folder and pipe names into files, without duplicates.

    Each pipe is copied to a temporary file. Closing the `ExitStack` `cleanup` deletes those copies.
    """

    def __init__(self, stdin: int, max_bytes: int, progress: Progress, cleanup: ExitStack) -> None:
        self._stdin, self._max_bytes = stdin, max_bytes
        self._progress, self._cleanup = progress, cleanup
        self._seen: set[tuple[int, int]] = set()
        self._began = time.time_ns()

    def expand(self, names: Iterable[str]) -> Iterator[InputFile | ParseError]:
        for name in names:
            try:
                yield from self._expand(name)
            except OSError as error:
                yield _unreadable(error, name)

    def _expand(self, name: str) -> Iterator[InputFile | ParseError]:
        status = os.fstat(self._stdin) if name == STDIN else os.stat(name)
        if not self._is_new(status):
            return
        if name == STDIN:
            yield self._spool("standard input", self._stdin)
        elif stat.S_ISDIR(status.st_mode):
            yield from self._walk(name)
        elif stat.S_ISREG(status.st_mode):
            yield self._source(name, status, named=True)
        else:
            with open(name, "rb", buffering=0) as stream:
                yield self._spool(name, stream.fileno())

    def _is_new(self, status: os.stat_result) -> bool:
        identity, before = (status.st_dev, status.st_ino), len(self._seen)
        self._seen.add(identity)
        return len(self._seen) > before

    def _walk(self, top: str) -> Iterator[InputFile | ParseError]:
        errors: list[OSError] = []
        for folder, subfolders, files in os.walk(top, onerror=errors.append):
            self._progress.update(f"Searching {folder}", None)
            subfolders[:] = sorted(n for n in subfolders if not is_unrelated_folder(folder, n))
            for path in (
                os.path.join(folder, n) for n in sorted(files) if not is_unrelated_name(n)
            ):
                try:
                    status = os.stat(path)
                except OSError:  # a dangling link, or a file that the build just removed
                    continue
                has_content = stat.S_ISREG(status.st_mode) and status.st_size
                if stat.S_ISREG(status.st_mode) and is_unwritten_trace(path, status.st_size):
                    yield ParseError(as_text(path), "the trace is empty or still being written")
                elif has_content and not is_program(path, status) and self._is_new(status):
                    yield self._source(path, status, named=False)
        yield from (_unreadable(error, top) for error in errors)

    def _source(self, path: str, status: os.stat_result, *, named: bool) -> InputFile:
        settled = status.st_size > 0 and is_settled(status, self._began)  # /proc has size 0
        return InputFile(as_text(path), path, status.st_size, named, stamp_of(status), settled)

    def _spool(self, name: str, descriptor: int) -> InputFile:
        # No name on disk, so nothing is left behind however ctview ends.
        copy = self._cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        size = 0
        self._progress.update(f"Waiting for {name}", None)
        while size <= self._max_bytes and (chunk := os.read(descriptor, 1 << 20)):
            size += copy.write(chunk)
            last_line = chunk.rstrip().rpartition(b"\n")[2][:200].decode(errors="replace")
            self._progress.update(f"Reading {name} ({quantity(size, 'bytes')}): {last_line}", None)
        copy.flush()
        return InputFile(name, f"/dev/fd/{copy.fileno()}", size, named=True)


def _unreadable(error: OSError, name: str) -> ParseError:
    return ParseError(as_text(error.filename or name), (error.strerror or str(error)).lower())
