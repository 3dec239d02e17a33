import subprocess
from collections import Counter

import pytest

from ctview.load.detect import read
from ctview.model.errors import ParseError
from ctview.parsers.input import Input
from tests.forked import ctview_json
from tests.parsers.test_callgrind import PROGRAM, WALK
from tests.support import edges, need_tool, row, rows, sample

RULE = "-" * 80
OLD = f"""{RULE}
Profiled target:  ./dock --fast (PID 12, part 1)
Events shown:     Ir Dr
{RULE}
Ir              Dr
{RULE}
10,000 (100.0%) 900 (100.0%)  PROGRAM TOTALS

{RULE}
Ir             Dr            file:function
{RULE}
5,000 (50.00%) 500 (55.56%)  src/dock.cpp:dock::lift(int) [clone .part.0] [/opt/dock]
2,000 (20.00%)   .           /usr/include/heap.h:dock::lift(int) [clone .part.0]
1,000 (10.00%)   0           src/dock.cpp:walk [/opt/dock]
  700 ( 7.00%)   0           src/dock.cpp:walk'2 [/opt/dock]
  600 ( 6.00%)   0           src/quay.cpp:walk [/opt/dock]
  500 ( 5.00%)   0           ???:??? [???]

{RULE}
-- Auto-annotated source: lib/ + src/dock.cpp
{RULE}
Ir             Dr

-- line 10 ----------------------------------------
    .            .           // 12 34 PROGRAM
    .            .
4,000 (40.00%) 500 (55.56%)  42, next(x);
  300 ( 3.00%)   0           => src/quay.cpp:walk (2x)
   50 ( 0.50%)   0           walk();
  700 ( 7.00%)   0           => src/dock.cpp:walk'2 (5x)
-- line 13 ----------------------------------------

   20 ( 0.20%)   0           <counts for unidentified lines in src/dock.cpp>

{RULE}
Ir             Dr
{RULE}
4,050 (40.50%) 500 (55.56%)  events annotated
"""
NEW = f"""{RULE}
-- Metadata
{RULE}
Invocation:       /usr/bin/cg_annotate cachegrind.out.7
Command:          ./dock
Events shown:     Ir
{RULE}
-- Summary
{RULE}
Ir_____________

10,000 (100.0%)  PROGRAM TOTALS

{RULE}
-- File:function summary
{RULE}
  Ir__________________  file:function

< 7,000 (70.0%, 70.0%)  /src/heap.h:
  6,995 (70.0%)           dock::lift(int)

< 2,000 (20.0%, 90.0%)  /src/dock.cpp:dock::lift(int)

{RULE}
-- Function:file summary
{RULE}
  Ir__________________  function:file

> 9,003 (90.0%, 90.0%)  dock::lift(int):
  6,995 (70.0%)           /src/heap.h
  2,000 (20.0%)           /src/dock.cpp

>   990  (9.9%, 99.9%)  <dock::Ship as Load>::weigh:/src/ship.rs

{RULE}
-- Annotated source file: /src/dock.cpp
{RULE}
Ir___________

  100  (1.0%)  <unknown (line 0)>

    .          int lift(int n) {{
1,900 (19.0%)      return n;

{RULE}
-- Annotation summary
{RULE}
Ir___________

1,900 (19.0%)    annotated: files known & above threshold & readable, line numbers known
"""


def load(text):
    (profile,) = read(Input.of(text.encode()))
    return profile


def costs(profile, view, side="self"):
    return {(r["name"], r["file"]): r[side].get("Ir") for r in rows(profile, view)}


def test_inlined_code_and_recursion_join_their_function():
    profile = load(OLD)
    assert (profile.units[0].name, profile.total) == ("./dock --fast", {"Ir": 10_000, "Dr": 900})
    assert costs(profile, "functions") == {
        ("dock::lift(int) [clone .part.0]", "src/dock.cpp"): 7000,
        ("walk", "src/dock.cpp"): 1700,
        ("walk", "src/quay.cpp"): 600,
        ("(unknown code)", None): 500,
    }
    assert profile.partial_views == {"functions", "lines"}
    assert profile.lower_bound_views == {"functions"}
    assert "leaves out 2.0% of Ir" in profile.warnings[0]


def test_a_call_is_no_source_line():
    lines = {r["name"]: (r["self"]["Ir"], r["total"].get("Ir")) for r in rows(load(OLD), "lines")}
    assert lines == {"dock.cpp:12": (4000, None), "dock.cpp:13": (50, None)}


def test_a_listing_with_lines_taken_out_gives_no_wrong_line():
    profile = load(OLD.replace("    .            .\n", ""))
    assert "lines" not in profile.views and "lines are missing" in profile.warnings[0]
    assert "lines" not in load(OLD.replace("    .            .\n", "...\n")).views


def test_the_new_layout_counts_each_cost_once():
    profile = load(NEW)
    assert costs(profile, "functions") == {
        ("dock::lift(int)", "/src/dock.cpp"): 9003,
        ("<dock::Ship as Load>::weigh", "/src/ship.rs"): 990,
    }
    assert costs(profile, "lines") == {("dock.cpp:2", "/src/dock.cpp"): 1900}
    by_file = load(NEW.partition("-- Function:file")[0])
    assert costs(by_file, "functions") == {("dock::lift(int)", "/src/dock.cpp"): 8995}


