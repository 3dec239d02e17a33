"""A recording of an incremental build says why each job ran."""

import os
import re

import pytest

from ctview.analysis.findings import findings, repeated_work
from ctview.analysis.tables.jobs import causes_by_unit
from ctview.model.ctv_format import encode
from ctview.model.saving import save
from ctview.record.start import record
from tests.edited_project import SOURCES, TOOLS, built, run, touch
from tests.record.trees import TEMPLATES, write
from tests.support import ctview, ctview_json, need_tool, row, unpacked

pytestmark = pytest.mark.real_tools


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    need_tool("cc")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def recorded(command, status=0, **options):
    """Records with the job log, so that no tiny compile is missed."""
    recording = record(command, capture=True, log_jobs=True, **options)
    assert recording.wait_for_exit(60)
    assert recording.returncode == status, list(recording.output)
    return recording.snapshot()


def causes(profile):
    """Returns the causes of each compile and link, by the base name of the job."""
    return {
        os.path.basename(profile.units[unit].name): {profile.entries.name[row] for row in rows}
        for unit, rows in causes_by_unit(profile).items()
        if profile.units[unit].facts["kind"] != "tool"
    }


def finding(profile):
    return next((found for found in findings(profile) if found.id == "rebuild-cause"), None)


@pytest.mark.parametrize("tool", TOOLS)
def test_each_job_leads_back_to_the_edits(folder, tool):
    build = built(folder, tool)
    touch(folder, "core.h", "other.h")
    profile = recorded(build)
    both = {"core.h", "other.h"}
    assert causes(profile) == {"a.c": {"core.h"}, "b.c": both, "ld program": both}
    assert "core.h" in finding(profile).title

    touch(folder, "gen.in")
    assert causes(recorded(build, read_includes=False)) == {
        "a.c": {"gen.in"},
        "ld program": {"gen.in"},
    }


def test_a_job_with_two_causes_counts_once_and_is_saved(folder):
    build = built(folder, "ninja")
    touch(folder, "core.h", "other.h")
    profile = recorded(build)
    cpu = {unit.name: unit.total["cpu"] for unit in profile.units}
    assert row(profile, "causes", "core.h")["self"]["cpu"] == pytest.approx(cpu["a.c"], abs=1e-5)
    assert row(profile, "causes", "other.h")["self"]["cpu"] == 0
    assert "changes explain 4 jobs" in finding(profile).evidence

    save(profile, folder / "saved.ctv")
    report = ctview_json("report", "saved.ctv", "--view", "jobs", "--filter", "b.c", "--json")
    assert [job["causes"] for job in report["jobs"]] == [["core.h", "other.h"]]
    assert re.search(
        r"b\.c +core\.h, other\.h", ctview("report", "saved.ctv", "--view", "jobs").stdout
    )
    assert "[rebuild-cause]" in ctview("explain", "saved.ctv").stdout
    assert "core.h;" not in ctview("export", "saved.ctv", "--to", "folded").stdout.replace(
        "/core.h", ""
    )


@pytest.mark.parametrize("tool", ["ninja", "makefiles"])
def test_a_precompiled_header_and_a_changed_command(folder, tool):
    build = built(folder, tool)
    touch(folder, "stable.h")
    profile = recorded(build)
    jobs = ("cmake_pch.h.c", "a.c", "b.c", "ld program")
    assert causes(profile) == {job: {"stable.h"} for job in jobs}
    assert "take it out of the precompiled header" in finding(profile).action

    run(folder, "cmake", "-DKEY=hunter2", "build")
    profile = recorded(build)
    assert causes(profile) == {job: {"(changed command)"} for job in ("main.c", "ld program")}
    assert finding(profile).title.startswith("A changed command rebuilt")
    assert b"hunter2" not in unpacked(b"".join(encode(profile)))


def test_an_edit_of_the_build_files(folder):
    build = built(folder, "ninja")
    touch(folder, "CMakeLists.txt", "b.c")
    assert row(recorded(build), "causes", "CMakeLists.txt")["count"] == 1


def test_a_side_output_that_the_command_names_is_no_input(folder):
    rule = "b.o: b.c\n\tcc -MD -MF b.dep -MT b.lo -c b.c\n\ttouch b.lo\n"  # as with libtool
    write(folder, SOURCES | {"Makefile": rule})
    run(folder, "make")
    touch(folder, "b.c")
    assert causes(recorded(["make"])) == {"b.c": {"b.c"}}


