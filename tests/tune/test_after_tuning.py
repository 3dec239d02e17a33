"""A CMake result stays right after edits and in other configurations, and `--check` says so."""

import pytest

from tests.support import need_tool
from tests.tune.planted import Planted, build_rules, left_out, remedy, shell

pytestmark = pytest.mark.real_tools
UNITY = ("--only", "unity")
HEADER = """#pragma once
#include <stdio.h>
#ifndef LEVEL
#define LEVEL 1
#endif
inline int kind(double) { return 1; }
"""


def project(folder, **settings):
    files = {
        f"{name}.cpp": f'#include "common.h"\n#include "{name}.h"\n'
        f'void {name}() {{ printf("{name}%d%d ", LEVEL, kind(0)); }}'
        for name in "abcd"
    }
    files["notes.txt.in"] = ""
    sources = ["a.cpp", "b.cpp", "notes.txt.in", "c.cpp", "d.cpp"]
    files |= {f"{name}.h": f"void {name}();" for name in "abcd"} | {"common.h": HEADER}
    files["main.cpp"] = "void a(), b(), c(), d();\nint main() { a(); b(); c(); d(); }"
    return Planted(folder, files, {"x": sources}, **settings).build()


def tuned(folder, *options, **settings):
    build = project(folder, **settings)
    build.follow(build.tune(*options))
    assert build.run() == "a11 b11 c11 d11 "
    return build


@pytest.mark.parametrize("tool", ["cmake-ninja", "cmake-make"])
def test_an_edited_source_leaves_its_group(tmp_path, tool):
    build = tuned(tmp_path, *UNITY, tool=tool)
    assert build.objects("x") and len(build.objects("x")) == 1
    build.edit("b.cpp", "void b", "static int kind(int) { return 2; }\nvoid b")
    assert build.build().run() == "a11 b12 c11 d11 "
    assert len(build.objects("x")) == 4


@pytest.fixture(scope="module")
def with_interface_library(tmp_path_factory):
    """A tuned build and its CMakeLists.txt, which each test restores before it edits it."""
    build = project(tmp_path_factory.mktemp("interface"))
    linked = "add_library(settings INTERFACE)\ntarget_link_libraries(x $<$<BOOL:1>:settings>)"
    build.edit("CMakeLists.txt", "add_exec", f"{linked}\nadd_exec")
    build.follow(build.build().tune(*UNITY))
    return build, (build.root / "CMakeLists.txt").read_text()


@pytest.mark.parametrize(
    ("old", "new", "objects"),
    [
        (" c.cpp d.cpp)", " d.cpp)\ntarget_sources(x PRIVATE c.cpp)", 3),
        ("a.cpp b.cpp", "b.cpp a.cpp", 4),
        ("add_exec", "set_property(SOURCE c.cpp PROPERTY COMPILE_OPTIONS -w)\nadd_exec", 3),
        ("add_exec", "add_definitions(-w)\nadd_exec", 4),
        ("add_exec", "target_include_directories(x PRIVATE other)\nadd_exec", 4),
        ("add_exec", "target_compile_definitions(settings INTERFACE MORE)\nadd_exec", 4),
    ],
)
def test_only_the_verified_start_of_a_group_outlasts_an_edit_of_the_project(
    with_interface_library, old, new, objects
):
    build, verified_text = with_interface_library
    build.edit("CMakeLists.txt", (build.root / "CMakeLists.txt").read_text(), verified_text)
    assert len(build.build().objects("x")) == 1
    build.edit("CMakeLists.txt", old, new)
    assert len(build.build().objects("x")) == objects


def test_check_notices_an_option_that_the_build_cannot_guard(tmp_path):
    build = tuned(tmp_path, *UNITY, more="add_definitions(${MORE})")
    shell("cmake -DMORE=-w build", tmp_path)
    assert build.tune("--check")["verified"] == 1


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_later_define_ahead_of_the_header_takes_effect(tmp_path, compiler):
    build = tuned(tmp_path, "--only", "precompiled-header", compiler=compiler)
    assert "cmake_pch" in build_rules(build.folder)
    build.edit("c.cpp", '#include "common.h"', '#define LEVEL 3\n#include "common.h"')
    assert build.build().run() == "a11 b11 c31 d11 "


