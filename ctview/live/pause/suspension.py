"""Keeps ctview from being suspended while it has another process's thread stopped."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_PATIENCE = 1.0  # seconds; a thread that takes longer to stop is blocked in the kernel
_bans: list[None] = []
_pausing: set[int] = set()


@contextmanager
def no_pauses() -> Iterator[None]:
    """Waits for the pauses that are under way, and allows no more until the block is left."""
    _bans.append(None)
    try:
        deadline = time.monotonic() + _PATIENCE
        while _pausing and time.monotonic() < deadline:
            time.sleep(0.001)
        yield
    finally:
        _bans.pop()


@contextmanager
def turn_to_pause() -> Iterator[bool]:
    """Says whether a pause may be made within the block."""
    _pausing.add(threading.get_ident())
    try:
        yield not _bans
    finally:
        _pausing.discard(threading.get_ident())
