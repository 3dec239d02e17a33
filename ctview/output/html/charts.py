"""Draws the web page's charts over time: a build's jobs, and processes' faults, memory and CPU."""

import json
from itertools import pairwise, zip_longest
from math import isfinite
from typing import NamedTuple

from ctview.analysis.build.schedule import Schedule
from ctview.analysis.tables.jobs import ON_PATH, path_marks
from ctview.analysis.tables.processes import ProcessKey, ProcessRow, process_rows
from ctview.model.display import counted, quantity
from ctview.model.profile import Profile
from ctview.model.timeline import CPU, MAJOR_RATE, MINOR_RATE, RSS, TIME_OF_DAY, Timeline
from ctview.output.contents.jobs import job_table
from ctview.output.html.axes import time_axis, time_label, value_marks
from ctview.output.html.markup import Markup, Part, bar, element, escaped, fitted, table_html
from ctview.output.report import Note

_MOST_PROCESSES = 8
_MOST_BARS = 240
_WIDTH = 1000  # of a chart, in its own units
_SERIES = (
    (MINOR_RATE, "minor faults per second", "count"),
    (MAJOR_RATE, "major faults per second", "count"),
    (RSS, "resident memory", "bytes"),
    (CPU, "CPU", "percent"),
)
_THINNEST_JOB = 0.3  # percent of the axis


class _Span(NamedTuple):
    """The time axis that all charts share."""

    edges: list[float]  # the times between bars, from 0 to the end
    began: int | None  # the time of day at time 0

    def x(self, time: float) -> float:
        return round(_WIDTH * time / self.edges[-1], 1)


def charted_rows(profile: Profile) -> dict[ProcessKey, ProcessRow]:
    """Returns the process table's rows that get charts on the web page.

    The first row is the sum of all processes, and the busiest few processes follow. These are
    picked round-robin from four rankings: by major faults, minor faults, memory and CPU use.
    """
    rows = {key: row for key, row in process_rows(profile).items() if _has_charts(row.timeline)}
    processes = [key for key in rows if len(key) == 2]
    rankings = []
    for costs in zip(*(_costs(rows[key].timeline) for key in processes), strict=True):
        cost_of = dict(zip(processes, costs, strict=True))
        rankings.append(sorted(filter(cost_of.get, processes), key=lambda key: -cost_of[key]))
    in_turn = [key for keys in zip_longest(*rankings) for key in keys if key]
    chosen = list(dict.fromkeys([*in_turn, *processes]))[:_MOST_PROCESSES]
    return {key: rows[key] for key in [(), *chosen] if key in rows}


def chart_id(key: ProcessKey) -> str:
    """Returns the id of the element that holds a process's charts."""
    return "-".join(["charts", *map(str, key)])


def chart_parts(profile: Profile, rows: dict[ProcessKey, ProcessRow]) -> list[Part]:
    """Returns the HTML of each process's charts, all on the same time axis."""
    if not rows:
        return []
    timelines = [row.timeline for row in rows.values()]
    edges, notes = _sample_edges(timelines), []
    if edges[_MOST_BARS + 1 :]:
        edges = [edges[-1] * number / _MOST_BARS for number in range(_MOST_BARS + 1)]
        notes.append("Each bar shows the largest sample in its time interval.")
    times_of_day = {timeline.facts.get(TIME_OF_DAY, "") for timeline in timelines}
    began = times_of_day.pop() if len(times_of_day) == 1 else ""
    span = _Span(edges, int(began) if began.isdecimal() else None)
    marks = [[span.x(time), time_label(time, span.began)] for time in edges]
    stacks = "".join(_stack(key, row, span) for key, row in rows.items())
    if rest := len(profile.timelines) - sum(map(bool, rows)):
        notes.append(f"No charts for {counted(rest, 'quieter process', 'quieter processes')}.")
    charts = f'<div class="charts" data-edges="{escaped(json.dumps(marks))}">{stacks}</div>'
    return [Markup(charts), Note(" ".join(notes))]


