"""Sheets whose cells are words, such as `+1.20 s` or `new`, and which still sort by number."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np

from ctview.analysis.compare.changes import Changes
from ctview.analysis.compare.precision import Numbers
from ctview.analysis.tables.sheet import Column, Sheet


@dataclass(frozen=True, kw_only=True)
class WordedColumn(Column):
    words: Callable[[int], str]
    trend: Callable[[int], float] | None = None  # above 0 is bad news, below 0 good


def worded(
    label: str,
    values: Numbers | Sequence[float],
    words: Callable[[int], str],
    trend: Callable[[int], float] | None = None,
) -> WordedColumn:
    return WordedColumn(label, "", cast("Sequence[float]", values), words=words, trend=trend)


def change_sheet(table: Changes, labels: Sequence[str], noun: str) -> Sheet:
    """The change, each input and the ratio. Rows are keyed by their place in `table`."""
    real = table.change * table.is_real
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = np.where(table.values[0] > 0, real / table.values[0], np.nan)
    columns = [
        worded("change", table.weight, table.change_text, real.__getitem__),
        *(
            worded(label, table.values[side], partial(table.value_text, side))
            for side, label in enumerate(labels)
        ),
        worded("by", ratios, table.ratio_text, real.__getitem__),
    ]
    names, parts = list(table.names), table.measured.parts
    for place in np.flatnonzero(parts > 1):
        names[place] += f" [sum of {parts[place]}]"
    return Sheet(f"{noun} ({table.measure})", names, columns)
