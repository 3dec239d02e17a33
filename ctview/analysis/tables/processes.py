"""Builds the table of processes and threads from a profile's timelines."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from math import nan
from typing import NamedTuple, TypeAlias

from ctview.analysis.tables.sheet import Column, Sheet
from ctview.model.costs import known
from ctview.model.profile import Profile
from ctview.model.timeline import CPU, MINOR_RATE, RSS, Timeline

ProcessKey: TypeAlias = tuple[int, ...]  # pid, which use of that pid, and a thread's id


class ProcessRow(NamedTuple):
    """A process or thread, with its label in the table."""

    label: str
    timeline: Timeline


def process_rows(profile: Profile, only: ProcessKey | None = None) -> dict[ProcessKey, ProcessRow]:
    """Returns a row for each process and thread, or only for those under one key."""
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


def process_sheet(rows: Mapping[ProcessKey, ProcessRow]) -> Sheet:
    """Returns the table of faults, peak memory and peak CPU use for some processes."""
    outermost = min(map(len, rows), default=0)

    def column(
        label: str, unit: str, read: Callable[[Timeline], float | None], *, adds: bool = False
    ) -> Column:
        values = {key: read(row.timeline) for key, row in rows.items()}
        whole = sum(value or 0 for key, value in values.items() if len(key) == outermost)
        cells = [nan if value is None else value for value in values.values()]
        return Column(label, unit, cells, whole if adds else None)

    columns = [
        column("minor faults", "count", lambda each: each.minor_faults, adds=True),
        column("major faults", "count", lambda each: each.major_faults, adds=True),
        column("peak RSS", "bytes", lambda each: each.peak(RSS)),
        column("peak minor/s", "count", lambda each: each.peak(MINOR_RATE)),
        column("peak CPU", "percent", lambda each: each.peak(CPU)),
    ]
    present = [each for each in columns if any(map(known, each.values))]
    return Sheet("process", [row.label for row in rows.values()], present, list(rows), False)


def _label(timeline: Timeline, *remarks: str) -> str:
    remark = ", ".join([*remarks, *["ended"] * timeline.ended])
    name = f"{timeline.pid} {timeline.command}" if timeline.pid else timeline.command
    return name + (remark and f" ({remark})")