def test_an_order_only_input_is_no_cause(folder):
    build = built(folder, "ninja")
    touch(folder, "gen.in", "b.c")
    found = causes(recorded(build))
    assert (found["a.c"], found["b.c"]) == ({"gen.in"}, {"b.c"})


@pytest.mark.parametrize(
    ("tool", "clean", "command"),
    [
        ("ninja", ["ninja", "-C", "build", "clean"], ["ninja", "-C", "build"]),
        ("ninja", ["true"], ["cmake", "--build", "build", "--clean-first"]),
        ("make", ["make", "clean"], ["make"]),
        ("make", ["true"], ["make", "-B"]),
        ("make", ["true"], ["sh", "-c", "make clean; make"]),
    ],
)
def test_a_clean_build_has_no_causes_even_after_an_edit(folder, tool, clean, command):
    built(folder, tool)
    touch(folder, "core.h", "main.c")
    run(folder, *clean)
    profile = recorded(command)
    assert {"a.c", "b.c", "main.c"} <= {unit.name for unit in profile.units}
    assert "causes" not in profile.views and not finding(profile)


def test_what_no_changed_input_explains_is_not_guessed(folder):
    write(folder, SOURCES | {"Makefile": SOURCES["Makefile"] + "build/b.o: Makefile\n"})
    run(folder, "make")
    touch(folder, "Makefile")
    (folder / "build/main.o").unlink()
    profile = recorded(["make"])
    found = causes(profile)
    assert (found["b.c"], found["main.c"]) == ({"(cannot tell)"}, {"(no earlier output)"})
    assert not finding(profile)


def test_a_header_that_every_build_writes(folder):
    rule = "build/gen.h: FORCE\nFORCE:\n"
    text = SOURCES["Makefile"].replace("python3 gen.py gen.in", "echo '#define GEN 1' >")
    write(folder, SOURCES | {"Makefile": text + rule})
    run(folder, "make")
    touch(folder)
    profile = recorded(["make"])
    assert causes(profile)["a.c"] == {"build/gen.h (written during the build)"}
    assert "only if its content changed" in finding(profile).action


def test_a_compile_that_the_edit_broke(folder):
    build = built(folder, "ninja")
    touch(folder)
    (folder / "other.h").write_text("broken\n")
    assert causes(recorded(build, status=1)) == {"b.c": {"other.h"}}


def test_one_command_that_compiles_and_links(folder):
    rule = "program: b.c main.c other.h\n\tcc b.c main.c -o program\n"
    write(folder, SOURCES | {"Makefile": rule})
    run(folder, "make")
    touch(folder, "other.h")
    assert causes(recorded(["make"])) == {
        job: {"other.h"} for job in ("b.c", "main.c", "ld program")
    }


def test_the_user_of_a_fortran_module(folder):
    need_tool("gfortran")
    module = "module m\ninteger, parameter :: n = 1\nend\n"
    rules = "u.o: m.o\n%.o: %.f90\n\tgfortran -c $<\n"
    write(folder, {"m.f90": module, "u.f90": "use m\nprint *, n\nend\n", "Makefile": rules})
    run(folder, "make")
    touch(folder, "m.f90")
    assert causes(recorded(["make"])) == {"m.f90": {"m.f90"}, "u.f90": {"m.f90"}}


def test_the_edited_header_is_not_offered_for_precompiling(folder, monkeypatch):
    monkeypatch.setattr(repeated_work, "_LEAST_SAVING", 0)
    sources = {f"{name}.cpp": '#include "big.h"\n' for name in "abcd"}
    rules = "all: a.o b.o c.o d.o\n%.o: %.cpp big.h\n\tg++ -c $<\n"
    write(folder, sources | {"big.h": "#include <string>\n" + TEMPLATES, "Makefile": rules})
    assert "precompiled-header" in {found.id for found in findings(recorded(["make"]))}
    touch(folder, "big.h")
    found = findings(recorded(["make"]))
    assert "rebuild-cause" in {finding.id for finding in found}
    assert not any(re.search("precompil|UNITY", finding.advice) for finding in found)
