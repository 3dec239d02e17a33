"""Finds lock contention, and work that is divided unevenly among threads."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ctview.analysis.findings.finding import Advice, Finding, Saving
from ctview.analysis.findings.openmp import is_openmp
from ctview.analysis.findings.wording import listed, named, seconds, title_with
from ctview.analysis.thread_choice import ThreadChoice
from ctview.model.activity import BLOCKED, RUNNABLE, WAITS, Activity, Focus
from ctview.model.arrays import Nodes
from ctview.model.display import counted, share
from ctview.model.profile import Profile
from ctview.model.slice_sums import joined
from ctview.model.wait_causes import Cause, cause_of
from ctview.source.system_paths import IN_SYSTEM_FILE, is_system_path

_LEAST_WAIT = 0.2  # seconds, of all threads
_LEAST_WAIT_OF_RUN, _LEAST_WAIT_OF_CPU = 0.1, 0.15
_WRAPPER = re.compile(r"lock|mutex|sema|futex|acquire", re.IGNORECASE)
_LOCK_ADVICE = (
    "Or give each thread, or each part of the data, its own lock. More threads will not help "
    "while they wait for the same lock."
)
_NUMBER = re.compile(r"\d+")
_LEAST_RATIO = 1.2  # of the busiest thread's work to the mean
_LEAST_SAVING, _LEAST_OF_RUN = 0.1, 0.05  # seconds; a share of the elapsed time
_LEAST_BRANCH = 0.01  # of the CPU time
_LEAST_BUSY = 0.75  # of its life; a pool with time to spare is not held up by its busiest thread
_LEAST_WORK, _LEAST_IN_COMMON = 0.05, 0.25  # of the busiest thread's work; of a thread's own
_MOST_TEAMS = 100
_LATEST_START = 0.2  # of the busiest thread's life
_OPENMP_ADVICE = Advice(
    "Add schedule(dynamic, 16) to the directive of the loop in {function}",
    "Dynamic scheduling helps if iterations differ in cost. Compare the elapsed times before and "
    "after the change.",
)
_QUEUE_ADVICE = Advice(
    "Cut the work of {function} into small pieces that threads take from a queue",
    "To compare what two threads do, view the profile once for each, with --thread.",
)


def thread_findings(profile: Profile, activity: Activity) -> Iterator[Finding]:
    """Yields findings for lock contention and for load imbalance between a program's threads."""
    costs = _ThreadCosts(profile, activity)
    yield from _lock_findings(costs)
    yield from _imbalance_findings(costs)


class _ThreadCosts:
    """A program's costs by thread. Per-thread arrays are in the order of `self.threads`."""

    def __init__(self, profile: Profile, activity: Activity) -> None:
        self.profile, self.threads, self._activity = profile, activity.threads, activity
        self._samples: dict[str, tuple[Nodes, Nodes, Nodes]] = {}

    def exact(self, metric: str) -> Nodes:
        """Returns each thread's exact total of a metric.

        The totals come from the kernel's counters rather than from samples.
        """
        costs = self.profile.entries.costs.own.get(metric)
        rows = (thread.row for thread in self.threads)
        values = [costs[row] if costs and row is not None else 0.0 for row in rows]
        totals: Nodes = np.nan_to_num(np.array(values))
        return totals

    def sampled(self, metric: str, is_wanted: Nodes) -> Nodes:
        """Returns each thread's total of a metric, over the samples taken in certain call stacks.

        `is_wanted` selects those stacks. It is a boolean mask over the nodes of `profile.stacks`.
        """
        nodes, owners, values = self.samples(metric)
        return np.bincount(owners, values * is_wanted[nodes], len(self.threads))

    def samples(self, metric: str) -> tuple[Nodes, Nodes, Nodes]:
        """Returns the samples of a metric as three parallel arrays: (stacks, threads, values).

        A stack is a node of `profile.stacks`, and a thread is an index in `self.threads`.
        """
        if metric not in self._samples:
            rows = joined(self._activity.stacks.get(metric, []))
            nodes = np.asarray(self._activity.nodes)[rows.key]
            self._samples[metric] = nodes, self._choice.owners(rows), rows.value
        return self._samples[metric]

    def waits(self, cause: Cause) -> list[int]:
        """Returns the rows of the Waits table with the given cause, such as waiting for a lock."""
        names = self.profile.entries.name
        return [row for row in self.profile.views.get(WAITS, ()) if cause_of(names[row]) is cause]

    @cached_property
    def waiting_for_locks(self) -> Nodes:
        if not (locks := self.waits(Cause.LOCK)):
            return np.zeros(len(self.threads))
        return self.sampled(BLOCKED, np.isin(self.profile.forest.entry, locks))

    @cached_property
    def _choice(self) -> ThreadChoice:
        return ThreadChoice(self.threads, Focus())


