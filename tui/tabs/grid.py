"""Shows tables whose cells are text, such as those of optimization remarks."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, Generic, TypeVar

from rich.style import Style

from ctview.analysis.tables.grid import Grid
from ctview.analysis.tables.sheet import Column, Sheet
from ctview.analysis.tables.shorten import shorten
from ctview.model.display import printable
from ctview.tui.tabs.base import Tab
from ctview.tui.widgets.picture import BOLD, DIM, PLAIN, Line, text
from ctview.tui.widgets.table import Arranged, Arrangement, Table, filtered

_Row = TypeVar("_Row", bound=Hashable)
_ROWS_MEASURED = 200
_BAD, _GOOD = Style(color="red"), Style(color="green")
_COLOURS = {"missed": _BAD, "lost": _BAD, "passed": _GOOD, "gained": _GOOD}


class _Names(Sequence[str]):
    """The text of each row's last column, formatted only when it is accessed."""

    def __init__(self, grid: Grid[Any]) -> None:
        self.grid = grid

    def __len__(self) -> int:
        return len(self.grid.rows)

    def __getitem__(self, row: Any) -> Any:
        return self.grid.fields[-1].text(self.grid.rows[row])


class GridTab(Tab, Generic[_Row]):
    """A tab that shows a `Grid`, a table of arbitrary objects such as optimization remarks.

    Each object also serves as the key that identifies its row.
    """

    table_share = 0.4
    hints: Sequence[str] = ("s sort", "/ filter", "r remarks", "v source")

    def __init__(self, title: str) -> None:
        super().__init__(title)
        self.table = _GridTable()

    def grid(self, metric: str | None) -> Grid[_Row]:
        raise NotImplementedError

    def sheet(self, metric: str | None) -> Sheet:
        grid = self.grid(metric)
        columns = [Column(field.label, "", (), term=field.term) for field in grid.fields[:-1]]
        return Sheet(grid.fields[-1].label, _Names(grid), columns, grid.rows)

    def arrange(self, sheet: Sheet, arrangement: Arrangement) -> Arranged:
        assert isinstance(sheet.names, _Names)
        grid = sheet.names.grid
        order = grid.sorted_by(arrangement.sort % len(grid.fields), reverse=arrangement.reverse)
        shown = Arranged(sheet, arrangement, order, 0, 0)
        return filtered(shown, lambda: grid.matching(order, arrangement.filter))


class _GridTable(Table):
    @property
    def _grid(self) -> Grid[Any]:
        names = self.shown.sheet.names
        return names.grid if isinstance(names, _Names) else Grid((), ())

    def row_text(self) -> str:
        cells = () if self.row is None else self._grid.cells(self.row)
        return printable("  ".join(filter(None, cells)))

    def lines_wanted(self) -> int:
        return super().lines_wanted() + bool(self._grid.note)

    def draw(self, width: int, height: int) -> list[Line]:
        grid, order, arrangement = self._grid, self.shown.order, self.shown.arrangement
        if not grid.fields:
            return []
        labels = [field.label for field in grid.fields]
        labels[arrangement.sort % len(labels)] += " ▲" if arrangement.reverse else " ▼"
        window = self.cursor.window(len(order), height - 1 - bool(grid.note))
        measured = [*order[:_ROWS_MEASURED], *(order[index] for index in window)]
        widths = self._widths(labels, [grid.cells(row) for row in measured], width)
        heading = self.with_position(self._cells(labels, widths, width, BOLD), window, width)
        rows = self.draw_rows(
            window, width, lambda index: self._cells(grid.cells(order[index]), widths, width, PLAIN)
        )
        return [heading, *rows, *([[text(f" {grid.note}", DIM)]] if grid.note else [])]

    def _widths(self, labels: list[str], rows: list[list[str]], width: int) -> dict[int, int]:
        """Returns a dict from column index to width, for the columns that fit in `width`.

        The table's last column is never in the dict.
        """
        widths, end, self._heading_ends = {}, 0, []
        for number, field in enumerate(self._grid.fields[:-1]):
            if width >= field.needs or number == self.shown.arrangement.sort:
                longest = max((len(row[number]) for row in rows), default=0)
                widths[number] = max(len(labels[number]), min(longest, width // 5))
                end += widths[number] + 2
                self._heading_ends.append((end, number))
        return widths

    def _cells(self, cells: list[str], widths: dict[int, int], width: int, style: Style) -> Line:
        line = []
        for number, room in widths.items():
            field, cell = self._grid.fields[number], printable(cells[number])
            if len(cell) > room:  # keep the end of a path, which has the line number
                cell = "…" + cell[1 - room :] if field.label == "file" else shorten(cell, room)
            colour = _COLOURS.get(cell, style) if field.label in ("kind", "status") else style
            line.append(text(f" {cell.rjust(room) if field.is_number else cell:<{room}} ", colour))
        return [*line, text(f" {cells[-1][:width]}", style)]
