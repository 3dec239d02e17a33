"""What the tables, the status and the advice make of a recorded build."""

import subprocess
import threading

import pytest

from ctview.analysis.annotate.file import annotate
from ctview.analysis.compare.precision import precision
from ctview.analysis.findings import findings, repeated_work
from ctview.analysis.tables.headline import headline
from ctview.live.build.commands import identify
from ctview.live.sleep import WakeableSleep
from ctview.model.builder import ProfileBuilder
from ctview.record.command_session import Recording
from ctview.record.start import record
from ctview.source.lookup.finder import SourceFinder, SourceOptions
from tests.live.watched import until
from tests.support import need_tool, row, rows

pytestmark = pytest.mark.real_tools

TREE = """template <int D, int K> struct Tree : Tree<D - 1, 2 * K>, Tree<D - 1, 2 * K + 1> {};
template <int K> struct Tree<0, K> {};
Tree<12, 1> extern *tree;
static_assert(sizeof *tree, "");
"""
BRANCHES = "".join(f"if (a[{n}] > s) s += a[{n}], a[{n * 7 % 150}] = s;\n" for n in range(150))
HELPER = (
    f"__attribute__((used)) static double helper(double *a, double s) {{ {BRANCHES} return s; }}"
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    need_tool("g++")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tree.h").write_text(TREE)
    for name in "abc":
        (tmp_path / f"{name}.cpp").write_text(f'#include "tree.h"\n{HELPER}\n')
    return tmp_path


def recorded(script, **settings):
    recording = record(["sh", "-ec", script], capture=True, **settings)
    assert recording.wait_for_exit(60)
    assert recording.returncode == 0, list(recording.output)
    return recording.snapshot()


@pytest.mark.retried(reason="a starved sampler can miss a short function")
@pytest.mark.parametrize("compilers", [("g++", "clang++-19"), ("clang++-19", "g++")])
def test_both_compilers_share_a_row_unless_the_name_is_private(folder, compilers):
    first, second = map(need_tool, compilers)
    profile = recorded(f"{first} -O1 -c a.cpp; {second} -O1 -g -DKEY=secret -c b.cpp")
    (tree,) = (cells for cells in rows(profile, "templates") if cells["name"] == "Tree")
    (header,) = (cells for cells in rows(profile, "headers") if cells["name"].endswith("tree.h"))
    for shared in (tree, header):
        assert shared["file"] == str(folder / "tree.h")
        assert shared["total"]["samples"] > 0 < shared["total"]["wall"]
        assert shared.get("count") is None
    assert sum(cells["name"].startswith("helper(") for cells in rows(profile, "functions")) == 2
    facts = {unit.name: unit.facts for unit in profile.units}
    assert (facts["a.cpp"]["flags"], facts["b.cpp"]["flags"]) == ("-O1", "-O1 -g")
    assert {facts["a.cpp"]["compiler"], facts["b.cpp"]["compiler"]} == {"gcc", "clang"}
    parts = headline(profile, "cpu")
    assert parts[0] == f"{len(facts.keys() - {'(other)'})} jobs"
    assert parts[2].endswith(" elapsed")


def test_a_recording_of_clang_is_advised_and_compared_as_clang(folder, monkeypatch):
    monkeypatch.setattr(repeated_work, "_LEAST_SAVING", 0)
    clang = need_tool("clang++-19")
    script = f"{clang} -c a.cpp; {clang} -c b.cpp; mkdir d; cd d; {clang} -c ../c.cpp"
    profile = recorded(script, log_jobs=True)
    assert row(profile, "headers", str(folder / "tree.h"))["count"] == 3
    (found,) = (finding for finding in findings(profile) if finding.id == "precompiled-header")
    assert "--only precompiled-header" in found.action
    assert precision(profile, "templates", "cpu").step > 0


def test_a_long_name_leaves_room_in_the_status(folder):
    name = "Long" * 500
    code = f"template <class> double work(double *a, double s) {{ {BRANCHES * 40} return s; }}"
    (folder / "long.cpp").write_text(f"{code}\nstruct {name};\nauto use = work<{name}>;\n")
    recording, seen = record(["g++", "-O2", "-c", "long.cpp"], capture=True), []
    try:
        until(lambda: seen.append(recording.status) or "work<" in seen[-1])
    finally:
        recording.interrupt()
        assert recording.wait_for_exit(60)
    assert max(map(len, seen)) < 150


@pytest.mark.parametrize(
    ("line", "flags"),
    [
        ("cc1plus a.cpp", "-O0"),
        ("cc1plus -D -O3 a.cpp -O2 -g3 -Os -gz=secret -o -O1", "-Os -g3"),
        ("lto1 -dumpbase p @/t/x", None),
    ],
)
def test_only_the_levels_of_a_command_are_kept(line, flags):
    words = line.split()
    assert identify(words[0], words[0], words, "/src").facts.get("flags") == flags


@pytest.mark.parametrize(
    ("facts", "lower_level", "less_debug_info"),
    [
        ({}, True, True),
        ({"flags": "-O2 -g"}, True, True),
        ({"flags": "-O1"}, False, False),
        ({"flags": "-O3 -g1"}, True, False),
        ({"command": "g++ -O2 -g -O1 a.cpp"}, False, True),
    ],
)
def test_advice_leaves_out_flags_that_would_change_nothing(facts, lower_level, less_debug_info):
    builder = ProfileBuilder("record")
    unit = builder.add_unit("a.cpp", {"cpu": 10}, facts=facts)
    for view in ("functions", "templates"):
        builder.add_stack(
            [builder.entry("phases", view), builder.entry(view, "f")], unit, {"cpu": 5}
        )
    advice = {finding.id: finding.advice for finding in findings(builder.build())}
    assert ("-O1" in advice["huge-function"]) == lower_level
    assert ("-g1" in advice["templates"]) == less_debug_info


def test_a_compiler_in_a_script_is_noticed_before_its_samples_are_unwound(monkeypatch):
    steps, is_build = [], Recording._is_build
    monkeypatch.setattr(Recording, "_is_build", lambda self: steps.append("look") or is_build(self))
    monkeypatch.setattr(Recording, "_drain", lambda self: steps.append("drain"))
    monkeypatch.setattr(WakeableSleep, "sleep", _noting(steps, WakeableSleep.sleep))
    assert "a.cpp" in {unit.name for unit in recorded("sleep 0.8; g++ -O1 -c a.cpp").units}
    before_drains = [steps[place - 1] for place, step in enumerate(steps) if step == "drain"]
    assert before_drains[:2] == ["look", "look"]


def _noting(steps, sleep):
    def noted(self, seconds):
        if threading.current_thread().name == "ctview counters":
            steps.append("sleep")
        return sleep(self, seconds)

    return noted


def test_a_recorded_timing_loop_that_vanished_needs_no_binary(folder):
    source = folder / "bench.cpp"
    source.write_text(
        "#include <ctime>\nint data[1 << 22];\nint main() {\n"
        "  for (int i = 0; i < 1 << 22; i += 256) data[i] = i;\n"  # faults, which name the file
        "  long start = clock(), sum = 0;\n"
        "  for (int i = 0; i < 1 << 22; i++)\n    sum += data[i];\n"
        "  return clock() < start;\n}\n"
    )
    subprocess.run(["g++", "-O2", "-g", source], check=True)
    recording = record(["./a.out"], capture=True)
    assert recording.wait_for_exit(60)
    profile = recording.snapshot()
    (finding,) = [finding for finding in findings(profile) if finding.id == "optimized-away"]
    assert "bench.cpp:6" in finding.title and "To keep the loop" in finding.advice
    assert annotate(source, profile, SourceFinder(SourceOptions())).code.findings == [finding]
