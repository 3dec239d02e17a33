"""Keeps the exact totals of each thread that was seen, and makes the view `threads` of them."""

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
_MOST_ENDED = 500
# Counters that are read a moment apart differ by less than this.
_LEAST_OF_OTHERS = {"cpu": 0.02, "minor_faults": 200, "major_faults": 20}


@dataclass(eq=False)
class Record:
    """A thread and its totals, by metric. Its `thread.end` is infinite while it runs."""

    thread: Thread
    total: Counter[str] = field(default_factory=Counter)

    @property
    def deserves_a_row(self) -> bool:
        if self.thread.tid:
            return True
        return any(self.total[metric] >= least for metric, least in _LEAST_OF_OTHERS.items())


class Roster:
    """The records of all running threads, and of a bounded number of ended ones."""

    def __init__(self, context: LogContext) -> None:
        self.total: Counter[str] = Counter()
        self._context, self._logs = context, SliceLogs(context)
        self._records: dict[tuple[int, int], Record] = {}
        self._ended: list[Record] = []
        self.other_processes = self.add(0, 0, OTHER_PROCESSES, "", 0.0)

    def add(self, pid: int, tid: int, name: str, process: str, start: float) -> Record:
        """Begins a record. A process's record of its other threads must come before its threads."""
        for record in [r for r in self._ended if r.thread.pid == pid and tid in (0, r.thread.tid)]:
            self._fold(record)  # its id is being used again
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
        """Notes that a thread has ended, or with its record of other threads, a process."""
        record.thread.end = time
        self._ended.append(record)
        if len(self._ended) > _MOST_ENDED:
            older = self._ended[: _MOST_ENDED * 3 // 4]
            for small in sorted(older, key=_size)[: _MOST_ENDED // 4]:
                if small.thread.tid:
                    self._fold(small)
            has_threads = {pid for pid, tid in self._records if tid}
            for process in [r for r in self._ended if r.thread.pid not in has_threads]:
                self._fold(process)

    def frozen(self, now: float) -> tuple[list[Record], dict[str, list[Slices]]]:
        """Returns copies of the records, and of their costs over time."""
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


def _size(record: Record) -> float:
    total = record.total
    return total["cpu"] + total["minor_faults"] * 1e-6 + total["major_faults"] * 1e-4


class ThreadRows:
    """Gives records their rows. A row keeps its id, and is used again once its record is gone."""

    def __init__(self, builder: ProfileBuilder) -> None:
        self._builder = builder
        self._rows: dict[tuple[int, int, float], int] = {}
        self._free: list[int] = []

    def assign(self, records: list[Record]) -> None:
        """Sets the `row` of each record that deserves one. Call it before a snapshot."""
        shown = {_identity(record): record for record in records if record.deserves_a_row}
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
    """Writes the names and totals of the records into their rows of a new snapshot."""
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
        return "Processes that ended between two readings, and the smallest of many that ended."
    process = f"process {thread.pid} ({thread.process})"
    if not thread.tid:
        return f"Threads of {process} that ended between two readings, and the smallest of many."
    return f"Thread {thread.tid} of {process}."
