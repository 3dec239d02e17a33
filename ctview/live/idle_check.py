"""Detects cheaply that processes have not run, so that their /proc files need not be reread."""

from collections.abc import Iterable

from ctview.live import procfs


class IdleCheck:
    """Detects idle processes by comparing their CPU clocks with those at the previous check."""

    def __init__(self) -> None:
        self._clocks: dict[int, float] | None = None

    def are_idle(self, pids: Iterable[int]) -> bool:
        """Returns whether none of these processes has run or exited since the last call.

        Returns False if the last call was given different pids.
        """
        before = self._clocks
        try:
            self._clocks = {pid: procfs.cpu_time(pid) for pid in pids}
        except OSError:
            self._clocks = None
        return before is not None and before == self._clocks
