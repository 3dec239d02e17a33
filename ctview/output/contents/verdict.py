"""Builds the part of `ctview diff`'s report that gives the verdict."""

from collections.abc import Iterator
from typing import Any

from ctview.analysis.compare.verdict import Verdict
from ctview.output.report import Bullets, Paragraph, Section

_CAUSE_FIELDS = ("kind", "name", "file", "line", "units", "text")


def verdict_sections(verdict: Verdict) -> Iterator[Section]:
    """Yields what follows the verdict's sentence: its causes, its doubts and what it rests on."""
    if verdict.causes:
        yield Bullets([cause.text for cause in verdict.causes])
    for sentences in filter(None, (verdict.doubts, verdict.basis)):
        yield Paragraph(" ".join(sentences))


def verdict_fields(verdict: Verdict) -> dict[str, Any]:
    """Returns the verdict as a JSON object. Changes are shares: 0.18 is 18% slower."""
    low, change, high = map(_rounded, verdict.change or (None, None, None))
    return {
        "outcome": verdict.outcome,
        "text": verdict.sentence,
        "change": change,
        "low": low,
        "high": high,
        "confident": not verdict.doubts,
        "causes": [
            {key: getattr(each, key) for key in _CAUSE_FIELDS} | {"seconds": _rounded(each.seconds)}
            for each in verdict.causes
        ],
        "rests_on": verdict.rests_on,
        "drift": _rounded(verdict.drift),
        "units": verdict.units,
        "steady": {measure: _rounded(by) for measure, by in verdict.steady.items()},
        "basis": verdict.basis,
        "doubts": verdict.doubts,
    }


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 4)
