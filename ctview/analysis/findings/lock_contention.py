"""Finds working threads that spend much of their time waiting for a lock."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from ctview.analysis.findings.finding import Finding, Saving
from ctview.analysis.findings.thread_costs import ThreadCosts
from ctview.analysis.findings.wording import listed, named, seconds, title_with
from ctview.model.activity import BLOCKED, WAITS
from ctview.model.arrays import Nodes
from ctview.model.display import counted, share
from ctview.model.profile import Profile
from ctview.model.wait_causes import Cause

_LEAST_TIME = 0.2  # seconds, of all threads
_LEAST_OF_RUN, _LEAST_OF_CPU = 0.1, 0.15
_WRAPPER = re.compile(r"lock|mutex|sema|futex|acquire", re.IGNORECASE)
_ADVICE = (
    "Or give each thread, or each part of the data, its own lock. More threads will not help "
    "until then."
)


def lock_findings(costs: ThreadCosts) -> Iterator[Finding]:
    """Yields a finding if threads that have work wait long for locks. Parked ones do not count."""
    profile, locks = costs.profile, costs.waits(Cause.LOCK)
    blocked = profile.entries.costs.own.get(BLOCKED)
    least = max(_LEAST_TIME, _LEAST_OF_RUN * profile.units[0].duration)
    if not blocked or sum(blocked[row] for row in locks) < least:
        return
    cpu, waited = costs.exact("cpu"), costs.waiting_for_locks
    is_waiter = (cpu > 0) & (waited > 0.02 * waited[cpu > 0].max(initial=0))
    total, count = float(waited[is_waiter].sum()), int(is_waiter.sum())
    worked = float(cpu[is_waiter].sum())
    if total < max(least, _LEAST_OF_CPU * worked):
        return
    nodes, owners, values = costs.samples(BLOCKED)
    is_counted = is_waiter[owners] & np.isin(profile.forest.entry[nodes], locks)
    by_node = np.bincount(nodes, values * is_counted, len(profile.stacks))
    by_row = np.bincount(profile.forest.entry, by_node)
    rows = [row for row in np.argsort(-by_row)[:3].tolist() if by_row[row] >= 0.05 * by_row.max()]
    places = [f"{_place(profile, row, by_node)} ({share(by_row[row], total)})" for row in rows]
    lock = named(profile.entries.name[rows[0]])
    yield Finding(
        "lock-contention",
        title_with(
            profile.entries.name[rows[0]],
            f"{counted(count, 'thread')} waited {seconds(float(by_row[rows[0]]))} for the ",
            ".",
        ),
        f"{counted(count, 'thread')} waited for locks for {seconds(total)} in all, and used "
        f"{seconds(worked)} of CPU time. The waits are {listed(places)}.",
        _ADVICE,
        total / count,
        WAITS,
        tuple(rows),
        f"Move computation and I/O out of the section under the {lock}",
        Saving(total / count, is_elapsed=True),
    )


def _place(profile: Profile, row: int, by_node: Nodes) -> str:
    """Says where a wait is. If that is in the program's own lock functions, adds their caller."""
    entries, stacks = profile.entries, profile.stacks
    place = named(entries.name[row].removeprefix(Cause.LOCK).strip()) or "at an unknown place"
    node, lines = int(np.argmax(by_node * (profile.forest.entry == row))), []
    while stacks.up[node]:
        node -= stacks.up[node]
        entry = stacks.entry[node]
        if entries.view[entry] == "lines":
            lines.append(entries.name[entry])
            function = entries.name[stacks.entry[node - stacks.up[node]]]
            if not _WRAPPER.search(function.replace("block", "").replace("Block", "")):
                break
    return f"{place}, most often called from {lines[-1]}" if len(lines) > 1 else place
