"""The files that `ctview record` writes: the profile, the earlier one, and the database."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from ctview.load.files import load
from tests.record.trees import MAIN, contents, write
from tests.support import ctview, need_tool, unavailable

pytestmark = pytest.mark.real_tools

DATABASE = ("--compile-commands", "compile_commands.json")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    need_tool("gcc"), need_tool("make")
    monkeypatch.chdir(tmp_path)
    rules = "all: a.o b.o\n%.o: %.cpp\n\t$(CXX) -Iinc '-DTEXT=\"a b\"' -c $<\n"
    source = '#include <string>\n#include "h.h"\nstd::string text = TEXT;\n'
    write(".", {"Makefile": rules, "a.cpp": source, "b.cpp": source, "inc/h.h": "", "c.c": MAIN})
    return tmp_path


def record(*arguments):
    done = ctview("record", *arguments)
    assert done.returncode == 0, done.stderr


def compiled_in(path):
    return {unit.name for unit in load([path]).units} & {"a.cpp", "b.cpp"}


@pytest.mark.parametrize(
    "options",
    [
        ["-o", "c.c"],
        ["-o", "link"],
        ["--compile-commands", "c.c"],
        ["--compile-commands", "settings.json"],
        ["-o", "same", "--compile-commands", "./same"],
    ],
    ids=" ".join,
)
def test_another_kind_of_file_is_refused_before_the_command_runs(options):
    write(".", {"settings.json": '{"mine": 1}'})
    Path("link").symlink_to("c.c")
    before = contents(".")
    done = ctview("record", *options, "--", "gcc", "-c", "c.c")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert contents(".") == before


def test_what_the_command_made_is_not_replaced():
    assert ctview("record", "-o", "c.o", "--", "gcc", "-c", "c.c").returncode == 2
    assert Path("c.o").read_bytes().startswith(b"\x7fELF")


def test_the_earlier_profile_is_kept_and_an_empty_one_never_displaces_it():
    record("make", "a.o")
    record("make")
    assert (compiled_in("ctview.ctv.old"), compiled_in("ctview.ctv")) == ({"a.cpp"}, {"b.cpp"})
    for _ in range(2):
        record("make")
        assert (compiled_in("ctview.ctv.old"), compiled_in("ctview.ctv")) == ({"b.cpp"}, set())


def test_a_file_of_the_users_that_ends_in_old_stays():
    write(".", {"run.old": "mine"})
    for _ in range(2):
        record("-o", "run", "gcc", "-c", "c.c")
    assert Path("run.old").read_text() == "mine"


@pytest.mark.parametrize("compiler", ["g++", "clang++-19"])
def test_clangd_accepts_the_database_and_a_later_build_loses_no_entry(folder, compiler):
    def check():
        command = [need_tool("clangd-19"), "--check=a.cpp", "--check-locations=false"]
        return subprocess.run(command, capture_output=True).returncode

    def entries():
        return sorted(json.loads(Path(DATABASE[1]).read_text()), key=lambda entry: entry["file"])

    assert check() != 0
    record(*DATABASE, "make", f"CXX={need_tool(compiler)}")
    first = entries()
    assert [entry["file"] for entry in first] == [str(folder / "a.cpp"), str(folder / "b.cpp")]
    assert check() == 0
    Path("b.o").unlink()
    record(*DATABASE, "make", f"CXX={need_tool(compiler)}")
    assert entries() == first


def test_with_the_proc_of_another_namespace_the_command_runs_unrecorded():
    launcher = [need_tool("unshare"), "-rpf", "--kill-child"]
    if subprocess.run([*launcher, "true"]).returncode:
        unavailable("cannot make a PID namespace")
    command = [
        *launcher,
        sys.executable,
        "-m",
        "ctview",
        "record",
        "sh",
        "-c",
        "gcc -c c.c; exit 3",
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, "unrecorded" in done.stderr) == (3, True)
    assert Path("c.o").exists() and not Path("ctview.ctv").exists()
