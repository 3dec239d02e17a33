"""Builds the summary that a profile's report starts with."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ctview.analysis.summary import Part, Summary
from ctview.analysis.tables.sheet import entry_sheet
from ctview.model.display import quantity, share
from ctview.model.profile import Profile
from ctview.output.json_fields import number
from ctview.output.report import Heading, Note, Paragraph, Section, Table, sheet_table

_BAR_WIDTH = 20


def summary_sections(summary: Summary) -> Iterator[Section]:
    """Yields where the time went, and then what to do."""
    yield Heading("Summary")
    yield from map(Note, summary.lines)
    if summary.parts:
        rows = [
            [quantity(part.value, part.unit), share(part.value, part.whole), _bar(part), part.label]
            for part in summary.parts
        ]
        yield Heading("Where it went")
        yield Table(["cost", "%", "", "part"], rows, left_aligned=[2])
    yield from summary.actions
    if not summary.actions:
        yield Paragraph("No findings.")


def top_row_sections(profile: Profile, summary: Summary) -> Iterator[Section]:
    """Yields the summary's tables, each with only the column that ranks it."""
    for listing, rows, metric in summary.tables:
        sheet = entry_sheet(profile, listing, metric)
        table = sheet_table(replace(sheet, columns=sheet.columns[:1]), rows)
        yield from (Heading(listing.title), table._replace(left_out=""))


def part_fields(part: Part) -> dict[str, Any]:
    """Returns a part as a JSON object."""
    figures = {"value": number(part.value), "whole": number(part.whole)}
    return {"label": part.label, **figures, "unit": part.unit}


def _bar(part: Part) -> str:
    return "=" * max(1, round(_BAR_WIDTH * min(1, part.value / part.whole)))
