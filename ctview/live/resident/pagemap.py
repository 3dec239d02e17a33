"""Reads which pages of a process are in memory, from /proc/PID/pagemap. That needs no root."""

from __future__ import annotations

import os
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from ctview.live import procfs
from ctview.model.arrays import Nodes

PRESENT, IN_FILE, EXCLUSIVE = (np.uint64(1 << bit) for bit in (63, 61, 56))
_LARGEST_GAP = 256  # pages; reading so many more costs as much as another call
_LONGEST_READ = 1 << 16  # pages
_LEAST_HUGE_AREA = 1 << 20  # pages
_SPARSEST = 32  # an area this many times larger than all resident memory is not searched


class ProcessGoneError(OSError):
    """Raised when a process has exited, or is exiting and has started to release its memory."""


def page_flags(descriptor: int, pages: Nodes) -> Nodes:
    """Returns the 64-bit /proc/PID/pagemap entry of each page number. `pages` must be ascending."""
    flags = np.zeros(len(pages), np.uint64)
    if not len(pages):
        return flags
    is_apart = (np.diff(pages) > _LARGEST_GAP) | (np.diff(pages // _LONGEST_READ) > 0)
    cuts = [0, *(np.flatnonzero(is_apart) + 1).tolist(), len(pages)]
    numbers = pages.tolist()
    for first, end in pairwise(cuts):
        entries = _read(descriptor, numbers[first], numbers[end - 1] + 1)
        if end > first + 1:
            entries = entries[pages[first:end] - numbers[first]]
        flags[first:end] = entries
    return flags


def huge_pages(folder: str) -> int:
    """Returns how many of the process's anonymous pages are parts of transparent huge pages."""
    label = b"\nAnonHugePages:"
    if not procfs.number_after(procfs.read("/proc/meminfo") or b"", label):
        return 0  # reading smaps_rollup takes as long as the rest of a measurement
    kib = procfs.number_after(procfs.read(f"{folder}/smaps_rollup") or b"", label)
    return (kib or 0) * 1024 // procfs.PAGE


def _areas(folder: str) -> list[tuple[int, int]]:
    """Returns the range of page numbers of each mapping that a process may read or write.

    `folder` is the process's directory in /proc. Each range is (first, one past the last).
    """
    areas = []
    for line in (procfs.read(f"{folder}/maps") or b"").splitlines():
        span, rights = line.split(None, 2)[:2]
        if not rights.startswith(b"--"):
            start, end = (int(address, 16) // procfs.PAGE for address in span.split(b"-"))
            areas.append((start, end))
    return areas


def present_pages(descriptor: int, folder: str, resident_pages: int) -> Iterator[Nodes]:
    """Yields the page numbers of all of a process's resident pages, as a series of arrays."""
    largest = max(_LEAST_HUGE_AREA, _SPARSEST * resident_pages)
    for start, end in _areas(folder):
        for first in range(start, end, _LONGEST_READ) if end - start <= largest else ():
            entries = _read(descriptor, first, min(first + _LONGEST_READ, end))
            yield np.flatnonzero(entries & PRESENT) + first


def _read(descriptor: int, first: int, end: int) -> Nodes:
    data = os.pread(descriptor, 8 * (end - first), 8 * first)
    if len(data) < 8 * (end - first):
        raise ProcessGoneError
    return np.frombuffer(data, np.uint64)
