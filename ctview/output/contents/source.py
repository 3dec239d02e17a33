"""Builds the report of `ctview source`: a source file with each line's costs and remarks."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from ctview.analysis.annotate.file import Annotation
from ctview.analysis.annotate.include_lines import saving_text, seconds_saved
from ctview.analysis.annotate.machine_code import NO_CODE
from ctview.analysis.remarks.by_line import mark
from ctview.model.display import printable, quantity, share
from ctview.output.json_fields import cost_fields, finding_fields, remark_fields
from ctview.output.report import Code, Paragraph, Report, Section

_KEEP = (
    f"Statements marked {NO_CODE} have no machine code of their own. To keep the optimizer from "
    "removing one that you want to time, use its result or make its data volatile. Also read its "
    "input at run time."
)


def source_report(annotation: Annotation, metric: str | None) -> Report:
    """Returns the report of `ctview source`: the file with each line's costs and remarks.

    Findings about its machine code, such as loops that were optimized away, follow the file.
    """
    sections: list[Section] = [Code(list(_listing(annotation, metric))), *annotation.code.findings]
    if False in annotation.code.has_code.values() and not annotation.code.findings:
        sections.append(Paragraph(_KEEP))
    fields = partial(_fields, annotation, metric)
    return Report([_headline(annotation, metric)], sections, fields, warnings=annotation.warnings)


def _fields(annotation: Annotation, metric: str | None) -> dict[str, Any]:
    saved = _saved(annotation, metric)
    lines = [
        {
            "line": line,
            "self": cost_fields(annotation.own.get(line, {})),
            "total": cost_fields(annotation.total.get(line, {})),
            "remarks": [remark_fields(remark) for remark in annotation.remarks.get(line, ())],
            "has_code": annotation.code.has_code.get(line),
            **({"saving": saved[line]} if line in saved else {}),
        }
        for line in range(1, len(annotation.lines) + 1)
    ]
    return {
        "file": str(annotation.path),
        "metrics": annotation.profile.metrics,
        "metric": metric,
        "lines": lines,
        "findings": [finding_fields(finding) for finding in annotation.code.findings],
        "warnings": annotation.warnings,
    }


def _saved(annotation: Annotation, metric: str | None) -> dict[int, float | None]:
    return {
        line: seconds_saved(annotation.profile, saving, metric)
        for line, saving in annotation.savings.items()
    }


def _headline(annotation: Annotation, metric: str | None) -> str:
    parts = [str(annotation.path)]
    if metric and (annotation.own or annotation.total):
        parts.append(f"costs in {metric}")
    if annotation.savings:
        parts.append("`saves` estimates the gain from deleting that #include")
    if False in annotation.code.has_code.values():
        parts.append(f"{NO_CODE} marks statements with no machine code of their own")
    return ", ".join(parts)


def _listing(annotation: Annotation, metric: str | None) -> Iterator[str]:
    numbers = range(1, len(annotation.lines) + 1)
    columns = [*cost_columns(annotation, metric or "", numbers), ["line", *map(str, numbers)]]
    widths = [max(map(len, column)) for column in columns]
    heading, *margins = (
        "  ".join(map(str.rjust, row, widths)) for row in zip(*columns, strict=True)
    )
    yield heading
    for line, margin, source in zip(numbers, margins, annotation.lines, strict=True):
        remarks = annotation.remarks.get(line, ())
        sign = NO_CODE if annotation.code.has_code.get(line) is False else " "
        code = printable(source.expandtabs(4))
        yield f"{margin} {sign} {code}".rstrip()
        indent = " " * (len(margin) + 3 + len(code) - len(code.lstrip()))
        for remark in remarks:
            words = " ".join(remark.message.split())
            times = f" ({remark.count} times)" if remark.count > 1 else ""
            yield f"{indent}{mark([remark])} {remark.kind}: {words}{times}"


def cost_columns(
    annotation: Annotation, metric: str, numbers: Sequence[int]
) -> Iterator[list[str]]:
    """Yields the columns of costs to show beside the source lines numbered `numbers`.

    Each column is a list of its heading, such as "self" or "%", and then one cell for each line.
    """
    unit = annotation.profile.metrics.get(metric, "count")
    whole = annotation.profile.total.get(metric)
    own, total = (
        [side.get(line, {}).get(metric, 0.0) for line in numbers]
        for side in (annotation.own, annotation.total)
    )
    for label, costs in [("self", own), *([("total", total)] if total != own else [])]:
        if any(costs):
            yield [label, *(quantity(cost, unit) if cost else "" for cost in costs)]
            yield ["%", *(share(cost, whole) if cost else "" for cost in costs)]
    if saved := _saved(annotation, metric):
        yield ["saves", *(saving_text(annotation.profile, saved.get(line)) for line in numbers)]
