"""Builds the report of `ctview diff`: how each cost changed."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ctview.analysis.compare.changes import Changes, changes, headline, total_change
from ctview.analysis.compare.match_rows import Rows
from ctview.analysis.compare.sheets import change_sheet
from ctview.analysis.compare.side_by_side import ComparedProfiles
from ctview.analysis.compare.verdict import Verdict
from ctview.analysis.findings.finding import Finding
from ctview.analysis.tables.sheet import Sheet
from ctview.analysis.tables.views import style_of
from ctview.model.arrays import to_floats
from ctview.model.display import counted
from ctview.output.contents.verdict import verdict_fields, verdict_sections
from ctview.output.json_fields import finding_fields, numbers
from ctview.output.report import (
    Batch,
    Batches,
    Bullets,
    FieldValues,
    Heading,
    Note,
    Paragraph,
    Record,
    Report,
    Section,
    in_batches,
    sheet_table,
)
from ctview.output.selection import Selection


def diff_report(
    compared: ComparedProfiles,
    selection: Selection,
    findings: Sequence[Finding],
    verdicts: Sequence[Verdict] = (),
) -> Report:
    """Returns the verdicts, if any, and then the changes in the selected views, largest first."""
    totals = headline(compared, selection.metric)
    found = ((view, changes(compared.table(view), selection.metric)) for view in selection.views)
    tables = {view: table for view, table in found if table}

    def sections() -> Iterator[Section]:
        if verdicts:
            yield from verdict_sections(verdicts[-1])
            for label, verdict in zip(compared.labels[1:], verdicts[:-1], strict=False):
                yield Paragraph(f"In {label}: {verdict.sentence}")
                yield from verdict_sections(verdict)
            yield Paragraph(f"As measured: {', '.join(totals)}")
        named = zip(compared.labels, compared.inputs, strict=True)
        yield Bullets([f"{label}: {name}" for label, name in named if label != name])
        yield from findings  # first, as they say how far to trust the tables
        for view, table in tables.items():
            sheet = change_sheet(table, compared.labels, style_of(view).noun)
            yield from _view(table, sheet, selection)

    def fields() -> dict[str, Any]:
        total = total_change(compared, selection.metric)
        return {
            "verdict": verdict_fields(verdicts[-1]) if verdicts else None,
            "earlier_verdicts": [verdict_fields(each) for each in verdicts[:-1]],
            "inputs": list(compared.inputs),
            "metric": selection.metric,
            "totals": numbers(compared.totals(selection.metric).tolist()),
            "total_within_noise": not total.is_real[0] if total else None,
            "measures": {
                view: {"metric": table.metric, "side": table.measured.side, "unit": table.unit}
                for view, table in tables.items()
            },
            "views": {
                view: Batches(_json_batches(table, selection)) for view, table in tables.items()
            },
            "findings": [finding_fields(finding) for finding in findings],
            "warnings": compared.warnings,
        }

    def records() -> Iterator[Record | Batch]:
        yield ["view", "name", "metric", *compared.inputs, "change", "status"]
        for view, table in tables.items():
            for places in _places(table, selection):
                columns: dict[str, FieldValues] = {
                    "view": [view] * len(places),
                    "name": table.names_at(places),
                    "metric": list(map(table.metric_at, places.tolist())),
                    **{
                        f"value {n}": to_floats(side[places]) for n, side in enumerate(table.values)
                    },
                    "change": to_floats(table.change[places].round(9)),
                    "status": table.statuses(places),
                }
                yield Batch(columns)

    title = [verdicts[-1].sentence] if verdicts else totals
    return Report(title, sections(), fields, records, compared.warnings)


def _places(table: Changes, selection: Selection) -> Iterator[Rows]:
    """Yields the rows of each batch, largest change first."""
    places = table.by_change(selection.pattern)[: selection.top]
    return map(np.asarray, in_batches(places.data))


def _json_batches(table: Changes, selection: Selection) -> Iterator[Batch]:
    for places in _places(table, selection):
        columns: dict[str, FieldValues] = {
            "name": table.names_at(places),
            "values": tuple(to_floats(side[places]) for side in table.values),
            "change": to_floats(table.change[places].round(9)),
            "within_noise": (~table.is_real[places]).tolist(),
            "status": table.statuses(places),
            "sum_of": table.measured.parts[places].tolist(),
        }
        metrics = enumerate(map(table.metric_at, places.tolist()))
        yield Batch(
            columns, {row: {"metric": name} for row, name in metrics if name != table.metric}
        )


def _view(table: Changes, sheet: Sheet, selection: Selection) -> Iterator[Section]:
    places = table.by_change(selection.pattern)
    places = places[np.argsort(-table.weight[places].round(9), kind="stable")]
    real = int(np.count_nonzero(table.weight[places]))
    top = selection.top
    shown = places[: top if selection.pattern or not top else min(real, top)]
    yield from (Heading(table.title), sheet_table(sheet, shown.tolist())._replace(left_out=""))
    if len(shown) < real:
        yield Note(f"... {counted(real - len(shown), 'more row')} changed (--top 0 prints all)")
    if quiet := len(places) - max(real, len(shown)):
        yield Note(f"{counted(quiet, 'row')}: no change beyond {table.reason}")
    if (~table.is_real & (table.change != 0))[shown].any():
        yield Note(f"~ is a change within {table.reason}")
    if not len(places):
        yield Note("no row matches")
