"""Shows the compiler's optimization remarks in tabs: by cost, by function, and in a diff."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from ctview.analysis.remarks.by_function import FunctionRemarks, FunctionSummary
from ctview.analysis.remarks.by_line import wording
from ctview.analysis.remarks.changes import Change, Decision
from ctview.analysis.remarks.function_keys import short_name
from ctview.analysis.remarks.index import RemarkIndex
from ctview.analysis.remarks.ranking import RankedRemark, Ranking, place
from ctview.analysis.remarks.run_time_costs import run_time_metrics
from ctview.analysis.tables.grid import Grid
from ctview.model.display import quantity, share
from ctview.model.profile import Profile
from ctview.model.remark import Remark
from ctview.source.lookup.finder import Found, Missing, SourceFinder
from ctview.tui.panes.base import Pane, StyledText
from ctview.tui.panes.entry import show_source
from ctview.tui.panes.remark import explanation
from ctview.tui.tabs.base import Page, Tab
from ctview.tui.tabs.grid import GridTab
from ctview.tui.widgets.picture import BOLD, DIM, PLAIN

_COST_OF = {
    "loop": "The lines of this loop take",
    "line": "This line takes",
    "function": "The whole function, plus any function that it was inlined into, takes",
    "caller": "The function has no samples, and may have been inlined. Its callers take",
}


class Remarks:
    """Builds the tabs for a profile's optimization remarks, computing each only when opened."""

    def __init__(self, profile: Profile, finder: SourceFinder) -> None:
        self.profile, self.metrics = profile, run_time_metrics(profile)
        self.index = cache(lambda: RemarkIndex(profile, finder))
        self.ranking = cache(lambda metric: Ranking(self.index(), metric))
        self.functions = cache(lambda: FunctionRemarks(self.ranking(None)))

    def top_tabs(self) -> list[Tab]:
        return [RemarkTab(self), *([] if self.metrics else [_FunctionTab(self)])]

    def tabs_of(self, function: str) -> list[Tab]:
        tables = self.functions().tables_of(function)
        return [_FunctionDetailTab(title, self, grid) for title, grid in tables.items()]

    def page_of(self, function: str | None) -> Page | None:
        tabs = self.tabs_of(function) if function else []
        return Page(short_name(function or ""), lambda: tabs) if tabs else None

    def pane(self, row: RankedRemark, metric: str | None) -> Pane:
        remark, ranking = row.remark, self.ranking(metric)
        facts = [*explanation(remark, ranking.index.outlines), (wording(remark), PLAIN)]
        if row.cost.of and ranking.metric:
            cost = quantity(row.cost.value, self.profile.metrics[ranking.metric])
            percent = share(row.cost.value, ranking.whole)
            facts.append((f"{_COST_OF[row.cost.of]} {cost} {ranking.metric} ({percent}).", DIM))
        title = " · ".join(filter(None, [remark.kind, remark.topic, row.function]))
        return _with_source(title, facts, remark, self.index(), ranking.metric)


class RemarkTab(GridTab[RankedRemark]):
    hints = ("enter function", "/ filter", "r remarks", "x hidden", "s sort", "v source")

    def __init__(self, remarks: Remarks) -> None:
        super().__init__("Remarks")
        self._remarks, self.metrics, self.shows_hidden = remarks, remarks.metrics, False

    def metric(self, wanted: str | None) -> str | None:
        choices = (wanted, self._remarks.profile.metric, *self.metrics)
        return next((metric for metric in choices if metric in self.metrics), None)

    def grid(self, metric: str | None) -> Grid[RankedRemark]:
        ranking = self._remarks.ranking(metric)
        return ranking.grid(hidden_too=bool(self.shows_hidden), how_to_ask="x shows them")

    def pane(self, key: RankedRemark, metric: str | None) -> Pane:
        return self._remarks.pane(key, self.metric(metric))

    def open(self, key: RankedRemark) -> Page | None:
        return self._remarks.page_of(key.function)


class _FunctionTab(GridTab[FunctionSummary]):
    hints = ("enter open", *GridTab.hints)

    def __init__(self, remarks: Remarks) -> None:
        super().__init__("By function")
        self._remarks = remarks

    def grid(self, metric: str | None) -> Grid[FunctionSummary]:
        return self._remarks.functions().grid()

    def pane(self, key: FunctionSummary, metric: str | None) -> Pane:
        loops = self._remarks.functions().tables_of(key.name).get("Loops")
        rows = loops.rows if loops else ()
        facts = [(f"{place(row.remark)}: {row.words}", PLAIN) for row in rows]
        return _with_source(key.name, facts, key.remark, self._remarks.index(), None)

    def open(self, key: FunctionSummary) -> Page | None:
        return self._remarks.page_of(key.name)


class _FunctionDetailTab(GridTab[RankedRemark]):
    def __init__(self, title: str, remarks: Remarks, grid: Grid[RankedRemark]) -> None:
        super().__init__(title)
        self._remarks, self._grid = remarks, grid

    def grid(self, metric: str | None) -> Grid[RankedRemark]:
        return self._grid

    def pane(self, key: RankedRemark, metric: str | None) -> Pane:
        return self._remarks.pane(key, None)

    def open(self, key: RankedRemark) -> Page | None:
        return self._remarks.page_of(
            key.function if self.title == "Inlined into" else key.remark.callee
        )


class ChangeTab(GridTab[Change]):
    """The optimizer's decisions that differ between two builds."""

    def __init__(self, grid: Grid[Change], indexes: Sequence[RemarkIndex]) -> None:
        super().__init__("Remarks")
        self._grid, self._indexes = grid, indexes

    def grid(self, metric: str | None) -> Grid[Change]:
        return self._grid

    def pane(self, key: Change, metric: str | None) -> Pane:
        facts = [(_decision_text("Old", key.old), PLAIN), (_decision_text("New", key.new), BOLD)]
        facts += explanation(key.new.remark) if key.new.remark else []
        index = self._indexes[key.side if key.new.remark else 0]
        title = " · ".join(filter(None, [key.subject, key.function]))
        return _with_source(title, facts, key.remark, index, None)


def _decision_text(side: str, decision: Decision) -> str:
    where = f", at {place(decision.remark)}" if decision.remark and decision.remark.file else ""
    return f"{side}{where}: {decision.words}" + (decision.reason and f" ({decision.reason})")


def _with_source(
    title: str, facts: list[StyledText], remark: Remark, index: RemarkIndex, metric: str | None
) -> Pane:
    pane = Pane(title, facts=facts, facts_first=True)
    match remark.file and index.finder.file(remark.file, remark.line):
        case Missing(advice=advice):
            pane.facts.append((advice, DIM))
        case Found() as found:
            show_source(pane, index.profile, None, found, metric, index.finder)
    return pane
