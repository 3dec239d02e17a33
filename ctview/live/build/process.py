"""What ctview knows of one process of a build: its command, resource use and error bounds."""

from __future__ import annotations

from dataclasses import dataclass, field

from ctview.live.build.commands import Command, Kind
from ctview.live.procfs import NOTHING, Counts, Stat


@dataclass(eq=False)
class Process:
    """One process of a build. Times are in seconds since the recording began."""

    stat: Stat
    start: float
    seen: float  # when `stat` was last known to be current; after the exit, the end time
    parent: Process | None = None
    before: Counts = NOTHING  # its usage before the recording began
    is_late: bool = False  # it was already running when the recording began
    command: Command | None = None  # None until it has called exec
    image: tuple[str, int] | None = None  # its name and stack address, which change with each exec
    identified_at: float = -1.0
    is_logged: bool = False  # the LD_PRELOAD library has reported its start
    clock: float | None = None  # its CPU time at the last scan
    peak: int = 0
    faults_at_peak: int = 0  # its minor faults when the peak was last read
    children: list[Process] = field(default_factory=list)  # those that it has not reaped
    child_usage: Counts = NOTHING  # the known usage of its reaped children
    children_seen: int = 0
    has_final_usage: bool = False  # the LD_PRELOAD library has reported its final usage
    ended: bool = False
    has_outlived_watch: bool = False  # it was still running when the recording ended
    inferred: Counts = NOTHING  # its last work or unseen children, from its parent's counters
    max_missing: Counts = NOTHING  # an upper bound on the usage that is still unaccounted for
    exit_code: int | None = None  # negative after a signal; None if unknown
    folder: str = ""  # a build tool's working directory when it started its first child
    handle: int | None = None  # a pidfd

    @property
    def kind(self) -> Kind:
        return self.command.kind if self.command else Kind.OVERHEAD

    @property
    def has_had_children(self) -> bool:
        return self.children_seen > 0 or self.stat.reaped.minor > 0

    @property
    def own(self) -> Counts:
        """The process's CPU time and page faults since profiling began.

        This includes usage that ctview could not read directly. That part is inferred from the
        totals that the kernel keeps for a parent's reaped children.
        """
        return self.stat.own.minus(self.before).plus(self.inferred)

    @property
    def whole(self) -> Counts:
        """The CPU time and page faults of the process and its reaped children together.

        The kernel adds this amount to the parent's counters when the process is reaped.
        """
        return self.stat.own.plus(self.stat.reaped.at_least(self.child_usage))

    @property
    def is_in_a_job(self) -> bool:
        """Whether the process is a compile or a link, or a descendant of one."""
        process: Process | None = self
        while process and process.kind not in (Kind.COMPILE, Kind.LINK):
            process = process.parent
        return process is not None
