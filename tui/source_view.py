"""Source code with each line's cost beside it."""

from __future__ import annotations

from collections.abc import Iterable

from rich.segment import Segment
from textual.strip import Strip

from ctview.analysis.order import typed_pattern
from ctview.model.display import quantity, share
from ctview.tui import picture
from ctview.tui.cursor import Cursor
from ctview.tui.document import Document
from ctview.tui.picture import BOLD, CURSOR, DIM, PLAIN, Line, Picture

_SIDEWAYS = {"left": -16, "h": -16, "right": 16, "l": 16}


class SourceView(Picture):
    def __init__(
        self, document: Document, line: int, heat: dict[int, float], unit: str, whole: float | None
    ) -> None:
        self.document, self.heat = document, heat
        self._unit, self._whole = unit, whole
        self._hottest = max(heat.values(), default=0.0)
        self.cursor = Cursor()
        self.focused = False
        self.query = ""
        self._left = 0
        self.go_to(line)

    @property
    def line(self) -> int:
        return self.cursor.index + 1

    def go_to(self, line: int) -> None:
        self.cursor.jump(max(0, min(line, len(self.document.lines)) - 1))

    def search(self, query: str, start: int) -> bool:
        self.query = query
        self.go_to(start)
        return not query or self._step(self._matches(), start - 1, forward=True)

    def step(self, *, forward: bool) -> bool:
        """To the next match while a search is on, and otherwise to the next hot line."""
        hot = (line for line in self.heat if 0 < line <= len(self.document.lines))
        return self._step(self._matches() if self.query else hot, self.line, forward=forward)

    def press(self, key: str) -> bool:
        if key in _SIDEWAYS:
            self._left = max(0, self._left + _SIDEWAYS[key])
            return True
        return self.cursor.press(key, len(self.document.lines))

    def inherit(self, earlier: Picture | None) -> None:
        if isinstance(earlier, SourceView) and earlier.document.path == self.document.path:
            self.cursor, self.query, self._left = earlier.cursor, earlier.query, earlier._left

    def click(self, x: int, y: int) -> None:
        self.cursor.index = self.cursor.top + y

    def draw(self, width: int, height: int) -> list[Line]:
        shown = self.cursor.window(len(self.document.lines), height)
        return [self._line(index, width) for index in shown]

    def _matches(self) -> Iterable[int]:
        search = typed_pattern(self.query).search
        return (number for number, line in enumerate(self.document.lines, 1) if search(line))

    def _step(self, lines: Iterable[int], start: int, *, forward: bool) -> bool:
        stops = sorted(lines, reverse=not forward)
        ahead = (line for line in stops if (line > start if forward else line < start))
        if stops:
            self.go_to(next(ahead, stops[0]))
        return bool(stops)

    def _line(self, index: int, width: int) -> Line:
        here = index == self.cursor.index
        number = str(index + 1).rjust(len(str(len(self.document.lines))))
        marker = (CURSOR if self.focused else BOLD) if here else DIM
        line = [
            *self._gutter(index + 1, width),
            Segment(f"{'▶' if here else ' '}{number} ", marker),
        ]
        code = Strip(self.document.styled(index))
        if self.query and (match := typed_pattern(self.query).search(self.document.lines[index])):
            found = code.crop(*match.span()).apply_style(CURSOR)
            code = Strip.join([code.crop(0, match.start()), found, code.crop(match.end())])
        if index + 1 in self.heat and self.heat[index + 1] >= self._hottest / 2:
            code = code.apply_style(BOLD)
        return [*line, Segment(" "), *code.crop(self._left, self._left + width)]

    def _gutter(self, number: int, width: int) -> Line:
        if not self.heat:
            return []
        cost = self.heat.get(number, 0.0)
        figures = quantity(cost, self._unit).rjust(9)
        if width >= 100:
            figures += share(cost, self._whole).rjust(5)
        if not cost:
            return [Segment(" " * (len(figures) + 5), PLAIN)]
        fraction = cost / self._hottest
        bar = Segment(" " + picture.bar(fraction, 4), picture.heat_style(fraction))
        return [Segment(figures, BOLD if fraction >= 0.5 else PLAIN), bar]
