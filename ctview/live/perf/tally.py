"""Defines `Tally`, in which the samplers sum costs by stack and by time for the profile."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from ctview.live.perf.unwind import Stack
from ctview.model.slice_log import SLICE, LogContext, SliceLogs
from ctview.model.wait_causes import Cause

MINOR, MAJOR, CPU, WAITING = "minor_faults", "major_faults", "cpu", "waiting"
# These are not metrics. They label kernel seconds that were sampled by pausing threads.
IN_CALLS, IN_FAULTS = "in system calls", "in faults"


class Wait(NamedTuple):
    """The stack at which a thread waited, and the cause of the wait."""

    stack: Stack  # empty if it is unknown
    cause: Cause
    # Only for a futex: the cause to use if the function names on the stack show it to be a lock.
    if_lock: Cause | None = None


Key = Stack | Wait | str  # a string names a mapping, or a row that has no stack


class Moment(NamedTuple):
    """The process, thread and monotonic time of a sample."""

    pid: int
    tid: int
    time: float


class Touch(NamedTuple):
    """A sampled page fault, with the details needed to estimate resident memory."""

    pid: int
    tid: int
    stack: Stack
    address: int
    weight: float  # the faults that it stands for
    page_size: int  # 0 if unknown
    time: float


@dataclass
class Faults:
    """The page faults that user code has caused since the last measurement of resident memory."""

    touches: list[Touch] = field(default_factory=list)
    counts: Counter[int] = field(default_factory=Counter)  # by pid, before any thinning

    def take(self) -> Faults:
        """Returns the page faults collected so far, and resets this collection."""
        taken = Faults(self.touches, self.counts)
        self.touches, self.counts = [], Counter()
        return taken


@dataclass
class Tally:
    """The sampled costs, by metric and stack, that have not yet been written to the profile."""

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
        """Adds a sample's weight to a stack's cost in `metric`.

        `moment` says when and in which thread the cost arose. If it is omitted, the caller must
        record that separately with `note_time`.
        """
        if metric not in self.stacks:
            self.stacks[metric] = defaultdict(float)
        self.stacks[metric][stack] += weight
        if moment:
            self.note_time(metric, stack, weight, moment)

    def note_time(self, metric: str, stack: Stack, weight: float, moment: Moment) -> None:
        """Records when and in which thread a stack was sampled, without adding to the stack's cost.

        `weight` only determines how that cost is distributed over time.
        """
        self._log(self.stack_log, metric, stack, weight, moment)

    def add_mapping_faults(self, metric: str, mapping: str, weight: float, moment: Moment) -> None:
        """Adds `weight` page faults to the memory mapping with the given name."""
        if metric not in self.mappings:
            self.mappings[metric] = defaultdict(float)
        self.mappings[metric][mapping] += weight
        self._log(self.mapping_log, metric, mapping, weight, moment)

    def add_span(
        self, metric: str, key: Key, pid: int, tid: int, start: float, end: float, value: float
    ) -> None:
        """Adds the cost `value`, which a thread incurred from `start` to `end`.

        Times are in seconds since profiling began. The cost is attributed to `key`: a call stack, a
        `Wait` (a stack and the cause of waiting), or the name of a profile row that has no stack.
        """
        if metric not in self.spans:
            self.spans[metric] = defaultdict(float)
        self.spans[metric][key] += value
        number = self.keys.setdefault(key, len(self.keys))
        self.stack_log[metric].add(start, end, pid, tid, number, value)

    def _log(self, logs: SliceLogs, metric: str, key: Key, weight: float, moment: Moment) -> None:
        start = max(moment.time - self.context.origin, 0) // SLICE * SLICE
        number = self.keys.setdefault(key, len(self.keys))
        logs[metric].add(start, start + SLICE, moment.pid, moment.tid, number, weight)
