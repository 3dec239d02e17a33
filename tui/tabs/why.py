"""Shows `ctview why` as tabs: what includes a header, and what editing the header rebuilds."""

from __future__ import annotations

from ctview.analysis.build.why import Route, Step, Why, why
from ctview.analysis.tables.sheet import Sheet
from ctview.model.profile import Profile
from ctview.output.contents.why import why_sheets
from ctview.source.lookup.finder import Found
from ctview.source.system_paths import is_system_path
from ctview.tui.panes.base import Pane
from ctview.tui.panes.entry import add_verdict, row_of, show_source, unit_pane
from ctview.tui.tabs.base import Page, Tab, TabContext
from ctview.tui.widgets.picture import BOLD, DIM, PLAIN


def why_tabs(context: TabContext, profile: Profile, path: str) -> list[Tab]:
    """Returns the `ctview why` tabs for a header that is in the profile's include graph."""
    result = why(profile, path)
    sheets = why_sheets(profile, result)
    return [_WhyTab(title, sheet, context, profile, result) for title, sheet in sheets.items()]


class _WhyTab(Tab):
    """A tab with one table of `ctview why`.

    A row's key is a `Step` (an `#include` line), a `Route` (an include chain), or the index of a
    translation unit.
    """

    table_share = 0.4

    def __init__(
        self, title: str, sheet: Sheet, context: TabContext, profile: Profile, result: Why
    ) -> None:
        super().__init__(title)
        self._sheet, self._context, self._profile, self._why = sheet, context, profile, result

    def sheet(self, metric: str | None) -> Sheet:
        return self._sheet

    def pane(self, key: Step | Route | int, metric: str | None) -> Pane:
        if isinstance(key, Step):
            return self._step_pane(key)
        if isinstance(key, Route):  # show its last step in the user's code, which they can change
            own = [step for step in key.steps if not is_system_path(step.file)]
            pane = self._step_pane((own or key.steps)[-1])
            pane.facts.append((self._why.label(key), DIM))
        else:
            pane = unit_pane(self._profile, key, self._context.finder)
            pane.facts.insert(0, (self._summary(), BOLD))
        return pane

    def open(self, key: Step | Route | int) -> Page | None:
        profile = self._profile
        if isinstance(key, Route):
            sheet = Sheet("each file includes the next", list(map(str, key.steps)), (), key.steps)
            return Page(
                str(key), lambda: [_WhyTab("Steps", sheet, self._context, profile, self._why)]
            )
        entry = row_of(profile, key.file) if isinstance(key, Step) else profile.units[key].row
        return None if entry is None else self._context.inside(entry)

    def _step_pane(self, step: Step) -> Pane:
        profile, finder = self._profile, self._context.finder
        pane = Pane(str(step), facts=[(self._summary(), BOLD)], facts_first=True)
        if not step.line:
            pane.facts.append(
                (
                    "The header is included by the -include flag, or by a line that is not known.",
                    PLAIN,
                )
            )
        found = finder.file(step.file, step.line or 1)
        if isinstance(found, Found):
            show_source(pane, profile, row_of(profile, step.file), found, profile.metric, finder)
        else:
            pane.facts.append((found.advice, DIM))
        add_verdict(pane, profile, step.file, step.line, profile.metric, at=1)
        return pane

    def _summary(self) -> str:
        return " · ".join(self._why.summary(self._profile))
