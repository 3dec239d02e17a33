"""`ctview why` on a folder that has only dependency files."""

import os
import re

import pytest

from ctview.source.syntax.includes import include_lines
from tests.edited_project import SOURCES, TOOLS, built, run, touch
from tests.forked import ctview, ctview_json
from tests.record.trees import contents, write


def why(folder, header, path="build"):
    return ctview_json("why", header, path, "--json", cwd=folder)


def stems(found):
    return sorted(os.path.basename(unit["name"]).split(".")[0] for unit in found["read_by"])


@pytest.mark.real_tools
@pytest.mark.parametrize("tool", TOOLS)
def test_the_objects_that_read_a_header(tmp_path, tool):
    built(tmp_path, tool)
    before = contents(tmp_path)
    found = why(tmp_path, "core.h")
    assert stems(found) == ["a", "b"]
    assert (found["rebuild"] is not None) == (tool in ("ninja", "meson"))
    assert (found["partial"], found["estimated"]) == (["includers", "chains"], [])
    assert [(line["file"], line["line"]) for line in found["includers"]] == [
        (f"{tmp_path}/api.h", 3)
    ]
    text = ctview("why", "core.h", "build", cwd=tmp_path).stdout
    assert "read by 2 units" in text and "a.c:1 › api.h:3 › core.h" in text
    assert contents(tmp_path) == before


@pytest.mark.real_tools
@pytest.mark.parametrize("tool", ["ninja", "makefiles"])
def test_a_header_in_a_precompiled_header_rebuilds_its_users(tmp_path, tool):
    build = built(tmp_path, tool)
    found = why(tmp_path, "stable.h")
    touch(tmp_path, "stable.h")
    rebuilt = re.findall(r"Building C object \S*/(\w+)\.", run(tmp_path, *build))
    assert stems(found) == sorted(rebuilt) == ["a", "b", "cmake_pch"]
    assert "units" not in found["partial"]


@pytest.mark.real_tools
@pytest.mark.parametrize("tool", ["ninja", "makefiles"])
def test_an_object_that_left_the_build_is_not_counted(tmp_path, tool):
    build = built(tmp_path, tool)
    touch(tmp_path)
    (tmp_path / "CMakeLists.txt").write_text(SOURCES["CMakeLists.txt"].replace(" b.c", ""))
    run(tmp_path, *build)
    found = why(tmp_path, "core.h")
    assert stems(found) == ["a"] and "units" not in found["partial"]


@pytest.mark.real_tools
def test_automakes_files_and_an_object_without_one(tmp_path):
    write(tmp_path, SOURCES | {"build/.deps/": "", "build/.libs/": ""})
    build = tmp_path / "build"
    (build / ".deps/unbuilt.Po").write_text("# dummy\n")
    run(build, "sh", "-c", "cc -MT b.lo -MD -MP -MF .deps/b.Plo -c ../b.c -o .libs/b.o")
    run(build, "sh", "-c", "cc -DNEVER -MT main.o -MD -MP -MF .deps/main.Po -c ../main.c")
    found = why(tmp_path, "core.h")
    assert stems(found) == ["b", "main"] and "units" not in found["partial"]
    # main.c has its line under an #ifdef, which no file says was true.
    assert [chain["steps"][0]["file"] for chain in found["chains"]] == [f"{tmp_path}/b.c"]
    run(build, "sh", "-c", "cc -c ../b.c -o unlisted.o")
    assert "units" in why(tmp_path, "core.h")["partial"]


def test_a_folder_without_dependency_files(tmp_path):
    write(tmp_path, {"a.o": "", "program.d": "import std.stdio : writeln;\n"})
    done = ctview("why", "core.h", tmp_path)
    assert done.returncode == 2 and "no dependency files" in done.stderr


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("// note\n#ifndef G\n#define G\n#include <a>\n#else\n#include <b>\n#endif\n", [4]),
        ("#if !defined(G)\n#define G\n#if X\n#include <a>\n#endif\n#include <b>\n#endif\n", [6]),
        ("#ifndef G\n#include <a>\n#elif X\n#include <b>\n#endif\n#include <c>\n", [6]),
        ("#include <a>\n#ifndef M\n#define M\n#include <b>\n#endif\n", [1]),
    ],
)
def test_only_lines_outside_any_condition_are_certain(text, lines):
    assert [line.line for line in include_lines(text, only_certain=True)] == lines
