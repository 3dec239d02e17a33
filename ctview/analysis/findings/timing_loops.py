"""Finds a benchmark loop that the compiler optimized away."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from ctview.analysis.findings.finding import Finding
from ctview.model.errors import CtviewError
from ctview.model.profile import Profile
from ctview.source.lookup.finder import Found, SourceFinder
from ctview.source.system_paths import is_system_path
from ctview.source.text import read_text

_READS_CLOCK = re.compile(
    r"(?:clock(?:_gettime)?|gettimeofday|timespec_get|getrusage|wtime|cpu_time|rdtscp?|::now"
    r"|performancecounter) *\("
)
_INSTANT = 0.1  # seconds; a run this short may have been timed from outside
# Debug information is slow to read and delays start-up. A benchmark is a small program.
_MOST_FILES, _MOST_EXAMINED, _LARGEST_PROGRAM = 20, 3, 8 << 20


def timing_findings(profile: Profile, finder: SourceFinder) -> Iterator[Finding]:
    """Yields a finding for the first benchmark loop that the compiler optimized away.

    A source file is assumed to be a benchmark if its code reads a clock. If the run took almost no
    time, all of the project's source files are treated as benchmarks.
    """
    programs = [finder.binary] if finder.binary else [program.path for program in profile.programs]
    if not any(map(_is_small, programs)):
        return
    is_instant = profile.total.get("cpu", _INSTANT) < _INSTANT
    timing = (path for path in _own_files(profile, finder) if is_instant or _reads_clock(path))
    for path in islice(timing, _MOST_EXAMINED):
        from ctview.analysis.annotate.machine_code import machine_code  # pyelftools

        code = machine_code(path, finder, profile)
        if code.findings and not code.warnings:
            first = code.findings[0]
            others = ", ".join(f"{path.name}:{line}" for line in code.lost_loops[1:])
            more = f" Other loops that were optimized away: {others}." if others else ""
            yield replace(first, evidence=first.evidence + more)
            return


def _is_small(program: Path | str) -> bool:
    with suppress(OSError, ValueError):
        return not is_system_path(str(program)) and os.stat(program).st_size <= _LARGEST_PROGRAM
    return False


def _own_files(profile: Profile, finder: SourceFinder) -> list[Path]:
    """Returns the project's own source files that appear in a profile.

    If the user passed --binary, the file that defines `main` is looked up and listed first.
    """
    named = filter(None, dict.fromkeys(profile.entries.file))
    own = islice((file for file in named if not is_system_path(file)), _MOST_FILES)
    places = [*([finder.function("main")] if finder.binary else []), *map(finder.file, own)]
    return list(dict.fromkeys(place.path for place in places if isinstance(place, Found)))


def _reads_clock(path: Path) -> bool:
    with suppress(CtviewError):
        return bool(_READS_CLOCK.search(read_text(path).lower()))
    return False
