"""Pauses the garbage collector, to keep start-up and long loads short."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Turns off garbage collection for work, such as imports, that keeps the objects it makes."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
