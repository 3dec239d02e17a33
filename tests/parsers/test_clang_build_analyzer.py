import shutil

from pytest import approx

from ctview.analysis.findings import findings
from ctview.load.detect import read
from ctview.parsers.input import Input
from tests.forked import ctview, ctview_json
from tests.support import ROOT, row, rows, sample

SUMMARY = """Analyzing build trace from 'capture.bin'...
**** Time summary:
Compilation (80 times):
  Parsing (frontend):           80.0 s
  Codegen & opts (backend):     20.0 s

"""
LISTS = """**** Files that took longest to parse (compiler frontend):
  9000 ms: build//CMakeFiles/dock.dir/src/crane.cpp.o
  4000 ms: build//CMakeFiles/dock.dir/src/quay.cpp.o
  1000 ms: build//CMakeFiles/dock.dir/src/crane.cpp.o

**** Files that took longest to codegen (compiler backend):
  7000 ms: build//CMakeFiles/dock.dir/src/tide.cpp.o
  2000 ms: build//CMakeFiles/dock.dir/src/crane.cpp.o

**** Templates that took longest to instantiate:
  3000 ms: dock::Table<dock::Ship, std::allocator<do... (30 times, avg 100 ms)
  2000 ms: dock::Table<dock::Ship, std::allocator<do... (10 times, avg 200 ms)

**** Template sets that took longest to instantiate:
  6000 ms: dock::Table<$>::insert<$> (60 times, avg 100 ms)

**** Functions that took longest to compile:
  1500 ms: dock::lift(int, void (*)(dock::Sh... (C:/Work (old)/crane.cpp)
   500 ms: main (main.cpp)

**** Function sets that took longest to compile / optimize:
   700 ms: dock::Table<$>::grow() (7 times, avg 100 ms)

"""
HEADERS = """**** Expensive headers:
30000 ms: /src/dock/all.h (included 40 times, avg 750 ms), included via:
  38x: <direct include>
  2x: quay.h ship.h
  ...

12000 ms: /src/dock/ship.h (included 40 times, avg 300 ms), included via:
  40x: all.h
"""
OLD_HEADERS = """*** Expensive headers:
794 ms: src/all.h (included 1 times, avg 794 ms), included via:
  crane.json quay.h  (794 ms)
"""
WHOLE = SUMMARY + LISTS + HEADERS


def load(text):
    (profile,) = read(Input.of(text.encode()))
    return profile


def test_only_the_summary_gives_totals():
    profile = load(WHOLE)
    assert (profile.total, profile.warnings) == ({"wall": 100, "frontend": 80, "backend": 20}, [])
    assert profile.partial_views == set(profile.views) - {"phases"}
    assert load(LISTS).total == {}


def test_the_lists():
    profile = load(WHOLE)
    crane = row(profile, "files", "build/CMakeFiles/dock.dir/src/crane.cpp.o")
    assert crane["total"] == {"wall": 12, "frontend": 10, "backend": 2}
    assert crane["file"] == "src/crane.cpp"
    instances = [(r["self"], r["total"], r["count"]) for r in rows(profile, "instantiations")]
    assert instances == [({}, {"wall": 3}, 30), ({}, {"wall": 2}, 10)]
    assert row(profile, "templates", "dock::Table::insert")["total"] == {"wall": 6}
    assert row(profile, "function_sets", "dock::Table::grow()")["count"] == 7
    lift = row(profile, "functions", "dock::lift(int, void (*)(dock::Sh...")
    assert profile.entries.notes[lift["id"]] == "Compiled in C:/Work (old)/crane.cpp."
    header = row(profile, "headers", "/src/dock/all.h")
    assert (header["self"], header["total"], header["count"]) == ({}, {"wall": 30}, 40)
    assert "2x: quay.h ship.h" in profile.entries.notes[header["id"]]


def test_old_versions_list_each_chain_with_its_time():
    profile = load(OLD_HEADERS)
    header = row(profile, "headers", "src/all.h")
    assert header["total"] == {"wall": 0.794}
    assert profile.entries.notes[header["id"]] == "Included via: crane.json quay.h (794 ms)."


def test_rows_that_lost_their_heading_join_no_other_list():
    text = "\n".join(line for line in WHOLE.splitlines() if "**** Templ" not in line)
    profile = load(text.replace("**** Expensive headers:", ""))
    assert (len(rows(profile, "files")), len(rows(profile, "function_sets"))) == (3, 1)
    assert len(rows(profile, "headers")) == 2


def test_the_report_marks_what_is_partial():
    document = ctview_json("report", "-", "--json", stdin=WHOLE.encode())
    assert "phases" not in document["partial_views"] and "files" in document["partial_views"]
    assert all("wall" in file["partial"] for file in document["views"]["files"])
    text = ctview("report", "-", "--view", "templates", stdin=WHOLE.encode()).stdout
    assert "template (partial list)" in text


def test_the_finding_is_about_the_build():
    (finding,) = findings(load(WHOLE))
    assert finding.title == "Front end takes 80% of the build."
    assert "/src/dock/all.h (30%)" in finding.evidence


def test_a_row_that_left_a_list_is_not_gone(tmp_path):
    post = tmp_path / "post.md"
    after = WHOLE.replace("80.0 s", "60.0 s").replace("/src/dock/all.h", "/src/dock/quay.h")
    post.write_text(f"Before:\n{WHOLE}\nAfter:\n{after}")
    document = ctview_json("diff", post, "--json")
    assert document["totals"] == [100, 80]
    changes = {header["name"]: header["status"] for header in document["views"]["headers"]}
    assert (changes["/src/dock/all.h"], changes["/src/dock/quay.h"]) == ("shrank", "grew")
    assert "it holds 2 runs" in load(post.read_text()).warnings[0]


def test_a_summary_is_not_taken_for_one_compilation():
    inputs = sample("clang-build-analyzer"), ROOT / "samples/clang-build"
    assert ctview_json("diff", *inputs, "--json")["findings"] == []


def test_a_summary_beside_its_traces_is_not_counted_again(tmp_path):
    build = shutil.copytree(ROOT / "samples/clang-build", tmp_path / "build")
    alone = ctview_json("report", build, "--json")
    (build / "analysis.txt").write_text(WHOLE, "utf-16")
    both = ctview_json("report", build, "--json")
    assert both["total"] == alone["total"]
    assert "analysis.txt: left out" in both["warnings"][-1]


def test_the_sample_agrees_with_the_traces_that_it_sums_up():
    traces = ctview_json("report", ROOT / "samples/clang-build", "--json")
    profile = load(sample("clang-build-analyzer").read_text())
    for metric in ("frontend", "backend"):
        assert profile.total[metric] == approx(traces["total"][metric], abs=0.06)
    templates = {r["name"]: r["total"]["wall"] for r in traces["views"]["templates"]}
    first = rows(profile, "templates")[0]
    assert first["total"]["wall"] == approx(templates[first["name"]], abs=0.001)
