"""Holds a profile that is open in the app, and builds its tabs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from threading import Lock
from time import thread_time
from typing import TYPE_CHECKING

from ctview.analysis.findings import findings
from ctview.analysis.findings.finding import Finding
from ctview.analysis.summary import needs_summary
from ctview.analysis.tables.drill_down import drill, overview
from ctview.analysis.tables.listing import Listing, whole_view
from ctview.analysis.tables.views import CHAINED, in_order, style_of
from ctview.model.activity import Focus
from ctview.model.errors import CtviewError
from ctview.model.profile import Profile
from ctview.model.timeline import Timeline
from ctview.record.feed import Feed
from ctview.source.lookup.finder import SourceFinder
from ctview.tui.selection import FocusSelection
from ctview.tui.tabs.base import EmptyTab, Page, Tab
from ctview.tui.tabs.order import FINDINGS, LIVE, in_groups, is_recorded, order_of
from ctview.tui.tabs.profile import EntryTab, FindingTab, WarningTab
from ctview.tui.tabs.row_keys import RowKey, entry_of
from ctview.tui.widgets.chart import Chart

if TYPE_CHECKING:
    from ctview.live.titles import Titles
    from ctview.tui.tabs.remarks import Remarks


class OpenProfile:
    """A profile that is open in the app, with its findings, source finder and current selection."""

    def __init__(
        self,
        profile: Profile,
        finder: SourceFinder,
        feed: Feed | None,
        focus: Focus,
        choose_rows: Callable[[Profile], Profile],
        only_own: bool,
        is_folded: bool,
    ) -> None:
        """Opens `profile`, limited to the time range and threads in `focus`.

        `choose_rows` is then called to apply options such as --filter. `feed` supplies newer
        samples if the profile is live. `only_own` and `is_folded` are --own and --fold-inlined.
        """
        self.finder, self.feed, self._choose_rows = finder, feed, choose_rows
        self.selection = FocusSelection(focus)
        self.only_own, self.is_folded = only_own, is_folded
        self.findings: Sequence[Finding] = ()
        self.problem = ""  # the reason, if the selection leaves nothing to show
        # CPU seconds of the last call of `part`, which may run for each sample
        self.part_time = 0.0
        self._remarks: Remarks | None = None
        self._changing = Lock()  # a new sample and the user's keys come on different threads
        self.take(profile)

    @property
    def leads_with_faults(self) -> bool:
        """Whether the app should start on the page fault charts, as it does for `ctview attach`."""
        return self.whole.first_metric == "minor_faults"

    @cached_property
    def titles(self) -> Titles:
        from ctview.live.titles import Titles

        return Titles()

    def take(self, whole: Profile) -> None:
        """Replaces the open profile with a newer snapshot, `whole`.

        This sets three attributes. `self.whole` is the complete profile. `self.unfocused` is the
        profile after --filter, and still covers all times and threads. `self.profile` is the part
        that the screen shows.
        """
        with self._changing:
            self.whole, self.unfocused = whole, self._choose_rows(whole)
            self._apply(self.selection.focus)

    def refocus(self) -> None:
        """Recomputes `profile` and `findings` if the selected time range or threads changed."""
        with self._changing:
            if self.selection.focus != self.focus:
                self._apply(self.selection.focus)

    def part(self, focus: Focus) -> Profile:
        """Returns the profile limited to the time range and threads in `focus`.

        The user's own selection does not change. Raises `CtviewError` if `focus` covers no samples.
        """
        with self._changing:
            if focus == self.focus and not self.problem:
                return self.profile
            whole, unfocused = self.whole, self.unfocused
        began = thread_time()
        chosen = self._choose_rows(_focused(whole, focus)) if focus else unfocused
        shown = self._shown(chosen, self.only_own, self.is_folded)
        self.part_time = thread_time() - began
        return shown

    def chart(self, timeline: Timeline) -> Chart:
        whole = self.whole
        timelines = [whole.overall] if whole.overall else whole.timelines
        newest = max((other.times[-1] for other in timelines if other.times), default=0.0)
        is_running = bool(self.feed and not self.feed.finished)
        return Chart(timeline, self.selection, newest, live=is_running)

    def toggle_own_code(self) -> None:
        with self._changing:
            self.profile = self._shown(self._chosen, not self.only_own, self.is_folded)
            self.only_own = not self.only_own

    def toggle_inlined(self) -> None:
        with self._changing:
            self.profile = self._shown(self._chosen, self.only_own, not self.is_folded)
            self.is_folded = not self.is_folded

    def _shown(self, chosen: Profile, only_own: bool, is_folded: bool) -> Profile:
        if is_folded:
            from ctview.analysis.fold_inlined import fold_inlined

            chosen = fold_inlined(chosen)
        if not only_own:
            return chosen
        from ctview.analysis.hide_library_code import own_code

        return self._choose_rows(own_code(chosen))  # again, for the rows that it adds

    def _apply(self, focus: Focus) -> None:
        whole, problem = self.whole, ""
        try:
            part = _focused(whole, focus)
        except CtviewError as error:  # show no rows, rather than those outside the selection
            part, problem = Profile(metrics=whole.metrics, entries=whole.entries), str(error)
        new_findings = findings(part, self.finder)
        self._chosen = self.unfocused if part is whole else self._choose_rows(part)
        self.profile = self._shown(self._chosen, self.only_own, self.is_folded)
        self.findings, self.problem = new_findings, problem
        self.focus: Focus = focus

    def page(self, title: str, listings: Callable[[Profile], list[Listing]]) -> Page | None:
        return _page(title, lambda: self._entry_tabs(self.profile, listings))

    def inside(self, key: RowKey) -> Page | None:
        """Returns the page of details that Enter opens for a row, or None if it has none."""

        def tabs() -> list[Tab]:
            profile = self.profile
            entry = entry_of(profile.entries, key)
            if entry is None:  # a row that stood for hidden code
                return []
            view = profile.entries.view[entry]
            details = self._entry_tabs(profile, lambda _: drill(profile, entry))
            if len(profile.stacks) and view in CHAINED:
                from ctview.tui.tabs.chains import ChainTab  # numpy

                chains = ChainTab(self, profile, entry)
                if chains.chains:
                    details.insert(int(view == "templates"), chains)
            if (graph := profile.includes) and entry in graph.header_rows:
                from ctview.tui.tabs.why import why_tabs

                details[:0] = why_tabs(self, profile, graph.files[graph.header_rows[entry]])
            if view == "functions" and profile.remarks:
                details += self._remarks_of(profile).tabs_of(profile.entries.name[entry])
            return details

        entries = self.profile.entries
        entry = entry_of(entries, key)
        return None if entry is None else _page(entries.name[entry], tabs)

    def top_tabs(self) -> list[Tab]:
        """Returns the tabs of the top-level page.

        Their order depends on whether a build or a program was profiled.
        """
        whole, tabs = self.whole, self._tables()
        keeps_places = self.feed is not None or is_recorded(whole)
        if not (keeps_places or needs_summary(whole)):
            if all(isinstance(tab, (EmptyTab, WarningTab)) for tab in tabs):
                return [WarningTab(["There are no rows to show.", *whole.warnings], "Empty")]
            return tabs
        from ctview.tui.tabs.summary import SummaryTab

        tabs.append(SummaryTab(self))
        if not keeps_places:
            return in_groups(tabs, order_of(whole))
        present = {tab.title for tab in tabs}
        if FINDINGS not in present:
            tabs.append(EmptyTab(FINDINGS, "Nothing stands out enough to give advice on."))
        if self.feed and LIVE not in present:
            tabs.append(EmptyTab(LIVE, self._why_empty()))
        if "files" in self.profile.views and "Files" not in present:  # of a single job
            tabs.append(EntryTab(self, self.profile, whole_view(self.profile, "files")))
        return in_groups(tabs, order_of(whole), self._why_empty())

    def _tables(self) -> list[Tab]:
        """Returns a tab for each table. A table whose rows are all hidden gets an empty tab."""
        profile = self.profile
        tabs = self._entry_tabs(profile, overview)
        for place, view in enumerate(in_order(self.whole.views)):
            if view not in profile.views:
                tabs.insert(place, EmptyTab(style_of(view).title, self._why_empty()))
        if self.unfocused.timelines or self.unfocused.overall:
            from ctview.tui.tabs.timeline import TimelineTab

            tabs.append(TimelineTab(self))
        if profile.remarks:
            tabs[2:2] = self._remarks_of(profile).top_tabs()
        tabs += self._pictures(profile)
        if self.findings:
            tabs.append(FindingTab(self))
        if profile.warnings:
            tabs.append(WarningTab(profile.warnings))
        return tabs

    def _why_empty(self) -> str:
        if self.focus:
            return "No rows in the selected time range or threads. Esc widens the selection."
        if self.only_own:
            return "This table has no rows of your own code. Press o to show all code."
        if self.feed and not self.feed.finished:
            return "This table has no rows yet."
        if self.unfocused is not self.whole:
            return "This table has no rows that match the command-line options, such as --filter."
        return "This profile has no rows for this table."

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

            if (plan := schedule(profile)) and plan.jobs[1:]:
                tabs.append(JobsTab(self, plan))
        return tabs


def _focused(whole: Profile, focus: Focus) -> Profile:
    if not focus:
        return whole
    from ctview.analysis.focus import focused  # numpy

    return focused(whole, focus)


def _page(title: str, tabs: Callable[[], list[Tab]]) -> Page | None:
    page = Page(title, tabs)
    return page if page.tabs else None
