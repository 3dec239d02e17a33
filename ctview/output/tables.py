"""Tables for people: plain text and Markdown."""

import re
import textwrap
from collections.abc import Iterator, Sequence

from ctview.analysis.findings.finding import Finding
from ctview.analysis.tables.sheet import Sheet
from ctview.analysis.tables.summary import headline
from ctview.model.display import counted, printable, quantity, share
from ctview.output.selection import Selection

_MARKDOWN_SPECIAL = re.compile(r"[\\`*_\[\]<>|&~$!#@]")


def as_text(selection: Selection) -> Iterator[str]:
    yield printable(", ".join(headline(selection.profile, selection.metric)))
    for title, sheet, rows in selection.sheets():
        yield from ("", printable(title), *text_table(sheet, rows))
    yield from selection.remark_lines(markdown=False)
    if not selection.views:
        yield from text_findings(selection.findings)


def text_table(sheet: Sheet, rows: Sequence[int]) -> Iterator[str]:
    table = _cells(sheet, rows)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for *numbers, name in table:
        yield "  ".join(["", *map(str.rjust, numbers, widths), name])
    if len(rows) < len(sheet.names):
        yield f"  ... {_left_out(sheet, rows)}"


def text_findings(findings: Sequence[Finding]) -> Iterator[str]:
    for finding in findings:
        yield from ("", printable(f"{finding.title} [{finding.id}]"))
        yield from (*paragraph(finding.evidence), *paragraph(f"Next: {finding.advice}"))


def paragraph(words: str) -> list[str]:
    """Flags and names stay whole, so that they can be copied."""
    lines = textwrap.wrap(printable(words), 76, break_long_words=False, break_on_hyphens=False)
    return [f"  {line}" for line in lines]


def as_markdown(selection: Selection) -> Iterator[str]:
    yield f"**{escaped(' · '.join(headline(selection.profile, selection.metric)))}**"
    for title, sheet, rows in selection.sheets():
        yield from markdown_table(title, sheet, rows)
    yield from selection.remark_lines(markdown=True)
    if not selection.views:
        yield from markdown_findings(selection.findings)


def markdown_table(title: str, sheet: Sheet, rows: Sequence[int]) -> Iterator[str]:
    yield from ("", f"### {escaped(title)}", "")
    table = _cells(sheet, rows)
    heading, *body = (f"| {' | '.join(map(escaped, row))} |" for row in table)
    yield from (heading, "|" + " ---: |" * (len(table[0]) - 1) + " :--- |", *body)
    if len(rows) < len(sheet.names):
        yield from ("", _left_out(sheet, rows))


def markdown_findings(findings: Sequence[Finding]) -> Iterator[str]:
    for finding in findings:
        yield from (
            "",
            f"### {escaped(finding.title)}",
            "",
            f"Evidence: {escaped(finding.evidence)}",
        )
        yield from ("", f"Next: {escaped(finding.advice)}")


def _cells(sheet: Sheet, rows: Sequence[int]) -> list[list[str]]:
    """The heading, then the rows. The name comes last, so that it is never cut."""
    columns = [
        [column.label, *(quantity(column.values[row], column.unit) for row in rows)]
        for column in sheet.columns
    ]
    if sheet.columns and (lead := sheet.columns[0]).whole:
        columns.insert(1, ["%", *(share(lead.values[row], lead.whole) for row in rows)])
    columns.append([sheet.heading, *(sheet.names[row] for row in rows)])
    return [list(map(printable, row)) for row in zip(*columns, strict=True)]


def _left_out(sheet: Sheet, rows: Sequence[int]) -> str:
    return f"{counted(len(sheet.names) - len(rows), 'more row')} (--top 0 prints all)"


def escaped(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", printable(text))
