"""A table of arbitrary objects, which can be sorted and filtered by any column."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from ctview.analysis.tables.sort_and_search import matching, typed_pattern, typed_regex

_Row = TypeVar("_Row")


@dataclass(frozen=True)
class Field(Generic[_Row]):
    """A column of a `Grid`: its label, and how to show, sort and search its cells."""

    label: str
    text: Callable[[_Row], str]
    order: Callable[[_Row], Any] | None = None  # what it sorts by, if not its text
    searched: Callable[[_Row], str] | None = None  # what a filter looks at, if not its text
    is_number: bool = False
    needs: int = 0  # the column is hidden on screens narrower than this
    term: str = ""  # its entry in the glossary of columns, if not its label


@dataclass(frozen=True)
class Grid(Generic[_Row]):
    """A table of arbitrary row objects, with a `Field` for each column.

    The rows are already sorted by the first field. The last field takes the remaining width.
    """

    fields: Sequence[Field[_Row]]
    rows: Sequence[_Row]
    note: str = ""  # what is left out

    def cells(self, row: int) -> list[str]:
        """Returns the text of each cell in a row."""
        return [field.text(self.rows[row]) for field in self.fields]

    def sorted_by(self, column: int, *, reverse: bool) -> list[int]:
        """Returns the row indexes, sorted by one column."""
        numbers = range(len(self.rows))
        if column == 0:
            return list(numbers[::-1] if reverse else numbers)
        field = self.fields[column]
        key = field.order or field.text
        return sorted(numbers, key=lambda row: key(self.rows[row]), reverse=reverse)

    def matching(self, rows: list[int], typed: str) -> list[int]:
        """Returns the rows that contain every word of the search text `typed`.

        `label:word` searches only that column. `re:PATTERN` searches all text columns with a regex.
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
