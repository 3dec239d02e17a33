"""Writes a `Report` as CSV."""

import csv
from collections.abc import Iterator
from types import SimpleNamespace

from ctview.model.display import printable
from ctview.output.json_fields import number
from ctview.output.report import Report


def as_csv(report: Report) -> Iterator[str]:
    """Yields a line for each record. Text that a spreadsheet would run as a formula gets a `'`."""
    writer = csv.writer(SimpleNamespace(write=str), lineterminator="")  # so it returns each line
    return (writer.writerow(map(_cell, record)) for record in report.records())


def _cell(value: str | float | None) -> str | float | None:
    if not isinstance(value, str):
        return None if value is None else number(value)
    text = printable(value)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text
