"""Prints the tables of `diff` and `growth`, as text, Markdown or CSV."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ctview.analysis.compare.sheets import WordedColumn
from ctview.analysis.findings.finding import Finding
from ctview.analysis.tables.sheet import Sheet
from ctview.model.display import printable
from ctview.output.csv_report import csv_cell
from ctview.output.tables import escaped, markdown_findings, paragraph, text_findings


@dataclass(frozen=True)
class Section:
    title: str
    sheet: Sheet
    rows: Sequence[int]
    notes: Sequence[str]

    def cells(self) -> list[list[str]]:
        columns = [each for each in self.sheet.columns if isinstance(each, WordedColumn)]
        heading = [*(each.label for each in columns), self.sheet.heading]
        body = [[*(each.words(n) for each in columns), self.sheet.names[n]] for n in self.rows]
        return [heading, *body] if body else []


@dataclass(frozen=True)
class Article:
    headline: Sequence[str]
    legend: Sequence[str]
    findings: Sequence[Finding]  # they come first, as they say how far to trust the tables
    sections: Iterable[Section]

    def as_text(self) -> Iterator[str]:
        yield printable(", ".join(self.headline))
        yield from (f"  {printable(line)}" for line in self.legend)
        yield from text_findings(self.findings)
        for section in self.sections:
            yield from ("", printable(section.title))
            cells = [list(map(printable, row)) for row in section.cells()]
            widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
            yield from (
                "  ".join(["", *map(str.rjust, row[:-1], widths), row[-1]]) for row in cells
            )
            yield from (line for note in section.notes for line in paragraph(note))

    def as_markdown(self) -> Iterator[str]:
        yield from (f"**{escaped(' · '.join(self.headline))}**", "")
        yield from (f"- {escaped(line)}" for line in self.legend)
        yield from markdown_findings(self.findings)
        for section in self.sections:
            yield from ("", f"### {escaped(section.title)}")
            for number, row in enumerate(section.cells()):
                line = f"| {' | '.join(map(escaped, row))} |"
                rule = "|" + " ---: |" * (len(row) - 1) + " :--- |"
                yield from (line,) if number else ("", line, rule)
            yield from (line for note in section.notes for line in ("", escaped(note)))


def csv_lines(records: Iterable[Sequence[str | float | None]]) -> Iterator[str]:
    sheet = io.StringIO()
    csv.writer(sheet, lineterminator="\n").writerows(map(csv_cell, each) for each in records)
    yield sheet.getvalue().removesuffix("\n")
