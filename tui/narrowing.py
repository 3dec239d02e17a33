"""Carries out the keys that narrow every table to a time range, a thread or a process."""

from __future__ import annotations

from math import isclose

from ctview.analysis.bursts import Burst, bursts
from ctview.model.activity import Focus
from ctview.model.display import clock
from ctview.tui.browser import Browser
from ctview.tui.open_profile import OpenProfile
from ctview.tui.tabs.base import Page, Tab
from ctview.tui.widgets.chart import PLOTS, Chart, Plot

NO_TIME_RANGE = "This profile has no time range and no threads for its tables to follow."
_NO_SAMPLES_OF_ITS_OWN = "This row sums several threads or processes, and cannot be chosen."


def apply_focus(browser: Browser, subject: OpenProfile, focus: Focus | None) -> None:
    """Shows a focus on the charts at once, and in the tables as soon as they are made."""
    if focus is None:
        browser.message = _NO_SAMPLES_OF_ITS_OWN
    elif focus and not subject.whole.activity:
        browser.message = NO_TIME_RANGE
    elif focus != subject.selection.focus:
        subject.selection.focus = focus
        remake_tables(browser, subject)


def remake_tables(browser: Browser, subject: OpenProfile) -> None:
    """Brings the profile and the page in sight up to date with the selection, off the UI thread."""

    def work() -> tuple[Page, list[Tab]]:
        subject.refocus()
        page = browser.page
        return page, page.make_tabs()

    def done(result: tuple[Page, list[Tab]]) -> None:
        page, tabs = result
        if not tabs and page is browser.page and len(browser.pages) > 1:  # its row has no cost here
            del browser.pages[1:]
            remake_tables(browser, subject)
        else:
            browser.renew(page, tabs)

    browser.background.run("focus", work, done)


def select_burst(browser: Browser, subject: OpenProfile, chart: Chart, step: int) -> None:
    """Selects the largest burst in sight, and after that the next smaller (1) or larger (-1) one.

    The tables then rank by the metric that has the burst.
    """
    plot, found = _bursts_in_sight(chart, browser.tab.metric(browser.metric))
    if not found:
        browser.message = "No burst of faults or CPU use is in sight."
        return
    selection, place = subject.selection, 0
    end = selection.focus.end if subject.whole.activity else selection.window.cursor
    for number, burst in enumerate(found):
        if end is not None and isclose(burst.end, end):
            place = (number + step) % len(found)
    start, end, _ = found[place]
    noun = plot.label.removesuffix("/s").replace("M", "m")
    browser.message = (
        f"Burst {place + 1} of {len(found)} in {noun}: {clock(start)} to {clock(end)}."
    )
    if subject.whole.activity:
        if plot.metric in browser.tab.metrics:
            browser.metric = plot.metric
        selection.select(start, end)
    else:
        selection.window.cursor = end
        if subject.whole.views:
            browser.message = NO_TIME_RANGE


def _bursts_in_sight(chart: Chart, metric: str | None) -> tuple[Plot, list[Burst]]:
    """Returns the bursts of the chosen metric's chart, or else of the first chart that has any."""
    rates = [plot for plot in PLOTS if plot.unit != "bytes"] if chart.timeline.times else []
    for plot in sorted(rates, key=lambda plot: plot.metric != metric):
        if found := bursts(chart.timeline, plot.series, *chart.bounds()):
            return plot, found
    return PLOTS[0], []
