"""Lays out the Summary tab in boxes, with one cursor that moves through all of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style

from ctview.analysis.findings.finding import Finding
from ctview.analysis.tables.sheet import Sheet
from ctview.analysis.tables.shorten import shorten
from ctview.model.display import printable
from ctview.tui.panes.base import Pane
from ctview.tui.widgets.chart import Chart
from ctview.tui.widgets.cursor import Cursor
from ctview.tui.widgets.job_lanes import JobLanes
from ctview.tui.widgets.picture import (
    ACCENT,
    ALERT,
    BOLD,
    COLOURS,
    DIM,
    KEY,
    Line,
    bar,
    fitted,
    text,
    under_cursor,
    wrapped,
)
from ctview.tui.widgets.table import Arranged, Table

_WIDE = 120  # columns from which the tables stand beside the advice
_TWO_BOXES = 72  # columns from which two rankings stand side by side
_FEWEST_ROWS, _USUAL_ROWS = 3, 5
_FEWEST_CHART_LINES, _FEWEST_PANE_LINES = 3, 8
_MOST_DETAIL = 4
_SAVING = Style(color="green", bold=True)
_NO_ADVICE = "Nothing stands out enough to give advice on."
_FRAME = 2  # columns, and also lines, that a box's border takes


class Bar(NamedTuple):
    """One row of a `BarList`: a name with its cost and bar."""

    item: int  # its row in the sheet
    name: str
    figure: str
    share: str
    fraction: float  # of the longest bar


class BarList(NamedTuple):
    """A titled list of a few rows with bars, the costliest first."""

    title: str
    note: str
    bars: Sequence[Bar]


@dataclass(frozen=True)
class SummarySheet(Sheet):
    """The contents of the Summary tab. Its rows are all the selectable items, findings first."""

    sentences: Sequence[str] = ()
    findings: Sequence[Finding] = ()
    parts: BarList | None = None
    tables: Sequence[BarList] = ()
    over_time: Chart | JobLanes | None = None


class _Spot(NamedTuple):
    """The screen area in which a selectable item was last drawn, for mouse clicks."""

    item: int
    columns: range
    lines: range


class _Area(NamedTuple):
    left: int
    top: int
    width: int
    height: int


class SummaryView(Table):
    """The Summary tab's widget.

    Up and down move between items, and left and right between boxes.
    """

    def __init__(self) -> None:
        super().__init__()
        self._spots: list[_Spot] = []
        self._boxes: list[list[int]] = []  # the items of each box that was drawn
        self._first_finding = 0
        self.pane = Pane()  # of the item under the cursor

    @property
    def _sheet(self) -> SummarySheet:
        sheet = self.shown.sheet
        return sheet if isinstance(sheet, SummarySheet) else SummarySheet("", ())

    def replace(self, shown: Arranged, place: int) -> None:
        """Shows an updated summary, with the cursor on the item at index `place`.

        A cursor that was at the top stays at the top, even if another item is now first.
        """
        super().replace(shown, place if self.cursor.index else 0)

    def row_text(self) -> str:
        findings, row = self._sheet.findings, self.row
        if row is not None and row < len(findings):
            return findings[row].action or findings[row].title
        return super().row_text()

    def lines_wanted(self) -> int:
        return 1000  # as many as there are

    def width_wanted(self) -> int:
        return 1000

    def press(self, key: str) -> bool:
        items = [item for box in self._boxes for item in box]
        if self.cursor.index not in items:
            return False
        if key in ("left", "h", "right", "l"):
            box = next(n for n, box in enumerate(self._boxes) if self.cursor.index in box)
            step = 1 if key in ("right", "l") else -1
            self.cursor.index = self._boxes[(box + step) % len(self._boxes)][0]
            return True
        among_items = Cursor(items.index(self.cursor.index))
        is_move = among_items.press(key, len(items))
        self.cursor.index = items[among_items.index]
        return is_move

    def click(self, x: int, y: int) -> None:
        for spot in self._spots:
            if x in spot.columns and y in spot.lines:
                self.cursor.index = spot.item

    def draw(self, width: int, height: int) -> list[Line]:
        lines = self._layout(width, height)
        items = [item for box in self._boxes for item in box]
        if items and self.cursor.index not in items:  # its row no longer fits
            self.cursor.index = max((i for i in items if i < self.cursor.index), default=items[0])
            lines = self._layout(width, height)
        return lines

    def _layout(self, width: int, height: int) -> list[Line]:
        self._spots, self._boxes = [], []
        if not self._sheet.sentences:
            return []
        if width >= _WIDE and height >= 20 and self._sheet.tables:
            return self._in_two_columns(width, height)
        return self._stacked(width, height)

    def _stacked(self, width: int, height: int) -> list[Line]:
        sheet = self._sheet
        rankings = [*([sheet.parts] if sheet.parts else []), *sheet.tables]
        rankings = rankings[:2] if width >= _TWO_BOXES else list(sheet.tables[:1]) or rankings
        lines = self._sentences(width)[: max(height // 4, 1)]
        room = height - len(lines)
        longest = max((len(ranking.bars) for ranking in rankings), default=0)
        advice = self._advice_height(width)
        rows = min(longest, _USUAL_ROWS, max(room - advice - _FRAME, _FEWEST_ROWS))
        if room - rows - _FRAME < min(advice, 6):
            rows = 0
        below = rows + _FRAME if rows else 0
        advice = min(advice, room - below)
        chart = self._chart_height(room - below - advice)
        if rows:
            below = min(longest + _FRAME, room - advice - chart)
        advice = min(self._advice_height(width, _MOST_DETAIL), room - below - chart)
        lines += self._advice(_Area(0, len(lines), width, advice))
        if rows:
            left = width if len(rankings) == 1 else width // 2
            drawn = self._ranking(rankings[0], _Area(0, len(lines), left, below))
            for ranking in rankings[1:]:
                area = _Area(left, len(lines), width - left, below)
                drawn = _side_by_side(drawn, self._ranking(ranking, area))
            lines += drawn
        return lines + self._chart(width, chart)

    def _in_two_columns(self, width: int, height: int) -> list[Line]:
        sheet, left = self._sheet, width * 14 // 25
        sentences = self._sentences(left - _FRAME)
        bars = sheet.parts.bars if sheet.parts else ()
        first = min(len(sentences) + (len(bars) + 1 if bars else 0) + _FRAME, height // 2)
        advice = self._advice_height(left)
        chart = self._chart_height(min(max(height - first - advice, height // 5), height * 2 // 5))
        wanted = [len(table.bars) + _FRAME for table in sheet.tables]
        if not isinstance(sheet.over_time, Chart):
            chart = self._chart_height(min(height - first - advice, height // 3)) or chart
        upper = height - chart
        advice = self._advice_height(left, _MOST_DETAIL)
        # The source goes under the advice, or else under the tables.
        spare_left, spare_right = upper - first - advice, upper - sum(wanted)
        if spare_left < _FEWEST_PANE_LINES <= spare_right:
            spare_left = 0
        else:
            spare_right = 0
        if spare_left < _FEWEST_PANE_LINES:
            advice = upper - first
        advice_box = self._advice(_Area(0, first, left, advice))
        inside = sentences
        if bars and (room := first - _FRAME - len(sentences) - 1) > 0:
            area = _Area(1, len(sentences) + 2, left - _FRAME, room)
            inside = [*sentences, [], *self._bars(bars, area, is_coloured=True)]
        column = _boxed("Where the time went", inside, left, first) + advice_box
        column += self._preview(left, upper - len(column))
        tables: list[Line] = []
        for table, size in zip(
            sheet.tables, _divide_lines(upper - spare_right, wanted), strict=True
        ):
            tables += self._ranking(table, _Area(left, len(tables), width - left, size))
        tables += self._preview(width - left, spare_right)
        return _side_by_side(column, tables) + self._chart(width, chart)

    def _preview(self, width: int, height: int) -> list[Line]:
        """Draws a box with the source code of the item under the cursor.

        If the item has no source code, the box shows the item's details instead.
        """
        pane, title = self.pane, shorten(printable(self.pane.title), width - 6)
        if height <= _FRAME:
            return []
        if source := pane.source:
            lines = wrapped(pane.caveat, width - _FRAME, ALERT, most=2)
            source.focused = False
            lines += source.draw(width - _FRAME, height - _FRAME - len(lines))
            return _boxed(pane.place, lines, width, height, title if title != pane.place else "")
        # the box replaces the pane's title line
        lines = pane.draw(width - _FRAME, height - 1)[1:]
        return _boxed(title, lines, width, height)

    def _sentences(self, width: int) -> list[Line]:
        return wrapped(" ".join(self._sheet.sentences), width)

    def _advice_height(self, width: int, detail: int = 0) -> int:
        return max(sum(map(len, self._advice_blocks(width - _FRAME, detail))), 1) + _FRAME

    def _advice_blocks(self, width: int, detail: int) -> list[list[Line]]:
        """Returns the screen lines of each finding on the Summary tab.

        `detail` sets how much room the findings take. At 0 they are the most compact. At 1 a blank
        line separates them. Above 1, each finding also shows up to `detail - 1` lines of evidence.
        """
        blocks: list[list[Line]] = []
        for number, finding in enumerate(self._sheet.findings, 1):
            if detail and blocks:
                blocks[-1].append([])
            blocks.append(_finding_lines(number, finding, width, max(detail - 1, 0)))
        return blocks

    def _detail_within(self, width: int, height: int) -> int:
        details = range(_MOST_DETAIL, 0, -1)
        return next((n for n in details if self._advice_height(width, n) <= height), 0)

    def _advice(self, area: _Area) -> list[Line]:
        """Draws the box of findings, with as much evidence as fits, scrolled to show the cursor."""
        width, room, chosen = area.width - _FRAME, area.height - _FRAME, self.cursor.index
        blocks = self._advice_blocks(width, self._detail_within(area.width, area.height))
        is_here = chosen < len(blocks)
        first = min(self._first_finding, chosen) if is_here else 0
        while is_here and first < chosen and sum(map(len, blocks[first : chosen + 1])) > room:
            first += 1
        self._first_finding = first
        lines: list[Line] = [] if blocks else wrapped(_NO_ADVICE, width, DIM)
        last = first
        for item, block in enumerate(blocks[first:], first):
            if lines and len(lines) + len(block) - (not block[-1]) > room:
                break
            if item == chosen:
                block[0] = under_cursor(block[0], width, focused=self.focused)
            top, last = area.top + 1 + len(lines), item + 1
            self._spots.append(_Spot(item, range(area.width), range(top, top + len(block))))
            lines += block
        if blocks:
            self._boxes.append(list(range(len(blocks))))
        note = f"{first + 1}-{last} of {len(blocks)}" if last - first < len(blocks) else ""
        return _boxed("What to do first", lines, area.width, area.height, note, lit=is_here)

    def _ranking(self, ranking: BarList, area: _Area) -> list[Line]:
        inside = _Area(area.left + 1, area.top + 1, area.width - _FRAME, area.height - _FRAME)
        lines = self._bars(ranking.bars, inside, is_coloured=ranking is self._sheet.parts)
        is_here = any(row.item == self.cursor.index for row in ranking.bars)
        return _boxed(ranking.title, lines, area.width, area.height, ranking.note, lit=is_here)

    def _bars(self, rows: Sequence[Bar], area: _Area, *, is_coloured: bool) -> list[Line]:
        rows = rows[: max(area.height, 0)]
        if not rows:
            return []
        figures = max(len(row.figure) for row in rows)
        shares = max(len(row.share) for row in rows)
        room = area.width - figures - shares - 5
        longest = max(len(row.name) for row in rows)
        length = max(room - longest, room // 5) if is_coloured else min(room // 5, 14)
        length = max(min(length, room * 3 // 5), 0)
        lines = []
        for place, row in enumerate(rows):
            colour = COLOURS[place % len(COLOURS)] if is_coloured else ACCENT
            is_chosen = row.item == self.cursor.index
            line = [
                text(f" {row.figure:>{figures}} "),
                text(f"{row.share:>{shares}} ", BOLD),
                Segment(bar(row.fraction, length), ACCENT if is_chosen else colour),
                text(" " + shorten(printable(row.name), max(room - length, 1))),
            ]
            lines.append(
                under_cursor(line, area.width, focused=self.focused) if is_chosen else line
            )
            columns, top = range(area.left, area.left + area.width), area.top + place
            self._spots.append(_Spot(row.item, columns, range(top, top + 1)))
        self._boxes.append([row.item for row in rows])
        return lines

    def _chart_height(self, room: int) -> int:
        """Returns the height of the chart's box within `room` lines, or 0 if it does not fit."""
        chart = self._sheet.over_time
        if isinstance(chart, JobLanes) and room - _FRAME >= _FEWEST_CHART_LINES:
            return min(room, chart.lines_wanted() + _FRAME)
        if isinstance(chart, Chart) and room - _FRAME >= chart.fewest_lines():
            return room
        return 0

    def _chart(self, width: int, height: int) -> list[Line]:
        chart = self._sheet.over_time
        if not (chart and height):
            return []
        lines = chart.draw(width - _FRAME, height - _FRAME)
        if isinstance(chart, JobLanes):
            return _boxed("Jobs over time", lines, width, height, chart.note)
        return _boxed("Over time", lines, width, height)


