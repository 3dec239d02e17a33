"""Draws the help screen, which explains the columns in sight and lists the keys."""

import textwrap

from ctview.analysis.tables.sheet import Sheet
from ctview.tui.widgets.picture import BOLD, DIM, KEY, Line, Picture, text

_SECTIONS = {
    "Tables": (
        ("↑ ↓ j k", "Move. Also PgUp, PgDn, g (first) and G (last)"),
        ("1-9 [ ]", "Choose a table"),
        ("Tab", "Go to the source and back; with no source, the next table"),
        ("Enter", "Open the row: its callers, its passes, its files"),
        ("Esc Backspace", "Go back"),
        ("s S", "Sort by the next column; reverse. Or click a heading"),
        ("/", "Filter by words, or by a regular expression after re:"),
        ("m", "Next metric"),
        ("o", "Hide library code, and charge it to your own"),
        ("f", "Fold inlined calls into their function"),
        ("x", "Unfold or fold the smallest rows; show hidden remarks"),
        ("y Y w", "Copy the row; copy only its name; save the profile"),
    ),
    "Source": (
        ("v", "Show the pane at full size"),
        ("n N", "Next and previous hot line, or match while a search is on"),
        ("r", "Unfold the remarks: ✗ missed, ✓ passed, ± both, · analysis"),
        ("/ :", "Search; go to a line"),
        ("← → h l", "Scroll sideways"),
        ("d", "With --binary, the line's instructions. ∅ means none"),
        ("e", "Open the line in $EDITOR"),
    ),
    "Processes": (
        ("a", "Attach to a running process"),
        ("b t", "The recorded command's output; its terminal, until Ctrl-]"),
        ("p", "Allow sampling by briefly stopping the process"),
        ("Space i", "Pause and resume; change the interval"),
        ("← → + -", "Read values off a chart; zoom in and out"),
    ),
    "Narrowing every table of a program": (
        ("n N", "On the chart: the largest burst, then the next; go back"),
        ("H L", "Select a time range. Also Shift-← →, or drag the mouse"),
        ("z", "The last 10 seconds; again, the last minute; again, all"),
        ("Enter", "On a process or thread: only that one"),
        ("Esc", "All threads again; then all the time"),
    ),
}
_INDENT = 18


class Help(Picture):
    """The columns of the table in sight, then the keys, then the columns of all other tables."""

    def __init__(self, sheet: Sheet) -> None:
        from ctview.analysis.glossary.table_columns import explain_columns, meanings  # tomllib

        self._top = 0
        here = explain_columns(sheet)
        explained = {meaning for _, meaning in here}
        others = [
            (term.replace("_", " "), meaning)
            for term, meaning in meanings().items()
            if meaning not in explained
        ]
        self._sections = {"Columns of this table": here, **_SECTIONS, "Other columns": others}

    def press(self, key: str) -> bool:
        steps = {"down": 1, "j": 1, "up": -1, "k": -1, "pagedown": 10, "pageup": -10, " ": 10}
        self._top += steps.get(key, 0)
        return key in steps

    def draw(self, width: int, height: int) -> list[Line]:
        lines: list[Line] = []
        for title, items in self._sections.items():
            if items:
                lines.append([text(f" {title}", BOLD)])
            for word, meaning in items:
                lines += _item(word, meaning, width)
        room = height - 1
        self._top = max(0, min(self._top, len(lines) - room))
        more = "↓ shows more. " if self._top + room < len(lines) else ""
        return [
            *lines[self._top : self._top + room],
            [text(f" {more}Esc closes this help. Then q quits, and Ctrl-Z suspends.", DIM)],
        ]


def _item(word: str, meaning: str, width: int) -> list[Line]:
    """Returns a key or a label with its meaning beside it, or below a long one."""
    label = text(f"   {word} ".ljust(_INDENT), KEY)
    parts = textwrap.wrap(meaning, max(width - _INDENT - 1, 16), break_on_hyphens=False)
    lines = [[text(" " * _INDENT), text(part)] for part in parts]
    if len(label.text) > _INDENT:
        return [[label], *lines]
    lines[0][0] = label
    return lines
