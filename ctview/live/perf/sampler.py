"""Samples page faults and CPU time, and charges them to functions, lines and mappings."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from itertools import chain
from typing import NamedTuple

from ctview.live.perf.collector import Collector
from ctview.live.perf.reconcile import Reconciler
from ctview.live.perf.system_call import PerfUnavailable
from ctview.live.perf.tally import Tally
from ctview.model.builder import ProfileBuilder

__all__ = ["LineSampler", "PerfUnavailable"]


class _Batch(NamedTuple):
    tally: Tally
    counted: Mapping[str, float]
    exact: dict[str, float]
    gaps: list[str]
    is_last: bool
    named: threading.Event


class LineSampler:
    """Samples processes into a builder. Any thread may call it; only `settle` writes."""

    drain_period: float = 0.025  # seconds between calls of `drain`

    def __init__(self, builder: ProfileBuilder, unit: int) -> None:
        self._builder = builder
        self._collector, self._reconciler = Collector(), Reconciler(builder, unit)
        self._collecting, self._settling = threading.Lock(), threading.Lock()
        self._closed = False
        self._batch: _Batch | None = None  # it waits for its names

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

    def settle(self, exact: Mapping[str, float], patience: float | None = None) -> bool:
        """Names the new stacks, and writes them into the builder.

        `exact` has the true `minor_faults`, `major_faults` and `cpu` since `follow`. Reading debug
        information can take many seconds: False if it outlasts `patience`, and goes on meanwhile.
        """
        with self._settling:
            if self._batch and not self._write(self._batch, patience):
                return False
            return self._write(self._next_batch(exact), patience)

    @property
    def is_naming(self) -> bool:
        return self._batch is not None

    def _next_batch(self, exact: Mapping[str, float]) -> _Batch:
        collector = self._collector
        is_last, counted = self._closed, collector.opened.counts()
        self.drain()  # so that all that was counted has been seen
        with self._collecting:
            tally, collector.tally = collector.tally, Tally()
            gaps = list(collector.warnings)
        naming = self._reconciler.namer.look_up(chain.from_iterable(tally.stacks.values()))
        return _Batch(tally, counted, dict(exact), gaps, is_last, naming)

    def _write(self, batch: _Batch, patience: float | None) -> bool:
        if not batch.named.wait(patience):
            self._batch = batch
            return False
        self._batch = None
        for warning in batch.gaps:
            self._builder.warn(warning)
        self._reconciler.write(
            batch.tally,
            batch.counted,
            batch.exact,
            has_gaps=bool(batch.gaps),
            is_last=batch.is_last,
        )
        return True

    def close(self) -> None:
        """Lets go of the process. `settle` still works."""
        with self._collecting:
            if not self._closed:
                self._collector.close()
                self._closed = True
