import shutil
import subprocess

import pytest

from ctview.analysis.build.critical_path import critical_path
from ctview.analysis.findings import findings
from ctview.load import files, inputs
from ctview.load.files import load
from ctview.model.saving import save
from tests.forked import ctview_json
from tests.support import ROOT, need_tool

SAMPLE = ROOT / "samples/clang-build"


def path_of(*names):
    return [job.name for job in critical_path(load(list(map(str, names))))]


@pytest.fixture
def build(tmp_path):
    return shutil.copytree(SAMPLE, tmp_path / "build")


def test_a_log_gives_the_story_with_and_without_traces():
    assert path_of(SAMPLE / ".ninja_log") == ["parse.o", "stock"]
    document = ctview_json("report", SAMPLE, "--json")
    assert (document["elapsed"], document["critical_path"]) == (7.471, ["parse.cpp", "stock"])
    assert sorted(unit["kind"] for unit in document["units"]) == [*["compile"] * 3, "link"]
    assert "exit_status" not in document


@pytest.mark.parametrize(
    "manifest",
    [
        "",
        "build other.o: cc other.c\n",
        "build main.o: cc\nbuild values.o: cc\nbuild stock: ld\nbuild parse.o: cc main.o\n",
    ],
    ids=["empty", "of another build", "against the times"],
)
def test_a_manifest_that_does_not_fit_gives_no_path(build, manifest):
    (build / "build.ninja").write_text(manifest)
    assert path_of(build) == []
    assert load([str(build)]).elapsed == 7.471


def test_a_piped_log_has_no_folder():
    log = (SAMPLE / ".ninja_log").read_bytes()
    assert "critical_path" not in ctview_json("report", "-", "--json", stdin=log, cwd=SAMPLE)


def test_two_builds_have_neither(build):
    assert path_of(build, SAMPLE) == []
    assert load([str(build), str(SAMPLE)]).elapsed is None


def test_the_cache_does_not_outlive_the_manifest_but_a_saved_file_does(build, monkeypatch):
    monkeypatch.setattr(files, "BULK_BYTES", 0)
    monkeypatch.setattr(inputs, "_FINE_TICK", 0)
    monkeypatch.setattr(inputs, "_COARSE_TICK", 0)
    monkeypatch.setenv("XDG_CACHE_HOME", str(build.parent / "cache"))
    names = [build / ".ninja_log", *build.glob("*.json")]
    save(load(list(map(str, names))), build.parent / "x.ctv")
    monkeypatch.delattr("ctview.load.bulk.read._records")  # only the cache can answer now
    manifest = build / "build.ninja"
    manifest.write_text(manifest.read_text().replace("main.o parse.o", "main.o"))
    assert path_of(*names) == ["parse.cpp"]
    monkeypatch.undo()
    assert path_of(build.parent / "x.ctv") == ["parse.cpp", "stock"]


@pytest.mark.real_tools
def test_a_real_build_through_a_second_output_and_a_phony_target(tmp_path):
    (tmp_path / "build.ninja").write_text(
        "rule make\n  command = sleep $time; touch $out\n"
        "build gen.c gen.h: make\n  time = 1\nbuild headers: phony gen.h\n"
        "build a.o: make || headers\n  time = 0\nbuild b.o: make\n  time = 0.4\n"
        "build c.o: make\n  time = 0.4\nbuild app: make a.o b.o c.o\n  time = 0\n"
    )
    subprocess.run([need_tool("ninja"), "-j1"], cwd=tmp_path, check=True)
    assert path_of(tmp_path) == ["gen.c", "a.o", "app"]
    assert findings(load([str(tmp_path)]))[0].id == "no-parallelism"
