"""Writes the Chrome trace format for Perfetto: a track per compile or run, and process counters."""

import json
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from math import isfinite

import numpy as np

from ctview.model import timeline as series
from ctview.model.profile import UNACCOUNTED, Unit
from ctview.model.timeline import Timeline
from ctview.output.exports.frames import Frames, FrameTree
from ctview.output.exports.speedscope import json_list
from ctview.output.json_fields import number

DEEPEST = 511  # Perfetto wrongly draws deeper frames at the top of the track
LARGEST = 2**63 // 1000  # microseconds; Perfetto counts nanoseconds in 64 bits
REST_OF_JOB = "(rest of the job)"  # a job's elapsed time beyond its cost in the metric
_EPOCH_TIMES = 1e9  # a later start is a Unix time, not seconds since recording began

# Perfetto names a counter's track by the event's name and its argument's.
_RATES = {
    series.MINOR_RATE: ("minor faults", "per second"),
    series.MAJOR_RATE: ("major faults", "per second"),
    series.CPU: ("CPU", "percent"),
}
_COUNTERS = _RATES | {
    series.RSS: ("resident", "bytes"),
    series.RSS_ANON: ("resident anonymous", "bytes"),
    series.RSS_FILE: ("resident file", "bytes"),
    series.VIRTUAL: ("virtual", "bytes"),
    series.SWAP: ("swapped", "bytes"),
}


def write(frames: Frames) -> Iterator[str]:
    """Yields the profile in Chrome's trace format, as strings that concatenate to one JSON file."""
    trees, timelines = tracks(frames), frames.profile.timelines
    placed = enumerate(zip(trees, _starts(frames, trees), strict=True), 1)
    slices = [_slices(frames, tree, pid, start) for pid, (tree, start) in placed]
    counters = [_counters(timeline, pid) for pid, timeline in enumerate(timelines, len(trees) + 1)]
    about = json.dumps({"metric": frames.metric, "unit": frames.unit})
    yield f'{{"otherData":{about},"traceEvents":'
    yield from json_list(chain.from_iterable(slices + counters))
    yield "}\n"


@lru_cache(maxsize=1 << 12)
def _quoted(text: str) -> str:
    """Returns text as a JSON string, leaving printable non-ASCII characters unescaped.

    Perfetto would display their escape sequences literally.
    """
    if text.isascii():
        return json.dumps(text)
    pieces = (
        char if char > "~" and char.isprintable() else json.dumps(char)[1:-1] for char in text
    )
    return f'"{"".join(pieces)}"'


def _track(pid: int, name: str) -> str:
    return (
        f'{{"ph":"M","name":"process_name","pid":{pid},"tid":0,"args":{{"name":{_quoted(name)}}}}}'
    )


def real_length(frames: Frames, unit: Unit) -> float:
    """Returns the elapsed seconds of a compile or run. Its track in the trace is that long.

    Returns 0 in two cases. One is that the exported metric is not a time. The other is that `unit`
    has no start time and the profile has no samples of process counters, such as memory use.
    """
    if frames.unit != "seconds" or (unit.start is None and not frames.profile.timelines):
        return 0.0
    return max(0.0, unit.duration or unit.total.get("wall", 0.0))


def tracks(frames: Frames) -> list[FrameTree]:
    """Returns the tree of stack frames for each track of the Chrome trace, one per compile or run.

    A job that took time but has no cost in the exported metric gets an empty tree.
    """
    costly, empty = {id(tree.unit) for tree in frames.trees}, np.zeros(0, np.int64)
    return frames.trees + [
        FrameTree(unit, unit.name or f"unit {number}", empty, empty, empty, empty, 0.0)
        for number, unit in enumerate(frames.profile.units, 1)
        if id(unit) not in costly and real_length(frames, unit)
    ]


def _starts(frames: Frames, trees: list[FrameTree]) -> list[float]:
    """Returns the start time of each tree's track in the trace, in seconds.

    The times are normally shifted so that the earliest becomes 0. The exception is a profile with
    process counters, such as memory use. There, a time that is relative to the start of the
    recording stays unchanged, so that the tracks line up with the counters.
    """
    starts = [tree.unit.start if frames.unit == "seconds" else None for tree in trees]
    known_starts = [start for start in starts if start is not None]
    first_date = min((start for start in known_starts if start > _EPOCH_TIMES), default=0.0)
    first = 0.0 if frames.profile.timelines else min(known_starts, default=0.0)
    return [
        0.0 if start is None else start - (first_date if start > _EPOCH_TIMES else first)
        for start in starts
    ]


