"""Draws the help screen, which lists the keys."""

from ctview.tui.widgets.picture import BOLD, DIM, KEY, Line, Picture, text

_SECTIONS = {
    "Tables": (
        ("↑ ↓ j k", "Move. Also PgUp, PgDn, g (first) and G (last)"),
        ("1-9 [ ]", "Choose a table"),
        ("Tab", "Go to the source and back; with no source, the next table"),
        ("Enter", "Open the row: its callers, its passes, its files"),
        ("Esc Backspace", "Go back"),
        ("s S", "Sort by the next column; reverse. Or click a heading"),
        ("/", "Filter by words as you type; Enter keeps the filter"),
        ("m", "Next metric"),
        ("o", "Hide library code, and charge it to your own"),
        ("f", "Fold inlined calls into their function"),
        ("x", "Show hidden remarks: bookkeeping and system headers"),
        ("y w", "Copy the row; save the profile"),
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


class Help(Picture):
    def __init__(self) -> None:
        self._top = 0

    def press(self, key: str) -> bool:
        steps = {"down": 1, "j": 1, "up": -1, "k": -1, "pagedown": 10, "pageup": -10, " ": 10}
        self._top += steps.get(key, 0)
        return key in steps

    def draw(self, width: int, height: int) -> list[Line]:
        lines: list[Line] = []
        for title, keys in _SECTIONS.items():
            lines.append([text(f" {title}", BOLD)])
            lines += [[text(f"   {key:<15}", KEY), text(does)] for key, does in keys]
        room = height - 1
        self._top = max(0, min(self._top, len(lines) - room))
        more = "↓ shows more. " if self._top + room < len(lines) else ""
        return [
            *lines[self._top : self._top + room],
            [text(f" {more}Esc closes this help. Then q quits, and Ctrl-Z suspends.", DIM)],
        ]
