"""Draws a sortable table. It touches only the rows in sight, whatever its length."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from rich.segment import Segment

from ctview.analysis.tables.priority import Priority
from ctview.analysis.tables.sheet import Column, Sheet
from ctview.analysis.tables.shorten import shorten
from ctview.analysis.tables.sort_and_search import alphabetical, matching, ranked
from ctview.model.costs import known
from ctview.model.display import printable, share
from ctview.tui.widgets import picture
from ctview.tui.widgets.cursor import Cursor
from ctview.tui.widgets.picture import BOLD, DIM, Line, Picture, text

_SHARE_WIDTH = 6
_NAMES_MEASURED = 200
_ROOM_FOR_NUMBERS, _ROOM_FOR_NAMES = 40, 90
_LEAST_NAME = {Priority.ESSENTIAL: 8, Priority.IMPORTANT: 16}  # cells that these must leave


@dataclass(frozen=True)
class Arrangement:
    """The sort order and the filter that the user chose for a table."""

    sort: int = 0  # a column's number; the one past the last is the name
    reverse: bool = False
    filter: str = ""


class Arranged(NamedTuple):
    """A sheet's rows, sorted and filtered. It is made off the UI thread."""

    sheet: Sheet
    arrangement: Arrangement
    order: Sequence[int]
    largest: float  # in the column that has the bar
    name_width: int

    def key_of(self, row: int) -> Hashable:
        return row if self.sheet.keys is None else self.sheet.keys[row]

    def place_of(self, key: Hashable) -> int:
        """Returns where a row now stands, or the top if it is gone."""
        places = (place for place, row in enumerate(self.order) if self.key_of(row) == key)
        return 0 if key is None else next(places, 0)


def arrange(sheet: Sheet, arrangement: Arrangement) -> Arranged:
    """Sorts and filters a sheet's rows."""
    order: Sequence[int] = range(len(sheet.names))
    largest = 0.0
    if arrangement.sort < len(sheet.columns):
        values = sheet.columns[arrangement.sort].values
        order = ranked(values, descending=not arrangement.reverse)
        if order and not arrangement.reverse:
            largest = values[order[0]]
    elif sheet.columns:  # with no numbers, the given order is the meaning
        order = alphabetical(sheet.names, descending=arrangement.reverse)
    if sheet.columns and not largest:
        values = sheet.columns[arrangement.sort % len(sheet.columns)].values
        largest = max(filter(known, values), default=0.0)
    name_width = max((len(sheet.names[row]) for row in order[:_NAMES_MEASURED]), default=0)
    order = matching(order, sheet.names, arrangement.filter)
    return Arranged(sheet, arrangement, order, largest, name_width)


