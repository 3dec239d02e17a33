"""Defines the Textual widget that displays a `Picture`, an object that draws itself as text."""

from __future__ import annotations

from functools import cached_property

from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.geometry import Offset, Region, Size
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from ctview.model.ascii_fallback import as_ascii, locale_is_ascii
from ctview.tui.widgets.picture import Line, Picture, fitted


class Canvas(Widget):
    """The Textual widget that shows a `Picture`, such as a table or a chart.

    It redraws only the lines that changed, to stay fast over a slow SSH connection.
    """

    ALLOW_SELECT = False

    class Touched(Message):
        def __init__(self, canvas: Canvas, *, double: bool = False) -> None:
            super().__init__()
            self.canvas, self.double = canvas, double

    def __init__(self, id: str) -> None:
        super().__init__(id=id)
        self.picture = Picture()
        self._lines: list[Line] = []
        self._drawn_at, self._ascii = Size(), locale_is_ascii()
        self._pressed_at: Offset | None = None
        self._has_dragged = False

    def show(self, picture: Picture) -> None:
        self.picture, before = picture, self._lines
        if self.is_mounted:
            self._draw()
            width, height = self._drawn_at
            changed = [y for y in range(height) if before[y : y + 1] != self._lines[y : y + 1]]
            if changed:
                self.refresh(*(Region(0, y, width, 1) for y in changed))

    def render_line(self, y: int) -> Strip:
        if self._drawn_at != self.size:
            self._draw()
        width = self._drawn_at.width
        line = fitted(self._lines[y], width) if y < len(self._lines) else []
        if self._ascii:
            line = [Segment(as_ascii(segment.text), segment.style) for segment in line]
        return Strip(line).adjust_cell_length(width, self._blank)

    @cached_property
    def _blank(self) -> Style:
        return self.rich_style  # which is slow, and never changes

    def _draw(self) -> None:
        width, height = self._drawn_at = self.size
        self._lines = self.picture.draw(width, height) if width and height else []

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self._has_dragged = False
        if event.button == 1:
            self._pressed_at = event.offset
            self.capture_mouse()  # the button may be released over another canvas

    def on_mouse_move(self, event: events.MouseMove) -> None:
        self._drag(event.x, finished=not event.button)

    def on_mouse_up(self, event: events.MouseUp) -> None:
        self._drag(event.x, finished=True)

    def _drag(self, x: int, *, finished: bool) -> None:
        start = self._pressed_at
        if start is None:
            return
        if finished:
            self._pressed_at = None
            self.release_mouse()
        if self._has_dragged or abs(x - start.x) > 1:  # a click may slip by a cell
            self._has_dragged = True
            self.picture.drag(start.x, start.y, x, finished=finished)
            self.post_message(self.Touched(self))

    def on_click(self, event: events.Click) -> None:
        if self._has_dragged:
            return
        self.picture.click(event.x, event.y)
        self.post_message(self.Touched(self, double=event.chain == 2 and event.y > 0))

    def on_mouse_scroll_down(self) -> None:
        self._wheel("down")

    def on_mouse_scroll_up(self) -> None:
        self._wheel("up")

    def _wheel(self, key: str) -> None:
        for _ in range(3):
            self.picture.press(key)
        self.post_message(self.Touched(self))
