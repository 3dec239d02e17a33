"""Finds a program that spends much of its time in the OpenMP runtime instead of working."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from ctview.analysis.findings.finding import Finding, Saving
from ctview.analysis.findings.wording import listed, named
from ctview.model.display import quantity, share
from ctview.model.profile import Profile
from ctview.source.system_paths import IN_SYSTEM_FILE

_LEAST_SHARE, _LEAST_RUN = 0.25, 0.1  # of the CPU time; seconds
_LIBRARY = re.compile(r"\blib(?:gomp|i?omp5?)(?:-\w+)?\.so")
_FUNCTION = re.compile(r"GOMP_|gomp_|__kmpc?_|kmp_flag")
_ADVICE = (
    "If the loop has no critical section or lock, move `parallel` to an outer loop, or try "
    "schedule(dynamic) or fewer threads. To see whether the threads help at all, compare the "
    "elapsed time with that of a run with OMP_NUM_THREADS=1."
)


def openmp_findings(profile: Profile) -> Iterator[Finding]:
    """Yields a finding if the OpenMP runtime library takes at least a quarter of the CPU time."""
    entries = profile.entries
    metric = next((name for name in ("cpu", "cycles") if name in profile.total), "")
    own, whole = entries.costs.own.get(metric), profile.total.get(metric, 0.0)
    if own is None or whole < _LEAST_RUN:
        return
    rows = {row for row in profile.views["functions"] if is_openmp(profile, row)}
    if not rows:
        return
    callers = _callers(profile, metric, rows)
    time = sum(callers.values()) or sum(own[row] for row in rows if own[row] > 0)
    if time < _LEAST_SHARE * whole:
        return
    unit = profile.metrics[metric]
    evidence = (
        f"OpenMP's library takes {quantity(time, unit)} of {quantity(whole, unit)} {metric}: "
        "threads start, take locks or wait for one another there."
    )
    top = sorted(callers.keys() - {-1}, key=callers.__getitem__, reverse=True)[:3]
    if top := [row for row in top if callers[row] >= 0.1 * time]:
        places = [f"{named(entries.name[row])} ({share(callers[row], whole)})" for row in top]
        evidence += f" It is called from {listed(places)}."
    shown = top or sorted(rows, key=lambda row: -own[row] if own[row] > 0 else 0)
    view = entries.view[shown[0]]
    place = f" {'at' if view == 'lines' else 'in'} {named(entries.name[top[0]])}" if top else ""
    yield Finding(
        "openmp-overhead",
        f"{share(time, whole)} of the CPU time goes to OpenMP's locks and waiting, not to work.",
        evidence,
        _ADVICE,
        time if unit == "seconds" else 0,
        view,
        tuple(row for row in shown if entries.view[row] == view),
        f"If the loop{place} has a critical section or a lock, use reduction(...) instead",
        Saving(time) if unit == "seconds" else None,
    )


def is_openmp(profile: Profile, row: int) -> bool:
    """Returns whether a function belongs to the OpenMP runtime library (libgomp or libomp)."""
    name, note = profile.entries.name[row], profile.entries.notes.get(row, "")
    return bool(_FUNCTION.match(name) or _LIBRARY.search(name) or _LIBRARY.search(note))


def _callers(profile: Profile, metric: str, rows: set[int]) -> dict[int, float]:
    """Returns the time spent in the OpenMP runtime, broken down by caller.

    Each key is a calling line or function, as an index in `profile.entries`. The key -1 collects
    the time with no caller, such as that of a thread waiting for work. `rows` has the indexes of
    the runtime's functions. The runtime's system calls are included in the time.
    """
    stacks, entries = profile.stacks, profile.entries
    callers: defaultdict[int, float] = defaultdict(float)
    # For each node: whether the library is running there, and the user's nearest row.
    states: list[tuple[bool, int]] = []
    for node, cost in enumerate(stacks.own.get(metric, ())):
        entry, up = stacks.entry[node], stacks.up[node]
        is_inside, caller = states[node - up] if up else (False, -1)
        note = entries.notes.get(entry, "")
        is_system = (
            note.startswith((IN_SYSTEM_FILE, "In [", "In libc.")) or entries.name[entry][:1] == "("
        )
        if entry in rows:
            is_inside = True
        elif entries.view[entry] == "lines":
            caller = caller if is_inside else entry
        elif not is_system:
            is_inside, caller = False, entry
        states.append((is_inside, caller))
        if is_inside:
            callers[caller] += cost
    return callers
