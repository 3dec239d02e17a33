"""Attaches to a running process, to sample its counters and stacks or to time its compile jobs."""

from __future__ import annotations

from ctview.analysis.tables.shorten import brief
from ctview.live.build.commands import compiles
from ctview.live.processes import find_process
from ctview.model.display import printable
from ctview.record.feed import Feed
from ctview.record.session import Watch


def attach(
    pid: int,
    interval: float = 1.0,
    *,
    duration: float | None = None,
    sample_lines: bool = True,
    pause: bool = False,
) -> Feed:
    """Starts profiling a running process, and returns an object that gives profile snapshots.

    Profiling ends after `duration` seconds, or when the process and all its descendants have
    exited. With `pause`, ctview may also take samples by briefly stopping the process. That is a
    fallback for when Linux's perf events are refused or give too little information.
    """
    return _Attachment(find_process(str(pid)), interval, duration, sample_lines, pause)


class _Attachment(Watch):
    def __init__(
        self, pid: int, interval: float, duration: float | None, lines: bool, pause: bool
    ) -> None:
        super().__init__(pid, interval, duration, lines, pause)
        if self._is_build():  # so that even the first snapshot is a build's
            with self._surviving("tracking of the build's jobs"):
                self._become_build()
        self._thread.start()

    @property
    def status(self) -> str:
        name = f"{self._tree.root.pid} {printable(self._timelines.command)}"
        if self._root_ended:
            return f"{name} exited" + ("" if self._finished else "; watching its descendants")
        if self._finished:
            return f"watched {name}"
        progress = f": {self._build.progress(brief)}" if self._build else ""
        return f"watching {name}{printable(progress)}"

    def _is_build(self) -> bool:
        return any(compiles(stat.command) for stat in self._tree.living())
