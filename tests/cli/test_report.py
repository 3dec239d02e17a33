import csv
import io
import os
import subprocess
import sys

import pytest
from markdown_it import MarkdownIt

from tests.forked import ctview, ctview_json
from tests.support import ROOT, gcc_report, sample

AWKWARD = ["a[i]", "f[abi:cxx11]", "[/x]", "=1+1", "a|b`c<b>*d*_e_", "x\x1b[2Jy"]


@pytest.fixture
def awkward(tmp_path):
    lines = [f" 10.00 {n + 1}.00 1.00 1 1.00 1.00 {name}" for n, name in enumerate(AWKWARD)]
    heading = "Flat profile:\n\nEach sample counts as 0.01 seconds.\n"
    heading += "  %   cumulative   self              self     total\n"
    heading += " time   seconds   seconds    calls   s/call   s/call  name\n"
    (tmp_path / "r").write_text(heading + "\n".join(lines) + "\n")
    return tmp_path / "r"


def test_json_follows_the_contract():
    report = gcc_report({"expand": 0.1, "tree PRE": 0.2}).encode()
    document = ctview_json("--json", stdin=b"g++ -c -ftime-report x.cpp\n" + report)
    assert document["views"].pop("passes")[0] == {
        "name": "tree PRE",
        "self": {"wall": 0.2, "memory": 10240},
        "total": {"wall": 0.2, "memory": 10240},
        "count": None,
        "file": None,
        "line": None,
    }
    assert list(document.pop("views")) == ["files"]
    assert document == {
        "schema": 1,
        "formats": ["gcc-time-report"],
        "metrics": {"wall": "seconds", "memory": "bytes"},
        "metric": "wall",
        "total": {"wall": 0.3, "memory": 20480},
        "units": [{"name": "x.cpp", "total": {"wall": 0.3, "memory": 20480}}],
        "remarks": [],
        "timelines": [],
        "findings": [],
        "warnings": [],
    }


def test_view_metric_filter_and_top():
    flags = "--json --view passes --metric memory --filter ^parser --top 2"
    document = ctview_json("report", sample("gcc"), *flags.split())
    assert (list(document["views"]), document["metric"]) == (["passes"], "memory")
    first, second = document["views"]["passes"]
    assert first["name"].startswith("parser")
    assert first["self"]["memory"] >= second["self"]["memory"]


def test_off_a_terminal_opening_prints_the_report():
    printed = ctview(sample("gcc")).stdout
    assert printed == ctview("report", sample("gcc")).stdout
    assert "template instantiation" in printed


def test_names_stay_text_in_every_form(awkward):
    shown = [name.replace("\x1b", "\\x1b") for name in AWKWARD]
    text = ctview("report", awkward).stdout
    assert all(name in text for name in shown)
    table = csv.DictReader(io.StringIO(ctview("report", awkward, "--csv").stdout))
    assert [row["name"] for row in table] == [name.replace("=", "'=") for name in shown]
    tokens = MarkdownIt().enable("table").parse(ctview("report", awkward, "--markdown").stdout)
    cells = [[(t.type, t.content) for t in token.children] for token in tokens if token.children]
    assert all([("text", name)] in cells for name in shown)
    rows = ctview_json("report", awkward, "--json")["views"]["functions"]
    assert [row["name"] for row in rows] == AWKWARD


def test_csv_of_a_timeline_has_its_samples():
    table = list(csv.DictReader(io.StringIO(ctview("report", sample("pidstat"), "--csv").stdout)))
    (timeline,) = ctview_json("report", sample("pidstat"), "--json")["timelines"]
    assert [float(row["rss"]) for row in table] == [point["rss"] for point in timeline["samples"]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "no such file"),
        (b"", "empty"),
        (bytes(range(256)) * 8, "binary"),
        (b"Dear all,\nhello.\n", "not a report"),
        (b"\x1f\x8bnot really gzip", "damaged gzip"),
        (b"gmon\x01\0\0\0", "--binary"),
        (b"PERFILE2h\0\0\0", "perf"),
        (b"g++ -O2 -c a.cpp\ng++ a.o -o a\n", "-ftime-report"),
        (b"a.cpp:1:1: error: oops\n", "a.cpp:1:1: error: oops"),
    ],
)
def test_bad_input_gives_one_line(tmp_path, content, cause):
    path = tmp_path / "input"
    if content is not None:
        path.write_bytes(content)
    done = ctview(path)
    assert (done.returncode, done.stdout) == (2, "")
    line, *ways_onward = done.stderr.splitlines()
    assert len(ways_onward) == (3 if "ctview knows" in line else 0)
    assert str(path) in line
    assert cause in line


