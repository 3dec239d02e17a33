"""Chrome's trace event format, for Perfetto: a track for each unit, and counters for processes."""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from math import isfinite

import numpy as np

from ctview.model import timeline as series
from ctview.model.profile import UNACCOUNTED
from ctview.model.timeline import Timeline
from ctview.output.document import number
from ctview.output.exports.frames import Frames, Tree
from ctview.output.exports.speedscope import json_list

_COUNTERS = (
    *(series.MINOR_RATE, series.MAJOR_RATE, series.CPU),
    *(series.RSS, series.RSS_ANON, series.RSS_FILE, series.VIRTUAL, series.SWAP),
)
_quoted = lru_cache(maxsize=1 << 16)(json.dumps)


def write(frames: Frames) -> Iterator[str]:
    trees, timelines = frames.trees, frames.profile.timelines
    origin = min((tree.unit.start for tree in trees if tree.unit.start is not None), default=0.0)
    events = chain(
        (each for n, tree in enumerate(trees, 1) for each in _slices(frames, tree, n, origin)),
        (each for n, line in enumerate(timelines, len(trees) + 1) for each in _counters(line, n)),
    )
    about = json.dumps({"metric": frames.metric, "unit": frames.unit})
    yield f'{{"displayTimeUnit":"ms","otherData":{about},"traceEvents":'
    yield from json_list(events)
    yield "}\n"


def _track(pid: int, name: str) -> str:
    return json.dumps(
        {"ph": "M", "name": "process_name", "pid": pid, "tid": 0, "args": {"name": name}}
    )


def _slices(frames: Frames, tree: Tree, pid: int, origin: float) -> Iterator[str]:
    """Stacks have no clock, so they stand side by side from the unit's start."""

    def event(name: str, view: str, start: int, end: int) -> str:
        times = f'"ts":{start // scale},"dur":{(end - start) // scale}'
        if not whole:
            times = f'"ts":{start / scale},"dur":{(end - start) / scale}'
        return (
            f'{{"ph":"X","name":{_quoted(name)},"cat":{_quoted(view)},"pid":{pid},"tid":0,{times}}}'
        )

    is_time = frames.unit == "seconds"
    costs = np.concatenate([[0.0], tree.own, [tree.rest]])
    whole = is_time or not (costs % 1).any()
    scale = 1 if whole else 1000  # a trace resolves thousandths
    start = tree.unit.start - origin if is_time and tree.unit.start is not None else 0.0
    # Rounding the edges, and not the lengths, keeps every slice inside its parent.
    edges = np.rint(np.cumsum(costs) * (1e6 if is_time else scale)) + round(start * 1e6)
    first, covered, last = int(edges[0]), int(edges[-2]), int(edges[-1])
    yield _track(pid, tree.name)
    yield event(tree.name, "unit", first, last)
    views = frames.profile.entries.view
    for frame, opens, closes in zip(frames.of(tree), edges, edges[tree.ends], strict=False):
        if closes > opens:
            yield event(frame.name, views[frame.entry], int(opens), int(closes))
    if first < covered < last:
        yield event(UNACCOUNTED, "unit", covered, last)


def _counters(timeline: Timeline, pid: int) -> Iterator[str]:
    """A counter holds from its time onwards, while a sample covers the interval before its time."""
    yield _track(pid, f"{timeline.command} ({timeline.pid})")
    times, usual = timeline.times, timeline.usual_interval()
    for index, time in enumerate(times):
        values = timeline.values_at(index)
        opens = times[index - 1] if index else time - values.get(series.INTERVAL, usual)
        for at in [max(0.0, opens), *([time] if index == len(times) - 1 else [])]:
            for name in _COUNTERS:
                if name in values and isfinite(values[name]):
                    counter = {"ph": "C", "name": name, "pid": pid, "tid": 0, "ts": round(at * 1e6)}
                    yield json.dumps({**counter, "args": {"value": number(values[name])}})
