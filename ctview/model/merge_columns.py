"""Accumulates the columns of a merge, which reach millions of rows, in little memory."""

from __future__ import annotations

from array import array
from collections import defaultdict
from operator import sub

import numpy as np

from ctview.model.arrays import CHUNK, Nodes, chunks
from ctview.model.costs import Costs, Floats, Ints, few_known, floats, ints, unknowns


class _Column:
    def __init__(self) -> None:
        self.run = floats()
        self.strays: list[tuple[int, bytes]] = []  # a row, and the values from there on

    def put(self, start: int, values: Floats) -> None:
        if (rows := few_known(values)) is not None:
            self.strays += [(start + row, values[row : row + 1].tobytes()) for row in rows]
        elif start - len(self.run) > max(8 * len(values), len(self.run)):
            self.strays.append((start, values.tobytes()))
        else:
            self._pad(start)
            self.run.extend(values)

    def finished(self, length: int) -> Floats:
        self._pad(length)
        with memoryview(self.run).cast("B") as space:
            while self.strays:
                row, values = self.strays.pop()
                space[8 * row : 8 * row + len(values)] = values
        return self.run

    def equals(self, other: _Column) -> bool:
        if len(self.run) != len(other.run) or self.strays != other.strays:
            return False
        steps = chunks(len(self.run))
        return all(self.run[step].tobytes() == other.run[step].tobytes() for step in steps)

    def _pad(self, length: int) -> None:
        while len(self.run) < length:  # in steps, so that a long gap is not in memory twice
            self.run.extend(unknowns(min(length - len(self.run), CHUNK)))


class GrowingCosts:
    """Accumulates cost columns for a merge.

    Gaps in a column are not padded with NaN until `finished` is called. So a metric that few rows
    have takes little memory during the merge.
    """

    def __init__(self) -> None:
        self._own: dict[str, _Column] = defaultdict(_Column)
        self._total: dict[str, _Column] = defaultdict(_Column)
        self._count = floats()

    def extend(self, added: Costs) -> None:
        for columns, new in ((self._own, added.own), (self._total, added.total)):
            for metric, values in new.items():
                columns[metric].put(len(self._count), values)
        self._count.extend(added.count)

    def finished(self) -> Costs:
        """Returns the full columns. Equal self and total columns share one array.

        Calling `extend` afterwards invalidates the result.
        """
        own, total, length = self._own, self._total, len(self._count)
        total = total | {m: own[m] for m in total if m in own and own[m].equals(total[m])}
        return Costs(
            {metric: column.finished(length) for metric, column in own.items()},
            {metric: column.finished(length) for metric, column in total.items()},
            self._count,
        )


class Runs:
    """A run-length encoded column, for ids that seldom change from one row to the next."""

    def __init__(self) -> None:
        self._ids, self._lengths = ints(), ints()

    def extend(self, ids: Nodes) -> None:
        if len(ids):
            starts = [0, *(np.flatnonzero(ids[1:] != ids[:-1]) + 1).tolist()]
            self._ids.extend(ids[starts].tolist())
            self._lengths.extend(map(sub, [*starts[1:], len(ids)], starts))

    def finished(self) -> Ints:
        column = ints()
        for value, length in zip(self._ids, self._lengths, strict=True):
            column.extend(array("i", [value]) * length)
        return column
