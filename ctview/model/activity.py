"""Defines `Activity`, which holds a watched program's costs for each time interval and thread."""

from __future__ import annotations

from dataclasses import dataclass, field

from ctview.model.costs import Floats, Ints, floats, ints

THREADS, WAITS = "threads", "waits"  # views
BLOCKED, RUNNABLE = "blocked", "runnable"
STALLED = "stalled"  # the two together, without the waits of threads that have no work
RESIDENT, RESIDENT_GROWTH = "resident", "resident_growth"
# The metrics that the kernel counts for each thread.
COUNTED = ("cpu", "minor_faults", "major_faults", BLOCKED, RUNNABLE)


@dataclass
class Slices:
    """A table of costs over time, stored as one array per column.

    Each row is a cost that one thread had in one interval of time. The column `key` says what
    caused the cost. It identifies either a call stack or a row of one of the profile's tables.
    """

    start: Floats = field(default_factory=floats)  # seconds, on the clock of the timelines
    end: Floats = field(default_factory=floats)
    pid: Ints = field(default_factory=ints)
    tid: Ints = field(default_factory=ints)
    key: Ints = field(default_factory=ints)
    value: Floats = field(default_factory=floats)

    def __len__(self) -> int:
        return len(self.value)

    def columns(self) -> tuple[Floats, Floats, Ints, Ints, Ints, Floats]:
        return self.start, self.end, self.pid, self.tid, self.key, self.value

    def copied(self) -> Slices:
        start, end, pid, tid, key, value = self.columns()
        return Slices(start[:], end[:], pid[:], tid[:], key[:], value[:])


@dataclass
class Thread:
    """A thread of a program that ctview records or watches.

    A `tid` of 0 stands for all threads of the process that are not listed individually. If `pid` is
    0 too, the object stands for all processes that are not listed individually.
    """

    pid: int
    tid: int
    name: str
    process: str  # the name of its process
    start: float
    end: float
    row: int | None = None  # its entry in the view `threads`


@dataclass
class Activity:
    """The costs of a recorded or watched program, broken down by time interval and thread.

    `counters` has exact counts. `stacks` has the samples that come with a call stack, and `rows`
    has the other samples. Each of the three maps a metric to a list of chunks (`Slices`).
    Successive snapshots of a running program share the older chunks instead of copying them.
    """

    end: float = 0.0
    threads: list[Thread] = field(default_factory=list)
    counters: dict[str, list[Slices]] = field(default_factory=dict)  # exact; they have no key
    # Samples. `resident` has the changes between readings, and the other metrics have costs.
    stacks: dict[str, list[Slices]] = field(default_factory=dict)
    nodes: Ints = field(default_factory=ints)  # by key in `stacks`, a node of the profile's stacks
    rows: dict[str, list[Slices]] = field(default_factory=dict)  # samples that have no stack
    entries: Ints = field(default_factory=ints)  # by key in `rows`, an entry of the profile
    origin: float = 0.0  # the time of second 0 on the system's monotonic clock


@dataclass(frozen=True)
class Focus:
    """A time range, threads and processes to restrict a profile to.

    The default selects everything.
    """

    start: float | None = None  # a negative one counts back from the end
    end: float | None = None
    threads: tuple[str, ...] = ()  # names or decimal ids
    processes: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return self != Focus()
