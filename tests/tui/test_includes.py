"""The include graph on the screen, at 80x24."""

import pytest

from tests.pilot import opened
from tests.traced_build import traced_build


@pytest.fixture
def build(tmp_path):
    return traced_build(tmp_path)


def said(session):
    return " ".join(session.text("pane").split())


async def test_headers_show_and_sort_by_units_and_rebuild(build):
    async with opened(build, view="headers") as session:
        assert session.lines("main")[0].split()[-3:] == ["units", "rebuild", "header"]
        await session.press("s", "s", "S")
        assert "rebuild ▲" in session.text("main") and session.names[-1].endswith("big.h")


async def test_a_header_opens_into_what_why_prints(build):
    async with opened(build, view="headers") as session:
        await session.press("enter")
        assert [name[-7:] for name in session.names] == ["api.h:2", "a.cpp:2", "c.cpp:1"]
        assert "read by 3 units · 6.00 s wall to rebuild" in said(session)
        await session.press("down")
        assert "saves nothing: big.h is also included through a.cpp:1 › api.h:2" in said(session)
        assert 'saves nothing▶2 #include "big.h"' in said(session)
        await session.choose("Chains")
        await session.press("G", "enter")
        assert [name[-7:] for name in session.names] == ["b.cpp:1", "api.h:2"]
        await session.press("escape")
        await session.choose("Rebuilds")
        assert [name[-5:] for name in session.names] == ["a.cpp", "b.cpp", "c.cpp"]


async def test_the_includes_tab_tells_the_saving_from_the_time(build):
    async with opened(build) as session:
        await session.choose("Includes")
        await session.press("/", *"c.cpp", "enter")
        assert "saves an estimated 1.00 s: 1 unit would read 1 fewer header" in said(session)
        assert '1.00 s ████ saves 1.00 s▶1 #include "big.h"' in said(session)
        await session.press("o", "enter")
        assert session.app.browser.page.title.endswith("big.h")


async def test_an_edited_source_gets_a_warning_and_no_gutter(build):
    async with opened(build) as session:
        (build / "src/c.cpp").write_text('\n#include "big.h"\n')
        await session.choose("Includes")
        await session.press("/", *"c.cpp", "enter")
        assert "c.cpp has changed since the build" in said(session)
        assert not session.app.browser.pane.source.savings
