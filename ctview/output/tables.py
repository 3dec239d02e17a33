"""Tables for people: plain text and Markdown."""

import re
from collections.abc import Iterator, Sequence

from ctview.analysis.sheet import Sheet
from ctview.analysis.summary import headline
from ctview.model.display import counted, printable, quantity, share
from ctview.output.selection import Selection

_MARKDOWN_SPECIAL = re.compile(r"[\\`*_\[\]<>|&~$!#@]")


def as_text(selection: Selection) -> Iterator[str]:
    yield printable(", ".join(headline(selection.profile, selection.metric)))
    for title, sheet, rows in selection.sheets():
        yield ""
        yield printable(title)
        table = _cells(sheet, rows)
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        for *numbers, name in table:
            yield "  ".join(["", *map(str.rjust, numbers, widths), name])
        if len(rows) < len(sheet.names):
            yield f"  ... {_left_out(sheet, rows)}"


def as_markdown(selection: Selection) -> Iterator[str]:
    yield f"**{_escaped(printable(' · '.join(headline(selection.profile, selection.metric))))}**"
    for title, sheet, rows in selection.sheets():
        yield from ("", f"### {_escaped(printable(title))}", "")
        heading, *body = (f"| {' | '.join(map(_escaped, row))} |" for row in _cells(sheet, rows))
        yield heading
        yield "|" + " ---: |" * (len(_cells(sheet, ())[0]) - 1) + " :--- |"
        yield from body
        if len(rows) < len(sheet.names):
            yield from ("", _left_out(sheet, rows))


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


def _escaped(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", text)
