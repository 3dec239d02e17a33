"""A comparison in print. Scripts rely on the JSON: add fields, but rename and remove none."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ctview.analysis.compare.changes import Changes, changes, headline, total_change
from ctview.analysis.compare.sheets import change_sheet
from ctview.analysis.compare.side_by_side import ComparedProfiles
from ctview.analysis.findings.finding import Finding
from ctview.analysis.tables.views import style_of
from ctview.model.display import counted
from ctview.output.json_report import SCHEMA, finding_fields, number
from ctview.output.worded import Article, Section


@dataclass(frozen=True)
class Choice:
    """Which tables and rows to print."""

    metric: str
    views: Sequence[str]
    pattern: re.Pattern[str] | None
    top: int  # all, if 0


def numbers(values: Iterable[float]) -> list[float | None]:
    return [number(value) if value == value else None for value in values]


def document(
    lineup: ComparedProfiles, choice: Choice, findings: Sequence[Finding]
) -> dict[str, Any]:
    tables, total = dict(_tables(lineup, choice)), total_change(lineup, choice.metric)
    return {
        "schema": SCHEMA,
        "inputs": list(lineup.inputs),
        "metric": choice.metric,
        "totals": numbers(lineup.totals(choice.metric).tolist()),
        "total_within_noise": not total.is_real[0] if total else None,
        "measures": {
            view: {"metric": table.metric, "side": table.measured.side, "unit": table.unit}
            for view, table in tables.items()
        },
        "views": {view: list(_rows(table, choice)) for view, table in tables.items()},
        "findings": [finding_fields(finding) for finding in findings],
        "warnings": lineup.warnings,
    }


def records(lineup: ComparedProfiles, choice: Choice) -> Iterator[list[str | float | None]]:
    yield ["view", "name", "metric", *lineup.inputs, "change", "status"]
    for view, table in _tables(lineup, choice):
        for row in _rows(table, choice):
            yield [view, row["name"], table.metric, *row["values"], row["change"], row["status"]]


def article(lineup: ComparedProfiles, choice: Choice, findings: Sequence[Finding]) -> Article:
    named = zip(lineup.labels, lineup.inputs, strict=True)
    legend = [f"{label}: {name}" for label, name in named if label != name]
    sections = (_section(lineup, view, table, choice) for view, table in _tables(lineup, choice))
    return Article(headline(lineup, choice.metric), legend, findings, sections)


def _tables(lineup: ComparedProfiles, choice: Choice) -> Iterator[tuple[str, Changes]]:
    found = ((view, changes(lineup.table(view), choice.metric)) for view in choice.views)
    return ((view, table) for view, table in found if table)


def _rows(table: Changes, choice: Choice) -> Iterator[dict[str, Any]]:
    places = table.by_change(choice.pattern)[: choice.top or None]
    columns = (places, table.values.T[places], table.change[places].round(9), table.is_real[places])
    for place, values, change, is_real in zip(*(each.tolist() for each in columns), strict=True):
        yield {
            "name": table.names[place],
            "values": numbers(values),
            "change": number(change),
            "within_noise": not is_real,
            "status": table.status(place),
            "sum_of": int(table.measured.parts[place]),
        }


def _section(lineup: ComparedProfiles, view: str, table: Changes, choice: Choice) -> Section:
    places = table.by_change(choice.pattern)
    places = places[np.argsort(-table.weight[places].round(9), kind="stable")]
    real = int(np.count_nonzero(table.weight[places]))
    shown = places[: choice.top if choice.pattern else min(real, choice.top)]
    shown = shown if choice.top else places
    notes = []
    if len(shown) < real:
        notes.append(f"... {counted(real - len(shown), 'more row')} changed (--top 0 prints all)")
    if quiet := len(places) - max(real, len(shown)):
        notes.append(f"{counted(quiet, 'row')}: no change beyond {table.reason}")
    if (~table.is_real & (table.change != 0))[shown].any():
        notes.append(f"~ is a change within {table.reason}")
    sheet = change_sheet(table, lineup.labels, style_of(view).noun)
    return Section(table.title, sheet, shown.tolist(), notes if len(places) else ["no row matches"])
