"""Counts the cores that ctview may use."""

import os


def usable_cores() -> int:
    """Returns how many cores ctview may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
