"""Shows who includes a header, by which chains, and what editing it rebuilds."""

from __future__ import annotations

from collections.abc import Sequence
from math import nan

from ctview.analysis.annotate.include_lines import saving_text
from ctview.analysis.build.why import Route, Step, Why, why
from ctview.analysis.tables.sheet import Column, Sheet, TextColumn, metric_label
from ctview.model.profile import Profile
from ctview.source.lookup.finder import Found
from ctview.source.system_paths import is_system_path
from ctview.tui.panes.base import Pane
from ctview.tui.panes.entry import add_verdict, entry_pane, row_of, show_source
from ctview.tui.tabs.base import Page, Tab, TabContext
from ctview.tui.widgets.picture import BOLD, DIM, PLAIN


def why_tabs(context: TabContext, profile: Profile, path: str) -> list[Tab]:
    """Returns the tabs of a header that is in the profile's include graph."""
    found = why(profile, path)
    return [kind(context, profile, found) for kind in (_IncluderTab, _RouteTab, _UnitTab)]


class _WhyTab(Tab):
    table_share = 0.4
    name = ""

    def __init__(self, context: TabContext, profile: Profile, found: Why) -> None:
        super().__init__(self.name)
        self.context, self.profile, self.why = context, profile, found

    def units(self, counts: Sequence[int]) -> Column:
        return Column("units", "count", counts, partial=range(len(counts) * self.why.is_partial))

    def step_pane(self, step: Step, metric: str | None) -> Pane:
        profile, finder, metric = self.profile, self.context.finder, metric or self.profile.metric
        pane = Pane(str(step), facts_first=True)
        pane.facts.append((self.summary(), BOLD))
        if not step.line:
            pane.facts.append(("It comes by -include, or by a line that is not known.", PLAIN))
        found = finder.file(step.file, step.line or 1)
        if isinstance(found, Found):
            show_source(pane, profile, row_of(profile, step.file), found, metric, finder)
        else:
            pane.facts.append((found.advice, DIM))
        add_verdict(pane, profile, step.file, step.line, metric, at=1)
        return pane

    def summary(self) -> str:
        return " · ".join(self.why.summary(self.profile))

    def page_of(self, step: Step) -> Page | None:
        entry = row_of(self.profile, step.file)
        return None if entry is None else self.context.inside(entry)


class _IncluderTab(_WhyTab):
    name = "Included by"

    def sheet(self, metric: str | None) -> Sheet:
        steps = [each.step for each in self.why.includers]
        columns = [self.units([each.units for each in self.why.includers])]
        saved = [each.saving for each in self.why.includers]
        if any(each is not None for each in saved):
            values = [nan if each is None else each for each in saved]
            words = [saving_text(self.profile, each) for each in saved]
            columns.append(TextColumn("est. saved", values, words.__getitem__))
        return Sheet("#include line", list(map(str, steps)), columns, steps)

    def pane(self, key: Step, metric: str | None) -> Pane:
        return self.step_pane(key, self.profile.metric)

    def open(self, key: Step) -> Page | None:
        return self.page_of(key)


class _RouteTab(_WhyTab):
    name = "Chains"

    def sheet(self, metric: str | None) -> Sheet:
        routes = self.why.routes
        units = self.units([route.units for route in routes])
        labels = list(map(self.why.label, routes))
        return Sheet("shortest chain from your code", labels, [units], routes)

    def pane(self, key: Route, metric: str | None) -> Pane:
        """Shows the last step in the user's own code: the one that they can change."""
        own = [step for step in key.steps if not is_system_path(step.file)]
        pane = self.step_pane((own or key.steps)[-1], self.profile.metric)
        pane.facts.append((self.why.label(key), DIM))
        return pane

    def open(self, key: Route) -> Page | None:
        return Page(str(key), lambda: [_StepTab(self, key.steps)])


class _StepTab(_WhyTab):
    name = "Steps"

    def __init__(self, parent: _WhyTab, steps: Sequence[Step]) -> None:
        super().__init__(parent.context, parent.profile, parent.why)
        self._steps = steps

    def sheet(self, metric: str | None) -> Sheet:
        return Sheet("each includes the next", list(map(str, self._steps)), (), self._steps)

    def pane(self, key: Step, metric: str | None) -> Pane:
        return self.step_pane(key, self.profile.metric)

    def open(self, key: Step) -> Page | None:
        return self.page_of(key)


class _UnitTab(_WhyTab):
    name = "Rebuilds"

    def sheet(self, metric: str | None) -> Sheet:
        metric, units = self.profile.metric or "", [self.profile.units[n] for n in self.why.units]
        times = [unit.total.get(metric, nan) for unit in units]
        column = Column(metric_label(metric), "seconds", times, self.profile.total.get(metric))
        return Sheet("unit", [unit.name or "?" for unit in units], [column], self.why.units)

    def pane(self, key: int, metric: str | None) -> Pane:
        profile, row = self.profile, self.profile.units[key].row
        pane = (
            Pane() if row is None else entry_pane(profile, row, profile.metric, self.context.finder)
        )
        pane.facts.insert(0, (self.summary(), BOLD))
        return pane

    def open(self, key: int) -> Page | None:
        row = self.profile.units[key].row
        return None if row is None else self.context.inside(row)
