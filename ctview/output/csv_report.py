"""CSV: one table, in seconds and bytes."""

import csv
import io
from collections.abc import Iterator

from ctview.analysis.tables.views import TIMELINES
from ctview.model.display import printable
from ctview.output.json_report import number
from ctview.output.selection import Selection

_Cell = str | float | None


def as_csv(selection: Selection) -> Iterator[str]:
    """The rows of all chosen views or, where there are none, the remarks or the samples."""
    views = selection.profile.views
    has_rows = any(view in views for view in selection.views or views)
    rows = (_samples if selection.timelines() and not has_rows else _entries)(selection)
    if selection.remarks and not has_rows and TIMELINES not in selection.views:
        rows = selection.remarks.records()
    for row in rows:
        line = io.StringIO()
        csv.writer(line, lineterminator="").writerow(map(csv_cell, row))
        yield line.getvalue()


def _entries(selection: Selection) -> Iterator[list[_Cell]]:
    entries, metrics = selection.profile.entries, selection.profile.metrics
    costs = [f"{side}_{metric}" for metric in metrics for side in ("self", "total")]
    yield ["view", "name", *costs, "count", "file", "line"]
    for listing, rows in selection.listings():
        for row in rows:
            entry = listing.entries[row]
            sides = listing.costs.own_at(row), listing.costs.total_at(row)
            values = [side.get(metric) for metric in metrics for side in sides]
            place = entries.file[entry], entries.line[entry] or None
            yield [listing.view, entries.name[entry], *values, listing.costs.count_at(row), *place]


def _samples(selection: Selection) -> Iterator[list[_Cell]]:
    timelines = selection.timelines()
    series = list(dict.fromkeys(name for timeline in timelines for name in timeline.series))
    yield ["pid", "command", "time", *series]
    for timeline in timelines:
        for index, time in enumerate(timeline.times):
            yield [
                timeline.pid,
                timeline.command,
                time,
                *map(timeline.values_at(index).get, series),
            ]


def csv_cell(value: _Cell) -> _Cell:
    if not isinstance(value, str):
        return None if value is None else number(value)
    text = printable(value)
    # A spreadsheet would run these as formulas.
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text
