"""Stores costs in columns. NaN stands for a value that the input does not give."""

from __future__ import annotations

import sys
from array import array
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from itertools import compress
from math import nan
from operator import add
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    Floats: TypeAlias = array[float]
    Ints: TypeAlias = array[int]
else:
    Floats = Ints = array

Values: TypeAlias = Mapping[str, float]
WORTH_NUMPY = 20_000  # rows; for fewer, importing it costs more than it saves


def floats() -> Floats:
    """Returns an empty column of floats."""
    return array("d")


def ints() -> Ints:
    """Returns an empty column of integers."""
    return array("i")


def unknowns(length: int) -> Floats:
    """Returns a column of `length` unknown values."""
    return array("d", [nan]) * length


def known(value: float) -> bool:
    """Returns whether a value is known. NaN stands for a value that the input does not give."""
    return value == value


def any_known(column: Floats) -> bool:
    """Returns whether the column holds any known value."""
    if column and known(column[0]):
        return True
    if len(column) >= WORTH_NUMPY:
        import numpy as np

        return not np.isnan(column).all()
    return column.tobytes() != unknowns(len(column)).tobytes() and any(map(known, column))


def few_known(column: Floats) -> list[int] | None:
    """Returns the indexes of the values that are not NaN, if the column is long and mostly NaN.

    Returns None for any other column.
    """
    if column.typecode != "d" or len(column) < 256 or sum(map(known, column[-256::16])) > 1:
        return None
    import numpy as np

    is_known = ~np.isnan(column)
    is_sparse = np.count_nonzero(is_known) * 32 < len(column)
    return np.flatnonzero(is_known).tolist() if is_sparse else None


def is_peak(metric: str) -> bool:
    """Returns whether the metric is a peak. Peaks combine by taking the largest, not the sum."""
    return metric.startswith("peak_")


@dataclass
class Costs:
    """Columns of self cost (`own`), inclusive cost (`total`) and count, with a value
    for each row.
    """

    own: dict[str, Floats] = field(default_factory=dict)
    total: dict[str, Floats] = field(default_factory=dict)
    count: Floats = field(default_factory=floats)

    def __len__(self) -> int:
        return len(self.count)

    def append(self, own: Values, total: Values, count: float | None) -> None:
        for columns, values in ((self.own, own), (self.total, total)):
            for metric in values:
                if metric not in columns:
                    columns[metric] = unknowns(len(self))
            for metric, column in columns.items():
                column.append(values.get(metric, nan))
        self.count.append(nan if count is None else count)

    def extend(self, other: Costs) -> None:
        for columns, added in ((self.own, other.own), (self.total, other.total)):
            for metric in added:
                if metric not in columns:
                    columns[metric] = unknowns(len(self))
            for metric, column in columns.items():
                column.extend(added[metric] if metric in added else unknowns(len(other)))
        self.count.extend(other.count)

    def take(self, rows: Sequence[int]) -> Costs:
        if is_long := len(rows) >= WORTH_NUMPY:
            import numpy as np

            places = np.asarray(rows)
            is_run = (np.diff(places) == 1).all()

        def pick(column: Floats) -> Floats:
            if not is_long:
                return array("d", map(column.__getitem__, rows))
            if is_run:
                return column[rows[0] : rows[-1] + 1]
            return array("d", np.asarray(column)[places].tobytes())

        return Costs(
            {metric: pick(column) for metric, column in self.own.items()},
            {metric: pick(column) for metric, column in self.total.items()},
            pick(self.count),
        )

    def known_in(self, rows: Ints) -> Costs:
        """Returns a new `Costs` with only the given `rows`.

        Unlike `take`, it may omit a metric whose values are all unknown (NaN) in those rows.
        """
        if len(rows) < WORTH_NUMPY:
            return self.take(rows)
        import numpy as np

        span = slice(np.min(rows), np.max(rows) + 1)
        own, total = (
            {
                metric: column
                for metric, column in side.items()
                if not np.isnan(np.asarray(column)[span]).all()
            }
            for side in (self.own, self.total)
        )
        return Costs(own, total, self.count).take(rows)

    def summed(self, groups: Sequence[int], length: int) -> Costs:
        """Returns a new table of `length` rows, with the sum of each group of this table's rows.

        Row `n` is added to row `groups[n]` of the result. Unknown values are left out of the sums.
        """
        sums = Costs()
        sums.add_at(groups, self, length)
        return sums

    def add_at(self, rows: Sequence[int], added: Costs, length: int) -> None:
        """Grows this table to `length` rows, and adds each row `n` of `added` to row `rows[n]`."""
        self.extend(Costs(count=unknowns(length - len(self))))
        for sums, columns in ((self.own, added.own), (self.total, added.total)):
            for metric, column in columns.items():
                if metric not in sums:
                    sums[metric] = unknowns(length)
                _add_known(sums[metric], rows, column, metric)
        _add_known(self.count, rows, added.count, "count")

    def own_at(self, row: int) -> dict[str, float]:
        return _known_values(self.own, row)

    def total_at(self, row: int) -> dict[str, float]:
        return _known_values(self.total, row)

    def count_at(self, row: int) -> int | None:
        return round(self.count[row]) if known(self.count[row]) else None


def _add_known(sums: Floats, rows: Sequence[int], column: Floats, metric: str) -> None:
    """Adds `column[i]` to `sums[rows[i]]` for each `i`, skipping unknown (NaN) values."""
    if len(column) < WORTH_NUMPY and "numpy" not in sys.modules:  # not worth importing it
        combine = max if is_peak(metric) else add
        for row, value in zip(rows, column, strict=True):
            if known(value):
                sums[row] = combine(sums[row], value) if known(sums[row]) else value
        return
    import numpy as np

    is_known, totals = ~np.isnan(column), np.asarray(sums)
    chosen = slice(None) if is_known.all() else is_known  # a slice copies nothing
    targets, values = np.asarray(rows, np.intp)[chosen], np.asarray(column)[chosen]
    if is_peak(metric):
        np.fmax.at(totals, targets, values)
    else:
        totals[targets[np.isnan(totals[targets])]] = 0
        np.add.at(totals, targets, values)


def _known_values(columns: dict[str, Floats], row: int) -> dict[str, float]:
    return {metric: column[row] for metric, column in columns.items() if known(column[row])}


@dataclass
class Links:
    """A table with costs for each pair of ids (`left`, `right`). It has two uses.

    In `Profile.shares`, `left` is a table row, and `right` is the compilation or process in which
    that row had the cost. In `Profile.edges`, the pair is a parent row and a child row, such as a
    caller and its callee.
    """

    left: Ints = field(default_factory=ints)
    right: Ints = field(default_factory=ints)
    costs: Costs = field(default_factory=Costs)

    def __len__(self) -> int:
        return len(self.left)

    def append(
        self, left: int, right: int, own: Values, total: Values, count: float | None
    ) -> None:
        self.left.append(left)
        self.right.append(right)
        self.costs.append(own, total, count)

    def extend(self, other: Links) -> None:
        self.left.extend(other.left)
        self.right.extend(other.right)
        self.costs.extend(other.costs)


def positions(column: Ints, wanted: Set[int]) -> list[int]:
    """Returns the indexes at which `column` holds one of the `wanted` values."""
    return list(compress(range(len(column)), map(wanted.__contains__, column)))
