"""A compile that runs again writes nothing outside scratch."""

import os
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from ctview.experiment import runner as runner_module
from ctview.experiment.preprocess import preprocess
from ctview.experiment.runner import Runner
from ctview.model.errors import Cancelled
from ctview.toolchain.compile import compiles_of, family_of
from ctview.toolchain.write_limit import limit_writes_to
from tests.live.watched import until
from tests.record.trees import MAIN, contents, write
from tests.support import need_tool, unavailable

pytestmark = pytest.mark.real_tools

SHARED = [
    "-MD",
    "-MMD -MP -MT a.o -MF o/a.d",
    "-MD -MFo/a.d",
    "-Wp,-MD,o/a.d",
    "-save-temps",
    "-save-temps=obj",
    "--save-temps",
    "-g -gsplit-dwarf",
    "--coverage",
    "-fstack-usage",
    "-O2 -fsave-optimization-record",
]
GCC = [
    "-save-temps=cwd",
    "-fdump-tree-original=dump.txt -fdump-rtl-expand",
    "-O2 -fopt-info-all=info.txt",
    "-aux-info aux.txt",
    "-Xpreprocessor -MD -Xpreprocessor a.d",
    "-Wa,-adhln=a.lst",
    "-fcallgraph-info -dumpdir o/ -dumpbase x",
    "--coverage -fprofile-note=note.gcno",
]
CLANG = [
    "-MJ o/a.json",
    "-ftime-trace",
    "--serialize-diagnostics a.dia",
    "-gen-cdb-fragment-path o",
    "-fproc-stat-report=stat.csv",
    "-O2 -foptimization-record-file=a.yaml",
    "-fmodules -fmodules-cache-path=cache",
    "-fmodules",
    "-Xclang -dependency-file -Xclang a.d -Xclang -MT -Xclang a.o",
    "-Xclang -header-include-file -Xclang headers.txt -Xclang -stats-file=stats.json",
    "-fdebug-compilation-dir . -DNEXT",
]
OPTIONS = {
    "gcc": SHARED + GCC,
    "clang-14": SHARED + CLANG,
    "clang-19": [*SHARED, *CLANG, "-ftime-trace=o/"],
}


@pytest.fixture(autouse=True)
def tree(tmp_path, monkeypatch):
    files = {"a.c": f'#include "m.h"\n{MAIN}', "m.h": "", "o/a.o": "mine", "o/a.json": "{}"}
    write(tmp_path, files | {"module.modulemap": 'module m { header "m.h" }'})
    monkeypatch.chdir(tmp_path)
    for variable in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(variable, str(tmp_path))


@pytest.fixture(params=["with Landlock", "without"])
def runner(request, monkeypatch, tmp_path):
    if request.param == "without":
        monkeypatch.setattr(runner_module, "limit_writes_to", lambda folder: False)
    else:
        need_landlock(tmp_path)
    with Runner() as runner:
        assert runner.is_confined == (request.param != "without")
        yield runner
    assert not os.path.exists(runner.scratch)


def need_landlock(folder):
    with ThreadPoolExecutor(1) as thread:
        if not thread.submit(limit_writes_to, str(folder)).result():
            unavailable("the kernel has no Landlock")


def compile_of(compiler, line, **variables):
    words = [need_tool(compiler), *shlex.split(line)]
    (found,) = compiles_of(words, os.getcwd(), family_of(compiler), os.environ | variables)
    return found


def assert_stays_in_scratch(runner, compile_):
    before = contents(".")
    outcome = runner.run(compile_)
    assert outcome.ok, (compile_.words(), outcome.diagnostics)
    assert contents(".") == before, compile_.words()
    assert Path(outcome.output).is_relative_to(runner.scratch)
    assert Path(outcome.output).read_bytes().startswith(b"\x7fELF")
    assert outcome.cpu > 0 < outcome.peak


@pytest.mark.parametrize("compiler", OPTIONS)
def test_every_option_that_writes_a_file(runner, compiler):
    for options in OPTIONS[compiler]:
        assert_stays_in_scratch(runner, compile_of(compiler, f"-c a.c -o o/a.o {options}"))
    variables = {
        "DEPENDENCIES_OUTPUT": "a.d",
        "CC_PRINT_HEADERS": "1",
        "CC_PRINT_HEADERS_FILE": "h",
    }
    assert_stays_in_scratch(runner, compile_of(compiler, "a.c -lm", **variables))


@pytest.mark.parametrize("options", ["", "-Jo", "-J o"])
def test_fortran_reads_the_builds_modules_and_writes_its_own_in_scratch(runner, options):
    first = "module first\ninteger :: n\nend module\n"
    write(".", {"first.f90": first, "second.f90": "module second\nuse first\nend module\n"})
    subprocess.run([need_tool("gfortran"), "-c", "first.f90", *options.split()], check=True)
    assert_stays_in_scratch(runner, compile_of("gfortran", f"-c second.f90 {options}"))


