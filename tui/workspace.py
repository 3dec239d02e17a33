"""Manages what is open: a report, a live process, or both."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os.path import exists, expanduser
from pathlib import Path
from time import sleep, thread_time
from typing import TYPE_CHECKING, NamedTuple

from ctview.load.task import LoadTask
from ctview.model.activity import Focus
from ctview.model.errors import CtviewError
from ctview.model.profile import Profile
from ctview.model.saving import DEFAULT_FILE, save
from ctview.record.feed import BuildFeed, Feed, PausingFeed
from ctview.source.lookup.finder import SourceFinder, SourceOptions
from ctview.tui.background import Background
from ctview.tui.browser import Browser
from ctview.tui.narrowing import apply_focus, remake_tables
from ctview.tui.open_profile import OpenProfile
from ctview.tui.tabs.base import Page, Tab
from ctview.tui.tabs.order import LIVE, titles_of
from ctview.tui.tabs.processes import PickerTab
from ctview.tui.tabs.profile import OutputTab
from ctview.tui.widgets.chart import Chart
from ctview.tui.widgets.prompt import Prompt

if TYPE_CHECKING:
    from ctview.tui.tabs.comparison import Study

_SHORTEST_REFRESH = 0.25  # seconds, however fast the samples come
_REFRESH_SHARE = 0.1  # of the time; a profile that is slow to sum up is shown less often


def rest_after(costs: Sequence[float]) -> float:
    """Returns the pause before the next refresh, from the CPU time of the last two.

    One slow refresh, as when debug information is first read, says nothing of the next.
    """
    usual = min(costs) if len(costs) > 1 else 0.0
    return min(5.0, max(_SHORTEST_REFRESH, usual / _REFRESH_SHARE)) if costs else 0.0


_NAMING_PATIENCE = 0.3  # seconds that new counters may wait for the names of their samples


def _attach(pid: int) -> Feed:
    from ctview.record.attach import attach

    return attach(pid)


class _Refresh(NamedTuple):
    page: Page
    tabs: list[Tab]
    focus: Focus  # that the tabs were made for
    cpu_time: float
    is_last: bool


@dataclass
class Start:
    """What the command line asked for. With no task and no feed, a list of processes opens."""

    task: LoadTask | None = None
    feed: Feed | None = None
    sources: SourceOptions = SourceOptions()  # noqa: RUF009 (it is frozen)
    metric: str | None = None
    view: str | None = None
    attach: Callable[[int], Feed] = _attach
    study: Callable[[], Study] | None = None  # shown, once the task is done, in place of a report
    focus: Focus = Focus()  # noqa: RUF009 (it is frozen)
    choose_rows: Callable[[Profile], Profile] = lambda profile: profile  # of the task's profile
    only_own: bool = False  # as after the key `o`
    is_folded: bool = False  # as after `f`


class Workspace:
    def __init__(self, start: Start, background: Background) -> None:
        """Waits for the profile, so call it off the UI thread, and then `begin` on it."""
        self._start, self._background = start, background
        loaded = start.task.future.result() if start.task else None
        self.study = start.study() if start.study else None
        self.report = self._loaded(loaded) if loaded and not self.study else None
        self.live = self._watched(start.feed) if start.feed else None
        if self.report and self.report.problem:
            raise CtviewError(self.report.problem)
        self.paused = False
        self.live_chart: Chart | None = None
        if self.study:
            self._first = self.study.page(start.view)
        else:
            self._first = self._top_page() if self.subject else self._picker()

    @property
    def subject(self) -> OpenProfile | None:
        return self.report or self.live

    @property
    def subject_in_sight(self) -> OpenProfile | None:
        page = self.browser.pages[0]
        return self.live if page.tab.title.startswith(LIVE) and self.live else self.subject

    @property
    def running_build(self) -> BuildFeed | None:
        feed = self.live.feed if self.live else None
        return feed if isinstance(feed, BuildFeed) and not feed.finished else None

    @property
    def is_sampling(self) -> bool:
        return bool(self.live and self.live.feed and (self.paused or not self.live.feed.finished))

    def show_output(self) -> None:
        """Switches to the recorded command's output, or back from it."""
        feed = self.live.feed if self.live else None
        if isinstance(self.browser.tab, OutputTab):
            self.browser.back()
        elif isinstance(feed, BuildFeed):
            self.browser.enter(Page("Output", lambda: [OutputTab(feed.output)]))

    def begin(self) -> None:
        self.browser = Browser(self._first, self._start.metric, self._background)
        if self.live:
            self._follow(self.live)
        elif not (self.report or self.study):
            self._ask_which_process()

    def pick_process(self) -> None:
        def opened(page: Page) -> None:
            self.browser.enter(page)
            self._ask_which_process()

        if self.study:
            self.browser.message = "A process cannot be watched beside a comparison."
        elif self.running_build:
            self.browser.message = "Attaching has to wait until the command has ended."
        elif not isinstance(self.browser.tab, PickerTab):
            self.browser.attempt("drill", self._picker, opened)

    def toggle_own_code(self) -> None:
        self._regroup(OpenProfile.toggle_own_code)

    def toggle_inlined(self) -> None:
        subject = self.subject_in_sight
        if subject and not (subject.whole.stacks.inlined or subject.is_folded):
            self.browser.message = "This profile marks no call as inlined."
        else:
            self._regroup(OpenProfile.toggle_inlined)

    def _regroup(self, toggle: Callable[[OpenProfile], None]) -> None:
        subject, browser = self.subject_in_sight, self.browser
        if subject is None:
            return

        def work() -> tuple[Page, list[Tab]]:
            toggle(subject)
            page = browser.page
            return page, page.make_tabs()

        def done(result: tuple[Page, list[Tab]]) -> None:
            if not result[1] and len(browser.pages) > 1:  # the row drilled into is now hidden
                del browser.pages[1:]
                self._background.run("own", lambda: (browser.page, browser.page.make_tabs()), done)
                return
            browser.renew(*result)
            if subject.only_own and not len(subject.profile.stacks):
                browser.message = (
                    "Library rows are hidden. With no stacks, their cost has not moved."
                )

        if not self._background.is_urgent("own"):
            self._background.run("own", work, done)

    def toggle_pause(self) -> None:
        if self.live:
            self.paused = not self.paused
            if not self.paused:
                self.live.selection.window.show_newest()
                self._follow(self.live, wait=False)

    def ask_to_allow_pauses(self) -> None:
        feed = self.live.feed if self.live else None
        if isinstance(feed, PausingFeed) and feed.could_pause:
            question = "Pause it for samples? A write may come back short, and lose data."
            self.browser.confirm(question, feed.allow_pauses)
        else:
            self.browser.message = "Stopping the process would show nothing more."

    def ask_for_interval(self) -> None:
        if not (self.live and (feed := self.live.feed)):
            return

        def change(text: str) -> None:
            try:
                seconds = float(text.replace(",", "."))
            except ValueError:
                seconds = 0
            if 0.05 <= seconds <= 86_400:
                feed.interval = seconds
            elif text:
                self.browser.message = "The interval is a number of seconds, from 0.05 up."

        self.browser.prompt = Prompt(
            f"Seconds between samples (now {feed.interval:g})", accepted=change
        )

    def ask_where_to_save(self) -> None:
        browser, subject = self.browser, self.subject_in_sight
        if subject is None:
            return

        def write(path: Path) -> None:
            browser.attempt(
                "save",
                lambda: save(subject.feed.snapshot() if subject.feed else subject.whole, path),
                lambda _: setattr(browser, "message", f"Saved {path}"),
            )

        def named(text: str) -> None:
            path = Path(expanduser(text.strip() or DEFAULT_FILE))
            if exists(path):
                browser.confirm(f"{path} exists. Replace it?", lambda: write(path))
            else:
                write(path)

        browser.prompt = Prompt(f"Save as ({DEFAULT_FILE})", accepted=named)

    def _loaded(self, profile: Profile) -> OpenProfile:
        start = self._start
        finder = SourceFinder(start.sources, profile.inputs)
        grouping = start.only_own, start.is_folded
        return self._selectable(
            OpenProfile(profile, finder, None, start.focus, start.choose_rows, *grouping)
        )

    def _watched(self, feed: Feed) -> OpenProfile:
        start, profile = self._start, feed.snapshot(0)
        finder = SourceFinder(start.sources, profile.inputs)
        focus = start.focus if feed is start.feed else Focus()
        return self._selectable(
            OpenProfile(
                profile, finder, feed, focus, only_own=start.only_own, is_folded=start.is_folded
            )
        )

    def _selectable(self, subject: OpenProfile) -> OpenProfile:
        subject.selection.ask = lambda focus: apply_focus(self.browser, subject, focus)
        return subject

    def _top_page(self) -> Page:
        return Page("", self._top_tabs, opening=self._opening_titles, has_fixed_order=True)

    def _opening_titles(self) -> list[str]:
        """Returns the tabs to open on, best first: that of --view, then Live for a process."""
        titles = titles_of(self._start.view) if self._start.view else []
        if self.live and self.live.leads_with_faults and not self.report:
            titles.append(LIVE)
        return titles

    def _top_tabs(self) -> list[Tab]:
        """Returns the tabs of what is open. A process beside a report takes one more number."""
        if not (self.report and self.live):
            return self.subject.top_tabs() if self.subject else []
        watched = [tab for tab in self.live.top_tabs() if tab.is_table]
        watched.sort(key=lambda tab: tab.title != LIVE)
        for tab in watched:
            tab.group = LIVE
            if tab.title != LIVE:
                tab.title = f"{LIVE} {tab.title.lower()}"
        return [*self.report.top_tabs(), *watched]

    def _picker(self) -> Page:
        return Page("Attach to", lambda: [PickerTab(self._attach_to)])

    def _ask_which_process(self) -> None:
        browser = self.browser
        browser.prompt = Prompt(
            "Attach to", "", browser.filter, lambda _: browser.drill(), self._leave_picker
        )

    def _leave_picker(self) -> None:
        self.browser.filter("")
        self.browser.back()

    def _attach_to(self, pid: int) -> None:
        def work() -> Page:
            feed = self._start.attach(pid)
            earlier, self.live = self.live, self._watched(feed)
            if earlier and isinstance(earlier.feed, BuildFeed):  # a finished recording stays open
                self.report, earlier.feed = earlier, None
            elif earlier and earlier.feed:
                earlier.feed.stop()
            return self._top_page()

        def attached(page: Page) -> None:
            self.paused, self.live_chart = False, None
            self.browser.restart(page, keep_place=self.report is not None)
            if self.live:
                self._follow(self.live)

        self.browser.attempt("attach", work, attached)

    def _follow(self, live: OpenProfile, *, wait: bool = True, costs: Sequence[float] = ()) -> None:
        """Shows the feed's next sample, and then asks for the one after it."""
        feed, browser = live.feed, self.browser

        def work() -> _Refresh | None:
            sleep(rest_after(costs))
            while wait and feed and not feed.finished and not feed.wait(5):
                if self.live is not live or self.paused:
                    break
            if feed is None or self.paused:
                return None
            began, last, page = thread_time(), feed.finished, browser.page
            live.take(feed.snapshot(_NAMING_PATIENCE))
            last = last and not feed.is_naming
            focus = live.focus
            tabs = page.tabs if isinstance(page.tab, PickerTab) else page.make_tabs()
            took, live.part_time = thread_time() - began + live.part_time, 0.0
            return _Refresh(page, tabs, focus, took, last)

        def show(result: _Refresh | None) -> None:
            if result is None or self.paused or self.live is not live:
                return
            page, tabs, focus, took, last = result
            if focus == live.selection.focus:
                browser.renew(page, tabs)
            else:  # the user has selected something else meanwhile
                remake_tables(browser, live)
            if timeline := live.whole.overall or next(iter(live.whole.timelines), None):
                self.live_chart = live.chart(timeline)
            if not last:
                self._follow(live, costs=[*costs[-1:], took])

        self._background.run("live", work, show, urgent=False)
