"""`ctview bisect` on unusual builds of three files."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.bisect.test_bisect import ENDS, MAKE, OVERFLOW, bisect, cures, plant, refusal, shell
from tests.support import need_tool

pytestmark = pytest.mark.real_tools
FOUND = {"f2.c": ["-fwrapv"]}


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
    assert "only 1 file" in refusal(build="make")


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
    assert [each["only_with"] for each in result["files"]] == [["m.c"], ["a.c"]]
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
    assert {each["name"]: each["only_with"] for each in result["files"]} == {"f1.c": []}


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
