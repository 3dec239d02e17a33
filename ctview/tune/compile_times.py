"""Times each compile of a scratch build. Those that two builds share measure the drift."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path

_LAUNCHER = """"$@"
status=$?
{ times; printf '%s\\n' "$*"; } >> "${0%/*}/times/$$"
exit $status
"""
# The second line of `times` has the user and system time of the shell's children.
_RECORD = re.compile(rb"^(\d+)m([\d.]+)s (\d+)m([\d.]+)s\n(?!\d+m)(.*)$", re.MULTILINE)
_OUTPUT = re.compile(rb" -o (.+?) -c ")
_PLAIN_PATH = re.compile(r"[\w./+-]+")
_LEAST_SHARED = 0.2  # of the plain build's time


class CompileTimes:
    """Keeps a launcher and its records in a scratch folder."""

    def __init__(self, folder: str) -> None:
        self._launcher, self._records = Path(folder, "timed.sh"), Path(folder, "times")
        self._launcher.write_text(_LAUNCHER)
        self._records.mkdir()

    @property
    def cmake_line(self) -> str:
        """The line that has CMake use the launcher. A project's own launcher replaces it."""
        if not _PLAIN_PATH.fullmatch(str(self._launcher)):
            return ""
        return f'set_property(GLOBAL PROPERTY RULE_LAUNCH_COMPILE "/bin/sh {self._launcher}")\n'

    def take(self) -> dict[bytes, float]:
        """Returns the CPU time of each command since the last call."""
        times = {}
        for path in self._records.iterdir():
            for *figures, command in _RECORD.findall(path.read_bytes()):
                user_minutes, user, system_minutes, system = map(float, figures)
                times[command] = 60 * (user_minutes + system_minutes) + user + system
            os.unlink(path)
        return times


def times_by_output(times: Mapping[bytes, float]) -> dict[str, float]:
    """Returns the times by the object that each command names."""
    by_output = {}
    for command, seconds in times.items():
        if named := _OUTPUT.search(command):
            by_output[os.fsdecode(named[1])] = seconds
    return by_output


def shared_times(
    plain: Mapping[bytes, float], tuned: Mapping[bytes, float], whole: float
) -> tuple[float, float] | None:
    """Returns the time of the same compiles in each build, if they are enough to go by."""
    shared = plain.keys() & tuned.keys()
    before, after = (sum(times[command] for command in shared) for times in (plain, tuned))
    return (before, after) if after and before >= max(1.0, _LEAST_SHARED * whole) else None
