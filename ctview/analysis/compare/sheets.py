"""Arranges the changes between profiles as a sheet."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from ctview.analysis.compare.changes import Changes
from ctview.analysis.tables.sheet import Sheet, TextColumn


def change_sheet(table: Changes, labels: Sequence[str], noun: str) -> Sheet:
    """Returns columns for the change, each input and the ratio, in the row order of `table`."""
    real = table.change * table.is_real
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = np.where(table.values[0] > 0, real / table.values[0], np.nan)
    columns = [
        TextColumn("change", table.weight, table.change_text, real.__getitem__),
        *(
            TextColumn(label, table.values[side], partial(table.value_text, side), term="one input")
            for side, label in enumerate(labels)
        ),
        TextColumn("by", ratios, table.ratio_text, real.__getitem__),
    ]
    names, parts = list(table.names), table.measured.parts
    for place in np.flatnonzero(parts > 1):
        names[place] += f" [sum of {parts[place]}]"
    return Sheet(f"{noun} ({table.measure})", names, columns)
