from pathlib import Path

import pytest

import ctview
from ctview.analysis.findings import findings
from ctview.analysis.findings.finding import Finding
from ctview.analysis.summary import summarize, summary_of
from ctview.load.files import load
from ctview.model.builder import ProfileBuilder
from tests.builds import recording

SAMPLES = Path(ctview.__file__).parent / "samples"


def summary_for(path):
    profile = load([str(SAMPLES / path)])
    return profile, summary_of(profile, findings(profile))


@pytest.mark.parametrize("path", ["clang/report.txt", "gprof-graph/report.txt"])
def test_a_single_report_opens_on_its_table(path):
    assert summary_for(path)[1] is None


def test_a_build_starts_with_its_costliest_file_and_its_phases():
    profile, summary = summary_for("gcc/logstat.ctv")
    files = summary.tables[0]
    assert profile.entries.name[files.listing.entries[files.rows[0]]] == "parse.cpp"
    assert profile.entries.name[summary.parts[0].entry] == "phase opt and generate"
    assert sum(part.value for part in summary.parts) <= summary.parts[0].whole * 1.0001


def test_an_action_is_one_line_whatever_the_profile_names():
    finding = Finding("id", "title", "evidence", "advice", 1, action="ctview why 'a\nb\x1b.h'")
    assert finding.action == r"ctview why 'a\nb\x1b.h'"


def test_sentences_keep_only_the_folders_that_tell_files_apart():
    jobs = {"/p/util/parse.c": (0, 3), "/p/src/parse.c": (0, 2), "/p/src/node.c": (2, 3)}
    said = " ".join(summarize(recording(jobs), []).lines)
    assert "util/parse.c (50%), src/parse.c (33%) and node.c (17%)" in said and "/p/" not in said


@pytest.mark.parametrize(("queued", "is_said"), [(1.5, True), (0.1, False)])
def test_a_long_wait_for_a_core_is_said(queued, is_said):
    builder = ProfileBuilder("record")
    unit = builder.add_unit("program", {"cpu": 1, "runnable": queued})
    builder.add(builder.entry("functions", "main"), unit, own={"cpu": 1})
    builder.unit(unit).start, builder.unit(unit).end = 0, 1 + queued
    said = " ".join(summarize(builder.build(), []).lines)
    assert ("for a free core" in said) == is_said
