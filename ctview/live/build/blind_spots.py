"""Tells whether a whole compile could have come and gone without a scan seeing it."""

from __future__ import annotations

import os
import threading
import time
from collections import deque
from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

from ctview.live import procfs

_BRIEFEST_COMPILE = 0.006  # seconds
_LONGEST_SLEEP = 0.06  # seconds between two scans, unless ctview was held up
_MOST_PIDS = 64  # that are worth checking one by one


class _Scan(NamedTuple):
    time: float
    last_pid: int | None  # that the kernel had given out
    busy: float | None  # seconds for which the scanning thread had run or waited for a core


class BlindSpots:
    """Remembers the recent scans, and the process ids that they found."""

    def __init__(self, now: Callable[[], float]) -> None:
        self._now = now
        self._scans: deque[_Scan] = deque(maxlen=64)
        self._seen: set[int] = set()

    def note_scan(self) -> None:
        """Call it before each search for new processes."""
        scan = self._present()
        if self._scans and (scan.last_pid or 0) < (self._scans[-1].last_pid or 0):
            self._seen.clear()  # the ids have wrapped around
        self._scans.append(scan)

    def note_process(self, pid: int) -> None:
        self._seen.add(pid)

    @property
    def is_quiet(self) -> bool:
        """Whether the kernel has made no process since the scan before the last.

        One scan would be too few: a process gets its id before its parent lists it.
        """
        latest = {scan.last_pid for scan in islice(reversed(self._scans), 3)}
        return len(self._scans) >= 3 and len(latest) == 1 and None not in latest

    def has_gap(self, since: float) -> bool:
        """Says whether, since this time, two scans were as far apart as a compile takes."""
        later = self._now()
        for scan in reversed(self._scans):
            if later - scan.time > _BRIEFEST_COMPILE:
                return True
            if scan.time < since:
                return False
            later = scan.time
        return True

    def could_follow_exit(self, since: float, expected_pids: int) -> bool:
        """Says whether a compile could have run unseen after a process exited, since this time.

        An exit wakes ctview, so that takes a delay of ctview's. It also takes a process id, beyond
        those that are expected to have gone to unseen parts of known jobs.
        """
        scans = [self._present()]
        for scan in reversed(self._scans):
            scans.append(scan)
            if scan.time <= since:
                break
        else:
            return True
        was_late = any(map(_was_late, scans[1:], scans))
        return was_late and self._has_spare_pids(scans[-1], scans[0], expected_pids)

    def _has_spare_pids(self, first: _Scan, last: _Scan, expected: int) -> bool:
        if not first.last_pid or not last.last_pid:
            return True
        if not 0 <= last.last_pid - first.last_pid <= _MOST_PIDS:
            return True
        unseen = set(range(first.last_pid + 1, last.last_pid + 1)) - self._seen
        return sum(not os.path.exists(f"/proc/{pid}") for pid in unseen) > expected

    def _present(self) -> _Scan:
        last_pid = procfs.read("/proc/sys/kernel/ns_last_pid")
        ran, queued = procfs.thread_times(os.getpid(), threading.get_native_id())
        busy = time.thread_time() + queued if ran else None
        return _Scan(self._now(), int(last_pid) if last_pid else None, busy)


def _was_late(earlier: _Scan, later: _Scan) -> bool:
    gap = later.time - earlier.time
    if earlier.busy is None or later.busy is None or gap > _LONGEST_SLEEP:
        return gap > _BRIEFEST_COMPILE
    return min(gap, later.busy - earlier.busy) > _BRIEFEST_COMPILE
