"""From a sample's addresses to a stack of places in files, and to the mapping that faulted."""

from __future__ import annotations

import time
from collections.abc import Sequence

from ctview.live.perf.code import CodeFile, CodeFiles
from ctview.live.perf.eh_frame import BP, Rule
from ctview.live.perf.maps import (
    ANONYMOUS,
    HEAP,
    STACK,
    AddressSpace,
    Mapping,
    mapping_in,
    read_maps,
)

Place = tuple[CodeFile | None, int]  # and the offset in that file
Stack = tuple[Place, ...]  # innermost first

UNKNOWN_MAPPING = "(moved by mremap, or unknown)"
_NOWHERE: Place = (None, 0)
_FRAME_POINTER = Rule(BP, 16, -16)
_DEEPEST = 127
_RED_ZONE, _LARGE_FRAME = 4096, 1 << 20


class Process:
    def __init__(self, files: CodeFiles, space: AddressSpace, heap_start: int) -> None:
        self.space, self.threads = space, set[int]()
        self._files = files
        self._code: dict[Mapping, CodeFile] = {}
        self._steps: dict[int, tuple[Place, Rule | None]] = {}
        self._present = AddressSpace()
        self._read_at, self._read_cost = 0, 0
        self._heap_start, self._last_record = heap_start, b""

    def forked(self) -> Process:
        return Process(self._files, self.space.copy(), self._heap_start)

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

    def unwind(
        self, tid: int, ip: int, sp: int, bp: int, words: Sequence[int], chain: Sequence[int]
    ) -> Stack:
        """`words` is the top of the stack, and `chain` the kernel's walk along frame pointers.

        The chain is garbage wherever code keeps no frame pointer, so each step is taken by the
        function's own unwind rule. The walk ends where that needs a word that was not copied.
        """
        top, links, on_chain = sp, iter(chain), True

        def word(address: int) -> int:  # 0 stands for an unknown address, here and in sp and bp
            index = address - top >> 3
            return words[index] if 0 <= index < len(words) else 0

        place, rule = self._steps.get(ip) or self._step(tid, ip)
        places = [place]
        while rule and len(places) < _DEEPEST:
            if on_chain and rule == _FRAME_POINTER:
                ip, sp, bp = next(links, 0), bp and bp + 16, word(bp)
            else:
                base = bp if rule.base == BP else sp
                frame = base + rule.offset
                if not base or frame <= sp:
                    break
                if rule.saved_bp is None:
                    bp, on_chain = 0, False
                elif rule.saved_bp and frame + rule.saved_bp >= sp:  # else it is popped already
                    saved = word(frame + rule.saved_bp)
                    bp, on_chain = saved, on_chain and saved == bp != 0
                ip, sp = word(frame - 8), frame
            if not ip:
                break
            # One byte back is inside the call, which may be the last of its line or function.
            place, rule = self._steps.get(ip - 1) or self._step(tid, ip - 1)
            if place is _NOWHERE:
                break
            places.append(place)
        return tuple(places)

    def _step(self, tid: int, address: int) -> tuple[Place, Rule | None]:
        mapping = self.space.at(address)
        if mapping is None or not mapping.is_code:
            return _NOWHERE, None
        if mapping not in self._code:
            self._code[mapping] = self._files.of(mapping, tid)
        file = self._code[mapping]
        offset = address - mapping.shift if mapping.name != ANONYMOUS else 0
        step = self._steps[address] = (file, offset), file.rule_at(offset)
        return step