def _sample_edges(timelines: list[Timeline]) -> list[float]:
    """Returns the sorted times at which the bars of a process chart begin or end.

    These are 0, the end of each sample, and the start of any sample that follows a gap in sampling.
    """
    edges = {0.0}
    for timeline in timelines:
        edges.update(time for time in timeline.times if time > 0)
        if len(edges) <= _MOST_BARS + 1:
            for index, (before, end) in enumerate(pairwise([0.0, *timeline.times])):
                if (start := timeline.start_of(index)) - before > (end - start) / 2:
                    edges.add(start)
    return sorted(edges)


def _costs(timeline: Timeline) -> list[float]:
    totals = [timeline.major_faults, timeline.minor_faults, timeline.peak(RSS), timeline.peak(CPU)]
    return [total or 0 for total in totals]


def _peak(timeline: Timeline, series: str) -> float:
    """Returns the maximum of a counter such as RSS, or 0 if it is too small or large to draw."""
    peak = timeline.peak(series) or 0
    return peak if 1e-9 < peak < 1e300 else 0


def _has_charts(timeline: Timeline) -> bool:
    has_values = any(_peak(timeline, series) for series, _, _ in _SERIES)
    return has_values and timeline.times[-1] > 0 and isfinite(timeline.times[-1])


def _stack(key: ProcessKey, row: ProcessRow, span: _Span) -> str:
    charts = [
        _chart(row.timeline, series, label, unit, span)
        for series, label, unit in _SERIES
        if _peak(row.timeline, series)
    ]
    return (
        f'<div class="stack" id="{chart_id(key)}">{element("h3", fitted(row.label))}'
        f"{''.join(charts)}{time_axis(span.edges[-1], span.began)}</div>"
    )


def _chart(timeline: Timeline, series: str, label: str, unit: str, span: _Span) -> str:
    peak = _peak(timeline, series)
    values = [timeline.peaks(series, start, end, 1)[0] for start, end in pairwise(span.edges)]
    marks = value_marks(peak, unit)
    heights = (value / marks[0] if value > 0 else 0 for value in values)
    outline = "".join(
        f"V{100 - 100 * height:.1f}H{span.x(end)}"
        for height, end in zip(heights, span.edges[1:], strict=True)
    )
    readings = "|".join(quantity(value, unit) for value in values)
    scale = "".join(element("span", quantity(mark, unit)) for mark in marks)
    return (
        f'<figure data-readings="{readings}">'
        f"<figcaption>{label}, peak {quantity(peak, unit)} <b></b></figcaption>"
        f'<div class="scale">{scale}</div>'
        f'<svg viewBox="0 0 {_WIDTH} 100" preserveAspectRatio="none" aria-hidden="true">'
        f'<path class="grid" d="M0 50h{_WIDTH}"/>'
        f'<path class="{series}" d="M0 100{outline}V100z"/>'
        '<path class="cursor"/></svg></figure>'
    )


def job_chart(plan: Schedule, top: int | None) -> Markup:
    """Returns a Gantt chart of a build's `top` longest jobs and those on its critical path."""
    critical = {row for row, mark in enumerate(path_marks(plan)) if mark == ON_PATH}
    longest = sorted(range(len(plan.jobs)), key=lambda row: -plan.units[row].duration)[:top]
    rows, scale = sorted(critical.union(longest)), 100 / plan.length
    pictures = [time_axis(plan.length)]
    for row in rows:
        job, kind = plan.jobs[row], "critical" if row in critical else "job"
        width = max((job.end - job.start) * scale, _THINNEST_JOB)
        pictures.append(bar(min(job.start * scale, 100 - width), width, kind))
    table = job_table(plan, rows)
    if critical:
        table = table._replace(footnotes=[f"{ON_PATH} and an orange bar mark the critical path."])
    return Markup(table_html(table, pictures))
