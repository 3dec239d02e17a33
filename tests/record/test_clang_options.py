"""Which builds are known not to notice Clang's trace option, and what guards the disk."""

import os
import resource
import shlex
import shutil
import subprocess
import threading
from pathlib import Path

import pytest

from ctview.record import clang_options
from ctview.record.plain_build import reason_to_trace_after
from ctview.toolchain import tool_queries
from ctview.toolchain.build_commands import literal_commands
from tests.record.trees import MAIN, contents, write
from tests.support import need_tool

pytestmark = pytest.mark.real_tools

NO_CLANG = "ctview found no sign that the build command runs Clang"
SHELL = "a build step uses shell syntax that ctview cannot check"
REGENERATES = "build.ninja is out of date, so its commands may change"
PROJECT = {
    "a.c": MAIN,
    "b.cpp": "int b;\n",
    "sub/b.cpp": "int c;\n",
    "pch/p.h": "int p();\n",
    "CMakeLists.txt": """cmake_minimum_required(VERSION 3.16)
project(p C CXX)
file(GLOB SOURCES CONFIGURE_DEPENDS *.c)
add_library(s STATIC b.cpp sub/b.cpp)
target_precompile_headers(s PRIVATE pch/p.h)
add_library(d SHARED b.cpp)
set_target_properties(d PROPERTIES VERSION 1.2 SOVERSION 1)
target_compile_definitions(d PRIVATE "TEXT=\\"a $b\\"")
add_executable(a ${SOURCES})
target_link_libraries(a s d)
add_custom_target(stamp COMMAND clang-19 --version)
""",
    "meson.build": """project('p', 'c', 'cpp', default_options: ['warning_level=3'])
s = static_library('s', 'b.cpp', 'sub/b.cpp', cpp_pch: 'pch/p.h')
d = shared_library('d', 'b.cpp', version: '1.2.3', cpp_args: '-DTEXT="a b"')
executable('a', 'a.c', link_with: [s, d], dependencies: dependency('threads'))
""",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    need_tool("clang-19"), need_tool("ninja")
    monkeypatch.chdir(tmp_path)
    # The questions must change no file even on a kernel without Landlock.
    monkeypatch.setattr(tool_queries, "limit_writes_to", bool)


def reason(line, **variables):
    before = contents(".")
    environment = {"PATH": os.environ["PATH"], "CCACHE_DISABLE": "1", **variables}
    found = reason_to_trace_after(shlex.split(line), environment)
    assert contents(".") == before
    return found


def configure(line):
    write(".", PROJECT)
    environment = {**os.environ, "CC": "clang-19", "CXX": "clang++-19"}
    need_tool(line.split()[0])
    subprocess.run(line.split(), env=environment, check=True, capture_output=True)


def write_manifest(step, more=""):
    text = "rule run\n command = $line\nbuild o/a.o: run\n line = clang-19 -c a.c -o o/a.o\n"
    write(".", {"build.ninja": f"{text}build last: run o/a.o\n line = {step}\n{more}"})


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("clang-19 -O2 -g -Wall -fPIC -march=native -Iinclude -DA=1 -c a.c -o a.o", None),
        ("clang++-19 a.cpp b.o libc.so.1 -flto -Wl,--as-needed -lm -o a", None),
        ("clang-14 -c a.c", "clang-14 is Clang 14"),
        (
            "clang-19 -c a.c -ftime-trace",
            "-ftime-trace is not known to be harmless with -ftime-trace",
        ),
        ("clang-19 -c a.c -fmodules", "-fmodules is not known to be harmless with -ftime-trace"),
        ("clang-19 -c a.c -v", "-v is not known to be harmless with -ftime-trace"),
        (
            "clang-19 -c a.c -Xclang -load",
            "-Xclang -load is not known to be harmless with -ftime-trace",
        ),
        ("clang-19 -c a.cppm", "a.cppm is not known to be harmless with -ftime-trace"),
        ("clang-19 @options.c", "@options.c is not known to be harmless with -ftime-trace"),
        (
            "clang-19 a.o -Wl,-plugin,x.so",
            "-Wl,-plugin,x.so is not known to be harmless with -ftime-trace",
        ),
        (
            "clang-19 --target=aarch64-apple-macos -c a.c",
            "clang-19 compiles for aarch64-apple-macos",
        ),
        ("gcc -c a.c", NO_CLANG),
        ("make", NO_CLANG),
        ("sh -c 'clang-19 -c a.c'", NO_CLANG),
    ],
)
def test_a_direct_call(line, expected):
    need_tool(line.split()[0])
    assert reason(line) == expected


