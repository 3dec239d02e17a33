"""The largest cost gets a finding, findings rank by elapsed time, and their commands work."""

import json
import shlex
import shutil
from pathlib import Path

import pytest

import ctview as package
from ctview.analysis.build.schedule import schedule
from ctview.analysis.findings import commands, findings
from ctview.analysis.findings.finding import Finding, Saving
from ctview.analysis.findings.ranking import by_saving, elapsed_gain
from ctview.load.files import load
from ctview.model.builder import ProfileBuilder
from tests.builds import recording

SAMPLES = Path(package.__file__).parent / "samples"
# One long job beside four short ones, which run in turn.
LOPSIDED = {"big.c": (0, 10), "a.c": (0, 1), "b.c": (1, 2), "c.c": (2, 3), "d.c": (3, 4)}


def program(times, run=None, format="perf-script"):
    builder = ProfileBuilder(format)
    unit = builder.add_unit("prog", {"cpu": sum(times.values())})
    for name, time in times.items():
        builder.add(builder.entry("functions", name), unit, own={"cpu": time})
    if run:
        builder.unit(unit).start, builder.unit(unit).end = 0, run
    return builder.build()


@pytest.mark.parametrize("sample", ["gcc/logstat.ctv", "clang-build"])
def test_the_file_with_the_regex_comes_first(sample):
    profile = load([str(SAMPLES / sample)])
    first = findings(profile)[0]
    assert first.title.startswith("parse.cpp is the largest cost")
    assert first.action.startswith("Replace std::basic_regex in parse.cpp")
    assert [profile.entries.name[row] for row in first.entries] == ["parse.cpp"]
    assert first.saving.is_elapsed and first.saving.is_upper_bound
    assert first.saving.seconds < profile.elapsed


def test_only_work_on_the_critical_path_shortens_a_build_with_idle_cores():
    plan = schedule(recording(LOPSIDED, {}))
    assert elapsed_gain(plan, {0: 3}) == pytest.approx(3)
    assert elapsed_gain(plan, {1: 1, 2: 1}) == 0
    assert elapsed_gain(plan, {0: 10}) == pytest.approx(10 - 4 / 2)


def test_with_busy_cores_a_saving_is_divided_among_them():
    jobs = {f"{start}-{core}.c": (start, start + 1) for start in range(10) for core in range(4)}
    assert elapsed_gain(schedule(recording(jobs, {})), dict.fromkeys(range(8), 1)) == 2


def test_a_small_saving_on_the_path_ranks_before_a_larger_one_off_it():
    profile = recording(LOPSIDED, {})
    off = Finding("off", "", "", "", 3, saving=Saving(3, by_unit=((1, 1), (2, 1), (3, 1))))
    on = Finding("on", "", "", "", 1, saving=Saving(1, by_unit=((0, 1),)))
    first, second = by_saving(profile, schedule(profile), [off, on])
    assert (first.id, str(first.saving)) == ("on", "saves up to 1 s elapsed")
    assert (second.stake, str(second.saving)) == (3, "saves up to 3 s")
    assert "hardly end sooner" in second.evidence


def test_a_hot_function_is_named_as_a_cost_and_not_as_a_fault():
    (finding,) = findings(program({"hot": 9, "cold": 1}))
    assert finding.title == "hot is the largest cost: 90% of CPU time."
    assert (finding.stake, finding.action) == (9, "ctview record -- PROGRAM")


@pytest.mark.parametrize(
    "profile",
    [
        program({"hot": 0.2, "cold": 0.1}),
        program({"serve": 2}, run=60, format="live"),
        program({"native_safe_halt": 50, "work": 1}),
    ],
    ids=["tiny", "idle server", "idle machine"],
)
def test_no_finding_for(profile):
    assert findings(profile) == []


def test_a_program_that_waits_for_a_core_is_not_idle():
    profile = program({"hot": 2}, run=60, format="record")
    profile.metrics["runnable"], profile.units[0].total["runnable"] = "seconds", 58
    assert [finding.id for finding in findings(profile)] == ["largest-cost"]


def test_a_cause_replaces_the_bare_cost():
    found = findings(load([str(SAMPLES / "vectorize")]))
    assert [(finding.id, finding.view) for finding in found] == [("missed-vectorization", "lines")]


def test_a_hot_function_leads_to_its_line():
    (finding,) = findings(load([str(SAMPLES / "gprof/report.txt")]))
    assert "rays.c:31 (50%)" in finding.evidence
    assert finding.action.startswith("Make rays.c:31, in nearest_hit, run less often")


def test_a_path_is_one_shell_word_or_is_left_out():
    assert shlex.split(commands.path_word("/it's $HOME/a.c")) == ["/it's $HOME/a.c"]
    assert commands.path_word("/a\nb/a.c") == ""


def test_tune_gets_the_build_folder_only_if_there_is_no_doubt(tmp_path):
    profile = load([shutil.copy(SAMPLES / "gcc/logstat.ctv", tmp_path)])

    def command_after_adding(folder, compiler, source):
        (tmp_path / folder).mkdir()
        database = [{"command": f"{compiler} -c {source}", "file": source}]
        (tmp_path / folder / "compile_commands.json").write_text(json.dumps(database))
        return commands.tune(profile, "unity")

    unknown, source = "ctview tune --only unity -- BUILD_COMMAND", "/tmp/logstat/gcc/parse.cpp"
    assert command_after_adding("other", "g++", "/elsewhere/a.cpp") == unknown
    assert command_after_adding("clang", "/usr/bin/clang++-19", source) == unknown
    assert command_after_adding("gcc", "g++", source) == f"ctview tune {tmp_path}/gcc --only unity"
    assert command_after_adding("debug", "g++", source) == unknown


def test_a_command_that_runs_a_finished_ninja_build_cleans_it_first(tmp_path):
    folder = shutil.copytree(SAMPLES / "clang-build", tmp_path / "build")
    ninja = f"ninja -C {folder}"
    recording_it = commands.record_build(load([str(folder)]))
    assert recording_it == f"{ninja} -t clean && ctview record -- {ninja}"
