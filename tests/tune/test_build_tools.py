"""Follows tune's commands with CMake, and then edits files and builds again."""

import pytest

from tests.tune.planted import Planted, build_rules, remedy, shell

pytestmark = pytest.mark.real_tools
PCH, BOTH = "precompiled-header", "unity,precompiled-header"
COMMON = "#pragma once\n#include <stdio.h>\n#define COMMON 100"


def part(name):
    """Returns a source that prints its path, and a number from each file that it reads."""
    return f"""#include <stdio.h>
#include "common.h"
#include "{name}.h"
#ifndef FLAG
#define FLAG 0
#endif
void {name}(void) {{ printf("{name} %d %d %d 300 %s\\n", FLAG, COMMON, OF_{name}, __FILE__); }}"""


def parts(names, suffix="c", folder="src"):
    files = {f"{folder}/common.h": COMMON}
    for name in names:
        header = f'#ifdef __cplusplus\nextern "C" void {name}();\n#endif\n#define OF_{name} 200'
        files |= {f"{folder}/{name}.{suffix}": part(name), f"{folder}/{name}.h": header}
    return files


def main(names):
    declared, called = (
        " ".join(form.format(n) for n in names) for form in ("void {}(void);", "{}();")
    )
    return {"main.c": f"{declared}\nint main(void) {{ {called} }}"}


def sources(files):
    return [name for name in files if not name.endswith(".h")]


def simple(folder, names="abc", more_files=(), **settings):
    files = parts(names)
    return Planted(
        folder, files | main(names) | dict(more_files), {"x": sources(files)}, **settings
    )


def tuned(build, only, *options, **settings):
    """Tunes and follows, and checks that the program is the same."""
    before = build.build().run()
    result = build.tune("--only", only, *options, **settings)
    build.log = build.follow(result)
    assert "warning:" not in build.log and "not used" not in build.log
    after = build.run()
    assert after == before
    return result


def check_edits(build, folder="src"):
    """Edits each kind of file, and expects the program to show it."""
    edits = [
        ("a.c", "300", 1),
        ("c.c", "300", 1),
        ("a.h", "200", 1),
        ("c.h", "200", 1),
        ("common.h", "100", 3),
    ]
    for number, (name, old, count) in enumerate(edits, 501):
        build.edit(f"{folder}/{name}", old, str(number))
        assert build.build().run().count(f" {number} ") == count, name


def uses_header(build, name):
    commands = build_rules(build.folder).splitlines()
    return any(command.endswith(name) and "cmake_pch" in command for command in commands)


@pytest.mark.parametrize(
    ("tool", "compiler", "only"),
    [
        ("cmake-ninja", "gcc", PCH),
        ("cmake-make", "gcc", "unity"),
    ],
)
def test_no_edit_leaves_a_stale_program(tmp_path, tool, compiler, only):
    build = simple(tmp_path, tool=tool, compiler=compiler, flags="-Werror")
    tuned(build, only)
    assert {*"abc"} in build.objects("x") if only == "unity" else uses_header(build, "src/a.c")
    check_edits(build)


@pytest.mark.parametrize("only", ["unity", PCH])
@pytest.mark.parametrize("tool", ["cmake-ninja"])
def test_own_flags_two_languages_and_two_kinds_of_code(tmp_path, tool, only):
    mixed, other = parts("abcd") | parts("efg", "cpp"), parts("hij")
    own_flag = "set_property(SOURCE src/b.c PROPERTY COMPILE_DEFINITIONS FLAG=7)"
    build = Planted(
        tmp_path,
        mixed | other | main("abcdefghij"),
        {"x": sources(mixed), "y": sources(other)},
        tool=tool,
        library_flags={"x": "-fPIC", "y": "-fpie"},
        more=own_flag,
    )
    tuned(build, only)
    assert "b 7" in build.run()
    if only == "unity":
        assert [*filter(None, sorted(build.objects("x"), key=sorted))] == [
            {*"acd"},
            {"b"},
            {*"efg"},
        ]
        assert {*"hij"} in build.objects("y")
    else:
        used = [uses_header(build, f"src/{name}") for name in ("a.c", "e.cpp", "h.c", "b.c")]
        assert used[0] != used[1] and used[2:] == [True, False]  # a target has one header


@pytest.mark.parametrize("tool", ["cmake-ninja"])
def test_a_source_in_two_targets(tmp_path, tool):
    files = parts("abcde")
    libraries = {"x": ["src/a.c", "src/b.c", "src/c.c"], "y": ["src/c.c", "src/d.c", "src/e.c"]}
    build = Planted(tmp_path, files | main("abcde"), libraries, tool=tool)
    tuned(build, "unity")
    assert {"c"} in build.objects("x") and {*"ab"} in build.objects("x")
    assert {"c"} in build.objects("y") and {*"de"} in build.objects("y")


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_project_keeps_its_own_precompiled_header(tmp_path, compiler):
    own = "target_precompile_headers(x PRIVATE src/common.h)"
    build = simple(tmp_path, compiler=compiler, more=own)
    result = tuned(build, BOTH)
    assert not remedy(result, PCH)["chosen"]
    assert {*"abc"} in build.objects("x")
    check_edits(build)


def test_cmake_keeps_the_users_own_hook_and_can_undo(tmp_path):
    build = simple(tmp_path, more_files={"hook.cmake": "add_compile_definitions(FLAG=9)"})
    shell(f"cmake -DCMAKE_PROJECT_INCLUDE={tmp_path}/hook.cmake build", build.configure().root)
    before = build.build().run()
    report = build.attempt("--only", "unity").stdout
    for line in report.splitlines()[-2:]:
        shell(line, tmp_path)
    assert "a 9" in before and build.run() == before and build.objects("x") == [{*"abc"}]
    shell(
        " ".join(report.split()).partition("To undo the tuning: ")[2].partition(" After ")[0],
        tmp_path,
    )
    assert build.build().run() == before and len(build.objects("x")) == 3
