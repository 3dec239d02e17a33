from threading import Event

import pytest

from ctview.analysis.build.schedule import schedule
from ctview.analysis.detect_library_code import Ownership
from ctview.analysis.hide_library_code import own_code
from ctview.model.builder import ProfileBuilder
from tests.builds import troubled_build
from tests.pilot import opened
from tests.support import rows

VECTOR = "/usr/include/c++/12/vector"


@pytest.fixture
def build(tmp_path):
    """a.cpp and b.cpp reach <vector> through mine.h; c.cpp includes it itself."""
    mine = str(tmp_path / "mine.h")
    (tmp_path / "mine.h").write_text('#pragma once\n#include "my_vector"\n#include <vector>\n')
    builder = ProfileBuilder("test")

    def header(path):
        return builder.entry("headers", path, file=path)

    def template(name):
        return [
            builder.entry("templates", name.split("<")[0]),
            builder.entry("instantiations", name),
        ]

    through_mine = [
        ([header(mine)], 1),
        ([header(mine), header(VECTOR)], 3),
        (template("Table<int>"), 1),
        (template("Table<int>") + template("std::vector<int>"), 2),
    ]
    direct = [([header(VECTOR)], 4), (template("std::vector<char>"), 1)]
    for name, stacks, start in (("a", through_mine, 0), ("b", through_mine, 0), ("c", direct, 7)):
        source = tmp_path / f"{name}.cpp"
        source.write_text('// first\n#include "mine.h"\n' if name < "c" else "#include <vector>\n")
        file, total = (
            builder.entry("files", source.name, file=str(source)),
            sum(t for _, t in stacks),
        )
        unit = builder.add_unit(source.name, {"wall": total}, row=file)
        builder.unit(unit).start, builder.unit(unit).end = 100 + start, 100 + start + total
        for stack, seconds in stacks:
            builder.add_stack([file, *stack], unit, {"wall": seconds})
    return builder.build()


async def test_header_to_chains_to_the_include_line(build):
    async with opened(build, view="headers") as app:
        assert app.current == VECTOR
        await app.press("enter")
        assert app.names == ["2 files › mine.h", "c.cpp"]
        assert "6.00 s" in app.lines("main")[1]
        assert "6.00 s ████▶3  #include <vector>" in app.text("pane")
        await app.press("enter")
        assert '▶2  #include "mine.h"' in app.text("pane")


async def test_template_to_instantiation_to_trigger_to_files(build):
    async with opened(build) as app:
        await app.choose("Templates")
        await app.press("enter")
        assert app.names == ["std::vector<int>", "std::vector<char>"]
        await app.press("enter")
        assert app.names == ["2 files › Table<int>"]
        await app.choose("Triggered by")
        assert app.names == ["Table<int>"]
        await app.choose("Files")
        assert app.names == ["a.cpp", "b.cpp"]


def test_hidden_cost_goes_to_the_nearest_own_code(build, tmp_path):
    own = own_code(build)
    costs = {view: {r["name"]: r["self"]["wall"] for r in rows(own, view)} for view in own.views}
    assert costs["headers"] == {str(tmp_path / "mine.h"): 8, "[library] c.cpp": 4}
    assert costs["templates"] == {"Table": 6, "[library] c.cpp": 1}
    assert costs["files"] == {"a.cpp": 7, "b.cpp": 7, "c.cpp": 5}


@pytest.mark.parametrize(
    ("name", "foreign"),
    [
        ("void std::sort<mine::T*>(mine::T*, mine::T*)", True),
        ("std::vector<int, std::allocator<int> > mine::make<int>()", False),
        ("Eigen::Matrix<float, 3>", True),
        ("geo::area(std::vector<int> const&)", False),
        ("__gnu_cxx::__ops::__iter_less_iter()", True),
        ("(anonymous namespace)::helper(int)", False),
        ("__grid_MOD_relax", False),
    ],
)
def test_a_row_with_no_file_is_judged_by_its_namespace(name, foreign):
    builder = ProfileBuilder("test")
    for path in ("/usr/include/eigen3/Eigen/Core", "/home/u/geo/area.h"):
        builder.entry("headers", path, file=path)
    entry = builder.entry("functions", name)
    assert Ownership(builder.build()).is_foreign(entry) == foreign


async def test_one_key_hides_library_code_even_from_inside_it(build):
    async with opened(build) as app:
        await app.press("enter", "o")
        assert "own code" in app.text("header")
        assert VECTOR not in app.names
        await app.press("o")
        assert VECTOR in app.names


async def test_the_flame_graph_moves_zooms_and_searches(build):
    async with opened(build) as app:
        await app.choose("Flame")
        assert app.lines("main")[0].split() == ["19.00", "s", "100%", "all"]
        await app.press("down", "right")
        assert app.lines("main")[0].split() == ["6.00", "s", "32%", "Table", "templates"]
        await app.press("enter")
        assert app.lines("main")[3].startswith("▏^ std::vector")
        await app.press("escape", "/", *"std::", "enter", "n")
        assert "/std::: 5.00 s 26%" in app.text("header")
        assert app.current == "std::vector"


async def test_the_jobs_view_shows_who_held_the_build_up(build):
    plan = schedule(build)
    assert (plan.length, plan.widest, plan.alone) == (12, 2, {0: 0, 1: 0, 2: 5})
    async with opened(build) as app:
        await app.choose("Jobs")
        assert "only 1 job for 5.00 s (42%)" in app.text("main")
        bars = {name: line for line in app.lines("main") for name in app.names if name in line}
        assert "▓" in bars["c.cpp"]
        assert bars["a.cpp"].count("█") > bars["a.cpp"].count("▓")


