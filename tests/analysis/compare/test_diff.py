import csv
import shutil

import pytest

from ctview.analysis.compare.changes import changes
from ctview.analysis.compare.side_by_side import ComparedProfiles
from ctview.model.builder import ProfileBuilder
from tests.forked import ctview, ctview_json
from tests.support import ROOT, corpus_file, gcc_report, sample

OLD = {"tree PTA": 1.0, "integration": 2.0, "expand": 0.02, "CSE": 0.5}
NEW = {"tree PTA": 3.0, "integration": 1.5, "expand": 0.03, "combiner": 0.01, "LRA": 0.7}


@pytest.fixture
def reports(tmp_path):
    def write(*sides):
        paths = [tmp_path / f"x-O{number}.txt" for number in range(len(sides))]
        for path, passes in zip(paths, sides, strict=True):
            path.write_text(gcc_report(passes))
        return paths

    return write


def by_name(document, view):
    return {row["name"]: row for row in document["views"][view]}


def test_json_follows_the_contract(reports):
    document = ctview_json("diff", *reports(OLD, NEW), "--json")
    assert (document["schema"], document["metric"], document["findings"]) == (1, "wall", [])
    assert document["totals"] == [3.52, 5.24]
    rows = by_name(document, "passes")
    assert [row["change"] for row in rows.values()][:4] == [2, 0.7, -0.5, -0.5]
    assert rows["tree PTA"]["values"] == [1, 3]
    assert (rows["LRA"]["values"], rows["LRA"]["status"]) == ([None, 0.7], "grew")
    noise = {name for name, row in rows.items() if row["within_noise"] and row["change"]}
    assert noise == {"expand", "combiner"}


def test_text_leaves_out_noise_and_calls_no_dropped_row_new(reports):
    table = ctview("diff", *reports(OLD, NEW)).stdout.partition("Passes")[2]
    assert "+2.00 s" in table
    assert "<10 ms" in table
    assert not any(word in table for word in ("new", "gone", "expand", "combiner"))


def test_markdown_csv_filter_and_top(reports):
    paths = reports(OLD, NEW, OLD)
    markdown = ctview("diff", *paths, "--markdown", "--top", "1").stdout
    assert "| change | O0 | O1 | O2 |" in markdown
    assert "| = | 1.00 s | 3.00 s | 1.00 s |  | tree PTA |" in markdown
    assert "integration" not in markdown
    lines = ctview("diff", *paths[:2], "--csv", "--filter", "^CSE").stdout.splitlines()
    assert list(csv.reader(lines))[1:] == [["passes", "CSE", "wall", "0.5", "", "-0.5", "shrank"]]


@pytest.mark.parametrize(
    ("totals", "status"),
    [((10, 11.5), 1), ((10, 11), 0), ((10, 5), 0), ((10, 12, 10), 1), ((0.02, 0.03), 2)],
)
def test_the_gate(reports, totals, status):
    done = ctview("diff", *reports(*({"expand": total} for total in totals)), "--fail-above", "10%")
    assert done.returncode == status
    assert ("above 10%" in done.stderr) == bool(status)


def test_refusals(reports):
    old, new = reports(OLD, NEW)
    for arguments, words in (
        ([old, sample("gprof")], "no metric in common"),
        ([old, sample("mono")], "different kinds"),
        ([old], "two or more"),
        ([old, new, "--view", "headers"], "the view headers"),
        ([old, new, "--fail-above", "much"], "not a non-negative number"),
        ([old, "absent.txt"], "absent.txt"),
    ):
        done = ctview("diff", *arguments)
        assert (done.returncode, done.stdout) == (2, "")
        assert words in done.stderr


def test_the_faster_gprof_profile_may_lack_threads():
    before, after = (
        corpus_file(f"gprof/public/pasted-headerless-{when}.txt") for when in ("before", "after")
    )
    document = ctview_json("diff", before, after, "--json")
    (finding,) = document["findings"]
    assert finding["id"] == "gprof-threads"
    assert "faster-looking" in finding["title"]
    assert "data_fiting" in finding["evidence"]
    assert by_name(document, "functions")["is_neighbor(int, int, int, int, double)"]["within_noise"]
    assert not ctview_json("diff", before, before, "--json")["findings"]


def test_sampling_noise_depends_on_the_number_of_samples():
    def is_real(samples_a_second):
        profiles = []
        for seconds in (1.0, 1.2):
            builder = ProfileBuilder("recording")
            cost = {"cpu": seconds, "samples": seconds * samples_a_second}
            unit = builder.add_unit(None, {"cpu": seconds})
            builder.add(builder.entry("functions", "f"), unit, own=cost)
            profiles.append(builder.build())
        return changes(ComparedProfiles(["a", "b"], profiles).table("functions"), "cpu").is_real[0]

    assert is_real(1000)
    assert not is_real(100)


def test_a_build_under_another_root_has_no_change(tmp_path):
    old, new = ROOT / "samples" / "clang-build", tmp_path / "moved"
    shutil.copytree(old, new)
    for trace in new.rglob("*.json"):
        text = trace.read_text()
        trace.write_text(text.replace("/c++/12", "/c++/14").replace("/usr/", "/opt/sdk/usr/"))
    assert "/opt/sdk" in ctview("report", new, "--view", "headers").stdout
    views = ctview_json("diff", old, new, "--json")["views"]
    assert len(views["headers"]) > 10
    assert {row["status"] for rows in views.values() for row in rows} == {"same"}


def test_a_table_with_no_metric_in_common_is_named():
    sides = []
    for metric in ("wall", "cpu"):  # as a time report beside a recording
        builder = ProfileBuilder()
        unit = builder.add_unit("a.c", {"wall": 1, metric: 1})
        builder.add(builder.entry("passes", "parser"), unit, own={metric: 1}, total={metric: 1})
        sides.append(builder.build())
    assert ComparedProfiles(["a", "b"], sides).warnings == [
        "tables not compared, because they share no metric: passes"
    ]


def test_one_heavy_sample_is_not_a_change():
    def recording(rows):
        builder = ProfileBuilder("record")
        unit = builder.add_unit(None, {"cpu": sum(cpu for cpu, _ in rows.values())})
        for name, (cpu, samples) in rows.items():
            builder.add(
                builder.entry("functions", name), unit, own={"cpu": cpu, "samples": samples}
            )
        return builder.build()

    steady = {"steady": (50, 5000)}
    before = recording({**steady, "late": (0.24, 1), "busy": (0.24, 24)})
    table = changes(
        ComparedProfiles(["a", "b"], [before, recording(steady)]).table("functions"), "cpu"
    )
    found = {name: table.status(place) for place, name in enumerate(table.names)}
    assert found == {"steady": "same", "late": "noise", "busy": "gone"}
