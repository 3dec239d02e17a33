"""Divides a process's own faults and CPU time among its threads."""

from __future__ import annotations

from ctview.live.counters.ended import EndedTimelines
from ctview.live.counters.history import History
from ctview.live.counters.process_tree import Reading
from ctview.live.procfs import NOTHING, TICKS, Counts, Stat
from ctview.model.timeline import Timeline

THREAD_SAMPLES = 450
_ENDED = 40
_CPU_ROUNDING = 2 / TICKS  # a thread's user and system time are each cut to ticks


class Threads:
    """Keeps a timeline for each thread, from the first reading that has several.

    `alone` is the process's own history until then, with which the main thread's begins.
    """

    def __init__(self, reading: Reading, alone: History) -> None:
        pid = reading.stat.pid
        self._running: dict[tuple[int, int], History] = {}  # by id and start
        self._counted: dict[tuple[int, int], Counts] = {}
        self._ended = EndedTimelines("threads", _ENDED)
        self._unseen = History(0, "(ended between samples)", THREAD_SAMPLES)
        self._unassigned = NOTHING
        for thread in reading.threads:
            if reading.is_baseline:
                self._begin(thread, pid, thread.own)
            elif thread.pid == pid:
                counted = thread.own.at_most(reading.stat.own.minus(reading.own))
                # What exceeds the main thread's counters was done by threads that no sample saw.
                earlier = alone.counts_only(alone.total.at_most(counted), THREAD_SAMPLES)
                self._begin(thread, pid, counted, earlier)
                self._unassigned = alone.total.minus(earlier.total)

    def add(self, time: float, length: float, reading: Reading) -> None:
        pid = reading.stat.pid
        self._unassigned = self._unassigned.plus(reading.own)
        present = {(thread.pid, thread.started): thread for thread in reading.threads}
        for key, thread in present.items():
            history = self._running.get(key) or self._begin(thread, pid, NOTHING)
            history.timeline.command = thread.command
            counts = thread.own.minus(self._counted[key]).at_least(NOTHING)
            # Threads are read a moment after their process. What they are ahead by has to wait.
            counts = counts.at_most(self._unassigned.at_least(NOTHING))._replace(cpu=counts.cpu)
            history.add(time, length, counts, {})
            self._counted[key] = self._counted[key].plus(counts)
            self._unassigned = self._unassigned.minus(counts)
        for key in [key for key in self._running if key not in present]:
            del self._counted[key]
            self._ended.add(self._running.pop(key).timeline)
        rest = self._unassigned.at_least(NOTHING)
        has_cpu = rest.cpu > _CPU_ROUNDING * (len(present) + 1)
        if rest.minor or rest.major or has_cpu or self._unseen.timeline.times:
            self._unseen.add(time, length, rest, {})
            self._unassigned = self._unassigned.minus(rest)

    def timelines(self) -> list[Timeline]:
        unseen = [self._unseen] if self._unseen.timeline.times else []
        return [
            each.copy() for each in (*self._running.values(), *unseen)
        ] + self._ended.timelines()

    def _begin(
        self, thread: Stat, pid: int, counted: Counts, earlier: History | None = None
    ) -> History:
        key = thread.pid, thread.started
        history = self._running[key] = earlier or History(
            thread.pid, thread.command, THREAD_SAMPLES
        )
        history.timeline.parent = pid
        self._counted[key] = counted
        return history
