"""Parses the tables of sysstat's pidstat into one timeline for each process."""

from __future__ import annotations

from dataclasses import dataclass, field
from math import inf

from ctview.model.builder import ProfileBuilder
from ctview.model.errors import ParseError
from ctview.model.profile import Profile
from ctview.model.timeline import CPU, MAJOR_RATE, MINOR_RATE, TIME_OF_DAY, Timeline
from ctview.parsers.input import Input
from ctview.parsers.pidstat.lines import read_lines
from ctview.parsers.pidstat.runs import Interval, PidstatRun, read_runs, time_of_day
from ctview.parsers.profile_helpers import Warn, warner

FORMAT = "pidstat"

_RATES = (MINOR_RATE, MAJOR_RATE, CPU)


@dataclass
class _Sample:
    run: PidstatRun
    interval: Interval
    values: dict[str, float] = field(default_factory=dict)


@dataclass
class _Process:
    pid: int
    command: str
    samples: list[_Sample] = field(default_factory=list)


def parse(input: Input) -> Profile:
    builder = ProfileBuilder(FORMAT)
    warn = warner(builder, input.name)
    runs = read_runs(read_lines(input.lines(), warn), warn)
    processes = _processes(runs, warn)
    if not processes:
        cause = (
            "the pidstat report has no timestamped row of memory or CPU use; run `pidstat -r -u 1`"
        )
        raise ParseError(input.name, cause)
    origin = min(run.start for run in runs)
    began = time_of_day(runs, origin)
    for process in processes:
        timeline = _timeline(process, origin)
        if began is not None:
            timeline.facts[TIME_OF_DAY] = str(began)
        builder.add_timeline(timeline)
    return builder.build()


def _processes(runs: list[PidstatRun], warn: Warn) -> list[_Process]:
    processes: list[_Process] = []
    latest: dict[tuple[str, int], _Process] = {}
    for run in runs:
        if run.is_snapshot:
            line = run.intervals[0].line
            warn(
                line,
                "pidstat ran with no interval, so its CPU and page fault rates are averages since "
                "boot and are left out; give it an interval, as in `pidstat -r -u 1`",
            )
        elif run.intervals[0].length is None:
            line = run.intervals[0].line
            warn(
                line,
                "pidstat printed one sample only; a single sample has no known interval, so page "
                "faults are not counted",
            )
        for before, interval in zip([None, *run.intervals], run.intervals, strict=False):
            for row in interval.rows.values():
                values = row.values
                if run.is_snapshot:
                    values = {name: values[name] for name in values if name not in _RATES}
                if row.pid is None or not values:
                    continue
                process, command = latest.get((run.host, row.pid)), row.command
                if process and row.maybe_cut and process.command.startswith(command):
                    if command != process.command:
                        warn(row.line, "the pidstat report is cut short")
                    command = process.command
                # A new name in the next interval is an exec. After a gap, the PID was reused.
                if process is None or (
                    command != process.command
                    and process.samples[-1].interval not in (before, interval)
                ):
                    process = latest[run.host, row.pid] = _Process(row.pid, command)
                    processes.append(process)
                process.command = command
                if not process.samples or process.samples[-1].interval is not interval:
                    process.samples.append(_Sample(run, interval))
                process.samples[-1].values.update(values)
    return processes


def _timeline(process: _Process, origin: float) -> Timeline:
    timeline = Timeline(process.pid, process.command)
    samples = sorted(process.samples, key=lambda sample: sample.interval.end)
    joined: list[_Sample] = []
    for sample in samples:
        last = joined[-1] if joined else None
        # Two runs watched the same interval, perhaps with different options.
        if last and last.interval.end == sample.interval.end and last.run is not sample.run:
            last.values = sample.values | last.values
        else:
            joined.append(sample)
    for sample in joined:
        timeline.append(sample.interval.end - origin, sample.values)
    timeline.minor_faults = _faults(samples, MINOR_RATE)
    timeline.major_faults = _faults(samples, MAJOR_RATE)
    return timeline


def _faults(samples: list[_Sample], rate: str) -> float | None:
    """Returns the number of page faults in pidstat's samples, or None if no sample has the rate.

    `rate` is the key of a faults-per-second value. Each sample contributes that value multiplied by
    the length of its interval. If two pidstat runs cover the same period, only the earlier run
    counts for that period.
    """
    by_run: dict[PidstatRun, list[tuple[int, float, float]]] = {}
    for sample in samples:
        if rate in sample.values and (length := sample.interval.length):
            spans = by_run.setdefault(sample.run, [])
            spans.append((sample.interval.end, length, sample.values[rate]))
    faults, covered = 0.0, -inf
    for spans in sorted(by_run.values(), key=lambda spans: spans[0][0] - spans[0][1]):
        faults += sum(value * max(min(length, end - covered), 0) for end, length, value in spans)
        covered = max(covered, spans[-1][0])
    return round(faults, 2) if by_run else None
