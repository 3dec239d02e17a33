import json

import pytest

from ctview.load.files import NothingLoaded, load
from ctview.load.options import LoadOptions
from tests.support import gcc_report


def loaded(folder, files, options=None):
    for name, content in {"real.log": gcc_report({"expand": 1}), **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    profile = load([str(folder)], options)
    return profile.total["wall"], profile.warnings


@pytest.mark.parametrize(
    "name",
    [
        "CMakeFiles/CMakeOutput.log",
        "CMakeFiles/CMakeConfigureLog.yaml",
        "CMakeFiles/3.28.0-rc1/CompilerIdCXX/out",
        "CMakeFiles/CMakeScratch/TryCompile-x/out",
        "meson-logs/meson-log.txt",
        "config.log",
        "src/parser_test.cpp",
        ".git/COMMIT_EDITMSG",
    ],
)
def test_reports_that_are_not_the_builds_count_only_when_named(tmp_path, name):
    assert loaded(tmp_path, {name: gcc_report({"expand": 2})}) == (1, [])
    assert load([str(tmp_path / name)]).total["wall"] == 2


@pytest.mark.parametrize("name", [".hidden", "CMakeFiles/app.dir/x.log", "src/.libs/x", "1.2.3/x"])
def test_reports_in_odd_places_are_found(tmp_path, name):
    assert loaded(tmp_path, {name: gcc_report({"expand": 2})}) == (3, [])


@pytest.mark.parametrize("start", ["[1/2] Building\n", '{"level": "info"}\n'])
def test_a_log_whose_first_report_comes_late_is_found(tmp_path, start):
    assert loaded(tmp_path, {"out": start * 200_000 + gcc_report({"expand": 2})}) == (3, [])


def test_unrelated_files_over_the_size_limit_are_passed_over_quietly(tmp_path):
    files = {
        "compile_commands.json": json.dumps([{"file": "x" * 99}] * 30_000),
        "weights": bytes(range(256)) * 12_000,
    }
    assert loaded(tmp_path, files, LoadOptions(max_bytes=2 << 20)) == (1, [])


def test_text_over_the_size_limit_may_be_a_log_and_is_told(tmp_path):
    _, (warning,) = loaded(tmp_path, {"big": "line\n" * 300_000}, LoadOptions(max_bytes=1 << 20))
    assert "big: larger than the limit" in warning


def test_an_endless_line_is_told_only_beside_a_report(tmp_path):
    line = "x" * (17 << 20) + "\n"
    _, (warning,) = loaded(tmp_path, {"data": line, "log": line + gcc_report({"expand": 2})})
    assert "log:1: a line is longer" in warning


def test_links_that_loop_do_no_harm(tmp_path):
    (tmp_path / "a").symlink_to("b")
    (tmp_path / "b").symlink_to("a")
    (tmp_path / "up").symlink_to("..")
    (tmp_path / "twin").symlink_to("real.log")
    assert loaded(tmp_path, {}) == (1, [])


def test_a_folder_with_no_reports_names_the_flags(tmp_path):
    (tmp_path / "package.json").write_text('{"name": "x"}')
    with pytest.raises(NothingLoaded, match=r"-ftime-trace.*-ftime-report"):
        load([str(tmp_path)])
