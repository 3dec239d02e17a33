"""What `report` says of a recorded build, in each format."""

import csv
import io
import os
import re
from dataclasses import replace

import pytest

from ctview.analysis.build.critical_path import critical_path
from ctview.analysis.tables.listing import whole_view
from ctview.analysis.tables.sheet import entry_sheet
from ctview.model.merge import merge
from ctview.model.profile import Profile
from ctview.model.saving import save
from tests.builds import MIB, recording, troubled_build
from tests.forked import ctview, ctview_json
from tests.support import ROOT

TRACES = ROOT / "samples/clang-build"


@pytest.fixture
def saved(tmp_path):
    save(troubled_build(), tmp_path / "b.ctv")
    return tmp_path / "b.ctv"


def records(*arguments):
    return list(csv.DictReader(io.StringIO(ctview("report", *arguments, "--csv").stdout)))


@pytest.mark.parametrize("options", [(), ("--own",), ("--filter", "a.c")])
def test_json(saved, options):
    document = ctview_json("report", saved, "--json", *options)
    assert (document["elapsed"], document["exit_status"], document["missed_jobs"]) == (8.5, 2, True)
    assert document["critical_path"] == ["c.c"]
    assert document["more_cores"] == [
        {"jobs_at_once": 4, "best_elapsed": 6.5},
        {"jobs_at_once": None, "best_elapsed": 6.5},
    ]
    assert document["kinds"]["link"] == {"count": 1, "seconds": 1}
    assert document["memory_peak"] == {"rss": 120 * MIB, "time": 1.5, "jobs": ["c.c", "a.c"]}
    units = [(u.get("kind"), u.get("status"), u.get("partial")) for u in document["units"]]
    assert units[1] == ("compile", "failed", ["peak_memory"])
    assert units[-2:] == [("link", "ok", None), (None, None, None)]


def test_text(saved):
    lines = ctview("report", saved).stdout.splitlines()
    assert lines[0].startswith(
        "at least 5 jobs in b.ctv, record, 8.50 s elapsed, failed with status 2"
    )
    assert "wall" not in lines[0]
    assert lines[2:4] == [
        "Summary",
        "  At least 5 jobs took 8.50 s, up to 2 at once, and b.c did not succeed.",
    ]
    assert lines[lines.index("Build") :][:9] == [
        "Build",
        "  8.50 s for at least 4 compiles (14.00 s), 1 link (1.00 s).",
        "  Failed: b.c.",
        "  Killed: c.c.",
        "  Critical path, 6.00 s (estimated from files): c.c [killed] (6.00 s).",
        "  More cores: at best 6.50 s with 4 jobs at once, and 6.50 s with any number.",
        "  Memory peak, 120 MiB at 1.5 s: c.c [killed] (up to 72 MiB), a.c (up to 48",
        "  MiB).",
        "",
    ]


def test_a_partial_figure_and_a_failure_show_in_every_format(saved):
    text = ctview("report", saved, "--view", "files").stdout
    assert re.search(r"≥ 12 MiB .*b\.c \[failed]", text)
    assert text.count("≥") == 1
    assert "| ≥ 12 MiB |" in ctview("report", saved, "--markdown").stdout
    plain = ctview("report", saved, env=os.environ | {"LC_ALL": "C"}).stdout
    assert "> 12 MiB" in plain
    for rows in records(saved), ctview_json("report", saved, "--json")["views"]["files"]:
        assert [row["name"] for row in rows if "peak_memory" in row.get("partial", "")] == ["b.c"]
        assert [row["status"] for row in rows if row.get("status")] == ["killed", "failed"]


def test_a_whole_column_can_be_partial():
    profile = recording({"a.c": (0, 2), "b.c": (0, 1)})
    listing = replace(whole_view(profile, "files"), partial={"wall": range(3)})
    column = entry_sheet(profile, listing, "wall").columns[0]
    assert list(map(column.text, range(3))) == ["≥ 2.00 s", "≥ 1.00 s", ""]


def test_the_view_jobs(saved):
    text = ctview("report", saved, "--view", "jobs", "--top", "2").stdout
    assert re.search(r"0 s {12}a\.c\n.* 1\.00 s {9}\*  c\.c \[killed]\n.*3 more rows", text)
    assert (
        "| took | alone | start | critical | job |"
        in ctview("report", saved, "--view", "jobs", "--markdown").stdout
    )
    (job,) = ctview_json("report", saved, "--view", "jobs", "--filter", "^ld", "--json")["jobs"]
    assert (job["start"], job["end"], job["alone"], job["critical"]) == (7, 8, 1, False)
    assert [row["status"] for row in records(saved, "--view", "jobs")][:3] == [
        "ok",
        "failed",
        "killed",
    ]


def test_the_view_chains():
    chosen = TRACES, "--view", "chains", "--filter", "/12/string$"
    chain, *others = ctview_json("report", *chosen, "--json")["chains"]
    steps = [step.rpartition("/")[2] for step in chain["steps"]]
    assert (steps, chain["files"]) == (["parse.cpp", "regex", "bitset", "string"], 1)
    assert round(sum(route["total"]["wall"] for route in (chain, *others)), 2) == 1.09
    assert records(*chosen)[0]["steps"] == " › ".join(chain["steps"])
    assert "| values.cpp › stock.h |" in ctview("report", *chosen, "--markdown").stdout
    assert ctview("report", TRACES, "--view", "chains").stdout.count("Chains to ") == 10


def test_the_view_findings(tmp_path):
    save(recording({"a.c": (0, 2), "b.c": (2, 4)}, {}), path := tmp_path / "b.ctv")
    text = ctview("report", path, "--view", "findings").stdout
    assert "[no-parallelism]" in text
    assert "Files" not in text
    assert "### The build ran" in ctview("report", path, "--view", "findings", "--markdown").stdout
    assert [row["seconds_at_stake"] for row in records(path, "--view", "findings")] == ["2"]
    document = ctview_json("report", path, "--view", "findings", "--json")
    assert (document["views"], len(document["findings"])) == ({}, 1)


@pytest.mark.parametrize("view", ["jobs", "chains"])
def test_a_view_that_the_input_cannot_give_is_refused(view):
    done = ctview("report", ROOT / "samples/gprof/report.txt", "--view", view)
    assert (done.returncode, f"has no view {view}" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    "fields", [{"elapsed": -1.0}, {"elapsed": float("nan")}, {"exit_status": 1 << 40}]
)
def test_a_saved_file_with_impossible_values_is_refused(tmp_path, fields):
    save(replace(troubled_build(), **fields), tmp_path / "b.ctv")
    assert "a damaged ctview file" in ctview("report", tmp_path / "b.ctv").stderr


def test_one_build_keeps_its_story_in_a_merge_and_two_have_none():
    build = troubled_build()
    single, two = merge([Profile(), build]), merge([build, troubled_build()])
    assert (two.elapsed, two.exit_status, critical_path(two)) == (None, None, [])
    assert (single.elapsed, single.exit_status, len(critical_path(single))) == (8.5, 2, 1)
    assert merge([build, recording({"x.c": (0, 1)}, elapsed=None)]).elapsed is None
