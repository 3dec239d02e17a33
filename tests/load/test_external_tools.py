import gzip
import shutil
import subprocess

import pytest

from ctview.load.files import NothingLoaded, load
from ctview.load.options import LoadOptions
from ctview.load.progress import Progress
from ctview.model.errors import Cancelled
from tests.support import ctview, ctview_json, need_tool, row, rows, unavailable

pytestmark = pytest.mark.real_tools

PROGRAM = """volatile long sink;
static inline __attribute__((always_inline)) void spin(long n) {
  while (n--) sink += n;
}
__attribute__((noinline)) void work(long n) {
  spin(n);
}
int main() {
  work(60000000);
  return 0;
}
"""


def build(folder, *flags):
    (folder / "p.cpp").write_text(PROGRAM)
    subprocess.run([need_tool("g++"), "p.cpp", *flags], cwd=folder, check=True)


def record(folder, *flags):
    command = [need_tool("perf"), "record", "-q", "-N", "-e", "cpu-clock:u", "-o", "perf.data"]
    if subprocess.run([*command, *flags, "./a.out"], cwd=folder, capture_output=True).returncode:
        unavailable("perf may not record here")
    return folder / "perf.data"


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("perf")
    build(folder, "-g")
    return record(folder, "-g")


@pytest.mark.parametrize("link", ["-pie", "-no-pie"])
@pytest.mark.parametrize("stacks", [(), ("-g",)])
def test_perf_data_shows_the_hot_line(tmp_path, link, stacks):
    build(tmp_path, "-g", link)
    profile = load([str(record(tmp_path, *stacks))])
    most = 0.8 * profile.total["cpu"]
    assert row(profile, "lines", "p.cpp:3")["self"]["cpu"] > most
    assert row(profile, "lines", "p.cpp:6")["total"]["cpu"] > most
    assert row(profile, "functions", "work(long)")["total"]["cpu"] > most
    if stacks:
        assert row(profile, "lines", "p.cpp:9")["total"]["cpu"] > most  # the call, not the return
    assert profile.warnings == []


def test_no_lines_are_taken_from_a_rebuilt_program(tmp_path):
    build(tmp_path, "-g")
    data = record(tmp_path)
    build(tmp_path, "-g", "-O1")
    profile = load([str(data)])
    assert rows(profile, "lines") == []
    assert any("rebuilt" in warning for warning in profile.warnings)


def test_a_program_with_no_debug_information_names_the_flag(tmp_path):
    build(tmp_path)
    assert "build it with -g" in load([str(record(tmp_path))]).warnings[0]


def test_a_pipe_and_a_name_like_an_option(recorded, tmp_path):
    shutil.copy(recorded, tmp_path / "-")
    named = ctview_json("report", "--json", "./-", cwd=tmp_path)
    assert ctview_json("-", "--json", stdin=recorded.read_bytes())["total"] == named["total"]


def test_a_folder_is_not_searched_for_raw_files(recorded):
    with pytest.raises(NothingLoaded, match="no reports in this folder"):
        load([str(recorded.parent)])


def test_compressed_data_says_what_to_do(recorded):
    assert "gunzip" in ctview("-", stdin=gzip.compress(recorded.read_bytes())).stderr


def test_a_missing_perf_says_what_to_install(recorded, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(NothingLoaded, match="perf is not installed; install linux-perf"):
        load([str(recorded)])


def test_the_conversion_can_be_cancelled(recorded):
    class Impatient(Progress):
        def update(self, label, fraction):
            if "perf script" in label:
                raise Cancelled

    with pytest.raises(Cancelled):
        load([str(recorded)], progress=Impatient())


def test_gmon_out(tmp_path):
    need_tool("gprof")
    build(tmp_path, "-pg")
    subprocess.run(["./a.out"], cwd=tmp_path, check=True)
    data = str(tmp_path / "gmon.out")
    assert any("assuming that" in warning for warning in load([data]).warnings)
    program = (tmp_path / "a.out").rename(tmp_path / "program")
    with pytest.raises(NothingLoaded, match="--binary"):
        load([data])
    with pytest.raises(NothingLoaded, match="gprof failed"):
        load([data], LoadOptions(binary=tmp_path / "p.cpp"))
    functions = ctview_json(data, "--binary", program, "--json")["views"]["functions"]
    assert (functions[0]["name"], functions[0]["count"]) == ("work(long)", 1)
