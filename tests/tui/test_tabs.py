"""The order of the tabs, and their groups."""

import re
import sys
from dataclasses import replace

import pytest

from ctview.load.files import load
from ctview.model.builder import ProfileBuilder
from ctview.record.attach import attach
from ctview.tui.tabs.base import EmptyTab, Page, Tab
from tests.pilot import opened
from tests.support import corpus_file, sample
from tests.tui.test_live import busy  # noqa: F401

DEMO = sample("gcc").parent / "logstat.ctv"
BUILD = "1 Summary 2 Files 3 Headers 4 Templates 5 Functions 6 Passes 7 Jobs 8 Flame"
PROGRAM = "1 Summary 2 Live 3 Functions 4 Lines 5 Flame 6 Threads 7 Mappings"


def bar(session):
    return " ".join(session.lines("header")[1].partition("│")[0].split())


def title(session):
    return session.app.browser.tab.title


@pytest.mark.parametrize("size", [(80, 24), (160, 45)])
async def test_no_label_moves_whichever_table_is_in_sight(size):
    async with opened(DEMO, size) as app:
        first, seen = app.lines("header")[1].partition("│")[0], []
        assert bar(app) == BUILD
        for _ in app.app.browser.page.tabs:
            assert app.lines("header")[1].partition("│")[0].rstrip() == first.rstrip()
            seen.append(title(app))
            await app.press("]")
        assert title(app) == "Summary"
        assert {view.capitalize() for view in load([str(DEMO)]).views} < set(seen)


async def test_a_number_again_goes_through_its_group_and_a_click_chooses():
    async with opened(DEMO) as app:
        seen = []
        for key in "4444[":
            await app.press(key)
            seen.append(title(app))
        assert seen == ["Templates", "Instantiations", "Constexpr", "Templates", "Includes"]
        for line, word in (1, "Passes"), (2, "Phases"):
            await app.pilot.click("#header", offset=(app.lines("header")[line].index(word), line))
            await app.settle()
            assert title(app) == word


@pytest.mark.parametrize("view", ["constexpr", "phases", "jobs", "findings", "summary"])
async def test_the_view_option_opens_any_table(view):
    async with opened(DEMO, view=view) as app:
        assert title(app) == view.capitalize()


async def test_a_recording_keeps_the_place_of_a_table_with_no_rows():
    whole = load([str(DEMO)])
    async with opened(replace(whole, views={"files": whole.views["files"]})) as app:
        assert bar(app) == BUILD
        await app.press("3")
        assert "no rows" in app.text("main")
        await app.press("enter", "s", "v", "escape", "y", "m")
        browser = app.app.browser
        app.app.workspace.subject.take(whole)
        browser.renew(browser.page, browser.page.make_tabs())
        await app.settle()
        assert bar(app) == BUILD
        assert app.current.endswith("logstat.h")


@pytest.mark.real_tools
@pytest.mark.skipif(sys.platform != "linux", reason="watching needs Linux")
async def test_a_process_has_the_same_numbers_from_its_first_sample_to_its_file(busy):  # noqa: F811
    feed = attach(busy.pid, 0.1)
    try:
        async with opened(None, feed=feed) as app:
            assert (bar(app), title(app)) == (PROGRAM, "Live")
            while "functions" not in app.app.workspace.live.profile.views:
                await app.pilot.pause(0.1)
            assert (bar(app), title(app)) == (PROGRAM, "Live")
    finally:
        feed.stop()
    async with opened(feed.snapshot()) as app:
        assert (bar(app), title(app)) == (PROGRAM.replace("Live", "Timeline"), "Summary")


async def test_a_single_report_opens_on_its_passes():
    async with opened(corpus_file("gcc-time-report/public/pasted-mingw.txt")) as app:
        assert bar(app).startswith("1 Passes 2 Phases")
        assert app.current == "integration"


async def test_a_narrow_screen_keeps_every_number():
    async with opened(DEMO, (40, 20)) as app:
        assert re.findall(r"\d", bar(app)) == list("12345678")


def test_an_opened_row_keeps_its_numbers_as_tables_come_and_go():
    page = Page("main", lambda: [Tab("Callers"), Tab("Callees")], active=1)
    page.renew([Tab("Lines"), Tab("Callees")])
    assert [tab.title for tab in page.tabs] == ["Callers", "Callees", "Lines"]
    assert isinstance(page.tabs[0], EmptyTab)
    assert page.tab.title == "Callees"


async def test_a_tab_keeps_its_key_when_library_code_is_hidden():
    builder = ProfileBuilder("test")
    unit = builder.add_unit(None, {"cpu": 2})
    for view, name, file in ("headers", "map", "/usr/include/map"), ("functions", "f", "f.c"):
        builder.add(builder.entry(view, name, file=file), unit, own={"cpu": 1})
    async with opened(builder.build()) as app:
        await app.press("o", "2")
        assert "no rows of your own code" in app.text("main")
        await app.press("3")
        assert app.names == ["f"]