@pytest.mark.parametrize(
    "flags", ["--view nope", "--metric nope", "--format nope", "--filter (", "--json --csv"]
)
def test_bad_usage_exits_2(flags):
    done = ctview("report", sample("gprof"), *flags.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert "Traceback" not in done.stderr


def test_report_imports_neither_textual_nor_numpy():
    done = ctview("report", sample("gcc"), env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"textual", "numpy", "rich"}


def test_a_closed_pipe_ends_quietly():
    read_end, write_end = os.pipe()
    os.close(read_end)
    command = [sys.executable, "-m", "ctview", "report", sample("gcc")]
    done = subprocess.run(command, stdout=write_end, stderr=subprocess.PIPE)
    os.close(write_end)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_source_folder_fills_in_positions_that_are_not_in_doubt(tmp_path, awkward):
    awkward.write_text(awkward.read_text().replace("a[i]", "lone").replace("=1+1", "twin"))
    (tmp_path / "a.c").write_text("\nvoid lone(void) {}\nstatic void twin(void) {}\n")
    (tmp_path / "b.c").write_text("static void twin(void) {}\n")
    rows = ctview_json("report", awkward, "--json", "--source", tmp_path)["views"]["functions"]
    places = {row["name"]: (row["file"], row["line"]) for row in rows}
    assert places["lone"] == (str(tmp_path / "a.c"), 2)
    assert places["twin"] == (None, None)


@pytest.mark.parametrize(
    "folder", [p for p in sorted((ROOT / "samples").iterdir()) if p.is_dir()], ids=lambda p: p.name
)
def test_every_demo_opens(folder):
    document = ctview_json("demo", folder.name, "--json")
    assert document["views"] or document["timelines"]
    assert bool(document["remarks"]) == (folder.name == "vectorize")


def test_the_demo_is_a_recorded_build_with_no_path_of_its_maker():
    document = ctview_json("demo", "--json")
    assert document["formats"] == ["record"]
    assert document["views"]["lines"][0]["name"] == "checksum.cpp:14"
    files = {row["file"] for rows in document["views"].values() for row in rows if row["file"]}
    assert all(file.startswith(("/tmp/logstat/gcc/", "/usr/")) for file in files), files


def test_text_shortens_a_long_name_and_data_keeps_it_whole():
    name = f"void std::__cxx11::table<{', '.join(['std::pair<int, int>'] * 60)}>::insert(int)"
    stacks = f"main;{name} 5\n".encode()
    text = ctview("report", "-", stdin=stacks).stdout
    assert max(map(len, text.splitlines())) <= 160
    assert ">::insert(int)\n" in text
    for form in ("--json", "--csv"):
        assert name in ctview("report", "-", form, stdin=stacks).stdout


def test_csv_has_the_figures_of_json_also_in_the_columns_of_one_view():
    recording = ROOT / "samples/gcc/logstat.ctv"
    views = ctview_json("report", recording, "--json")["views"]
    records = csv.DictReader(io.StringIO(ctview("report", recording, "--csv").stdout))
    rows = [{"view": view, **row} for view, of_view in views.items() for row in of_view]
    assert {"units", "rebuild"} <= views["headers"][0].keys()
    for row, record in zip(rows, records, strict=True):
        for side in ("self", "total"):
            row |= {f"{side}_{metric}": cost for metric, cost in row.pop(side).items()}
        figures = {name: value for name, value in row.items() if isinstance(value, int | float)}
        assert {name: float(record[name]) for name in figures} == figures
