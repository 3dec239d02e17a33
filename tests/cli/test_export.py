"""Exports keep the profile's total, and other people's readers agree."""

import io
import json
import os
from collections import Counter
from pathlib import Path

import gprof2dot
import pytest

from benchmarks.exports import read_by
from ctview.load.files import load
from ctview.model.builder import ProfileBuilder
from ctview.model.saving import save
from ctview.model.timeline import Timeline
from ctview.output.exports import chrome, folded, speedscope
from ctview.output.exports.frames import Frames
from tests.forked import ctview, ctview_json
from tests.support import ROOT, need_tool, sample

SAMPLES = [sample("gcc"), sample("gprof-graph"), ROOT / "samples" / "clang-build"]


def exported(form, profile, metric="wall"):
    return "".join(form.write(Frames(profile, metric)))


def slices(text):
    return [event for event in json.loads(text)["traceEvents"] if event["ph"] == "X"]


def read_by_gprof2dot(text):
    profile = gprof2dot.CollapseParser(io.StringIO(text)).parse()
    return profile[gprof2dot.SAMPLES]


def two_units():
    """One with stacks, lines and a duplicate template frame; one with rows only."""
    builder = ProfileBuilder("test")
    entry = builder.entry
    first, second = builder.add_unit("a.cpp", {"wall": 10}), builder.add_unit("b.cpp", {"wall": 4})
    builder.unit(first).start, builder.unit(second).start = 100, 102.5
    header, line = entry("headers", "x.h"), entry("lines", "x.h:3", file="x.h", line=3)
    template = [entry("templates", "T"), entry("instantiations", "T<int>")]
    builder.add_stack([header, line], first, {"wall": 2})
    builder.add_stack([header, line, *template], first, {"wall": 5})
    builder.add(entry("passes", "expand"), second, own={"wall": 3})
    builder.add(entry("phases", "opt"), second, own={"wall": 4})
    return builder.build()


def test_stacks_and_rows_stand_under_their_units():
    assert exported(folded, two_units()).splitlines() == [
        "a.cpp;x.h 2000000",
        "a.cpp;x.h;T 5000000",
        "a.cpp;(unaccounted) 3000000",
        "b.cpp;expand 3000000",
        "b.cpp;(unaccounted) 1000000",
    ]


def test_a_trace_starts_each_unit_at_its_real_time():
    events = slices(exported(chrome, two_units()))
    assert [(e["pid"], e["name"], e["ts"] / 1e6, e["dur"] / 1e6) for e in events] == [
        (1, "a.cpp", 0, 10),
        (1, "x.h", 0, 7),
        (1, "T", 2, 5),
        (1, "(unaccounted)", 7, 3),
        (2, "b.cpp", 2.5, 4),
        (2, "expand", 2.5, 3),
        (2, "(unaccounted)", 5.5, 1),
    ]


def one_job(start, end, cpu):
    builder = ProfileBuilder("test")
    unit = builder.add_unit("a.cpp", {"cpu": cpu, "wall": end - start, "faults": 9})
    builder.unit(unit).start, builder.unit(unit).end = start, end
    for name, part in (("f", 0.75), ("g", 0.25)):
        builder.add_stack([builder.entry("functions", name)], unit, {"cpu": part * cpu})
    builder.add_timeline(Timeline(7, "make"))
    return builder.build()


def spans(text):
    return [(event["name"], event["ts"] / 1e6, event["dur"] / 1e6) for event in slices(text)]


def test_a_job_that_waited_is_drawn_as_long_as_it_ran():
    assert spans(exported(chrome, one_job(5, 80, cpu=11), "cpu")) == [
        ("a.cpp", 5, 75),
        ("f", 5, 8.25),
        ("g", 13.25, 2.75),
        ("(rest of the job)", 16, 64),
    ]


def test_a_job_on_several_cores_is_drawn_as_long_as_it_ran(tmp_path):
    save(one_job(5, 9, cpu=16), tmp_path / "job.ctv")
    done = ctview("export", tmp_path / "job.ctv", "--to", "chrome", "--metric", "cpu")
    assert spans(done.stdout) == [("a.cpp", 5, 4), ("f", 5, 3), ("g", 8, 1)]
    assert "shrink to fit" in done.stderr


def test_a_count_is_not_drawn_on_the_clock():
    assert spans(exported(chrome, one_job(5, 80, cpu=11), "faults")) == [("a.cpp", 0, 9e-6)]


