"""Draws processes and their threads as a tree, with narrow columns of figures."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from rich.segment import Segment

from ctview.analysis.tables.processes import tree_order
from ctview.analysis.tables.sheet import Column, Sheet
from ctview.tui.widgets import picture
from ctview.tui.widgets.picture import BOLD, DIM, PLAIN, Line, text
from ctview.tui.widgets.table import Arranged, Arrangement, Table, arrange

_LEAST_NAME = 20  # cells that the essential figures leave for the names; the others leave half
_FIGURE_WIDTHS = {"percent": 4, "bytes": 7, "seconds": 8, "count": 7}
_BAR_WIDTH, _WIDTH_FOR_BAR = 10, 110


@dataclass(frozen=True)
class TreeSheet(Sheet):
    """A sheet whose rows have parents."""

    parents: Sequence[int | None] = ()
    pinned: Sequence[int] = ()  # rows that stay on top
    ended: Collection[int] = ()
    branches: Mapping[int, str] = field(default_factory=dict)  # once it is arranged


def arrange_tree(sheet: TreeSheet, arrangement: Arrangement) -> Arranged:
    """Sorts the children of each row. The rows that a filter leaves are a flat list."""
    flat = arrange(replace(sheet, branches={}), arrangement)
    if arrangement.filter.strip():
        return flat
    branches = tree_order(sheet.parents, [*sheet.pinned, *flat.order])
    return flat._replace(sheet=replace(sheet, branches=branches), order=list(branches))


class ProcessTree(Table):
    """The table of a `TreeSheet`."""

    def draw(self, width: int, height: int) -> list[Line]:
        sheet, order = self.shown.sheet, self.shown.order
        if not isinstance(sheet, TreeSheet):
            return []
        window = self.cursor.window(len(order), height - 1)
        bar_width = _BAR_WIDTH if width >= _WIDTH_FOR_BAR and sheet.columns else 0
        widths = self._widths(sheet.columns, [order[place] for place in window], width - bar_width)
        lines = [self.with_position(self._labels(widths, bar_width), window, width)]
        for place in window:
            line = self._figures(sheet, order[place], widths, bar_width)
            if place == self.cursor.index:
                line = picture.under_cursor(line, width, focused=self.focused)
            lines.append(line)
        if not order and self.shown.arrangement.filter:
            lines.append([text("  No row matches. Esc clears the filter.", DIM)])
        return lines

    def _widths(self, columns: Sequence[Column], rows: list[int], width: int) -> dict[int, int]:
        """Returns the widths of the columns that fit. The sorted one always does."""
        wanted = []
        for column in columns:
            cells = (len(column.text(row)) for row in rows)
            wanted.append(2 + max(len(column.label) + 1, _FIGURE_WIDTHS[column.unit], *cells))
        if not wanted:
            return {}
        widths = {self._barred: wanted[self._barred]}
        names = min(self.shown.name_width + 6, width // 2)
        for number, cells_wanted in enumerate(wanted):
            is_essential = number < self.shown.sheet.before_bar
            room = width - (min(names, _LEAST_NAME) if is_essential else names)
            if number not in widths and sum(widths.values()) + cells_wanted > room:
                break
            widths[number] = cells_wanted
        return dict(sorted(widths.items()))

    def _labels(self, widths: dict[int, int], bar_width: int) -> Line:
        sheet, arrangement = self.shown.sheet, self.shown.arrangement
        heading, self._heading_ends = "", []
        for number, width in widths.items():
            arrow = (" ▲" if arrangement.reverse else " ▼") if number == arrangement.sort else ""
            heading += (sheet.columns[number].label + arrow).rjust(width)
            if bar_width and number == self._barred:
                heading += " " * (bar_width + 1)
            self._heading_ends.append((len(heading), number))
        by_name = arrangement.sort >= len(sheet.columns)
        arrow = (" ▼" if arrangement.reverse else " ▲") if by_name else ""
        return [text(f"{heading}  {sheet.heading}{arrow}", BOLD)]

    def _figures(self, sheet: TreeSheet, row: int, widths: dict[int, int], bar_width: int) -> Line:
        style, line = DIM if row in sheet.ended else PLAIN, []
        for number, width in widths.items():
            column = sheet.columns[number]
            line.append(Segment(column.text(row).rjust(width), style))
            if bar_width and number == self._barred:
                whole = max(self.shown.largest, 100 if column.unit == "percent" else 0)
                fraction = column.values[row] / whole if whole > 0 else 0
                line.append(Segment(" " + picture.bar(fraction, bar_width), picture.ACCENT))
        branch = Segment("  " + sheet.branches.get(row, ""), DIM)
        return [*line, branch, text(sheet.names[row], style)]
