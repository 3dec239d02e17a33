"""`ctview bisect` on planted bugs, with real compilers."""

import json
import os
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.live.watched import started, until
from tests.support import ctview, ctview_json, need_tool

pytestmark = pytest.mark.real_tools

OVERFLOW = """static volatile int big = 2147483647;
int NAME(void) { int x = big, y = x + 1; return !(y < x); }
"""
ALIASING = """__attribute__((noinline))
static int set(int *i, float *f) { *i = 1; *f = 0; return *i; }
static int cell; static int *volatile where = &cell;
extern "C" int NAME() { return set(where, reinterpret_cast<float *>(where)); }
"""
# A compensated sum, whose correction -ffast-math takes for zero.
SUMMING = """module m2
contains
integer function f2()
  real :: s, c, y, t
  real, volatile :: small
  integer :: i
  small = 1e-8; s = 1; c = 0
  do i = 1, 100000
    y = small - c; t = s + y; c = t - s; c = c - y; s = t
  end do
  f2 = merge(0, 1, s > 1.0005)
end function
end module
"""
OPTIMIZED = "int NAME(void) {\n#ifdef __OPTIMIZE__\nreturn 1;\n#endif\nreturn 0; }\n"
MAKE = "make clean && make -j2"
ENDS = ["--good=-O0", "--bad=-O2"]
ENDS_AND_REST, TO_CONFIRM = 8, 12  # runs of a repeatable test


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    need_tool("make")


def plant(bugs, *, count=8, suffix="c", compiler="gcc", allowed=0):
    """The program fails if more than `allowed` of its functions return 1."""
    linkage = 'extern "C" ' if suffix == "cpp" else ""
    for n in range(1, count):
        plain = f"{linkage}int NAME(void) {{ int z = {n}; return z - {n}; }}\n"
        Path(f"f{n}.{suffix}").write_text(bugs.get(n, plain).replace("NAME", f"f{n}"))
    calls = [f"f{n}()" for n in range(1, count)]
    declared = "".join(f"{linkage}int {call};\n" for call in calls)
    Path(f"main.{suffix}").write_text(
        f"{declared}int main() {{ return {'+'.join(calls)} > {allowed}; }}\n"
    )
    Path("Makefile").write_text(
        f"CC = {compiler}\nCXX = $(CC)\nCFLAGS = -MMD\n"
        f"p: $(patsubst %.{suffix},%.o,$(wildcard *.{suffix}))\n\t$(CC) -o $@ $^\n"
        "clean:\n\trm -f *.o *.d p\n-include *.d\n"
    )


def bisect(*flags, build=MAKE, test="./p"):
    return ctview_json("bisect", *(flags or ENDS), "--build", build, "--test", test, "--json")


def refusal(*flags, build=MAKE, test="./p"):
    done = ctview("bisect", *(flags or ENDS), "--build", build, "--test", test)
    assert (done.returncode, done.stdout) == (2, "")
    return done.stderr


def cures(result):
    return {file["name"]: file["cures"] for file in result["files"]}


def shell(line):
    return subprocess.run(line, shell=True, capture_output=True).returncode


def test_an_overflow_in_c_with_each_form_compiled_once():
    Path("my-gcc").write_text(f'#!/bin/sh\necho "$*" >>{Path.cwd()}/calls\nexec gcc "$@"\n')
    Path("my-gcc").chmod(0o755)
    plant({7: OVERFLOW}, count=12, compiler="./my-gcc")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = bisect(test="echo >>runs; ./p")
    assert cures(result) == {"f7.c": ["-fwrapv"]}
    assert (
        result["steps"]
        == Path("runs").read_text().count("\n")
        <= ENDS_AND_REST + 5 + 2 * TO_CONFIRM + 3
    )
    compiles = Counter(line for line in Path("calls").read_text().splitlines() if " -c " in line)
    assert len(compiles) >= 24 and set(compiles.values()) == {1}
    assert before == {path: path.read_bytes() for path in before}
    assert shell("make CFLAGS=-O2 && ./p") == 1
    with open("Makefile", "a") as makefile:
        makefile.write("\n".join(result["make"]) + "\n")
    assert shell("make clean && make CFLAGS=-O2 && ./p") == 0


def test_an_aliasing_bug_in_cxx_under_cmake_and_ninja():
    plant({2: ALIASING}, count=3, suffix="cpp")
    lists = "cmake_minimum_required(VERSION 3.16)\nproject(p CXX)\nfile(GLOB S *.cpp)\n"
    Path("CMakeLists.txt").write_text(lists + "add_executable(p ${S})\n")
    need_tool("ninja")
    configure = f"{need_tool('cmake')} -GNinja -B b -DCMAKE_CXX_COMPILER={need_tool('clang++-19')}"
    result = bisect(build=f"test -d b || {configure}; ninja -C b", test="b/p")
    assert cures(result) == {"f2.cpp": ["-fno-strict-aliasing"]}
    assert (
        shell("grep -rqi -e 'ctview' b/CMakeCache.txt b/build.ninja b/CMakeFiles/rules.ninja") == 1
    )
    with open("CMakeLists.txt", "a") as file:
        file.write("\n".join(result["cmake"]) + "\n")
    assert shell(f"{configure} -DCMAKE_CXX_FLAGS=-O2 && ninja -C b && b/p") == 0


