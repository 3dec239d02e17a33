"""Collects a running program's costs over time.

To bound the memory that this takes, old time intervals are merged into longer ones.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from ctview.model.activity import RESIDENT, Slices

SLICE = 0.05  # seconds; samples are never placed more exactly
_PIECE = 4096  # rows that are sealed together; a snapshot copies only the rest
_MOST_SAMPLES, _MOST_OTHER_ROWS = 120_000, 50_000
_ROOM_AFTER_MERGING = 0.6
_FINEST, _COARSEST_OF_SAMPLES = 1024, 128  # how many times shorter than its age a slice is


@dataclass
class LogContext:
    """The clock and the known thread and process ids, shared by all `SliceLog`s of one program."""

    origin: float = field(default_factory=time.monotonic)  # the monotonic time of second 0
    known_ids: set[int] = field(default_factory=set)  # of the threads and processes with a record

    def now(self) -> float:
        return time.monotonic() - self.origin


class SliceLog:
    """A growing table of costs by time interval and thread, for one metric.

    It is not thread-safe.
    """

    def __init__(self, context: LogContext, most_rows: int, *, are_samples: bool = False) -> None:
        """Starts an empty log of costs over time.

        Whenever the log has more than `most_rows` rows, old rows are merged into longer intervals.
        If `are_samples` is set, old rows may also be dropped at random. The remaining rows are then
        scaled up, so sums are right only on average.
        """
        self._context, self._most_rows, self._are_samples = context, most_rows, are_samples
        self._sealed: list[Slices] = []
        self._open = Slices()
        self._fineness = _FINEST

    def add(self, start: float, end: float, pid: int, tid: int, key: int, value: float) -> None:
        rows = self._open
        rows.start.append(start)
        rows.end.append(end)
        rows.pid.append(pid)
        rows.tid.append(tid)
        rows.key.append(key)
        rows.value.append(value)
        if len(rows.value) >= _PIECE:
            self._seal()

    def extend(self, pieces: Sequence[Slices], keys: Sequence[int], factor: float = 1) -> None:
        """Appends the rows of another log, given as its chunks, `pieces`.

        Each value is multiplied by `factor`. Each `key` (the id of a call stack or table row) is
        replaced by `keys[key]`.
        """
        from ctview.model.slice_sums import rekeyed  # numpy

        for piece in pieces:
            added = rekeyed(piece, keys, factor)
            for column, values in zip(self._open.columns(), added.columns(), strict=True):
                column.extend(values)  # type: ignore[attr-defined]
            if len(self._open) >= _PIECE:
                self._seal()

    def pieces(self) -> list[Slices]:
        """Returns the rows so far, as a list of chunks that later additions do not change."""
        return [*self._sealed, self._open.copied()]

    def _seal(self) -> None:
        from ctview.model.slice_sums import without_repeats  # numpy

        self._sealed.append(without_repeats(self._open))
        self._open = Slices()
        if sum(map(len, self._sealed)) > self._most_rows or len(self._sealed) > 1000:
            self._merge_old_rows()

    def _merge_old_rows(self) -> None:
        from ctview.model.slice_sums import coarser, thinned  # numpy

        known_ids, room = self._context.known_ids.copy(), _ROOM_AFTER_MERGING * self._most_rows
        coarsest = _COARSEST_OF_SAMPLES if self._are_samples else 1
        self._fineness = min(2 * self._fineness, _FINEST)
        rows = coarser(self._sealed, self._fineness, SLICE, known_ids)
        while len(rows) > room and self._fineness > coarsest:
            self._fineness //= 2
            rows = coarser([rows], self._fineness, SLICE, known_ids)
        if len(rows) > room and self._are_samples:
            rows = thinned(rows, room)
        self._sealed = [rows]
        # What is left follows the number of distinct stacks, as the profile's own size does.
        self._most_rows = max(self._most_rows, round(1.25 * len(rows)))


class SliceLogs(dict[str, SliceLog]):
    """A dictionary with a `SliceLog` for each metric, which is created on first use."""

    def __init__(self, context: LogContext, *, has_stacks: bool = False) -> None:
        self._context, self._has_stacks = context, has_stacks

    def __missing__(self, metric: str) -> SliceLog:
        are_samples = self._has_stacks and metric != RESIDENT  # that has exact changes
        most_rows = _MOST_SAMPLES if are_samples else _MOST_OTHER_ROWS
        self[metric] = SliceLog(self._context, most_rows, are_samples=are_samples)
        return self[metric]

    def pieces(self) -> dict[str, list[Slices]]:
        return {metric: log.pieces() for metric, log in self.items()}
