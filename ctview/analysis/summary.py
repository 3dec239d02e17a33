"""Summarizes a profile: where the time went, what to do first, and the costliest rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ctview.analysis.build.schedule import Schedule, schedule
from ctview.analysis.build.story import path_caveat
from ctview.analysis.findings import build_schedule, is_build
from ctview.analysis.findings.finding import Finding
from ctview.analysis.findings.largest_function import is_idle, time_metric
from ctview.analysis.findings.wording import listed, seconds
from ctview.analysis.tables.listing import Listing, whole_view
from ctview.analysis.tables.sheet import metric_label
from ctview.analysis.tables.shorten import shorten
from ctview.analysis.tables.views import in_order
from ctview.model.activity import BLOCKED, RUNNABLE, THREADS, WAITS
from ctview.model.causes import CAUSES
from ctview.model.display import at_least, counted, quantity, share
from ctview.model.facts import BAD_ENDS, KIND, STATUS
from ctview.model.profile import Profile
from ctview.model.totals import TOTALS
from ctview.model.unplaced import KERNEL, SYSTEM_CALLS
from ctview.model.wait_causes import IDLE_CAUSES, cause_of

_MOST_ACTIONS, _MOST_PARTS, _MOST_TABLES, _MOST_ROWS = 5, 5, 3, 5
_LEAST_PART = 0.01
_LEAST_QUEUED, _LEAST_QUEUED_OF_RUN = 0.5, 0.25  # of the CPU time, and of the elapsed time
LEAST_ROW = 0.001  # of the costliest row
_NAME_WIDTH = 40
_OF_A_TIME_REPORT = {"passes", "phases", "overlapping", "files"}
_BUILD_TABLES = (CAUSES, "files", "headers", "templates", "functions", "passes")
_KINDS = {"compile": "compiling", "link": "linking", "tool": "other tools"}
_PROGRAM_TABLES = ("functions", "lines", THREADS)


class Part(NamedTuple):
    """One bar of the chart of where the time went."""

    label: str
    value: float
    unit: str
    whole: float  # what 100% is; the same for all parts
    entry: int | None = None


class TopRows(NamedTuple):
    """The costliest rows of one table."""

    listing: Listing
    rows: Sequence[int]  # positions in the listing, the costliest first
    metric: str | None


@dataclass(frozen=True)
class Summary:
    """The overview that the TUI's first tab, the text report and the HTML report start with."""

    lines: list[str]  # one to three sentences
    parts: list[Part]
    actions: list[Finding]  # the best first
    tables: list[TopRows]


def summary_of(
    profile: Profile, findings: Sequence[Finding], metric: str | None = None
) -> Summary | None:
    """Returns a profile's summary, or None if the profile is too simple to need one."""
    return summarize(profile, findings, metric) if needs_summary(profile) else None


def needs_summary(profile: Profile) -> bool:
    """Returns whether a profile has enough tables for a summary to help.

    A single compiler time report does not.
    """
    views = set(profile.views)
    if len(profile.units) <= 1:
        if views <= _OF_A_TIME_REPORT:
            return False
        views.discard("files")
    return len(views) > 1 or bool(views and schedule(profile))


def summarize(profile: Profile, findings: Sequence[Finding], metric: str | None = None) -> Summary:
    """Returns a profile's overview: a few sentences, a time breakdown, findings and top rows.

    `metric` is the metric that ranks the top rows.
    """
    plan, actions = build_schedule(profile), list(findings[:_MOST_ACTIONS])
    if TOTALS in profile.views:  # its rows are no parts of a whole
        return Summary([_about_totals(profile)], [], actions, [])
    of_time = profile.metric if is_build(profile) else time_metric(profile)
    by_time = _tables(profile, of_time)
    if metric is None and not (actions and actions[0].id.startswith("fault-")):
        metric = of_time
    tables = by_time if metric == of_time else _tables(profile, metric)
    lines = [*_about_the_run(profile, plan), *_about_the_costliest(profile, by_time)]
    parts = _parts(profile, plan, by_time)
    return Summary(lines or ["This input has no costs to rank."], parts, actions, tables)


def _about_totals(profile: Profile) -> str:
    if len(profile.units) == 1 and {"wall", "cpu"} <= profile.total.keys():
        wall, cpu = seconds(profile.total["wall"]), seconds(profile.total["cpu"])
        return f"In {wall} it used {cpu} of CPU time."
    return "This input has only whole-run totals, with no breakdown."


