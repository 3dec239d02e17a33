"""A source that several targets compile alike is compiled once, and each program stays the same."""

import json
import shlex

import pytest

from tests.support import need_tool
from tests.tune.planted import (
    CTVIEW_WITH_MADE_UP_TIMES,
    Planted,
    build_rules,
    left_out,
    plant,
    remedy,
    shell,
)

pytestmark = pytest.mark.real_tools
ONCE = ("--only", "compile-once")


def project(folder, other_flags="", suffix="c", own_first=True, files=(), **settings):
    """The programs `one` and `two` each compile a, b and c. Only c tests the macro TWO."""
    texts = {
        f"{name}.{suffix}": f'#include "say.h"\nvoid {name}(void) {{ say("{name}"); }}'
        for name in "ab"
    }
    texts[f"c.{suffix}"] = (
        '#include "say.h"\nvoid c(void) {\n#ifdef TWO\nsay("C");\n#else\nsay("c");\n#endif\n}'
    )
    texts["say.h"] = '#include <stdio.h>\n#define say(text) printf("%s ", text)'
    texts[f"main.{suffix}"] = "int main(void) { return 0; }"
    for name in ("one", "two"):
        texts[f"{name}.{suffix}"] = (
            f"void a(void), b(void), c(void);\nint {name};\nint main(void) {{ a(); b(); c(); }}"
        )
    more = ""
    for name in ("one", "two"):
        order = [name, "c", "a", "b"] if own_first else ["c", "a", "b", name]
        more += f"add_executable({name} {' '.join(f'{stem}.{suffix}' for stem in order)})\n"
    more += f"target_compile_options(two PRIVATE {other_flags})"
    return Planted(folder, texts | dict(files), {}, more=more, **settings).build()


def outputs(build):
    return shell("./one; echo; ./two", build.folder).split("\n")


def compiles_of(build, name):
    return len(list(build.folder.rglob(f"{name}.o")))


def follow_from_clean(build, result):
    shell("cmake --build . --target clean", build.folder)
    build.follow(result)


@pytest.mark.parametrize("tool", ["cmake-ninja", "cmake-make"])
def test_only_identical_objects_are_shared_and_edits_end_that_where_flags_differ(tmp_path, tool):
    build = project(tmp_path, "-DTWO", tool=tool)
    result = build.tune(*ONCE)
    follow_from_clean(build, result)
    assert remedy(result, "compile-once")["details"] == ["two reuses 2 objects from one."]
    assert [compiles_of(build, f"{name}.c") for name in "abc"] == [1, 1, 2]
    assert outputs(build) == ["a b c ", "a b C "]

    build.edit("a.c", 'say("a");', '\n#ifdef TWO\nsay("A");\n#endif\n')
    assert outputs(build.build()) == ["b c ", "A b C "] and compiles_of(build, "b.c") == 1
    build.edit("say.h", "#define", '#ifdef TWO\n#define say(text) printf("!")\n#else\n#define')
    build.edit("say.h", '", text)', '", text)\n#endif')
    assert outputs(build.build()) == ["b c ", "!!!"]


@pytest.mark.parametrize("tool", ["cmake-ninja", "cmake-make"])
def test_with_the_same_flags_an_edit_is_compiled_once_and_reaches_both(tmp_path, tool):
    build = project(tmp_path, tool=tool)
    follow_from_clean(build, build.tune("--only", "compile-once,unity"))
    assert "ctview-unity" in build_rules(build.folder)
    build.edit("a.c", '"a"', '"x"')
    assert outputs(build.build()) == ["x b c "] * 2
    build.edit("a.c", '"x"', '"y"')
    assert outputs(build.build()) == ["y b c "] * 2 and compiles_of(build, "a.c") == 1


@pytest.mark.parametrize("own_first", [True, False])
def test_the_first_definition_of_an_inline_function_still_wins(tmp_path, own_first):
    def defining(text):
        return f'#include <stdio.h>\ninline void who() {{ printf("{text} "); }}\n'

    files = {f"{name}.cpp": defining(name) + f"void {name}() {{ who(); }}" for name in "abc"}
    for name in ("one", "two"):
        files[f"{name}.cpp"] = defining(name) + "void a(), b();\nint main() { who(); a(); b(); }"
    build = project(tmp_path, suffix="cpp", own_first=own_first, files=files)
    before, result = outputs(build), build.tune(*ONCE)
    follow_from_clean(build, result)
    assert remedy(result, "compile-once")["chosen"] == own_first
    assert own_first or "would move" in left_out(result, "compile-once")["a.cpp"]
    assert outputs(build.build()) == before


def test_a_target_whose_flags_change_compiles_its_own_again(tmp_path):
    build = project(tmp_path, "-w")
    follow_from_clean(build, build.tune(*ONCE))
    build.edit("CMakeLists.txt", "add_executable(two", "add_compile_options()\nadd_executable(two")
    assert compiles_of(build.build(), "c.c") == 1
    with (tmp_path / "CMakeLists.txt").open("a") as file:
        file.write("target_compile_definitions(one PRIVATE TWO)\n")
    assert outputs(build.build()) == ["a b C ", "a b c "]


def test_libtool_is_offered_no_static_library(tmp_path):
    for tool in ("autoreconf", "automake", "libtoolize"):
        need_tool(tool)
    configure = "AC_INIT([x],[1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nLT_INIT\n"
    files = {"configure.ac": configure + "AC_CONFIG_FILES([Makefile])\nAC_OUTPUT"}
    files["Makefile.am"] = "lib_LTLIBRARIES = libx.la\nlibx_la_SOURCES = a.c b.c"
    files |= {"a.c": "int a;", "b.c": "int b;"}
    plant(tmp_path, files)
    shell("autoreconf -i && ./configure CFLAGS='-DKEY=s3cret -O1'", tmp_path)
    tune = [*CTVIEW_WITH_MADE_UP_TIMES, "tune", "--json", "--budget", "9999", *ONCE, "--", "make"]
    result = json.loads(shell(f"{shlex.join(tune)} 2>/dev/null", tmp_path))
    offer = remedy(result, "compile-once")
    assert 0.25 < offer["saving"] < 0.7 and not offer["chosen"] and "static" in offer["price"]
    assert not result["commands"] and "s3cret" not in json.dumps(result)
    log = shell("\n".join([*result["lines"], "make"]), tmp_path)
    assert log.count("libtool: compile:") == 2 and "-DKEY=s3cret -O1" in log


def test_targets_with_different_include_folders_share_nothing(tmp_path):
    result = project(tmp_path, "-I${CMAKE_SOURCE_DIR}/two").tune(*ONCE)
    assert "different include folders" in left_out(result, "compile-once")["a.c"]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("set_property(TARGET one PROPERTY LOUD ON)", "a b C "),
        ("add_dependencies(one two)", "a b c "),
    ],
)
def test_a_property_or_a_dependency_that_is_added_later_ends_the_sharing(tmp_path, line, expected):
    build = project(tmp_path)
    loud = "add_compile_definitions($<$<BOOL:$<TARGET_PROPERTY:LOUD>>:TWO>)"
    build.edit("CMakeLists.txt", "add_executable(one", f"{loud}\nadd_executable(one")
    follow_from_clean(build, build.build().tune(*ONCE))
    assert compiles_of(build, "c.c") == 1
    build.edit("CMakeLists.txt", "add_executable(two", "\nadd_executable(two")
    with (tmp_path / "CMakeLists.txt").open("a") as file:
        file.write(f"{line}\n")
    assert outputs(build.build()) == [expected, "a b c "] and "one is not tuned" in build.log
