"""Draws the help screen, which explains the current table's columns and lists the keys."""

import textwrap

from ctview.analysis.tables.sheet import Sheet
from ctview.tui.widgets.picture import BOLD, DIM, KEY, Line, Picture, text

_SECTIONS = {
    "Tables": (
        ("↑ ↓ j k", "Move. Also PgUp, PgDn, g (first) and G (last)"),
        ("1-9 [ ]", "Choose a table"),
        ("Tab", "Switch between table and source; with no source, the next table"),
        ("Enter", "Open the row's details: callers, passes or files"),
        ("Esc Backspace", "Go back"),
        ("s S", "Sort by the next column; reverse the order. Or click a heading"),
        ("/", "Filter by words; start with re: for a regular expression"),
        ("m", "Switch to the next metric, such as CPU time or memory"),
        ("o", "Hide library code, and add its cost to your own code"),
        ("f", "Count inlined code as part of its caller"),
        ("x", "Show or hide the smallest rows, or the hidden remarks"),
        ("y Y w", "Copy the row; copy only its name; save the profile"),
    ),
    "Source": (
        ("v", "Show the source or details at full size"),
        ("n N", "Next and previous search match, or else line with a cost"),
        ("r", "Show optimization remarks: ✗ missed, ✓ passed, ± both, · analysis"),
        ("/ :", "Search; go to a line"),
        ("← → h l", "Scroll sideways"),
        ("d", "Disassemble the line (needs --binary). ∅ marks a line with no machine code"),
        ("e", "Open the line in $EDITOR"),
    ),
    "Processes": (
        ("a", "Attach to a running process"),
        ("b t", "Show the recorded command's output; type into its terminal until Ctrl-]"),
        ("p", "Allow sampling by briefly stopping the process"),
        ("Space i", "Pause and resume the display; change the sampling interval"),
        ("← → + -", "Move the chart's cursor to read values; zoom in and out"),
    ),
    "Limiting a program's tables to a time range or thread": (
        (
            "n N",
            "On a chart: select each burst of faults or CPU use, largest first; N goes back",
        ),
        ("H L", "Select a time range. Also Shift-← →, or drag the mouse"),
        ("z", "Cycle through the last 10 seconds, the last minute and the whole run"),
        ("Enter", "On a process or thread: show only its costs"),
        ("Esc", "Show all threads again; press again for the whole time range"),
    ),
}
_INDENT = 18


class Help(Picture):
    """The help screen. It explains the current table's columns, the keys, and all other columns."""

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
    """Returns the help lines that explain one key or column name, `word`.

    The meaning is beside `word`, or below it if `word` is too long.
    """
    label = text(f"   {word} ".ljust(_INDENT), KEY)
    parts = textwrap.wrap(meaning, max(width - _INDENT - 1, 16), break_on_hyphens=False)
    lines = [[text(" " * _INDENT), text(part)] for part in parts]
    if len(label.text) > _INDENT:
        return [[label], *lines]
    lines[0][0] = label
    return lines
