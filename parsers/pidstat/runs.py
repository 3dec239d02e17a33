"""Puts pidstat's rows on one time axis, and works out how long each interval was."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from ctview.parsers.pidstat.lines import Banner, Clock, Heading, PidstatSample
from ctview.parsers.profile_helpers import Warn

_DAY = 24 * 3600
_MOST_STEPS_LATE = 10  # a longer gap is more likely one between two runs


@dataclass(eq=False)
class Interval:
    end: int
    start: int | None  # where a heading gives it
    # how often its heading was printed since the last row; `-h` prints one per interval
    headings: int
    line: int
    rows: dict[tuple[int | None, tuple[str, ...]], PidstatSample] = field(default_factory=dict)
    length: float | None = None


@dataclass(eq=False)
class PidstatRun:
    """The sampling intervals that one run of pidstat printed."""

    host: str
    intervals: list[Interval] = field(default_factory=list)
    first_heading: int | None = None  # its time; the first intervals may have no rows

    @property
    def start(self) -> float:
        first = self.intervals[0]
        if self.first_heading is not None:
            return min(self.first_heading, first.end)
        return first.end - (first.length or 0) * max(first.headings, 1)

    @property
    def is_snapshot(self) -> bool:
        """Returns whether pidstat ran with no interval, and so printed averages since boot."""
        return len(self.intervals) == 1 and self.intervals[0].start == self.intervals[0].end


def read_runs(lines: Iterable[Banner | Heading | PidstatSample], warn: Warn) -> list[PidstatRun]:
    reader = _Reader(warn)
    for line in lines:
        if isinstance(line, PidstatSample):
            reader.row(line)
        elif isinstance(line, Heading):
            reader.heading(line)
        else:
            reader.banner(line)
    runs = [run for run in reader.runs if run.intervals]
    for run in runs:
        _measure(run.intervals, warn)
    return runs


def time_of_day(runs: list[PidstatRun], time: float) -> int | None:
    """Converts `time`, in seconds since pidstat's first timestamp, to seconds since midnight.

    Returns None if the timestamps leave the time of day ambiguous, or disagree about it.
    """
    offsets = set()
    for run in runs:
        for interval in run.intervals:
            clock = next(iter(interval.rows.values())).clock
            if clock.period != _DAY:  # the time zone or the half of the day is unknown
                return None
            offsets.add((clock.seconds - interval.end) % _DAY)
    return round(offsets.pop() + time) % _DAY if len(offsets) == 1 else None


class _Reader:
    def __init__(self, warn: Warn) -> None:
        self.runs = [PidstatRun("")]
        self._warn = warn
        self._date: str | None = None
        self._other_day = False
        self._clock: Clock | None = None
        self._now = self._latest = 0
        self._heading_time: int | None = None
        self._start: int | None = None  # of an interval that has no rows yet
        self._headings: Counter[tuple[str, ...]] = Counter()

    def banner(self, banner: Banner) -> None:
        self._other_day |= self._date not in (None, banner.date)
        self._date = banner.date
        self._begin_run(banner.host)

    def heading(self, heading: Heading) -> None:
        self._headings[heading.columns] += 1
        if heading.clock is None:
            return
        time = self._time(heading.clock, heading.line)
        if time == self._heading_time:
            return  # another table of the same interval
        intervals = self.runs[-1].intervals
        after_idle_interval = self._start is not None and time > self._start
        # An interval starts where the last one ended.
        follows = not intervals or time == intervals[-1].end or after_idle_interval
        if not follows and len(intervals) == 1 and self._heading_time is None:
            follows = time < intervals[0].end  # the first table lost its heading, this is the next
        if not follows:
            self._begin_run(self.runs[-1].host)
        self._heading_time = self._start = time
        if not self.runs[-1].intervals and self.runs[-1].first_heading is None:
            self.runs[-1].first_heading = time

    def row(self, row: PidstatSample) -> None:
        time = self._time(row.clock, row.line)
        intervals = self.runs[-1].intervals
        if intervals and time < intervals[-1].end:
            self._warn(
                row.line,
                "in pidstat's timestamps, the clock goes back; these samples are put after "
                "the earlier ones",
            )
            step = intervals[-1].end - intervals[-2].end if len(intervals) > 1 else 1
            time = self._now = intervals[-1].end + step
        key = row.pid, row.columns
        # A clock in whole seconds can show one time at the end of two intervals.
        if not intervals or time != intervals[-1].end or (row.pid and key in intervals[-1].rows):
            start = self._start if self._start is not None and self._start <= time else None
            intervals.append(Interval(time, start, self._headings[row.columns], row.line))
        intervals[-1].rows[key] = row
        self._start = None
        self._headings.clear()

    def _begin_run(self, host: str) -> None:
        self.runs.append(PidstatRun(host))
        self._heading_time = self._start = None
        self._headings.clear()

    def _time(self, clock: Clock, line: int) -> int:
        """Converts a pidstat timestamp to seconds since the first one, continuing past midnight."""
        last, self._clock = self._clock, clock
        if last is None:
            return self._now
        if clock.period != last.period or (self._other_day and clock.period):
            self._warn(
                line,
                "this pidstat run has another date or clock format, so the timeline shows it "
                "right after the earlier runs",
            )
            self._now = self._latest
        else:
            step = clock.seconds - last.seconds
            if clock.period:  # take the shorter way around the clock
                step = (step + clock.period // 2) % clock.period - clock.period // 2
            self._now += step
        self._other_day = False
        self._latest = max(self._latest, self._now)
        return self._now


def _measure(intervals: list[Interval], warn: Warn) -> None:
    """Sets the length in seconds of each pidstat sampling interval, and warns of gaps.

    pidstat sleeps for a fixed time, but its timestamps can be one second off. So an interval within
    a second of the usual length is given that length.
    """
    steps: list[float | None] = []
    for before, interval in zip([None, *intervals], intervals, strict=False):
        if interval.start is not None:
            steps.append(interval.end - interval.start)
        elif before:
            steps.append((interval.end - before.end) / max(interval.headings, 1))
        else:
            steps.append(None)
    votes = Counter(max(round(step), 1) for step in steps if step)
    if not votes:
        return
    usual = min(votes, key=lambda step: (-votes[step], step))
    if votes[usual] == 1 and max(votes) < 3 * usual:  # late samples keep the mean
        usual = round(sum(votes) / len(votes))
    neighbours = zip([None, *intervals], intervals, steps, [*steps[1:], None], strict=False)
    for before, interval, step, next_step in neighbours:
        interval.length = usual
        if step is None or abs(step - usual) <= 1:
            continue
        # Rows that were cut out leave a multiple of the usual step, and no short step after it.
        is_made_up_for = next_step is not None and next_step < usual - 1
        is_off_beat = step % usual > 0 and step < _MOST_STEPS_LATE * usual
        is_late = is_made_up_for or (is_off_beat and _follows_at_once(before, interval))
        if interval.start is not None or step < 2 * usual - 1 or is_late:
            interval.length = step  # its rates cover the time that really passed
        else:
            warn(
                interval.line,
                "samples are missing before this row, or pidstat was delayed; "
                "page faults in the gap are not counted",
            )


def _follows_at_once(before: Interval | None, interval: Interval) -> bool:
    """Returns whether pidstat printed `interval` directly after `before`.

    At most one heading and one blank line may stand between their rows.
    """
    if before is None or interval.headings > 1:
        return False
    lines_between = interval.line - max(row.line for row in before.rows.values()) - 1
    return lines_between <= 2 * interval.headings
