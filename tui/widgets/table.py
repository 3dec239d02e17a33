"""Draws a sortable table. Only the visible rows are formatted, however long the table is."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from rich.segment import Segment

from ctview.analysis.tables.priority import Priority
from ctview.analysis.tables.sheet import Column, Sheet
from ctview.analysis.tables.shorten import shorten
from ctview.analysis.tables.sort_and_search import alphabetical, matching, ranked
from ctview.model.costs import WORTH_NUMPY, known
from ctview.model.display import printable, quantity, share
from ctview.model.errors import PatternError
from ctview.tui.widgets import picture
from ctview.tui.widgets.cursor import Cursor
from ctview.tui.widgets.picture import BOLD, DIM, Line, Picture, text

_SHARE_WIDTH = 6
_USUAL_FIRST_COLUMN = 14  # cells
_NAMES_MEASURED = 200
_ROOM_FOR_NUMBERS, _ROOM_FOR_NAMES = 40, 90
# name width that such columns must leave
_LEAST_NAME = {Priority.ESSENTIAL: 8, Priority.IMPORTANT: 16}
_SMALL_SHARE, _SMALL_BESIDE_LARGEST = 0.001, 0.01  # a row folds if it is below both
_FEWEST_FOLDED = 3


@dataclass(frozen=True)
class Arrangement:
    """The sort order and the filter that the user chose for a table."""

    sort: int = 0  # a column's index; one past the last sorts by name
    reverse: bool = False
    filter: str = ""


class Fold(NamedTuple):
    """The negligible rows at the end of a table, which are collapsed into one line."""

    start: int  # the position of the first of them
    total: float | None  # their sum in the sorted column, if that can be summed
    all_zero: bool


class Arranged(NamedTuple):
    """A table's data with its sorted and filtered row order, ready to draw.

    Sorting can be slow, so this is made off the UI thread.
    """

    sheet: Sheet
    arrangement: Arrangement
    order: Sequence[int]
    largest: float  # in the column that has the bar
    name_width: int
    fold: Fold | None = None
    problem: str = ""  # why the filter is not applied

    def key_of(self, row: int) -> Hashable:
        return row if self.sheet.keys is None else self.sheet.keys[row]

    def place_of(self, key: Hashable) -> int:
        """Returns the position of the row with this key in the sorted order, or 0 if it is gone."""
        places = (place for place, row in enumerate(self.order) if self.key_of(row) == key)
        return 0 if key is None else next(places, 0)


def arrange(sheet: Sheet, arrangement: Arrangement) -> Arranged:
    """Returns a table's data with its rows sorted and filtered as `arrangement` says."""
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
    fold = None
    if sheet.folds and sheet.columns and arrangement == Arrangement():
        fold = _fold(sheet.columns[0], order, largest)
    measured = order[: min(_NAMES_MEASURED, fold.start if fold else len(order))]
    name_width = max((len(sheet.names[row]) for row in measured), default=0)
    shown = Arranged(sheet, arrangement, order, largest, name_width, fold)
    return filtered(shown, lambda: matching(order, sheet.names, arrangement.filter))


def filtered(shown: Arranged, matches: Callable[[], Sequence[int]]) -> Arranged:
    """Returns the table limited to the row indexes that `matches()` returns.

    If the user's filter is not a valid pattern, all rows are kept, and the result's `problem` field
    holds the error message.
    """
    try:
        return shown._replace(order=matches())
    except PatternError as error:
        return shown._replace(problem=str(error))


def _fold(column: Column, order: Sequence[int], largest: float) -> Fold | None:
    """Finds the negligible rows at the end of a table, so they can be collapsed into one line.

    `order` holds the row indexes, and must be sorted by `column`. `largest` is that column's
    largest value. Returns None if too few rows are negligible.
    """
    values = column.values
    if not largest > 0:
        return None
    least = min(_SMALL_SHARE * (column.whole or largest), _SMALL_BESIDE_LARGEST * largest)
    start = bisect_left(order, True, key=lambda row: not values[row] >= least)
    if len(order) - start < _FEWEST_FOLDED:
        return None
    if len(order) >= WORTH_NUMPY:
        import numpy as np

        tail = np.nan_to_num(np.asarray(values)[np.asarray(order[start:])])
        total, lowest = float(tail.sum()), float(tail.min())
    else:
        small = [values[row] for row in order[start:] if known(values[row])]
        total, lowest = sum(small), min(small, default=0)
    if lowest <= -least:  # a large decrease matters too
        return None
    return Fold(start, total if column.adds_up else None, total == lowest == 0)


