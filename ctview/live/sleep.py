"""Provides a sleep that ends early when another thread asks, or when a watched process exits."""

from __future__ import annotations

import ctypes
import os
import select
import threading
from contextlib import suppress

MOST_WATCHED = 256  # each takes an open file
_PIDFD_OPEN = 434
_LIBC = ctypes.CDLL(None)


def open_pidfd(pid: int) -> int | None:
    """Returns a pidfd for a process, or None if the process is gone or Linux is older than 5.3.

    Pythons that were built for old systems, such as conda-forge's, have no `os.pidfd_open`.
    """
    file: int = _LIBC.syscall(*map(ctypes.c_long, (_PIDFD_OPEN, pid, 0)))
    return None if file < 0 else file


class WakeableSleep:
    """Lets one thread sleep and be woken early. Other threads may call only `ring`."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # a signal handler may ring while its thread is ringing
        self._read_end, self._write_end = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._is_open = True
        self._pids: dict[int, int] = {}  # by file
        self._poll = select.poll()
        self._poll.register(self._read_end, select.POLLIN)

    def watch(self, pid: int) -> None:
        """Makes `sleep` return early when the process `pid` exits."""
        is_wanted = len(self._pids) < MOST_WATCHED and pid not in self._pids.values()
        if is_wanted and (file := open_pidfd(pid)) is not None:  # or else a sample finds the exit
            self._pids[file] = pid
            self._poll.register(file, select.POLLIN)

    def sleep(self, seconds: float) -> list[int]:
        """Sleeps for up to `seconds`. Returns the watched pids that have newly exited."""
        exited = []
        for file, _ in self._poll.poll(max(seconds, 0) * 1000):
            if file == self._read_end:
                os.read(file, 4096)
            else:
                self._poll.unregister(file)
                os.close(file)
                exited.append(self._pids.pop(file))
        return exited

    def ring(self) -> None:
        """Wakes the sleeping thread. If it is not asleep, its next sleep returns at once."""
        with self._lock, suppress(BlockingIOError):
            if self._is_open:
                os.write(self._write_end, b"!")

    def close(self) -> None:
        with self._lock:
            if self._is_open:
                self._is_open = False
                for file in (self._read_end, self._write_end, *self._pids):
                    os.close(file)
