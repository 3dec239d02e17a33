"""Keeps a build's output in a temporary file, so that its length does not matter."""

from __future__ import annotations

import os
import select
import tempfile
import threading
from array import array
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import overload

_MOST_LINES = 500_000  # that can be looked up; `chunks` has them all
_LONGEST_LINE = 1 << 16
_BLOCK = 1 << 16


class Output(Sequence[str]):
    """The lines so far, the unfinished last one too. Any thread may read it.

    The build gets a pipe and not the file, which `echo > /dev/stderr` would empty.
    """

    def __init__(self) -> None:
        self._spool = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._lock = threading.Lock()
        self._starts, self._size, self._lost = array("q", [0]), 0, 0
        self._pipe, self.inlet = os.pipe()
        os.set_blocking(self._pipe, False)

    def start(self) -> None:
        """Starts copying. Call it once the build has its copy of `inlet`."""
        os.close(self.inlet)
        threading.Thread(target=self._copy, name="ctview output", daemon=True).start()

    def drain(self) -> None:
        """Takes in what has been written, though a daemon may go on writing for ever."""
        for _ in range(32):
            if not self._take():
                return

    def chunks(self) -> Iterator[bytes]:
        """Yields everything, exactly as it was written."""
        for start in range(0, self._size, _BLOCK):
            yield os.pread(self._spool.fileno(), _BLOCK, start)
        if self._lost:
            yield b"\nctview: %d bytes of output found no room in a temporary file\n" % self._lost

    def __len__(self) -> int:
        with self._lock:
            return len(self._starts) - (self._starts[-1] == self._size)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        chosen = range(len(self))[index]
        return self._line(chosen) if isinstance(chosen, int) else list(map(self._line, chosen))

    def _line(self, number: int) -> str:
        with self._lock:
            start, end, *_ = *self._starts[number : number + 2], self._size, self._size
        line = os.pread(self._spool.fileno(), min(end - start, _LONGEST_LINE), start)
        return line.decode(errors="replace").rstrip("\r\n")

    def _copy(self) -> None:
        poll = select.poll()
        poll.register(self._pipe, select.POLLIN)
        while poll.poll() and self._take() != b"":
            pass
        with self._lock:
            os.close(self._pipe)
            self._pipe = -1

    def _take(self) -> bytes | None:
        """Copies one block and returns it: empty at the end, and None if nothing is waiting."""
        with self._lock:
            try:
                data = os.read(self._pipe, _BLOCK) if self._pipe >= 0 else b""
            except BlockingIOError:
                return None
            try:
                kept = self._spool.write(data)
            except OSError:  # a full disk must not block the build
                kept = 0
            lengths = (len(line) + 1 for line in data[:kept].split(b"\n")[:-1])
            self._starts.extend(list(accumulate(lengths, initial=self._size))[1:])
            if len(self._starts) > _MOST_LINES:
                del self._starts[: _MOST_LINES // 2]
            self._size, self._lost = self._size + kept, self._lost + len(data) - kept
            return data
