"""Manages what is open: a loaded profile, a live process or both, and the selected time range."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import isclose
from os.path import exists, expanduser
from pathlib import Path
from time import sleep, thread_time
from typing import TYPE_CHECKING, NamedTuple

from ctview.analysis.bursts import Burst, bursts
from ctview.load.task import LoadTask
from ctview.model.activity import Focus
from ctview.model.display import clock
from ctview.model.errors import CtviewError
from ctview.model.profile import Profile
from ctview.model.saving import DEFAULT_FILE, save
from ctview.record.feed import BuildFeed, Feed, PausingFeed
from ctview.source.lookup.finder import SourceFinder, SourceOptions
from ctview.tui.background import Background
from ctview.tui.browser import Browser
from ctview.tui.open_profile import OpenProfile
from ctview.tui.tabs.base import Page, Tab
from ctview.tui.tabs.order import LIVE, titles_of
from ctview.tui.tabs.profile import OutputTab, PickerTab
from ctview.tui.widgets.chart import PLOTS, Chart, Plot
from ctview.tui.widgets.prompt import Prompt

if TYPE_CHECKING:
    from ctview.tui.tabs.comparison import Comparison

_SHORTEST_REFRESH = 0.25  # seconds, however fast the samples come
# most of the time that refreshing may take, so a large profile refreshes less often
_REFRESH_SHARE = 0.1
_NO_TIME_RANGE = "Costs are only totals here, so no time range or thread can be selected."
_NO_SAMPLES_OF_ITS_OWN = "This row sums several threads or processes, and cannot be selected."


def rest_after(costs: Sequence[float]) -> float:
    """Returns the seconds to wait before the next refresh of a live profile.

    `costs` holds the CPU seconds that each of the last two refreshes took. The wait grows with the
    smaller of these. A single slow refresh is thus ignored, such as the one that first reads debug
    information.
    """
    usual = min(costs) if len(costs) > 1 else 0.0
    return min(5.0, max(_SHORTEST_REFRESH, usual / _REFRESH_SHARE)) if costs else 0.0


_NAMING_PATIENCE = 0.3  # seconds that a refresh may wait for its samples to be symbolized


def _attach(pid: int) -> Feed:
    from ctview.record.attach import attach

    return attach(pid)


class _Refresh(NamedTuple):
    page: Page
    tabs: list[Tab]
    focus: Focus  # the selection that the tabs were made for
    cpu_time: float
    is_last: bool


@dataclass
class Start:
    """What the app opens at start-up: a profile being loaded (`task`) or a live process (`feed`).

    With neither, the app lists the processes that can be attached to.
    """

    task: LoadTask | None = None
    feed: Feed | None = None
    sources: SourceOptions = SourceOptions()  # noqa: RUF009 (it is frozen)
    metric: str | None = None
    view: str | None = None
    attach: Callable[[int], Feed] = _attach
    comparison: Callable[[], Comparison] | None = None  # if set, shown once `task` is done
    focus: Focus = Focus()  # noqa: RUF009 (it is frozen)
    choose_rows: Callable[[Profile], Profile] = lambda profile: profile  # of the task's profile
    only_own: bool = False  # as after the key `o`
    is_folded: bool = False  # as after `f`


class Workspace:
    def __init__(self, start: Start, background: Background) -> None:
        """Opens what `start` describes, and blocks until its profile is loaded.

        Construct this off the UI thread, and then call `begin` on the UI thread.
        """
        self._start, self._background = start, background
        loaded = start.task.future.result() if start.task else None
        self.comparison = start.comparison() if start.comparison else None
        self.report = self._open(loaded) if loaded and not self.comparison else None
        self.live = self._open(start.feed.snapshot(0), start.feed) if start.feed else None
        if self.report and self.report.problem:
            raise CtviewError(self.report.problem)
        self.paused = False
        self.live_chart: Chart | None = None
        if self.comparison:
            self._first = self.comparison.page(start.view)
        else:
            self._first = self._top_page() if self.subject else self._picker()

    @property
    def subject(self) -> OpenProfile | None:
        return self.report or self.live

    @property
    def visible_subject(self) -> OpenProfile | None:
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
        """Shows the recorded command's output, or goes back if the output is already shown."""
        feed = self.live.feed if self.live else None
        if isinstance(self.browser.tab, OutputTab):
            self.browser.back()
        elif isinstance(feed, BuildFeed):
            self.browser.enter(Page("Output", lambda: [OutputTab(feed.output)]))

    def begin(self) -> None:
        self.browser = Browser(self._first, self._start.metric, self._background)
        if self.live:
            self._follow(self.live)
        elif not (self.report or self.comparison):
            self._ask_which_process()

    def pick_process(self) -> None:
        def opened(page: Page) -> None:
            self.browser.enter(page)
            self._ask_which_process()

        if self.comparison:
            self.browser.message = "Cannot attach to a process while profiles are being compared."
        elif self.running_build:
            self.browser.message = "Wait for the recorded command to exit before attaching."
        elif not isinstance(self.browser.tab, PickerTab):
            self.browser.attempt("drill", self._picker, opened)

    def toggle_own_code(self) -> None:
        self._regroup(OpenProfile.toggle_own_code)

    def toggle_inlined(self) -> None:
        subject = self.visible_subject
        if subject and not (subject.whole.stacks.inlined or subject.is_folded):
            self.browser.message = "This profile has no calls that are marked as inlined."
        else:
            self._regroup(OpenProfile.toggle_inlined)

    def _regroup(self, toggle: Callable[[OpenProfile], None]) -> None:
        subject, browser = self.visible_subject, self.browser
        if subject is None or self._background.is_urgent("own"):
            return

        def explain() -> None:
            if subject.only_own and not len(subject.profile.stacks):
                browser.message = (
                    "Library code is hidden. Without call stacks, its cost is not added to yours."
                )

        browser.remake_page("own", lambda: toggle(subject), explain)

    def toggle_pause(self) -> None:
        if self.live:
            self.paused = not self.paused
            if not self.paused:
                self.live.selection.window.show_newest()
                self._follow(self.live, wait=False)

    def ask_to_allow_pauses(self) -> None:
        feed = self.live.feed if self.live else None
        if isinstance(feed, PausingFeed) and feed.could_pause:
            question = "Pause the process to sample? A write() may return early and lose data."
            self.browser.confirm(question, feed.allow_pauses)
        else:
            self.browser.message = "Sampling by pausing would add no information here."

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
                self.browser.message = "The interval must be a number of seconds, at least 0.05."

        self.browser.prompt = Prompt(
            f"Seconds between samples (now {feed.interval:g})", accepted=change
        )

    def ask_where_to_save(self) -> None:
        browser, subject = self.browser, self.visible_subject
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

    def _open(self, profile: Profile, feed: Feed | None = None) -> OpenProfile:
        start = self._start
        subject = OpenProfile(
            profile,
            SourceFinder(start.sources, profile.inputs),
            feed,
            start.focus if feed is None or feed is start.feed else Focus(),
            (lambda whole: whole) if feed else start.choose_rows,
            only_own=start.only_own,
            is_folded=start.is_folded,
        )
        subject.selection.ask = lambda focus: _apply_focus(self.browser, subject, focus)
        return subject

    def _top_page(self) -> Page:
        return Page("", self._top_tabs, opening=self._opening_titles, has_fixed_order=True)

    def _opening_titles(self) -> list[str]:
        """Returns the titles of the tabs that the app may start on, best first.

        These are the tab that --view names and then, for an attached process, the Live tab.
        """
        titles = titles_of(self._start.view) if self._start.view else []
        if self.live and self.live.leads_with_faults and not self.report:
            titles.append(LIVE)
        return titles

    def _top_tabs(self) -> list[Tab]:
        """Returns the top-level tabs.

        If both a loaded profile and a live process are open, the process's tabs share one number
        key.
        """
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
            earlier, self.live = self.live, self._open(feed.snapshot(0), feed)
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
        """Updates the screen at each new sample of the live process, until the process ends.

        If `wait` is False, the first update does not wait for a new sample. `costs` holds the CPU
        seconds of the last two updates, which set the delay before the next one.
        """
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
            last = last and not feed.is_symbolizing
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
                browser.remake_page("focus", live.refocus)
            if timeline := live.whole.overall or next(iter(live.whole.timelines), None):
                self.live_chart = live.chart(timeline)
            if not last:
                self._follow(live, costs=[*costs[-1:], took])

        self._background.run("live", work, show, urgent=False)


