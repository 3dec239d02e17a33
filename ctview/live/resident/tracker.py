"""Reads the resident memory of the sampled processes now and then, on a thread of its own."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ctview.live.perf.tally import Faults, Tally, Touch
from ctview.live.procfs import Stat
from ctview.live.resident.estimate import Owner, ResidentEstimate
from ctview.model.activity import RESIDENT
from ctview.model.bugs import note_bug
from ctview.model.slice_log import LogContext
from ctview.model.unplaced import BEFORE_THE_WATCH

_SHORTEST_PERIOD, _USUAL_PERIOD = 0.1, 2.0  # seconds
# A run may end at any time, so its last reading must be recent. A process that was running
# already seldom ends, and is read once more when the watch ends.
_READINGS_OF_RUN, _READINGS_OF_WATCH = 16, 4
_SHARE, _SHARE_IN_SHORT_RUN = 0.003, 0.03  # of a core
_KEPT_AFTER_EXIT = 1.0  # seconds; the processes of a command that ends keep their last figures


class _Change(NamedTuple):
    owner: Owner
    pid: int
    start: float
    end: float
    size: int


@dataclass
class _Process:
    estimate: ResidentEstimate
    read_at: float = 0.0
    user_faults: int = 0
    stat: Stat | None = None  # at the last reading
    sizes: dict[Owner, int] = field(default_factory=dict)
    ended_at: float | None = None


class ResidentTracker:
    """Turns sampled faults into changes of the metric `resident`. Call it from one thread."""

    def __init__(self, context: LogContext) -> None:
        self.warnings: dict[str, None] = {}
        self._context, self._due, self._readings = context, 0.0, _READINGS_OF_RUN
        self._processes: dict[int, _Process] = {}
        self._changes: list[_Change] = []
        self._reader: threading.Thread | None = None

    def expect_earlier_memory(self, pids: Iterable[int]) -> None:
        """Says that these processes ran before the watch."""
        self._readings = _READINGS_OF_WATCH
        for pid in pids:
            self._processes[pid] = _Process(ResidentEstimate(pid, needs_baseline=True))

    def step(self, processes: Sequence[Stat], faults: Faults, tally: Tally) -> None:
        """Counts the last reading, and starts one if it is due. That takes the `faults`."""
        if self._reader and self._reader.is_alive():
            return
        self._count(tally)
        if self._context.now() >= self._due and self._has_news(processes, faults):
            work = processes, faults.take()
            self._reader = threading.Thread(target=self._read, args=work, daemon=True)
            self._reader.start()

    def close(self, processes: Sequence[Stat], faults: Faults, tally: Tally) -> None:
        """Takes a last reading of the processes that still run."""
        if self._reader:
            self._reader.join()
        if processes:
            self._read(processes, faults.take())
        self._count(tally)

    def _count(self, tally: Tally) -> None:
        for owner, pid, start, end, size in self._changes:
            tally.add_span(RESIDENT, owner.key, pid, owner.tid, start, end, size)
        self._changes.clear()

    def _has_news(self, processes: Sequence[Stat], faults: Faults) -> bool:
        if faults.touches or len(processes) != len(self._processes):
            return True
        return any(self._has_changed(stat) for stat in processes)

    def _has_changed(self, stat: Stat) -> bool:
        before = self._processes[stat.pid].stat if stat.pid in self._processes else None
        return before is None or (before.rss, before.own[:2]) != (stat.rss, stat.own[:2])

    def _read(self, processes: Sequence[Stat], faults: Faults) -> None:
        began = time.thread_time()
        try:
            self._read_processes(processes, faults)
        except Exception as error:  # the other samples do not depend on it
            note_bug(error)
            self.warnings[f"resident memory is out of date: {type(error).__name__}: {error}"] = None
        cost, now = time.thread_time() - began, self._context.now()
        period = min(now / self._readings, max(_USUAL_PERIOD, cost / _SHARE))
        self._due = now + max(_SHORTEST_PERIOD, period, cost / _SHARE_IN_SHORT_RUN)

    def _read_processes(self, processes: Sequence[Stat], faults: Faults) -> None:
        by_pid: dict[int, list[Touch]] = {}
        for touch in faults.touches:
            by_pid.setdefault(touch.pid, []).append(touch)
        forkers = {stat.parent for stat in processes if stat.is_fork}
        for stat in processes:
            if stat.pid not in self._processes:
                self._processes[stat.pid] = _Process(
                    ResidentEstimate(stat.pid, needs_baseline=False)
                )
                self._processes[stat.pid].read_at = max(self._due - _USUAL_PERIOD, 0.0)
            process = self._processes[stat.pid]
            process.user_faults += faults.counts[stat.pid]
            if stat.pid in by_pid or self._has_changed(stat):
                process.estimate.add(by_pid.get(stat.pid, ()))
                shares_memory = stat.is_fork or stat.pid in forkers
                try:
                    sizes = process.estimate.sizes(
                        stat, process.user_faults, shares_memory=shares_memory
                    )
                except PermissionError:
                    self.warnings[f"{stat.command}'s resident memory is closed to ctview"] = None
                except OSError:
                    pass  # it is ending
                else:
                    self._note(stat.pid, process, sizes)
                process.stat = stat
            process.read_at = self._context.now()
        for pid in self._processes.keys() - {stat.pid for stat in processes}:
            process, now = self._processes[pid], self._context.now()
            process.ended_at = process.ended_at or now
            if processes and now - process.ended_at > _KEPT_AFTER_EXIT:
                self._note(pid, self._processes.pop(pid), {})

    def _note(self, pid: int, process: _Process, sizes: dict[Owner, int]) -> None:
        end = process.ended_at or self._context.now()
        for owner in process.sizes.keys() | sizes.keys():
            if change := sizes.get(owner, 0) - process.sizes.get(owner, 0):
                is_first = owner.key == BEFORE_THE_WATCH and process.stat is None
                span = (0.0, 0.0) if is_first else (process.read_at, end)
                self._changes.append(_Change(owner, pid, *span, change))
        process.sizes = sizes
