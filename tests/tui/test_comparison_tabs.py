import pytest

from ctview.analysis.compare.side_by_side import ComparedProfiles
from ctview.analysis.compare.verdict import judge
from ctview.analysis.growth.trends import Growth
from ctview.model.builder import ProfileBuilder
from ctview.source.lookup.finder import SourceOptions
from ctview.tui.tabs.diff import diff_comparison
from ctview.tui.tabs.growth import growth_comparison
from tests.builds import fingerprinted
from tests.pilot import opened
from tests.support import gcc_report
from tests.terminal import CTVIEW, Terminal


def build(root, pta):
    builder = ProfileBuilder("gcc-time-report")
    for name, passes in (("a.c", {"tree PTA": pta, "CSE": 1}), ("b.c", {"tree PTA": 2, "CSE": 9})):
        row = builder.entry("files", f"{root}/src/{name}")
        unit = builder.add_unit(name, {"wall": sum(passes.values())}, row=row)
        for title, seconds in passes.items():
            cost = {"wall": seconds}
            builder.add(builder.entry("passes", title), unit, own=cost, total=cost)
    return builder.build()


async def test_a_row_opens_into_the_diff_of_its_parts():
    compared = ComparedProfiles(["before", "after"], [build("/old", 1), build("/new", 4)])
    async with opened(
        compared.profiles[0], comparison=lambda: diff_comparison(compared, SourceOptions(), None)
    ) as session:
        assert "13.00 s → 16.00 s" in session.text("header")
        assert session.names == ["tree PTA", "CSE"]
        await session.press("enter")
        assert session.names == ["/old/src/a.c", "/old/src/b.c"]
        assert session.lines("main")[1].split()[:2] == ["+3.00", "s"]
        assert "In after it is /new/src/a.c" in session.text("pane")
        await session.press("j", "enter")
        assert "+" not in session.text("main")
        await session.press("escape", "escape", "s")
        assert session.names == ["CSE", "tree PTA"]
        await session.press("/", "P", "enter", "a", "w", "o", "y")
        assert session.names == ["tree PTA"]
        assert "+3.00 s change" in session.text("footer")


async def test_growth_leads_to_the_file_that_grows():
    sizes = [2, 4, 8, 16]
    compared = ComparedProfiles(list("abcd"), [build("/p", size**2) for size in sizes])
    comparison = growth_comparison(Growth(compared, sizes))
    async with opened(compared.profiles[0], comparison=lambda: comparison) as session:
        assert session.current == "tree PTA"
        assert "faster than the input" in " ".join(session.text("pane").split())
        await session.press("enter")
        assert session.current == "/p/src/a.c"
        assert "n^2.0" in session.lines("main")[1]


@pytest.mark.real_tools
def test_four_inputs_stand_side_by_side_in_80_columns(tmp_path):
    for level in range(4):
        (tmp_path / f"x-O{level}.txt").write_text(gcc_report({"expand": 1 + level}))
    with Terminal(f"{CTVIEW} diff {tmp_path}/x-O?.txt") as terminal:
        screen = terminal.wait("q quit", "expand")
        assert "+3.00 s 1.00 s 2.00 s 3.00 s 4.00 s" in " ".join(screen.split())
        terminal.press("q")
        terminal.wait("[exit 0]")


async def test_a_changed_function_shows_its_source_as_it_is_now(tmp_path):
    (tmp_path / "a.c").write_text("int first;\nint spin(void) { return 41 + 1; }\n")

    def profile(line, seconds):
        builder, cost = ProfileBuilder("gprof"), {"wall": seconds}
        entry = builder.entry("functions", "spin", file=str(tmp_path / "a.c"), line=line)
        builder.add(entry, builder.add_unit(None, cost), own=cost)
        return builder.build()

    compared = ComparedProfiles(["before", "after"], [profile(1, 1), profile(2, 5)])
    comparison = diff_comparison(compared, SourceOptions(), None)
    async with opened(compared.profiles[0], comparison=lambda: comparison) as session:
        pane = session.text("pane")
        assert "+4.00 s" in pane
        assert "a.c:2" in pane
        assert "return 41 + 1" in pane


def test_a_warning_names_its_input_unless_all_have_it():
    old, new = build("/p", 1), build("/p", 2)
    old.warnings, new.warnings = ["both", "cut short"], ["both", "b.txt:3: torn"]
    found = ComparedProfiles(["a.txt", "b.txt"], [old, new]).warnings
    assert found == ["both", "a.txt: cut short", "b.txt:3: torn"]


async def test_the_verdict_is_the_first_tab():
    pair = ComparedProfiles(["main", "pr"], [fingerprinted(), fingerprinted("/pr", {3: 3})])
    comparison = diff_comparison(pair, SourceOptions(), None, [judge(pair, 1, pair, "cpu")])
    async with opened(pair.profiles[0], comparison=lambda: comparison) as session:
        assert "% slower (" in session.text("header")
        assert session.names[2] == "u3.cpp takes about 2.00 s more."
        assert "9 unchanged, 1 changed" in session.text("pane")
        await session.press("3")
        assert session.names[0] == "main/u3.cpp"