class Table(Picture):
    """A scrolling table with a cursor."""

    def __init__(self) -> None:
        self.shown = arrange(Sheet("", ()), Arrangement())
        self.cursor = Cursor()
        self.focused = True
        self.on_heading: Callable[[int], None] = lambda column: None
        self._heading_ends: list[tuple[int, int]] = []

    @property
    def row(self) -> int | None:
        """Returns the sheet's row under the cursor."""
        order = self.shown.order
        return order[min(self.cursor.index, len(order) - 1)] if len(order) else None

    @property
    def key(self) -> Hashable:
        row = self.row
        return None if row is None else self.shown.key_of(row)

    def row_text(self) -> str:
        sheet, row = self.shown.sheet, self.row
        if row is None:
            return ""
        cells = [(self.cell(each, row, 0).text, each.label) for each in sheet.columns]
        numbers = [f"{value} {label}" for value, label in cells if value]
        return printable("  ".join([sheet.names[row], *numbers]))

    def replace(self, shown: Arranged, place: int) -> None:
        self.shown, self.cursor.index = shown, place

    def lines_wanted(self) -> int:
        return max(len(self.shown.sheet.names), 1) + 1

    def width_wanted(self) -> int:
        """Returns the width that shows a few columns of numbers, and enough of each name."""
        columns = self.shown.sheet.columns[1:]
        needed = sum(column_width(c) for c in columns if c.priority is Priority.IMPORTANT)
        return _ROOM_FOR_NUMBERS + needed + min(self.shown.name_width, _ROOM_FOR_NAMES)

    def filter_status(self) -> str:
        return f"{len(self.shown.order):,} of {len(self.shown.sheet.names):,}"

    def takes(self, key: str) -> bool:
        """Says whether a key that is otherwise a command means something else here."""
        return False

    def press(self, key: str) -> bool:
        return self.cursor.press(key, len(self.shown.order))

    def click(self, x: int, y: int) -> None:
        if y == 0:
            by_name = len(self.shown.sheet.columns)
            self.on_heading(next((n for end, n in self._heading_ends if x < end), by_name))
        elif self.cursor.top + y - 1 < len(self.shown.order):
            self.cursor.index = self.cursor.top + y - 1

    def draw(self, width: int, height: int) -> list[Line]:
        order = self.shown.order
        columns, bar_width = self.fit_columns(width)
        lines = [self._heading(columns, bar_width)]
        for index in self.cursor.window(len(order), height - 1):
            line = self._line(order[index], columns, bar_width, width)
            if index == self.cursor.index:
                line = picture.under_cursor(line, width, focused=self.focused)
            lines.append(line)
        if not len(order) and self.shown.arrangement.filter:
            lines.append([text("  No row matches. Esc clears the filter.", DIM)])
        return lines

    @property
    def _barred(self) -> int:
        return self.shown.arrangement.sort % max(1, len(self.shown.sheet.columns))

    def fit_columns(self, width: int) -> tuple[list[int], int]:
        """Picks the columns that leave room for the names, by their priority.

        The sorted one always shows. So does an essential one, even if that shortens the names.
        """
        sheet, columns = self.shown.sheet, self.shown.sheet.columns
        if not columns:
            return [], 0
        names = min(max(self.shown.name_width, 16), int(width * sheet.name_share)) + 2
        bar_width = 0 if width < 60 else 8 if width < 100 else 14
        chosen = {self._barred}
        room = width - names - bar_width - 2 - _SHARE_WIDTH - column_width(columns[self._barred])
        others = [number for number in range(len(columns)) if number not in chosen]
        others.sort(key=lambda number: columns[number].priority)
        before_bar = [
            columns[number]
            for number in others
            if number < sheet.before_bar or columns[number].priority < Priority.NORMAL
        ]
        if before_bar and room < sum(map(column_width, before_bar)):
            room, bar_width = room + bar_width + 2, 0
        for number in others:
            room -= column_width(columns[number])
            if room < 0 and names + room < _LEAST_NAME.get(columns[number].priority, inf):
                break
            chosen.add(number)
        return sorted(chosen), bar_width

    def cell(self, column: Column, row: int, width: int) -> Segment:
        return Segment(printable(column.text(row)).rjust(width))

    def _heading(self, numbers: list[int], bar_width: int) -> Line:
        sheet, arrangement = self.shown.sheet, self.shown.arrangement
        heading, self._heading_ends = "", []
        for number in numbers:
            column = sheet.columns[number]
            arrow = (" ▲" if arrangement.reverse else " ▼") if number == arrangement.sort else ""
            heading += (printable(column.label) + arrow).rjust(column_width(column))
            if number == self._barred:
                heading += "%".rjust(_SHARE_WIDTH) if column.whole else ""
                heading += " " * (bar_width and bar_width + 2)
            self._heading_ends.append((len(heading), number))
        by_name = sheet.columns and arrangement.sort == len(sheet.columns)
        arrow = (" ▼" if arrangement.reverse else " ▲") if by_name else ""
        return [text(f"{heading}  {sheet.heading}{arrow}", BOLD)]

    def _line(self, row: int, numbers: list[int], bar_width: int, width: int) -> Line:
        sheet, line = self.shown.sheet, []
        for number in numbers:
            column = sheet.columns[number]
            value = column.values[row]
            line.append(self.cell(column, row, column_width(column)))
            if number == self._barred and column.whole:
                line.append(Segment(share(value, column.whole).rjust(_SHARE_WIDTH)))
            if number == self._barred and bar_width:
                fraction = value / self.shown.largest if self.shown.largest > 0 else 0
                line.append(Segment("  " + picture.bar(fraction, bar_width), picture.ACCENT))
        room = width - sum(len(segment.text) for segment in line) - 2
        name = printable(sheet.names[row])
        if sheet.shortens:
            return [*line, Segment("  " + shorten(name, room))]
        return [*line, Segment("  "), *picture.fitted([Segment(name)], room)]


def column_width(column: Column) -> int:
    """Returns how many cells wide a column of numbers is."""
    return max(len(column.label) + 4, 11)
