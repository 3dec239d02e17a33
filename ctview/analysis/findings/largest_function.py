"""Reports a program's costliest function, if no more specific finding explains its cost."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection

from ctview.analysis.detect_library_code import Ownership
from ctview.analysis.findings import commands
from ctview.analysis.findings.finding import Advice, Finding, Saving
from ctview.analysis.findings.wording import listed, named, title_with
from ctview.analysis.tables.sheet import metric_label
from ctview.analysis.tables.sort_and_search import ranked
from ctview.model.activity import RUNNABLE
from ctview.model.display import counted, quantity, share
from ctview.model.profile import Profile
from ctview.model.unplaced import ALLOW_KERNEL_SAMPLES, KERNEL, SPLIT_WITHOUT_PAUSES, SYSTEM_CALLS
from ctview.source.lookup.finder import SourceFinder
from ctview.source.system_paths import IN_SYSTEM_FILE

_LEAST_TIME, _LEAST_COUNT = 0.5, 100  # of the whole run
_LEAST_BUSY = 0.2  # of one core; below this a process is idle, or waits
_STANDS_OUT = 0.1  # of the run
_HOT_LINE = 0.1  # of the function
_EXAMINED = 20
_TIMES = {"cpu": "CPU time", "wall": "wall time"}
_IN_KERNEL = (KERNEL, SYSTEM_CALLS)
_EXPLAIN_CPU = ("fault-", "openmp-overhead", "missed-vectorization", "unoptimized")
# A whole system's profile has the kernel's idle loop, and one of wall time has sleeping threads.
_IDLE_LOOP = re.compile(r"(?:\w+_idle|\w+_halt|cpuidle_\w+|mwait_idle\w*)(?:_\[k\])?$")
_SLEEPS = re.compile(r"sleep|\bwait|_wait|poll\b|\bselect\b|\bpark\b", re.IGNORECASE)


def time_metric(profile: Profile) -> str | None:
    """Returns the name of the metric that best measures a program's run time.

    That is `cpu` if the profile has it, or else the profile's default metric. Returns None if that
    default counts page faults or bytes.
    """
    metric = "cpu" if profile.total.get("cpu") else profile.metric
    if not metric or "faults" in metric or profile.metrics[metric] == "bytes":
        return None
    return metric


def is_idle(profile: Profile) -> bool:
    """Returns whether a program was idle for over four fifths of its run.

    Time spent waiting for a free CPU does not count as idle.
    """
    run = max((unit.duration for unit in profile.units), default=0.0)
    return profile.total.get("cpu", run) + profile.total.get(RUNNABLE, 0) < _LEAST_BUSY * run


def is_worth_judging(profile: Profile, metric: str) -> bool:
    """Returns whether a program ran long enough, with enough samples, to draw conclusions from."""
    if metric not in profile.entries.costs.own or is_idle(profile):
        return False
    least = _LEAST_TIME if profile.metrics[metric] == "seconds" else _LEAST_COUNT
    has_samples = profile.total.get("samples", _LEAST_COUNT) >= _LEAST_COUNT
    return has_samples and profile.total.get(metric, 0.0) >= least


def largest_function(
    profile: Profile, finder: SourceFinder, found: Collection[Finding]
) -> Finding | None:
    """Returns the finding `largest-cost` for the function with the most self time.

    Returns None if the run was too short, or if a finding in `found` already explains the time.
    """
    metric, entries = time_metric(profile), profile.entries
    if metric is None or not is_worth_judging(profile, metric):
        return None
    own, whole, unit = entries.costs.own[metric], profile.total[metric], profile.metrics[metric]
    row = next(iter(costliest(profile, "functions", metric)), None)
    if row is None or (found and own[row] < _STANDS_OUT * whole):
        return None
    name, cost, lines = entries.name[row], own[row], _hot_lines(profile, metric, row)
    if _IDLE_LOOP.match(name) or (metric == "wall" and _SLEEPS.search(name)):
        return None
    for finding in found:
        is_named = row in finding.entries or any(line in finding.entries for line, _ in lines[:1])
        explains = finding.id.startswith(_EXPLAIN_CPU) and finding.stake >= cost / 2
        if explains or (is_named and not finding.id.startswith(("fault-", "mostly-waiting"))):
            return None

    label = _TIMES.get(metric) or metric_label(metric)
    evidence = f"Excluding its callees, it takes {quantity(cost, unit)} of {quantity(whole, unit)}"
    if calls := entries.costs.count_at(row):
        evidence += f", in {counted(calls, 'call')}"
    evidence += "."
    if lines:
        places = [f"{named(entries.name[line])} ({share(time, whole)})" for line, time in lines]
        is_library = entries.notes.get(row, "").startswith(IN_SYSTEM_FILE)
        evidence += f" Most of that is {'called from' if is_library else 'at'} {listed(places)}."
    title = title_with(name, "", f" is the largest cost: {share(cost, whole)} of {label}.")
    if name in _IN_KERNEL:
        title = f"The kernel is the largest cost: {share(cost, whole)} of {label}."
    advice = _next_step(profile, finder, row, [line for line, _ in lines])
    if cost < _STANDS_OUT * whole:
        advice = advice._replace(why=f"No function stands out. {advice.why}")
    stake = cost if unit == "seconds" else 0
    action, why = advice
    saving = Saving(stake) if stake else None
    return Finding("largest-cost", title, evidence, why, stake, "functions", (row,), action, saving)


def costliest(profile: Profile, view: str, metric: str, most: int = _EXAMINED) -> list[int]:
    """Returns the rows of the table `view` that have the highest self cost, costliest first.

    Each row is an index in `profile.entries`. `most` limits how many are returned. Placeholder rows
    such as `[unknown]` are left out.
    """
    rows, entries = profile.views.get(view, ()), profile.entries
    column = entries.costs.take(rows).own.get(metric)
    if not column:
        return []
    top = [rows[place] for place in ranked(column, most=most) if column[place] > 0]
    return [row for row in top if _is_code(entries.name[row])]


def _is_code(name: str) -> bool:
    is_placeholder = name[:1] + name[-1:] in ("()", "[]") and name.count("(") < 2
    return name in _IN_KERNEL or not is_placeholder


def _hot_lines(profile: Profile, metric: str, function: int) -> list[tuple[int, float]]:
    """Returns up to three source lines that together have most of a function's self cost.

    Each is (index in `profile.entries`, cost). Returns [] if the cost is spread more widely. For a
    library function, the lines that call it are returned instead.
    """
    if "lines" not in profile.views:
        return []
    entries, costs = profile.entries, defaultdict[int, float](float)
    if metric in profile.stacks.metrics:
        costs.update(_lines_in_stacks(profile, metric, function))
    elif column := profile.edges.costs.own.get(metric) or profile.edges.costs.total.get(metric):
        edges = zip(profile.edges.left, profile.edges.right, column, strict=True)
        for parent, child, cost in edges:
            if parent == function and entries.view[child] == "lines" and cost > 0:
                costs[child] += cost
    whole = entries.costs.own[metric][function]
    lines = [item for item in costs.items() if item[1] >= _HOT_LINE * whole]
    lines = [item for item in lines if not entries.name[item[0]].startswith("(")]
    lines = sorted(lines, key=lambda item: -item[1])[:3]
    return lines if sum(cost for _, cost in lines) >= whole / 2 else []


def _lines_in_stacks(profile: Profile, metric: str, function: int) -> dict[int, float]:
    import numpy as np

    forest, own = profile.forest, np.asarray(profile.stacks.own[metric])
    nodes = np.flatnonzero(own > 0)

    def entry_in(view: str) -> np.ndarray:
        is_itself = forest.view[nodes] == forest.codes[view]
        owners = np.where(is_itself, nodes, forest.nearest(nodes, view))
        return np.where(owners >= 0, forest.entry[owners], -1)

    lines = entry_in("lines")
    is_ours = (entry_in("functions") == function) & (lines >= 0)
    sums = np.bincount(lines[is_ours], own[nodes][is_ours])
    return {line: float(sums[line]) for line in np.flatnonzero(sums).tolist()}


def _next_step(profile: Profile, finder: SourceFinder, row: int, lines: list[int]) -> Advice:
    entries, inputs = profile.entries, commands.input_words(profile, finder)
    name = named(entries.name[row])
    if lines:
        return Advice(
            f"Make {named(entries.name[lines[0]])}, in {name}, run less often or do less",
            "ctview found no specific problem in this code.",
        )
    if entries.name[row] in _IN_KERNEL:
        why = "These samples do not show which code calls the kernel."
        if entries.notes.get(row, "").endswith(SPLIT_WITHOUT_PAUSES):
            return Advice(
                ALLOW_KERNEL_SAMPLES,
                f"{why} After you change this setting, the next run's samples will show the "
                "callers.",
            )
        command = "attach --pause PID" if "live" in profile.formats else "record --pause -- PROGRAM"
        return Advice(
            f"ctview {command}",
            f"{why} With --pause, ctview samples by briefly pausing the program, which shows the "
            "callers.",
        )
    chosen = commands.metric_option(profile, time_metric(profile))
    if Ownership(profile).is_foreign(row):
        why = "This is library code, so see which of your functions call it."
        if inputs and profile.stacks:
            return Advice(f"ctview report {inputs} --own --view functions{chosen}", why)
        return Advice("ctview record -- PROGRAM", why)
    if "lines" in profile.views and inputs:
        why = (
            "No line of this function stands out, so check whether the function can be called "
            "less often."
        )
        if "valgrind-annotate" in profile.formats:
            why = "The report does not say which lines belong to this function."
        return Advice(f"ctview report {inputs} --view lines{chosen}", why)
    if any(form.startswith("mprof") for form in profile.formats) or "lines" in profile.views:
        return Advice(
            f"Start at {name}", "See whether this function can run less often or do less."
        )
    flags = "-g and without -pg" if "gprof" in profile.formats else "-g"
    return Advice(
        "ctview record -- PROGRAM",
        f"This profile has no source lines. To get them for native code, build with {flags} and "
        "run the program under `ctview record`.",
    )
