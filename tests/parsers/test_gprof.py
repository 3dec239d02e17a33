import re
import subprocess

import pytest

from ctview.parsers import Input, ParseError
from ctview.parsers.gprof import parse
from ctview.parsers.gprof.reader import read_reports
from ctview.source.demangle import demangle
from tests.support import ROOT, corpus_cases, corpus_file, edges, need_tool, row, rows

FIXTURES = ROOT / "tests/parsers/fixtures/gprof"
WALK = (FIXTURES / "walk.txt").read_text()
LINES = (FIXTURES / "walk-lines.txt").read_text()
FLAT, GRAPH = WALK.split("\f")[:2]
HEADERLESS = FLAT.split("name    \n")[1]


def load(text):
    return parse(Input.of(text.encode()))


def note(profile, name):
    return profile.entries.notes[row(profile, "functions", name)["id"]]


def named(profile, name):
    return [entry for entry in rows(profile, "functions") if entry["name"] == name]


@pytest.mark.parametrize(("name", "expected"), corpus_cases("gprof"))
def test_corpus(name, expected):
    source = Input.of(corpus_file(name).read_bytes())
    (report,) = read_reports(source, lambda *warning: pytest.fail(str(warning)))
    assert len(report.flat) == expected["flat_rows"]
    assert report.flat_heading.per_call_unit == expected["per_call_unit"]
    assert len(report.graph) == expected["graph_entries"]
    assert sum(entry.symbol.whole_cycle for entry in report.graph) == expected["cycles"]
    assert sum(entry.spontaneous for entry in report.graph) == expected["spontaneous"]

    profile = parse(source)
    assert (profile.formats, profile.units[0].name) == (["gprof"], None)
    assert len(profile.warnings) == ("headerless" in name or "no-time" in name)
    metric, scale = ("cycles", 1000) if "xtensa" in name else ("cpu", 1)
    functions = rows(profile, "functions")
    own = sum(entry["self"].get(metric, 0) for entry in functions)
    assert own == pytest.approx(profile.total[metric], abs=0.05 * scale)
    if first := expected["first_row"]:
        assert profile.total == {metric: pytest.approx(expected["last_cumulative"] * scale)}
        function, file, line = re.fullmatch(
            r"(.*?)(?: \((\S+):(\d+)(?: @ \w+)?\))?", first["name"]
        ).groups()
        top = rows(profile, "lines" if "@" in first["name"] else "functions")[0]
        assert functions[0]["name"] == demangle(function)
        assert (top["file"], top["line"]) == (file, line and int(line))
        assert top["self"] == {metric: pytest.approx(first["self"] * scale)}
        assert top["count"] == first["calls"]
    if labelled := expected.get("model_labelled"):
        calls, main, cycle = edges(profile), labelled["main"], labelled["cycle 1"]
        assert row(profile, "functions", "fib")["count"] == labelled["fib"]["calls"]
        assert calls["fib", "fib"]["count"] == labelled["fib"]["recursive_calls"]
        assert row(profile, "functions", "main")["self"] == {"cpu": main["self"]}
        assert row(profile, "functions", "main")["total"] == {"cpu": main["children"]}
        callers = {a: edge["count"] for (a, b), edge in calls.items() if b == "burn"}
        assert callers == labelled["burn_callers"]
        assert f"({', '.join(cycle['members'])})" in note(profile, "is_odd")
        assert f"{cycle['self'] + cycle['children']:.2f} s" in note(profile, "is_odd")


@pytest.mark.parametrize("text", [WALK, GRAPH, (FIXTURES / "walk-bsd.txt").read_text()])
def test_every_layout_gives_the_same_functions(text):
    profile = load(text)
    found = [
        (entry["name"], entry["self"]["cpu"], entry["total"]["cpu"], entry["count"])
        for entry in rows(profile, "functions")
    ]
    assert sorted(found) == [
        ("descend", 0.06, 0.06, 500),
        ("main", 0, 0.25, None),
        ("other", 0, 0.06, 500),
        ("ping", 0, 0.07, 2000),
        ("pong", 0.06, 0.06, 1500),
        ("step", 0.06, 0.06, 1000),
        ("step", 0.07, 0.07, 2000),
    ]
    assert (profile.total, profile.warnings, len(profile.edges)) == ({"cpu": 0.25}, [], 8)


def test_cycles_and_recursion():
    profile = load(WALK)
    calls = edges(profile)
    assert calls["main", "ping"] == {"total": {"cpu": 0.13}, "count": 500}
    assert calls["ping", "pong"] == {"total": {}, "count": 1500}
    assert calls["descend", "descend"] == {"total": {}, "count": 4500}
    assert "4,500" in note(profile, "descend")
    assert "cycle 1 (pong, ping)" in note(profile, "ping")
    assert "0.13 s" in note(profile, "ping")


