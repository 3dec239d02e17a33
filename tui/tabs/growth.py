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
from ctview.tui.tabs.comparison import AlignedTab, Study, bars
from ctview.tui.widgets.picture import PLAIN

_Key = tuple[int, str]  # the row of the matching, and the metric


def growth_study(growth: Growth, pattern: re.Pattern[str] | None = None) -> Study:
    """Returns the screen that shows how costs grow with input size."""
    lineup = growth.compared
    headlines = {metric: wording.headline(growth, metric) for metric in lineup.metrics}
    tables = map(lineup.table, lineup.useful_views)
    return Study(
        lambda metric: headlines.get(metric or "", headlines[growth.metric]),
        [GrowthTab(growth, table, pattern) for table in tables if table.metrics],
        (),
        growth.warnings,
    )


class GrowthTab(AlignedTab):
    table_share = 0.5

    def __init__(
        self, growth: Growth, aligned: ComparedTable, pattern: re.Pattern[str] | None = None
    ) -> None:
        super().__init__(aligned, growth.metric, has_bar=False)
        self._growth, self._pattern = growth, pattern
        self._trends: dict[_Key, Trend] = {}

    def sheet(self, metric: str | None) -> Sheet:
        found: Trends = self._growth.trends(self.aligned, self.metric(metric))
        if pattern := self._pattern:
            found = replace(found, rows=[row for row in found.rows if pattern.search(row.name)])
        keyed = {(each.row, each.metric): each for each in found.rows}
        self._trends.update(keyed)
        sheet = wording.trend_sheet(found, self._growth, every_size=False)
        left_out = f" ({found.left_out:,} more are listed too seldom)" if found.left_out else ""
        return replace(sheet, heading=sheet.heading + left_out, keys=list(keyed))

    def pane(self, key: _Key, metric: str | None) -> Pane:
        trend, growth = self._trends[key], self._growth
        points = [
            (size_text(size), value, quantity(value, trend.unit) or "not listed")
            for size, value in zip(growth.sizes, trend.values, strict=True)
        ]
        forecast = f"{wording.forecast_text(trend.model, trend.unit)} (forecast)"
        plot = bars([*points, (size_text(growth.ahead), trend.model.forecast, forecast)])
        title = f"{trend.name} · {wording.measure(trend, self.aligned.view)}"
        return Pane(title, facts=[(wording.verdict(trend, growth), PLAIN), *plot])

    def open(self, key: _Key) -> Page | None:
        tables = self._growth.compared.inside(self.aligned.view, key[0])
        tabs: list[Tab] = [GrowthTab(self._growth, table) for table in tables if table.metrics]
        return Page(self._trends[key].name, lambda: tabs) if tabs else None
