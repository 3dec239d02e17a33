"""Builds the table of processes and threads from a profile's timelines."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from math import nan
from typing import NamedTuple, TypeAlias

from ctview.analysis.tables.sheet import Column, Sheet
from ctview.model import timeline as series
from ctview.model.costs import known
from ctview.model.faults import MAJOR_FAULTS, MINOR_FAULTS, costlier_faults, is_read_by_faults
from ctview.model.profile import Profile
from ctview.model.timeline import Timeline

ProcessKey: TypeAlias = tuple[int, ...]  # pid, which use of that pid, and a thread's id
_Reader: TypeAlias = Callable[["ProcessRow"], float | None]
_NEGLIGIBLE = 0.02  # of a parent's major faults


class ProcessRow(NamedTuple):
    """One row of the table of processes: the label and timeline of a process or thread."""

    label: str
    timeline: Timeline


def process_rows(profile: Profile, only: ProcessKey | None = None) -> dict[ProcessKey, ProcessRow]:
    """Returns a table row for each process and thread.

    If `only` is given, the result has just that process and its threads.
    """
    rows: dict[ProcessKey, ProcessRow] = {}
    if profile.overall and len(profile.timelines) != 1:
        rows[()] = ProcessRow("all processes", profile.overall)
    uses: Counter[int] = Counter()
    for process in profile.timelines:
        uses[process.pid] += 1
        key = (process.pid, uses[process.pid])
        rows[key] = ProcessRow(_label(process), process)
        for thread in process.threads:
            rows[*key, thread.pid] = ProcessRow(_label(thread, f"thread of {process.pid}"), thread)
    return {key: row for key, row in rows.items() if not only or key[: len(only)] == only}


def is_thread(key: ProcessKey) -> bool:
    """Returns whether a row's key identifies a thread rather than a process."""
    return len(key) == 3


def parents_of(rows: Mapping[ProcessKey, ProcessRow]) -> dict[ProcessKey, ProcessKey]:
    """Maps each process or thread to its parent in the process tree. Roots are left out."""
    by_pid: defaultdict[int, list[ProcessKey]] = defaultdict(list)
    for key in rows:
        if len(key) == 2:
            by_pid[key[0]].append(key)
    parents = {}
    for key, row in rows.items():
        if is_thread(key):
            candidates = [key[:2]] if key[:2] in rows else []
        else:
            candidates = by_pid[row.timeline.parent] if row.timeline.parent else []
        if len(candidates) == 1:  # with a reused pid, the parent is not known
            parents[key] = candidates[0]
    return parents


def process_sheet(rows: Mapping[ProcessKey, ProcessRow], *, current: bool = False) -> Sheet:
    """Returns the table of processes, with totals and peaks of page faults, CPU and memory.

    A live display passes `current`. The table then starts with the latest CPU use, RSS and fault
    rates, and has no peaks.
    """
    outermost = min(map(len, rows), default=0)
    processes = [row.timeline for key, row in rows.items() if len(key) == 2]
    parents = {process.parent for process in processes}
    of_ended = sum(process.major_faults or 0 for process in processes if process.ended)

    def column(label: str, unit: str, read: _Reader, *, adds: bool = False) -> Column:
        values = {key: read(row) for key, row in rows.items()}
        whole = sum(value or 0 for key, value in values.items() if len(key) == outermost)
        cells = [nan if value is None else value for value in values.values()]
        return Column(label, unit, cells, whole if adds else None)

    def now(label: str, unit: str, name: str) -> Column:
        return column(label, unit, lambda row: _current(row.timeline, name))

    def peak(label: str, unit: str, name: str) -> Column:
        return column(label, unit, lambda row: row.timeline.peak(name))

    def read_per_fault(row: ProcessRow) -> float | None:
        # A parent's bytes include those of the children that it has reaped; its faults do not.
        faults = row.timeline.major_faults or 0
        of_others = of_ended - faults if row.timeline.ended else of_ended
        if row.timeline.pid in parents and of_others > _NEGLIGIBLE * faults:
            return None
        return _read_per_major_fault(row.timeline)

    minor = column("minor faults", "count", lambda row: row.timeline.minor_faults, adds=True)
    major = column("major faults", "count", lambda row: row.timeline.major_faults, adds=True)
    cpu_time = column("CPU time", "seconds", lambda row: row.timeline.latest(series.CPU_SUM))
    reading = []
    if major.whole:
        reading.append(column("read", "bytes", lambda row: row.timeline.latest(series.READ_SUM)))
        reading.append(column("read/fault", "bytes", read_per_fault))
        reading = [column for column in reading if any(map(known, column.values))]
    totals = {MINOR_FAULTS: minor.whole or 0, MAJOR_FAULTS: major.whole or 0}
    is_reading = costlier_faults(totals) == MAJOR_FAULTS
    if current:
        rates = [
            now("CPU", "percent", series.CPU),
            now("RSS", "bytes", series.RSS),
            now("minor/s", "count", series.MINOR_RATE),
            now("major/s", "count", series.MAJOR_RATE),
        ]
        columns = [*rates, *reading, cpu_time, minor, major]
    else:
        unsure = {n for n, row in enumerate(rows.values()) if _ended_unsampled(row.timeline)}
        sizes = [replace(peak("peak RSS", "bytes", series.RSS), partial=unsure), cpu_time]
        columns = [
            *([major, minor, *reading, *sizes] if is_reading else [minor, major, *sizes, *reading]),
            peak("peak CPU", "percent", series.CPU),
            peak("peak minor/s", "count", series.MINOR_RATE),
        ]
        columns = [column for column in columns if any(map(known, column.values))]
    names, essential = [row.label for row in rows.values()], 4
    if current and is_reading:
        essential += len(reading)
    return Sheet("process", names, columns, list(rows), False, before_bar=essential)


