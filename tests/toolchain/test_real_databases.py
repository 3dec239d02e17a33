"""Databases and links as real tools write them."""

import json
import os
import subprocess
from dataclasses import replace

import pytest

from ctview.experiment.runner import Runner
from ctview.live.build.commands import link_command
from ctview.model.errors import CtviewError
from ctview.tune.links import run_link
from ctview.tune.project import from_database
from tests.record.trees import MAIN, contents, write
from tests.support import need_tool

PLAIN = "gcc -c a.c -o a.o"


def project_of(folder, *entries):
    database = [{"directory": ".", "file": file, "command": line} for file, line in entries]
    write(folder, dict.fromkeys(["a.c", "b.c", "a.h", "a.cpp", "b.cpp", "sub/"], ""))
    write(folder, {"compile_commands.json": json.dumps(database)})
    return from_database(folder)


@pytest.mark.parametrize(
    "other",
    [
        ("a.o", ": && gcc -shared a.o -o liba.so && :"),
        ("liba.so", ""),
        ("a.c", "cp a.c copy.c"),
        ("a.c", "clang-scan-deps -format=p1689 -- clang -c a.c -o a.o > a.ddi && mv a.ddi b.ddi"),
        ("a.h", "gcc -c a.h"),
        ("a.c", "clang-19 -cc1 -triple x86_64-pc-linux-gnu -emit-obj -o a.o -x c a.c"),
        ("a.c", "/usr/lib/gcc/cc1 -quiet a.c -o a.s"),
    ],
)
def test_entries_that_are_no_compiles_are_passed_over(tmp_path, other):
    project = project_of(tmp_path, other, ("a.c", PLAIN))
    assert [" ".join(source.compile.words()) for source in project.sources] == ["gcc -c -o a.o a.c"]
    assert not project.warnings


def test_a_header_that_the_build_precompiles_stays(tmp_path):
    assert project_of(tmp_path, ("a.h", "gcc -c a.h -o a.h.gch")).sources


@pytest.mark.parametrize(
    "line",
    [
        f"cmake -E env LC_ALL=C {PLAIN}",
        f"/usr/bin/cmake -E time cmake -E env A=1 -- ccache {PLAIN}",
        f"cmake -E __run_co_compile '--tidy=clang-tidy;-p' --source=a.c -- {PLAIN}",
        f"cd sub && cd .. && {PLAIN}",
        f": && {PLAIN} && :",
        f"{PLAIN} > log 2>&1 || true",
    ],
)
def test_a_compile_is_found_behind_launchers_and_shell_syntax(tmp_path, line):
    (source,) = project_of(tmp_path, ("a.c", line)).sources
    assert source.compile.words() == ["gcc", "-c", "-o", "a.o", "a.c"]
    assert source.compile.folder == str(tmp_path)


def test_a_rules_folder_and_variables_are_kept(tmp_path):
    (source,) = project_of(tmp_path, ("a.c", "cd sub && env CPATH=inc gcc -c ../a.c")).sources
    assert source.compile.folder == str(tmp_path / "sub")
    assert source.compile.environment["CPATH"] == "inc"


def test_a_command_that_is_not_understood_is_named(tmp_path):
    odd = ("b.c", "python3 build.py b.c")
    with pytest.raises(CtviewError, match=r"not recognize.*b\.c, whose command runs python3"):
        project_of(tmp_path, odd)
    assert "runs python3" in project_of(tmp_path, odd, ("a.c", PLAIN)).warnings[0]


def test_a_database_from_windows_is_refused_with_its_path_intact(tmp_path):
    entry = {"directory": "C:/p/build", "file": "C:\\p\\a.cpp", "command": "cl.exe /c C:\\p\\a.cpp"}
    write(tmp_path, {"compile_commands.json": json.dumps([entry])})
    with pytest.raises(CtviewError, match=r"written on Windows \(see the entry for C:\\p\\a\.cpp"):
        from_database(tmp_path)


@pytest.mark.parametrize(
    "line",
    [
        "g++ -fmodules-ts -fmodule-mapper={0}.o.modmap -MD -fdeps-format=p1689r5 -x c++ -c {0}",
        "clang++ @{0}.o.modmap -c {0}",
    ],
)
def test_sources_that_cmake_scans_for_modules_are_compiled_alike(tmp_path, line):
    entries = [(name, line.format(name)) for name in ("a.cpp", "b.cpp")]
    first, second = project_of(tmp_path, *entries).sources
    assert first.language == "c++"
    assert first.flag_set == second.flag_set


@pytest.fixture
def link(tmp_path):
    write(tmp_path, {"a.c": MAIN})
    subprocess.run([need_tool("gcc"), "-c", "a.c"], cwd=tmp_path, check=True)
    return link_command(["gcc", "a.o", "-o", "p"], str(tmp_path), ["p"])


@pytest.mark.real_tools
@pytest.mark.parametrize(
    "options",
    [
        "-Xlinker --dependency-file=link.d -Wl,--defsym=kept=1",
        "-Xlinker --dependency-file -Xlinker link.d -Xlinker --defsym=kept=1",
        "-Wl,-Map,p.map,--defsym=kept=1",
        "-Wl,--defsym=kept=1,-Map -Wl,p.map",
        "-Wl,--defsym=kept=1" + " -Wl,-rpath,/a'quoted\\folder" * 5000,
    ],
    ids=lambda options: options[:50],
)
def test_a_link_loses_its_side_files_and_nothing_else(tmp_path, link, options):
    before = contents(tmp_path)
    with Runner() as runner:
        outcome = run_link(runner, replace(link, words=[*link.words, *options.split()]))
        assert outcome.ok, outcome.diagnostics
        assert b" kept\n" in subprocess.check_output([need_tool("nm"), outcome.output])
    assert contents(tmp_path) == before


@pytest.mark.real_tools
def test_a_link_runs_again_after_ninja_has_deleted_its_response_file(tmp_path):
    lists = "cmake_minimum_required(VERSION 3.20)\nproject(p C)\nadd_executable(p a.c)\n"
    write(tmp_path, {"CMakeLists.txt": lists, "a.c": MAIN})
    settings = ["-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", "-DCMAKE_NINJA_FORCE_RESPONSE_FILE=ON"]
    for command in ([need_tool("cmake"), "-GNinja", "-Bb", *settings], [need_tool("ninja"), "-Cb"]):
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    project = from_database(tmp_path / "b")
    (link,) = project.links
    assert os.path.basename(link.command.output) == "p"
    with Runner() as runner:
        assert run_link(runner, link.command).ok
        assert runner.run(project.sources[0].compile).ok
