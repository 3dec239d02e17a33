"""Decides which compilation in a build log printed each time report.

A report is attributed to a compilation only if no other compilation could have printed it.
"""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal

from ctview.parsers.compile_log.jobs import JobEnd, LoggedCompile

# A parallel make may never be idle, and then any earlier compile could still be running.
MAX_CANDIDATES = 32


@dataclass
class Attribution:
    """The position of a time report in a log, and the compilations that may have printed it."""

    line: int
    last_line: int
    stage: Literal["compile", "link", "either"]
    job: LoggedCompile | None = None
    source: str | None = None
    candidates: list[LoggedCompile] = field(default_factory=list)  # the latest, if too many
    more_candidates: bool = False


def attribute_reports(
    events: Iterable[LoggedCompile | JobEnd],
    reports: list[Attribution],
    *,
    is_build: bool,
    has_lto: bool,
) -> None:
    """Works out which compilation in a build log printed each time report.

    Updates `reports` in place. Each report gets a list of candidate compilations. If the match is
    certain, the report also gets the matching compilation.

    `events` are the starts and ends of compilations. `is_build` is false for text such as a forum
    post. `has_lto` is whether the build uses -flto, in which case a link may print a report too.
    """
    has_lto |= any(report.stage == "link" for report in reports)
    running = _RunningJobs()
    previous_end = 0
    for event in sorted([*events, *reports], key=lambda event: event.line):
        if isinstance(event, LoggedCompile):
            running.start(event)
        elif isinstance(event, JobEnd):
            running.end(event)
        elif event.stage == "link":
            continue
        elif running.expected:
            running.attribute(event)
            previous_end = event.last_line
        elif not (has_lto and event.stage == "either"):
            # In a forum post, an extra report after more prose casts no doubt on the one before.
            running.note_unexpected(event, doubt=is_build or event.line - previous_end <= 4)
    running.finish()


class _RunningJobs:
    """Tracks the compilations in a build log that may still print a time report.

    If several compilations are running, the log does not show which one printed a report. So each
    running compilation stays a candidate until all the expected reports have appeared.
    """

    def __init__(self) -> None:
        self.expected = 0  # an upper bound on the reports still to come
        self._jobs: dict[LoggedCompile, None] = {}
        self._capacity = 0  # the reports that those jobs print in all
        self._by_end: dict[tuple[str, str | None], list[LoggedCompile]] = {}
        self._attributed: list[Attribution] = []  # since `expected` was last 0
        self._step: list[LoggedCompile] | None = None  # the jobs of the current ninja step
        # Attribution assumes that the log shows every job. These are withdrawn if it does not.
        self._provisional: list[Attribution] = []
        self._history: deque[LoggedCompile] = deque(maxlen=MAX_CANDIDATES)
        self._recent: list[list[LoggedCompile]] = []
        self._follows_unexpected = False

    def start(self, job: LoggedCompile) -> None:
        if job.alone:
            self._clear()
        if self._step is not None:
            self._step.append(job)
        self._jobs[job] = None
        self._history.append(job)
        self._capacity += len(job.sources)
        self.expected += len(job.sources)
        self._by_end.setdefault(("output", job.output), []).append(job)
        self._by_end.setdefault(("target", job.target), []).append(job)

    def end(self, end: JobEnd) -> None:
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
        self.expected = min(self.expected, self._capacity)
        if not self.expected:
            self._clear()

    def attribute(self, report: Attribution) -> None:
        jobs = report.candidates = list(islice(reversed(self._jobs), MAX_CANDIDATES))[::-1]
        report.more_candidates = len(self._jobs) > len(jobs)
        if len(jobs) == 1:
            report.job = jobs[0]
        if not report.more_candidates and _have_one_source(jobs):
            report.source = jobs[0].sources[0]
        self._attributed.append(report)
        self._provisional.append(report)
        self._recent.append(list(self._history))
        self.expected -= 1
        if self.expected:
            return
        # A driver takes its sources in order, but one with a fatal error prints no report.
        is_one_job = all(earlier.job is jobs[0] for earlier in self._attributed)
        if is_one_job and len(self._attributed) == len(jobs[0].sources):
            for earlier, source in zip(self._attributed, jobs[0].sources, strict=True):
                earlier.source = source
        self._clear()

    def note_unexpected(self, report: Attribution, *, doubt: bool) -> None:
        """Records a time report that no known compilation was expected to print.

        Such a report suggests a compilation that the build log does not show. That hidden
        compilation may have printed earlier reports too. Set `doubt` to allow for this: the earlier
        reports then lose their matches with compilations.
        """
        if doubt:
            report.candidates = list(self._history)
            self._withdraw()
        self._provisional, self._recent = [], []
        self._follows_unexpected = True

    def finish(self) -> None:
        # A report before the first job and a job after the last report: all may be off by one.
        if self._follows_unexpected and self.expected:
            self._withdraw()

    def _withdraw(self) -> None:
        for report, recent in zip(self._provisional, self._recent, strict=True):
            report.job = report.source = None
            report.candidates = recent

    def _forget(self) -> None:
        """Forgets the earlier compilations and time reports in the log.

        ninja prints each step's output in one piece, so earlier steps cannot affect later matches.
        """
        self._provisional, self._recent, self._follows_unexpected = [], [], False
        self._history.clear()

    def _clear(self) -> None:
        self.expected = self._capacity = 0
        self._jobs, self._by_end, self._attributed = {}, {}, []


def _have_one_source(jobs: list[LoggedCompile]) -> bool:
    first = jobs[0]
    if len(jobs) > 1 and first.directory is None:
        return False
    return all(
        job.directory == first.directory and source == first.sources[0]
        for job in jobs
        for source in job.sources
    )
