"""Holds a profile that is open, and makes its tabs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from threading import Lock
from typing import TYPE_CHECKING

from ctview.analysis.findings import findings
from ctview.analysis.findings.finding import Finding
from ctview.analysis.tables.drill_down import drill, overview
from ctview.analysis.tables.listing import Listing
from ctview.analysis.tables.views import CHAINED
from ctview.model.profile import Profile
from ctview.record.feed import Feed
from ctview.source.lookup.finder import SourceFinder
from ctview.tui.tabs.base import Page, Tab
from ctview.tui.tabs.profile import EntryTab, FindingTab, WarningTab
from ctview.tui.tabs.row_keys import RowKey, entry_of

if TYPE_CHECKING:
    from ctview.tui.tabs.remarks import Remarks


class OpenProfile:
    """A profile on screen, with its findings and its source finder. It is the tabs' context."""

    def __init__(self, profile: Profile, finder: SourceFinder, feed: Feed | None = None) -> None:
        self.finder, self.feed = finder, feed
        self.only_own = self.is_folded = False
        self.findings: Sequence[Finding] = ()
        self._remarks: Remarks | None = None
        self._changing = Lock()  # a new sample and the `o` key come on different threads
        self.take(profile)

    def take(self, whole: Profile) -> None:
        """Takes a newer profile. `whole` keeps all of it, and `profile` what is shown."""
        self.findings = findings(whole, self.finder)
        with self._changing:
            self.whole, self.profile = whole, _shown(whole, self.only_own, self.is_folded)

    def toggle_own_code(self) -> None:
        with self._changing:
            self.profile = _shown(self.whole, not self.only_own, self.is_folded)
            self.only_own = not self.only_own

    def toggle_inlined(self) -> None:
        with self._changing:
            self.profile = _shown(self.whole, self.only_own, not self.is_folded)
            self.is_folded = not self.is_folded

    def page(self, title: str, listings: Callable[[Profile], list[Listing]]) -> Page | None:
        return _page(title, lambda: self._entry_tabs(self.profile, listings))

    def inside(self, key: RowKey) -> Page | None:
        """Returns the page that a row opens into, if it has one."""

        def tabs() -> list[Tab]:
            profile = self.profile
            entry = entry_of(profile.entries, key)
            if entry is None:  # a row that stood for hidden code
                return []
            found, view = (
                self._entry_tabs(profile, lambda _: drill(profile, entry)),
                profile.entries.view[entry],
            )
            if len(profile.stacks) and view in CHAINED:
                from ctview.tui.tabs.chains import ChainTab  # numpy

                chains = ChainTab(self, profile, entry)
                if chains.chains:
                    found.insert(int(view == "templates"), chains)
            if (graph := profile.includes) and entry in graph.header_rows:
                from ctview.tui.tabs.why import why_tabs

                found[:0] = why_tabs(self, profile, graph.files[graph.header_rows[entry]])
            if view == "functions" and profile.remarks:
                found += self._remarks_of(profile).tabs_of(profile.entries.name[entry])
            return found

        entries = self.profile.entries
        entry = entry_of(entries, key)
        return None if entry is None else _page(entries.name[entry], tabs)

    def top_tabs(self) -> list[Tab]:
        profile = self.profile
        tabs = self._entry_tabs(profile, overview)
        if profile.timelines or profile.overall:
            from ctview.tui.tabs.processes import TimelineTab

            timeline = TimelineTab(lambda: self.profile, live=self.feed is not None)
            tabs.insert(0 if profile.first_metric == "minor_faults" else len(tabs), timeline)
        if profile.remarks:
            tabs[2:2] = self._remarks_of(profile).top_tabs()
        # The first ten have a key of their own, so these go before the minor tables.
        tabs[6:6] = self._pictures(profile) + ([FindingTab(self)] if self.findings else [])
        if not tabs:
            nothing = "Nothing has been sampled yet." if self.feed else "There are no rows to show."
            tabs.append(
                WarningTab([nothing, *profile.warnings], "Waiting" if self.feed else "Empty")
            )
        elif profile.warnings:
            tabs.append(WarningTab(profile.warnings))
        return tabs

    def _entry_tabs(self, profile: Profile, find: Callable[[Profile], list[Listing]]) -> list[Tab]:
        return [EntryTab(self, profile, listing) for listing in find(profile)]

    def _remarks_of(self, profile: Profile) -> Remarks:
        from ctview.tui.tabs.remarks import Remarks

        if self._remarks is None or self._remarks.profile is not profile:
            self._remarks = Remarks(profile, self.finder)
        return self._remarks

    def _pictures(self, profile: Profile) -> list[Tab]:
        tabs: list[Tab] = []
        if profile.stacks.metrics and len(profile.stacks):
            from ctview.tui.tabs.flame import FlameTab

            tabs.append(FlameTab(self, profile))
        if any(unit.start is not None for unit in profile.units):
            from ctview.analysis.build.schedule import schedule
            from ctview.tui.tabs.jobs import JobsTab

            tabs += [JobsTab(self, plan)] if (plan := schedule(profile)) and plan.jobs[1:] else []
        return tabs


def _shown(whole: Profile, only_own: bool, is_folded: bool) -> Profile:
    if is_folded:
        from ctview.analysis.fold_inlined import fold_inlined

        whole = fold_inlined(whole)
    if not only_own:
        return whole
    from ctview.analysis.hide_library_code import own_code

    return own_code(whole)


def _page(title: str, tabs: Callable[[], list[Tab]]) -> Page | None:
    page = Page(title, tabs)
    return page if page.tabs else None
