"""Decodes the kernel's samples, and counts them by stack."""

from __future__ import annotations

import time
from math import inf

from ctview.live.perf.eh_frame import SP
from ctview.live.perf.memory import LiveStack
from ctview.live.perf.process import Process
from ctview.live.perf.system_call import REGISTERS, Event
from ctview.live.perf.tally import CPU, Tally
from ctview.live.perf.unwind import Walk, copied

_CHAIN = 5  # the word at which the call chain starts
_WIDE = 2  # PERF_SAMPLE_REGS_ABI_64
_SIZE = 1 + len(REGISTERS)  # words from the end of the chain to the size of the stack's copy
_FAR = 16 << 10  # bytes; frames this far out seldom return before their sample is decoded
_MOST_OVERDUE = 2000
_FEW_FRAMES = 200  # more are a recursion, which is slow to walk twice


def copy_size(record: bytes) -> int:
    """Returns the room that a sample has for the stack, or 0 if it has no user registers."""
    words = memoryview(record).cast("Q")
    registers = _CHAIN + words[_CHAIN - 1]
    return words[registers + _SIZE] if words[registers] else 0


class Samples:
    """Counts samples in rounds. A cut stack may be completed by a later one."""

    def __init__(self) -> None:
        self.tally = Tally()
        self.depths: list[int] = []  # the bytes of stack that recent samples of CPU time needed
        self.frames = 1  # in the last sample of CPU time
        self.came_late_at = -inf  # when a large frame was last gone before it could be read
        self._cut: list[tuple[Process, str, Walk, float]] = []
        self._overdue: list[tuple[Process, str, Walk, float]] = []  # cut in earlier rounds
        self._live: dict[int, LiveStack] = {}

    def add(self, process: Process, event: Event, record: bytes, weight: float) -> None:
        words = memoryview(record).cast("Q")
        tid, address, at = words[1] >> 32, words[3], _CHAIN + words[_CHAIN - 1]
        registers = dict(zip(REGISTERS, words[at + 1 : at + _SIZE], strict=True))
        # The chain starts with a marker and ip. The last word says how much stack was copied.
        chain, sp = words[_CHAIN + 2 : at], registers[SP]
        stack = words[at + _SIZE + 1 : at + _SIZE + 1 + words[-1] // 8]
        used_live = False

        def beyond(address: int) -> int:
            nonlocal used_live
            if address - sp < _FAR:
                return 0
            used_live = True
            return self._live.setdefault(tid, LiveStack(tid)).word(address)

        unwinder = process.unwinder(tid)
        walk = unwinder.walk(registers, copied(sp, stack, beyond), chain)
        if used_live and not walk.is_whole and len(walk.places) < _FEW_FRAMES:
            # A large frame has returned after all, and what lies there now leads astray.
            walk = unwinder.walk(registers, copied(sp, stack), chain)
        if words[at] != _WIDE:
            walk = Walk(walk.places[:1], False, [], walk.last)
        if walk.is_whole and (used_live or not event.metric):
            process.outer.learn(walk)
        if not event.metric:
            return
        if event.metric == CPU:
            self.frames = len(walk.places)
            self.depths.append(walk.last[1] - sp if walk.is_whole else event.stack_bytes)
        else:
            self.tally.land(event.metric, process.landing(tid, address, sp), weight)
        if whole := walk.stack() if walk.is_whole else process.outer.completed(walk):
            self.tally.add(event.metric, whole, weight)
        else:
            self._cut.append((process, event.metric, walk, weight))
            if used_live and len(walk.places) < _FEW_FRAMES:
                self.came_late_at = time.monotonic()

    def end_round(self) -> None:
        for process, metric, walk, weight in self._cut:
            whole = process.outer.completed(walk)
            if whole or metric != CPU or len(walk.places) >= _FEW_FRAMES:
                self.tally.add(metric, whole or walk.stack(), weight)
            else:  # the callers of a large frame show only if it is there when a sample is decoded
                self._overdue.append((process, metric, walk, weight))
        self._cut.clear()
        self._live.clear()
        if len(self._overdue) > _MOST_OVERDUE:
            self._count_overdue()

    def take(self) -> Tally:
        """Returns all that has been counted, and begins anew."""
        self._count_overdue()
        tally, self.tally = self.tally, Tally()
        return tally

    def _count_overdue(self) -> None:
        for process, metric, walk, weight in self._overdue:
            self.tally.add(metric, process.outer.completed(walk) or walk.stack(), weight)
        self._overdue.clear()