def _apply_focus(browser: Browser, subject: OpenProfile, focus: Focus | None) -> None:
    """Limits the profile's tables to the time range, threads and processes in `focus`.

    Charts update at once, and tables once they are rebuilt. The user gets a message instead if
    `focus` is None, or if the profile does not record its costs by time and thread.
    """
    if focus is None:
        browser.message = _NO_SAMPLES_OF_ITS_OWN
    elif focus and not subject.whole.activity:
        browser.message = _NO_TIME_RANGE
    elif focus != subject.selection.focus:
        subject.selection.focus = focus
        browser.remake_page("focus", subject.refocus)


def select_burst(browser: Browser, subject: OpenProfile, chart: Chart, step: int) -> None:
    """Selects the time range of a spike in the chart's page faults or CPU use.

    The first call selects the largest spike. After that, a `step` of 1 selects the next smaller
    spike, and -1 selects the next larger one. The table is then sorted by the spike's metric.
    """
    plot, by_size = _visible_bursts(chart, browser.tab.metric(browser.metric))
    if not by_size:
        browser.message = "The chart shows no burst of faults or CPU use."
        return
    selection, place = subject.selection, 0
    end = selection.focus.end if subject.whole.activity else selection.window.cursor
    for number, burst in enumerate(by_size):
        if end is not None and isclose(burst.end, end):
            place = (number + step) % len(by_size)
    start, end, _ = by_size[place]
    noun = plot.label.removesuffix("/s").replace("M", "m")
    browser.message = (
        f"Burst {place + 1} of {len(by_size)} in {noun}: {clock(start)} to {clock(end)}."
    )
    if subject.whole.activity:
        if plot.metric in browser.tab.metrics:
            browser.metric = plot.metric
        selection.select(start, end)
    else:
        selection.window.cursor = end
        if subject.whole.views:
            browser.message = _NO_TIME_RANGE


def _visible_bursts(chart: Chart, metric: str | None) -> tuple[Plot, list[Burst]]:
    """Returns one of the chart's plots, and that plot's spikes in the visible time range.

    The plot of `metric` is tried first, and then the other plots of page faults and CPU use. The
    first plot with a spike is returned. The list of spikes is empty if no plot has any.
    """
    rates = [plot for plot in PLOTS if plot.unit != "bytes"] if chart.timeline.times else []
    for plot in sorted(rates, key=lambda plot: plot.metric != metric):
        if found := bursts(chart.timeline, plot.series, *chart.bounds()):
            return plot, found
    return PLOTS[0], []
