"""A trace's events as columns of spans. Times are whole microseconds."""

from operator import attrgetter

import numpy as np

from ctview.model.forest import Nodes
from ctview.parsers.time_trace import kinds
from ctview.parsers.time_trace.columns import numbered
from ctview.parsers.time_trace.events import CutTrace, Event, Trace

_LATEST = 2.0**52  # later times would not stay exact


class Spans:
    """One position for each event. Events that are not spans have the kind OTHER."""

    def __init__(self, trace: Trace, warnings: list[str]) -> None:
        events = self._events = trace.events
        length = len(events)
        self.is_cut = isinstance(trace, CutTrace)
        self.began = trace.began if 0 < trace.began < _LATEST else None
        self.names, self.name = numbered(map(attrgetter("name"), events), length)
        self.kind = np.array(list(map(kinds.kind_of, self.names)), np.int8)[self.name]
        start = np.fromiter(map(attrgetter("ts"), events), np.float64, length)
        duration = np.fromiter(map(attrgetter("dur"), events), np.float64, length)
        broken, threads = self._pair(start, duration)
        timed = duration >= 0
        sound = timed & (start >= 0) & (start < _LATEST) & (duration < _LATEST)
        broken += int(timed.sum() - sound.sum())
        if broken and not self.is_cut:
            warnings.append(f"skipped spans with no start or no end: {broken}")
        self.kind[~sound] = kinds.OTHER
        self.start = np.where(sound, start, 0).astype(np.int64)
        self.end = self.start + np.where(sound, duration, 0).astype(np.int64)
        self.totals = {
            events[at].name.removeprefix("Total "): int(duration[at])
            for at in self.of(kinds.TOTAL).tolist()
        }
        self.real = sound & (self.kind != kinds.TOTAL)
        self.thread = np.zeros(length, np.intp)  # 0 is the main thread
        if threads != 1 and self.real.any():
            thread = numbered(map(attrgetter("tid"), events), length)[1]
            main = thread[next(iter(self.of(kinds.ROOT)), self.real.argmax())]
            self.thread = np.where(thread == main, 0, thread + 1)

    def _pair(self, start: Nodes, duration: Nodes) -> tuple[int, int]:
        """Gives each `b` event its duration. Returns the spans that lack one, and the threads."""
        untimed = np.flatnonzero(duration < 0)
        events = self.events(untimed)
        phases = list(map(attrgetter("ph"), events))
        pairs = phases.count("b")
        if phases[: 2 * pairs] == ["b", "e"] * pairs:  # as Clang writes them
            opens, closes = untimed[: 2 * pairs : 2], untimed[1 : 2 * pairs : 2]
        else:
            opens, closes = (untimed[each] for each in _matched(events))
        duration[opens] = start[closes] - start[opens]
        broken = pairs + phases.count("X") - int((duration[opens] >= 0).sum())
        return broken, int((self.name[untimed] == self._code("thread_name")).sum())

    def _code(self, name: str) -> int:
        return self.names.index(name) if name in self.names else -1

    def of(self, kind: int) -> Nodes:
        return np.flatnonzero(self.kind == kind)

    def named(self, name: str) -> Nodes:
        return np.flatnonzero((self.name == self._code(name)) & self.real)

    def events(self, positions: Nodes) -> list[Event]:
        return list(map(self._events.__getitem__, positions.tolist()))

    def details(self, positions: Nodes) -> tuple[list[str], Nodes]:
        """The distinct details of some spans, and which of them each has."""
        events = self._events
        return numbered([events[at].args.detail for at in positions.tolist()], len(positions))


def _matched(events: list[Event]) -> tuple[list[int], list[int]]:
    waiting: dict[tuple[int, str], list[int]] = {}
    opens, closes = [], []
    for at, event in enumerate(events):
        if event.ph == "b":
            waiting.setdefault((event.tid, event.name), []).append(at)
        elif event.ph == "e" and (begun := waiting.get((event.tid, event.name))):
            opens.append(begun.pop())
            closes.append(at)
    return opens, closes
