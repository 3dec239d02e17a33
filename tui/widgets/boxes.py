"""Frames lines in titled boxes, and puts boxes side by side."""

from __future__ import annotations

from collections.abc import Sequence

from rich.cells import cell_len
from rich.segment import Segment

from ctview.tui.widgets.picture import BOLD, DIM, KEY, Line, fitted, text

FRAME = 2  # cells that a box takes from the width, and lines from the height


def exactly(line: Line, width: int) -> Line:
    """Cuts or pads a line to a width."""
    return Segment.adjust_line_length(fitted(line, width), width)


def spread(left: Line, right: Line, width: int) -> Line:
    """Returns a line with one part at each end. The left part gives way."""
    return [*exactly(left, max(width - Segment.get_line_length(right), 0)), *right]


def boxed(
    title: str, lines: Sequence[Line], width: int, height: int, note: str = "", *, lit: bool = False
) -> list[Line]:
    """Draws a box of exactly this size. `note` goes at the right of its top, if there is room."""
    inner = max(width - FRAME, 0)
    label = fitted([text(title and f" {title} ", KEY if lit else BOLD)], max(inner - 1, 0))
    spare = inner - 1 - Segment.get_line_length(label)
    note = f" {note} ─" if note and cell_len(note) + 3 < spare else ""
    drawn = [[text("╭─", DIM), *label, text("─" * (spare - cell_len(note)) + note + "╮", DIM)]]
    side = Segment("│", DIM)
    for row in range(height - FRAME):
        drawn.append([side, *exactly(lines[row] if row < len(lines) else [], inner), side])
    return [*drawn, [text(f"╰{'─' * inner}╯", DIM)]][:height]


def side_by_side(left: Sequence[Line], right: Sequence[Line]) -> list[Line]:
    """Joins two stacks of boxes of the same height."""
    return [[*first, *second] for first, second in zip(left, right, strict=True)]
