"""Holds counts of distinct stacks, as every sampler gives them."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from ctview.live.perf.unwind import Stack

MINOR, MAJOR, CPU, WAITING = "minor_faults", "major_faults", "cpu", "waiting"
# Not metrics: seconds, found by pauses, that show where the kernel's time belongs.
IN_CALLS, IN_FAULTS = "in system calls", "in faults"


@dataclass
class Tally:
    """What was sampled since it was last collected, by metric."""

    stacks: dict[str, defaultdict[Stack, float]] = field(default_factory=dict)
    mappings: dict[str, defaultdict[str, float]] = field(default_factory=dict)
    kernel_without_stack: float = 0  # seconds that pauses could not divide fairly
    received: int = 0  # records in the rings that can lose some
    lost: int = 0
    overflowed: bool = False
    thinned: bool = False

    def add(self, metric: str, stack: Stack, weight: float) -> None:
        if metric not in self.stacks:
            self.stacks[metric] = defaultdict(float)
        self.stacks[metric][stack] += weight

    def land(self, metric: str, mapping: str, weight: float) -> None:
        """Counts faults in a mapping."""
        if metric not in self.mappings:
            self.mappings[metric] = defaultdict(float)
        self.mappings[metric][mapping] += weight
