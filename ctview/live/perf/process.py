"""Turns a sample's addresses into places in files, and finds the mapping that faulted."""

from __future__ import annotations

import time
from functools import partial

from ctview.live.perf.code_files import CodeFile, CodeFiles
from ctview.live.perf.maps import (
    ANONYMOUS,
    HEAP,
    STACK,
    AddressSpace,
    Mapping,
    mapping_in,
    read_maps,
)
from ctview.live.perf.outer_frames import OuterFrames
from ctview.live.perf.unwind import NOWHERE, Step, Unwinder

UNKNOWN_MAPPING = "(moved by mremap, or unknown)"
_RED_ZONE, _LARGE_FRAME = 4096, 1 << 20


class Process:
    """The memory map of a sampled process."""

    def __init__(self, files: CodeFiles, space: AddressSpace, heap_start: int) -> None:
        self.space, self.threads = space, set[int]()
        self.outer, self._files = OuterFrames(), files
        self._code: dict[Mapping, CodeFile] = {}
        self._steps: dict[int, Step] = {}
        self._present = AddressSpace()
        self._read_at, self._read_cost = 0, 0
        self._heap_start, self._last_record = heap_start, b""

    def forked(self) -> Process:
        child = Process(self._files, self.space.copy(), self._heap_start)
        child.outer = self.outer  # it starts with the same stack
        return child

    def note_mapping(self, record: bytes, when: int) -> None:
        if (content := record[16:-16]) != self._last_record:  # allocators repeat themselves
            self._map(mapping_in(record, when))
            self._last_record = content

    def _map(self, mapping: Mapping) -> None:
        self._last_record = b""
        if self.space.add(mapping):
            self._steps.clear()
            self._code.clear()

    def correct(self, mappings: list[Mapping]) -> None:
        """Takes in what /proc showed: no record tells of mremap, and records can be lost."""
        for mapping in mappings:
            known = self.space.at(mapping.start)
            if not known or known._replace(seen=0) != mapping._replace(seen=0):
                self._map(mapping)

    def look(self, tid: int, patience: int) -> list[Mapping]:
        """Reads /proc, at most once in `patience` ns, and for at most 1% of a core."""
        if time.monotonic_ns() - self._read_at < max(patience, 100 * self._read_cost):
            return []
        before = time.thread_time_ns()
        self._present = AddressSpace(read_maps(tid))
        self._read_at, self._read_cost = time.monotonic_ns(), time.thread_time_ns() - before
        return self._present.mappings

    def landing(self, tid: int, address: int, sp: int) -> str:
        mapping = self.space.at(address) or self._present.at(address)
        if mapping is None and self.look(tid, 0):
            mapping = self._present.at(address)
        if mapping is None:
            return UNKNOWN_MAPPING
        if mapping.name != ANONYMOUS:
            return mapping.name
        # The kernel reports the first piece of the heap, and a thread's stack, as anonymous.
        if mapping.start == self._heap_start:
            return HEAP
        near_sp = mapping.start <= sp < mapping.end and -_RED_ZONE < address - sp < _LARGE_FRAME
        return STACK if near_sp else ANONYMOUS

    def unwinder(self, tid: int) -> Unwinder:
        """Returns an unwinder that opens the process's files through this thread."""
        return Unwinder(self._steps, partial(self._step, tid))

    def _step(self, tid: int, address: int) -> Step:
        mapping = self.space.at(address)
        if mapping is None or not mapping.is_code:
            return NOWHERE, None
        if mapping not in self._code:
            self._code[mapping] = self._files.of(mapping, tid)
        file = self._code[mapping]
        offset = address - mapping.shift if mapping.name != ANONYMOUS else 0
        step = self._steps[address] = (file, offset), file.rule_at(offset)
        return step
