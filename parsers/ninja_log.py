"""Parses ninja's .ninja_log, which says how long each job of a build took."""

import posixpath
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from math import inf
from typing import NamedTuple

from ctview.model.builder import ProfileBuilder
from ctview.model.errors import ParseError
from ctview.model.facts import KIND, NINJA_LOG, OUTPUT, STARTED, STATUS
from ctview.model.profile import Profile
from ctview.parsers.cmake_names import split_at_target
from ctview.parsers.detectors import NINJA_HEADING
from ctview.parsers.input import Input
from ctview.toolchain.languages import OBJECTS, suffix_of

_VERSIONS = range(5, 8)
_LINE = re.compile(
    r"\s*+([0-9]{1,12})\s++([0-9]{1,12})\s++(-?[0-9]{1,20})\s++(\S.*)[ \t]([0-9a-f]{1,16})\s*+"
)
_UNIX_TIMES = range(10**18, 5 * 10**18)  # nanoseconds
_WINDOWS_TIMES = range(10**15, 4 * 10**16)  # steps of 100 nanoseconds
_WINDOWS_EPOCH = 978_296_800  # where ninja's count starts there, in seconds since 1970
_MANIFEST = "build.ninja"
_HASH = 12  # digits that are compared, of 16 at most
_CLOCK_ERROR = 0.25  # seconds by which a job's file time may be off, either way
_KINDS = {
    **dict.fromkeys((*OBJECTS, ".gch", ".pch", ".pcm"), "compile"),
    **dict.fromkeys((".so", ".dylib", ".dll", ".exe"), "link"),
    ".a": "tool",
}
_LIBRARY_VERSION = re.compile(r"(?<=\.so)[.0-9]++$")


Interval = tuple[float, float]


class NinjaStep(NamedTuple):
    start: float  # seconds into its build
    end: float
    output: str
    file_time: float | None  # seconds since the epoch
    version: int  # of the log
    is_manifest: bool  # it made build.ninja, after which ninja restarts its clock
    # this or an earlier line repeats an output, so the log was not recompacted since
    is_appended: bool

    @property
    def kind(self) -> str | None:
        return _KINDS.get(suffix_of(_LIBRARY_VERSION.sub("", self.output)))

    @property
    def started(self) -> float | None:
        """The Unix time at which the build step started, or None if the log has no file time for
        it.

        The estimate uses only this step's line of the ninja log.
        """
        if self.file_time is None or self.version > 5:
            return self.file_time
        return self.file_time - (self.end - self.start)

    def build_start_ranges(self) -> list[Interval]:
        """Returns the ranges of Unix time in which the whole build may have started.

        The ranges are derived from this step's mtime field in the ninja log. In log version 5, that
        field is the output's modification time. In later versions it is usually the step's start
        time. Even there, it is the output's modification time for `restat` and `generator` rules,
        and after `ninja -t restat`.
        """
        if self.file_time is None:
            return []
        earliest, latest = self.file_time - self.end, self.file_time - self.start
        if self.version == 5:
            bounds = [(earliest, earliest)]
        elif self.kind == "compile":  # a compiler writes its output last
            bounds = [(earliest, earliest), (latest, latest)]
        else:
            bounds = [(earliest, latest)]
        return [(low - _CLOCK_ERROR, high + _CLOCK_ERROR) for low, high in bounds]


def parse(source: Input) -> Profile:
    builder = ProfileBuilder("ninja-log")
    jobs = _jobs(source, builder)
    if not jobs:
        raise ParseError(source.name, "the ninja log has no finished job")
    latest, began = _latest_build(jobs)
    for job in jobs:
        row = builder.entry("files", job.output, file=_source_of(job.output))
        # ninja does not log failed jobs.
        facts = {OUTPUT: job.output, NINJA_LOG: source.name, STATUS: "ok"}
        if kind := job.kind:
            facts[KIND] = kind
        if (started := job.started) is not None:
            if began is not None and job in latest and started > began + job.start + _CLOCK_ERROR:
                started = began + job.start  # the log has its output's time
            facts[STARTED] = datetime.fromtimestamp(started, UTC).isoformat(timespec="milliseconds")
        total = {"wall": round(job.end - job.start, 3)}
        unit = builder.unit(builder.add_unit(job.output, total, row=row, facts=facts))
        if job in latest:
            unit.start, unit.end = job.start, job.end
    if len(latest) < len(jobs):
        builder.warn(
            f"{source.name}: the log mixes several builds; each output file is shown with the "
            f"duration of its latest job, and {len(latest)} of the {len(jobs)} jobs are from the "
            "last build"
        )
    profile = builder.build()
    profile.elapsed = max(job.end for job in latest)
    return profile


