"""Maps a sample's code addresses to executables, and its fault address to a memory mapping."""

from __future__ import annotations

import time
from functools import partial

from ctview.live.perf.code_files import CodeFile, CodeFiles, GeneratedCode
from ctview.live.perf.maps import (
    ANONYMOUS,
    HEAP,
    STACK,
    AddressSpace,
    Mapping,
    mapping_in,
    read_maps,
)
from ctview.live.perf.runtimes import Layout, Runtime, runtime_of
from ctview.live.perf.stack_caches import OuterFrames, WalkCache
from ctview.live.perf.unwind import NOWHERE, Step, Unwinder

UNKNOWN_MAPPING = "(moved by mremap, or unknown)"
_RED_ZONE, _LARGE_FRAME = 4096, 1 << 20
_MAX_GENERATED_STEPS = 50_000
_MAX_ANCESTORS = 4


class Process:
    """The memory mappings of a sampled process, and the caches for unwinding its stacks."""

    def __init__(self, files: CodeFiles, space: AddressSpace, heap_start: int) -> None:
        self.space, self.threads = space, set[int]()
        self.outer, self._files = OuterFrames(), files
        self._code: dict[Mapping, CodeFile] = {}
        self._steps: dict[int, Step] = {}
        self.walks, self._present = WalkCache(), AddressSpace()
        self._read_at, self._read_cost = 0, 0
        self._heap_start, self._last_record = heap_start, b""
        self._runtime: Runtime | None = None
        self._generated: GeneratedCode | None = None  # once a sample has met any
        self._generated_steps: dict[int, Step] = {}
        self._inherited: tuple[GeneratedCode, ...] = ()
        self._began_at = 0.0  # by the wall clock, if its exec was seen

    def forked(self) -> Process:
        child = Process(self._files, self.space.copy(), self._heap_start)
        child.outer = self.outer  # it starts with the same stack
        child._runtime = self._runtime
        if self.threads and any(mapping.is_generated for mapping in self.space.mappings):
            self._check_perf_map()
            code = self._generated_code(min(self.threads))
            child._inherited = (code, *self._inherited)[:_MAX_ANCESTORS]
        return child

    def note_mapping(self, record: bytes, when: int) -> None:
        if (content := record[16:-16]) != self._last_record:  # allocators repeat themselves
            mapping = mapping_in(record, when)
            if not self.space.mappings:
                self._began_at = time.time() - (time.monotonic_ns() - when) / 1e9
            self._map(mapping)
            self._last_record = content

    def _map(self, mapping: Mapping) -> None:
        self._last_record = b""
        if self.space.add(mapping):
            self._steps.clear()
            self.walks.clear()
            self._generated_steps.clear()
            self._code.clear()
            if self._runtime == Runtime():  # the new code may be a runtime's library
                self._runtime = None

    def update_mappings(self, mappings: list[Mapping]) -> None:
        """Applies the mappings that were read from /proc/PID/maps.

        This is needed because perf events do not report mremap, and their records can be lost.
        """
        for mapping in mappings:
            current = self.space.at(mapping.start)
            if not current or current._replace(seen=0) != mapping._replace(seen=0):
                self._map(mapping)

    def reread_maps(self, tid: int, max_age: int) -> list[Mapping]:
        """Rereads /proc/TID/maps and returns the mappings, or an empty list if it is too soon.

        Reads are at least `max_age` nanoseconds apart, and use at most 1% of a core.
        """
        if time.monotonic_ns() - self._read_at < max(max_age, 100 * self._read_cost):
            return []
        before = time.thread_time_ns()
        self._present = AddressSpace(read_maps(tid))
        self._read_at, self._read_cost = time.monotonic_ns(), time.thread_time_ns() - before
        return self._present.mappings

    def mapping_name_at(self, tid: int, address: int, sp: int) -> str:
        mapping = self.space.at(address) or self._present.at(address)
        if mapping is None and self.reread_maps(tid, 0):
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
        """Returns a stack unwinder for this process, which opens files through /proc/TID."""
        self._check_perf_map()
        return Unwinder(self._steps, partial(self._step, tid), partial(self._layout, tid))

    def _step(self, tid: int, address: int) -> Step:
        mapping = self.space.at(address)
        if mapping is None or not mapping.is_code:
            return NOWHERE, None
        if mapping.is_generated:
            return self._generated_step(tid, address)
        if mapping not in self._code:
            self._code[mapping] = self._files.of(mapping, tid)
        file = self._code[mapping]
        offset = address - mapping.shift
        step = self._steps[address] = (file, offset), file.rule_at(offset)
        return step

    def _generated_step(self, tid: int, address: int) -> Step:
        steps = self._generated_steps
        if address not in steps:
            if len(steps) >= _MAX_GENERATED_STEPS:
                steps.clear()
            steps[address] = (self._generated_code(tid), address), None
        return steps[address]

    def _generated_code(self, tid: int) -> GeneratedCode:
        if self._generated is None:
            if perf_map := self._files.perf_map(tid):
                perf_map.began_at = max(perf_map.began_at, self._began_at)
            self._generated = GeneratedCode(perf_map, self._known_runtime(tid), self._inherited)
        return self._generated

    def _check_perf_map(self) -> None:
        """Drops the cached names of JIT-compiled code if /tmp/perf-PID.map has changed.

        Later samples get a new `GeneratedCode`, because an address may now belong to another
        function.
        """
        code = self._generated
        if code and code.perf_map and code.perf_map.state() != code.state:
            self._generated = GeneratedCode(code.perf_map, code.runtime, self._inherited)
            self._generated_steps.clear()

    def _known_runtime(self, tid: int) -> Runtime:
        if self._runtime is None:
            self._runtime = runtime_of(self.space.mappings, tid) or Runtime()
        return self._runtime

    def _layout(self, tid: int, file: CodeFile) -> Layout | None:
        """Returns the stack frame convention to assume where `file` lacks unwind rules.

        Conventions are known only for JIT-compiled code and for the runtime that generated it, such
        as Node. Returns None for any other file.
        """
        runtime = self._known_runtime(tid)
        if not isinstance(file, GeneratedCode):
            return runtime.layout if file.name == runtime.path else None
        for code in (file, *file.inherited):
            if code.state.file and code.state.file.is_from_python:
                return Layout.TRAMPOLINE
        return runtime.layout
