"""Defines `Picture`, the base of all that the app draws, and helpers that lay out styled text.

Text is never parsed as Rich markup.
"""

from __future__ import annotations

import re
import textwrap
from typing import TypeAlias

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style

from ctview.model.display import printable

Line: TypeAlias = list[Segment]

# The terminal's own palette, on its own background, so that light themes and 16 colours work.
PLAIN = Style()
BOLD = Style(bold=True)
DIM = Style(dim=True)
CURSOR = Style(reverse=True)
ACCENT = Style(color="cyan")
KEY = Style(color="cyan", bold=True)
ALERT = Style(color="red", bold=True)
COLOURS = [Style(color=name) for name in ("cyan", "magenta", "green", "blue", "yellow", "red")]
# For boxes with text in them. Each sets both colours, so that the text is readable in any theme.
# They are reversed, so that a box is still a box under NO_COLOR.
FILLS = {
    "green": Style(color="green", bgcolor="black", reverse=True),
    "cyan": Style(color="cyan", bgcolor="black", reverse=True),
    "yellow": Style(color="yellow", bgcolor="black", reverse=True),
    "magenta": Style(color="bright_magenta", bgcolor="black", reverse=True),
    "grey": Style(color="bright_black", bgcolor="bright_white", reverse=True),
}

_RESTING_CURSOR = Style(bold=True, underline=True)
_CURSOR_ON_BAR = Style(bgcolor="cyan", reverse=True)
_EIGHTHS = " ▏▎▍▌▋▊▉"
_LAST_NUMBER = re.compile(r"(?<![\w.,:])\d[\d.,:]*+ ?[A-Za-zµ]{0,2}$")


class Picture:
    """Something that draws itself as lines of styled text, and may take keys and clicks."""

    def draw(self, width: int, height: int) -> list[Line]:
        return []

    def press(self, key: str) -> bool:
        """Handles a key, and returns whether the key was used."""
        return False

    def click(self, x: int, y: int) -> None:
        return None

    def drag(self, from_x: int, from_y: int, x: int, *, finished: bool) -> None:
        """Handles a horizontal mouse drag. It is called on each move, and once on release."""

    def inherit(self, earlier: Picture | None) -> None:
        """Copies the cursor and scroll position from the picture that this one replaces."""


def text(content: str, style: Style = PLAIN) -> Segment:
    """Returns a styled piece of text, with its control characters escaped."""
    return Segment(printable(content), style)


def fitted(line: Line, width: int) -> Line:
    """Cuts a line to `width`, ending it with an ellipsis.

    A number at the cut is dropped whole, so that it cannot be misread as a smaller one.
    """
    if cell_len("".join(segment.text for segment in line).rstrip()) <= width:
        return line
    kept = Segment.adjust_line_length(line, max(width - 1, 0))
    words = _LAST_NUMBER.sub("", "".join(segment.text for segment in kept))
    kept = Segment.adjust_line_length(kept, cell_len(words))
    return [*kept, Segment("…".ljust(width - cell_len(words)), kept[-1].style if kept else None)]


def wrapped(content: str, width: int, style: Style = PLAIN, most: int = 50) -> list[Line]:
    """Wraps text into indented lines. Text beyond the first `most` lines is replaced by `…`."""
    room = max(width - 2, 8)
    parts = textwrap.wrap(printable(content[: room * most]), room, break_on_hyphens=False)
    if parts[most:] or content[room * most :]:
        parts[most - 1 :] = [_LAST_NUMBER.sub("", "".join(parts[most - 1 : most])) + "…"]
    return [[Segment(" " + part, style)] for part in parts]


def bar(fraction: float, width: int) -> str:
    """Returns a horizontal bar that fills `fraction` of `width`. Any fraction above 0 is
    visible.
    """
    eighths = max(1, round(min(fraction, 1) * width * 8)) if fraction > 0 else 0
    return ("█" * (eighths // 8) + _EIGHTHS[eighths % 8]).rstrip().ljust(width)


def heat_style(fraction: float) -> Style:
    return Style(color="red" if fraction >= 0.5 else "yellow" if fraction >= 0.15 else "cyan")


def under_cursor(line: Line, width: int, *, focused: bool) -> Line:
    """Returns the line highlighted as the cursor's row, padded to `width`.

    Bars keep their colour.
    """
    padded = [*line, Segment(" " * (width - Segment.get_line_length(line)))]
    if not focused:
        return [Segment(segment.text, _RESTING_CURSOR) for segment in padded]
    marked = (
        Segment(part.text, _CURSOR_ON_BAR if part.style is ACCENT else CURSOR) for part in padded
    )
    return list(Segment.simplify(marked))
