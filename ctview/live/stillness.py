"""Tells cheaply that processes have not run, so that nothing about them needs rereading."""

from collections.abc import Iterable

from ctview.live import procfs


class Stillness:
    """Compares the CPU clocks of processes with those at the call before."""

    def __init__(self) -> None:
        self._clocks: dict[int, float] | None = None

    def holds(self, pids: Iterable[int]) -> bool:
        """Says whether these are the processes of the last call, and none has run or gone."""
        before = self._clocks
        try:
            self._clocks = {pid: procfs.cpu_time(pid) for pid in pids}
        except OSError:
            self._clocks = None
        return before is not None and before == self._clocks
