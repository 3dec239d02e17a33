"""Growth in print. Scripts rely on the JSON: add fields, but rename and remove none."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ctview.analysis.growth import wording
from ctview.analysis.growth.sizes import size_text
from ctview.analysis.growth.trends import Growth, GrowthModel, Trend, Trends
from ctview.model.display import counted
from ctview.output.comparison import Choice, numbers
from ctview.output.json_report import SCHEMA, number
from ctview.output.worded import Article, Section

_SPELLED_OUT = 2  # rows of each table whose fit is also given in words


def document(growth: Growth, choice: Choice) -> dict[str, Any]:
    total, tables = growth.total(choice.metric), list(_tables(growth, choice))
    return {
        "schema": SCHEMA,
        "inputs": list(growth.compared.inputs),
        "sizes": numbers(growth.sizes),
        "step": number(growth.step),
        "next_size": number(growth.ahead),
        "metric": choice.metric,
        "total": total and _row(total),
        "views": {each.view: list(map(_row, each.rows[: choice.top or None])) for each in tables},
        "rows_left_out": {each.view: each.left_out for each in tables},
        "warnings": growth.warnings,
    }


def records(growth: Growth, choice: Choice) -> Iterator[list[str | float | None]]:
    fields = ("model", "factor", "forecast")
    yield ["view", "name", "metric", *map(size_text, growth.sizes), *fields, "also_fits"]
    for table in _tables(growth, choice):
        for row in map(_row, table.rows[: choice.top or None]):
            rivals = " ".join(each["model"] for each in row["also_fits"])
            fit = map(row.__getitem__, fields)
            yield [table.view, row["name"], row["metric"], *row["values"], *fit, rivals]


def article(growth: Growth, choice: Choice) -> Article:
    named = zip(growth.sizes, growth.compared.inputs, strict=True)
    legend = [f"{size_text(size)}: {name}" for size, name in named]
    sections = (_section(growth, table, choice.top) for table in _tables(growth, choice))
    return Article(wording.headline(growth, choice.metric), legend, (), sections)


def _tables(growth: Growth, choice: Choice) -> Iterator[Trends]:
    for view in choice.views:
        table = growth.trends(growth.compared.table(view), choice.metric)
        if pattern := choice.pattern:
            table = replace(table, rows=[row for row in table.rows if pattern.search(row.name)])
        yield table


def _row(trend: Trend) -> dict[str, Any]:
    return {
        "name": trend.name,
        "metric": trend.metric,
        "values": numbers(trend.values),
        **_model(trend.model),
        "faster_than_linear": trend.outgrows_input,
        "also_fits": [_model(each) for each in trend.rivals],
        "poor_fit": trend.fits_poorly,
    }


def _model(model: GrowthModel) -> dict[str, Any]:
    factor, forecast = (number(float(f"{each:.3g}")) for each in (model.factor, model.forecast))
    return {"model": model.name, "factor": factor, "forecast": forecast}


def _section(growth: Growth, table: Trends, top: int) -> Section:
    shown, sheet = table.rows[: top or None], wording.trend_sheet(table, growth, every_size=True)
    notes = []
    if more := len(table.rows) - len(shown):
        notes.append(f"... {counted(more, 'more row')} (--top 0 prints all)")
    if table.left_out:
        notes.append(f"{counted(table.left_out, 'row')} not fitted: listed at under three sizes")
    if any(each.rivals for each in shown):
        notes.append('The points cannot tell the best fit from the one under "or".')
    if any(each.fits_poorly for each in shown):
        notes.append("? means that no model fits well.")
    worst = zip(sheet.names, shown[:_SPELLED_OUT], strict=False)
    verdicts = [f"{n}: {wording.verdict(row, growth)}" for n, row in worst if row.outgrows_input]
    notes += verdicts or ["No row is shown to grow faster than the input."]
    return Section(table.title, sheet, range(len(shown)), notes)
