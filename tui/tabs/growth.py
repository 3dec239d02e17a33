"""Makes the tabs of `ctview growth`."""

from __future__ import annotations

import re
from dataclasses import replace

from ctview.analysis.compare.side_by_side import ComparedTable
from ctview.analysis.growth import wording
from ctview.analysis.growth.sizes import size_text
from ctview.analysis.growth.trends import Growth, Trend, Trends
from ctview.analysis.tables.sheet import Sheet
from ctview.model.display import quantity
from ctview.tui.panes.base import Pane
from ctview.tui.tabs.base import Page, Tab
from ctview.tui.tabs.comparison import ComparedTab, Comparison, bars
from ctview.tui.widgets.picture import PLAIN

_Key = tuple[int, str]  # the row of the matching, and the metric


def growth_comparison(growth: Growth, pattern: re.Pattern[str] | None = None) -> Comparison:
    """Returns the screen that shows how costs grow with input size."""
    compared = growth.compared
    headlines = {metric: wording.headline(growth, metric) for metric in compared.metrics}
    tables = map(compared.table, compared.useful_views)
    return Comparison(
        lambda metric: headlines.get(metric or "", headlines[growth.metric]),
        [GrowthTab(growth, table, pattern) for table in tables if table.metrics],
        (),
        growth.warnings,
    )


class GrowthTab(ComparedTab):
    table_share = 0.5

    def __init__(
        self, growth: Growth, matched: ComparedTable, pattern: re.Pattern[str] | None = None
    ) -> None:
        super().__init__(matched, growth.metric, has_bar=False)
        self._growth, self._pattern = growth, pattern
        self._trends: dict[_Key, Trend] = {}

    def sheet(self, metric: str | None) -> Sheet:
        trends: Trends = self._growth.trends(self.matched, self.metric(metric))
        if pattern := self._pattern:
            trends = replace(trends, rows=[row for row in trends.rows if pattern.search(row.name)])
        keyed = {(trend.row, trend.metric): trend for trend in trends.rows}
        self._trends.update(keyed)
        sheet = wording.trend_sheet(trends, self._growth, every_size=False)
        left_out = (
            f" ({trends.left_out:,} more rows were measured at too few sizes)"
            if trends.left_out
            else ""
        )
        return replace(sheet, heading=sheet.heading + left_out, keys=list(keyed))

    def pane(self, key: _Key, metric: str | None) -> Pane:
        trend, growth = self._trends[key], self._growth
        points = [
            (size_text(size), value, quantity(value, trend.unit) or "not listed")
            for size, value in zip(growth.sizes, trend.values, strict=True)
        ]
        forecast = f"{wording.forecast_text(trend.model, trend.unit)} (forecast)"
        plot = bars([*points, (size_text(growth.ahead), trend.model.forecast, forecast)])
        title = f"{trend.name} · {wording.measure(trend, self.matched.view)}"
        return Pane(title, facts=[(wording.verdict(trend, growth), PLAIN), *plot])

    def open(self, key: _Key) -> Page | None:
        tables = self._growth.compared.inside(self.matched.view, key[0])
        tabs: list[Tab] = [GrowthTab(self._growth, table) for table in tables if table.metrics]
        return Page(self._trends[key].name, lambda: tabs) if tabs else None
