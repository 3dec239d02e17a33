"""Recovers the last faults of a process whose parent reaped it before it could be read."""

from __future__ import annotations

import time
from math import inf

from ctview.live import procfs
from ctview.live.procfs import Counts, Stat

_CALM_SECONDS = 1.0


class ParentCounters:
    """Follows a parent outside the tree, whose counters gain a child's totals on reaping it."""

    def __init__(self) -> None:
        self._parent: Stat | None = None
        self._siblings: set[int] = set()
        self._last_reaping = -inf

    def look(self, child: Stat) -> None:
        parent = procfs.stat(child.parent)
        children = set(procfs.children(parent)) if parent else set()
        if parent and child.pid in children and (now := procfs.stat(child.pid)):
            if now.state == "X":
                return
            if self._parent and self._parent.reaped != parent.reaped:
                self._last_reaping = time.monotonic()
            self._parent, self._siblings = parent, children - {child.pid}

    def final_counts(self) -> Counts | None:
        """Returns the totals of the child and all that it reaped.

        Returns None if those of other children may be mixed in.
        """
        before = self._parent
        if before is None or time.monotonic() - self._last_reaping < _CALM_SECONDS:
            return None
        after = procfs.stat(before.pid)
        if after is None or after.started != before.started:
            return None
        if not self._siblings.issubset(procfs.children(after)):
            return None
        return after.reaped.minus(before.reaped)
