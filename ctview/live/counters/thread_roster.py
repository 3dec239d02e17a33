"""Stores each thread's exact CPU time, faults and waits, and builds the `threads` table."""

from __future__ import annotations

from array import array
from collections import Counter
from dataclasses import dataclass, field, replace
from math import inf

from ctview.model.activity import THREADS, Slices, Thread
from ctview.model.builder import ProfileBuilder
from ctview.model.costs import unknowns
from ctview.model.profile import Profile
from ctview.model.slice_log import LogContext, SliceLogs

OTHER_THREADS, OTHER_PROCESSES = "(other ended threads)", "(other ended processes)"
_MAX_ENDED_RECORDS = 500
# Counters that are read a moment apart differ by less than this.
_MIN_FOR_SUMMARY_ROW = {"cpu": 0.02, "minor_faults": 200, "major_faults": 20}


@dataclass(eq=False)
class Record:
    """A thread and its totals by metric. `thread.end` is infinite while the thread runs."""

    thread: Thread
    total: Counter[str] = field(default_factory=Counter)

    @property
    def is_shown(self) -> bool:
        if self.thread.tid:
            return True
        return any(self.total[metric] >= least for metric, least in _MIN_FOR_SUMMARY_ROW.items())


class Roster:
    """The totals of all running threads, and of a bounded number of exited threads."""

    def __init__(self, context: LogContext) -> None:
        self.total: Counter[str] = Counter()
        self._context, self._logs = context, SliceLogs(context)
        self._records: dict[tuple[int, int], Record] = {}
        self._ended: list[Record] = []
        self.other_processes = self.add(0, 0, OTHER_PROCESSES, "", 0.0)

    def add(self, pid: int, tid: int, name: str, process: str, start: float) -> Record:
        """Creates and returns a `Record`, which accumulates one thread's costs.

        A `tid` of 0 creates the process's catch-all record. That record collects the costs of
        threads that have no record of their own. Add it before any other record of the process.
        """
        for ended in self._ended[:]:
            if ended.thread.pid == pid and tid in (0, ended.thread.tid):
                self._fold(ended)  # its id is being reused
        record = self._records[pid, tid] = Record(Thread(pid, tid, name, process, start, inf))
        self._context.known_ids.update((pid, tid))
        return record

    def charge(self, record: Record, start: float, end: float, costs: dict[str, float]) -> None:
        thread = record.thread
        for metric, cost in costs.items():
            if cost > 0:
                record.total[metric] += cost  # type: ignore[assignment]
                self.total[metric] += cost  # type: ignore[assignment]
                self._logs[metric].add(start, end, thread.pid, thread.tid, 0, cost)

    def end(self, record: Record, time: float) -> None:
        """Marks a thread as exited at `time`. A `tid` of 0 stands for the whole process."""
        record.thread.end = time
        self._ended.append(record)
        if len(self._ended) > _MAX_ENDED_RECORDS:
            older = self._ended[: _MAX_ENDED_RECORDS * 3 // 4]
            for small in sorted(older, key=_approximate_cost)[: _MAX_ENDED_RECORDS // 4]:
                if small.thread.tid:
                    self._fold(small)
            has_threads = {pid for pid, tid in self._records if tid}
            for process in [ended for ended in self._ended if ended.thread.pid not in has_threads]:
                self._fold(process)

    def frozen(self, now: float) -> tuple[list[Record], dict[str, list[Slices]]]:
        """Returns a snapshot of the threads, as a pair.

        The first item has a copy of each thread's record. The second item maps each metric to the
        threads' costs in each time interval. A running thread gets `now` as its end time.
        """
        records = []
        for record in self._records.values():
            thread = replace(record.thread, end=min(record.thread.end, now))
            records.append(Record(thread, record.total.copy()))
        return records, self._logs.pieces()

    def _fold(self, record: Record) -> None:
        pid, tid = record.thread.pid, record.thread.tid
        self._ended.remove(record)
        del self._records[pid, tid]
        if tid != pid:
            self._context.known_ids.discard(tid or pid)
        self._records.get((pid, 0), self.other_processes).total.update(record.total)


def _approximate_cost(record: Record) -> float:
    total = record.total
    return total["cpu"] + total["minor_faults"] * 1e-6 + total["major_faults"] * 1e-4


class ThreadRows:
    """Assigns each thread a row id in the profile's `threads` table.

    A thread keeps its id across snapshots of the profile. The id is reused once ctview has dropped
    the thread's record.
    """

    def __init__(self, builder: ProfileBuilder) -> None:
        self._builder = builder
        self._rows: dict[tuple[int, int, float], int] = {}
        self._free: list[int] = []

    def assign(self, records: list[Record]) -> None:
        """Gives each listed thread its row id in the `threads` table, in `record.thread.row`.

        Call this before taking each snapshot of the profile.
        """
        shown = {_identity(record): record for record in records if record.is_shown}
        for identity in self._rows.keys() - shown.keys():
            self._free.append(self._rows.pop(identity))
        for identity, record in shown.items():
            if identity not in self._rows:
                if not self._free:
                    self._free.append(self._builder.entry(THREADS, "", copy=len(self._rows) + 1))
                self._rows[identity] = self._free.pop()
            record.thread.row = self._rows[identity]


def _identity(record: Record) -> tuple[int, int, float]:
    return record.thread.pid, record.thread.tid, record.thread.start


def fill_rows(profile: Profile, records: list[Record], metrics: list[str]) -> None:
    """Writes each thread's name and totals into the `threads` table of a profile snapshot."""
    entries, namesakes, rows = profile.entries, Counter[str](), []
    for record in records:
        thread, row = record.thread, record.thread.row
        if row is None:
            continue
        rows.append(row)
        entries.name[row], entries.copy[row] = thread.name, namesakes[thread.name]
        namesakes[thread.name] += 1
        entries.notes[row] = _description(thread)
        values = {metric: float(record.total[metric]) for metric in metrics}
        profile.shares.append(row, 0, values, values, None)
        for columns in (entries.costs.own, entries.costs.total):
            for metric, value in values.items():
                if metric not in columns:
                    columns[metric] = unknowns(len(entries))
                columns[metric][row] = value
    profile.views[THREADS] = array("i", sorted(rows))
    if not rows:
        del profile.views[THREADS]


def _description(thread: Thread) -> str:
    if not thread.pid:
        return (
            "The sum of processes that exited before ctview could read their counters. If very "
            "many processes exited, those with the lowest costs are merged into this row too."
        )
    process = f"process {thread.pid} ({thread.process})"
    if not thread.tid:
        return (
            f"The sum of the threads of {process} that exited before ctview could read their "
            "counters. If very many threads exited, those with the lowest costs are merged into "
            "this row too."
        )
    return f"Thread {thread.tid} of {process}."
