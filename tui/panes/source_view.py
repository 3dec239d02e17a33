"""Draws source code with each line's cost, and optional remarks or disassembly under it."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence

from rich.segment import Segment
from textual.strip import Strip

from ctview.analysis.tables.sort_and_search import typed_pattern
from ctview.model.display import quantity, share
from ctview.tui.panes.highlighted_file import HighlightedFile
from ctview.tui.widgets import picture
from ctview.tui.widgets.cursor import Cursor
from ctview.tui.widgets.picture import ACCENT, BOLD, CURSOR, DIM, KEY, PLAIN, Line, Picture

_SIDEWAYS = {"left": -16, "h": -16, "right": 16, "l": 16}


class SourceView(Picture):
    """A source file that can be scrolled and searched, with costs beside its lines."""

    def __init__(
        self,
        document: HighlightedFile,
        line: int,
        heat: dict[int, float],
        unit: str,
        whole: float | None,
    ) -> None:
        self.document, self.heat = document, heat
        self._unit, self._whole = unit, whole
        self._hottest = max(heat.values(), default=0.0)
        self.cursor = Cursor()
        self.focused = False
        self.query = ""
        self.marks: dict[int, str] = {}  # one character beside a line's number
        # by #include line: the text, and whether it is above 0
        self.savings: dict[int, tuple[str, bool]] = {}
        # returns the remarks by line, wrapped to a width
        self.remarks: Callable[[int], Mapping[int, list[Line]]] | None = None
        self.room = 60  # the columns left for code when it was last drawn
        self._left = 0
        self._unfolded: dict[str, Mapping[int, list[Line]]] = {}
        self._numbers: Sequence[int] = range(1, len(document.lines) + 1)  # the line of each row
        self.go_to(line)

    @property
    def line(self) -> int:
        return self._numbers[self.cursor.index] if self.cursor.index < len(self._numbers) else 1

    def go_to(self, line: int) -> None:
        self.cursor.jump(bisect_left(self._numbers, min(line, len(self.document.lines))))

    def unfold(self, kind: str, inserts: Mapping[int, list[Line]]) -> None:
        """Shows or hides optimization remarks or disassembly between the source lines.

        `kind` is "remarks" or "instructions". `inserts` maps a source line's number to the lines to
        show under it, and replaces any earlier lines of that kind. Passing the same `inserts` again
        hides them, and so does an empty mapping.
        """
        line, height = self.line, self.cursor.index - self.cursor.top
        if self._unfolded.pop(kind, None) != inserts and inserts:
            self._unfolded[kind] = inserts
        lines = range(1, len(self.document.lines) + 1)
        self._numbers = [number for number in lines for _ in range(1 + len(self._under(number)))]
        self.cursor.index = bisect_left(self._numbers, line)
        # The line stays where it is on the screen, unless what is under it needs the room.
        height = max(0, min(height, self.cursor.page - 1 - len(self._under(line))))
        self.cursor.top = self.cursor.index - height

    def toggle_remarks(self) -> bool:
        """Shows or hides the optimization remarks, and returns whether the file has any."""
        if self.remarks:
            self.unfold("remarks", {} if self.is_unfolded("remarks") else self.remarks(self.room))
        return self.remarks is not None

    def is_unfolded(self, kind: str) -> bool:
        return kind in self._unfolded

    def search(self, query: str, start: int) -> bool:
        self.query = query
        self.go_to(start)
        return not query or self._step(self._matches(), start - 1, forward=True)

    def step(self, *, forward: bool) -> bool:
        """Moves the cursor to the next or previous search match, and returns whether there is one.

        If no search is active, it moves between the source lines that have a cost. If no line has a
        cost, it moves between the lines that have a mark in the margin.
        """
        hot = (line for line in self.heat or self.marks if 0 < line <= len(self.document.lines))
        return self._step(self._matches() if self.query else hot, self.line, forward=forward)

    def press(self, key: str) -> bool:
        if key in _SIDEWAYS:
            self._left = max(0, self._left + _SIDEWAYS[key])
            return True
        return self.cursor.press(key, len(self._numbers))

    def inherit(self, earlier: Picture | None) -> None:
        if isinstance(earlier, SourceView) and earlier.document.path == self.document.path:
            self.cursor, self.query, self._left = earlier.cursor, earlier.query, earlier._left
            if earlier.document is self.document:
                self._unfolded, self._numbers = earlier._unfolded, earlier._numbers

    def click(self, x: int, y: int) -> None:
        self.cursor.index = max(0, min(self.cursor.top + y, len(self._numbers) - 1))

    def draw(self, width: int, height: int) -> list[Line]:
        shown = self.cursor.window(len(self._numbers), height)
        return [self._row(row, width) for row in shown]

    def _under(self, number: int) -> list[Line]:
        return [line for inserts in self._unfolded.values() for line in inserts.get(number, ())]

    def _matches(self) -> Iterable[int]:
        search = typed_pattern(self.query).search
        return (number for number, line in enumerate(self.document.lines, 1) if search(line))

    def _step(self, lines: Iterable[int], start: int, *, forward: bool) -> bool:
        stops = sorted(lines, reverse=not forward)
        ahead = (line for line in stops if (line > start if forward else line < start))
        if stops:
            self.go_to(next(ahead, stops[0]))
        return bool(stops)

    def _row(self, row: int, width: int) -> Line:
        number, here = self._numbers[row], row == self.cursor.index
        below = row - bisect_left(self._numbers, number)
        label = ("" if below else str(number)).rjust(len(str(len(self.document.lines))))
        marker = (CURSOR if self.focused else BOLD) if here else DIM
        margin = [
            *self._gutter(0 if below else number, width),
            *self._saving(0 if below else number),
            Segment(f"{'▶' if here else ' '}{label} ", marker),
        ]
        if self.marks:
            margin.append(Segment(" " if below else self.marks.get(number, " "), KEY))
        self.room = width - Segment.get_line_length(margin) - 1
        code = Strip(self._under(number)[below - 1]) if below else self._code(number - 1)
        return [*margin, Segment(" "), *code.crop(self._left, self._left + width)]

    def _code(self, index: int) -> Strip:
        code = Strip(self.document.styled(index))
        if self.query and (match := typed_pattern(self.query).search(self.document.lines[index])):
            found = code.crop(*match.span()).apply_style(CURSOR)
            code = Strip.join([code.crop(0, match.start()), found, code.crop(match.end())])
        if index + 1 in self.heat and self.heat[index + 1] >= self._hottest / 2:
            code = code.apply_style(BOLD)
        return code

    def _saving(self, number: int) -> Line:
        if not self.savings:
            return []
        room = max(len(words) for words, _ in self.savings.values())
        words, has_any = self.savings.get(number, ("", False))
        label = f" saves {words:>{room}}"
        return [Segment(label if words else " " * len(label), ACCENT if has_any else DIM)]

    def _gutter(self, number: int, width: int) -> Line:
        if not self.heat:
            return []
        cost = self.heat.get(number, 0.0) if number else 0.0
        figures = quantity(cost, self._unit).rjust(9)
        if width >= 100:
            figures += share(cost, self._whole).rjust(5)
        if not cost:
            return [Segment(" " * (len(figures) + 5), PLAIN)]
        fraction = cost / self._hottest
        bar = Segment(" " + picture.bar(fraction, 4), picture.heat_style(fraction))
        return [Segment(figures, BOLD if fraction >= 0.5 else PLAIN), bar]