def test_functions_of_one_name_keep_their_own_callers():
    profile = load(WALK)
    links, names = profile.edges, profile.entries.name
    caller_of = {b: names[a] for a, b in zip(links.left, links.right, strict=True)}
    callers = {entry["count"]: caller_of[entry["id"]] for entry in named(profile, "step")}
    assert callers == {2000: "ping", 1000: "other"}


@pytest.mark.parametrize("text", [LINES, re.sub(r" @ \w+", "", LINES)], ids=["new", "no-address"])
def test_line_mode(text):
    profile = load(text)
    steps = [(s["file"], s["line"], s["self"], s["total"]) for s in named(profile, "step")]
    assert steps == [("walk.c", 6, {"cpu": 0.07}, {}), ("other.c", 3, {"cpu": 0.06}, {})]
    hot = row(profile, "lines", "walk.c:7")
    assert (hot["file"], hot["line"], hot["self"]) == ("walk.c", 7, {"cpu": 0.06})
    calls = edges(profile)
    assert calls["step", "walk.c:8"]["total"] == {"cpu": 0.01}
    assert calls["other", "step"] == {"total": {}, "count": 1000}
    assert calls["descend", "descend"]["count"] == 4500
    assert row(profile, "functions", "descend")["count"] == 500
    assert not profile.warnings


def test_inlined_lines_stay_with_their_function_and_rows_of_a_line_add_up():
    profile = load(
        "50.00 0.05 0.05 f(int) (C:/Program Files (x86)/v.h:2 @ 1020)\n"
        "30.00 0.08 0.03 f(int) (C:/Program Files (x86)/v.h:2 @ 1040)\n"
        "20.00 0.10 0.02 memcpy\n"
        "0.00 0.10 0.00 7 0.00 0.00 f(int) (a.cc:30 @ 1000)\n"
    )
    function = row(profile, "functions", "f(int)")
    assert (function["file"], function["line"], function["self"]) == ("a.cc", 30, {"cpu": 0.08})
    assert row(profile, "lines", "C:/Program Files (x86)/v.h:2")["self"] == {"cpu": 0.08}
    assert row(profile, "functions", "memcpy")["self"] == {"cpu": 0.02}


@pytest.mark.parametrize("text", [FLAT, HEADERLESS])
def test_totals_without_a_graph_come_from_the_time_per_call(text):
    assert row(load(text), "functions", "other")["total"] == {"cpu": 0.06}


@pytest.mark.parametrize(
    "text",
    [
        "100.00 1.00 1.00 g\n0.00 1.00 0.00 5 0.00 2.00 f\n",
        "99.00 1.00 1.00 1 1.00 1.00 g\n1.00 1.01 0.01 9000 0.00 0.00 f\n",
    ],
    ids=["unit-unknown", "lost-in-rounding"],
)
def test_a_total_that_the_flat_table_does_not_settle_is_absent(text):
    assert row(load(text), "functions", "f")["total"] == {}


def test_the_top_of_a_table_keeps_the_base_of_its_percentages():
    profile = load("40.00 8.00 8.00 f\n10.00 10.00 2.00 g\n")
    assert 19.9 < profile.total["cpu"] <= 20
    assert "cut short" in profile.warnings[-1]


def test_cycle_counts_take_the_multiplier_of_their_table():
    profile = load(
        "% cycles cycles calls /call /call name\n(M) (M) (K) (K)\n"
        "100.00 2.50 2.50 10 250.00 250.00 f\n"
        "index % self children called name\n(K) (K)\n"
        "[1] 100.0 2500.00 0.00 10 f [1]\n-------\n"
    )
    assert (profile.total, profile.warnings) == ({"cycles": 2.5e6}, [])
    assert row(profile, "functions", "f")["total"] == {"cycles": 2.5e6}


def test_indices_of_five_digits_and_hidden_entries():
    profile = load(
        "index % time self children called name\n0.10 0.00 3/3 main (4)\n"
        "[10000 100.0 0.10 0.00 3 _Z1fi [10000]\n0.00 0.00 2/2 g (5)\n-------\n"
    )
    assert (set(edges(profile)), profile.warnings) == ({("main", "f(int)"), ("f(int)", "g")}, [])


@pytest.mark.parametrize("first", [WALK, FLAT, HEADERLESS])
@pytest.mark.parametrize("second", [WALK, FLAT, HEADERLESS])
def test_the_reports_of_a_post_are_not_added_up(first, second):
    source = Input.of(f"Before:\n{first}\n2 things changed [1]\n{second}\nWhy?\n".encode())
    profile = parse(source)
    assert (profile.total, source.runs) == ({"cpu": 0.25}, 2)
    assert [entry["count"] for entry in named(profile, "step")] == [2000, 1000]
    assert not named(profile, "things changed")