@pytest.mark.parametrize("size", [(80, 24), (160, 48)])
async def test_the_story_of_a_build_is_on_the_screen(size):
    async with opened(troubled_build(), size, view="files") as app:
        assert "8.50 s elapsed · failed with status 2" in app.lines("header")[0]
        (line,) = (line for line in app.lines("main") if "≥" in line)
        assert "≥ 12 MiB" in line
        assert line.endswith("b.c [failed]")
        await app.choose("Jobs")
        for words in (
            "Killed: c.c",
            "(estimated from files)",
            "any number",
            "Memory peak, 120 MiB",
        ):
            assert words in app.text("main")
        assert "* c.c [killed]" in app.text("main")
        assert "   a.c" in app.text("main")


@pytest.mark.parametrize("size", [(40, 10), (10, 3), (160, 50)])
async def test_every_view_at_any_size(build, size):
    async with opened(build, size) as app:
        for number in range(len(app.app.browser.page.tabs)):
            await app.press(str(number + 1), "s", "down", "enter", "enter", *["escape"] * 4)
        assert len(app.app.browser.pages) == 1


async def test_showing_library_code_again_from_inside_a_box_that_stood_for_it(build):
    async with opened(build) as app:
        await app.press("o")
        await app.choose("Flame")
        await app.press("/", *"library]", "enter", "n", "enter")
        assert app.current == "[library] c.cpp"
        await app.press("o")
        assert len(app.app.browser.pages) == 1
        assert "std::vector" in app.names


async def test_going_back_passes_over_a_page_whose_row_is_now_hidden(build):
    async with opened(build) as app:
        await app.press("enter")
        await app.choose("Files")
        await app.press("enter", "o", "escape")
        assert len(app.app.browser.pages) == 1
        assert VECTOR not in app.names


async def test_the_option_own_is_the_key_and_can_be_undone(build):
    async with opened(build, (120, 40), only_own=True, view="headers") as app:
        assert VECTOR not in app.names and app.app.workspace.subject.only_own
        await app.press("down", "enter")
        assert app.names == ["c.cpp"] and "#include <vector>" in app.text()
        assert "names the next header" not in app.text()
        await app.press("escape", "o")
        assert VECTOR in app.names


async def test_going_back_while_library_code_is_being_hidden(build):
    async with opened(build) as app:
        await app.choose("Files")
        await app.press("enter", "down")
        browser, reached, go_on = app.app.browser, Event(), Event()
        make_tabs = browser.page.make_tabs

        def slow():
            reached.set()
            go_on.wait(30)
            return make_tabs()

        browser.page.make_tabs = slow
        app.app.workspace.toggle_own_code()
        reached.wait(30)
        browser.back()
        go_on.set()
        await app.settle()
        await app.choose("Headers")
        assert VECTOR not in app.names


def growing(extra_functions):
    builder = ProfileBuilder("test")
    unit = builder.add_unit(None, {"cpu": 9 + extra_functions})
    start, main = builder.entry("functions", "__start"), builder.entry("functions", "main")
    builder.add_stack([start], unit, {"cpu": 7})
    builder.add_stack([start, main], unit, {"cpu": 2})
    for number in range(extra_functions):
        builder.add_stack([start, main, builder.entry("functions", f"f{number}")], unit, {"cpu": 1})
    return builder.build()


@pytest.mark.parametrize(
    ("keys", "names"),
    [("g", ["[library]"]), (("g", "enter"), ["main"]), (("2", "down", "enter"), ["[library]"])],
)
async def test_a_library_row_stays_itself_as_the_profile_grows(keys, names):
    async with opened(growing(0)) as app:
        await app.press("o", *keys)
        browser = app.app.browser
        app.app.workspace.subject.take(growing(3))
        browser.renew(browser.page, browser.page.make_tabs())
        await app.settle()
        assert [app.current] == names


async def test_a_new_sample_during_a_change_of_table_leaves_the_cursor(build):
    async with opened(build) as app:
        await app.choose("Files")
        await app.press("down", "1")
        browser = app.app.browser
        browser.renew(browser.page, browser.page.make_tabs())
        browser.choose_tab(browser.page.place_of("Files"))
        browser.renew(browser.page, browser.page.make_tabs())
        await app.settle()
        assert app.current == "b.cpp"


async def test_chains_that_are_left_out_are_counted(build, monkeypatch):
    monkeypatch.setattr("ctview.analysis.build.include_chains._MOST", 1)
    async with opened(build, view="headers") as app:
        await app.press("enter")
        assert "costliest 1 of 2" in app.lines("main")[0]


async def test_a_long_chain_shows_both_its_ends():
    builder = ProfileBuilder("test")
    file = builder.entry("files", "a.cpp")
    unit = builder.add_unit("a.cpp", {"wall": 1}, row=file)
    nested = [builder.entry("instantiations", f"Fib<{n}>") for n in range(100, 0, -1)]
    builder.add_stack([file, *nested], unit, {"wall": 1})
    async with opened(builder.build(), (80, 120), view="instantiations") as app:
        await app.press("/", *"Fib<1>", "enter", "enter")
        assert all(part in app.text("pane") for part in ("Fib<100>", "41 more steps", "› Fib<1>"))