def tree_order(parents: Sequence[int | None], ranking: Sequence[int]) -> dict[int, str]:
    """Orders table rows as a tree, given each row's parent index in `parents`.

    Returns {row index: prefix to draw before its name, such as `├ `}, in display order. `ranking`
    lists the rows in sorted order. A subtree ranks as high as its best-ranked row, and sibling
    subtrees are shown in that order.
    """
    children: defaultdict[int | None, list[int]] = defaultdict(list)
    placed: set[int] = set()
    for first in ranking:
        row: int | None = first
        chain = set()
        while row is not None and row not in placed:
            placed.add(row)
            chain.add(row)
            parent = None if parents[row] in chain else parents[row]  # reused pids can make a loop
            children[parent].append(row)
            row = parent
    branches = {}
    pending = [(root, "", "") for root in reversed(children[None])]
    while pending:
        node, branch, indent = pending.pop()
        branches[node] = branch
        for place, child in enumerate(reversed(children[node])):
            fork, stem = ("├ ", "│ ") if place else ("└ ", "  ")
            pending.append((child, indent + fork, indent + stem))
    return branches


def _current(timeline: Timeline, name: str) -> float | None:
    values = timeline.series.get(name)
    return values[-1] if values and not timeline.ended else None


def _read_per_major_fault(timeline: Timeline) -> float | None:
    """Returns the mean number of bytes that a process read from disk per major page fault.

    Returns None if that is unknown. Also returns None if the disk reads may have been caused by
    read() calls rather than by page faults.
    """
    sizes = timeline.series.get(series.READ_SUM, ())
    # The sample after an exit has faults, but no bytes.
    last = next((index for index in reversed(range(len(sizes))) if known(sizes[index])), None)
    if last is None:
        return None
    sums = timeline.values_at(last)
    read, faults = sums[series.READ_SUM], sums.get(series.MAJOR_SUM)
    call_bytes, calls = sums.get(series.CALL_BYTES_SUM, nan), sums.get(series.CALLS_SUM, nan)
    return read / faults if faults and is_read_by_faults(read, call_bytes, calls) else None


def _label(timeline: Timeline, *remarks: str) -> str:
    remark = ", ".join([*remarks, "ended"] if timeline.ended else remarks)
    name = f"{timeline.pid} {timeline.command}" if timeline.pid else timeline.command
    return name + (remark and f" ({remark})")


def _ended_unsampled(timeline: Timeline) -> bool:
    """Returns whether a process exited with no RSS sample in the second half of its life."""
    sizes = zip(timeline.times, timeline.series.get(series.RSS, ()), strict=False)
    sampled = [time for time, size in sizes if known(size)] if timeline.ended else []
    return bool(sampled) and 2 * sampled[-1] < timeline.start_of(0) + timeline.times[-1]
