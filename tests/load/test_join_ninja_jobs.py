import subprocess

import pytest

from ctview.load.files import load
from ctview.load.join_ninja_jobs import join_traces_to_jobs
from ctview.model.validation import first_fault
from tests.parsers.traces import span, trace
from tests.support import ROOT, corpus_file, gcc_report, need_tool, row, rows

EPOCH = 1_700_000_000


def opened(*folders):
    profile = load([str(folder) for folder in folders])
    assert first_fault(profile) is None
    for metric, total in profile.total.items():
        in_rows = sum(cells["total"].get(metric, 0) for cells in rows(profile, "files"))
        assert in_rows == pytest.approx(total)
    return profile


def build(folder, began, seconds, traced=None, trace_name="x.json"):
    folder.mkdir()
    lines = [(0, seconds, "x.o"), (seconds, seconds + 1, "app")]
    log = "".join(f"{a}000\t{b}000\t{began + a}000000000\t{o}\t{a:016}\n" for a, b, o in lines)
    (folder / ".ninja_log").write_text("# ninja log v7\n" + log)
    root = span("ExecuteCompiler", 0, seconds * 900_000)
    (folder / trace_name).parent.mkdir(exist_ok=True)
    (folder / trace_name).write_bytes(trace(root, beginningOfTime=(traced or began) * 10**6))
    return folder


def test_a_trace_and_its_job_are_one_unit():
    profile = opened(corpus_file("clang-time-trace/generated/build"))
    assert len(profile.units) == len(rows(profile, "files")) == 8
    assert profile.total["wall"] == pytest.approx(9.221916)
    assert profile.total["job_wall"] == pytest.approx(10.488)
    name = "/home/user/shapes/src/geo/format.cpp"
    assert row(profile, "files", name)["total"]["job_wall"] == 5.083
    assert [(u.start, u.end) for u in profile.units if u.name == name] == [(0, 5.083)]
    assert row(profile, "files", "shapes")["total"] == {"job_wall": 0.334}
    stacks = profile.stacks
    roots = [node for node in range(len(stacks)) if not stacks.up[node]]
    assert [profile.units[stacks.unit[n]].row for n in roots] == [stacks.entry[n] for n in roots]
    assert not profile.warnings
    assert join_traces_to_jobs(profile) is profile


def test_a_log_alone_keeps_its_wall():
    assert opened(ROOT / "samples/clang-build/.ninja_log").total.keys() == {"wall"}


def test_two_builds_with_equal_names_share_a_clock(tmp_path):
    profile = opened(build(tmp_path / "a", EPOCH + 100, 2), build(tmp_path / "b", EPOCH, 5))
    traced = [
        (u.total["wall"], u.total["job_wall"], u.start, u.end)
        for u in profile.units
        if "trace" in u.facts
    ]
    assert traced == [(1.8, 2, 100, 102), (4.5, 5, 0, 5)]
    assert len(profile.units) == 4


def test_a_stale_trace_is_named(tmp_path):
    (warning,) = opened(build(tmp_path / "a", EPOCH, 2, traced=EPOCH - 60)).warnings
    assert "x.json: older than the job" in warning


@pytest.mark.parametrize(("traced", "units"), [(EPOCH, 2), (EPOCH - 60, 3)])
def test_a_trace_in_another_folder_is_tied_by_name_and_time(tmp_path, traced, units):
    profile = opened(build(tmp_path / "a", EPOCH, 2, traced, "traces/x.json"))
    assert len(profile.units) == units
    assert profile.total == {"wall": 1.8, "job_wall": 3}


@pytest.mark.real_tools
def test_a_real_cmake_build(tmp_path):
    for folder, text in (("a", "int f() { return 0; }"), ("b", "int f(); int main() { f(); }")):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "format.c").write_text(text)
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(p C)\n"
        "add_executable(app a/format.c b/format.c)\n"
        "target_compile_options(app PRIVATE -ftime-trace)\n"
    )
    cmake, out = need_tool("cmake"), tmp_path / "out"
    compiler = f"-DCMAKE_C_COMPILER={need_tool('clang-19')}"
    subprocess.run([cmake, "-S", tmp_path, "-B", out, "-GNinja", compiler], check=True)
    subprocess.run([need_tool("ninja"), "-C", out], check=True)
    profile = opened(out)
    *compiles, link = sorted(profile.units, key=lambda unit: unit.end)
    assert sorted(unit.name[-10:] for unit in compiles) == ["a/format.c", "b/format.c"]
    assert all(unit.total["wall"] <= unit.total["job_wall"] for unit in compiles)
    assert (link.name, *link.total) == ("app", "job_wall")
    assert all("scanned from source" in warning for warning in profile.warnings)


def test_a_build_log_beside_ninjas_log_counts_each_compile_once(tmp_path):
    times = {"a/util.c": 3, "b/util.c": 2, "main.c": 1}
    jobs, log = "# ninja log v5\n", ""
    for number, (source, seconds) in enumerate(times.items(), 1):
        output = f"CMakeFiles/app.dir/{source}.o"
        jobs += f"0\t{seconds}100\t{10**18 + seconds * 10**9}\t{output}\t{number:016x}\n"
        log += f"[{number}/3] Building C object {output}\n{gcc_report({'parser': seconds})}"
    (tmp_path / ".ninja_log").write_text(jobs)
    (tmp_path / "build.log").write_text(log)
    profile = load([str(tmp_path)])
    assert profile.total["wall"] == 6
    joined = {unit.name: (unit.total["wall"], unit.total["job_wall"]) for unit in profile.units}
    assert joined == {name: (time, pytest.approx(time + 0.1)) for name, time in times.items()}