def _slices(frames: Frames, tree: FrameTree, pid: int, start: float) -> Iterator[str]:
    """Yields the trace events of one compile or run.

    The stacks have no timestamps, so they are laid side by side from the track's start. If the
    elapsed time is known, it sets the track's length. If the costs add up to more than that length,
    they are all scaled down to fit.
    """

    def head(name: str, view: str) -> str:
        return f'{{"ph":"X","name":{_quoted(name)},"cat":{_quoted(view)},"pid":{pid},"tid":0,'

    def event(name: str, view: str, start: int, end: int) -> str:
        at, span = (start, end - start) if is_integral else (start / scale, (end - start) / scale)
        return f'{head(name, view)}"ts":{at},"dur":{span}}}'

    is_time = frames.unit == "seconds"
    costs = np.concatenate([[0.0], tree.own, [tree.rest]])
    is_integral = is_time or not (costs % 1).any()
    scale = 1 if is_integral else 1000  # a trace resolves thousandths
    cost, length = float(costs.sum()), real_length(frames, tree.unit)
    if 0 < length < cost:
        costs *= length / cost
    # Rounding the edges, and not the lengths, keeps every slice inside its parent.
    edges = np.rint(np.cumsum(costs) * (1e6 if is_time else scale)) + round(start * 1e6)
    first, covered, last = int(edges[0]), int(edges[-2]), int(edges[-1])
    end = max(last, first + round(length * 1e6))
    yield _track(pid, tree.name)
    yield event(tree.name, "unit", first, end)
    opens = edges[: len(tree.own)].astype(np.int64)
    lengths = edges[tree.ends].astype(np.int64) - opens
    if not is_integral:
        opens, lengths = opens / scale, lengths / scale
    views = frames.profile.entries.view
    labelled = frames.of(tree, lambda name, entry: head(name, views[entry]))
    for (depth, label, _, _), at, span in zip(
        labelled, opens.tolist(), lengths.tolist(), strict=True
    ):
        if span > 0 and depth < DEEPEST:
            yield f'{label}"ts":{at},"dur":{span}}}'
    if first < covered < last:
        yield event(UNACCOUNTED, "unit", covered, last)
    if first < last < end - 1:  # one microsecond may be a rounding error
        yield event(REST_OF_JOB, "unit", last, end)


def _counters(timeline: Timeline, pid: int) -> Iterator[str]:
    yield _track(pid, f"{timeline.command} ({timeline.pid})" if timeline.pid else timeline.command)
    for time, values in _steps(timeline):
        for key, (name, unit) in _COUNTERS.items():
            if key in values and isfinite(values[key]):
                counter = {"ph": "C", "name": name, "pid": pid, "tid": 0, "ts": round(time * 1e6)}
                yield json.dumps({**counter, "args": {unit: number(values[key])}})


def _steps(timeline: Timeline) -> Iterator[tuple[float, dict[str, float]]]:
    """Yields (time, dict of counter values) each time that a process's counters change.

    A ctview sample describes the interval before its time. A Chrome trace counter instead keeps its
    value until the next event. So this yields zeros for the rates, such as faults per second,
    wherever sampling stops. After the process exits, it yields zeros for the memory sizes too.
    """
    usual, covered = timeline.usual_interval(), None
    idle = {name: 0.0 for name in _RATES if name in timeline.series}
    for index, time in enumerate(timeline.times):
        values = timeline.values_at(index)
        length = values.get(series.INTERVAL, usual)
        if covered is not None and time - covered <= 1.5 * length:
            yield covered, values
        else:
            if covered is not None:  # pidstat prints no line for an idle process
                yield covered, idle
            yield max(0.0, time - length), values
        covered = time
    if covered is not None:
        yield covered, dict.fromkeys(timeline.series, 0.0) if timeline.ended else values | idle
