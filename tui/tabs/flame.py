"""Shows a flame graph, drawn from the top down."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from rich.cells import set_cell_size
from rich.segment import Segment
from rich.style import Style

from ctview.analysis.tables.sheet import Column, Sheet, metric_label
from ctview.analysis.tables.shorten import shorten
from ctview.analysis.tables.sort_and_search import matching
from ctview.model.display import printable, quantity, share
from ctview.model.errors import PatternError
from ctview.model.faults import MAJOR_FAULTS, MINOR_FAULTS
from ctview.model.profile import Profile
from ctview.tui.panes.base import Pane
from ctview.tui.panes.entry import entry_pane
from ctview.tui.tabs.base import Page, Tab, TabContext
from ctview.tui.tabs.row_keys import RowKey, entry_of, keys_of
from ctview.tui.widgets.cursor import Cursor
from ctview.tui.widgets.picture import BOLD, DIM, FILLS, Line, text
from ctview.tui.widgets.table import Arranged, Arrangement, Table

if TYPE_CHECKING:
    from ctview.analysis.flame import Box, BoxKind, Flame, Path

_CHOSEN = Style(bold=True, reverse=True, underline=True)
_MARGINS = 2  # lines: the caption and the legend
_LEAST_PANE = 3  # lines


@dataclass(frozen=True)
class _FlameSheet(Sheet):
    flame: Flame | None = None
    kinds: Sequence[BoxKind] = ()
    matches: dict[str, tuple[Sequence[int], float]] = field(default_factory=dict)  # by search


class FlameTab(Tab):
    """The flame graph of a profile. Opening a box zooms into it."""

    table_share = 0.7
    hints = ("enter zoom", "←↑↓→ move", "/ search", "n next match")

    def __init__(self, context: TabContext, profile: Profile, zoom: Path = ()) -> None:
        super().__init__("Flame")
        self._context, self._profile, self._zoom = context, profile, zoom
        self.table = _FlameGraph()
        self.metrics = profile.stacks.metrics

    def table_lines(self, room: int, *, in_pane: bool) -> int:
        """Returns the flame graph's height in screen lines, out of the `room` that is available.

        A few lines are left for the detail pane. Each level of the stacks gets two lines if they
        fit, and otherwise one.
        """
        if in_pane:
            return super().table_lines(room, in_pane=in_pane)
        wanted = self.table.lines_wanted()
        if (doubled := 2 * wanted - _MARGINS) <= room - max(_LEAST_PANE, room // 8):
            return doubled
        return min(wanted, max(3, room - _LEAST_PANE))

    def metric(self, wanted: str | None) -> str | None:
        return self._profile.metric_among(self.metrics, wanted)

    def sheet(self, metric: str | None) -> Sheet:
        from ctview.analysis.flame import Flame

        profile, metric = self._profile, self.metric(metric) or self.metrics[0]
        flame = Flame(profile, metric, self._zoom)
        names = [profile.entries.name[box.path[-1]] if box.path else "all" for box in flame.boxes]
        costs = [box.cost for box in flame.boxes]
        column = Column(
            metric, profile.metrics[metric], costs, profile.total.get(metric, flame.whole)
        )
        keys = [tuple(keys_of(profile.entries, box.path)) for box in flame.boxes]
        return _FlameSheet("", names, [column], keys, True, flame, flame.kinds)

    def arrange(self, sheet: Sheet, arrangement: Arrangement) -> Arranged:
        """Finds the boxes that match the search.

        All boxes are kept, and matches are only marked.
        """
        rows, search = range(len(sheet.names)), arrangement.filter
        if isinstance(sheet, _FlameSheet) and sheet.flame and search.strip():
            try:
                sheet.matches[search] = (
                    matching(rows, sheet.names, search),
                    sheet.flame.cost_of_matches(search),
                )
            except PatternError as error:
                return Arranged(sheet, arrangement, rows, 0.0, 0, problem=str(error))
        return Arranged(sheet, arrangement, rows, 0.0, 0)

    def pane(self, key: tuple[RowKey, ...], metric: str | None) -> Pane:
        if not key:
            return Pane(
                "all", facts=[("A box's width shows its cost, and its caller is above it.", DIM)]
            )
        if (entry := entry_of(self._profile.entries, key[-1])) is None:
            return Pane()
        return entry_pane(self._profile, entry, self.metric(metric), self._context.finder)

    def open(self, key: tuple[RowKey, ...]) -> Page | None:
        def tabs() -> list[Tab]:
            profile = self._context.profile
            zoom = _path(profile, key)
            return [FlameTab(self._context, profile, zoom)] if zoom and profile.stacks else []

        path = _path(self._profile, key)
        if not path or path == self._zoom:
            return None
        page = Page(self._profile.entries.name[path[-1]], tabs)
        return page if page.tabs else None


def _path(profile: Profile, keys: Sequence[RowKey]) -> Path | None:
    path = tuple(entry for key in keys if (entry := entry_of(profile.entries, key)) is not None)
    return path if len(path) == len(keys) else None


class _FlameGraph(Table):
    def __init__(self) -> None:
        super().__init__()
        self._levels = Cursor()
        self._drawn: list[tuple[int, int, int, int]] = []  # line, left, right, box

    @property
    def _boxes(self) -> list[Box]:
        sheet = self.shown.sheet
        return sheet.flame.boxes if isinstance(sheet, _FlameSheet) and sheet.flame else []

    @property
    def _matches(self) -> tuple[Sequence[int], float] | None:
        sheet = self.shown.sheet
        search = self.shown.arrangement.filter
        return sheet.matches.get(search) if isinstance(sheet, _FlameSheet) else None

    def lines_wanted(self) -> int:
        return self._depth + _MARGINS

    @property
    def _depth(self) -> int:
        return len(self._boxes[-1].path) - len(self._boxes[0].path) + 1 if self._boxes else 0

    def filter_status(self) -> str:
        if self._matches is None:
            return self.shown.problem
        column = self.shown.sheet.columns[0]
        return f"{quantity(self._matches[1], column.unit)} {share(self._matches[1], column.whole)}"

    def takes(self, key: str) -> bool:
        return key in ("n", "N") and self._matches is not None

    def press(self, key: str) -> bool:
        boxes, here = self._boxes, self.row or 0
        if not boxes:
            return False
        level = [n for n, box in enumerate(boxes) if len(box.path) == len(boxes[here].path)]
        matches = self._matches[0] if self._matches else []
        ways = {
            ("left", "h"): [n for n in reversed(level) if n < here],
            ("right", "l"): [n for n in level if n > here],
            ("up", "k"): [max(boxes[here].parent, 0)],
            ("down", "j"): [n for n, box in enumerate(boxes) if box.parent == here],
            ("home", "g"): [0],
            ("n",): sorted(matches, key=lambda n: (n <= here, n)),
            ("N",): sorted(matches, key=lambda n: (n >= here, -n)),
        }
        for keys, targets in ways.items():
            if key in keys:
                self.cursor.index = next(iter(targets), here)
                return True
        return False

    def click(self, x: int, y: int) -> None:
        hit = (box for line, left, right, box in self._drawn if line == y and left <= x < right)
        self.cursor.index = next(hit, self.cursor.index)

    def draw(self, width: int, height: int) -> list[Line]:
        boxes, here, sheet = self._boxes, self.row or 0, self.shown.sheet
        if not (boxes and isinstance(sheet, _FlameSheet) and sheet.flame) or boxes[0].cost <= 0:
            return [
                [text(" No stack has a cost in this metric." if boxes else " Laying out…", DIM)]
            ]
        top, column = len(boxes[0].path), sheet.columns[0]
        cost = quantity(boxes[here].cost, column.unit)
        if column.label in (MINOR_FAULTS, MAJOR_FAULTS):  # the figure alone does not say which
            cost += f" {metric_label(column.label)}"
        figures = f" {cost} {share(boxes[here].cost, column.whole)}  "
        kind = f"  {sheet.kinds[here].label}".rstrip()
        name = shorten(printable(sheet.names[here]), width - len(figures) - len(kind))
        has_legend = height > _MARGINS + 1
        room = height - 1 - has_legend
        thickness = 2 if 2 * self._depth <= room else 1
        self._levels.index = len(boxes[here].path) - top
        levels = self._levels.window(self._depth, room)
        lines: list[Line] = [[text(figures + name, BOLD), text(kind, DIM)]]
        lines += [[] for _ in range(thickness * len(levels))]
        matches = set(self._matches[0]) if self._matches else None
        scale, self._drawn = width / boxes[0].cost, []
        for number, box in enumerate(boxes):
            if (level := len(box.path) - top) not in levels:
                continue
            y = thickness * (level - levels.start) + 1
            used = Segment.get_line_length(lines[y])
            left, right = max(used, round(box.start * scale)), round((box.start + box.cost) * scale)
            right = max(right, left + 1) if number == here else right
            if right <= left:
                continue
            marked = None if matches is None else number in matches
            name, is_chosen = sheet.names[number], number == here
            cells = [_cell(name, sheet.kinds[number], right - left, is_chosen, marked)]
            if thickness == 2:
                cells.append(Segment(_figures(box.cost, column, right - left), cells[0].style))
            for line, cell in enumerate(cells, y):
                lines[line] += [Segment(" " * (left - used)), cell]
                self._drawn.append((line, left, right, number))
        if has_legend:
            lines.append(_legend(sheet.flame.legend, levels, self._depth, width))
        return lines


def _cell(name: str, kind: BoxKind, width: int, chosen: bool, marked: bool | None) -> Segment:
    sign = "▶" if chosen else "*" if marked else "▏"
    if sign == "▏" and width == 1:
        sign = kind.mark or sign
    sign += kind.mark + (" " if kind.mark and width > 12 else "")
    label = shorten(printable(name), width - len(sign)) if width - len(sign) > 2 else ""
    style = _CHOSEN if chosen else DIM if marked is False else FILLS[kind.colour]
    return Segment(set_cell_size(sign + label, width), style)


def _figures(cost: float, column: Column, width: int) -> str:
    """Returns the second line of a flame graph box: the cost and its percentage of the total.

    If the line is wider than `width`, the cost is dropped first, and then the percentage.
    """
    percent = share(cost, column.whole)
    forms = (f"▏{quantity(cost, column.unit)} {percent}", f"▏{percent}", "▏")
    return next(form for form in forms if len(form) <= width).ljust(width)


def _legend(kinds: Sequence[BoxKind], levels: range, depth: int, width: int) -> Line:
    """Returns the flame graph's legend line.

    If only some stack levels are visible, the line also says which, as in "levels 1-8 of 20".
    """
    line: Line = []
    for kind in kinds:
        label = f" {kind.mark} {kind.label} ".replace("  ", " ")
        line += [Segment(" "), Segment(label, FILLS[kind.colour])]
    if len(levels) < depth:
        place = f"{levels.start + 1}-{levels.stop} of {depth}"
        room = width - Segment.get_line_length(line) - 1
        words = next((form for form in (f"levels {place}", place) if len(form) < room), "")
        line.append(Segment(words.rjust(room), DIM))
    return line
