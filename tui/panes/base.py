"""Draws the detail pane for the row under the cursor: its figures, and its source or chart."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from rich.style import Style

from ctview.analysis.tables.shorten import shorten
from ctview.model.display import printable
from ctview.tui.panes.source_view import SourceView
from ctview.tui.widgets.picture import ALERT, BOLD, DIM, KEY, Line, Picture, text, wrapped

StyledText = tuple[str, Style]
BLANK: StyledText = ("\n", DIM)  # an empty line between two paragraphs
_SCROLLS = {"down": 1, "j": 1, "up": -1, "k": -1, "pagedown": 10, "pageup": -10}
_BODY_LINES = 12  # lines reserved for the source or chart before any facts are shown
_FEWEST_BODY_LINES = 5


@dataclass
class Pane(Picture):
    """The selected row's detail pane: a title, lines of text (`facts`), and source or a chart."""

    title: str = ""
    caveat: str = ""  # always shown
    # after the location: why the source may be wrong, or which input it is from
    aside: str = ""
    facts: list[StyledText] = field(default_factory=list)  # shown where there is room
    body: Picture | None = None
    later: Callable[[], Callable[[], None]] | None = None  # slow work; returns a UI callback
    facts_first: bool = False  # shrink the body to make room for the facts
    facts_wanted: int | None = None  # with `facts_first`: make room only for this many
    focused: bool = False
    full: bool = False
    _body_top: int = 0
    _scrolled: int = 0

    @property
    def source(self) -> SourceView | None:
        return self.body if isinstance(self.body, SourceView) else None

    @property
    def place(self) -> str:
        """The file name and current line of the source that is shown, or "" if there is none."""
        if not (source := self.source):
            return ""
        return f"{source.document.path.name}:{source.line}" + (self.aside and f" ({self.aside})")

    def press(self, key: str) -> bool:
        if self.body:
            return self.body.press(key)
        self._scrolled += _SCROLLS.get(key, 0)
        return key in _SCROLLS

    def inherit(self, earlier: Picture | None) -> None:
        if isinstance(earlier, Pane):
            self._scrolled = earlier._scrolled
            if self.body:
                self.body.inherit(earlier.body)

    def click(self, x: int, y: int) -> None:
        if self.body and y >= self._body_top:
            self.body.click(x, y - self._body_top)

    def drag(self, from_x: int, from_y: int, x: int, *, finished: bool) -> None:
        if self.body and from_y >= self._body_top:
            self.body.drag(from_x, from_y - self._body_top, x, finished=finished)

    def draw(self, width: int, height: int) -> list[Line]:
        lines = [self._rule(self.title, width), *wrapped(self.caveat, width, ALERT, most=2)]
        facts = [line for words, style in self.facts for line in self._fact(words, style, width)]
        if self.body is None:
            room = height - len(lines)
            self._scrolled = max(0, min(self._scrolled, len(facts) - room))
            shown = facts[self._scrolled : self._scrolled + room]
            if self._scrolled + room < len(facts):
                shown[-1:] = [[text(" ↓ more" if self.full else " press v for more", DIM)]]
            return lines + shown
        room = 0 if self.full else min(height - len(lines) - _BODY_LINES - 1, height // 3)
        if self.facts_first and not self.full:
            wanted = sum(len(self._fact(*fact, width)) for fact in self.facts[: self.facts_wanted])
            room = max(room, min(wanted, height - len(lines) - _FEWEST_BODY_LINES - 1))
        if source := self.source:
            source.focused = self.focused
            place = self.place
            if room > 0 and facts:
                lines += [*_first(facts, room), self._rule(place, width)]
            else:
                lines[0] = self._rule(self.title, width, place)
        elif room > 0:
            lines += _first(facts, room)
        self._body_top = len(lines)
        return lines + self.body.draw(width, height - len(lines))

    def _rule(self, title: str, width: int, place: str = "") -> Line:
        file, _, rest = place.partition(":")
        is_the_row = bool(file) and title.rpartition("/")[2] == file
        if is_the_row:
            place = f":{rest}"
        elif place:
            place = "" if place == title else f" · {place}"
        place = printable(place)
        label = f" {shorten(printable(title), max(8, width - len(place) - 6))}{place} "
        label = label if title else ""
        style = KEY if self.focused else BOLD
        return [text(" ─", DIM), text(label, style), text("─" * (width - len(label) - 3), DIM)]

    @staticmethod
    def _fact(words: str, style: Style, width: int) -> list[Line]:
        if (words, style) == BLANK:
            return [[]]
        if words.startswith("  "):  # a row of a list, which ends in a name
            figures, _, name = words.rpartition("\t")
            return [[text(figures + shorten(printable(name), width - len(figures) - 1), style)]]
        return wrapped(words, width, style, most=40)


def _first(facts: list[Line], room: int) -> list[Line]:
    """Returns the first `room` lines of a detail pane's text.

    If the cut falls just after a heading, the heading is dropped too.
    """
    shown = facts[:room]
    is_heading = 1 < room < len(facts) and all(segment.style == BOLD for segment in shown[-1])
    return shown[:-1] if is_heading else shown
