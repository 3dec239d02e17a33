"""Texts with several reports, or with none."""

import subprocess
import sys
from pathlib import Path

import pytest

from ctview.load.files import load
from ctview.load.options import LoadOptions
from ctview.load.progress import Progress
from ctview.load.runs import load_runs
from ctview.model.errors import CtviewError

SAMPLES = Path(__file__).parents[2] / "samples"


def post(folder, *samples):
    reports = [(SAMPLES / sample / "report.txt").read_text() for sample in samples]
    (folder / "post.txt").write_text("".join(f"I get this:\n\n{text}\n" for text in reports))
    return str(folder / "post.txt")


@pytest.mark.parametrize(
    ("samples", "left_out"),
    [
        (("gcc", "gprof"), "gprof"),
        (("gprof", "gcc"), "gcc-time-report"),
        (("mono", "gprof"), "gprof"),
    ],
)
def test_the_first_kind_of_report_is_shown_alone(tmp_path, samples, left_out):
    path = post(tmp_path, *samples)
    profile, alone = load([path]), load([str(SAMPLES / samples[0] / "report.txt")])
    assert (profile.total, profile.views.keys()) == (alone.total, alone.views.keys())
    assert any(f"--format {left_out} shows" in warning for warning in profile.warnings)
    other = load([path], LoadOptions(format=left_out))
    assert other.total == load([str(SAMPLES / samples[1] / "report.txt")]).total


def test_a_report_of_another_kind_is_not_repeated_in_each_run(tmp_path):
    runs = load_runs(post(tmp_path, "mono", "gprof", "gprof-graph"), LoadOptions(), Progress())
    assert [run.formats for run in runs.values()] == [["gprof"], ["gprof"]]


def test_a_quoted_report_is_not_a_second_run(tmp_path):
    with pytest.raises(CtviewError, match="only repeats one report"):
        load_runs(post(tmp_path, "gprof", "gprof"), LoadOptions(), Progress())
    path = post(tmp_path, "gprof", "gprof", "gprof-graph")
    assert len(load_runs(path, LoadOptions(), Progress())) == 2


@pytest.mark.parametrize("text", ["Why is my build so slow?\n", ""])
def test_a_text_with_no_report_points_onward(text):
    command = [sys.executable, "-m", "ctview"]
    result = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    _, *ways = result.stderr.splitlines()
    assert (result.returncode, len(ways)) == (2, 3)
    for name in ("record", "tune", "bisect", "explain"):
        assert f"ctview {name} " in result.stderr
