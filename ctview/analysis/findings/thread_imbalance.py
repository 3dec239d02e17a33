"""Finds threads that share one job, of which one has much more to do than the others."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ctview.analysis.findings.finding import Advice, Finding, Saving
from ctview.analysis.findings.openmp import is_openmp
from ctview.analysis.findings.thread_costs import ThreadCosts
from ctview.analysis.findings.wording import named, seconds, title_with
from ctview.model.activity import BLOCKED, RUNNABLE
from ctview.model.arrays import Nodes
from ctview.model.display import share
from ctview.model.profile import Profile
from ctview.source.system_paths import IN_SYSTEM_FILE, is_system_path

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
    "That helps if iterations differ in cost. Compare the elapsed times.",
)
_ADVICE = Advice(
    "Cut the work of {function} into small pieces that threads take from a queue",
    "To compare what two threads do, choose each with --thread.",
)


class _Team(NamedTuple):
    """Threads that run one function side by side."""

    function: int
    members: list[int]  # their positions, the busiest first
    work: Nodes  # each member's CPU seconds in that function
    is_openmp: bool

    @property
    def saving(self) -> float:
        return float(self.work[0] - self.work.mean())


def imbalance_findings(costs: ThreadCosts) -> Iterator[Finding]:
    """Yields a finding for the team of threads that an even division would speed up most."""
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
    rounds = f"{len(teams)} sets of threads were uneven in this way. " if teams[1:] else ""
    busiest, function = costs.threads[team.members[0]], profile.entries.name[team.function]
    part, count = share(team.work[0], team.work.sum()), len(team.members)
    others = seconds(team.work[1:].min())
    if seconds(team.work[1:].max()) != others:
        others += f" to {seconds(team.work[1:].max())}"
    advice = _OPENMP_ADVICE if team.is_openmp else _ADVICE
    yield Finding(
        "thread-imbalance",
        title_with(function, f"One of {count} threads does {part} of the work in ", "."),
        f"In {named(function)}, thread {busiest.tid} ({busiest.name}) used "
        f"{seconds(team.work[0])} of CPU time, and the other{'s' if count > 2 else ''} {others}. "
        f"{rounds}With a free core for each, an even division would save up to {seconds(saving)}.",
        advice.why,
        saving,
        "functions",
        (team.function,),
        advice.action.format(function=named(function)),
        Saving(saving, is_elapsed=True),
    )


def _saving(teams: list[_Team]) -> float:
    return sum(team.saving for team in teams)


def _teams(costs: ThreadCosts, least: float) -> Iterator[_Team]:
    profile, cpu = costs.profile, costs.exact("cpu")
    busy = cpu + costs.exact(RUNNABLE)
    is_bottleneck = _is_bottleneck(costs, busy)
    jobs = _jobs(profile)
    if not (is_bottleneck.any() or any(is_region for _, is_region in jobs)):
        return
    for (function, is_region), nodes in jobs.items():
        if profile.forest.totals("cpu", np.array(nodes)).sum() < least:
            continue
        is_work = _work_under(profile, np.array(sorted(nodes)))
        work = costs.sampled("cpu", is_work)
        if not is_region:  # it is all that its threads do, and the kernel's figure is exact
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
                team = [n for n in team if _are_alike(costs, busiest, n, is_work)]
            left = [n for n in left[1:] if n not in team]
            members = [n for n in team if work[n] > _LEAST_WORK * work[busiest]]
            if len(members) > 1 and _is_uneven(work[members]) and _is_uneven(time_taken[members]):
                yield _Team(function, members, work[members], is_region)


def _is_uneven(amounts: Nodes) -> bool:
    return bool(amounts[0] >= _LEAST_RATIO * amounts.mean())


def _is_bottleneck(costs: ThreadCosts, busy: Nodes) -> Nodes:
    """Says for each thread whether it nearly always had work to do."""
    life = np.maximum(busy + costs.exact(BLOCKED), 1e-9)
    has_work: Nodes = (busy + costs.waiting_for_locks) / life >= _LEAST_BUSY
    return has_work


def _jobs(profile: Profile) -> dict[tuple[int, bool], list[int]]:
    """Returns the nodes of each function that starts a thread, and of each parallel region.

    A region is a function that OpenMP's library calls. The keys are the function's row, and
    whether it is a region.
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
    """Returns a mask of the nodes under these, without those where OpenMP's threads spin."""
    forest = profile.forest
    below, is_work = forest.below(nodes), np.zeros(len(profile.stacks), np.bool_)
    is_work[below] = True
    library = [row for row in np.unique(forest.entry[below]).tolist() if is_openmp(profile, row)]
    if library:
        is_work[forest.below(below[np.isin(forest.entry[below], library)])] = False
    return is_work


def _are_alike(costs: ThreadCosts, busiest: int, other: int, is_work: Nodes) -> bool:
    """Says whether two threads have one role: alike names, starts and functions."""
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
