"""Gives the JSON form of values that several reports hold."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from ctview.analysis.findings.finding import Finding
from ctview.model.costs import Values
from ctview.model.remark import Remark

_TEXTS_OF_A_FINDING = ("id", "title", "evidence", "advice", "action")
_Value = TypeVar("_Value")
_Result = TypeVar("_Result")


def number(value: float) -> float:
    """Rounds off the noise that adding floats leaves. A whole value becomes an int."""
    if not float(value).is_integer():
        value = float(f"{value:.12g}")
    return int(value) if float(value).is_integer() else value


def converted(convert: Callable[[_Value], _Result], values: Iterable[_Value]) -> list[_Result]:
    """Does `map`, but converts each distinct value once. Most values of a long column repeat."""
    listed = list(values)  # a NaN is found again only if it is the same object
    results = {value: convert(value) for value in set(listed)}
    return list(map(results.__getitem__, listed))


def remark_fields(remark: Remark) -> dict[str, Any]:
    """Returns a remark as a JSON object. Optional fields appear only where they are set."""
    fields = {
        n: getattr(remark, n) for n in ("kind", "topic", "file", "line", "function", "message")
    }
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
    """Returns a value for each metric as a JSON object."""
    return {name: number(value) for name, value in values.items()}


def numbers(values: Iterable[float]) -> list[float | None]:
    """Returns each value as `number` does, and None for one that is unknown."""
    return [number(value) if value == value else None for value in values]
