"""Builds the part of `ctview diff` that lists the optimizer's changed decisions."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from ctview.analysis.remarks.changes import Change, Decision, change_grid
from ctview.output.contents.remarks import grid_table
from ctview.output.json_fields import remark_fields
from ctview.output.report import Batch, Heading, Record, Report, Section


def no_costs_report(
    headline: Sequence[str], inputs: Sequence[str], warnings: Sequence[str]
) -> Report:
    """Returns the diff report for inputs that have only remarks. Its JSON cost fields are empty."""
    fields: dict[str, Any] = {
        "inputs": list(inputs),
        "metric": None,
        "totals": [None] * len(inputs),
        "views": {},
        "findings": [],
        "warnings": warnings,
    }
    return Report(headline, fields=lambda: fields, warnings=warnings)


def with_changes(
    costs: Report, changes: Sequence[Change], inputs: Sequence[str], top: int | None
) -> Report:
    """Returns the diff report `costs`, with the changed optimization decisions appended.

    A CSV file holds only one table. The CSV therefore lists the decisions only if the report has no
    costs.
    """
    shown = changes[:top]
    added: list[Section] = [Heading("Remarks"), grid_table(change_grid(changes, inputs), top)]

    def records() -> Iterable[Record | Batch]:
        of_costs = iter(costs.records())
        heading = next(of_costs, None)
        return chain([heading], of_costs) if heading else _records(shown, inputs)

    return replace(
        costs,
        sections=chain(costs.sections, added),
        fields=lambda: {**costs.fields(), "remarks": [_fields(change, inputs) for change in shown]},
        records=records,
    )


def _fields(change: Change, inputs: Sequence[str]) -> dict[str, Any]:
    return {
        "status": change.status,
        "topic": change.topic,
        "file": change.remark.file,
        "line": change.remark.line,
        "function": change.function,
        "callee": change.remark.callee,
        "input": inputs[change.side],
        "old": _decision_fields(change.old),
        "new": _decision_fields(change.new),
    }


def _records(changes: Sequence[Change], inputs: Sequence[str]) -> Iterator[Record]:
    names = ["status", "topic", "file", "line", "function", "callee", "input"]
    yield [*names, "old", "new", "reason"]
    for change in changes:
        fields, old, new = _fields(change, inputs), change.old, change.new
        yield [*map(fields.get, names), old.words, new.words, new.reason]


def _decision_fields(decision: Decision) -> dict[str, Any] | None:
    if decision.remark is None:
        return None
    verdict = {"verdict": decision.words, "reason": decision.reason or None}
    return verdict | remark_fields(decision.remark)
