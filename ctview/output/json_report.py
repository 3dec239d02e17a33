"""Writes a `Report` as JSON."""

import json
from collections.abc import Iterator

from ctview.output.report import Report

SCHEMA = 1


def as_json(report: Report) -> Iterator[str]:
    """Yields one line: an object with the schema's version and the report's fields."""
    yield json.dumps({"schema": SCHEMA, **report.fields()})
