"""Turns the names that the user gave into files that can be read."""

from __future__ import annotations

import os
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import NamedTuple

from ctview.load.progress import Progress
from ctview.model.display import quantity
from ctview.model.errors import ParseError

STDIN = "-"


class Source(NamedTuple):
    name: str
    path: str
    size: int
    named: bool  # by the user, rather than found in a folder


class SourceList:
    """Each file once. Pipes are copied to a temporary file, which lives as long as `cleanup`."""

    def __init__(self, stdin: int, max_bytes: int, progress: Progress, cleanup: ExitStack) -> None:
        self._stdin, self._max_bytes = stdin, max_bytes
        self._progress, self._cleanup = progress, cleanup
        self._seen: set[tuple[int, int]] = set()

    def expand(self, names: Iterable[str]) -> Iterator[Source | ParseError]:
        for name in names:
            try:
                yield from self._expand(name)
            except OSError as error:
                yield _unreadable(error, name)

    def _expand(self, name: str) -> Iterator[Source | ParseError]:
        status = os.fstat(self._stdin) if name == STDIN else os.stat(name)
        if not self._is_new(status):
            return
        if name == STDIN:
            yield self._spool("standard input", self._stdin)
        elif stat.S_ISDIR(status.st_mode):
            yield from self._walk(name)
        elif stat.S_ISREG(status.st_mode):
            yield Source(_as_text(name), name, status.st_size, named=True)
        else:
            with open(name, "rb", buffering=0) as stream:
                yield self._spool(name, stream.fileno())

    def _is_new(self, status: os.stat_result) -> bool:
        identity, before = (status.st_dev, status.st_ino), len(self._seen)
        self._seen.add(identity)
        return len(self._seen) > before

    def _walk(self, top: str) -> Iterator[Source | ParseError]:
        errors: list[OSError] = []
        for folder, subfolders, files in os.walk(top, onerror=errors.append):
            self._progress.update(f"Searching {folder}", None)
            subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
            for path in (os.path.join(folder, name) for name in sorted(files)):
                try:
                    status = os.stat(path)
                except OSError:  # a dangling link, or a file that the build just removed
                    continue
                if stat.S_ISREG(status.st_mode) and status.st_size and self._is_new(status):
                    yield Source(_as_text(path), path, status.st_size, named=False)
        yield from (_unreadable(error, top) for error in errors)

    def _spool(self, name: str, descriptor: int) -> Source:
        # No name on disk, so nothing is left behind however ctview ends.
        copy = self._cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        size = 0
        self._progress.update(f"Waiting for {name}", None)
        while size <= self._max_bytes and (chunk := os.read(descriptor, 1 << 20)):
            size += copy.write(chunk)
            last_line = chunk.rstrip().rpartition(b"\n")[2][:200].decode(errors="replace")
            self._progress.update(f"Reading {name} ({quantity(size, 'bytes')}): {last_line}", None)
        copy.flush()
        return Source(name, f"/dev/fd/{copy.fileno()}", size, named=True)


def _unreadable(error: OSError, name: str) -> ParseError:
    return ParseError(_as_text(error.filename or name), (error.strerror or str(error)).lower())


def _as_text(path: str) -> str:
    """A file's name can hold bytes that are not text, which could not be saved."""
    return os.fsencode(path).decode(errors="replace")
