"""Measures what a page fault costs on this machine."""

import mmap
import time
from functools import cache

LEEWAY = 2  # a program's faults may cost this many times as much, as those in files do
_PAGES = 256  # too few for a huge page


@cache
def fault_cost() -> float:
    """Returns the CPU seconds that the kernel takes to give a page and to take it back."""
    return min(_trial() for _ in range(4))  # a virtual machine's host may have to find the memory


def _trial() -> float:
    before = time.thread_time()
    with mmap.mmap(-1, _PAGES * mmap.PAGESIZE, mmap.MAP_PRIVATE) as memory:
        memory[:: mmap.PAGESIZE] = bytes(_PAGES)
    return (time.thread_time() - before) / _PAGES
