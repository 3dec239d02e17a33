"""One process of a build, and how much is known of what it used."""

from __future__ import annotations

from dataclasses import dataclass, field

from ctview.live.build.commands import Command, Kind
from ctview.live.procfs import NOTHING, Counts, Stat


@dataclass(eq=False)
class Process:
    """One process of a build. Times are in seconds since the watch began."""

    stat: Stat
    start: float
    seen: float  # when its reading was last known to hold; at its end, when it ended
    parent: Process | None = None
    before: Counts = NOTHING  # what it had used when the watch began
    is_late: bool = False  # it is older than the watch
    command: Command | None = None  # until it has called exec
    image: tuple[str, int] | None = None  # what changes with each exec
    identified_at: float = -1.0
    is_logged: bool = False  # the preloaded library has reported its start
    clock: float | None = None  # its CPU time at the last scan
    peak: int = 0
    faults_at_peak: int = 0  # its minor faults when the peak was last read
    children: list[Process] = field(default_factory=list)  # those that it has not reaped
    in_children: Counts = NOTHING  # what its reaped children are known to have used
    children_seen: int = 0
    is_final: bool = False  # it has logged its figures at its exit
    ended: bool = False
    has_outlived_watch: bool = False  # it counts as ended only because the watch has
    inferred: Counts = NOTHING  # what a parent's counters added: its last work, or unseen children
    doubt: Counts = NOTHING  # the most that may still be missing
    exit_code: int | None = None  # negative after a signal; None if the kernel did not tell
    folder: str = ""  # of a build tool, where it was when it first started a child
    handle: int | None = None  # a pidfd

    @property
    def kind(self) -> Kind:
        return self.command.kind if self.command else Kind.OVERHEAD

    @property
    def has_had_children(self) -> bool:
        return self.children_seen > 0 or self.stat.reaped.minor > 0

    @property
    def own(self) -> Counts:
        """What it used since the watch began, as far as that is known."""
        return self.stat.own.minus(self.before).plus(self.inferred)

    @property
    def whole(self) -> Counts:
        """What it and its reaped children were seen to use, as its parent will count it."""
        return self.stat.own.plus(self.stat.reaped.at_least(self.in_children))

    @property
    def is_in_a_job(self) -> bool:
        """Whether it is a compile or a link, or below one, so that its children are that job's."""
        process: Process | None = self
        while process and process.kind not in (Kind.COMPILE, Kind.LINK):
            process = process.parent
        return process is not None
