"""From page faults and CPU time to functions, source lines and mappings."""

from __future__ import annotations

import threading
from collections.abc import Mapping

from ctview.live.perf.collector import Collector
from ctview.live.perf.kernel import PerfUnavailable
from ctview.live.perf.ledger import Ledger
from ctview.live.perf.tally import Tally
from ctview.model.builder import ProfileBuilder

__all__ = ["LineSampler", "PerfUnavailable"]


class LineSampler:
    """Any thread may call it. Only `settle` touches the builder."""

    drain_period: float = 0.025  # seconds between calls of `drain`

    def __init__(self, builder: ProfileBuilder, unit: int) -> None:
        self._builder = builder
        self._collector, self._ledger = Collector(), Ledger(builder, unit)
        self._collecting, self._settling = threading.Lock(), threading.Lock()
        self._closed = False

    def follow(self, pid: int) -> None:
        """Samples the process's threads, and the threads and children that they start later.

        What is covered already, or has gone, is passed over. A refusal raises PerfUnavailable,
        or becomes a warning if something else is being sampled.
        """
        with self._collecting:
            if not self._closed:
                self._collector.follow(pid)
                self._collector.drain()

    def drain(self) -> None:
        """Empties the kernel's rings into counts of distinct stacks."""
        with self._collecting:
            if not self._closed:
                self._collector.drain()

    def settle(self, exact: Mapping[str, float]) -> None:
        """Names the new stacks, which may be slow, and writes them into the builder.

        `exact` has the true `minor_faults`, `major_faults` and `cpu` since `follow`.
        """
        collector = self._collector
        with self._settling:
            is_last, counted = self._closed, collector.taps.counts()
            self.drain()  # so that all that was counted has been seen
            with self._collecting:
                tally, collector.tally = collector.tally, Tally()
                gaps = list(collector.warnings)
            for warning in gaps:
                self._builder.warn(warning)
            self._ledger.write(tally, counted, exact, has_gaps=bool(gaps), is_last=is_last)

    def close(self) -> None:
        """Lets go of the process. `settle` still works."""
        with self._collecting:
            if not self._closed:
                self._collector.close()
                self._closed = True
