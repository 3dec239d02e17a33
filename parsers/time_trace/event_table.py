"""Stores the fields of decoded trace events in columns, so that the event objects can be freed."""

from collections import defaultdict
from itertools import count

import numpy as np

from ctview.model.arrays import Nodes
from ctview.parsers.time_trace.columns import column
from ctview.parsers.time_trace.schema import Event


class EventTable:
    def __init__(self) -> None:
        self.began = 0.0  # microseconds since the epoch
        self.is_cut = False  # the events that end last are missing, and those are the outermost
        self.names: dict[str, int] = defaultdict(count().__next__)
        self.details: list[str] = []
        self.places: dict[int, tuple[str, int]] = {}  # file and line, where an event has them
        self.marks: list[str] = []  # the `ph` of each event that has no duration
        self._parts: list[tuple[Nodes, ...]] = []

    def add(self, events: list[Event], *, one_thread: bool = False) -> None:
        names, duration = self.names, column([event.dur for event in events], "d")
        self._parts.append(
            (
                column([names[event.name] for event in events]),
                column([event.ts for event in events], "d"),
                duration,
                np.full(len(events), events[0].tid)
                if one_thread
                else column([event.tid for event in events], "d"),
            )
        )
        self.marks += [events[at].ph for at in (duration < 0).nonzero()[0].tolist()]
        if [event for event in events if event.args.file]:
            for at, event in enumerate(events, len(self.details)):
                if event.args.file:
                    self.places[at] = event.args.file, event.args.line
        self.details += [event.args.detail for event in events]

    def columns(self) -> list[Nodes]:
        """Returns the columns of name, start, duration and thread."""
        return [np.concatenate(parts) for parts in zip(*self._parts, strict=True)]
