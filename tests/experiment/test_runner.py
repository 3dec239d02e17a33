"""A compile that runs again writes nothing outside scratch."""

import os
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ctview.experiment import runner as runner_module
from ctview.experiment.runner import Runner
from ctview.experiment.write_limit import limit_writes_to
from ctview.model.errors import Cancelled
from ctview.toolchain.compile import compiles_of, family_of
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
