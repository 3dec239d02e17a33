"""What a saved recording says of a build's jobs."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from ctview.load.files import load
from ctview.model.facts import CRITICAL, JOB_LIMIT, KIND, STATUS
from tests.record.trees import MAIN, TEMPLATES, makefile, write
from tests.support import ctview, ctview_json, need_tool, rows

pytestmark = pytest.mark.real_tools

ENDLESS = "constexpr long f() { for (;;) for (int i = 0; i < 9999; i++); }\nconstexpr long n = f();"
UNLIMITED = "-fconstexpr-ops-limit=99999999999 -fconstexpr-loop-limit=2000000000"
GRAPH = {
    "main.cpp": f"#include <cstdio>\n{MAIN}",
    "side.cpp": "#include <cstdio>\nint side;\n",
    "Makefile": """prog: main.o libside.a
\tg++ -static -o prog main.o -L. -lside
main.o: main.cpp made.cpp
\tg++ -c main.cpp -include made.cpp
libside.a: side.o
\tar rcs $@ $^
made.cpp:
\tperl -e 'sleep 2; print "int made;"' >$@
""",
    "build.ninja": """rule run
  command = $line
build made.cpp: run
  line = perl -e 'sleep 2; print "int made;"' >made.cpp
build main.o: run main.cpp | made.cpp
  line = g++ -c main.cpp -include made.cpp
build side.o: run side.cpp
  line = g++ -c side.cpp
build libside.a: run side.o
  line = ar rcs libside.a side.o
build prog: run main.o libside.a
  line = g++ -static -o prog main.o -L. -lside
""",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    need_tool("g++"), need_tool("make")
    monkeypatch.chdir(tmp_path)
    write(".", {"map.cpp": TEMPLATES, "main.cpp": MAIN})


def recorded(*command, status=0):
    done = ctview("record", *command)
    assert done.returncode == status, done.stderr
    return load(["ctview.ctv"])


def jobs(profile):
    return {unit.name: unit for unit in profile.units if unit.name != "(other)"}


def kernel_keeps_statuses():
    return tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (6, 15)


@pytest.mark.retried(reason="a late scan can miss the linker, which fails at once")
def test_each_way_to_end_has_its_status():
    hungry = "#include <array>\nconstexpr std::array<long, 99999999> big = {1};\n"
    hungry += "constexpr auto f() { auto a = big; for (auto& x : a) x = 2; return a[5]; }\n"
    files = {"bad.cpp": TEMPLATES + "int bad(", "endless.cpp": ENDLESS}
    files["hungry.cpp"] = hungry + "constexpr long n = f();"
    lines = [
        "g++ -c map.cpp",
        "g++ -c bad.cpp",
        f"ulimit -v 150000; g++ -std=c++20 {UNLIMITED} -c hungry.cpp 2>hungry.txt",
        f"ulimit -t 1; g++ {UNLIMITED} -c endless.cpp",
    ]
    write(".", files | {"Makefile": makefile(*lines) + "\tg++ map.o\n"})
    profile = recorded("make", status=2)
    assert "memory" in Path("hungry.txt").read_text()
    expected = {
        "map.cpp": "ok",
        "bad.cpp": "failed",
        "hungry.cpp": "failed",
        "endless.cpp": "killed",
        "ld a.out": "failed",
    }
    assert jobs(profile).keys() == expected.keys()
    for name, status in expected.items():
        allowed = {status}
        # The linker fails at once, and can be gone before it has a pidfd.
        if name == "ld a.out" or (status != "ok" and not kernel_keeps_statuses()):
            allowed.add("failed or killed")
        assert jobs(profile)[name].facts[STATUS] in allowed
    assert profile.exit_status == 2
    assert profile.elapsed >= max(job.end for job in jobs(profile).values()) - 0.1 > 0.9


@pytest.mark.retried(reason="jobs are found by polling, and a late scan misses a short one")
def test_a_job_for_each_step_of_ninja():
    sources = {f"s{n}.c": f"#include <stdio.h>\nint v{n};\n" for n in range(8)}
    project = """cmake_minimum_required(VERSION 3.16)
