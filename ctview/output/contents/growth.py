"""Builds the report of `ctview growth`: how each cost grows with the input."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from ctview.analysis.growth import wording
from ctview.analysis.growth.sizes import size_text
from ctview.analysis.growth.trends import Growth, GrowthModel, Trend, Trends
from ctview.model.display import counted
from ctview.output.json_fields import number, numbers
from ctview.output.report import Bullets, Heading, Note, Record, Report, Section, sheet_table
from ctview.output.selection import Selection

_SPELLED_OUT = 2  # rows of each table whose growth is also described in a sentence


def growth_report(growth: Growth, selection: Selection) -> Report:
    """Returns the report of `ctview growth`: the best-fitting curve for each selected row."""
    title, sections = wording.headline(growth, selection.metric), _sections(growth, selection)
    fields, records = partial(_fields, growth, selection), partial(_records, growth, selection)
    return Report(title, sections, fields, records, growth.warnings)


def _fields(growth: Growth, selection: Selection) -> dict[str, Any]:
    total, tables = growth.total(selection.metric), list(_tables(growth, selection))
    return {
        "inputs": list(growth.compared.inputs),
        "sizes": numbers(growth.sizes),
        "step": number(growth.step),
        "next_size": number(growth.ahead),
        "metric": selection.metric,
        "total": total and _row(total),
        "views": {table.view: list(map(_row, table.rows[: selection.top])) for table in tables},
        "rows_left_out": {table.view: table.left_out for table in tables},
        "warnings": growth.warnings,
    }


def _records(growth: Growth, selection: Selection) -> Iterator[Record]:
    fields = ("model", "factor", "forecast")
    yield ["view", "name", "metric", *map(size_text, growth.sizes), *fields, "also_fits"]
    for table in _tables(growth, selection):
        for row in map(_row, table.rows[: selection.top]):
            rivals = " ".join(model["model"] for model in row["also_fits"])
            fit = map(row.__getitem__, fields)
            yield [table.view, row["name"], row["metric"], *row["values"], *fit, rivals]


def _sections(growth: Growth, selection: Selection) -> Iterator[Section]:
    named = zip(growth.sizes, growth.compared.inputs, strict=True)
    yield Bullets([f"{size_text(size)}: {name}" for size, name in named])
    for table in _tables(growth, selection):
        yield from _view(growth, table, selection.top)


def _tables(growth: Growth, selection: Selection) -> Iterator[Trends]:
    for view in selection.views:
        table = growth.trends(growth.compared.table(view), selection.metric)
        if pattern := selection.pattern:
            table = replace(table, rows=[row for row in table.rows if pattern.search(row.name)])
        yield table


def _row(trend: Trend) -> dict[str, Any]:
    return {
        "name": trend.name,
        "metric": trend.metric,
        "values": numbers(trend.values),
        **_model(trend.model),
        "faster_than_linear": trend.outgrows_input,
        "also_fits": [_model(model) for model in trend.rivals],
        "poor_fit": trend.fits_poorly,
    }


def _model(model: GrowthModel) -> dict[str, Any]:
    factor, forecast = (number(float(f"{value:.3g}")) for value in (model.factor, model.forecast))
    return {"model": model.name, "factor": factor, "forecast": forecast}


def _view(growth: Growth, table: Trends, top: int | None) -> Iterator[Section]:
    shown, sheet = table.rows[:top], wording.trend_sheet(table, growth, every_size=True)
    cells = sheet_table(sheet, range(len(shown)))
    yield from (Heading(table.title), cells._replace(left_out=""))
    if cells.left_out:
        yield Note(f"... {cells.left_out}")
    if table.left_out:
        yield Note(
            f"No growth curve for {counted(table.left_out, 'row')} measured at fewer than three "
            "input sizes"
        )
    if any(trend.rivals for trend in shown):
        yield Note(
            'The column "or" names another growth model that fits the measurements about as well.'
        )
    if any(trend.fits_poorly for trend in shown):
        yield Note("? marks a row whose measurements fit no growth model well.")
    worst = zip(sheet.names, shown[:_SPELLED_OUT], strict=False)
    verdicts = [
        f"{name}: {wording.verdict(row, growth)}" for name, row in worst if row.outgrows_input
    ]
    yield from map(
        Note, verdicts or ["The measurements show no cost that grows faster than the input size."]
    )
