"""Writes a `Report` as CSV, without the `csv` module, which is much slower on long C++ names."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from ctview.model.costs import known
from ctview.model.display import printable
from ctview.output.json_fields import converted, number
from ctview.output.report import Batch, FieldValues, Report

_STARTS_OF_FORMULAS = ("=", "+", "-", "@")


def as_csv(report: Report) -> Iterator[str]:
    """Yields a report as CSV lines.

    A cell that a spreadsheet would run as a formula, such as `=1+1`, is prefixed with `'`.
    """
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
