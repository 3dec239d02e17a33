"""Decides which compile printed each report, and names one only if no other is possible."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal

from ctview.parsers.compile_log.jobs import End, LoggedCompile

# A parallel make may never be idle, and then any earlier compile could still be running.
MAX_CANDIDATES = 32


@dataclass
class Claim:
    """A report whose compile is yet to be identified."""

    line: int
    last_line: int
    stage: Literal["compile", "link", "either"]
    job: LoggedCompile | None = None
    source: str | None = None
    candidates: list[LoggedCompile] = field(
        default_factory=list
    )  # the latest, if there are too many
    more_candidates: bool = False


def assign(
    events: Iterable[LoggedCompile | End], claims: list[Claim], *, is_build: bool, has_lto: bool
) -> None:
    """Sets on each claim the compile that printed it, or those that may have."""
    has_lto |= any(claim.stage == "link" for claim in claims)
    running = _Running()
    previous_end = 0
    for event in sorted([*events, *claims], key=lambda event: event.line):
        if isinstance(event, LoggedCompile):
            running.start(event)
        elif isinstance(event, End):
            running.end(event)
        elif event.stage == "link":
            continue
        elif running.owed:
            running.give(event)
            previous_end = event.last_line
        elif not (has_lto and event.stage == "either"):
            # In a post, a report that follows after more prose casts no doubt on the one before.
            running.note_stray(event, doubt=is_build or event.line - previous_end <= 4)
    running.finish()


class _Running:
    """The jobs that may yet print a report.

    When one of several has printed, nobody knows which, so all stay until none is owed.
    """

    def __init__(self) -> None:
        self.owed = 0  # never less than the reports still to come
        self._jobs: dict[LoggedCompile, None] = {}
        self._capacity = 0  # the reports that those jobs print in all
        self._by_end: dict[tuple[str, str | None], list[LoggedCompile]] = {}
        self._given: list[Claim] = []  # since none was owed
        self._step: list[LoggedCompile] | None = None  # the jobs of the current ninja step
        # Names rest on the log showing every job. These are withdrawn if it turns out not to.
        self._provisional: list[Claim] = []
        self._history: deque[LoggedCompile] = deque(maxlen=MAX_CANDIDATES)
        self._recent: list[list[LoggedCompile]] = []
        self._follows_stray = False

    def start(self, job: LoggedCompile) -> None:
        if job.alone:
            self._clear()
        if self._step is not None:
            self._step.append(job)
        self._jobs[job] = None
        self._history.append(job)
        self._capacity += len(job.sources)
        self.owed += len(job.sources)
        self._by_end.setdefault(("output", job.output), []).append(job)
        self._by_end.setdefault(("target", job.target), []).append(job)

    def end(self, end: End) -> None:
        if end.target:
            ended = self._by_end.pop(("target", end.target), [])
        elif end.output:
            ended = [
                job for job in self._by_end.get(("output", end.output), []) if job in self._jobs
            ]
            ended = ended if len(ended) == 1 else []  # two folders may each have a `util.o`
        else:
            ended, self._step = self._step or [], []
            self._forget()
        for job in ended:
            if job in self._jobs:
                del self._jobs[job]
                self._capacity -= len(job.sources)
        self.owed = min(self.owed, self._capacity)
        if not self.owed:
            self._clear()

    def give(self, claim: Claim) -> None:
        jobs = claim.candidates = list(islice(reversed(self._jobs), MAX_CANDIDATES))[::-1]
        claim.more_candidates = len(self._jobs) > len(jobs)
        if len(jobs) == 1:
            claim.job = jobs[0]
        if not claim.more_candidates and _have_one_source(jobs):
            claim.source = jobs[0].sources[0]
        self._given.append(claim)
        self._provisional.append(claim)
        self._recent.append(list(self._history))
        self.owed -= 1
        if self.owed:
            return
        # A driver takes its sources in order, but one with a fatal error prints no report.
        if len(self._given) == len(jobs[0].sources) and all(c.job is jobs[0] for c in self._given):
            for given, source in zip(self._given, jobs[0].sources, strict=True):
                given.source = source
        self._clear()

    def note_stray(self, claim: Claim, *, doubt: bool) -> None:
        """Notes a report that no known job owes. Its job may have printed an earlier one."""
        if doubt:
            claim.candidates = list(self._history)
            self._withdraw()
        self._provisional, self._recent = [], []
        self._follows_stray = True

    def finish(self) -> None:
        # A report before the first job and a job after the last report: all may be off by one.
        if self._follows_stray and self.owed:
            self._withdraw()

    def _withdraw(self) -> None:
        for claim, recent in zip(self._provisional, self._recent, strict=True):
            claim.job = claim.source = None
            claim.candidates = recent

    def _forget(self) -> None:
        """Drops what is known, as one ninja step's output says nothing about the others."""
        self._provisional, self._recent, self._follows_stray = [], [], False
        self._history.clear()

    def _clear(self) -> None:
        self.owed = self._capacity = 0
        self._jobs, self._by_end, self._given = {}, {}, []


def _have_one_source(jobs: list[LoggedCompile]) -> bool:
    first = jobs[0]
    if len(jobs) > 1 and first.directory is None:
        return False
    return all(
        job.directory == first.directory and source == first.sources[0]
        for job in jobs
        for source in job.sources
    )
