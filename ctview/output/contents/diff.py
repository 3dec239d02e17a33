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
from ctview.output.json_fields import finding_fields, numbers
from ctview.output.report import (
    Batch,
    Batches,
    Bullets,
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

_CAUSE_FIELDS = ("kind", "name", "file", "line", "units", "text")


def diff_report(
    compared: ComparedProfiles,
    selection: Selection,
    findings: Sequence[Finding],
    verdicts: Sequence[Verdict] = (),
) -> Report:
    """Returns the report of `ctview diff`.

    Any faster-or-slower verdicts come first, and then each table's rows, largest change first.
    """
    totals = headline(compared, selection.metric)
    all_tables = (
        (view, changes(compared.table(view), selection.metric)) for view in selection.views
    )
    tables = {view: table for view, table in all_tables if table}

    def sections() -> Iterator[Section]:
        if verdicts:
            yield from _verdict_sections(verdicts[-1])
            for label, verdict in zip(compared.labels[1:], verdicts[:-1], strict=False):
                yield Paragraph(f"In {label}: {verdict.sentence}")
                yield from _verdict_sections(verdict)
            yield Paragraph(f"As measured: {', '.join(totals)}")
        named = zip(compared.labels, compared.inputs, strict=True)
        yield Bullets([f"{label}: {name}" for label, name in named if label != name])
        yield from findings  # before the tables, as they may cast doubt on them
        for view, table in tables.items():
            sheet = change_sheet(table, compared.labels, style_of(view).noun)
            yield from _view(table, sheet, selection)

    def fields() -> dict[str, Any]:
        total = total_change(compared, selection.metric)
        return {
            "verdict": _verdict_fields(verdicts[-1]) if verdicts else None,
            "earlier_verdicts": [_verdict_fields(verdict) for verdict in verdicts[:-1]],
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
            for rows in _row_batches(table, selection):
                columns = _columns(table, rows)
                cells = [
                    [view] * len(rows),
                    columns["name"],
                    list(map(table.metric_at, rows.tolist())),
                    *columns["values"],
                    columns["change"],
                    columns["status"],
                ]
                yield Batch({str(number): column for number, column in enumerate(cells)})

    title = [verdicts[-1].sentence] if verdicts else totals
    return Report(title, sections(), fields, records, compared.warnings)


def _row_batches(table: Changes, selection: Selection) -> Iterator[Rows]:
    """Yields the indexes of the selected rows in batches, largest change first."""
    rows = table.by_change(selection.pattern)[: selection.top]
    return map(np.asarray, in_batches(rows.data))


def _columns(table: Changes, rows: Rows) -> dict[str, Any]:
    """Returns the given rows of a diff table as a dict from JSON field name to a value per row.

    The CSV output uses some of the same fields.
    """
    return {
        "name": table.names_at(rows),
        "values": tuple(to_floats(side[rows]) for side in table.values),
        "change": to_floats(table.change[rows].round(9)),
        "within_noise": (~table.is_real[rows]).tolist(),
        "status": table.statuses(rows),
        "sum_of": table.measured.parts[rows].tolist(),
    }


def _json_batches(table: Changes, selection: Selection) -> Iterator[Batch]:
    for rows in _row_batches(table, selection):
        metrics = enumerate(map(table.metric_at, rows.tolist()))
        extras = {row: {"metric": name} for row, name in metrics if name != table.metric}
        yield Batch(_columns(table, rows), extras)


def _view(table: Changes, sheet: Sheet, selection: Selection) -> Iterator[Section]:
    places = table.by_change(selection.pattern)
    places = places[np.argsort(-table.weight[places].round(9), kind="stable")]
    changed = int(np.count_nonzero(table.weight[places]))
    top = selection.top
    shown = places[: top if selection.pattern or not top else min(changed, top)]
    yield from (Heading(table.title), sheet_table(sheet, shown.tolist())._replace(left_out=""))
    if len(shown) < changed:
        yield Note(f"... {counted(changed - len(shown), 'more row')} changed (--top 0 prints all)")
    if unchanged := len(places) - max(changed, len(shown)):
        yield Note(f"{counted(unchanged, 'row')}: no change beyond {table.reason}")
    if (~table.is_real & (table.change != 0))[shown].any():
        yield Note(f"~ marks a change within {table.reason}")
    if not len(places):
        yield Note("no row matches")


def _verdict_sections(verdict: Verdict) -> Iterator[Section]:
    """Yields the report sections that explain why a profile was judged faster or slower.

    They give the causes of the change, any reasons to doubt the verdict, and what it is based on.
    """
    if verdict.causes:
        yield Bullets([cause.text for cause in verdict.causes])
    for sentences in filter(None, (verdict.doubts, verdict.basis)):
        yield Paragraph(" ".join(sentences))


def _verdict_fields(verdict: Verdict) -> dict[str, Any]:
    """Returns a verdict as a JSON object. Changes are fractions: 0.18 means 18% slower."""
    low, change, high = map(_rounded, verdict.change or (None, None, None))
    return {
        "outcome": verdict.outcome,
        "text": verdict.sentence,
        "change": change,
        "low": low,
        "high": high,
        "confident": not verdict.doubts,
        "causes": [
            {key: getattr(cause, key) for key in _CAUSE_FIELDS}
            | {"seconds": _rounded(cause.seconds)}
            for cause in verdict.causes
        ],
        "rests_on": verdict.rests_on,
        "drift": _rounded(verdict.drift),
        "units": verdict.units,
        "steady": {measure: _rounded(value) for measure, value in verdict.steady.items()},
        "basis": verdict.basis,
        "doubts": verdict.doubts,
    }


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 4)
