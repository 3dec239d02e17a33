"""Finds the code responsible when a program's resident memory keeps growing, as in a leak.

This can differ from the code with the most page faults.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from ctview.analysis.findings.faults_advice import GROWTH
from ctview.analysis.findings.finding import Finding
from ctview.analysis.findings.wording import listed, named, title_with
from ctview.model.activity import RESIDENT, RESIDENT_GROWTH, WAITS, Activity
from ctview.model.arrays import Nodes
from ctview.model.costs import known
from ctview.model.display import clock, quantity
from ctview.model.profile import Profile
from ctview.model.slice_sums import Rows, joined
from ctview.model.timeline import ANON_SUM, FILE_SUM
from ctview.model.unplaced import FROM_PARENT, NOT_SAMPLED
from ctview.model.wait_causes import Cause, cause_of

_LEAST_SIZE, _LEAST_TIME = 4 << 20, 1.5  # bytes; seconds
_LEAST_IN_EACH_THIRD = 0.1  # of the growth; one allocation, or a start-up, is not a trend
_SECONDS_PER_BYTE = 3.4e-6 / 4096  # what the faults of new memory cost
_LEAST_OF_CPU, _LONG_RUN = 0.03, 10.0
_UNPLACED = (
    " ctview has no source line for this memory. Either a system call touched it first, such as "
    "read() into a new buffer, or it is in huge pages whose faults were not sampled."
)


def growth_findings(profile: Profile, activity: Activity) -> Iterator[Finding]:
    """Yields a finding if a program's anonymous memory grew steadily until the end of the run.

    The finding names the source lines or functions that caused the growth.
    """
    unit, rate = profile.units[0], profile.total.get(RESIDENT_GROWTH, 0.0)
    if unit.duration < _LEAST_TIME or rate * unit.duration < _LEAST_SIZE:
        return
    file_gain, file_recovery = _gains(profile, FILE_SUM)
    anonymous_gain, anonymous_recovery = _gains(profile, ANON_SUM)
    # A file that is mapped repeatedly can dip and recover, which also looks like an upward trend.
    if file_gain > 0.25 * anonymous_gain or file_recovery > 4 * anonymous_recovery:
        return  # the growth may be that of a mapped file
    view, rows = _growing_rows(profile, rate)
    if not rows:
        return
    own, names = profile.entries.costs.own, profile.entries.name
    changes = joined(activity.stacks[RESIDENT])
    in_rows = changes.where(_changes_in_rows(profile, activity, changes, rows))
    thirds = _gains_in_thirds(profile, in_rows)
    gained = sum(thirds)
    # A line with few samples grows in steps, and then the total shows whether it is a trend.
    is_steady = _is_steady(thirds) or _is_steady(_gains_in_thirds(profile, changes))
    if gained < _LEAST_SIZE or not is_steady:
        return
    stake = gained * _SECONDS_PER_BYTE
    if not (_is_long_lived(profile) or stake >= _LEAST_OF_CPU * profile.total["cpu"]):
        return
    preposition = "at" if view == "lines" else "in"
    places = [
        f"{quantity(own[RESIDENT][row], 'bytes')} {preposition} "
        f"{named(names[row])} (+{quantity(own[RESIDENT_GROWTH][row], 'bytes/s')})"
        for row in rows
    ]
    top_rate = quantity(own[RESIDENT_GROWTH][rows[0]], "bytes")
    title = title_with(names[rows[0]], "Memory from ", f" keeps growing: {top_rate} a second.")
    unplaced = ""
    if names[rows[0]] in (NOT_SAMPLED, FROM_PARENT):
        title = f"Memory keeps growing by {top_rate} a second, at no known line of code."
        unplaced = _UNPLACED
    yield Finding(
        "fault-growth",
        title,
        f"{quantity(profile.total[RESIDENT], 'bytes')} is resident, and that grew by "
        f"{quantity(rate, 'bytes/s')} over {clock(unit.duration)}. The growing memory was first "
        f"touched by this code: about {listed(places)}.{unplaced}",
        GROWTH.why,
        stake,
        view,
        tuple(rows),
        GROWTH.action.format(place="" if unplaced else f" {preposition} {named(names[rows[0]])}"),
    )


def _gains(profile: Profile, series: str) -> tuple[float, float]:
    """Returns a program's memory growth in bytes, measured from two starting points.

    The result is (growth since the run began, growth since memory use was lowest). `series` selects
    anonymous or file-backed memory. Both figures are summed over all processes.
    """
    since_start = since_lowest = 0.0
    for timeline in profile.timelines:
        changes = [0.0, *filter(known, timeline.series.get(series, ()))]
        since_start += max(changes[-1], 0.0)
        since_lowest += changes[-1] - min(changes)
    return since_start, since_lowest


def _is_long_lived(profile: Profile) -> bool:
    """Returns whether a program is long-lived, like a server.

    A leak in such a program is worth reporting even if its page faults cost little time.
    """
    if profile.elapsed is None or profile.elapsed >= _LONG_RUN:
        return True
    names = profile.entries.name
    return any(cause_of(names[row]) is Cause.REQUESTS for row in profile.views.get(WAITS, ()))


def _growing_rows(profile: Profile, rate: float) -> tuple[str, list[int]]:
    """Finds the source lines, or else the functions, whose memory grows fastest.

    Returns the table's name ("lines" or "functions") and up to three indexes in `profile.entries`.
    `rate` is the whole program's growth in bytes per second. Returns ("", []) if neither table
    accounts for much of that growth.
    """
    growth = profile.entries.costs.own[RESIDENT_GROWTH]
    for view in ("lines", "functions"):
        rows = [row for row in profile.views.get(view, ()) if growth[row] >= 0.1 * rate]
        if sum(growth[row] for row in rows) >= 0.4 * rate:
            return view, sorted(rows, key=lambda row: -growth[row])[:3]
    return "", []


def _changes_in_rows(profile: Profile, activity: Activity, changes: Rows, rows: list[int]) -> Nodes:
    """Returns a boolean mask of the memory changes that certain lines or functions caused.

    `changes` has the sampled changes in resident memory, and the mask has one item for each. `rows`
    has the source lines or functions, as indexes in `profile.entries`.
    """
    forest, view = profile.forest, profile.entries.view[rows[0]]
    nodes, node_of = np.unique(np.asarray(activity.nodes)[changes.key], return_inverse=True)
    owners = np.where(forest.view[nodes] == forest.codes[view], nodes, forest.nearest(nodes, view))
    is_ours: Nodes = (np.isin(forest.entry[owners], rows) & (owners >= 0))[node_of]
    return is_ours


def _gains_in_thirds(profile: Profile, changes: Rows) -> list[float]:
    """Returns the growth of resident memory, in bytes, in each third of the run."""
    unit = profile.units[0]
    times = np.linspace(0, unit.duration, 4) + (unit.start or 0.0)
    sizes = [float((changes.value * changes.share_before(time)).sum()) for time in times]
    return [after - before for before, after in pairwise(sizes)]


def _is_steady(gains: list[float]) -> bool:
    return min(gains) > max(_LEAST_IN_EACH_THIRD * sum(gains), 0)