@pytest.mark.parametrize(("tool", "count"), [("make", 4), ("ninja", 3)])
def test_a_floating_point_difference_in_fortran_with_modules(tool, count):
    numbers, fc = range(1, count), need_tool("gfortran")
    for n in numbers:
        plain = (
            f"module m{n}\ncontains\ninteger function f{n}()\nf{n} = 0\nend function\nend module\n"
        )
        Path(f"f{n}.f90").write_text(SUMMING if n == 2 else plain)
    uses, sums = (
        "".join(form.format(n) for n in numbers) for form in ("use m{}\n", "k = k + f{}()\n")
    )
    Path("main.f90").write_text(f"program p\n{uses}k = 0\n{sums}if (k > 0) stop 1\nend\n")
    objects = " ".join(f"f{n}.o" for n in numbers)
    Path("Makefile").write_text(
        f"p: main.o {objects}\n\t{fc} -o $@ $^\nmain.o: {objects}\n%.o: %.f90\n\t{fc} -c $<\n"
        "clean:\n\trm -f *.o *.mod p\n"
    )
    Path("CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(p Fortran)\n"
        "file(GLOB S *.f90)\nadd_executable(p ${S})\n"
    )
    build, test = MAKE, "./p"
    if tool == "ninja":
        assert shell(f"{need_tool('cmake')} -GNinja -B b") == 0
        build, test = f"{need_tool(tool)} -C b clean && ninja -C b", "b/p"
    result = bisect("--good=-O1", "--bad=-O3 -ffast-math", build=build, test=test)
    assert cures(result) == {"f2.f90": ["-fno-associative-math"]}


def test_two_separate_culprits():
    plant({3: OVERFLOW, 6: OPTIMIZED})
    result = bisect()
    assert cures(result) == {"f3.c": ["-fwrapv"], "f6.c": []}
    assert result["search_steps"] <= ENDS_AND_REST + 2 * (5 + TO_CONFIRM)
    assert [file["only_with"] for file in result["files"]] == [[], []]


def test_a_pair_that_fails_only_together():
    plant({1: OVERFLOW, 3: OVERFLOW}, count=4, allowed=1)
    found = {file["name"]: (file["only_with"], file["cures"]) for file in bisect()["files"]}
    assert found == {"f1.c": (["f3.c"], ["-fwrapv"]), "f3.c": (["f1.c"], ["-fwrapv"])}


def test_one_command_that_compiles_and_links_and_a_test_that_hangs():
    plant({2: OVERFLOW}, count=4)
    test = "./p || { mkdir hung && sleep 600; }"  # only its first failure takes that long
    result = bisect(*ENDS, "--timeout=3", build="gcc *.c -o p", test=test)
    assert cures(result) == {"f2.c": ["-fwrapv"]}


@pytest.mark.parametrize(
    ("flags", "settings", "words"),
    [
        (
            ["--good=-O1", "--bad=-O2"],
            {"test": "echo wrong; false"},
            "(-O1) the test fails. Output: wrong",
        ),
        (ENDS, {"test": "true"}, "with the bad flags (-O2) the test passes"),
        (ENDS, {"test": "rm flip || ! touch flip"}, "the test is flaky"),
        (ENDS, {"test": "exit 125"}, "the test exits with 125"),
        (ENDS, {"build": "true"}, "ctview saw no compile in the build"),
        (["--good=-fnonsense", "--bad=-O2"], {}, "the build fails. Output: "),
        (["--good=-O0 -flto", "--bad=-O2 -flto"], {"test": "true"}, "add -fno-lto to both"),
    ],
)
def test_ends_that_are_not_as_given(flags, settings, words):
    plant({2: OVERFLOW}, count=3)
    assert words in refusal(*flags, **settings)


def test_it_resumes_after_ctrl_c():
    plant({2: OVERFLOW}, count=5)
    test = "echo >>runs; if [ $(wc -l <runs) = 6 ]; then touch waiting; sleep 600; fi; ./p"
    command = [sys.executable, "-m", "ctview", "bisect", *ENDS, "--build", MAKE, "--test", test]
    with started(*command) as process:
        until(Path("waiting").exists)
        os.kill(process.pid, signal.SIGINT)
        assert process.wait(30) == 130
    done = subprocess.run([*command, "--json"], capture_output=True, text=True)
    assert "resuming after step 5" in done.stderr
    result = json.loads(done.stdout)
    assert cures(result) == {"f2.c": ["-fwrapv"]}
    assert Path("runs").read_text().count("\n") == result["steps"] + 1  # the one that was cut


@pytest.mark.parametrize(
    "name",
    ["-ffast-math", "-ffp-contract=off", "-fwrapv", "-prec-div", "-fp-model precise", "pragma"],
)
def test_explain_knows_the_options(name):
    assert ctview_json("explain", *name.split(), "--json")["kind"] == "option"
