"""Pauses the garbage collector, to keep start-up and long loads short."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Turns off garbage collection during work that creates long-lived objects, such as imports."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