def _lock_findings(costs: _ThreadCosts) -> Iterator[Finding]:
    """Yields the finding `lock-contention` if working threads wait long for locks.

    Idle threads, which use no CPU time, do not count.
    """
    profile, locks = costs.profile, costs.waits(Cause.LOCK)
    blocked = profile.entries.costs.own.get(BLOCKED)
    least = max(_LEAST_WAIT, _LEAST_WAIT_OF_RUN * profile.units[0].duration)
    if not blocked or sum(blocked[row] for row in locks) < least:
        return
    cpu, waited = costs.exact("cpu"), costs.waiting_for_locks
    is_waiter = (cpu > 0) & (waited > 0.02 * waited[cpu > 0].max(initial=0))
    total, count = float(waited[is_waiter].sum()), int(is_waiter.sum())
    worked = float(cpu[is_waiter].sum())
    if total < max(least, _LEAST_WAIT_OF_CPU * worked):
        return
    nodes, owners, values = costs.samples(BLOCKED)
    is_counted = is_waiter[owners] & np.isin(profile.forest.entry[nodes], locks)
    by_node = np.bincount(nodes, np.where(is_counted, values, 0), len(profile.stacks))
    by_row = np.bincount(profile.forest.entry, by_node)
    rows = [row for row in np.argsort(-by_row)[:3].tolist() if by_row[row] >= 0.05 * by_row.max()]
    places = [
        f"{_wait_location(profile, row, by_node)} ({share(by_row[row], total)})" for row in rows
    ]
    lock = profile.entries.name[rows[0]]
    claim = f"{counted(count, 'thread')} waited {seconds(float(by_row[rows[0]]))} for the "
    yield Finding(
        "lock-contention",
        title_with(lock, claim, "."),
        f"{counted(count, 'thread')} waited for locks for {seconds(total)} in all, and used "
        f"{seconds(worked)} of CPU time. The waits are {listed(places)}.",
        _LOCK_ADVICE,
        total / count,
        WAITS,
        tuple(rows),
        f"Move computation and I/O out of the critical section of the {named(lock)}",
        Saving(total / count, is_elapsed=True),
    )


def _wait_location(profile: Profile, row: int, by_node: Nodes) -> str:
    """Describes where in the source code a program's threads wait for a lock.

    `row` is the wait's index in `profile.entries`. `by_node` has the waiting time for each node of
    `profile.stacks`. If the wait is inside one of the program's own lock wrappers, the text also
    names the line that calls the wrapper.
    """
    entries, stacks = profile.entries, profile.stacks
    place = named(entries.name[row].removeprefix(Cause.LOCK).strip()) or "at an unknown place"
    node, lines = int(np.argmax(np.where(profile.forest.entry == row, by_node, 0))), []
    while stacks.up[node]:
        node -= stacks.up[node]
        entry = stacks.entry[node]
        if entries.view[entry] == "lines":
            lines.append(entries.name[entry])
            function = entries.name[stacks.entry[node - stacks.up[node]]]
            if not _WRAPPER.search(function.replace("block", "").replace("Block", "")):
                break
    return f"{place}, most often called from {lines[-1]}" if len(lines) > 1 else place


