"""Writes a `Report` as plain text."""

import shutil
import textwrap
from collections.abc import Iterator
from itertools import chain, dropwhile

from ctview.analysis.tables.shorten import shorten
from ctview.model.display import printable
from ctview.output.report import Bullets, Code, Heading, Note, Paragraph, Report, Section, Table

_WIDEST_ROW, _WIDEST_NAME = 158, 80  # a name in the last column may use the rest of its row
_WIDEST_WORDS = 200
_ROOM_FOR_NAME = 30  # optional columns are dropped to leave this much for the last


def as_text(report: Report) -> Iterator[str]:
    """Yields a report as lines of plain text, with control characters escaped."""
    lines = chain([", ".join(report.headline)], chain.from_iterable(map(_section, report.sections)))
    yield from map(printable, dropwhile(lambda line: not line, lines))
    if report.conclusion:
        yield from ("", printable(report.conclusion))


def _section(section: Section) -> list[str]:
    match section:
        case Heading(text):
            return ["", text]
        case Paragraph(text):
            return ["", *_wrapped(text)]
        case Note(text):
            return _wrapped(text)
        case Bullets(items):
            return [f"  {item}" for item in items]
        case Code(lines):
            return ["", *lines]
        case Table():
            return [f"  {line}" for line in _table(section)]
    lines = ["", f"{section.title} [{section.id}]", *_wrapped(section.evidence)]
    if not section.action:
        return [*lines, *_wrapped(f"Next: {section.advice}")]
    return [*lines, f"  {section.action_label}", f"    {section.action}", *_wrapped(section.advice)]


def _table(table: Table) -> Iterator[str]:
    rows = [
        [*(_fitted(printable(cell), _WIDEST_NAME) for cell in cells), printable(last)]
        for *cells, last in (table.labels, *table.rows)
        if table.rows
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pads = [str.ljust if index in table.left_aligned else str.rjust for index in range(len(widths))]
    hidden = _hidden_columns(table, widths)
    for *cells, last in rows:
        line = "".join(
            f"{pads[index](cell, widths[index])}  "
            for index, cell in enumerate(cells)
            if index not in hidden
        )
        yield line + _fitted(last, max(_WIDEST_NAME, _WIDEST_ROW - len(line)))
    if table.left_out:
        yield f"... {table.left_out}"
    if hidden:
        labels = [table.labels[number].removeprefix("self ") for number in sorted(hidden)]
        yield f"... no room for {', '.join(labels)} (select one with --metric)"
    yield from table.footnotes


def _hidden_columns(table: Table, widths: list[int]) -> list[int]:
    """Returns the indexes of the optional columns to drop, so that a table fits the terminal.

    Without a terminal, the width is 80 columns.
    """
    if not widths:
        return []
    needed = 2 + sum(width + 2 for width in widths[:-1]) + min(widths[-1], _ROOM_FOR_NAME)
    room, hidden = shutil.get_terminal_size().columns, []
    for number in table.spare:
        if needed > room:
            hidden.append(number)
            needed -= widths[number] + 2
    return hidden


def _fitted(cell: str, width: int) -> str:
    """Shortens a table cell. The limit is `width` for a C++ name, and 200 characters otherwise."""
    return shorten(cell, width if "::" in cell or "<" in cell else _WIDEST_WORDS)


def _wrapped(text: str) -> list[str]:
    """Wraps and indents prose. Flags and names stay whole, so that they can be copied."""
    lines = textwrap.wrap(printable(text), 76, break_long_words=False, break_on_hyphens=False)
    return [f"  {line}" for line in lines]
