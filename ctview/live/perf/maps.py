"""Tracks the memory mappings of a process, from perf's mmap records and /proc/PID/maps."""

from __future__ import annotations

import os
import struct
import time
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from typing import NamedTuple

from ctview.live import procfs

ANONYMOUS, HEAP, STACK = "anonymous", "heap", "stack"
_LABELS = {"": ANONYMOUS, "//anon": ANONYMOUS, "[heap]": HEAP, "[stack]": STACK}
_SHARED_MEMORY = "shared memory"
_SHARED = ("/dev/zero", "/SYSV", "[anon_shmem:")
_MMAP2 = struct.Struct("16xQQQ8xQ8xI4x")
_EXECUTE = 4


class Mapping(NamedTuple):
    start: int
    end: int
    shift: int  # an address less this is an offset in the file
    inode: int
    name: str  # a file's path, or the kind of memory
    is_code: bool
    seen: float  # by the wall clock; for code only

    @property
    def is_generated(self) -> bool:
        """Whether the mapping is executable but has no file behind it, as for JIT-compiled code."""
        return self.is_code and self.name in (ANONYMOUS, HEAP, _SHARED_MEMORY)


def _mapping(start: int, end: int, offset: int, inode: int, raw: bytes, is_code: bool) -> Mapping:
    name = os.fsdecode(raw).removesuffix(" (deleted)")
    if name.startswith(_SHARED):
        name = _SHARED_MEMORY
    elif name.startswith(("[anon:", "/anon_hugepage")):
        name = ANONYMOUS
    seen = time.time() if is_code else 0
    return Mapping(start, end, start - offset, inode, _LABELS.get(name, name), is_code, seen)


def mapping_in(record: bytes, when: int) -> Mapping:
    start, size, offset, inode, protection = _MMAP2.unpack_from(record)
    name = record[_MMAP2.size : record.index(0, _MMAP2.size)]
    mapping = _mapping(start, start + size, offset, inode, name, bool(protection & _EXECUTE))
    if mapping.is_code:
        return mapping._replace(seen=mapping.seen - (time.monotonic_ns() - when) / 1e9)
    return mapping


def read_maps(tid: int) -> list[Mapping]:
    """Returns the mappings in /proc/TID/maps, or an empty list if the thread has exited."""
    try:
        with open(f"/proc/{tid}/maps", "rb") as stream:
            lines = stream.read().split(b"\n")[:-1]
    except OSError:
        return []
    mappings = []
    for line in lines:
        span, rights, offset, _, inode, *name = line.split(None, 5)
        start, end = (int(address, 16) for address in span.split(b"-"))
        is_code = b"x" in rights
        mappings.append(_mapping(start, end, int(offset, 16), int(inode), b"".join(name), is_code))
    return mappings


def heap_start(pid: int) -> int:
    """Returns the address at which a process's heap starts, or 0 if the process has exited."""
    fields = procfs.stat_fields(pid)
    return int(fields[44]) if len(fields) > 44 else 0


class AddressSpace:
    """The memory mappings of a process, searchable by address.

    The kernel does not report munmap, so a mapping stays until another mapping replaces it.
    """

    def __init__(self, mappings: Iterable[Mapping] = ()) -> None:
        self.mappings: list[Mapping] = []
        self._starts: list[int] = []
        for mapping in mappings:
            self.add(mapping)

    def copy(self) -> AddressSpace:
        copy = AddressSpace()
        copy.mappings, copy._starts = self.mappings[:], self._starts[:]
        return copy

    def at(self, address: int) -> Mapping | None:
        index = bisect_right(self._starts, address) - 1
        return self.mappings[index] if index >= 0 and address < self.mappings[index].end else None

    def add(self, new: Mapping) -> bool:
        """Adds a mapping, replacing any it overlaps. Returns whether executable code changed."""
        first, last = bisect_right(self._starts, new.start), bisect_left(self._starts, new.end)
        if first and self.mappings[first - 1].end > new.start:
            first -= 1
        covered, pieces = self.mappings[first:last], [new]
        if covered == pieces:
            return False
        if covered and covered[0].start < new.start:
            pieces.insert(0, covered[0]._replace(end=new.start))
        if covered and covered[-1].end > new.end:
            pieces.append(covered[-1]._replace(start=new.end))
        self.mappings[first:last] = pieces
        self._starts[first:last] = [piece.start for piece in pieces]
        return new.is_code or any(old.is_code for old in covered)
