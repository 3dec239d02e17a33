"""`ctview bisect` on unusual builds of three files."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.bisect.test_bisect import ENDS, MAKE, OVERFLOW, bisect, cures, plant, refusal, shell
from tests.support import ctview, need_tool

pytestmark = pytest.mark.real_tools
FOUND = {"f2.c": ["-fwrapv"]}
HEADER = "#pragma once\n" + OVERFLOW.replace("int NAME", "static inline int wraps")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "a b").mkdir()
    monkeypatch.chdir(tmp_path / "a b")
    need_tool("make")


def script(name, text, shell="sh"):
    Path(name).write_text(f"#!/usr/bin/env {shell}\n{text}\n")
    Path(name).chmod(0o755)


def append(name, lines):
    with open(name, "a") as file:
        file.write("\n".join(lines) + "\n")


@pytest.mark.parametrize("launcher", ["ccache", "./wrap", "./sccache"])
def test_a_compiler_behind_a_launcher(launcher):
    script("wrap", 'exec "$@"', "bash")
    script("sccache", 'case "$*" in *.c) touch cached;; esac; exec "$@"')
    program = launcher if "/" in launcher else need_tool(launcher)
    plant({2: OVERFLOW}, count=3, compiler=f"{program} gcc")
    assert cures(bisect()) == FOUND
    assert not Path("cached").exists()  # it would keep an object under flags that it never saw


def test_an_option_of_another_compiler_keeps_its_value():
    script("ifx", '[ "$1 $2" = "-fp-model precise" ] && shift 2 && exec gcc "$@"')
    plant({2: OVERFLOW}, count=3, compiler="./ifx -fp-model precise")
    result = bisect()
    assert cures(result) == FOUND
    assert "-no-vec" in result["warnings"][0]  # GCC refuses it, so it is not ruled out


def test_probes_and_a_build_that_does_not_clean():
    plant({2: OVERFLOW}, count=3)
    probe = "cp f1.c t$$.c; gcc -c t$$.c; rm t$$.?; gcc -c f1.c -o /dev/null"
    assert cures(bisect(build=f"{probe} && make")) == FOUND


def test_a_build_that_compiles_only_a_part_is_named_as_the_cause():
    plant({2: OVERFLOW}, count=3)
    assert shell("make f2.o main.o") == 0
    assert "when compiling 1 file," in refusal(build="make")


def test_a_language_that_is_named_in_a_command_that_links():
    plant({2: OVERFLOW}, count=3)
    assert cures(bisect(build="gcc -x c *.c -o p")) == FOUND


def test_a_bug_that_needs_link_time_optimization():
    Path("a.c").write_text("int next(int x) { return x + 1; }\n")
    Path("m.c").write_text(
        "int next(int); volatile int big = 2147483647;\n"
        "int main() { int x = big; return !(next(x) < x); }\n"
    )
    result = bisect("--good=-O2", "--bad=-O2 -flto", build="gcc -c a.c m.c && gcc a.o m.o -o p")
    assert [file["only_with"] for file in result["files"]] == [["m.c"], ["a.c"]]
    assert "link-time optimization" in result["warnings"][0]


def test_the_make_line_covers_each_object_and_undoes_the_bad_flags():
    plant({2: "int NAME(void) {\n#ifdef __FAST_MATH__\nreturn 1;\n#endif\nreturn 0; }\n"}, count=3)
    rules = [
        "q: f1.o twin.o main.o\n\t$(CC) -o $@ $^",
        "twin.o: f2.c\n\t$(CC) $(CFLAGS) -c $< -o $@",
    ]
    append("Makefile", rules)
    result = bisect("--good=-O1", "--bad=-O2 -ffast-math -DX", build="make p q", test="./p && ./q")
    assert "-DX" in result["warnings"][0]
    append("Makefile", result["make"])
    assert shell("make clean && make p q CFLAGS='-O2 -ffast-math' && ./p && ./q") == 0


def test_a_file_is_no_partner_if_the_other_fails_without_it():
    marked = "int NAME(void) {\n#ifdef __OPTIMIZE__\nreturn %d;\n#endif\nreturn 0; }\n"
    plant({1: marked % 3, 2: marked % -2, 3: marked % 1}, count=4, allowed=1)
    result = bisect()
    assert {file["name"]: file["only_with"] for file in result["files"]} == {"f1.c": []}


def test_a_changed_test_script_overrules_the_verdicts_from_before_an_interruption():
    plant({1: OVERFLOW, 3: OVERFLOW}, count=4)
    Path("main.c").write_text(
        "int f1(void), f3(void);\nint main(int n, char **v) { return n > 1 ? f3() : f1(); }\n"
    )
    script("check", "echo >>runs; [ $(wc -l <runs) = 12 ] && kill $1; . ../case")
    Path("../case").write_text("./p\n")
    arguments = ["bisect", *ENDS, "--build", MAKE, "--test", "./check $PPID", "--json"]
    assert "f1.c alone at -O2: the test fails" in ctview(*arguments).stderr
    Path("../case").write_text("./p other\n")
    done = ctview(*arguments)
    assert "new runs contradict earlier ones" in done.stderr
    assert cures(json.loads(done.stdout)) == {"f3.c": ["-fwrapv"]}


def test_cxx_modules_and_a_checker_that_cmake_runs_before_the_compiler():
    clang = f"{need_tool('clang++-19')} -std=c++20"
    script("tidy", "true")
    exported = OVERFLOW.replace("int NAME", "export int wraps")
    Path("w.cppm").write_text(f"export module w;\n{exported}")
    Path("m.cpp").write_text("import w;\nint main() { return wraps(); }\n")
    steps = [
        "rm -f w.pcm",
        f"{clang} -fmodule-output=w.pcm -c w.cppm -o w.o",
        f"{need_tool('cmake')} -E __run_co_compile --tidy=./tidy --source=m.cpp -- "
        f"{clang} -fmodule-file=w=w.pcm -c m.cpp -o m.o",
        f"{clang} w.o m.o -o p",
    ]
    result = bisect(build=" && ".join(steps))
    assert cures(result) == {"w.cppm": []}
    assert "untested with -fwrapv" in result["warnings"][0]  # its importers would need it too


def test_tools_that_get_the_compile_command_are_left_alone():
    script("my-tidy", 'echo "$*" >>tool.log')
    script("check-cc", '[ "$1" = --version ] || echo "$*" >>tool.log')
    plant({2: OVERFLOW}, count=3)
    line = "f1.c -- gcc -c f1.c -o f1.o"
    assert cures(bisect(build=f"./my-tidy {line} && ./check-cc {line} && make")) == FOUND
    assert set(Path("tool.log").read_text().splitlines()) == {line}


@pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
def test_precompiled_headers_under_cmake(compiler):
    plant({2: "int NAME(void) { return wraps(); }\n"}, count=3)
    Path("all.h").write_text(HEADER)
    Path("CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nadd_executable(p f1.c f2.c main.c)\n"
        "target_precompile_headers(p PRIVATE all.h)\ntarget_compile_options(p PRIVATE -Werror)\n"
    )
    need_tool("ninja")
    assert shell(f"CC={need_tool(compiler)} {need_tool('cmake')} -GNinja -B b") == 0
    assert cures(bisect(build="ninja -C b", test="b/p")) == FOUND
    assert shell("ninja -C b && b/p") == 0


@pytest.mark.parametrize(
    ("compiler", "precompiled", "options"),
    [
        ("gcc", "out/all.h.gch", "-Iout -include all.h"),
        ("clang-19", "inc/all.h.pch", "-include inc/all.h"),
        ("clang-14", "out/other.pch", "-include-pch out/other.pch"),
    ],
)
def test_precompiled_headers_under_make(compiler, precompiled, options):
    plant({2: "int NAME(void) { return wraps(); }\n"}, count=3, compiler=need_tool(compiler))
    Path("out").mkdir()
    Path("inc").mkdir()
    Path("inc/all.h").write_text(HEADER)
    rule = f"{precompiled}:\n\t$(CC) -x c-header inc/all.h -o $@"
    flags = f"CFLAGS += -Werror -Winvalid-pch {options}"
    append("Makefile", [flags, f"f1.o f2.o main.o: {precompiled}", rule])
    if compiler != "gcc":  # ctview then never sees it being made
        assert shell(f"make {precompiled}") == 0
    assert cures(bisect()) == FOUND


@pytest.mark.parametrize("is_edited", [False, True])
def test_after_a_kill_it_resumes_unless_a_header_outside_the_folder_was_edited(is_edited):
    Path("../include").mkdir()
    Path("../include/big.h").write_text("#define BIG 2147483647\n")
    text = '#include "big.h"\n' + OVERFLOW.replace("2147483647", "BIG")
    plant({2: text}, count=3, compiler="gcc -I../include")
    test = "echo >>runs; [ $(wc -l <runs) = 5 ] && kill -9 $PPID; ./p"
    command = [sys.executable, "-m", "ctview", "bisect", *ENDS, "--build", MAKE, "--test", test]
    settings = {**os.environ, "TMPDIR": str(Path.cwd().parent)}
    assert subprocess.run(command, capture_output=True, env=settings).returncode == -9
    if is_edited:
        Path("../include/big.h").write_text("#define BIG 1\n")
    said = subprocess.run(command, capture_output=True, text=True).stderr
    assert ("resuming after step 4" in said) != is_edited
    assert ("(-O0) the test fails" in said) == is_edited
