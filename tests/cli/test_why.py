import pytest

from tests.forked import ctview, ctview_json
from tests.support import ROOT, sample
from tests.traced_build import READ, SOURCES, traced_build


@pytest.fixture
def build(tmp_path):
    return traced_build(tmp_path)


def test_includers_chains_and_the_cost_of_an_edit(build):
    found = ctview_json("why", "big.h", build, "--json")
    assert (found["header"], found["units"], found["rebuild"]) == (f"{build}/src/big.h", 3, 6)
    assert [(e["file"][-5:], e["line"], e["units"], e["saving"]) for e in found["includers"]] == [
        ("api.h", 2, 2, 1),
        ("a.cpp", 2, 1, 0),
        ("c.cpp", 1, 1, 1),
    ]
    chains = [[step["spelling"] for step in chain["steps"]] for chain in found["chains"]]
    assert chains == [['"big.h"'], ['"big.h"'], ['"api.h"', '"big.h"']]
    assert (len(found["read_by"]), found["partial"]) == (3, [])
    assert found["estimated"] == ["includers", "chains"]


def test_text_and_markdown_of_the_default_recording(build):
    assert "there is no ./ctview.ctv" in ctview("why", "big.h", cwd=build).stderr
    ctview("report", "obj", "-o", "ctview.ctv", cwd=build)
    text = ctview("why", "<big.h>", "--top", 1, cwd=build).stdout
    assert text.startswith(f"{build}/src/big.h, read by 3 units, 6.00 s wall to rebuild (100%)")
    assert f"nothing  {build}/src/a.cpp:2" in text and "2 more rows" in text
    marked = ctview("why", "big.h", "--markdown", cwd=build).stdout
    assert "| 1 | b.cpp:1 › api.h:2 › big.h |" in marked


def test_an_ambiguous_or_unknown_name_lists_candidates(tmp_path):
    sources = SOURCES | {"c.cpp": '#include "old/big.h"\n', "old/big.h": ""}
    build = traced_build(tmp_path, sources, READ | {"c": "old/big.h"})
    done = ctview("why", "big.h", build)
    assert done.returncode == 2 and f"{build}/src/big.h, {build}/src/old/big.h" in done.stderr
    assert ctview_json("why", "old/big.h", build, "--json")["units"] == 1
    assert ctview_json("why", "big.h", build, "--json", cwd=build / "src")["units"] == 2
    done = ctview("why", "iny.h", build)
    assert done.returncode == 2 and f"similar names: {build}/src/tiny.h" in done.stderr


def test_without_a_graph_it_is_partial():
    done = ctview("why", "string", ROOT / "samples/clang-build")
    assert "read by ≥ 3 units" in done.stdout and "This is partial" in done.stdout
    assert "parse.cpp › regex › bitset › string" in done.stdout
    assert (
        "units" in ctview_json("why", "string", ROOT / "samples/clang-build", "--json")["partial"]
    )
    done = ctview("why", "string", sample("gcc"))
    assert done.returncode == 2 and "ctview record" in done.stderr


def test_source_has_savings_apart_from_time_and_none_once_it_is_edited(build):
    ctview("report", "obj", "-o", "saved.ctv", cwd=build)
    lines = ctview_json("source", "src/a.cpp", "saved.ctv", "--json", cwd=build)["lines"]
    assert [line.get("saving") for line in lines] == [0, 0, None]
    listing = ctview("source", "src/c.cpp", "saved.ctv", cwd=build).stdout.splitlines()
    assert listing[2].split() == ["total", "%", "saves", "line"]
    assert listing[3].split()[:6] == ["1.00", "s", "17%", "1.00", "s", "1"]
    (build / "src/c.cpp").write_text('#include "tiny.h"\n')
    done = ctview("source", "src/c.cpp", "saved.ctv", cwd=build)
    assert "has changed since the build" in done.stderr and "saves" not in done.stdout
