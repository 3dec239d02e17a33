import gzip
import os

import pytest

from ctview.load.files import NothingLoaded, load
from ctview.load.options import LoadOptions
from ctview.load.progress import Progress
from ctview.model.errors import Cancelled
from tests.forms import FORMS
from tests.support import corpus_cases, corpus_file, gcc_report, row, rows, sample

FORMATS = (
    "gcc-time-report gcc-sarif build-log llvm-time-report llvm-time-report-json "
    "gprof mprof-report mprof-decoder pidstat"
)


def content(profile):
    tables = {
        view: [
            (cells["name"], cells["self"], cells["total"], cells["count"])
            for cells in rows(profile, view)
        ]
        for view in profile.views
    }
    timelines = [
        (timeline.pid, timeline.minor_faults, list(timeline.times))
        for timeline in profile.timelines
    ]
    return profile.formats, profile.total, tables, timelines, len(profile.edges)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ["gcc", "clang", "gprof", "gprof-graph", "mono", "pidstat"])
def test_a_saved_or_pasted_report_reads_as_the_clean_one(tmp_path, name, form):
    path = tmp_path / "report.txt"
    path.write_bytes(FORMS[form](sample(name).read_text()))
    assert content(load([str(path)])) == content(load([str(sample(name))]))


@pytest.mark.parametrize(("name", "expected"), corpus_cases(*FORMATS.split()))
def test_the_corpus_is_recognised_by_content(tmp_path, name, expected):
    path = tmp_path / "x"
    path.write_bytes(corpus_file(name).read_bytes())
    assert load([str(path)]).formats[0] == expected["format"]


def test_one_text_holds_reports_of_several_formats(tmp_path):
    parts = [sample(name).read_text() for name in ("gprof", "clang", "pidstat", "mono")]
    (tmp_path / "post").write_text("\nAnd here is another one:\n\n".join(parts))
    profile = load([str(tmp_path / "post")])
    assert set(profile.formats) == {"gprof", "pidstat"}
    assert sum("left out; --format" in warning for warning in profile.warnings) == 2
    assert profile.total["cpu"] == load([str(sample("gprof"))]).total["cpu"]


def test_a_report_is_found_far_into_a_log(tmp_path):
    (tmp_path / "log").write_text("noise\n" * 200_000 + gcc_report({"expand": 2}))
    assert load([str(tmp_path / "log")]).total["wall"] == 2


def test_a_folder_is_searched_quietly_and_each_file_counts_once(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "a.txt").write_text(gcc_report({"expand": 1}))
    (tmp_path / "sub/b.txt").write_text(gcc_report({"expand": 2}))
    (tmp_path / "a.o").write_bytes(b"\x7fELF\0\0\0")
    (tmp_path / "notes.md").write_text("nothing here")
    (tmp_path / "loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "fifo")
    profile = load([str(tmp_path), str(tmp_path / "a.txt")])
    assert row(profile, "passes", "expand")["self"]["wall"] == 3
    assert profile.warnings == []


def test_one_bad_file_does_not_stop_the_rest(tmp_path):
    profile = load([str(tmp_path / "missing"), str(sample("gprof"))])
    assert profile.formats == ["gprof"]
    assert f"{tmp_path}/missing: no such file or directory" in profile.warnings


def test_truncated_gzip_keeps_what_it_has(tmp_path):
    packed = gzip.compress(sample("gcc").read_bytes())
    (tmp_path / "log.gz").write_bytes(packed[: len(packed) * 3 // 4])
    profile = load([str(tmp_path / "log.gz")])
    assert 0 < profile.total["wall"] < load([str(sample("gcc"))]).total["wall"]
    assert any("ends early" in warning for warning in profile.warnings)


def test_the_size_limit_applies_after_decompression(tmp_path):
    (tmp_path / "big.gz").write_bytes(gzip.compress(b"line\n" * 1_000_000))
    with pytest.raises(NothingLoaded, match="larger than the limit of 1 MiB"):
        load([str(tmp_path / "big.gz")], LoadOptions(max_bytes=1 << 20))


def test_a_load_can_be_cancelled():
    progress = Progress()
    progress.cancel()
    with pytest.raises(Cancelled):
        load([str(sample("gcc"))], progress=progress)


@pytest.mark.parametrize("heading", ["", "# Time UID PID minflt/s majflt/s VSZ RSS %MEM Command\n"])
def test_the_clock_of_a_sample_is_not_taken_for_a_ci_prefix(tmp_path, heading):
    samples = "".join(f"10:00:{n:02} 0 42 7.00 0.00 900 800 0.01 main\n" for n in range(30))
    (tmp_path / "paste").write_text(heading + samples)
    (timeline,) = load([str(tmp_path / "paste")]).timelines
    assert timeline.minor_faults == 210


def test_nul_bytes_in_a_log_lose_no_report(tmp_path):
    (tmp_path / "log").write_text(
        gcc_report({"expand": 1}) + "\0" * 4096 + gcc_report({"final": 2})
    )
    profile = load([str(tmp_path / "log")])
    assert profile.total["wall"] == 3
    assert "NUL" in profile.warnings[0]
