"""Draws the progress of a load, until the profile is ready."""

from ctview.analysis.tables.shorten import shorten
from ctview.load.progress import Progress
from ctview.model.display import printable, share
from ctview.tui.widgets.picture import ACCENT, DIM, Line, Picture, bar, text


class Loading(Picture):
    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def draw(self, width: int, height: int) -> list[Line]:
        label, fraction = self._progress.label, self._progress.fraction
        lines: list[Line] = [[] for _ in range(height // 3)]
        verb, _, name = printable(label or "Loading").partition(" ")
        lines.append([text(f"  {verb} {shorten(name, max(width - len(verb) - 4, 1))}")])
        if fraction is not None:
            filled = bar(fraction, max(width - 12, 1))
            lines.append([text(f"  {filled}", ACCENT), text(f" {share(round(fraction, 2), 1)}")])
        return [*lines, [], [text("  q quits", DIM)]]