@pytest.fixture(scope="module")
def configure_with_result(tmp_path_factory):
    """Returns a command that configures a tuned project in the current folder."""
    more = 'option(FAST "" OFF)\ntarget_compile_definitions(x PRIVATE SIZE=1${SIZE})'
    build = tuned(tmp_path_factory.mktemp("configurations"), *UNITY, more=more)
    hook = f"-DCMAKE_PROJECT_INCLUDE={build.root}/ctview-tuned/ctview.cmake"
    return f"CC={build.cc} CXX={build.cxx} cmake -G Ninja {hook} -S {build.root} -B ."


def test_the_same_configuration_is_tuned_in_another_folder(tmp_path, configure_with_result):
    assert "ctview:" not in shell(configure_with_result, tmp_path)
    assert "ctview-unity" in build_rules(tmp_path)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("-DCMAKE_BUILD_TYPE=Release", "no result was verified"),
        ("-DCMAKE_CXX_COMPILER=clang++-19", "no result was verified"),
        ("-DCMAKE_CXX_FLAGS=-DOTHER", "no result was verified"),
        ("-DFAST=ON", "no result was verified"),
        ("-DSIZE=2", "x is not tuned, because its flags have changed"),
    ],
)
def test_another_configuration_is_left_alone_and_told_so(
    tmp_path, configure_with_result, setting, message
):
    need_tool("clang++-19")
    assert message in shell(f"{configure_with_result} {setting}", tmp_path)
    assert "ctview-unity" not in build_rules(tmp_path)


def test_each_configuration_keeps_its_result(tmp_path):
    build = project(tmp_path)
    first = build.tune(*UNITY)
    shell(f"CXX={build.cxx} cmake -G Ninja -B release -DCMAKE_BUILD_TYPE=Release", tmp_path)
    build.follow(build.tune(*UNITY, what=["release"]))
    build.follow(first)
    for folder in ("build", "release"):
        assert "ctview-unity" in build_rules(tmp_path / folder)


def test_a_build_that_includes_the_result_is_noticed(tmp_path):
    build = project(tmp_path)
    build.tune(*UNITY)
    build.edit("CMakeLists.txt", "add_exec", "include(ctview-tuned/ctview.cmake)\nadd_exec")
    assert len(build.build().objects("x")) == 1
    done = build.attempt()
    assert done.returncode == 2 and "-DCTVIEW_TUNED=OFF" in done.stderr


def test_check_verifies_again_what_reads_an_edited_header(tmp_path):
    build = tuned(tmp_path, *UNITY)
    assert "nothing that it depends on has changed" in build.attempt("--check").stdout
    build.edit("a.h", "void", "int harmless();\nvoid")
    assert build.tune("--check") == {
        "schema": 1,
        "holds": True,
        "verified": 1,
        "edited": [],
        "faults": [],
    }
    build.edit("a.h", "void", "inline int kind(int) { return 2; }\nvoid")
    done = build.attempt("--check")
    assert done.returncode == 1 and "b.cpp: the code of `b()` would change" in done.stdout


def test_the_projects_opt_out_and_exclude_are_respected_also_later(tmp_path):
    more = "set_source_files_properties(a.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)"
    build = project(tmp_path, more=more)
    build.tune(*UNITY, "--exclude", "b.*")
    result = build.tune(*UNITY)
    build.follow(result)
    assert "SKIP_UNITY_BUILD_INCLUSION" in left_out(result, "unity")["a.cpp"]
    assert "--exclude" in left_out(result, "unity")["b.cpp"]
    assert len(build.objects("x")) == 3


def test_the_users_test_has_the_last_word(tmp_path):
    build = project(tmp_path)
    assert build.tune(*UNITY, "--test", "./prog")["verified"]["tested"]
    result = build.tune(*UNITY, "--test", "test $(ar t libx.a | wc -l) = 4")
    assert not result["commands"] and not remedy(result, "unity")["chosen"]
    assert "--test fails" in left_out(result, "unity")["a.cpp"]
    done = build.attempt(*UNITY, "--test", "false")
    assert done.returncode == 2 and "--test fails even in an untuned" in done.stderr


def test_a_source_in_a_generator_expression_gets_no_unverified_header(tmp_path):
    (tmp_path / "more.cpp").write_text("#ifdef EOF\n#error it got the header\n#endif\n")
    build = tuned(
        tmp_path, "--only", "precompiled-header", more="target_sources(x PRIVATE $<1:more.cpp>)"
    )
    assert "cmake_pch" in build_rules(build.folder) and len(build.objects("x")) == 5
