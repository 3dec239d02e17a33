"""Shows a process's charts, with the source lines that cost most beside or below them."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from rich.segment import Segment

from ctview.analysis.annotate.line_costs import locate
from ctview.analysis.tables.listing import Listing, some_rows, whole_view
from ctview.analysis.tables.sheet import entry_sheet
from ctview.analysis.tables.shorten import shorten
from ctview.model.costs import known
from ctview.model.display import share
from ctview.model.errors import CtviewError
from ctview.model.profile import Profile
from ctview.source.lookup.finder import Found, SourceFinder
from ctview.tui.panes.highlighted_file import open_highlighted
from ctview.tui.widgets.chart import PLOTS, Chart
from ctview.tui.widgets.picture import ACCENT, BOLD, DIM, Line, Picture, fitted, text, wrapped

CODE_VIEWS = ("lines", "functions")
_MOST_LINES, _LONGEST_NAME = 8, 56
_WIDTH_FOR_BESIDE, _SIDE_SHARE = 120, 0.42
_HEIGHT_BELOW = 4  # lines given to the list of top lines before any chart grows


class TopLines(NamedTuple):
    """A short list of the costliest source lines by one metric, to show next to a chart.

    Each of `rows` is four strings: (cost, percentage of the total, location, source text).
    """

    heading: str
    rows: list[tuple[str, str, str, str]]

    def draw(self, height: int) -> list[Line]:
        rows = self.rows[: max(height - 1, 0)]
        lines = [[text(f" {self.heading}", BOLD)]]
        place_width = min(max((len(row[2]) for row in rows), default=0), 24)
        for figure, percent, place, code in rows:
            figures = text(f" {figure:>9} {percent:>5}  ")
            lines.append([figures, text(place.ljust(place_width), ACCENT), text(f"  {code}")])
        return lines[:height]


def top_lines(
    profile: Profile, metric: str | None, finder: SourceFinder, scope: str = ""
) -> dict[str, TopLines]:
    """Returns a dict from metric name to the source lines that cost the most in that metric.

    The keys are `metric` and each metric that has a chart. If most of the cost has no known source
    line, functions are listed instead of lines. That happens when debug information is missing.
    `scope` is text to append to each list's heading. This function reads source files.
    """
    listings = [whole_view(profile, view) for view in CODE_VIEWS if view in profile.views]
    by_metric = {}
    for name in dict.fromkeys([metric or "", *(plot.metric for plot in PLOTS)]):
        costly = [listing for listing in listings if _cost_in(listing, name) > 0]
        half = profile.total.get(name, 0.0) / 2
        for listing in costly:
            if listing is costly[-1] or _cost_in(listing, name) >= half:
                by_metric[name] = _top_of(profile, listing, name, finder, scope)
                break
    return by_metric


def _cost_in(listing: Listing, metric: str) -> float:
    return sum(filter(known, listing.costs.own.get(metric, ())))


def _top_of(
    profile: Profile, listing: Listing, metric: str, finder: SourceFinder, scope: str
) -> TopLines:
    entries = [listing.entries[row] for row in listing.ranking(metric, _MOST_LINES)]
    sheet = entry_sheet(profile, some_rows(profile, entries), metric)
    column, rows = sheet.columns[0], []
    for row, entry in enumerate(entries):
        if column.values[row] > 0:
            place, code = shorten(sheet.names[row], _LONGEST_NAME), ""
            if listing.view == "lines":
                place, code = sheet.names[row].rpartition("/")[2], _code(profile, entry, finder)
            rows.append((column.text(row), share(column.values[row], column.whole), place, code))
    return TopLines(f"Top {listing.view} by {column.label.removeprefix('self ')}{scope}", rows)


def _code(profile: Profile, entry: int, finder: SourceFinder) -> str:
    found = locate(profile, entry, finder)
    if isinstance(found, Found) and found.line and not found.guess:
        with suppress(CtviewError, IndexError, OSError):
            return _line_of(found.path, found.line, found.path.stat().st_mtime_ns)
    return ""


@lru_cache(maxsize=256)
def _line_of(path: Path, line: int, version: int) -> str:
    return open_highlighted(path).lines[line - 1].strip()


class ActivityView(Picture):
    """Draws a process's charts and a list of its costliest source lines.

    If there are no such lines, the message `note` is shown instead of the list.
    """

    def __init__(
        self, chart: Chart, lines: Mapping[str, TopLines], metric: str | None, note: str = ""
    ) -> None:
        self.chart, self._lines, self._metric, self._note = chart, lines, metric or "", note
        self._chart_size = 0, 0

    def press(self, key: str) -> bool:
        return self.chart.press(key)

    def click(self, x: int, y: int) -> None:
        if self._is_on_chart(x, y):
            self.chart.click(x, y)

    def drag(self, from_x: int, from_y: int, x: int, *, finished: bool) -> None:
        if self._is_on_chart(from_x, from_y):
            self.chart.drag(from_x, from_y, x, finished=finished)

    def draw(self, width: int, height: int) -> list[Line]:
        if width >= _WIDTH_FOR_BESIDE and (self._lines or self._note):
            return self._beside(width, height)
        spare = height - self.chart.fewest_lines()
        room = min(spare, max(_HEIGHT_BELOW, spare // 2))
        below: list[Line] = []
        if self._lines and room >= 2:
            chosen = self._lines.get(self._metric) or next(iter(self._lines.values()))
            below = chosen.draw(room)
            below += [[]] * (room - len(below))  # so that the charts keep their size
        elif self._note and room >= 1:
            below = wrapped(self._note, width, DIM, most=min(room, 2))
        self._chart_size = width, height - len(below)
        return self.chart.draw(*self._chart_size) + below

    def _is_on_chart(self, x: int, y: int) -> bool:
        return x < self._chart_size[0] and y < self._chart_size[1]

    def _beside(self, width: int, height: int) -> list[Line]:
        """Draws a process's charts, with the costliest source lines to each chart's right.

        The user's chosen metric may have no chart. In that case, the right side has a single list,
        for that metric.
        """
        side_width = round(width * _SIDE_SHARE)
        self._chart_size = chart_width, _ = width - side_width, height
        side: list[Line] = []
        heights = {plot.metric: rows + 1 for plot, rows in self.chart.heights(height).items()}
        if not self._lines:
            side = wrapped(self._note, side_width, DIM)
        elif self._metric in self._lines and self._metric not in heights:
            side = self._lines[self._metric].draw(height)
        else:
            for metric, room in heights.items():
                block = self._lines[metric].draw(room) if metric in self._lines and room > 1 else []
                side += block + [[]] * (room - len(block))
        lines = self.chart.draw(chart_width, height)
        lines += [[]] * (len(side) - len(lines))
        for row, right in enumerate(side):
            left = Segment.adjust_line_length(lines[row], chart_width)
            lines[row] = [*left, *fitted(right, side_width)]
        return lines