def _tables(profile: Profile, metric: str | None) -> list[TopRows]:
    preferred = _BUILD_TABLES if is_build(profile) else _PROGRAM_TABLES
    present = [
        view
        for view, rows in profile.views.items()
        if view not in ("files", THREADS) or len(rows) > 1
    ]
    views = [view for view in preferred if view in present] or in_order(present)
    tables: list[TopRows] = []
    for view in views:
        if (table := _top_rows(profile, view, metric)).rows:
            tables.append(table)
        if len(tables) == _MOST_TABLES:
            break
    return tables


def _top_rows(profile: Profile, view: str, wanted: str | None) -> TopRows:
    listing = whole_view(profile, view)
    metric = listing.metric_for(profile, wanted)
    rows = list(listing.ranking(metric, _MOST_ROWS))
    if metric:
        values = next(iter(listing.sides(metric).values()))
        least = LEAST_ROW * max(values[row] for row in rows) if rows else 0
        rows = [row for row in rows if values[row] > max(least, 0)]
    return TopRows(listing, rows, metric)


def _parts(profile: Profile, plan: Schedule | None, tables: list[TopRows]) -> list[Part]:
    """Returns the bars for the summary's chart, which shows where the time went.

    There is a bar for each compiler phase, kind of job or cause of waiting. If that gives fewer
    than two bars, the bars show the rows of `tables[0]` instead.
    """
    parts: list[Part] = []
    if is_build(profile):
        if "phases" in profile.views:
            parts = _rows_as_parts(profile, _top_rows(profile, "phases", None))
            parts = [part._replace(label=part.label.removeprefix("phase ")) for part in parts]
        elif plan:
            parts = _kinds_of_job(plan)
    elif WAITS in profile.views and profile.total.get("cpu"):
        parts = _running_and_waiting(profile, tables)
    if len(parts) < 2 and tables:
        parts = _rows_as_parts(profile, tables[0])
    return parts


def _rows_as_parts(profile: Profile, table: TopRows) -> list[Part]:
    listing, metric = table.listing, table.metric
    if not metric or not (whole := listing.whole.get(metric)):
        return []
    values, unit = next(iter(listing.sides(metric).values())), profile.metrics[metric]
    parts: list[Part] = []
    for row in table.rows:
        if not parts or values[row] >= _LEAST_PART * whole:
            entry = listing.entries[row]
            parts.append(Part(profile.entries.name[entry], values[row], unit, whole, entry))
    return parts


def _kinds_of_job(plan: Schedule) -> list[Part]:
    jobs: defaultdict[str, list[tuple[float, int | None]]] = defaultdict(list)
    for unit in plan.units:
        jobs[_KINDS.get(unit.facts.get(KIND, ""), "other jobs")].append((unit.duration, unit.row))
    return _summed(jobs)


def _running_and_waiting(profile: Profile, tables: list[TopRows]) -> list[Part]:
    """Returns one chart bar for the threads' running time, and one for each cause of waiting.

    Kernel time with no known caller gets a separate bar. Idle time is left out.
    """
    entries = profile.entries
    times: defaultdict[str, list[tuple[float, int | None]]] = defaultdict(list)
    for row in profile.views[WAITS]:
        if (cause := cause_of(entries.name[row])) not in IDLE_CAUSES:
            costs = entries.costs.own_at(row)
            times[f"waiting: {cause}"].append((costs.get(BLOCKED, 0) + costs.get(RUNNABLE, 0), row))
    running = profile.total["cpu"]
    for row in profile.views.get("functions", ()):
        if entries.name[row] in (KERNEL, SYSTEM_CALLS):
            time = min(running, entries.costs.own_at(row).get("cpu", 0))
            times["running: kernel, caller unknown"].append((time, row))
            running -= time
    hottest = [table.listing.entries[row] for table in tables[:1] for row in table.rows]
    hottest = [row for row in hottest if entries.name[row] not in (KERNEL, SYSTEM_CALLS)]
    times["running"].append((running, next(iter(hottest), None)))
    return _summed(times)


