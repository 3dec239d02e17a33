"""Holds the user's choice of the tables and rows to print."""

import re
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Selection:
    """The user's choice of metric, tables and rows."""

    metric: str = ""  # if empty, the profile's default
    views: Sequence[str] = ()  # if empty, all the profile's tables
    pattern: re.Pattern[str] | None = None
    top: int | None = None  # rows of each table; all, if None
    hidden_remarks: bool = False
