"""Decodes perf sample records, unwinds their stacks, and counts them by stack."""

from __future__ import annotations

import time
from collections import defaultdict
from math import inf
from typing import NamedTuple

from ctview.live.perf.file_access import FileAccesses
from ctview.live.perf.memory import LiveStack
from ctview.live.perf.process import Process
from ctview.live.perf.system_call import Event
from ctview.live.perf.tally import CPU, MAJOR, Faults, Moment, Tally, Touch
from ctview.live.perf.unwind import Stack, Walk, stack_copy_reader
from ctview.live.processors import HOST
from ctview.model.slice_log import SLICE, LogContext

_CHAIN = 5  # the word at which the call chain starts
_WIDE = 2  # PERF_SAMPLE_REGS_ABI_64
_REGISTERS = HOST.perf_registers
_SIZE = 1 + len(_REGISTERS)  # words from the end of the chain to the size of the stack's copy
# Likewise, to these registers. Without a link register, the stack pointer stands in for it.
_SP, _BP, _LINK = (
    1 + _REGISTERS.index(number)
    for number in (HOST.registers.sp, HOST.registers.bp, HOST.registers.link or HOST.registers.sp)
)
_FAR = 16 << 10  # bytes; frames this far out seldom return before their sample is decoded
_MAX_OVERDUE, _MAX_THREADS = 2000, 10_000
_FEW_FRAMES = 200  # more are a recursion, which is slow to walk twice


def copy_size(record: bytes) -> int:
    """Returns the size of the stack copy in a perf sample record, as reserved by the kernel.

    Returns 0 if the sample has no user-space registers.
    """
    words = memoryview(record).cast("Q")
    registers = _CHAIN + words[_CHAIN - 1]
    return words[registers + _SIZE] if words[registers] else 0


class _Sample(NamedTuple):
    """The fields of a decoded perf sample, except for its stack."""

    metric: str
    weight: float
    pid: int
    tid: int
    time: float
    mapping: str = ""  # of a fault
    address: int = 0
    page_size: int = 0


