"""Turns sample records into counts of distinct stacks."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from ctview.live.perf.process import Process
from ctview.live.perf.system_call import CLOCK, MAJOR, SOME_MINOR
from ctview.live.perf.unwind import Stack

_METRICS = {event.stack_bytes: event.metric for event in (CLOCK, MAJOR, SOME_MINOR)}
_CHAIN = 5  # the word at which the call chain starts
_WIDE = 2  # PERF_SAMPLE_REGS_ABI_64


def metric_of(record: bytes) -> str | None:
    """Returns the metric that a sample counts, or None if it has no user registers."""
    words = memoryview(record).cast("Q")
    registers = _CHAIN + words[_CHAIN - 1]
    return _METRICS.get(words[registers + 4]) if words[registers] else None


@dataclass
class Tally:
    """What was sampled since it was last collected, by metric."""

    stacks: dict[str, defaultdict[Stack, float]] = field(default_factory=dict)
    mappings: dict[str, defaultdict[str, float]] = field(default_factory=dict)
    received: int = 0  # records in the rings that can lose some
    lost: int = 0
    overflowed: bool = False
    thinned: bool = False

    def add(self, process: Process, metric: str, record: bytes, weight: float) -> None:
        words = memoryview(record).cast("Q")
        tid, address, registers = words[1] >> 32, words[3], _CHAIN + words[_CHAIN - 1]
        abi, bp, sp, ip = words[registers : registers + 4]
        # The chain starts with a marker and ip. The last word says how much stack was copied.
        chain = words[_CHAIN + 2 : registers]
        copied = words[registers + 5 : registers + 5 + words[-1] // 8]
        stack = process.stack(tid, ip, sp, bp, copied, chain)
        if metric not in self.stacks:
            self.stacks[metric], self.mappings[metric] = defaultdict(float), defaultdict(float)
        self.stacks[metric][stack if abi == _WIDE else stack[:1]] += weight
        if metric != CLOCK.metric:
            self.mappings[metric][process.landing(tid, address, sp)] += weight
