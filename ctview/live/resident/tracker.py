"""Measures the resident memory of the sampled processes periodically, on a background thread."""

from __future__ import annotations

import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ctview.live import procfs
from ctview.live.perf.tally import Faults, Tally, Touch
from ctview.live.procfs import Stat
from ctview.live.resident.estimate import Owner, ResidentEstimate, owner_of_rest
from ctview.model.activity import RESIDENT
from ctview.model.bugs import note_bug
from ctview.model.slice_log import LogContext
from ctview.model.timeline import RSS
from ctview.model.unplaced import BEFORE_THE_WATCH

_SHORTEST_PERIOD, _USUAL_PERIOD = 0.1, 2.0  # seconds
# A run may end at any time, so its last reading must be recent. A process that was running
# already seldom ends, and is read once more when the watch ends.
_READINGS_OF_RUN, _READINGS_OF_WATCH = 16, 4
_SHARE, _SHARE_IN_SHORT_RUN = 0.003, 0.03  # of a core
_KEPT_AFTER_EXIT = 1.0  # seconds; the processes of a command that ends keep their last figures
_MIN_STEP, _MIN_SPAN = 0.01, 0.005  # of the RSS; seconds
_LEAP, _MIN_LEAP = 0.25, 8 << 20  # of the RSS, and in bytes; it is worth a reading of its own


class _Change(NamedTuple):
    start: float
    end: float
    size: int


@dataclass
class _RssTrace:
    """The changes in a process's RSS since its pagemap was last read."""

    rss: int
    at_reading: int = 0
    seen: float = 0.0  # when the process was last seen running
    changes: list[_Change] = field(default_factory=list)

    def note(self, rss: int, before: float, now: float) -> bool:
        """Records a process's RSS at the time `now`. `before` is the time of the previous poll.

        Returns whether /proc/PID/pagemap should be reread early, because the RSS has changed
        greatly since the last read and is now steady.
        """
        has_moved = abs(rss - self.rss) > _MIN_STEP * self.rss
        if has_moved:
            self.changes.append(_Change(before, now, rss - self.rss))
            self.rss = rss
        is_far = abs(rss - self.at_reading) > max(_LEAP * self.at_reading, _MIN_LEAP)
        is_churn = len({change.size > 0 for change in self.changes}) > 1
        return is_far and not (has_moved or is_churn)

    def take(self) -> list[_Change]:
        changes, self.changes, self.at_reading = self.changes, [], self.rss
        return changes


@dataclass
class _Process:
    estimate: ResidentEstimate
    read_at: float = 0.0
    user_faults: int = 0
    stat: Stat | None = None  # at the last reading
    sizes: dict[Owner, int] = field(default_factory=dict)
    ended_at: float | None = None


class _Work(NamedTuple):
    processes: Sequence[Stat]
    faults: Faults
    steps: dict[int, list[_Change]]  # of each process's RSS
    ends: dict[int, float]  # of the processes that have ended
    polled_at: float  # when the RSS was last polled


