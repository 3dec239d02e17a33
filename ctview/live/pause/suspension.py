"""Prevents ctview from being suspended while it holds another process's thread stopped."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_TIMEOUT = 1.0  # seconds; a thread that takes longer to stop is blocked in the kernel
_bans: list[None] = []
_pausing: set[int] = set()


@contextmanager
def no_pauses() -> Iterator[None]:
    """Waits for ptrace pauses in progress to end, and forbids new pauses in the `with` block."""
    _bans.append(None)
    try:
        deadline = time.monotonic() + _TIMEOUT
        while _pausing and time.monotonic() < deadline:
            time.sleep(0.001)
        yield
    finally:
        _bans.pop()


@contextmanager
def turn_to_pause() -> Iterator[bool]:
    """Marks the `with` block as a ptrace pause in progress. Yields whether pausing is allowed."""
    _pausing.add(threading.get_ident())
    try:
        yield not _bans
    finally:
        _pausing.discard(threading.get_ident())
