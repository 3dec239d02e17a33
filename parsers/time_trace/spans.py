"""Turns a trace's events into columns of spans. Times are whole microseconds."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from ctview.model.arrays import Nodes
from ctview.parsers.time_trace import kinds
from ctview.parsers.time_trace.columns import numbered
from ctview.parsers.time_trace.event_table import EventTable

_LATEST = 2.0**52  # later times would not stay exact


class Spans:
    """The timed spans of a trace in columns, with a row for each event.

    Events that are not valid spans have the kind `OTHER`.
    """

    def __init__(self, table: EventTable, warnings: list[str]) -> None:
        self._details, self.places, self.is_cut = table.details, table.places, table.is_cut
        self.began = table.began if 0 < table.began < _LATEST else None
        self.names = list(table.names)
        self.has_paired_events = "b" in table.marks  # as headers have from Clang 19 on
        self.name, start, duration, thread = table.columns()
        self.kind = np.array(list(map(kinds.kind_of, self.names)), np.int8)[self.name]
        broken = self._pair(table.marks, start, duration, thread)
        timed = duration >= 0
        sound = timed & (start >= 0) & (start < _LATEST) & (duration < _LATEST)
        broken += int(timed.sum() - sound.sum())
        if broken and not self.is_cut:
            warnings.append(f"skipped trace events with no start or no end: {broken}")
        self.kind[~sound] = kinds.OTHER
        self.start = np.where(sound, start, 0).astype(np.int64)
        self.end = self.start + np.where(sound, duration, 0).astype(np.int64)
        totals = self.of(kinds.TOTAL)
        self.totals = {
            self.names[name].removeprefix("Total "): time
            for name, time in zip(
                self.name[totals].tolist(),
                (self.end[totals] - self.start[totals]).tolist(),
                strict=True,
            )
        }
        self.real = sound & (self.kind != kinds.TOTAL)
        self.thread = np.zeros(len(start), np.intp)  # 0 is the main thread
        if self.real.any():
            main = thread[next(iter(self.of(kinds.ROOT)), self.real.argmax())]
            others = self.real & (thread != main)
            self.thread[others] = np.unique(thread[others], return_inverse=True)[1] + 1

    def _pair(self, marks: list[str], start: Nodes, duration: Nodes, thread: Nodes) -> int:
        """Pairs the trace's begin and end events, and fills in `duration` for each begin event.

        Returns the number of events that should have a duration but still lack one.
        """
        untimed, pairs = np.flatnonzero(duration < 0), marks.count("b")
        if marks[: 2 * pairs] == ["b", "e"] * pairs:  # as Clang writes them
            opens, closes = untimed[: 2 * pairs : 2], untimed[1 : 2 * pairs : 2]
        else:
            tracks = zip(thread[untimed].tolist(), self.name[untimed].tolist(), strict=True)
            opens, closes = (untimed[indexes] for indexes in _matched(marks, tracks))
        duration[opens] = start[closes].clip(-1, _LATEST) - start[opens].clip(-1, _LATEST)
        return pairs + marks.count("X") - int((duration[opens] >= 0).sum())

    def replace_headers(self, headers: Sequence[tuple[str, int, int]]) -> None:
        """Replaces all header spans with new ones, each given as a path, a start and an end."""
        self.kind[self.kind == kinds.HEADER] = kinds.OTHER
        paths, starts, ends = zip(*headers, strict=True)
        self._details += paths

        def extended(column: Nodes, values: object) -> Nodes:
            return np.concatenate((column, np.full(len(paths), values, column.dtype)))

        self.name = extended(self.name, self._code("Source"))
        self.kind = extended(self.kind, kinds.HEADER)
        self.start, self.end = extended(self.start, starts), extended(self.end, ends)
        self.real, self.thread = extended(self.real, True), extended(self.thread, 0)

    def _code(self, name: str) -> int:
        return self.names.index(name) if name in self.names else -1

    def of(self, kind: int) -> Nodes:
        found: Nodes = (self.kind == kind).nonzero()[0]
        return found

    def named(self, name: str) -> Nodes:
        return np.flatnonzero((self.name == self._code(name)) & self.real)

    def details(self, positions: Nodes) -> tuple[list[str], Nodes]:
        """Returns the distinct `detail` texts of the events with the indexes `positions`.

        The second item of the result has, for each of those events, the index of its text in the
        list.
        """
        return numbered(self.each_detail(positions))

    def each_detail(self, positions: Nodes) -> list[str]:
        details = self._details
        return [details[at] for at in positions.tolist()]


def _matched(marks: list[str], tracks: Iterable[Hashable]) -> tuple[list[int], list[int]]:
    waiting: dict[Hashable, list[int]] = {}
    opens, closes = [], []
    for at, (mark, track) in enumerate(zip(marks, tracks, strict=True)):
        if mark == "b":
            waiting.setdefault(track, []).append(at)
        elif mark == "e" and (begun := waiting.get(track)):
            opens.append(begun.pop())
            closes.append(at)
    return opens, closes
