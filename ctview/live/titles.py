"""Reads the command lines of running processes, for display only.

A program such as postgres may replace its command line with a title. Either can hold a password, a
user name or a query. So the text is read when the screen is drawn, and never put into a `Profile`,
from which every saved file and report is made.
"""

import os

from ctview.live import procfs
from ctview.model.timeline import Timeline

_MAX_LENGTH = 300  # characters
_MAX_REMEMBERED = 4000


class Titles:
    """Reads command lines from /proc, and keeps them for display after a process exits."""

    def __init__(self) -> None:
        self._seen: dict[tuple[int, float], str] = {}  # by pid and the time of its first sample

    def of(self, process: Timeline, *, is_watched: bool) -> str:
        """Returns a process's command line, or the title with which the process has replaced it.

        The text is read from /proc if `is_watched` is set and the process is running. Otherwise
        this returns the last text that it read. If it has read none, it returns the process's name.
        """
        key = process.pid, process.times[0] if process.times else -1
        is_running = is_watched and not process.ended
        if is_running and (title := _read(process.pid, process.command)):
            self._seen.pop(key, None)
            self._seen[key] = title
            if len(self._seen) > _MAX_REMEMBERED:
                self._seen = dict(list(self._seen.items())[-_MAX_REMEMBERED // 2 :])
        return self._seen.get(key, process.command)


def _read(pid: int, command: str) -> str:
    arguments = (procfs.read(f"/proc/{pid}/cmdline") or b"").decode(errors="replace")
    program, _, rest = arguments.partition("\0")
    if program.startswith(("/", "./", "../")):
        path, space, after = program.partition(" ")  # a title is one argument, with spaces
        if os.path.basename(path).startswith(command):
            program = os.path.basename(path) + space + after
    title = " ".join(f"{program} {rest[:_MAX_LENGTH]}".replace("\0", " ").split())
    if title and command not in title:
        title = f"{command}: {title}"
    return title[:_MAX_LENGTH]
