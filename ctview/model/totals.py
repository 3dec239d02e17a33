"""Describes a profile that has only the totals of a run, as `perf stat` and GNU time print them."""

import json
from collections.abc import Mapping
from math import isfinite
from typing import NamedTuple

from ctview.model.facts import SPREAD
from ctview.model.profile import Profile

TOTALS = "totals"  # the view, in which each row has one metric of its own
PAGE_FAULTS = "page-faults"  # minor and major ones together


class Spread(NamedTuple):
    """The variation of one metric's total across repeated runs.

    It holds the number of runs and the relative standard deviation. The profile itself holds the
    mean of the runs.
    """

    runs: int
    deviation: float  # the standard deviation of one run, as a share of the mean


def encode_spreads(spreads: Mapping[str, Spread]) -> str:
    """Encodes each metric's variation between runs as JSON, for `Unit.facts[SPREAD]`."""
    return json.dumps(spreads)


def spread_of(profile: Profile, metric: str) -> Spread | None:
    """Returns how much a metric varied between repeated runs.

    Returns None unless the profile's totals are the mean of several runs.
    """
    if len(profile.units) != 1 or SPREAD not in profile.units[0].facts:
        return None
    try:
        runs, deviation = map(float, json.loads(profile.units[0].facts[SPREAD])[metric])
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
        return None
    is_sound = isfinite(runs) and runs >= 2 and 0 <= deviation <= 100
    return Spread(int(runs), deviation) if is_sound else None
