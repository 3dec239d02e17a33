"""Holds a table of any objects, which can be sorted and filtered by any column."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from ctview.analysis.tables.sort_and_search import matching, typed_pattern, typed_regex

_Row = TypeVar("_Row")


@dataclass(frozen=True)
class Field(Generic[_Row]):
    """A column of a grid: how to show, sort and search a row."""

    label: str
    text: Callable[[_Row], str]
    order: Callable[[_Row], Any] | None = None  # what it sorts by, if not its text
    searched: Callable[[_Row], str] | None = None  # what a filter looks at, if not its text
    is_number: bool = False
    needs: int = 0  # the width of screen below which it gives way
    term: str = ""  # its entry in the glossary of columns, if not its label


@dataclass(frozen=True)
class Grid(Generic[_Row]):
    """Rows, and the fields that show them.

    The rows come in the order of the first field. The last field takes the room that is left.
    """

    fields: Sequence[Field[_Row]]
    rows: Sequence[_Row]
    note: str = ""  # what is left out

    def cells(self, row: int) -> list[str]:
        """Returns a row's text in each field."""
        return [field.text(self.rows[row]) for field in self.fields]

    def sorted_by(self, column: int, *, reverse: bool) -> list[int]:
        """Returns the numbers of the rows, in the order of one column."""
        numbers = range(len(self.rows))
        if column == 0:
            return list(numbers[::-1] if reverse else numbers)
        field = self.fields[column]
        key = field.order or field.text
        return sorted(numbers, key=lambda row: key(self.rows[row]), reverse=reverse)

    def matching(self, rows: list[int], typed: str) -> list[int]:
        """Returns the rows that hold each typed word. `label:word` looks only in that column.

        After `re:`, they are the rows in which some column matches the pattern.
        """
        if typed_regex(typed) is not None:
            readers = [field.searched or field.text for field in self.fields if not field.is_number]
            cells = [read(self.rows[row]) for row in rows for read in readers]
            found = {cell // len(readers) for cell in matching(range(len(cells)), cells, typed)}
            return [rows[place] for place in sorted(found)]
        for word in typed.split():
            label, colon, rest = word.partition(":")
            named = [field for field in self.fields if colon and field.label == label]
            fields = named or [field for field in self.fields if not field.is_number]
            texts = [field.searched or field.text for field in fields]
            search = typed_pattern(rest if named else word).search
            rows = [row for row in rows if any(search(text(self.rows[row])) for text in texts)]
        return rows