def _summed(times: Mapping[str, list[tuple[float, int | None]]]) -> list[Part]:
    """Returns a chart bar for each label in `times`, the largest bar first.

    `times` maps each label to (seconds, table row id) pairs. A bar shows the sum of the label's
    seconds, and links to the table row that contributed most.
    """
    whole = sum(time for rows in times.values() for time, _ in rows)
    parts = []
    for label, rows in times.items():
        value, entry = sum(time for time, _ in rows), max(rows, key=lambda row: row[0])[1]
        if value > 0 and value >= _LEAST_PART * whole:
            parts.append(Part(label, value, "seconds", whole, entry))
    return sorted(parts, key=lambda part: -part.value)[:_MOST_PARTS]


def _about_the_run(profile: Profile, plan: Schedule | None) -> Iterator[str]:
    if plan:
        yield from _about_the_build(plan)
    elif len(profile.units) == 1 and profile.units[0].duration and not is_build(profile):
        run, cpu = profile.units[0].duration, profile.total.get("cpu")
        if cpu is not None:
            load = "it was mostly not running"
            if not is_idle(profile):
                load = f"{cpu / run:.1f} cores on average"
            yield f"In {seconds(run)} it used {seconds(cpu)} of CPU time: {load}."
            queued = profile.total.get(RUNNABLE, 0)
            if queued >= max(_LEAST_QUEUED * cpu, _LEAST_QUEUED_OF_RUN * run):
                yield (
                    f"The program waited {seconds(queued)} for a free core, so either the machine "
                    "was busy or the program has more threads than there are cores."
                )
    elif profile.timelines and not profile.views:
        minor = sum(timeline.minor_faults or 0 for timeline in profile.timelines)
        major = sum(timeline.major_faults or 0 for timeline in profile.timelines)
        processes = counted(len(profile.timelines), "process", "processes")
        yield f"{processes} took {minor:,.0f} minor and {major:,.0f} major faults."


def _about_the_build(plan: Schedule) -> Iterator[str]:
    jobs = counted(len(plan.jobs), "job")
    if plan.misses_jobs:
        jobs = f"At least {jobs}"
    if plan.earlier_jobs:
        jobs += f" (not counting {plan.earlier_jobs:,} of an earlier build)"
    pace = "one at a time" if plan.width == 1 else f"up to {plan.width} at once"
    sentence = f"{jobs} took {seconds(plan.elapsed)}, {pace}"
    if failed := [unit for unit in plan.units if unit.facts.get(STATUS) in BAD_ENDS]:
        sentence += f", and {_file_name(plan.profile, plan.name_of(failed[0]))} did not succeed"
    yield sentence + "."
    if plan.critical:
        longest = max(plan.critical, key=lambda unit: unit.duration)
        name = _file_name(plan.profile, plan.name_of(longest))
        yield (
            f"The critical path{path_caveat(plan)} is {share(plan.critical_length, plan.elapsed)} "
            f"of the build's time, and its longest job is {name} ({seconds(longest.duration)})."
        )


def _file_name(profile: Profile, name: str) -> str:
    """Shortens a name for a sentence. A job's path is cut to its shortest unique ending."""
    paths = {unit.name for unit in profile.units}
    if name in paths and " " not in name:
        parts = name.split("/")
        for count in range(1, len(parts)):
            ending = "/".join(parts[-count:])
            if sum(f"/{path}".endswith(f"/{ending}") for path in paths) == 1:
                return shorten(ending, _NAME_WIDTH)
    return shorten(name, _NAME_WIDTH)


def _about_the_costliest(profile: Profile, tables: list[TopRows]) -> Iterator[str]:
    """Yields a summary sentence that names the costliest rows of `tables[0]`.

    Yields nothing for a program that was mostly idle.
    """
    if not tables or (not is_build(profile) and is_idle(profile)):
        return
    if parts := _rows_as_parts(profile, tables[0]):
        names = [
            f"{_file_name(profile, part.label)} ({share(part.value, part.whole)})"
            for part in parts[:3]
        ]
        total = f"{quantity(parts[0].whole, parts[0].unit)} {metric_label(tables[0].metric or '')}"
        costs = "cost is" if len(names) == 1 else "costs are"
        yield f"Of {total}, the largest {costs} {listed(names)}."
    elif metric := tables[0].metric:  # the input has no total
        listing, row = tables[0].listing, tables[0].rows[0]
        cost = quantity(next(iter(listing.sides(metric).values()))[row], profile.metrics[metric])
        if metric in listing.partial_at(row):
            cost = at_least(cost)
        name = _file_name(profile, profile.entries.name[listing.entries[row]])
        yield f"In {listing.title}, the largest cost is {name} ({cost} {metric_label(metric)})."