def _finding_lines(number: int, finding: Finding, width: int, evidence: int) -> list[Line]:
    """Draws a finding: its title, estimated saving, suggested fix, and evidence.

    The parameter `evidence` is the maximum number of screen lines for the evidence text.
    """
    indent = text("   ")
    lines = [[indent, *line] for line in wrapped(finding.title, width - 3, BOLD, most=2)]
    lines[0][0] = text(f" {number}.", KEY)
    saving = [text(f"  {finding.saving} ", _SAVING)] if finding.saving else []
    room = width - Segment.get_line_length(saving)
    if saving and Segment.get_line_length(lines[-1]) <= room:
        lines[-1], saving = _spread(lines[-1], saving, width), []
    if evidence:
        lines += [[indent, *line] for line in wrapped(finding.evidence, width - 3, DIM, evidence)]
    action = wrapped(finding.action or finding.advice, width - 5, ACCENT, most=max(evidence, 2))
    for row, line in enumerate(action):
        lines.append([indent, text("  " if row else " →", KEY), *line])
    if saving:
        if Segment.get_line_length(lines[-1]) > room:
            lines.append([])
        lines[-1] = _spread(lines[-1], saving, width)
    return lines


def _divide_lines(room: int, wanted: Sequence[int]) -> list[int]:
    """Divides `room` screen lines evenly among boxes, and returns each box's height.

    `wanted` holds each box's preferred height. If a box needs less than its share, the other boxes
    get the spare lines.
    """
    sizes = [0] * len(wanted)
    for left, place in enumerate(sorted(range(len(wanted)), key=wanted.__getitem__)):
        boxes = len(wanted) - left
        sizes[place] = room if boxes == 1 else min(wanted[place], room // boxes)
        room -= sizes[place]
    return sizes


def _cut_or_padded(line: Line, width: int) -> Line:
    """Cuts or pads a line to a width."""
    return Segment.adjust_line_length(fitted(line, width), width)


def _spread(left: Line, right: Line, width: int) -> Line:
    """Returns a line with `left` and `right` at its two ends. `left` is cut if they do not fit."""
    return [*_cut_or_padded(left, max(width - Segment.get_line_length(right), 0)), *right]


def _boxed(
    title: str, lines: Sequence[Line], width: int, height: int, note: str = "", *, lit: bool = False
) -> list[Line]:
    """Draws lines in a titled box of exactly this size. `note` is at the top right, if it fits."""
    inner = max(width - _FRAME, 0)
    label = fitted([text(title and f" {title} ", KEY if lit else BOLD)], max(inner - 1, 0))
    spare = inner - 1 - Segment.get_line_length(label)
    note = f" {note} ─" if note and cell_len(note) + 3 < spare else ""
    drawn = [[text("╭─", DIM), *label, text("─" * (spare - cell_len(note)) + note + "╮", DIM)]]
    side = Segment("│", DIM)
    for row in range(height - _FRAME):
        drawn.append([side, *_cut_or_padded(lines[row] if row < len(lines) else [], inner), side])
    return [*drawn, [text(f"╰{'─' * inner}╯", DIM)]][:height]


def _side_by_side(left: Sequence[Line], right: Sequence[Line]) -> list[Line]:
    """Places two blocks of lines side by side. The blocks must have the same number of lines."""
    return [[*first, *second] for first, second in zip(left, right, strict=True)]
