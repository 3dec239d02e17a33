"""Writes a `Report` as CSV. Python's `csv` module is several times slower on long C++ names."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from ctview.model.costs import known
from ctview.model.display import printable
from ctview.output.json_fields import converted, number
from ctview.output.report import Batch, FieldValues, Report

_STARTS_OF_FORMULAS = ("=", "+", "-", "@")


def as_csv(report: Report) -> Iterator[str]:
    """Yields a report as CSV lines. Text that a spreadsheet would take for a formula gets a `'`."""
    for record in report.records():
        if isinstance(record, Batch):
            rows = zip(*map(_cells, record.columns.values()), strict=True)
            yield "\n".join([*map(",".join, rows), ""])
        else:
            yield ",".join(map(_cell, record)) + "\n"


def _cells(values: FieldValues) -> Iterable[str]:
    if isinstance(values, tuple | dict):
        raise TypeError("CSV has no nested fields")
    return converted(_cell if isinstance(values, list) else _figure, values)


def _cell(value: str | float | None) -> str:
    if not isinstance(value, str):
        return "" if value is None else str(number(value))
    text = printable(value)  # so it has no line break
    if text.lstrip().startswith(_STARTS_OF_FORMULAS):
        text = "'" + text
    if '"' in text:
        text = text.replace('"', '""')
    elif "," not in text:
        return text
    return f'"{text}"'


@lru_cache(maxsize=1 << 15)
def _figure(value: float) -> str:
    return _cell(value) if known(value) else ""