def test_the_bitcode_for_a_thin_link_is_not_written(runner):
    before = contents(".")
    assert runner.run(compile_of("clang-19", "-c a.c -flto=thin -fthin-link-bitcode=a.bc")).ok
    assert contents(".") == before


def test_a_fortran_wrapper_gets_the_module_option_of_its_compiler(runner):
    wrapper = f'#!/bin/sh\nexec {need_tool("gfortran")} "$@"\n'
    write(".", {"mpif90": wrapper, "first.f90": "module first\nend module\n"})
    assert_stays_in_scratch(runner, compile_of("./mpif90", "-c first.f90"))


@pytest.mark.parametrize("is_absolute", [False, True])
@pytest.mark.parametrize(
    ("generate", "use"),
    [
        ("-fprofile-generate", "-fprofile-use"),
        ("-fprofile-generate=data", "-fprofile-use=data"),
        ("-fprofile-generate -fprofile-dir=data", "-fprofile-use -fprofile-dir=data"),
    ],
)
def test_gcc_finds_the_profile_of_a_moved_object(runner, generate, use, is_absolute):
    line = f"-O2 -Werror -c a.c -o {os.path.abspath('o/a.o') if is_absolute else 'o/a.o'}"
    build = f"gcc {line} {generate} && gcc o/a.o {generate} && ./a.out && gcc {line} {use}"
    need_tool("gcc")
    subprocess.run(build, shell=True, check=True)
    assert_stays_in_scratch(runner, compile_of("gcc", f"{line} {use}"))


SCANNED = "-std=c++20 -fmodules-ts -fmodule-mapper=o/s.o.modmap -MD -x c++ -c s.cpp -o o/s.o"


@pytest.mark.parametrize(
    "module_map", [{"o/s.o.modmap": "$root .\n"}, {}], ids=["built", "unbuilt"]
)
def test_a_scanned_source_without_modules_runs_again(runner, module_map):
    source = '#include "m.h"\n#ifndef __cpp_modules\n#error the option is gone\n#endif\n'
    write(".", {"s.cpp": source} | module_map)
    compile_ = compile_of("g++", SCANNED)
    assert_stays_in_scratch(runner, compile_)
    assert os.path.abspath("m.h") in preprocess(runner, compile_).files


def test_a_scanned_source_can_try_a_precompiled_header(runner):
    write(".", {"s.cpp": ""})
    compile_, header = compile_of("g++", SCANNED), Path(runner.folder(), "pch.h")
    header.write_text("int shelf();\n")
    built = runner.run(replace(compile_, source=str(header), language="c++-header"))
    os.rename(built.output, f"{header}.gch")
    outcome = runner.run(compile_.plus("-include", str(header)), "-H")
    assert outcome.diagnostics.startswith(f"! {header}.gch")


@pytest.mark.parametrize("source", ["export module m;\n", "import m;\n"])
@pytest.mark.parametrize(
    ("line", "module_map"),
    [
        (SCANNED, {"o/s.o.modmap": "$root .\nm o/m.gcm\n"}),
        (SCANNED, {}),
        ("-std=c++20 -fmodules-ts -c s.cpp", {}),
    ],
    ids=["built", "unbuilt", "no map"],
)
def test_a_module_unit_is_refused_with_the_reason(runner, source, line, module_map):
    write(".", {"s.cpp": source} | module_map)
    before = contents(".")
    assert "exports or imports a C++ module" in runner.run(compile_of("g++", line)).problem
    assert contents(".") == before


def test_landlock_stops_a_write_that_no_option_announced(tmp_path):
    need_landlock(tmp_path)
    before = contents(".")
    with Runner() as runner:
        line = "echo x >new; echo x >>a.c; rm m.h; mv o p; mkdir q"
        outcome = runner.run_words(["sh", "-c", line], ".", None, f"{runner.folder()}/out")
    assert outcome.diagnostics.count("Permission denied") == 5
    assert contents(".") == before
    Path("new").write_text("ctview itself is not limited")


def test_a_failure_names_its_first_error():
    write(".", {"bad.c": "int a = b;\nint c = d;\n"})
    with Runner() as runner:
        outcome = runner.run(compile_of("gcc", "-c bad.c"))
        assert (outcome.status, outcome.problem[:17]) == (1, "bad.c:1:9: error:")
        assert "pipe" in runner.run(compile_of("gcc", "-c -x c -")).problem


def test_cancelling_ends_what_runs():
    with Runner() as runner, ThreadPoolExecutor(1) as thread:
        output = Path(runner.folder(), "out")
        words = ["sh", "-c", f": >{output}; sleep 600"]
        running = thread.submit(runner.run_words, words, ".", None, str(output))
        until(output.exists)
        runner.cancel()
        assert isinstance(running.exception(60), Cancelled)