@pytest.mark.parametrize(
    "text",
    [
        "100  PROGRAM TOTALS\nIr file:function\n99  a.c:main [a]\n90  a.c:work [a]\n",
        "Ir file:function\n99  ???:(below main) [a]\n90  a.c:work [a]\n",
        "$ callgrind_annotate --inclusive=yes out\n100  PROGRAM TOTALS\nIr file:function\n"
        "90  a.c:work [a]\n",
    ],
)
def test_inclusive_costs_are_not_taken_for_self_costs(text):
    work = row(load(text), "functions", "work")
    assert (work["self"], work["total"]) == ({}, {"Ir": 90})


def test_a_difference_is_refused():
    with pytest.raises(ParseError, match="difference of two profiles"):
        load("Ir\n-1,200  PROGRAM TOTALS\n")


def test_two_reports_are_two_runs(tmp_path):
    post = tmp_path / "post.txt"
    post.write_text(f"{OLD}\nAfter:\n{OLD.replace('10,000', '11,000').replace('5,000', '6,000')}")
    assert ctview_json("diff", post, "--json")["totals"] == [10_000, 11_000]


def test_a_text_beside_a_raw_file_is_not_counted_again(tmp_path):
    (tmp_path / "callgrind.out.7").write_text(WALK)
    (tmp_path / "annotated.txt").write_text(OLD)
    assert ctview_json("report", tmp_path, "--json")["total"] == load(WALK).total


def test_the_sample_points_at_its_source():
    document = ctview_json("report", sample("valgrind-annotate"), "--json")
    assert document["views"]["functions"][0]["name"] == "next"
    assert document["views"]["lines"][0]["name"] == "collatz.c:6"
    assert "No line of this function" not in document["findings"][0]["advice"]


@pytest.fixture
def profiled(tmp_path):
    """Returns a function that gives a run's raw profile, and its annotated one."""
    (tmp_path / "p.c").write_text(PROGRAM + "void other(void);\nvoid more(void) { other(); }\n")
    (tmp_path / "q.c").write_text(
        "void burn(int);\n__attribute__((constructor)) void other(void) { burn(9000); }\n"
    )

    def run(*command):
        words = [need_tool(command[0]), *command[1:]]
        return subprocess.run(words, cwd=tmp_path, check=True, capture_output=True).stdout.decode()

    def both(tool, *options):
        run("gcc", "-g", "p.c", "q.c", "-o", "p")
        run("valgrind", f"--tool={tool}", f"--{tool}-out-file=raw", "./p")
        annotate = "cg_annotate" if tool == "cachegrind" else "callgrind_annotate"
        return load((tmp_path / "raw").read_text()), load(run(annotate, *options, "raw"))

    return both


def by_name(profile, view, side):
    sums = Counter()
    for found in rows(profile, view):
        sums[found["name"]] += found[side].get("Ir", 0)
    return sums


@pytest.mark.real_tools
@pytest.mark.parametrize(
    "command",
    [
        ("callgrind", "--threshold=100"),
        ("callgrind", "--threshold=100", "--tree=both", "--show-percs=no"),
        ("cachegrind", "--threshold=0"),
    ],
    ids=" ".join,
)
def test_self_costs_equal_those_of_the_raw_file(profiled, command):
    raw, text = profiled(*command)
    assert text.total == raw.total
    assert by_name(text, "functions", "self") == by_name(raw, "functions", "self")
    for name in ("p.c:3", "p.c:7", "q.c:2"):
        assert row(text, "lines", name)["self"] == row(raw, "lines", name)["self"]
    if "--tree=both" in command:
        for pair in (("main", "even"), ("even", "burn"), ("other", "burn"), ("fib", "fib")):
            assert edges(text)[pair] == edges(raw)[pair]


@pytest.mark.real_tools
def test_inclusive_costs_equal_those_of_the_raw_file(profiled):
    raw, text = profiled("callgrind", "--inclusive=yes", "--threshold=100")
    for name in ("main", "even", "odd", "fib", "burn", "other"):
        assert row(text, "functions", name)["total"] == row(raw, "functions", name)["total"], name


def annotated(*listings, end="Ir\n900 events annotated\n"):
    text = "Events shown: Ir\nIr\n1,000 PROGRAM TOTALS\nIr file:function\n1,000 a.c:f\n"
    for file, *cells in listings:
        text += f"-- Auto-annotated source: {file}\nIr\n"
        text += "".join(cell if "\n" in cell else f"{cell}  work();\n" for cell in cells)
    return text + end


@pytest.mark.parametrize(
    ("after", "changed", "unknown"),
    [
        (annotated(("a.c", "500", ".")), {"a.c:2"}, "b.c"),
        (annotated(("a.c", "500", "[snip]\n"), ("b.c", "10")), {"b.c:1"}, "a.c"),
        (annotated(("b.c", "10"), ("a.c", "500"), end=""), {"b.c:1"}, "a.c"),
    ],
)
def test_diff_leaves_out_lines_that_a_report_does_not_show(tmp_path, after, changed, unknown):
    paths = tmp_path / "old.txt", tmp_path / "new.txt"
    paths[0].write_text(annotated(("a.c", "500", "900"), ("b.c", "800")))
    paths[1].write_text(after)
    for order in (paths, paths[::-1]):
        document = ctview_json("diff", *order, "--json")
        assert {line["name"] for line in document["views"]["lines"] if line["change"]} == changed
        assert any(warning.endswith(f"costs for: {unknown}") for warning in document["warnings"])


@pytest.mark.real_tools
def test_each_listing_of_the_tool_is_known_to_be_whole(profiled):
    for tool in ("callgrind", "cachegrind"):
        _, profile = profiled(tool, "--auto=yes")
        files = {profile.entries.file[line] for line in profile.views["lines"]}
        assert set(profile.units[0].facts["annotated"].split("\n")) == files