@pytest.mark.parametrize("name", ["CCC_OVERRIDE_OPTIONS", "CC_PRINT_OPTIONS", "RC_DEBUG_OPTIONS"])
def test_a_variable_that_clang_reads(name):
    assert reason("clang-19 -c a.c", **{name: "1"}) == f"{name} is set"


def test_a_limit_on_file_size():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 40, limits[1]))
    try:
        assert reason("clang-19 -c a.c") == "file size is limited"
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_wrappers_and_other_modes_of_clang():
    write(".", {"clang": '#!/bin/sh\nexec clang-19 "$@"\n', "ninja": '#!/bin/sh\nninja "$@"\n'})
    os.symlink(need_tool("clang-19"), "clang-cl")
    write_manifest(":")
    assert reason("./clang -c a.c") == "clang is a script"
    assert (
        reason("./clang-cl -c a.c")
        == "ctview cannot verify that -ftime-trace has no effect on clang-cl"
    )
    assert reason("./ninja") == NO_CLANG


def test_the_options_of_clangs_own_configuration_file_count():
    shutil.copy(need_tool("clang-19"), "clang")
    write(".", {"clang.cfg": "# a comment\n-DMINE\n$-Wl,-L,<CFGDIR>\n"})
    assert reason("./clang -c a.c") is None
    write(".", {"clang.cfg": "-frecord-command-line\n"})
    assert (
        reason("./clang -c a.c")
        == "-frecord-command-line is not known to be harmless with -ftime-trace"
    )


def test_ccache_must_only_run_the_compiler():
    os.symlink(need_tool("ccache"), "clang-19")
    write_manifest("ccache clang-19 -c b.c")
    assert reason("ninja") is None
    assert reason("./clang-19 -c a.c") is None
    assert (
        reason("ninja", CCACHE_PREFIX="distcc")
        == "ccache is enabled, or its configuration changes how the compiler is run"
    )


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("rm -f l.a && ar qc l.a o/a.o && ranlib l.a && ln -s l.a m.a", None),
        ("gcc -O2 -c b.c", None),
        ("gcc -wrapper ./x -c b.c", "-wrapper ./x is not known to be harmless with -ftime-trace"),
        ("clang-14 -c b.c", "clang-14 is Clang 14"),
        ("python3 generate.py", "ctview cannot verify that -ftime-trace has no effect on python3"),
        (
            "ulimit -f 20 && clang-19 -c b.c",
            "ctview cannot verify that -ftime-trace has no effect on ulimit",
        ),
        ("clang-19 -c b.c $$FLAGS", SHELL),
        ("clang-19 -c b.c 2>log", SHELL),
    ],
)
def test_every_step_of_the_targets_counts(step, expected):
    need_tool("clang-14")
    write_manifest(step)
    assert reason("ninja -j2") == expected
    assert reason("ninja o/a.o") is None


@pytest.mark.parametrize(
    ("content", "expected"),
    [("o/a.o -lm", None), ("-v", "-v is not known to be harmless with -ftime-trace")],
)
def test_ninjas_response_files_are_read(content, expected):
    write_manifest("clang-19 @l.rsp", f" rspfile = l.rsp\n rspfile_content = {content}\n")
    assert reason("ninja") == expected


