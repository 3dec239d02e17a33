"""The Summary tab, and the way from it to a row and back."""

import pytest

from ctview.analysis.findings.finding import Finding, Saving
from ctview.analysis.summary import summarize
from ctview.load.files import load
from tests.pilot import opened
from tests.support import sample

DEMO = sample("gcc").parent / "logstat.ctv"


@pytest.fixture
def advised(monkeypatch):
    """The demo with five findings. The second is about a line, and the others about no row."""
    profile = load([str(DEMO)])
    entries = profile.entries
    line = next(
        entry
        for entry in profile.views["lines"]
        if entries.file[entry].endswith("checksum.cpp") and entries.line[entry] == 14
    )
    found = [
        Finding(
            f"id-{number}",
            f"Claim {number} " + "word " * 16,
            f"Evidence {number}.",
            f"Advice {number}.",
            1.0,
            entries=(line,) if number == 2 else (),
            action=f"make [b]target-{number}",
            saving=Saving(number),
        )
        for number in range(1, 6)
    ]
    monkeypatch.setattr("ctview.tui.open_profile.findings", lambda profile, finder: found)
    return profile


@pytest.mark.parametrize("size", [(80, 24), (160, 45)])
async def test_the_first_screen_has_claims_savings_actions_and_rows(advised, size):
    async with opened(advised, size) as app:
        screen = app.text("main")
        assert summarize(advised, []).lines[0][:40] in screen
        for number in 1, 2, 3:
            assert f"Claim {number}" in screen
            assert f"→ make [b]target-{number}" in screen
            assert str(Saving(number)) in screen
        assert all(name in screen for name in ("parse.cpp", "opt and generate"))
        assert ("Jobs over time" in screen) == (size == (160, 45))


async def test_the_cursor_scrolls_to_every_finding_and_y_copies_its_action(advised):
    async with opened(advised) as app:
        await app.press(*"jjjj", "y")
        assert "target-5" in app.text("main")
        assert app.app.clipboard == "make [b]target-5"
        await app.press("enter")  # it has no row, so this goes to the finding itself
        assert app.app.browser.tab.title == "Findings"
        assert app.lines("pane")[3:7] == ["", " Evidence 5.", "", " → make [b]target-5"]
        await app.press("k", "y")
        assert app.app.clipboard == "make [b]target-4"


async def test_enter_goes_to_the_row_and_its_line_and_escape_comes_back(advised):
    async with opened(advised) as app:
        await app.choose("Lines")
        await app.press("/", *"nothing", "enter", "1", "j")
        before = app.text()
        await app.press("enter")
        assert app.app.browser.tab.title == "Lines"
        assert app.current.endswith("checksum.cpp:14")
        assert app.app.browser.pane.source.line == 14
        await app.press("escape")
        assert app.text() == before


async def test_every_item_leads_to_its_own_row():
    async with opened(DEMO, (160, 45)) as app:
        await app.press("right")
        for _ in range(4):
            await app.press("j")
            name = app.current
            await app.press("enter")
            assert app.app.browser.tab.title != "Summary"
            assert app.current.removeprefix("phase ") == name
            await app.press("escape", "right")
            if app.app.browser.tab.table.cursor.index == 0:
                break


async def test_a_click_selects_and_the_source_follows():
    async with opened(DEMO, (160, 60)) as app:
        y, line = next(
            (y, line) for y, line in enumerate(app.lines("main")) if " tally.cpp  " in line[90:]
        )
        await app.pilot.click("#main", offset=(line.rindex("tally.cpp"), y))
        await app.settle()
        assert app.current == "tally.cpp"
        assert "╭─ tally.cpp:" in app.text("main")


async def test_it_is_worked_out_only_in_sight(monkeypatch):
    calls = []

    def counted(*arguments):
        calls.append(arguments)
        return summarize(*arguments)

    monkeypatch.setattr("ctview.tui.tabs.summary.summarize", counted)
    async with opened(DEMO, view="files") as app:
        assert not calls
        await app.press("1")
        assert len(calls) == 1


@pytest.mark.parametrize("size", [(10, 3), (40, 10), (72, 16), (120, 22), (250, 80)])
async def test_every_key_at_any_size(advised, size):
    async with opened(advised, size) as app:
        keys = "G enter escape left right s / m tab n v escape escape pagedown o y g 2 1"
        await app.press(*keys.split())
        assert app.app.browser.tab.title == "Summary"
        assert len(app.lines("main")) <= size[1]
