"""Formats the changes between profiles as a table for display."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from ctview.analysis.compare.changes import Changes
from ctview.analysis.tables.sheet import NamesOnDemand, Sheet, TextColumn


def change_sheet(table: Changes, labels: Sequence[str], noun: str) -> Sheet:
    """Returns the table that `ctview diff` shows.

    Each row has the change, the value in each profile, and the change relative to the first
    profile. `labels` are the profiles' column headings. `noun` heads the column of row names.
    """
    real = np.where(table.is_real, table.change, 0)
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

    def name_at(place: int) -> str:
        parts = table.measured.parts[place]
        return f"{table.names[place]} [sum of {parts}]" if parts > 1 else table.names[place]

    names = NamesOnDemand(len(table.names), name_at)
    return Sheet(f"{noun} ({table.measure})", names, columns)