class ResidentTracker:
    """Tracks which call stacks hold resident memory (the `resident` metric), from page faults.

    Call it from one thread only.
    """

    def __init__(self, context: LogContext) -> None:
        self.warnings: dict[str, None] = {}
        self.is_behind = False  # whether `step` still has something to do
        self._context, self._readings = context, _READINGS_OF_RUN
        self._due = self._earliest = self._stepped = self._last_cost = 0.0
        self._processes: dict[int, _Process] = {}
        self._traces: dict[int, _RssTrace] = {}
        self._changes: list[tuple[int, Owner, _Change]] = []
        self._reader: threading.Thread | None = None

    def expect_earlier_memory(self, processes: Iterable[Stat]) -> None:
        """Marks processes that were already running when ctview began to watch them.

        For these processes, ctview also measures the memory that was resident at the start.
        """
        self._readings = _READINGS_OF_WATCH
        for stat in processes:
            self._processes[stat.pid] = _Process(ResidentEstimate(needs_baseline=True))
            self._traces[stat.pid] = _RssTrace(stat.rss, stat.rss)

    def note_idle(self) -> None:
        """Records that no watched process has run since the last call of `step`."""
        self._stepped = self._context.now()

    def step(self, processes: Sequence[Stat], faults: Faults, tally: Tally) -> None:
        """Adds the latest finished measurement of resident memory to `tally`, as changes by stack.

        If the next measurement is due, this starts it on a background thread. That measurement
        takes the sampled page faults out of `faults`.
        """
        now, has_leapt = self._context.now(), False
        for stat in processes:
            trace = self._traces.setdefault(stat.pid, _RssTrace(0))
            trace.seen = now
            if stat.rss:  # it is 0 once the first thread has ended
                has_leapt |= trace.note(stat.rss, self._stepped, now)
        self._stepped = now
        if self._reader and self._reader.is_alive():
            return
        self._count(tally)
        self.is_behind = self._needs_reading(processes, faults)
        if self.is_behind and now >= (self._earliest if has_leapt else self._due):
            work = self._take_work(processes, faults)
            self._reader = threading.Thread(target=self._read, args=(work,), daemon=True)
            self._reader.start()

    def close(self, processes: Sequence[Stat], faults: Faults, tally: Tally) -> None:
        """Measures the resident memory of the running processes a last time, and adds it to
        `tally`.
        """
        if self._reader:
            self._reader.join()
        if processes:
            self._read(self._take_work(processes, faults))
        self._count(tally)

    def _take_work(self, processes: Sequence[Stat], faults: Faults) -> _Work:
        running = {stat.pid for stat in processes}
        ends = {pid: self._traces.pop(pid).seen for pid in self._traces.keys() - running}
        steps = {pid: trace.take() for pid, trace in self._traces.items()}
        return _Work(processes, faults.take(), steps, ends, self._stepped)

    def _count(self, tally: Tally) -> None:
        for pid, owner, (start, end, size) in self._changes:
            tally.add_span(RESIDENT, owner.key, pid, owner.tid, start, end, size)
        self._changes.clear()

    def _needs_reading(self, processes: Sequence[Stat], faults: Faults) -> bool:
        if faults.touches or len(processes) != len(self._processes):
            return True
        return any(self._has_changed(stat) for stat in processes)

    def _has_changed(self, stat: Stat) -> bool:
        before = self._processes[stat.pid].stat if stat.pid in self._processes else None
        return before is None or (before.rss, before.own[:2]) != (stat.rss, stat.own[:2])

    def _read(self, work: _Work) -> None:
        began = time.thread_time()
        try:
            self._read_processes(work)
        except Exception as error:  # the other samples do not depend on it
            note_bug(error)
            cause = f"{type(error).__name__}: {error}"
            self.warnings[
                f"the figure for resident memory is out of date, as measuring it failed: {cause}"
            ] = None
        # One slow reading, such as the first with its imports, says nothing of the next.
        took, now = time.thread_time() - began, self._context.now()
        cost, self._last_cost = min(took, self._last_cost), took
        period = min(now / self._readings, max(_USUAL_PERIOD, cost / _SHARE))
        self._earliest = now + max(_SHORTEST_PERIOD, cost / _SHARE_IN_SHORT_RUN)
        self._due = max(now + period, self._earliest)

    def _read_processes(self, work: _Work) -> None:
        touches: defaultdict[int, list[Touch]] = defaultdict(list)
        for touch in work.faults.touches:
            touches[touch.pid].append(touch)
        forkers = {stat.parent for stat in work.processes if stat.is_fork}
        for stat in work.processes:
            steps = work.steps.get(stat.pid, [])
            if stat.pid not in self._processes:
                first_seen = steps[0].start if steps else self._context.now()
                estimate = ResidentEstimate(needs_baseline=False)
                self._processes[stat.pid] = _Process(estimate, first_seen)
            process = self._processes[stat.pid]
            process.user_faults += work.faults.counts[stat.pid]
            if stat.pid in touches or self._has_changed(stat):
                process.estimate.add(touches[stat.pid])
                shares_memory = stat.is_fork or stat.pid in forkers
                self._read_process(process, stat, steps, work.polled_at, shares_memory)
                process.stat = stat
            process.read_at = self._context.now()
        for pid in self._processes.keys() - {stat.pid for stat in work.processes}:
            process, now = self._processes[pid], self._context.now()
            process.ended_at = process.ended_at or work.ends.get(pid, now)
            if work.processes and now - process.ended_at > _KEPT_AFTER_EXIT:
                for owner, size in self._processes.pop(pid).sizes.items():
                    change = _Change(process.ended_at - _MIN_SPAN, process.ended_at, -size)
                    self._changes.append((pid, owner, change))

    def _read_process(
        self,
        process: _Process,
        stat: Stat,
        steps: list[_Change],
        polled_at: float,
        shares_memory: bool,
    ) -> None:
        """Measures one process, and records how the resident memory of each call stack has changed.

        `steps` lists the changes in the process's RSS. A stack's increase is dated to that stack's
        page faults. A decrease is dated to the fall in RSS. Any remainder goes to the profile's row
        for unsampled memory, so that the rows add up to the RSS at each moment.
        """
        touched = process.estimate.take_times()
        try:
            sizes = process.estimate.sizes(stat, process.user_faults, shares_memory=shares_memory)
        except PermissionError:
            if procfs.memory(stat).get(RSS):  # the files of a process that is ending are root's
                self.warnings[
                    f"no permission to read the memory pages of {stat.command}, "
                    "so its resident memory is not attributed to source lines"
                ] = None
            return
        except OSError:  # it is ending
            return
        rest, origin = owner_of_rest(stat), self._context.origin
        whole_span = process.read_at, max(self._context.now(), process.read_at + _MIN_SPAN)
        # The RSS may have changed again since the last poll, but not before its first change.
        first_moved = steps[0].start if steps else min(polled_at, whole_span[1] - _MIN_SPAN)
        moving_span = max(process.read_at, first_moved), whole_span[1]
        falls = [step for step in steps if step.size < 0]
        by_span: defaultdict[tuple[float, float], int] = defaultdict(int)
        for step in steps:
            by_span[step.start, step.end] += step.size
            by_span[moving_span] -= step.size
        for owner in process.sizes.keys() | sizes.keys():
            size, span = sizes.get(owner, 0) - process.sizes.get(owner, 0), whole_span
            if not size:
                continue
            if owner.key == BEFORE_THE_WATCH and process.stat is None:
                self._changes.append((stat.pid, owner, _Change(0.0, 0.0, size)))
                continue
            if size > 0 and owner in touched:
                first, last = (max(moment - origin, 0.0) for moment in touched[owner])
                span = first, max(last, first + _MIN_SPAN)
            elif size < 0 and falls:
                span = falls[0].start, falls[-1].end
            self._changes.append((stat.pid, owner, _Change(*span, size)))
            by_span[span] -= size
            by_span[moving_span] += size
        before = sum(process.sizes.values())
        if steps or abs(sum(sizes.values()) - before) > _MIN_STEP * before:
            for span, size in by_span.items():
                if size:
                    self._changes.append((stat.pid, rest, _Change(*span, size)))
        process.sizes = sizes