def test_a_quoted_row_is_not_another_run():
    profile = load(f"{WALK}\nThis one surprises me:\n{HEADERLESS.splitlines()[0]}\n")
    assert profile.total == {"cpu": 0.25}
    assert "quote an earlier report" in profile.warnings[0]


def test_calls_are_not_guessed_where_the_dashes_are_lost():
    profile = load(re.sub(r"-{9,}\n", "", WALK))
    assert set(edges(profile)) <= set(edges(load(WALK)))
    assert "line of dashes" in profile.warnings[0]


def test_tables_of_different_runs_are_pointed_out():
    assert "disagree" in load(FLAT + GRAPH.replace("0.06", "0.02")).warnings[0]


def test_three_numbers_in_prose_are_no_report():
    assert load("load was\n0.52 0.58 0.49 all day\n").is_empty


def test_a_heading_alone_is_an_error():
    with pytest.raises(ParseError, match=r"input:5: .*-pg"):
        load(FLAT.removesuffix(HEADERLESS))


@pytest.mark.real_tools
@pytest.mark.parametrize("flags", [[], ["-b", "-l"], ["-T"], ["--inline-file-names"], ["-q"]])
def test_a_real_run(tmp_path, flags):
    sources = [FIXTURES / "walk.c", FIXTURES / "other.c"]
    subprocess.run([need_tool("gcc"), "-g", "-pg", *sources], cwd=tmp_path, check=True)
    subprocess.run(["./a.out"], cwd=tmp_path, check=True)
    profile = parse(Input.of(subprocess.check_output([need_tool("gprof"), *flags], cwd=tmp_path)))
    assert sorted(entry["count"] for entry in named(profile, "step")) == [1000, 2000]
    descend, calls = row(profile, "functions", "descend"), edges(profile)
    assert (descend["count"], calls["descend", "descend"]["count"]) == (500, 4500)
    assert descend["line"] == (18 if {"-l", "--inline-file-names"} & set(flags) else None)
    assert calls["pong", "ping"]["count"] == 1500
    own = sum(entry["self"].get("cpu", 0) for entry in rows(profile, "functions"))
    assert own == pytest.approx(profile.total["cpu"], abs=0.05)
    assert own > 0


def test_a_name_cut_in_the_flat_table_does_not_repeat_the_graphs_time():
    text = (FIXTURES / "walk-bsd.txt").read_text()
    profile = load(text[: text.index("step", text.index("cumulative")) + 2])
    assert len(rows(profile, "functions")) == 7
    assert "lost the end of its name" in profile.warnings[0]


VTUNE = """\
Index  % CPU Time:Total  CPU Time:Self  CPU Time:Children  Name           Index
-----  ----------------  -------------  -----------------  -------------  -----
                                                             <spontaneous>
[0]    100.0             0.02           9.980              main           [0]
                         7.500          0.0                  fire(int, int)  [1]
                         2.43           0.05                 mix_glaze    [2]

                         7.500          0.0                  main         [0]
[1]    75.0              7.500          0.0                fire(int, int)  [1]

                         2.43           0.05                 main         [0]
[2]    24.8              2.43           0.05               mix_glaze      [2]
                         0.05           0.0                  cool_down    [3]

                         0.05           0.0                  mix_glaze    [2]
[3]    0.50              0.05           0.0                cool_down      [3]
"""


@pytest.mark.parametrize(
    "text",
    [
        VTUNE,
        VTUNE.replace("\n\n", "\n"),
        VTUNE.replace(".", ","),
        re.sub("  +", ";", VTUNE),
        VTUNE.split("\n", 2)[2],
    ],
)
def test_the_call_graph_of_vtune(text):
    profile = load(text)
    costs = {f["name"]: (f["self"]["cpu"], f["total"]["cpu"]) for f in rows(profile, "functions")}
    assert costs == {
        "main": (0.02, 10),
        "fire(int, int)": (7.5, 7.5),
        "mix_glaze": (2.43, 2.48),
        "cool_down": (0.05, 0.05),
    }
    calls = {("main", "fire(int, int)"), ("main", "mix_glaze"), ("mix_glaze", "cool_down")}
    assert (profile.total, set(edges(profile))) == ({"cpu": 10}, calls)
    assert bool(profile.warnings) == ("Index" not in text)


def test_a_vtune_graph_that_is_cut_short():
    profile = load(VTUNE[: VTUNE.index("[2]    24.8")])
    assert profile.total == {"cpu": 10}
    assert "lists 7.52 of 10.00 s" in profile.warnings[0]
