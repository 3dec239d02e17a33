"""Describes what a command prints, independently of the output format.

A command builds one `Report` and passes it to `cli.printing.print_report`, which picks the writer:

    table = Table(["saves", "flag"], [["1.20 s", "-g1"]])
    Report(["a.cpp", "3.10 s"], [Heading("Flags"), table], fields=lambda: {"flags": ["-g1"]})

Every string is plain text, and may come from an untrusted input. The writers do the escaping.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from ctview.analysis.findings.finding import Finding
from ctview.analysis.tables.priority import Priority
from ctview.analysis.tables.sheet import Sheet
from ctview.model.costs import Floats
from ctview.model.display import counted, share


class Heading(NamedTuple):
    """The title of the sections that follow."""

    text: str


class Paragraph(NamedTuple):
    """A paragraph of text, set apart by a blank line."""

    text: str


class Note(NamedTuple):
    """A remark on the preceding section. In plain text, it follows without a blank line."""

    text: str


class Bullets(NamedTuple):
    """A list of short items, one to a line."""

    items: Sequence[str]


class Code(NamedTuple):
    """Lines that keep their spacing, such as source code or a command to copy."""

    lines: Sequence[str]


class Table(NamedTuple):
    """A printable table of formatted cells. If it has no rows, only the footnotes are written.

    Columns are right-aligned, except the last, which holds names of any length.
    """

    labels: Sequence[str]
    rows: Sequence[Sequence[str]]
    left_aligned: Collection[int] = ()  # indexes of further columns to align to the left
    left_out: str = ""  # says how many rows were omitted; see `more_rows`
    footnotes: Sequence[str] = ()  # a line each, never wrapped
    spare: Sequence[int] = ()  # columns to drop on a narrow terminal, least useful first
    keys: Sequence[Hashable] = ()  # each row's id, such as its entry, for links on the web page


Section = Heading | Paragraph | Note | Bullets | Code | Table | Finding
Record = Sequence[str | float | None]  # a line of CSV
# The values of one field in a batch of rows. `Floats` are numbers, with NaN for unknown. A list has
# values of one type, or None. The other two are only for JSON: a tuple gives an array in each row,
# and a dict gives an object of the numbers that are known.
FieldValues: TypeAlias = "Floats | list[Any] | tuple[Floats, ...] | dict[str, Floats]"
_BATCH = 2048  # rows


class Batch(NamedTuple):
    """Consecutive rows of a large table, stored by column, for JSON or CSV output.

    Tables are written in such batches so that only one batch is in memory at a time.
    """

    columns: dict[str, FieldValues]  # by field name; CSV uses only their order
    extras: Mapping[int, Mapping[str, Any]] = {}  # by row, further fields for JSON


@dataclass(frozen=True)
class Batches:
    """A value in a report's JSON that stands for a large array of objects, one per table row.

    The rows are produced lazily, a `Batch` at a time, so the array can be written only once.
    """

    batches: Iterable[Batch]


@dataclass(frozen=True)
class Report:
    """One command's result, in a form that can be written as text, Markdown, HTML, JSON or CSV.

    JSON uses `fields`, CSV uses `records`, and the other formats use `sections`. Make `sections` a
    generator if it is slow to build, so that JSON and CSV do not pay for it.
    """

    headline: Sequence[str]  # short phrases, joined into the first line
    sections: Iterable[Section] = ()
    fields: Callable[[], dict[str, Any]] = dict  # returns the JSON object, without `schema`
    records: Callable[[], Iterable[Record | Batch]] = tuple  # the CSV's heading, then its rows
    warnings: Sequence[str] = ()  # for standard error, whatever the format
    conclusion: str = ""  # the last line


def sheet_table(sheet: Sheet, rows: Sequence[int]) -> Table:
    """Formats the given rows of a `Sheet`, a table of names and numbers, as a printable `Table`.

    If the first column has a known total, a column of percentages of that total follows it.
    """
    columns = [[column.label, *map(column.text, rows)] for column in sheet.columns]
    priorities = [column.priority for column in sheet.columns]
    if sheet.columns and (lead := sheet.columns[0]).whole:
        columns.insert(1, ["%", *(share(lead.values[row], lead.whole) for row in rows)])
        priorities.insert(1, lead.priority)
    spare = [number for number, rank in enumerate(priorities) if rank >= Priority.BACKGROUND]
    spare.sort(key=lambda number: (priorities[number], number), reverse=True)
    columns.append([sheet.heading, *(sheet.names[row] for row in rows)])
    labels, *cells = zip(*columns, strict=True)
    keys = [sheet.keys[row] for row in rows] if sheet.keys else []
    left_out = more_rows(len(sheet.names) - len(rows))
    return Table(labels, cells, left_out=left_out, spare=spare, keys=keys)


def in_batches(rows: Sequence[int]) -> Iterator[Sequence[int]]:
    """Splits a table's row indexes into slices of the size of one `Batch`."""
    return (rows[start : start + _BATCH] for start in range(0, len(rows), _BATCH))


def records_of(fields: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> Iterator[Record]:
    """Yields CSV rows: `fields` as the heading, and then those fields of each dict in `rows`."""
    yield fields
    yield from (record_of(fields, row) for row in rows)


def record_of(fields: Sequence[str], row: Mapping[str, Any]) -> Record:
    """Returns the given fields of a JSON object as CSV cells. A list is joined with spaces."""
    cells = map(row.get, fields)
    return [" ".join(cell) if isinstance(cell, list) else cell for cell in cells]


def more_rows(count: int) -> str:
    """Returns a note such as "3 more rows (--top 0 prints all)", or "" if `count` is 0."""
    return f"{counted(count, 'more row')} (--top 0 prints all)" if count else ""
