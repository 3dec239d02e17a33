"""Builds the summary that a profile's report starts with."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ctview.analysis.summary import Part, Summary, TopRows
from ctview.analysis.tables.sheet import entry_sheet
from ctview.model.display import quantity, share
from ctview.model.profile import Profile
from ctview.output.json_fields import number
from ctview.output.report import Heading, Note, Paragraph, Section, Table, sheet_table

_BAR_WIDTH = 20


def summary_sections(summary: Summary) -> Iterator[Section]:
    """Yields a report's summary: where the time went, and then the most important findings."""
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


def top_rows_table(profile: Profile, top: TopRows) -> Table:
    """Returns a table of the few costliest rows for a report's summary, with one cost column."""
    sheet = entry_sheet(profile, top.listing, top.metric)
    return sheet_table(replace(sheet, columns=sheet.columns[:1]), top.rows)._replace(left_out="")


def part_fields(part: Part) -> dict[str, Any]:
    """Returns one part of the summary's breakdown of the total cost as a JSON object."""
    figures = {"value": number(part.value), "whole": number(part.whole)}
    return {"label": part.label, **figures, "unit": part.unit}


def _bar(part: Part) -> str:
    return "=" * max(1, round(_BAR_WIDTH * min(1, part.value / part.whole)))