class Table(Picture):
    """A scrolling table with a cursor."""

    def __init__(self) -> None:
        self.shown = arrange(Sheet("", ()), Arrangement())
        self.cursor = Cursor()
        self.focused = True
        self.on_heading: Callable[[int], None] = lambda column: None
        self._heading_ends: list[tuple[int, int]] = []
        self._places: Sequence[int] = ()  # positions of the rows that were last drawn
        self._is_unfolded = self._is_touched = False

    @property
    def fold(self) -> Fold | None:
        """The negligible rows at the end of the table, if they are now collapsed into one line.

        This is None if the table has no such rows. It is also None if the user has expanded those
        rows, or if the cursor is among them.
        """
        fold = self.shown.fold
        return None if not fold or self._is_unfolded or self.cursor.index > fold.start else fold

    @property
    def length(self) -> int:
        """The number of table lines that the cursor can be on. Collapsed rows count as one line."""
        return fold.start + 1 if (fold := self.fold) else len(self.shown.order)

    @property
    def is_on_fold(self) -> bool:
        return (fold := self.fold) is not None and self.cursor.index == fold.start

    @property
    def row(self) -> int | None:
        """The index of the cursor's row in the table's data, before sorting and filtering.

        None if the table is empty, or if the cursor is on the line of collapsed rows.
        """
        order = self.shown.order
        if self.is_on_fold or not len(order):
            return None
        return order[min(self.cursor.index, len(order) - 1)]

    @property
    def key(self) -> Hashable:
        row = self.row
        return None if row is None else self.shown.key_of(row)

    def name_text(self) -> str:
        """Returns the full name of the row under the cursor, without added locations or marks."""
        sheet, row = self.shown.sheet, self.row
        return "" if row is None else printable((sheet.bare_names or sheet.names)[row])

    def row_text(self) -> str:
        sheet, row = self.shown.sheet, self.row
        if row is None:
            return ""
        cells = [(self.cell(column, row, 0).text, column.label) for column in sheet.columns]
        numbers = [f"{value} {label}" for value, label in cells if value]
        return printable("  ".join([sheet.names[row], *numbers]))

    def replace(self, shown: Arranged, place: int) -> None:
        """Shows new data or a new sort order, with the cursor at position `place`."""
        key = self.key
        is_same_order = shown.arrangement == self.shown.arrangement
        is_same_row = place < len(shown.order) and shown.key_of(shown.order[place]) == key
        if (
            self.is_on_fold
            and shown.fold
            and not place
            and _is_newer(shown.sheet, self.shown.sheet)
        ):
            self.shown, self.cursor.index = shown, shown.fold.start
            return
        is_folded = shown.fold is not None and place >= shown.fold.start
        if not (is_same_order and is_same_row):
            self.cursor.moved()
            self._is_touched |= place > 0
        elif (
            shown.sheet.folds
            and self.focused
            and not self._is_touched
            and (is_folded or place >= self.cursor.page)
        ):
            # do not follow a sinking row that the user never selected
            place, is_folded = 0, False
        self._is_unfolded |= is_folded
        self.shown, self.cursor.index = shown, place

    def lines_wanted(self) -> int:
        rows = self.length if self.fold else len(self.shown.sheet.names)
        return max(rows, 1) + 1

    def width_wanted(self) -> int:
        """Returns the table's preferred width: room for its main numeric columns and its row
        names.
        """
        columns = self.shown.sheet.columns
        needed = sum(
            column_width(column) for column in columns[1:] if column.priority is Priority.IMPORTANT
        )
        if columns:
            needed += max(0, column_width(columns[0]) - _USUAL_FIRST_COLUMN)
        return _ROOM_FOR_NUMBERS + needed + min(self.shown.name_width, _ROOM_FOR_NAMES)

    def filter_status(self) -> str:
        return self.shown.problem or f"{len(self.shown.order):,} of {len(self.shown.sheet.names):,}"

    def takes(self, key: str) -> bool:
        """Returns whether this table handles a key that would otherwise be a global command."""
        return (key == "x" and self.shown.fold is not None) or (key == "enter" and self.is_on_fold)

    def press(self, key: str) -> bool:
        if key in ("x", "enter") and self.takes(key) and (fold := self.shown.fold):
            self._is_unfolded = self.fold is not None
            if not self._is_unfolded:
                self.cursor.index = min(self.cursor.index, fold.start)
            return True
        self._is_unfolded |= self.shown.fold is not None and self.fold is None
        is_move = self.cursor.press(key, self.length)
        self._is_touched |= is_move
        return is_move

    def click(self, x: int, y: int) -> None:
        places = self._places or range(self.cursor.top, self.length)
        if y == 0:
            by_name = len(self.shown.sheet.columns)
            self.on_heading(next((n for end, n in self._heading_ends if x < end), by_name))
        elif y <= len(places):
            self.cursor.index, self._is_touched = places[y - 1], True

    def draw(self, width: int, height: int) -> list[Line]:
        order, fold = self.shown.order, self.fold
        columns, bar_width = self.fit_columns(width)
        self._places = self.cursor.steady_window(self.length, height - 1)

        def draw_row(index: int) -> Line:
            if fold and index == fold.start:
                return self._fold_line(fold, width)
            return self._line(order[index], columns, bar_width, width)

        heading = self.with_position(self._heading(columns, bar_width), self._places, width)
        return [heading, *self.draw_rows(self._places, width, draw_row)]

    def draw_rows(
        self, places: Sequence[int], width: int, draw_row: Callable[[int], Line]
    ) -> list[Line]:
        """Draws the rows at the given positions, and highlights the one under the cursor.

        If the filter matches no row, draws a note that says so instead.
        """
        if not len(self.shown.order) and self.shown.arrangement.filter:
            return [[text("  No row matches. Esc clears the filter.", DIM)]]
        lines = []
        for place in places:
            line = draw_row(place)
            if place == self.cursor.index:
                line = picture.under_cursor(line, width, focused=self.focused)
            lines.append(line)
        return lines

    def sort_arrow(self, column: int) -> str:
        """Returns the arrow for a column's label if the table is sorted by it, or else ""."""
        arrangement, name_column = self.shown.arrangement, len(self.shown.sheet.columns)
        if column != min(arrangement.sort, name_column):
            return ""
        return " ▲" if arrangement.reverse != (column == name_column) else " ▼"

    def with_position(self, heading: Line, places: Sequence[int], width: int) -> Line:
        """Appends a position such as "1-20 of 95" to the heading, if the table scrolls."""
        if not places or len(places) >= self.length:
            return heading
        count, first, last = len(self.shown.order), places[0] + 1, places[-1] + 1
        if last - first >= len(places):  # the cursor's row is apart from the others
            visible = f"{first:,}-{places[-2] + 1:,}, {last:,}"
        else:
            visible = f"{first:,}-{count if last == self.length else last:,}"
        room = width - Segment.get_line_length(heading) - 1
        for words in (f"{visible} of {count:,}", f"{self.cursor.index + 1:,}/{count:,}"):
            if len(words) < room:
                return [*heading, Segment(words.rjust(room), DIM)]
        return heading

    def _fold_line(self, fold: Fold, width: int) -> Line:
        column, figures = self.shown.sheet.columns[0], ""
        if fold.total is not None:
            figures = quantity(fold.total, column.unit).rjust(column_width(column))
            figures += share(fold.total, column.whole).rjust(_SHARE_WIDTH)
        size = "rows at zero" if fold.all_zero else "small rows"
        words = f"  ({len(self.shown.order) - fold.start:,} {size}; x unfolds)"
        indent = min(self._heading_ends[-1][0], width - len(words))
        return [Segment(figures.ljust(indent) + words, DIM)]

    @property
    def _bar_column(self) -> int:
        return self.shown.arrangement.sort % max(1, len(self.shown.sheet.columns))

    def fit_columns(self, width: int) -> tuple[list[int], int]:
        """Decides which numeric columns fit in `width`.

        Returns (their indexes, the bar graph's width).

        Columns are added in order of priority, as long as they leave room for the rows' names. The
        column by which the table is sorted is always shown. So is any column of priority
        `ESSENTIAL`, even if the names must be shortened.
        """
        sheet, columns = self.shown.sheet, self.shown.sheet.columns
        if not columns:
            return [], 0
        names = min(max(self.shown.name_width, 16), int(width * sheet.name_share)) + 2
        bar_width = 0 if width < 60 else 8 if width < 100 else 14
        chosen = {self._bar_column}
        room = (
            width - names - bar_width - 2 - _SHARE_WIDTH - column_width(columns[self._bar_column])
        )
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
        sheet = self.shown.sheet
        heading, self._heading_ends = "", []
        for number in numbers:
            column = sheet.columns[number]
            label = printable(column.label) + self.sort_arrow(number)
            heading += label.rjust(column_width(column))
            if number == self._bar_column:
                heading += "%".rjust(_SHARE_WIDTH) if column.whole else ""
                heading += " " * (bar_width and bar_width + 2)
            self._heading_ends.append((len(heading), number))
        arrow = self.sort_arrow(len(sheet.columns)) if sheet.columns else ""
        return [text(f"{heading}  {sheet.heading}{arrow}", BOLD)]

    def _line(self, row: int, numbers: list[int], bar_width: int, width: int) -> Line:
        sheet, line = self.shown.sheet, []
        for number in numbers:
            column = sheet.columns[number]
            value = column.values[row]
            line.append(self.cell(column, row, column_width(column)))
            if number == self._bar_column and column.whole:
                line.append(Segment(share(value, column.whole).rjust(_SHARE_WIDTH)))
            if number == self._bar_column and bar_width:
                fraction = value / self.shown.largest if self.shown.largest > 0 else 0
                line.append(Segment("  " + picture.bar(fraction, bar_width), picture.ACCENT))
        room = width - sum(len(segment.text) for segment in line) - 2
        name = printable(sheet.names[row])
        if sheet.shortens:
            return [*line, Segment("  " + shorten(name, room))]
        return [*line, Segment("  "), *picture.fitted([Segment(name)], room)]


def _is_newer(sheet: Sheet, earlier: Sheet) -> bool:
    """Returns whether `sheet` is an update of the table data `earlier`.

    It is an update if it is a different object and both are ranked by the same metric.
    """
    return sheet is not earlier and sheet.columns[0].term == earlier.columns[0].term


def column_width(column: Column) -> int:
    """Returns how many cells wide a column of numbers is."""
    return max(len(column.label) + 4, 11)
