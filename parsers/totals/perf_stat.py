"""Parses the output of `perf stat`: splits it into runs, and adds up the counters of each run."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from math import isclose, sqrt

from ctview.model.faults import MAJOR_FAULTS, MINOR_FAULTS
from ctview.model.profile import NOTE, Profile
from ctview.model.totals import PAGE_FAULTS, Spread
from ctview.parsers.input import Input
from ctview.parsers.text_helpers import decimal
from ctview.parsers.totals.build import RunTotals, Total, profile_of
from ctview.parsers.totals.counter_lines import ERROR, EventCount, counter_of

_HEADING = "Performance counter stats for "
_RUNS = re.compile(r" ?\((\d{1,9}) runs\):?$")
_SECONDS = re.compile(
    r"(\d{1,12}(?:[.,]\d{1,12}|(?= \+-)))(?: \+- (\d{1,12}(?:[.,]\d{1,12})?))?"
    r" seconds (time elapsed|user|sys)\b"
)
_CLOCKS = {"time elapsed": "wall", "user": "user", "sys": "system"}
_INTERVAL_HEADING = re.compile(r"\btime\b.{0,40}\bcounts (?:unit )?events")
# A row with no heading above it must be of one of these, or it could be any text.
_COMMON_EVENT = re.compile(
    r"(?:cpu_\w++/)?(?:(?:task|cpu)-clock|(?:page|minor|major)-faults|context-switches|cycles"
    r"|instructions|cache-(?:misses|references)|branch(?:es|-misses))(?:[:/]\w*+)?"
)
_OF_CORE = re.compile(r"(?:cpu_[a-z]++|armv\d_\w++|apple_\w++)/([\w.-]++):?(\w*+)/:?(\w*+)")
_MODIFIED = re.compile(r"(.+):([ukhpPGHISDWeb]{1,12})")
_METRICS = {
    "task-clock": "cpu",
    "duration_time": "wall",
    "user_time": "user",
    "system_time": "system",
    "faults": PAGE_FAULTS,
    "minor-faults": MINOR_FAULTS,
    "major-faults": MAJOR_FAULTS,
    "cs": "context-switches",
    "migrations": "cpu-migrations",
    "CPU-migrations": "cpu-migrations",
    "cpu-cycles": "cycles",
    "branch-instructions": "branches",
}
# ctview's unit for each of perf's, and the divisor. Other units, such as degrees, may not add up.
_UNITS = {
    "": ("count", 1),
    "Joules": ("count", 1),
    "msec": ("seconds", 1e3),
    "ms": ("seconds", 1e3),
    "us": ("seconds", 1e6),
    "ns": ("seconds", 1e9),
    "Bytes": ("bytes", 1),
    "MB": ("bytes", 1e-6),
    "MiB": ("bytes", 2**-20),
}
_MOST_EVENTS = 500  # each is a column of every row
_ALL_THE_TIME = (0.99, 1.02)  # what the shares of several kinds of core add up to, as printed


@dataclass
class _Listing:
    """The counters and times that `perf stat` printed for one run, as parsed."""

    has_heading: bool = False
    subject: str | None = None
    repeats: int = 1
    counters: dict[tuple[object, ...], EventCount] = field(default_factory=dict)
    clocks: dict[str, Total] = field(default_factory=dict)
    times: list[float] = field(default_factory=list)  # the ends of its intervals
    unread_line: int | None = None
    line: int = 0  # of its first figure

    def is_ended_by(self, counter: EventCount) -> bool:
        """Returns whether the counter belongs to the next run of `perf stat`."""
        if self.clocks:
            return True
        if not self.counters:
            return False
        if counter.time is None or not self.times:
            is_repeat = not self.has_heading and _key(counter) == next(iter(self.counters))
            return is_repeat or counter.time is not None or bool(self.times)
        return counter.time < self.times[-1]

    def add(self, counter: EventCount) -> None:
        """Adds a counter. An event that is listed in several groups is counted only once."""
        earlier = self.counters.get(_key(counter))
        if earlier is None or earlier.value is None:
            self.counters[_key(counter)] = counter
        if counter.time is not None and self.times[-1:] != [counter.time]:
            self.times.append(counter.time)

    def spread(self, error: float | None) -> Spread | None:
        if error is None or self.repeats < 2:
            return None
        return Spread(self.repeats, error * sqrt(self.repeats))


def parse(source: Input) -> Profile:
    runs: list[RunTotals] = []
    follows_intervals = False
    for listing in _listings(source):
        run = _run_of(listing, source.name)
        if follows_intervals and not listing.times and _is_summary(run, runs[-1]):
            run.totals.setdefault("wall", runs.pop().totals["wall"])
        if run.totals:
            runs.append(run)
        follows_intervals = bool(listing.times and run.totals)
    return profile_of("perf-stat", runs, source)


def _key(counter: EventCount) -> tuple[object, ...]:
    return counter.event, counter.cgroup, counter.time, counter.place


def _listings(source: Input) -> Iterator[_Listing]:
    listing = _Listing()
    for number, raw in source.lines():
        line = " ".join(raw.split())
        if _HEADING in line or line.startswith("# started on "):
            yield listing
            listing = _from_heading(line.partition(_HEADING)[2]) if _HEADING in line else _Listing()
        elif _INTERVAL_HEADING.search(line):
            if not listing.times:  # perf repeats this heading
                yield listing
                listing = _Listing(has_heading=True)
        elif seconds := _SECONDS.match(line):
            metric, value = _CLOCKS[seconds[3]], decimal(seconds[1])
            if metric in listing.clocks:
                yield listing
                listing = _Listing()
            if metric == "wall" or "wall" in listing.clocks:
                percent = ERROR.search(line)
                error = decimal(percent[1]) / 100 if percent else None
                if error is None and seconds[2] and value:
                    error = decimal(seconds[2]) / value
                listing.clocks[metric] = Total(value, "seconds", listing.spread(error))
                listing.line = listing.line or number
        elif counter := counter_of(raw):
            is_next = listing.is_ended_by(counter)
            is_open = not is_next and (listing.has_heading or listing.counters)
            if is_open or _can_start_run(counter, raw):
                if is_next:
                    yield listing
                    listing = _Listing()
                listing.add(counter)
                listing.line = listing.line or number
        elif not listing.clocks and _looks_like_a_counter(raw):
            listing.unread_line = listing.unread_line or number
    yield listing


def _looks_like_a_counter(raw: str) -> bool:
    """Returns whether a line that failed to parse looks like a damaged or truncated counter."""
    if not re.match(r'\s*+(?:\d|\{")', raw):
        return False
    has_fields = max(map(raw.count, ",;")) >= 4
    is_laid_out = has_fields or " # " in raw
    return not raw.endswith("\n") or (is_laid_out and bool(_COMMON_EVENT.search(raw)))


def _can_start_run(counter: EventCount, line: str) -> bool:
    """Returns whether a counter line is clearly from `perf stat`, even with no heading above it."""
    if counter.time is not None or re.search(
        r'"counter-value"|\d"?([,;|\t])[ "]*+\d++[.,]\d\d"?\1', line
    ):
        return True
    has_layout = re.search(rf"[\d>](?: {{6}}| msec ){re.escape(counter.event)}|\s#\s++\d", line)
    return bool(has_layout and _COMMON_EVENT.fullmatch(counter.event))


def _from_heading(rest: str) -> _Listing:
    runs = _RUNS.search(rest)
    subject = rest[: runs.start()] if runs else rest.removesuffix(":")
    if subject.startswith("'"):
        subject = subject[1:].removesuffix("'")
    return _Listing(True, subject or None, int(runs[1]) if runs else 1)


def _is_summary(run: RunTotals, intervals: RunTotals) -> bool:
    """Returns whether `run` only repeats the totals of `intervals`, and is not a separate run.

    `perf stat -I --summary` prints such a summary after the counts of the intervals.
    """
    shared = (run.totals.keys() & intervals.totals.keys()) - {"wall"}
    return bool(shared) and all(
        isclose(run.totals[metric].value, intervals.totals[metric].value, rel_tol=0.005)
        for metric in shared
    )


def _run_of(listing: _Listing, name: str) -> RunTotals:
    run, counters = RunTotals(listing.subject, line=listing.line), listing.counters.values()
    run.is_whole_system = (listing.subject or "").startswith(("system wide", "CPU(s) ")) or any(
        counter.is_of_cpus for counter in counters
    )
    is_task = listing.subject is not None and not run.is_whole_system
    uncounted: list[str] = []
    gauges: list[str] = []
    events = _events(listing, run.is_whole_system)
    if len(events) > _MOST_EVENTS:
        run.warnings.append(
            f"{name}: only the first {_MOST_EVENTS} events are read from the output of perf stat"
        )
    for event, parts in islice(events.items(), _MOST_EVENTS):
        bare, modes = _without_modifiers(event)
        total = _total(listing, parts, run.is_whole_system, is_user_mode=modes == {"u"})
        if total is None:
            (uncounted if parts[0].unit in _UNITS else gauges).append(event)
            continue
        metric = _METRICS.get(bare, bare)
        # For whole CPUs these clocks also run while nothing does.
        if bare == "cpu-clock" and is_task:
            metric = "cpu"
        elif bare == "task-clock" and run.is_whole_system:
            metric = bare
        if (modes and "u" not in modes) or metric in run.totals:
            metric = event
        if parts[0].unit == "Joules":
            metric += " (joules)"
        run.totals[metric] = total
    clocks = listing.clocks
    # With -I, perf prints zeros that it did not measure.
    if not any(clocks[metric].value for metric in ("user", "system") if metric in clocks):
        clocks = {metric: total for metric, total in clocks.items() if metric == "wall"}
    run.totals |= clocks
    if listing.times:
        run.totals["wall"] = _time_of_intervals(listing.times)
    run.add_cpu_time()
    if uncounted:
        run.warnings.append(f"{NOTE}perf could not count {', '.join(uncounted)}")
    if gauges:
        run.warnings.append(
            f"{NOTE}left out perf events whose values may be meaningless to sum, such as "
            f"temperatures: {', '.join(gauges)}"
        )
    if listing.unread_line:
        cause = "this line is malformed or cut short, and is left out"
        run.warnings.append(f"{name}:{listing.unread_line}: {cause}")
    return run


def _without_modifiers(event: str) -> tuple[str, set[str]]:
    """Splits an event such as `cycles:u` into its name and its privilege levels (`u`, `k`, `h`)."""
    modified = _MODIFIED.fullmatch(event)
    return (modified[1], set(modified[2]) & set("ukh")) if modified else (event, set())


def _events(listing: _Listing, is_whole_system: bool) -> dict[str, list[EventCount]]:
    """Groups the counters of a `perf stat` run by event.

    On a hybrid CPU, the counters of all core types form one event if they can be added up.
    """
    merged: defaultdict[tuple[str, str], list[EventCount]] = defaultdict(list)
    for counter in listing.counters.values():
        event = counter.event
        if of_core := _OF_CORE.fullmatch(event):
            event = f"{of_core[1]}:{of_core[2]}{of_core[3]}".removesuffix(":")
        merged[event, counter.cgroup].append(counter)
    events: defaultdict[str, list[EventCount]] = defaultdict(list)
    for (event, cgroup), counters in merged.items():
        kinds = {counter.event for counter in counters}
        can_merge = len(kinds) > 1 and event not in kinds
        if can_merge and not is_whole_system:
            shares = [_share_counted(moment) for moment in _by_interval_and_place(counters)]
            least = _ALL_THE_TIME[0] if listing.subject is None else 0
            can_merge = all(least <= share <= _ALL_THE_TIME[1] for share in shares if share)
        for counter in counters:
            name = event if can_merge else counter.event
            events[f"{name} in {cgroup}" if cgroup else name].append(counter)
    # Of `cycles` and `cycles:u`, the former gets the bare name.
    has_bare_twin = set()
    for event in events:
        bare, _ = _without_modifiers(event)
        if bare != event and bare in events:
            has_bare_twin.add(event)
    return dict(sorted(events.items(), key=lambda item: item[0] in has_bare_twin))


def _by_interval_and_place(counters: list[EventCount]) -> list[list[EventCount]]:
    """Groups `perf stat` counters that share both an interval and a CPU, core or thread.

    Counters with no value are dropped.
    """
    moments: defaultdict[object, list[EventCount]] = defaultdict(list)
    for counter in counters:
        if counter.value is not None:
            moments[counter.time, counter.place].append(counter)
    return list(moments.values())


def _share_counted(counters: list[EventCount]) -> float:
    return sum(counter.running for counter in counters)


def _total(
    listing: _Listing, counters: list[EventCount], is_whole_system: bool, *, is_user_mode: bool
) -> Total | None:
    """Adds up one `perf stat` event's counters over all intervals, CPUs, threads and core types.

    Returns None if perf did not count the event, or if the event's unit is not one that can be
    summed.
    """
    moments = _by_interval_and_place(counters)
    if not moments or moments[0][0].unit not in _UNITS:
        return None
    unit, divisor = _UNITS[moments[0][0].unit]
    values, shares = [], []
    for moment in moments:
        share = _share_counted(moment)
        if is_whole_system or len(moment) == 1 or not share:
            values.append(sum(counter.value or 0 for counter in moment))
            shares.append(share / len(moment))
        else:
            # perf scales each kind of core up as if the program had run only on that kind.
            values.append(round(sum((part.value or 0) * part.running for part in moment) / share))
            shares.append(share)
    counted, estimate = sum(shares) / len(shares), ""
    if counted < _ALL_THE_TIME[0]:
        estimate = (
            f"perf counted this event for {counted:.0%} of the time, and scaled it up to estimate "
            "the full count."
        )
    elif not is_whole_system and any(len(moment) > 1 for moment in moments):
        estimate = (
            "An estimate for a hybrid CPU. Each kind of core is weighted by the time that the "
            "program ran on it."
        )
    is_one_clock = counters[0].event.startswith("duration_time") and not listing.times
    value = (max(values) if is_one_clock else sum(values)) / divisor
    spread = listing.spread(counters[0].error) if len(counters) == 1 else None
    return Total(round(value, 9), unit, spread, estimate, is_user_mode and unit != "seconds")


def _time_of_intervals(times: list[float]) -> Total:
    """Returns the wall time that the intervals of `perf stat -I` cover.

    The intervals may be an excerpt of a longer run.
    """
    step = times[1] - times[0] if len(times) > 1 else times[0]
    if len(times) > 2 and times[0] > 1.5 * step:
        covered = times[-1] - times[0] + step
        return Total(
            covered,
            "seconds",
            estimate="The first intervals are missing from the output of `perf stat -I`.",
        )
    return Total(times[-1], "seconds")