class _Team(NamedTuple):
    """Threads that run the same function in parallel."""

    function: int
    members: list[int]  # indexes of the threads, the busiest first
    work: Nodes  # each member's CPU seconds in that function
    is_openmp: bool

    @property
    def saving(self) -> float:
        return float(self.work[0] - self.work.mean())


def _imbalance_findings(costs: _ThreadCosts) -> Iterator[Finding]:
    """Yields the finding `thread-imbalance` if threads share a function's work unevenly.

    Only the function where an even division would save most time is reported.
    """
    profile, cpu = costs.profile, costs.exact("cpu")
    least = max(_LEAST_SAVING, _LEAST_OF_RUN * profile.units[0].duration)
    if "cpu" not in profile.stacks.own or (cpu > _LEAST_WORK * cpu.max()).sum() < 2:
        return
    by_function: defaultdict[int, list[_Team]] = defaultdict(list)
    for team in _teams(costs, least):
        by_function[team.function].append(team)
    teams = max(by_function.values(), key=_saving, default=[])
    if (saving := _saving(teams)) < least:
        return
    team = max(teams, key=lambda team: team.saving)
    rounds = (
        f"{len(teams)} sets of threads divided this function's work unevenly. " if teams[1:] else ""
    )
    busiest, function = costs.threads[team.members[0]], profile.entries.name[team.function]
    part, count = share(team.work[0], team.work.sum()), len(team.members)
    others = seconds(team.work[1:].min())
    if seconds(team.work[1:].max()) != others:
        others += f" to {seconds(team.work[1:].max())}"
    advice = _OPENMP_ADVICE if team.is_openmp else _QUEUE_ADVICE
    yield Finding(
        "thread-imbalance",
        title_with(function, f"One of {count} threads does {part} of the work in ", "."),
        f"In {named(function)}, thread {busiest.tid} ({busiest.name}) used "
        f"{seconds(team.work[0])} of CPU time, and the other{'s' if count > 2 else ''} {others}. "
        f"{rounds}With a free core for each, dividing the work evenly "
        f"would save up to {seconds(saving)}.",
        advice.why,
        saving,
        "functions",
        (team.function,),
        advice.action.format(function=named(function)),
        Saving(saving, is_elapsed=True),
    )


def _saving(teams: list[_Team]) -> float:
    return sum(team.saving for team in teams)


def _teams(costs: _ThreadCosts, least: float) -> Iterator[_Team]:
    profile, cpu = costs.profile, costs.exact("cpu")
    busy = cpu + costs.exact(RUNNABLE)
    is_bottleneck = _is_bottleneck(costs, busy)
    jobs = _entry_points(profile)
    if not (is_bottleneck.any() or any(is_region for _, is_region in jobs)):
        return
    for (function, is_region), nodes in jobs.items():
        if profile.forest.totals("cpu", np.array(nodes)).sum() < least:
            continue
        is_work = _work_under(profile, np.array(sorted(nodes)))
        work = costs.sampled("cpu", is_work)
        if not is_region:  # the threads do nothing else, so use the kernel's exact figure
            work = np.where(work > 0, cpu, 0)
        # Threads that are kept off the cores get less done, however evenly the work is divided.
        time_taken = work * busy / np.maximum(cpu, 1e-9)
        left = [n for n in np.argsort(-work).tolist() if work[n] > 0 and costs.threads[n].tid]
        for _ in range(_MOST_TEAMS):  # each process has its own, and so may each round
            if len(left) < 2 or not (is_region or is_bottleneck[left[0]]):
                break
            busiest = left[0]
            team = [n for n in left if costs.threads[n].pid == costs.threads[busiest].pid]
            if not is_region:
                team = [n for n in team if _have_same_role(costs, busiest, n, is_work)]
            left = [n for n in left[1:] if n not in team]
            members = [n for n in team if work[n] > _LEAST_WORK * work[busiest]]
            if len(members) > 1 and _is_uneven(work[members]) and _is_uneven(time_taken[members]):
                yield _Team(function, members, work[members], is_region)