@pytest.mark.parametrize("path", ["gcc/logstat.ctv", "clang-build"])
def test_each_job_of_a_build_starts_and_ends_when_it_did(path):
    jobs = ctview_json("report", ROOT / "samples" / path, "--json", "--view", "jobs")["jobs"]
    events = slices(ctview("export", ROOT / "samples" / path, "--to", "chrome").stdout)
    drawn = {event["name"]: event for event in events if event["cat"] == "unit"}
    zero = drawn[jobs[0]["name"]]["ts"]
    for job in jobs:
        start, length = drawn[job["name"]]["ts"] - zero, drawn[job["name"]]["dur"]
        assert [start / 1e6, (start + length) / 1e6] == pytest.approx(
            [job["start"], job["end"]], abs=1e-5
        )


@pytest.mark.parametrize(("metric", "cost", "whole"), [("wall", 4e-7, 400), ("share", 0.25, 250)])
def test_many_small_costs_are_not_rounded_away(metric, cost, whole):
    builder = ProfileBuilder("test")
    unit = builder.add_unit(None, {metric: 1000 * cost})
    for n in range(1000):
        builder.add_stack([builder.entry("functions", f"f{n}")], unit, {metric: cost})
    profile = builder.build()
    lines = exported(folded, profile, metric).splitlines()
    assert sum(float(line.split()[-1]) for line in lines) == whole
    assert sum(event["dur"] for event in slices(exported(chrome, profile, metric))[1:]) == whole


def test_names_stay_text():
    names = ["#a;b\nc", 'say "x" \\ \x1b[2J\udcff', "pass 2"]
    builder = ProfileBuilder("test")
    unit = builder.add_unit(None, {"samples": 3})
    builder.add_stack([builder.entry("functions", name) for name in names], unit, {"samples": 3})
    profile = builder.build()
    text = exported(folded, profile, "samples")
    assert text == '_#a:b\\nc;say "x" \\ \\x1b[2J\\udcff;pass_2 3\n'
    assert read_by_gprof2dot(text) == 3
    frames = json.loads(exported(speedscope, profile, "samples"))["shared"]["frames"]
    assert [frame["name"] for frame in frames] == names
    assert [event["name"] for event in slices(exported(chrome, profile, "samples"))[1:]] == names


@pytest.mark.parametrize("path", SAMPLES, ids=["gcc", "gprof", "clang-build"])
def test_every_format_keeps_the_total(path, tmp_path):
    report = ctview_json("report", path, "--json", "--top", "1")
    total = pytest.approx(report["total"][report["metric"]], abs=1e-5)
    assert read_by_gprof2dot(ctview("export", path, "--to", "folded").stdout) / 1e6 == total

    assert ctview("export", path, "--to", "speedscope", "-o", tmp_path / "out").stdout == ""
    (sampled,) = json.loads((tmp_path / "out").read_text())["profiles"]
    assert sum(sampled["weights"]) == total
    assert sampled["endValue"] == total
    assert len(sampled["weights"]) == len(sampled["samples"])

    ends, outermost = {}, Counter()
    for event in slices(ctview("export", path, "--to", "chrome").stdout):
        opened, end = ends.setdefault(event["pid"], []), event["ts"] + event["dur"]
        while opened and opened[-1] <= event["ts"]:
            opened.pop()
        assert end <= min(opened, default=end)
        outermost[event["pid"]] += 0 if opened else event["dur"]
        opened.append(end)
    jobs = report["total"].get("job_wall")  # a trace draws those as long as they ran
    assert outermost.total() / 1e6 == (pytest.approx(jobs) if jobs else total)


@pytest.mark.real_tools
def test_speedscope_reads_all_three_formats():
    need_tool("node")
    package = str(Path(need_tool("speedscope")).resolve().parent.parent)
    profiles = [two_units(), *(load([str(path)]) for path in SAMPLES)]
    for form, scale in ((speedscope, 1), (folded, 1e6), (chrome, 1e6)):
        texts = [exported(form, profile, profile.metric) for profile in profiles]
        readings = read_by("speedscope", package, texts)
        assert {";".join(names): cost / scale for names, cost in readings[0]["stacks"]} == {
            "a.cpp;x.h": 2,
            "a.cpp;x.h;T": 5,
            "a.cpp;(unaccounted)": 3,
            "b.cpp;expand": 3,
            "b.cpp;(unaccounted)": 1,
        }
        for profile, read in zip(profiles[1:], readings[1:], strict=True):
            total = sum(cost for _, cost in read["stacks"]) / scale
            metric = "job_wall" if form is chrome and profile.elapsed else profile.metric
            assert total == pytest.approx(profile.total[metric], abs=1e-5)
            assert read["said"] == []


