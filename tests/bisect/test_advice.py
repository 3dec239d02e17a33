"""The lines that bisect prints work when they are pasted, and its words do not mislead."""

from pathlib import Path

import pytest

from tests.bisect.test_bisect import (  # noqa: F401
    ENDS,
    OVERFLOW,
    bisect,
    cures,
    folder,
    plant,
    shell,
)
from tests.bisect.test_builds import append
from tests.support import ctview, need_tool

pytestmark = pytest.mark.real_tools

LINK = "CFLAGS = -O2\np: main.o f1.o\n\tgcc -o $@ $^\n"
WORKING_RULES = {
    "renamed object": "%.o: %.c\n\tgcc $(CFLAGS) -c $< -o $@.tmp && mv $@.tmp $@\n",
    "assembly": "f1.o: f1.s\n\tgcc -c $<\nf1.s: f1.c\n\tgcc $(CFLAGS) -S $<\n",
    "piped assembly": "%.o: %.c\n\tgcc $(CFLAGS) -S $< -o - | as -o $@\n",
}
OBSTACLES = {
    "compiles other files too": "p: main.c f1.c\n\tgcc $(CFLAGS) -o $@ $^\n",
    "has -O2 after $(CFLAGS)": f"{LINK}OPT = -O2\n%.o: %.c\n\tgcc $(CFLAGS) $(OPT) -c $<\n",
    "ignores additions to CFLAGS": f"{LINK}%.o: %.c\n\tgcc -O2 -c $<\n",
}


@pytest.mark.parametrize("kind", WORKING_RULES)
def test_the_make_line_names_the_target_of_the_rule(kind):
    plant({1: OVERFLOW}, count=2)
    Path("Makefile").write_text(LINK + WORKING_RULES[kind])
    result = bisect(build="make")
    assert cures(result) == {"f1.c": ["-fwrapv"]}
    assert result["cmake"] == result["instructions"] == []
    assert shell("make && ./p") == 1
    append("Makefile", result["make"])
    assert shell("make -B && ./p") == 0


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_words_replace_a_make_line_that_would_not_work(obstacle):
    plant({1: OVERFLOW}, count=2)
    Path("Makefile").write_text(OBSTACLES[obstacle])
    result = bisect(build="make")
    assert result["make"] == result["cmake"] == []
    [instruction] = result["instructions"]
    assert obstacle in instruction
    assert "-O0 comes last on this file's command" in instruction


def test_the_cmake_line_for_a_target_in_a_subdirectory():
    plant({1: OVERFLOW}, count=2)
    Path("lib").mkdir()
    Path("f1.c").rename("lib/f1.c")
    Path("lib/CMakeLists.txt").write_text("add_library(f f1.c)\n")
    Path("CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nadd_subdirectory(lib)\n"
        "add_executable(p main.c)\ntarget_link_libraries(p f)\n"
    )
    need_tool("ninja")
    assert shell(f"{need_tool('cmake')} -GNinja -B b -DCMAKE_BUILD_TYPE=Release") == 0
    result = bisect(build="ninja -C b", test="b/p")
    assert result["make"] == []
    assert shell("ninja -C b && b/p") == 1
    append("CMakeLists.txt", result["cmake"])
    assert shell("ninja -C b && b/p") == 0


def test_a_file_without_code_is_not_called_the_place_of_the_bug():
    Path("data.c").write_text(
        "struct { char buffer[8];\n#ifndef __OPTIMIZE__\nchar padding[8];\n#endif\n"
        "char flag; } data;\nchar *buffer = data.buffer, *flag = &data.flag;\n"
    )
    Path("bug.c").write_text(
        "extern char *buffer, *flag;\nint main(void) { buffer[8] = 1; return *flag; }\n"
    )
    done = ctview("bisect", *ENDS, "--build", "gcc bug.c data.c -o p", "--test", "./p")
    said = " ".join(done.stdout.split())
    assert "data.c" in said
    assert "This file has no code" in said
    assert "The bug is probably in another file" in said
