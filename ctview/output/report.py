"""Describes what a command prints, apart from any format.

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
    """Prose that stands by itself."""

    text: str


class Note(NamedTuple):
    """Prose about the section before it. In plain text, no blank line parts the two."""

    text: str


class Bullets(NamedTuple):
    """A list of short items, one to a line."""

    items: Sequence[str]


class Code(NamedTuple):
    """Lines that keep their spacing, such as source code or a command to copy."""

    lines: Sequence[str]


class Table(NamedTuple):
    """Rows of formatted cells. Without rows, only the footnotes are written.

    Columns are aligned to the right, except the last, which suits names of any length.
    """

    labels: Sequence[str]
    rows: Sequence[Sequence[str]]
    left_aligned: Collection[int] = ()  # other columns that hold words, by position
    left_out: str = ""  # says how many rows were cut, as `more_rows` does
    footnotes: Sequence[str] = ()  # a line each, never wrapped
    spare: Sequence[int] = ()  # columns that narrow text may leave out, the least needed first
    keys: Sequence[Hashable] = ()  # what each row is, such as its entry; the web page links by it


Section = Heading | Paragraph | Note | Bullets | Code | Table | Finding
Record = Sequence[str | float | None]  # a line of CSV
# The values of one field in a run of rows. `Floats` are figures, with NaN for an unknown one. A
# list has values of one type, or None. Only JSON has the other two: a tuple gives an array in
# each row, and a dict gives an object of the figures that are known.
FieldValues: TypeAlias = "Floats | list[Any] | tuple[Floats, ...] | dict[str, Floats]"
_BATCH = 2048  # rows


class Batch(NamedTuple):
    """A run of rows of a long table, by column. Only one batch at a time is in memory."""

    columns: dict[str, FieldValues]  # by the name of the field; CSV has the names in its heading
    extras: Mapping[int, Mapping[str, Any]] = {}  # by row, further fields for JSON


@dataclass(frozen=True)
class Batches:
    """Stands in `Report.fields` for a long JSON array of objects. It can be written only once."""

    batches: Iterable[Batch]


@dataclass(frozen=True)
class Report:
    """One command's result: sections for people, and the same facts as data for scripts.

    A writer asks only for its own part, so make `sections` a generator if it is slow to build.
    """

    headline: Sequence[str]  # short phrases, joined into the first line
    sections: Iterable[Section] = ()
    fields: Callable[[], dict[str, Any]] = dict  # returns the JSON object, without `schema`
    records: Callable[[], Iterable[Record | Batch]] = tuple  # the CSV's heading, then its rows
    warnings: Sequence[str] = ()  # for standard error, whatever the format
    conclusion: str = ""  # the last line


def sheet_table(sheet: Sheet, rows: Sequence[int]) -> Table:
    """Returns the given rows of a sheet, with the first column's share of the whole beside it."""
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
    """Cuts the rows of a table into those of each `Batch`."""
    return (rows[start : start + _BATCH] for start in range(0, len(rows), _BATCH))


def records_of(fields: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> Iterator[Record]:
    """Yields flat JSON objects as CSV, after a heading."""
    yield fields
    yield from (record_of(fields, row) for row in rows)


def record_of(fields: Sequence[str], row: Mapping[str, Any]) -> Record:
    """Returns some fields of a JSON object as cells. A list becomes words between blanks."""
    return [" ".join(v) if isinstance(v, list) else v for v in map(row.get, fields)]


def more_rows(count: int) -> str:
    """Returns the words that tell how many rows were cut, and how to see them; none for 0."""
    return f"{counted(count, 'more row')} (--top 0 prints all)" if count else ""
