"""Shows several profiles side by side, for `diff` and `growth`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rich.segment import Segment
from rich.style import Style

from ctview.analysis.compare.side_by_side import ComparedTable
from ctview.analysis.findings.finding import Finding
from ctview.analysis.tables.sheet import Column, TextColumn
from ctview.model.display import printable
from ctview.tui.tabs.base import Page, Tab
from ctview.tui.tabs.order import grouped_if_many
from ctview.tui.tabs.profile import WarningTab
from ctview.tui.widgets.picture import PLAIN, bar
from ctview.tui.widgets.table import Table, column_width

_WORSE, _BETTER = Style(color="red"), Style(color="green")
_ROOM_FOR_NAMES = 24


@dataclass(frozen=True)
class Comparison:
    """The headline, tabs, findings and warnings of a `diff` or `growth` screen."""

    headline: Callable[[str | None], list[str]]
    tables: Sequence[ComparedTab]
    findings: Sequence[Finding]
    warnings: Sequence[str]
    extras: Sequence[Tab] = ()
    leading: Sequence[Tab] = ()  # before the tables

    def page(self, view: str | None) -> Page:
        warnings = [WarningTab(self.warnings)] if self.warnings else []
        tabs = grouped_if_many([*self.leading, *self.tables, *self.extras, *warnings])
        first = next((tabs.index(tab) for tab in self.tables if tab.matched.view == view), 0)
        return Page(
            "",
            lambda: (
                tabs
                or [
                    WarningTab(
                        ["Only the totals of these profiles can be compared."],
                        "Empty",
                    )
                ]
            ),
            first,
        )


class ComparedTab(Tab):
    hints = ("enter open", "s sort", "/ filter", "m metric")

    def __init__(self, matched: ComparedTable, first_metric: str, *, has_bar: bool) -> None:
        super().__init__(matched.title)
        self.matched, self._first_metric = matched, first_metric
        self.metrics, self.table = matched.metrics, _SideBySideTable(has_bar)

    def metric(self, wanted: str | None) -> str:
        choices = (wanted or "", self._first_metric, *self.metrics)
        return next(metric for metric in choices if metric in self.metrics)


class _SideBySideTable(Table):
    """A table widget with columns for several compared profiles.

    On a narrow screen it drops the bar graph first, and then the rightmost columns.
    """

    def __init__(self, has_bar: bool) -> None:
        super().__init__()
        self._has_bar = has_bar

    def cell(self, column: Column, row: int, width: int) -> Segment:
        if not isinstance(column, TextColumn):
            return super().cell(column, row, width)
        trend = column.trend(row) if column.trend else 0
        style = _WORSE if trend > 0 else _BETTER if trend < 0 else PLAIN
        return Segment(printable(column.words(row)).rjust(width), style)

    def fit_columns(self, width: int) -> tuple[list[int], int]:
        widths = list(map(column_width, self.shown.sheet.columns))
        chosen = list(range(len(widths)))
        spare = [number for number in chosen if number != self._bar_column]
        while spare and sum(widths[n] for n in chosen) > width - _ROOM_FOR_NAMES:
            chosen.remove(spare.pop())
        return chosen, 8 if self._has_bar and width - sum(widths) >= 52 else 0


def bars(rows: Sequence[tuple[str, float, str]]) -> list[tuple[str, Style]]:
    """Draws a horizontal bar chart for the detail pane.

    Each of `rows` is (label before the bar, value that sets its length, text after the bar).
    """
    top = max((value for _, value, _ in rows if value > 0), default=1)
    indent = max(len(label) for label, _, _ in rows)
    return [
        (f"  {label:>{indent}}  {bar(value / top, 20)} {words}\t", PLAIN)  # no name follows
        for label, value, words in rows
    ]
