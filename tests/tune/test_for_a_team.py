"""A result keeps the team's tools working, follows its history, and is fit to commit."""

import json
import re
import shlex
import shutil

import pytest

from tests.support import need_tool
from tests.tune.planted import Planted, build_rules, left_out, plant, remedy, shell

pytestmark = pytest.mark.real_tools
BOTH = ("--only", "unity,precompiled-header")
NAMES = "abcdefghijklmn"  # two groups
OUTPUT = "".join(f"{name}1 " for name in NAMES)
GIT = "git -c user.name=test -c user.email=test@example.invalid"


def project(folder, **settings):
    files = {
        f"src/{name}.cpp": '#include "stable.h"\n#include "busy.h"\n'
        f'void {name}() {{ printf("{name}%d ", LEVEL); }}'
        for name in NAMES
    }
    sources = [*files]
    files["src/stable.h"] = "#pragma once\n#include <stdio.h>\nint stable();"
    files["src/busy.h"] = "#pragma once\n#define LEVEL 1\nint busy();"
    declared, called = (" ".join(f"{start}{n}();" for n in NAMES) for start in ("void ", ""))
    files["main.cpp"] = f"{declared}\nint main() {{ {called} }}"
    return Planted(folder, files, {"x": sources}, **settings)


def result_text(folder):
    return (folder / "ctview-tuned/ctview.cmake").read_text()


def groups_in(folder):
    groups = {}
    for name, group in re.findall(r'"src/(\w+)\.cpp ([1-9]\d*)', result_text(folder)):
        groups.setdefault(group, set()).add(name)
    return list(groups.values())


def entries_of(folder):
    entries = json.loads((folder / "compile_commands.json").read_text())
    commands = {e["file"]: re.sub(r" -o \S+", "", e["command"]) for e in entries}
    assert len(commands) == len(entries)
    return {file: sorted(shlex.split(command)) for file, command in commands.items()}


def test_often_edited_files_stay_out_of_groups_and_headers(tmp_path):
    build = project(tmp_path)
    need_tool("git")
    shell(f"git init -q && git add . && {GIT} commit -qm start", tmp_path)
    for name in ["c.cpp", "busy.h"] * 5 + ["d.cpp", "stable.h"]:
        shell(f"echo >> src/{name} && {GIT} commit -qam edit", tmp_path)
    result = build.build().tune(*BOTH)
    assert left_out(result, "unity") == {
        "src/c.cpp": "it is edited often, in 5 of the last 12 commits"
    }
    assert "busy.h" not in result_text(tmp_path) and "<stdio.h>" in result_text(tmp_path)
    assert result["edit"]["commits"] == 12 and result["edit"]["after"] < result["edit"]["before"]


def test_with_ccache_there_is_no_header_and_a_warm_build_is_all_hits(tmp_path):
    need_tool("ccache")
    build = project(tmp_path, more="set_property(TARGET x PROPERTY CXX_COMPILER_LAUNCHER ccache)")
    result = build.build().tune(*BOTH)
    header = remedy(result, "precompiled-header")
    assert not header["chosen"] and re.search(
        r"ccache .* saving of about \d", header["details"][-1]
    )
    build.follow(result)
    cache = f"unset CCACHE_DISABLE; export CCACHE_DIR={tmp_path}/cache"
    again = "ninja -t clean && ninja"
    counts = shell(f"{cache}; {again}; ccache -z; {again}; ccache --print-stats", build.folder)
    assert sum(map(int, re.findall(r"_cache_hit\t(\d+)", counts))) == 2
    assert "\ncache_miss\t0\n" in counts
    assert "could_not_use_precompiled_header\t0\n" in counts


@pytest.mark.parametrize("tool", ["make", "meson"])
def test_ccache_is_noticed_with_make_and_meson(tmp_path, tool):
    need_tool("ccache")
    build = project(tmp_path, tool=tool, more="CXX = ccache g++" if tool == "make" else "")
    build.cxx = f"'ccache {build.cxx}'"
    result = build.build().tune("--only", "precompiled-header")
    assert "ccache" in remedy(result, "precompiled-header")["details"][-1]
    assert not (result["commands"] or result["lines"])


