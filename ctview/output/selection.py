"""Says which tables and rows a printed report holds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Selection:
    """The user's choice of metric, tables and rows."""

    metric: str = ""  # the profile's own, if empty
    views: Sequence[str] = ()  # all of a profile's, if empty
    pattern: re.Pattern[str] | None = None
    top: int | None = None  # rows of each table; all, if None
    hidden_remarks: bool = False
