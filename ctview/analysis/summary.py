"""Sums a profile up: where the time went, what to do first, and the costliest rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ctview.analysis.build.schedule import Schedule, schedule
from ctview.analysis.findings.finding import Finding
from ctview.analysis.findings.wording import listed, seconds
from ctview.analysis.tables.listing import Listing, whole_view
from ctview.analysis.tables.sheet import metric_label
from ctview.analysis.tables.shorten import shorten
from ctview.analysis.tables.views import in_order
from ctview.model.activity import BLOCKED, THREADS, WAITS
from ctview.model.causes import CAUSES
from ctview.model.display import counted, quantity, share
from ctview.model.profile import Profile
from ctview.model.wait_causes import IDLE_CAUSES, cause_of

_MOST_ACTIONS, _MOST_PARTS, _MOST_TABLES, _MOST_ROWS = 5, 5, 3, 5
_LEAST_PART = 0.01
_NAME_WIDTH = 40
_OF_A_TIME_REPORT = {"passes", "phases", "overlapping", "files"}
_BUILD_TABLES = (CAUSES, "files", "headers", "templates", "functions", "passes")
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
    """What the screen's first tab, the text report and the web page start with."""

    lines: list[str]  # one to three sentences
    parts: list[Part]
    actions: list[Finding]  # the best first
    tables: list[TopRows]


def summary_of(
    profile: Profile, findings: Sequence[Finding], metric: str | None = None
) -> Summary | None:
    """Returns the summary, or None for a profile whose first table says as much."""
    return summarize(profile, findings, metric) if needs_summary(profile) else None


def needs_summary(profile: Profile) -> bool:
    """Says whether there are several tables, other than those of one compiler's time report."""
    views = set(profile.views)
    if len(profile.units) <= 1:
        if views <= _OF_A_TIME_REPORT:
            return False
        views.discard("files")
    return len(views) > 1 or bool(views and schedule(profile))


def summarize(profile: Profile, findings: Sequence[Finding], metric: str | None = None) -> Summary:
    """Returns the summary of any profile. `metric` ranks its tables."""
    tables = _tables(profile, metric)
    parts = _parts(profile, tables)
    return Summary(_lines(profile, tables), parts, list(findings[:_MOST_ACTIONS]), tables)


def _is_build(profile: Profile) -> bool:
    return not profile.activity and (
        "functions" not in profile.views
        or not profile.views.keys().isdisjoint(("passes", "phases"))
    )


def _tables(profile: Profile, metric: str | None) -> list[TopRows]:
    preferred = _BUILD_TABLES if _is_build(profile) else _PROGRAM_TABLES
    views = [view for view in preferred if view in profile.views] or in_order(profile.views)
    tables: list[TopRows] = []
    for view in views:
        if view in ("files", THREADS) and len(profile.views[view]) < 2:
            continue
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
        rows = [row for row in rows if values[row] > 0]
    return TopRows(listing, rows, metric)


def _parts(profile: Profile, tables: list[TopRows]) -> list[Part]:
    if profile.activity and profile.total.get("cpu"):
        return _running_and_waiting(profile)
    if "phases" in profile.views:
        return _rows_as_parts(profile, _top_rows(profile, "phases", None))
    return _rows_as_parts(profile, tables[0]) if tables else []


def _rows_as_parts(profile: Profile, table: TopRows) -> list[Part]:
    listing, metric = table.listing, table.metric
    if not metric or not (whole := listing.whole.get(metric)):
        return []
    values, unit = next(iter(listing.sides(metric).values())), profile.metrics[metric]
    parts = []
    for row in table.rows:
        if values[row] >= _LEAST_PART * whole:
            entry = listing.entries[row]
            parts.append(Part(profile.entries.name[entry], values[row], unit, whole, entry))
    return parts


def _running_and_waiting(profile: Profile) -> list[Part]:
    """Divides the threads' time into running and each cause of waiting, leaving idle time out."""
    entries = profile.entries
    waits: defaultdict[str, list[tuple[float, int]]] = defaultdict(list)
    for row in profile.views.get(WAITS, ()):
        if (cause := cause_of(entries.name[row])) not in IDLE_CAUSES:
            costs = entries.costs.own_at(row)
            waits[cause].append((costs.get(BLOCKED, 0) + costs.get("runnable", 0), row))
    times: list[tuple[float, str, int | None]] = [(profile.total["cpu"], "running", None)]
    for name, rows in waits.items():
        times.append((sum(time for time, _ in rows), f"waiting: {name}", max(rows)[1]))
    whole = sum(time for time, _, _ in times)
    times.sort(key=lambda item: -item[0])
    parts = [Part(label, time, "seconds", whole, entry) for time, label, entry in times]
    return [part for part in parts[:_MOST_PARTS] if part.value >= _LEAST_PART * whole]


def _lines(profile: Profile, tables: list[TopRows]) -> list[str]:
    lines = []
    if (plan := schedule(profile)) and plan.jobs[1:]:
        lines.append(_about_schedule(plan))
    if tables and (parts := _rows_as_parts(profile, tables[0])):
        names = [
            f"{shorten(part.label, _NAME_WIDTH)} ({share(part.value, part.whole)})"
            for part in parts[:3]
        ]
        total = f"{quantity(parts[0].whole, parts[0].unit)} {metric_label(tables[0].metric or '')}"
        lines.append(f"The largest costs, of {total}: {listed(names)}.")
    return lines or ["No single row stands out."]


def _about_schedule(plan: Schedule) -> str:
    return f"{counted(len(plan.jobs), 'job')} ran in {seconds(plan.elapsed)}."