def _is_uneven(amounts: Nodes) -> bool:
    return bool(amounts[0] >= _LEAST_RATIO * amounts.mean())


def _is_bottleneck(costs: _ThreadCosts, busy: Nodes) -> Nodes:
    """Returns a mask of the threads that were almost never idle.

    Waiting for a lock does not count as idle. `busy` has the time that each thread spent running or
    ready to run.
    """
    life = np.maximum(busy + costs.exact(BLOCKED), 1e-9)
    has_work: Nodes = (busy + costs.waiting_for_locks) / life >= _LEAST_BUSY
    return has_work


def _entry_points(profile: Profile) -> dict[tuple[int, bool], list[int]]:
    """Finds where parallel work starts: threads' start functions and OpenMP parallel regions.

    Each key is (the function's index in `profile.entries`, whether it is an OpenMP region). Each
    value lists that function's nodes in `profile.stacks`. Any user function that the OpenMP runtime
    calls counts as a region.
    """
    stacks, entries, forest = profile.stacks, profile.entries, profile.forest
    totals = forest.totals("cpu", np.arange(len(stacks)))
    jobs = defaultdict(list)
    in_job_until = in_openmp_until = in_region_until = 0
    for node in np.flatnonzero(totals > _LEAST_BRANCH * profile.total["cpu"]).tolist():
        entry, end = stacks.entry[node], node + stacks.size[node]
        if entries.view[entry] != "functions" or node < in_region_until:
            continue
        if is_openmp(profile, entry):
            in_openmp_until = max(in_openmp_until, end)
        elif _is_runtime(profile, entry):
            continue
        elif node < in_openmp_until:
            jobs[entry, True].append(node)
            in_region_until = end
        elif node >= in_job_until:
            jobs[entry, False].append(node)
            in_job_until = end
    return jobs


def _is_runtime(profile: Profile, entry: int) -> bool:
    entries = profile.entries
    if entries.notes.get(entry, "").startswith(IN_SYSTEM_FILE):
        return True
    is_start = entries.name[entry].startswith(("(", "_start", "std::", "start_thread", "clone"))
    return is_start or is_system_path(entries.file[entry] or "")


def _work_under(profile: Profile, nodes: Nodes) -> Nodes:
    """Returns a mask that selects the call-tree nodes `nodes` and all their descendants.

    The mask excludes calls into the OpenMP runtime, and everything below those calls.
    """
    forest = profile.forest
    below, is_work = forest.below(nodes), np.zeros(len(profile.stacks), np.bool_)
    is_work[below] = True
    library = [row for row in np.unique(forest.entry[below]).tolist() if is_openmp(profile, row)]
    if library:
        is_work[forest.below(below[np.isin(forest.entry[below], library)])] = False
    return is_work


def _have_same_role(costs: _ThreadCosts, busiest: int, other: int, is_work: Nodes) -> bool:
    """Returns whether two threads have the same role: similar names, start times and functions."""
    first, second = costs.threads[busiest], costs.threads[other]
    if first.pid != second.pid or _NUMBER.sub("", first.name) != _NUMBER.sub("", second.name):
        return False
    if abs(first.start - second.start) > _LATEST_START * (first.end - first.start):
        return False
    nodes, owners, values = costs.samples("cpu")
    places = costs.profile.forest.entry[nodes]
    is_others = (owners == other) & is_work[nodes]
    is_shared = np.isin(places[is_others], places[owners == busiest])
    return bool(values[is_others][is_shared].sum() >= _LEAST_IN_COMMON * values[is_others].sum())