def test_a_colleague_with_ccache_gets_the_groups_without_the_header(tmp_path):
    need_tool("ccache")
    build = project(tmp_path)
    build.follow(build.build().tune(*BOTH))
    assert "cmake_pch" in build_rules(build.folder)
    assert "ccache would not cache" in shell(
        "cmake -DCMAKE_CXX_COMPILER_LAUNCHER=ccache .", build.folder
    )
    assert "cmake_pch" not in build_rules(build.folder) and build.build().run() == OUTPUT
    assert len(build.objects("x")) == 2


@pytest.mark.parametrize("tool", ["cmake-ninja", "cmake-make"])
def test_editors_get_the_plain_command_of_every_source(tmp_path, tool):
    more = """set(CMAKE_INCLUDE_CURRENT_DIR ON)
add_library(sdk INTERFACE IMPORTED)
set_property(TARGET sdk PROPERTY INTERFACE_INCLUDE_DIRECTORIES ${CMAKE_SOURCE_DIR}/src/.)
target_compile_definitions(sdk INTERFACE "TEXT=\\"a b\\"")
target_compile_features(sdk INTERFACE cxx_std_20)
target_link_libraries(x PRIVATE sdk)
set_target_properties(x PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)"""
    build = project(tmp_path, tool=tool, more=more).configure()
    before = entries_of(build.folder)
    shell(build.tune(*BOTH)["commands"][0], tmp_path)
    assert {"cmake_pch", "ctview-unity"} <= set(re.findall(r"[\w-]+", build_rules(build.folder)))
    assert entries_of(build.folder) == before
    clangd = shell(
        f"{need_tool('clangd-19')} --check=src/c.cpp --compile-commands-dir=build", tmp_path
    )
    assert "Compile command from CDB" in clangd and " 0 errors" in clangd


def test_the_result_works_in_another_checkout_and_under_add_subdirectory(tmp_path):
    build = project(tmp_path / "first", library_flags={"x": "-I${CMAKE_CURRENT_SOURCE_DIR}/src"})
    build.build().tune(*BOTH)
    build.edit("CMakeLists.txt", "add_library", "include(ctview-tuned/ctview.cmake)\nadd_library")
    assert str(tmp_path) not in result_text(build.root)
    outer = tmp_path / "out er"
    shutil.copytree(build.root, outer / "third/planted", ignore=shutil.ignore_patterns("build"))
    lines = (
        "cmake_minimum_required(VERSION 3.10)\nproject(outer CXX)\nadd_subdirectory(third/planted)"
    )
    plant(outer, {"CMakeLists.txt": lines})
    shutil.rmtree(build.root)
    configure = f"CC={build.cc} CXX={build.cxx} cmake -G Ninja"
    for source, folder, program in (("third/planted", "alone", "."), (".", "all", "third/planted")):
        assert "ctview:" not in shell(f"{configure} -S {source} -B {folder}", outer)
        rules = build_rules(outer / folder)
        assert "ctview-unity" in rules and "cmake_pch" in rules
        assert shell(f"ninja >/dev/null && {program}/prog", outer / folder) == OUTPUT

    plant(outer, {"CMakeLists.txt": f"{lines}\ntarget_compile_definitions(x PRIVATE LATER)"})
    assert "x is not tuned" in shell("cmake all", outer)
    shell("cmake -DCTVIEW_TUNED=OFF alone", outer)
    assert "ctview" not in build_rules(outer / "alone")


def test_a_new_source_does_not_reshuffle_the_groups(tmp_path):
    build = project(tmp_path)
    build.build().tune("--only", "unity")
    before = groups_in(tmp_path)
    plant(tmp_path, {"src/new.cpp": "int added;"})
    build.edit("CMakeLists.txt", "src/a.cpp", "src/new.cpp src/a.cpp")
    build.edit("CMakeLists.txt", "add_library", "include(ctview-tuned/ctview.cmake)\nadd_library")
    assert len(build.build().objects("x")) == 3
    shell("cmake -DCTVIEW_TUNED=OFF build", tmp_path)
    build.tune("--only", "unity")
    assert groups_in(tmp_path) == before and "src/new.cpp" in result_text(tmp_path)


def test_sources_with_the_same_private_name_go_into_different_groups(tmp_path):
    files = {
        f"{kind}{n}.c": f"static int kept_{kind};\nint {kind}{n}(void) {{ return ++kept_{kind}; }}"
        for kind in "abcdef"
        for n in range(3)
    }
    build = Planted(tmp_path, files | {"main.c": "int main(void) {}"}, {"x": [*files]}).build()
    build.follow(build.tune("--only", "unity"))
    assert sum(len(names) for names in build.objects("x") if len(names) > 1) == 18
