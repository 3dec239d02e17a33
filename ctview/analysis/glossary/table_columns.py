"""Explains the columns of ctview's own tables, from `tables.toml`."""

from __future__ import annotations

from typing import cast

from ctview.analysis.glossary.terms import explain_typed, table
from ctview.analysis.tables.sheet import Sheet

UNKNOWN_METRIC = "A metric of the input, under the name that its profiler gives it."


def meanings() -> dict[str, str]:
    """Returns the explanation of each column label in ctview's own tables."""
    return cast(dict[str, str], table("tables"))


def meaning_of(term: str) -> str:
    """Returns the explanation of a column label, or a generic text for an unknown metric."""
    if text := meanings().get(term) or meanings().get(term.replace(" ", "_")):
        return text
    found = explain_typed(term)
    return found.does if found.kind == "column" else UNKNOWN_METRIC


def explain_columns(sheet: Sheet) -> list[tuple[str, str]]:
    """Returns (term, explanation) for the terms in a table's column headings, from left to right.

    A prefix such as `self` or `total`, and marks such as `(est.)`, `%` and `≥`, are separate terms.
    """
    words: dict[str, str] = {}
    for column in sheet.columns:
        label = column.label.removesuffix(" (est.)")
        side, _, rest = label.partition(" ")
        if side in ("self", "total"):
            words[side], label = meaning_of(side), rest
        if label:
            words[label] = meaning_of(column.term or label)
        if column.label.endswith("(est.)"):
            words["(est.)"] = meaning_of("(est.)")
        if column.whole:
            words["%"] = meaning_of("%")
        if column.partial:
            words["≥"] = meaning_of("≥")
    return list(words.items())