class Samples:
    """Unwinds perf samples and adds up their weights by stack, one batch of records at a time.

    A truncated stack is held back, because a later sample may reveal its outer callers.
    """

    def __init__(self, context: LogContext) -> None:
        self.tally = Tally(context=context)
        self.file_accesses = FileAccesses()
        self.faults = Faults()
        self.running_at: dict[int, Stack] = {}  # by thread, its last sample of CPU time
        self.depths: list[int] = []  # the bytes of stack that recent samples of CPU time needed
        self.frames = 1  # in the last sample of CPU time
        self.came_late_at = -inf  # when a large frame was last gone before it could be read
        self._cut: list[tuple[Process, Walk, _Sample]] = []
        self._overdue: list[tuple[Process, Walk, _Sample]] = []  # cut in earlier rounds
        self._live: dict[int, LiveStack] = {}
        self._round = defaultdict[tuple[str, Stack, str, int, int, float], float](float)

    def add(self, process: Process, event: Event, record: bytes, weight: float) -> None:
        words = memoryview(record).cast("Q")
        (tid, pid), address, at = divmod(words[1], 1 << 32), words[3], _CHAIN + words[_CHAIN - 1]
        sp, bp = words[at + _SP], words[at + _BP]
        # The word after the stack says how much was copied.
        after_stack = at + _SIZE + 1 + words[at + _SIZE] // 8
        stack = words[at + _SIZE + 1 : at + _SIZE + 1 + words[after_stack] // 8]
        # Samples of CPU time seldom repeat. The chain begins with the instruction pointer.
        start = None
        if event.metric != CPU:
            start = sp, words[at + _LINK], record[8 * _CHAIN : 8 * at + 8]
        walk, used_live = start and process.walks.find(start, bp, stack), False
        if not walk:
            indexes: list[int] = []
            walk, used_live = self._walk(process, words, stack, indexes if start else None)
            if start and not used_live:
                process.walks.add(start, bp, stack, indexes, walk)
        if walk.is_whole and (used_live or not event.metric):
            process.outer.learn(walk)
        if not event.metric:
            return
        if event.metric == CPU:
            self.frames = len(walk.places)
            self.depths.append(walk.last[1] - sp if walk.is_whole else event.stack_bytes)
            sample = _Sample(CPU, weight, pid, tid, words[2] / 1e9)
        else:
            page_size = words[-1] if len(words) > after_stack + 1 else 0
            place = process.mapping_name_at(tid, address, sp), address, page_size
            sample = _Sample(event.metric, weight, pid, tid, words[2] / 1e9, *place)
            if event.metric == MAJOR:
                self.file_accesses.add(process.space.at(address), tid, address, words[2], weight)
        if whole := walk.stack() if walk.is_whole else process.outer.completed(walk):
            self._count(sample, whole)
        else:
            self._cut.append((process, walk, sample))
            if used_live and len(walk.places) < _FEW_FRAMES:
                self.came_late_at = time.monotonic()

    def _walk(
        self, process: Process, words: memoryview, stack: memoryview, indexes: list[int] | None
    ) -> tuple[Walk, bool]:
        """Unwinds a perf sample's stack.

        `words` is the sample record. `stack` is the record's copy of the top of the stack. Frames
        far beyond that copy are read from the running thread's memory. If `indexes` is a list, this
        appends the index of each word that it reads from `stack`.

        Returns a pair: the unwound stack, and whether the running thread's memory was read.
        """
        tid, at = words[1] >> 32, _CHAIN + words[_CHAIN - 1]
        registers = dict(zip(_REGISTERS, words[at + 1 : at + _SIZE], strict=True))
        chain, sp = words[_CHAIN + 2 : at], words[at + _SP]  # without its marker and ip
        used_live = False

        def word(address: int) -> int:
            nonlocal used_live
            index = address - sp >> 3
            if 0 <= index < len(stack):
                if indexes is not None:
                    indexes.append(index)
                return stack[index]
            if address - sp < _FAR:
                return 0
            used_live = True
            return self._live.setdefault(tid, LiveStack(tid)).word(address)

        unwinder = process.unwinder(tid)
        walk = unwinder.walk(registers, word, chain)
        if used_live and not walk.is_whole and len(walk.places) < _FEW_FRAMES:
            # The large frame has returned since the sample, so the live stack is misleading.
            walk = unwinder.walk(registers, stack_copy_reader(sp, stack), chain)
        if words[at] != _WIDE:
            walk = Walk(walk.places[:1], False, [], walk.last)
        return walk, used_live

    def end_round(self) -> None:
        for process, walk, sample in self._cut:
            whole = process.outer.completed(walk)
            if whole or sample.metric != CPU or len(walk.places) >= _FEW_FRAMES:
                self._count(sample, whole or walk.stack())
            else:  # the callers of a large frame show only if it is there when a sample is decoded
                self._overdue.append((process, walk, sample))
        self._cut.clear()
        self._live.clear()
        if len(self._overdue) > _MAX_OVERDUE:
            self._count_overdue()
        self._add_round()
        if len(self.running_at) > _MAX_THREADS:
            self.running_at.clear()

    def take(self) -> Tally:
        """Returns the costs sampled since the last call, summed by stack, and starts a new sum."""
        self._count_overdue()
        self._add_round()
        tally, self.tally = self.tally, Tally(context=self.tally.context)
        return tally

    def _count(self, sample: _Sample, stack: Stack) -> None:
        metric, weight, pid, tid, when, mapping, address, page_size = sample
        if metric == CPU:
            self.running_at[tid] = stack
        else:
            self.faults.touches.append(Touch(pid, tid, stack, address, weight, page_size, when))
        number = (when - self.tally.context.origin) // SLICE
        self._round[metric, stack, mapping, pid, tid, number] += weight

    def _add_round(self) -> None:
        """Adds the sums for the current batch of samples to `self.tally`.

        Updating `self.tally` for each sample would be too slow.
        """
        tally = self.tally
        for (metric, stack, mapping, pid, tid, number), weight in self._round.items():
            moment = Moment(pid, tid, tally.context.origin + (number + 0.5) * SLICE)
            tally.add(metric, stack, weight, moment)
            if mapping:
                tally.add_mapping_faults(metric, mapping, weight, moment)
        self._round.clear()

    def _count_overdue(self) -> None:
        for process, walk, sample in self._overdue:
            self._count(sample, process.outer.completed(walk) or walk.stack())
        self._overdue.clear()
