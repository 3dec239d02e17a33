from pathlib import Path

import pytest

import ctview
from ctview.analysis.findings import findings
from ctview.analysis.findings.finding import Finding
from ctview.analysis.summary import summary_of
from ctview.load.files import load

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
