"""Keeps start-up short."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Imports make many objects and no garbage, so collecting only delays the first paint."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