def test_timelines_become_counters():
    (timeline, *_) = ctview_json("report", sample("pidstat"), "--json")["timelines"]
    events = ctview_json("export", sample("pidstat"), "--to", "chrome")["traceEvents"]
    counters = [e for e in events if e["ph"] == "C" and e["name"] == "minor faults"]
    rates = [point["minor_faults_per_s"] for point in timeline["samples"]]
    assert [event["args"]["per second"] for event in counters[: len(rates) + 1]] == [*rates, 0]


@pytest.mark.parametrize(("ended", "last_size"), [(True, 0), (False, 900)])
def test_counters_do_not_outlast_their_samples(ended, last_size):
    builder, timeline = ProfileBuilder("test"), Timeline(7, "a.out", ended=ended)
    for time in (1, 2, 3, 9):
        timeline.append(time, {"minor_faults_per_s": 10 * time, "rss": 100 * time})
    builder.add_timeline(timeline)
    events = json.loads(exported(chrome, builder.build()))["traceEvents"]
    rates, sizes = (
        [(e["ts"] / 1e6, *e["args"].values()) for e in events if e["name"] == name]
        for name in ("minor faults", "resident")
    )
    assert rates == [(0, 10), (1, 20), (2, 30), (3, 0), (8, 90), (9, 0)]
    assert sizes == [(0, 100), (1, 200), (2, 300), (8, 900), (9, last_size)]


def test_units_keep_to_the_clock_of_the_counters_and_dates_have_their_own():
    builder = ProfileBuilder("test")
    for start in (2, 3, 1.8e9, 1.8e9 + 5):
        builder.unit(builder.add_unit(str(start), {"wall": 1})).start = start
    builder.add_timeline(Timeline(7, "make"))
    assert [e["ts"] / 1e6 for e in slices(exported(chrome, builder.build()))] == [2, 3, 0, 5]


def saved_stack(folder, names, cost):
    builder = ProfileBuilder("test")
    unit = builder.add_unit(None, {"samples": cost})
    builder.add_stack([builder.entry("functions", name) for name in names], unit, {"samples": cost})
    save(builder.build(), folder / "stack.ctv")
    return folder / "stack.ctv"


def test_a_trace_has_letters_in_utf8_whatever_the_locale(tmp_path):
    names = ["größe 名前", "é\x9b\u202e\udcff"]
    latin = {**os.environ, "PYTHONIOENCODING": "latin-1"}
    text = ctview("export", saved_stack(tmp_path, names[:1], 1), "--to", "chrome", env=latin).stdout
    assert '"größe 名前"' in text
    builder = ProfileBuilder("test")
    builder.add_unit(names[1], {"wall": 1})
    text = exported(chrome, builder.build())
    assert r'"é\u009b\u202e\udcff"' in text
    assert slices(text)[0]["name"] == names[1]


@pytest.mark.parametrize(("depth", "is_cut"), [(511, False), (512, True)])
def test_a_trace_is_no_deeper_than_perfetto_nests(depth, is_cut, tmp_path):
    done = ctview("export", saved_stack(tmp_path, ["f"] * depth, 3), "--to", "chrome")
    assert [event["dur"] for event in slices(done.stdout)] == [3] * 512
    assert ("cut at 511 frames" in done.stderr) == is_cut


@pytest.mark.parametrize(
    ("to", "cost", "status", "said"),
    [("chrome", 1e16, 2, "too large"), ("folded", 0.5, 0, "skips")],
)
def test_costs_that_a_reader_would_lose_are_named(to, cost, status, said, tmp_path):
    done = ctview("export", saved_stack(tmp_path, ["f"], cost), "--to", to)
    assert done.returncode == status
    assert said in done.stderr


def test_nothing_to_export_is_one_line_and_no_file(tmp_path):
    remarks = b"a.c:3:5: optimized: loop vectorized using 16 byte vectors\n"
    done = ctview("export", "-", "--to", "chrome", "-o", tmp_path / "out", stdin=remarks)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "nothing to export" in done.stderr
    assert not (tmp_path / "out").exists()


def test_an_input_is_not_replaced(tmp_path):
    report = tmp_path / "report.txt"
    report.write_bytes(sample("gcc").read_bytes())
    assert "would replace" in ctview("export", report, "--to", "folded", "-o", report).stderr
    assert report.read_bytes() == sample("gcc").read_bytes()