def test_steps_that_ninja_does_not_list():
    generator = "build made.h: run\n line = touch made.h\n"
    write_manifest(":", f"{generator}build checked: phony o/a.o |@ made.h\n")
    assert (
        reason("ninja checked")
        == "build.ninja uses validations or dyndep files, which can add steps that "
        "`ninja -t commands` omits, so ctview cannot check them"
    )
    write_manifest("clang-19 -c b.c", f" depfile = b.d\n{generator}")
    assert reason("ninja last") is None
    write(".", {"b.d": "last: made.h\n"})
    assert (
        reason("ninja last")
        == "a depfile may make ninja run a step that `ninja -t commands` omits, so ctview "
        "cannot check that step"
    )
    write_manifest(":", "build build.ninja: run\n line = ./configure\n")
    assert reason("ninja last") == "an unrecognized command generates build.ninja"


def test_a_gcc_build_is_asked_nothing(monkeypatch):
    monkeypatch.setattr(tool_queries.ToolQueries, "ask", None)
    write(".", {"build.ninja": "rule cc\n command = gcc -c a.c\nbuild a.o: cc\n"})
    assert reason("ninja") == NO_CLANG


@pytest.mark.parametrize("build_type", ["Debug", "Release"])
def test_a_cmake_project(build_type):
    configure(f"cmake -S . -B build -G Ninja -DCMAKE_BUILD_TYPE={build_type}")
    assert reason("ninja -C build") is None
    assert reason("cmake --build build -j 2 --clean-first") is None
    assert reason("cmake --build build --target a d -- -k 0") is None
    assert (
        reason("cmake --build build --target a stamp")
        == "ctview cannot verify that -ftime-trace has no effect on cd"
    )
    assert reason("ninja -C build -t clean") == NO_CLANG
    subprocess.run(["ninja", "-C", "build"], check=True, capture_output=True)
    assert reason("ninja -C build") is None
    write(".", {"new.c": ""})
    assert reason("ninja -C build") == REGENERATES
    os.unlink("new.c")
    Path("CMakeLists.txt").touch()
    assert reason("ninja -C build") == REGENERATES


@pytest.mark.parametrize("options", ["--buildtype=debug", "--buildtype=release -Db_lto=true"])
def test_a_meson_project(options):
    configure(f"meson setup build {options}")
    assert reason("meson compile -C build -j 2") is None
    assert reason("meson compile -C build a") == NO_CLANG
    assert (
        reason("ninja -C build test")
        == "ctview cannot verify that -ftime-trace has no effect on meson"
    )
    os.utime("meson.build", (4e9, 4e9))
    assert reason("ninja -C build") == REGENERATES


def test_quoted_words_are_literal():
    line = r"""a -DX="\"b c\"" '$d;' e\ f && :"""
    assert literal_commands(line) == [["a", '-DX="b c"', "$d;", "e f"], [":"]]


@pytest.mark.parametrize(
    "line", ['a "$b"', "a `b`", "a; b", "a | b", "a & b", "a *.c", "a ~/b", "a #b", "a 'b", "a &&"]
)
def test_other_shell_syntax_is_refused(line):
    assert literal_commands(line) is None


@pytest.mark.parametrize(
    ("free_gib", "is_tracing", "is_kept"), [(50, True, True), (5, False, True), (0.9, False, False)]
)
def test_traces_give_way_when_the_disk_fills(monkeypatch, free_gib, is_tracing, is_kept):
    write(".", {"traces/a.json": "", "ctview": "-ftime-trace"})
    os.truncate("traces/a.json", 1 << 30)
    monkeypatch.setattr(clang_options, "_free_bytes", lambda _: free_gib * (1 << 30))
    is_over = threading.Event()
    is_over.set()
    clang_options.guard_space(Path("traces"), Path("ctview"), is_over)
    assert Path("ctview").read_text() == ("-ftime-trace" if is_tracing else "")
    assert os.path.exists("traces/a.json") == is_kept