def _jobs(source: Input, builder: ProfileBuilder) -> list[NinjaStep]:
    """Returns the latest job for each output file of a ninja log, in the order of the log."""
    version, is_appended = _VERSIONS[-1], False
    last: dict[str, tuple[tuple[int, int, str], int, bool]] = {}
    for number, line in source.lines():
        if fields := _LINE.fullmatch(line):
            start, end, output = int(fields[1]), int(fields[2]), fields[4].rstrip()
            # A line that was cut may end in part of a name that only looks like a hash.
            if start <= end and (line.endswith("\n") or len(fields[5]) >= _HASH):
                is_appended |= last.pop(output, None) is not None
                last[output] = (start, end, fields[5][:_HASH]), int(fields[3]), is_appended
                continue
        if heading := NINJA_HEADING.match(line):
            version = int(heading[1])
            if version < _VERSIONS[0]:
                raise ParseError(
                    source.name, f"ninja log v{version} is too old; ctview reads v5 to v7"
                )
            if version not in _VERSIONS:
                builder.warn(
                    f"{source.name}:{number}: ninja log v{version} is read as v7, the newest "
                    "version that ctview knows"
                )
        elif "\t" in line.strip() or line.lstrip()[:1].isdigit():  # the rest is prose
            builder.warn(f"{source.name}:{number}: skipped a line that is not a complete log entry")
    jobs: dict[tuple[int, int, str], NinjaStep] = {}
    manifest_job = last[_MANIFEST][0] if _MANIFEST in last else None
    for output, (job, mtime, is_appended) in last.items():
        if job not in jobs:
            jobs[job] = NinjaStep(
                start=job[0] / 1000,
                end=job[1] / 1000,
                output=output,
                file_time=_since_epoch(mtime),
                version=version,
                is_manifest=job == manifest_job,
                is_appended=is_appended,
            )
    return list(jobs.values())


def _since_epoch(mtime: int) -> float | None:
    """Returns a logged file time in seconds since 1970, or None if it is in no known unit."""
    if mtime in _UNIX_TIMES:
        return mtime / 1e9
    if mtime in _WINDOWS_TIMES:
        return mtime / 1e7 + _WINDOWS_EPOCH
    return None


def _latest_build(jobs: list[NinjaStep]) -> tuple[set[NinjaStep], float | None]:
    """Returns (the jobs of the last build in a ninja log, that build's start as a Unix time).

    The start is an upper bound, or None if unknown. The last build's jobs must be inferred, because
    the log does not mark where a build begins. Job times restart at zero in each build. Also, ninja
    mixes the lines of all builds when it recompacts the log.
    """
    generated = max((job.file_time or 0 for job in jobs if job.is_manifest), default=0)
    jobs = [job for job in jobs if not job.is_manifest] or jobs
    first = len(jobs) - 1
    while first and jobs[first - 1].end <= jobs[first].end:
        first -= 1
    in_order = jobs[first:]  # within a build, lines come in order of ending
    candidates = in_order if jobs[-1].is_appended else jobs
    since_generated = [job for job in candidates if _ends_after(job, generated)]
    agreed = _jobs_of_newest_build(since_generated or candidates)
    if not agreed:
        return set(in_order), None
    began = min(job.started - job.start for job in agreed if job.started is not None)
    # A file's time can be too early, as for a copied file. A job that ended before this build began
    # is not part of it, unless its line is among this build's lines.
    latest = agreed | {job for job in in_order if _ends_after(job, began)}
    first_agreed = next(number for number, job in enumerate(jobs) if job in agreed)
    if first_agreed >= first:
        latest.update(jobs[first_agreed:])
    return latest, began


def _jobs_of_newest_build(jobs: list[NinjaStep]) -> set[NinjaStep]:
    """Returns the jobs of the newest build in a ninja log, judging by the logged file times.

    Each job has an absolute file time, and a time relative to the start of its build. Together,
    these imply when the job's build started. The job with the newest file time serves as the
    reference. Another job is included if it implies the same build start.
    """
    agreed, possible = set(), [(-inf, inf)]
    for job in sorted(jobs, key=lambda job: job.file_time or 0, reverse=True):
        common = {
            (max(low, other_low), min(high, other_high))
            for low, high in possible
            for other_low, other_high in job.build_start_ranges()
        }
        if narrowed := _joined(common):
            agreed.add(job)
            possible = narrowed
    return agreed


def _joined(intervals: Iterable[Interval]) -> list[Interval]:
    """Returns the intervals in order, with empty ones dropped and overlapping ones merged."""
    joined: list[Interval] = []
    for low, high in sorted(intervals):
        if low > high:
            continue
        if joined and low <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(high, joined[-1][1])
        else:
            joined.append((low, high))
    return joined


def _ends_after(job: NinjaStep, moment: float) -> bool:
    """Returns whether the job's logged file time is later than the Unix time `moment`."""
    return job.file_time is not None and job.file_time > moment


def _source_of(output: str) -> str | None:
    stem, ending = posixpath.splitext(output)
    parts = split_at_target(stem) if ending in OBJECTS else None
    return posixpath.normpath(posixpath.join(*parts)) if parts else None
