"""Gives a full memory barrier, which Python lacks."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import cache, partial

from ctview.live.perf.memory import LIBC

_SEQUENTIALLY_CONSISTENT = 5  # memory_order_seq_cst


@cache
def full_barrier() -> Callable[[], object]:
    """Returns a function that completes all earlier loads and stores before any later one.

    That is C11's `atomic_thread_fence`, from the library that comes with GCC. membarrier(2) would
    not do: it skips the caller's barrier in a process with one thread, and interrupts other CPUs.
    """
    try:
        return partial(ctypes.PyDLL("libatomic.so.1").atomic_thread_fence, _SEQUENTIALLY_CONSISTENT)
    except (OSError, AttributeError):
        return _by_semaphore()


def _by_semaphore() -> Callable[[], None]:
    """POSIX lists both calls as synchronizing memory.

    The first is a release and the second an acquire, which AArch64 keeps in that order. Unlike a
    mutex, a semaphore takes no short cut in a process with one thread.
    """
    semaphore = (ctypes.c_long * 16)()
    LIBC.sem_init(semaphore, 0, 0)

    def barrier() -> None:
        LIBC.sem_post(semaphore)
        LIBC.sem_trywait(semaphore)

    return barrier
