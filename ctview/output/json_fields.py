"""Converts values that several reports share, such as findings and costs, to JSON objects."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from ctview.analysis.findings.finding import Finding
from ctview.model.costs import Values, known
from ctview.model.remark import Remark

_TEXTS_OF_A_FINDING = ("id", "title", "evidence", "advice", "action")
_Value = TypeVar("_Value")
_Result = TypeVar("_Result")


def number(value: float) -> float:
    """Rounds to 12 significant digits, to hide floating-point error.

    A whole number is returned as an int.
    """
    if not float(value).is_integer():
        value = float(f"{value:.12g}")
    return int(value) if float(value).is_integer() else value


def converted(convert: Callable[[_Value], _Result], values: Iterable[_Value]) -> list[_Result]:
    """Returns `list(map(convert, values))`, but converts each distinct value only once."""
    listed = list(values)  # as a dictionary key, a NaN matches only the same object
    results = {value: convert(value) for value in set(listed)}
    return list(map(results.__getitem__, listed))


def remark_fields(remark: Remark) -> dict[str, Any]:
    """Returns a remark as a JSON object. Optional fields appear only where they are set."""
    required = ("kind", "topic", "file", "line", "function", "message")
    fields = {name: getattr(remark, name) for name in required}
    extras = ("column", "callee", "reason", "loop", "bookkeeping")
    return fields | {name: getattr(remark, name) for name in extras if getattr(remark, name)}


def finding_fields(finding: Finding) -> dict[str, Any]:
    """Returns a finding as a JSON object."""
    texts = {name: getattr(finding, name) for name in _TEXTS_OF_A_FINDING}
    fields: dict[str, Any] = {**texts, "seconds_at_stake": number(finding.stake)}
    if saving := finding.saving:
        fields["seconds_saved"] = number(saving.seconds)
        fields["saving_is"] = "upper-bound" if saving.is_upper_bound else "estimate"
        fields["saving_of"] = "elapsed" if saving.is_elapsed else "work"
    return fields


def cost_fields(values: Values) -> dict[str, float]:
    """Returns costs as a JSON object that maps each metric's name to its rounded value."""
    return {name: number(value) for name, value in values.items()}


def numbers(values: Iterable[float]) -> list[float | None]:
    """Returns the values rounded for JSON, with None in place of NaN."""
    return [number(value) if known(value) else None for value in values]