project(p C)
add_library(one STATIC s0.c s1.c s2.c s3.c)
add_library(two STATIC s4.c s5.c s6.c s7.c)
add_executable(prog main.c)
target_link_libraries(prog one two)
"""
    write(".", sources | {"main.c": MAIN, "CMakeLists.txt": project})
    need_tool("ninja")
    subprocess.run([need_tool("cmake"), "-B", "b", "-G", "Ninja"], check=True, capture_output=True)
    profile = recorded("cmake", "--build", "b", "-j2")
    steps = Path("b/.ninja_log").read_text().splitlines()[1:]
    assert len(profile.units) - 1 == len(steps) == 12
    kinds = sorted(job.facts[KIND] for job in jobs(profile).values())
    assert (kinds.count("compile"), {j.facts[STATUS] for j in jobs(profile).values()}) == (
        9,
        {"ok"},
    )


@pytest.mark.parametrize("compiler", ["g++", "clang++-19"])
def test_a_link_holds_its_link_time_optimization(compiler):
    cxx = need_tool(compiler)
    body = "".join(f"x = x * {n} + (x >> {n % 31}); if (x == {n}) puts(0);\n" for n in range(1500))
    write(".", {"main.cpp": f"#include <cstdio>\nint main(int x, char **) {{ {body} return x; }}"})
    subprocess.run([cxx, "-O1", "-w", "-flto", "-c", "main.cpp"], check=True)
    write(".", {"Makefile": makefile(f"{cxx} -O2 -w -flto main.o -o prog")})
    profile = recorded("make")
    assert {name: job.facts[KIND] for name, job in jobs(profile).items()} == {"ld prog": "link"}
    assert jobs(profile)["ld prog"].total["cpu"] > 0.8 * profile.total["cpu"]


@pytest.mark.parametrize(("tool", "known_from"), [("make", "files"), ("ninja", "ninja")])
def test_the_critical_path_leads_through_a_generated_source(tool, known_from):
    need_tool("perl")
    write("sub", GRAPH)
    profile = recorded(need_tool(tool), "-C", "sub", "-j2")
    path = sorted((u for u in profile.units if CRITICAL in u.facts), key=lambda u: u.start)
    assert [job.name.split()[0] for job in path] == ["perl", "sub/main.cpp", "ld"]
    assert {job.facts[CRITICAL] for job in path} == {known_from}


@pytest.mark.parametrize(
    ("line", "variable", "limit"),
    [
        ("make", "", "1"),
        ("make -kj3", "", "3"),
        ("make --jobs=4", "", "4"),
        ("make", "-j5", "5"),
        ("make -j", "", None),
        ("ninja -j 3", "", "3"),
        ("ninja", "", None),
    ],
)
def test_how_many_jobs_were_allowed(line, variable, limit, monkeypatch):
    need_tool(line.split()[0])
    monkeypatch.setenv("MAKEFLAGS", variable)
    manifest = "rule r\n  command = sleep 0.1\nbuild x: r\n"
    write(".", {"Makefile": makefile("sleep 0.1"), "build.ninja": manifest})
    (other,) = (unit for unit in recorded(*line.split()).units if unit.name == "(other)")
    assert other.facts.get(JOB_LIMIT) == limit


@pytest.mark.parametrize(
    ("compiler", "options", "is_traced"),
    [
        ("clang++-14", [], True),
        ("clang++-19", [], True),
        ("clang++-19", ["--trace-after"], True),
        ("clang++-19", ["--no-traces"], False),
    ],
)
def test_clang_names_templates_and_headers_also_behind_a_wrapper(compiler, options, is_traced):
    wrapper = f'#!/bin/sh\nexec {need_tool(compiler)} "$@"\n'
    write(".", {"bin/clang": wrapper, "Makefile": makefile("bin/clang -c map.cpp")})
    profile = recorded(*options, "make")
    assert list(jobs(profile)) == ["map.cpp"]
    assert (
        any(cells["name"].startswith("std::map") for cells in rows(profile, "templates"))
        == is_traced
    )
    (header,) = (cells for cells in rows(profile, "headers") if cells["name"].endswith("/map"))
    assert (header["total"].get("cpu", 0) > 0) == is_traced


def test_clang_cl_is_a_job_with_a_trace():
    os.symlink(need_tool("clang-19"), "clang-cl")
    write(".", {"t.cpp": MAIN})
    profile = recorded("./clang-cl", "/nologo", "/c", "t.cpp")
    assert list(jobs(profile)) == ["t.cpp"]
    assert jobs(profile)["t.cpp"].facts["compiler"] == "clang"
    assert rows(profile, "phases")


@pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
@pytest.mark.parametrize("line", ["{stop}; {compile}; {go}", "{stop}\n\t{compile}\n\t{go}"])
def test_a_compile_that_went_unseen_makes_the_list_partial(compiler, line):
    """The build holds ctview, the parent of make's keeper, for the length of one compile."""
    pid = "$$(ps -o ppid= -p $$(ps -o ppid= -p $$PPID))"
    # kill returns before the threads have stopped.
    stop = f"kill -STOP {pid}; while ps -L -o stat= -p {pid} | grep -qv T; do :; done"
    hidden = line.format(stop=stop, compile=f"{need_tool(compiler)} -c t.c", go=f"kill -CONT {pid}")
    recipe = f"all:\n\tgcc -c map.cpp\n\t{hidden}\n\tsleep 0.1\n"
    write(".", {"t.c": "int t;\n", "map.cpp": "#include <map>\n", "Makefile": recipe})
    document = ctview_json("record", "--json", "make")
    assert "t.c" not in [unit["name"] for unit in document["units"]]
    assert document["missed_jobs"]
    assert any("list of jobs is partial" in warning for warning in document["warnings"])
