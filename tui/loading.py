"""Draws the loading screen: a progress bar, and the costliest rows that were read so far."""

from ctview.analysis.tables.shorten import shorten
from ctview.load.progress import Progress
from ctview.model.display import at_least, printable, quantity, share
from ctview.tui.widgets.picture import ACCENT, BOLD, DIM, Line, Picture, bar, text


class Loading(Picture):
    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def draw(self, width: int, height: int) -> list[Line]:
        label, fraction = self._progress.label, self._progress.fraction
        tables = self._progress.first_rows
        lines: list[Line] = [] if tables else [[] for _ in range(height // 3)]
        verb, _, name = printable(label or "Loading").partition(" ")
        lines.append([text(f"  {verb} {shorten(name, max(width - len(verb) - 4, 1))}")])
        if fraction is not None:
            filled = bar(fraction, max(width - 12, 1))
            lines.append([text(f"  {filled}", ACCENT), text(f" {share(round(fraction, 2), 1)}")])
        for view, rows in tables.items():
            lines += [[], [text(f"  {'wall':>10}  {view} so far (partial)", BOLD)]]
            for name, seconds in rows[: max(0, (height - 4) // len(tables) - 2)]:
                figure, label = at_least(quantity(seconds, "seconds")), printable(name)
                lines.append([text(f"  {figure:>10}  {shorten(label, max(width - 15, 1))}")])
        return [*lines, [], [text("  q quits", DIM)]]
