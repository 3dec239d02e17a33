"""Writes a `Report` as JSON.

For speed, tables with many rows are encoded a column at a time. The output is still identical to
what `json.dumps` would write.
"""

import json
from collections.abc import Iterable, Iterator
from functools import lru_cache
from json.encoder import encode_basestring_ascii
from math import isfinite
from typing import Any

from ctview.model.costs import known
from ctview.output.json_fields import converted, number
from ctview.output.report import Batch, Batches, FieldValues, Report

SCHEMA = 1


def as_json(report: Report) -> Iterator[str]:
    """Yields a report as one line of JSON, in pieces. The object includes the schema version."""
    yield from _pieces({"schema": SCHEMA, **report.fields()})
    yield "\n"


def json_array(runs: Iterable[Iterable[str]], separator: str = ", ") -> Iterator[str]:
    """Yields a JSON array in pieces, given batches of items that are already encoded as JSON."""
    yield "["
    for place, text in enumerate(filter(None, map(separator.join, runs))):
        if place:
            yield separator
        yield text
    yield "]"


def _pieces(value: Any) -> Iterator[str]:
    if isinstance(value, Batches):
        yield from json_array(map(_objects, value.batches))
    elif _has_batches(value):
        for place, (name, member) in enumerate(value.items()):
            yield f"{', ' if place else '{'}{json.dumps(name)}: "
            yield from _pieces(member)
        yield "}"
    else:
        yield json.dumps(value)


def _has_batches(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(_has_batches, value.values()))
    return isinstance(value, Batches)


def _objects(batch: Batch) -> list[str]:
    length = len(next(iter(batch.columns.values())))
    template = "{" + ", ".join(f"{json.dumps(name)}: %s" for name in batch.columns) + "}"
    columns = (_encoded(values, length) for values in batch.columns.values())
    objects = [template % row for row in zip(*columns, strict=True)]
    for row, fields in batch.extras.items():
        if fields:
            objects[row] = f"{objects[row][:-1]}, {json.dumps(fields)[1:]}"
    return objects


def _encoded(values: FieldValues, length: int) -> Iterable[str]:
    if isinstance(values, dict):
        return _known_figures(values, length)
    if isinstance(values, tuple):
        columns = (converted(figure_text, column) for column in values)
        return [f"[{', '.join(row)}]" for row in zip(*columns, strict=True)]
    if not isinstance(values, list):
        return converted(figure_text, values)
    if set(map(type, values)) == {str}:
        return map(encode_basestring_ascii, values)
    return converted(json.dumps, values)


def _known_figures(columns: dict[str, Any], length: int) -> list[str]:
    def members(name: str) -> list[str]:
        label = json.dumps(name)
        return converted(
            lambda value: f"{label}: {figure_text(value)}" if known(value) else "", columns[name]
        )

    if len(columns) == 1:  # as in all the long tables of a build
        return [f"{{{member}}}" for member in members(*columns)]
    rows = zip([""] * length, *map(members, columns), strict=True)
    return [f"{{{', '.join(filter(None, row))}}}" for row in rows]


@lru_cache(maxsize=1 << 15)
def figure_text(value: float) -> str:
    """Returns a number as JSON text. NaN, which means unknown, becomes null."""
    if isfinite(value):
        return str(number(value))
    return json.dumps(value if known(value) else None)
