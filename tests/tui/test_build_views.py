import pytest

from ctview.analysis.own_code import own_code
from ctview.analysis.ownership import Ownership
from ctview.analysis.schedule import schedule
from ctview.model.builder import ProfileBuilder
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
    async with opened(build) as app:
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
        assert app.lines("main")[0].split() == ["6.00", "s", "32%", "Table"]
        await app.press("enter")
        assert app.lines("main")[2].startswith("▏std::vector")
        await app.press("escape", "/", *"std::", "enter", "n")
        assert "/std::: 5.00 s 26%" in app.text("header")
        assert app.current == "std::vector"


async def test_the_jobs_view_shows_who_held_the_build_up(build):
    plan = schedule(build)
    assert (plan.length, plan.widest, plan.alone) == (12, 2, {0: 0, 1: 0, 2: 5})
    async with opened(build) as app:
        await app.choose("Jobs")
        assert "one alone for 5.00 s (42%)" in app.text("main")
        bars = {name: line for line in app.lines("main") for name in app.names if name in line}
        assert "▓" in bars["c.cpp"]
        assert bars["a.cpp"].count("█") > bars["a.cpp"].count("▓")


@pytest.mark.parametrize("size", [(40, 10), (10, 3), (160, 50)])
async def test_every_view_at_any_size(build, size):
    async with opened(build, size) as app:
        for number in range(len(app.app.browser.page.tabs)):
            await app.press(str(number + 1), "s", "down", "enter", "enter", *["escape"] * 4)
        assert len(app.app.browser.pages) == 1
