"""Parses ninja's .ninja_log, which says how long each job of a build took."""

import posixpath
import re
from datetime import UTC, datetime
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
_EPOCH_NANOSECONDS = range(10**18, 5 * 10**18)  # Windows counts from elsewhere, in other steps
_HASH = 12  # digits that are compared, of 16 at most
_SAME_BUILD = 0.5  # seconds by which two jobs may disagree on when their build began
_KINDS = {
    **dict.fromkeys((*OBJECTS, ".gch", ".pch", ".pcm"), "compile"),
    **dict.fromkeys((".so", ".dylib", ".dll", ".exe"), "link"),
    ".a": "tool",
}
_LIBRARY_VERSION = re.compile(r"(?<=\.so)[.0-9]++$")


class NinjaStep(NamedTuple):
    start: int  # milliseconds into its build
    end: int
    output: str
    started: float | None  # seconds since the epoch

    @property
    def origin(self) -> float | None:
        """Returns the time at which its build began."""
        return None if self.started is None else self.started - self.start / 1000


def parse(source: Input) -> Profile:
    builder = ProfileBuilder("ninja-log")
    jobs = _jobs(source, builder)
    if not jobs:
        raise ParseError(source.name, "a ninja log with no finished job in it")
    latest = _latest_build(jobs)
    for number, job in enumerate(jobs):
        row = builder.entry("files", job.output, file=_source_of(job.output))
        facts = {
            OUTPUT: job.output,
            NINJA_LOG: source.name,
            STATUS: "ok",
        }  # failures are not logged
        if kind := _KINDS.get(suffix_of(_LIBRARY_VERSION.sub("", job.output))):
            facts[KIND] = kind
        if job.started is not None:
            started = datetime.fromtimestamp(job.started, UTC)
            facts[STARTED] = started.isoformat(timespec="milliseconds")
        total = {"wall": (job.end - job.start) / 1000}
        unit = builder.unit(builder.add_unit(job.output, total, row=row, facts=facts))
        if number in latest:
            unit.start, unit.end = job.start / 1000, job.end / 1000
    if len(latest) < len(jobs):
        builder.warn(
            f"{source.name}: it mixes several builds; each output has its latest time, "
            f"and {len(latest)} of the {len(jobs)} jobs are from the last build"
        )
    profile = builder.build()
    profile.elapsed = max(jobs[number].end for number in latest) / 1000
    return profile


def _jobs(source: Input, builder: ProfileBuilder) -> list[NinjaStep]:
    """Returns the jobs that last made each output, in the order of the log."""
    version = _VERSIONS[-1]
    last: dict[str, tuple[int, int, str, int]] = {}
    for number, line in source.lines():
        if fields := _LINE.fullmatch(line):
            start, end, output = int(fields[1]), int(fields[2]), fields[4].rstrip()
            # A line that was cut may end in part of a name that only looks like a hash.
            if start <= end and (line.endswith("\n") or len(fields[5]) >= _HASH):
                last.pop(output, None)
                last[output] = start, end, fields[5][:_HASH], int(fields[3])
                continue
        if heading := NINJA_HEADING.match(line):
            version = int(heading[1])
            if version < _VERSIONS[0]:
                raise ParseError(source.name, f"ninja log v{version} is too old; v5 to v7 are read")
            if version not in _VERSIONS:
                builder.warn(f"{source.name}:{number}: ninja log v{version} is read as v7")
        elif "\t" in line.strip() or line.lstrip()[:1].isdigit():  # the rest is prose
            builder.warn(f"{source.name}:{number}: skipped a line that is not a whole job")
    jobs: dict[tuple[int, int, str], NinjaStep] = {}
    for output, (start, end, command, mtime) in last.items():
        # Version 5 has the time of the output, and later ones the time when the job began.
        lead = (end - start) / 1000 if version == 5 else 0
        started = mtime / 1e9 - lead if mtime in _EPOCH_NANOSECONDS else None
        jobs.setdefault((start, end, command), NinjaStep(start, end, output, started))
    return list(jobs.values())


def _latest_build(jobs: list[NinjaStep]) -> set[int]:
    """Picks the jobs of the last build.

    Each build restarts the clock, and recompaction shuffles the lines of all builds.
    """
    first = len(jobs) - 1
    while first and jobs[first - 1].end <= jobs[first].end:
        first -= 1
    run = range(first, len(jobs))  # within a build, lines come in order of ending
    origins = {n: origin for n, job in enumerate(jobs) if (origin := job.origin) is not None}
    if not origins:
        return set(run)
    # A file's time can be too early (a copy, an output left untouched), but hardly too late.
    newest = max(origins.values())
    agreed = {n for n, origin in origins.items() if newest - origin <= _SAME_BUILD}
    began = min(origins[n] for n in agreed)
    # A job that was over before this build began is not of it, unless it lies among its lines.
    if min(agreed) < first:
        return agreed | {n for n in run if _ends_after(jobs[n], began)}
    among = range(min(agreed), len(jobs))
    return {*among, *(n for n in run if _ends_after(jobs[n], began))}


def _ends_after(job: NinjaStep, moment: float) -> bool:
    return job.started is not None and job.started + (job.end - job.start) / 1000 > moment


def _source_of(output: str) -> str | None:
    stem, ending = posixpath.splitext(output)
    parts = split_at_target(stem) if ending in OBJECTS else None
    return posixpath.normpath(posixpath.join(*parts)) if parts else None
