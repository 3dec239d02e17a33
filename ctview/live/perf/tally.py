"""Holds counts of distinct stacks, as every sampler gives them, and when each was seen."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from ctview.live.perf.unwind import Stack
from ctview.model.slice_log import SLICE, LogContext, SliceLogs
from ctview.model.wait_causes import Cause

MINOR, MAJOR, CPU, WAITING = "minor_faults", "major_faults", "cpu", "waiting"
# Not metrics: seconds, found by pauses, that show where the kernel's time belongs.
IN_CALLS, IN_FAULTS = "in system calls", "in faults"


class Wait(NamedTuple):
    """A place where a thread waited, and why."""

    stack: Stack  # empty if it is unknown
    cause: Cause
    # Set for a futex, whose kind shows only in the names on its stack: its cause if that is a lock.
    if_lock: Cause | None = None


Key = Stack | Wait | str  # a string names a mapping, or a row that has no stack


class Moment(NamedTuple):
    """The thread of a sample, and its time on the monotonic clock."""

    pid: int
    tid: int
    time: float


class Touch(NamedTuple):
    """A sampled fault, as the estimate of resident memory needs it."""

    pid: int
    tid: int
    stack: Stack
    address: int
    weight: float  # the faults that it stands for
    page_size: int  # 0 if unknown
    time: float


@dataclass
class Faults:
    """The faults in user code since resident memory was last read."""

    touches: list[Touch] = field(default_factory=list)
    counts: Counter[int] = field(default_factory=Counter)  # by pid, before any thinning

    def take(self) -> Faults:
        """Returns them, and begins anew."""
        taken = Faults(self.touches, self.counts)
        self.touches, self.counts = [], Counter()
        return taken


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
    context: LogContext = field(default_factory=LogContext)
    spans: dict[str, defaultdict[Key, float]] = field(default_factory=dict)  # they need no scaling
    keys: dict[Key, int] = field(default_factory=dict)  # their numbers in the two logs
    stack_log: SliceLogs = field(init=False)
    mapping_log: SliceLogs = field(init=False)

    def __post_init__(self) -> None:
        self.stack_log = SliceLogs(self.context, has_stacks=True)
        self.mapping_log = SliceLogs(self.context)

    def add(self, metric: str, stack: Stack, weight: float, moment: Moment | None = None) -> None:
        """Counts a sample. One without a `moment` must be given to `note_time` as well."""
        if metric not in self.stacks:
            self.stacks[metric] = defaultdict(float)
        self.stacks[metric][stack] += weight
        if moment:
            self._log(self.stack_log, metric, stack, weight, moment)

    def note_time(self, metric: str, stack: Stack, weight: float, moment: Moment) -> None:
        """Notes when a stack was sampled. The weight only divides that stack's cost over time."""
        self._log(self.stack_log, metric, stack, weight, moment)

    def land(self, metric: str, mapping: str, weight: float, moment: Moment) -> None:
        """Counts faults in a mapping."""
        if metric not in self.mappings:
            self.mappings[metric] = defaultdict(float)
        self.mappings[metric][mapping] += weight
        self._log(self.mapping_log, metric, mapping, weight, moment)

    def add_span(
        self, metric: str, key: Key, pid: int, tid: int, start: float, end: float, value: float
    ) -> None:
        """Counts a cost that arose between two times of the watch."""
        if metric not in self.spans:
            self.spans[metric] = defaultdict(float)
        self.spans[metric][key] += value
        number = self.keys.setdefault(key, len(self.keys))
        self.stack_log[metric].add(start, end, pid, tid, number, value)

    def _log(self, logs: SliceLogs, metric: str, key: Key, weight: float, moment: Moment) -> None:
        start = max(moment.time - self.context.origin, 0) // SLICE * SLICE
        number = self.keys.setdefault(key, len(self.keys))
        logs[metric].add(start, start + SLICE, moment.pid, moment.tid, number, weight)
