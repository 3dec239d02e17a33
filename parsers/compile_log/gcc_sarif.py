"""Reads the time report that GCC 14 and later put into SARIF diagnostics.

The JSON objects are decoded one by one, so the document may be truncated or embedded in a log.
"""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from urllib.parse import unquote

from ctview.model.facts import STAGE
from ctview.parsers.compile_log.gcc_timers import make_report, mark_checking
from ctview.parsers.compile_log.report import TimeReport, Timers
from ctview.parsers.detectors import SARIF_REPORT
from ctview.parsers.input import Input
from ctview.parsers.profile_helpers import Warn
from ctview.parsers.text_helpers import next_json_item

FORMAT = "gcc-sarif"

_DOCUMENT = '"$schema"'
_CHECKING = re.compile(r'"(?:CHECKING_P|flag_checking)"\s*+:\s*+true')
_TIMEVARS = re.compile(r'"timevars"\s*+:\s*+\[')
_ARTIFACTS = re.compile(r'"artifacts"\s*+:\s*+\[')
_METRICS = {"user": "user", "sys": "system", "wall": "wall", "ggc_mem": "memory"}
_DECODER = json.JSONDecoder(parse_int=float)


def read(input: Input, warn: Warn) -> Iterator[TimeReport]:
    for line, document in _documents(input):
        before, *parts = SARIF_REPORT.split(document)
        source = _source(document) if len(parts) == 1 else None
        line += before.count("\n")
        for part in parts:
            report = _report(part, line, partial(warn, line))
            report.source = None if report.facts.get(STAGE) else source
            yield report
            line += part.count("\n")


def _documents(input: Input) -> Iterator[tuple[int, str]]:
    """Splits the input into SARIF documents, and yields (first line number, text) for each."""
    first_line, pieces = 1, []
    for line, block in input.blocks():
        rest, *starts = block.split(_DOCUMENT)
        pieces.append(rest)
        for start in starts:
            yield first_line, "".join(pieces)
            line += pieces[-1].count("\n")
            first_line, pieces = line, [start]
    yield first_line, "".join(pieces)


def _items(opening: re.Pattern[str], text: str) -> Iterator[dict[str, Any]]:
    """Yields the objects of a JSON array in `text`, stopping at the first damaged object.

    The regex `opening` matches the array's key and its `[`.
    """
    if not (match := opening.search(text)):
        return
    position = match.end()
    while True:
        try:
            item, position = _DECODER.raw_decode(text, next_json_item(text, position))
        except (ValueError, RecursionError):
            return
        if not isinstance(item, dict):
            return
        yield item


def _report(text: str, line: int, warn: Callable[[str], None]) -> TimeReport:
    rows, total = Timers(), None
    for item in _items(_TIMEVARS, text):
        name, cost = item.get("name"), _cost(item.get("elapsed"))
        has_other_metrics = rows.names and cost.keys() != rows.columns.keys()
        if not isinstance(name, str) or not cost or has_other_metrics:
            warn("in GCC's SARIF time report, a timer with no name or no valid times is left out")
        elif name == "TOTAL":
            total = cost
            break
        else:
            rows.names.append(name)
            for metric, value in cost.items():
                rows.columns.setdefault(metric, []).append(value)
    if not rows.names and not total:
        warn("the report ends before its first GCC timer")
        return TimeReport(FORMAT, line, line, {}, {}, torn=True)
    rows.columns = rows.columns or {metric: [] for metric in total or ()}
    report = make_report(FORMAT, (line, line), rows, total, warn)
    if _CHECKING.search(text):
        mark_checking(report, warn)
    return report


def _cost(elapsed: object) -> dict[str, float]:
    if not isinstance(elapsed, dict):
        return {}
    cost = {metric: elapsed[key] for key, metric in _METRICS.items() if key in elapsed}
    valid = all(isinstance(value, float) and -1e-6 < value < 1e18 for value in cost.values())
    return {metric: max(0.0, value) for metric, value in cost.items()} if valid else {}


def _source(document: str) -> str | None:
    for artifact in _items(_ARTIFACTS, document):
        match artifact:
            case {"roles": [*roles], "location": {"uri": str(uri)}} if "analysisTarget" in roles:
                path = unquote(uri.removeprefix("file://")) if uri.startswith("file://") else uri
                return None if path.startswith("<") or path.endswith(".o") else path
    return None
