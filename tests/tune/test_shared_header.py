"""One precompiled header serves many targets, and an edited source keeps it while that is safe."""

import pytest

from tests.tune.planted import Planted, build_rules, remedy, shell

pytestmark = pytest.mark.real_tools
HEADER = ("--only", "precompiled-header")
COMMON = """#pragma once
#include <stdio.h>
#ifndef LEVEL
#define LEVEL 1
#endif
"""
HOW = """#include "common.h"
void NAME() { printf("NAME%d ", LEVEL); }
"""


def project(folder, names="abcd", **settings):
    """Each library has one source."""
    files = {f"{name}.cpp": HOW.replace("NAME", name) for name in names} | {"common.h": COMMON}
    declared, called = (" ".join(f"{start}{n}();" for n in names) for start in ("void ", ""))
    files["main.cpp"] = f"{declared}\nint main() {{ {called} }}"
    files |= settings.pop("files", {})
    libraries = settings.pop("libraries", {name: [f"{name}.cpp"] for name in names})
    return Planted(folder, files, libraries, **settings)


def headers_built(build):
    return [path for path in build.folder.rglob("cmake_pch.*") if path.suffix in (".gch", ".pch")]


def has_header(build, library, source):
    """Returns whether the compiler really read the header when it last compiled the source."""
    read = shell(f"ninja -t deps CMakeFiles/{library}.dir/{source}.o", build.folder)
    assert source in read.partition("\n")[2]
    return (
        "cmake_pch" in read or "features.h" not in read
    )  # GCC does not list what the header holds


@pytest.mark.parametrize(("compiler", "tool"), [("gcc", "cmake-make"), ("clang", "cmake-ninja")])
def test_libraries_whose_flags_differ_harmlessly_share_one_header(tmp_path, compiler, tool):
    flags = {name: f"-DIN_{name}=s3cret -I/absent/{name}" for name in "abc"} | {"d": "-Wall"}
    more = "target_compile_definitions(a PRIVATE ONLY_A)"
    build = project(tmp_path, compiler=compiler, tool=tool, library_flags=flags, more=more).build()
    log = build.follow(build.tune(*HEADER))
    assert len(headers_built(build)) == 1 and "warning" not in log
    assert build_rules(build.folder).count("/cmake_pch.hxx") >= 5
    assert build.run() == "a1 b1 c1 d1 "
    assert not [
        path for path in (tmp_path / "ctview-tuned").iterdir() if "s3cret" in path.read_text()
    ]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("flag", ["-DLEVEL=2", "-DLEVEL=2 -fPIC -O1"])
def test_a_library_whose_flags_matter_keeps_its_meaning(tmp_path, compiler, flag):
    build = project(tmp_path, compiler=compiler, library_flags={"d": flag}).build()
    build.follow(build.tune(*HEADER))
    assert headers_built(build) and build.run() == "a1 b1 c1 d2 "


def test_a_folder_with_flags_of_its_own_and_shared_libraries(tmp_path):
    below = (
        "set(CMAKE_CXX_FLAGS -DBELOW=7)\nadd_definitions(-fno-rtti)\nset(CMAKE_CXX_STANDARD 20)\n"
    )
    below += "".join(f"add_library({name} SHARED ../{name}.cpp)\n" for name in "abcd")
    more = "add_subdirectory(below)\ntarget_link_libraries(prog a b c d)"
    build = project(
        tmp_path, libraries={}, files={"below/CMakeLists.txt": below}, more=more
    ).build()
    build.follow(build.tune(*HEADER))
    assert len(headers_built(build)) == 1 and build.run() == "a1 b1 c1 d1 "


def test_a_header_with_an_initializer_does_not_reach_other_sources(tmp_path):
    hello = '#pragma once\n#include <stdio.h>\nstatic int hello = printf("hello ");'
    files = {f"{n}.cpp": '#include "hello.h"\n' + HOW.replace("NAME", n) for n in "abcd"}
    build = project(tmp_path, "abcde", files=files | {"hello.h": hello}).build()
    before = build.run()
    build.follow(build.tune(*HEADER))
    assert headers_built(build) and build.run() == before == "hello " * 4 + "a1 b1 c1 d1 e1 "


def test_a_header_does_not_reorder_initializers(tmp_path):
    files = {
        f"{word}.h": f'#pragma once\n#include <stdio.h>\nstatic int {word} = printf("{word} ");'
        for word in ("one", "two")
    }
    for name, order in zip("abcd", ["one two"] * 3 + ["two one"], strict=True):
        lines = "".join(f'#include "{word}.h"\n' for word in order.split())
        files[f"{name}.cpp"] = lines + HOW.replace("NAME", name)
    build = project(tmp_path, files=files).build()
    before = build.run()
    build.follow(build.tune(*HEADER))
    assert build.run() == before and before.count("two one") == 3


def test_a_header_that_the_build_generates_is_not_precompiled(tmp_path):
    more = """add_custom_command(OUTPUT made.h COMMAND cp ${CMAKE_SOURCE_DIR}/made.in made.h)
add_custom_target(made DEPENDS made.h)
foreach(library a b c d)
  add_dependencies(${library} made)
  target_include_directories(${library} PRIVATE ${CMAKE_BINARY_DIR})
endforeach()"""
    files = {f"{n}.cpp": '#include "made.h"\n' + HOW.replace("NAME", n) for n in "abcd"}
    files["made.in"] = "#pragma once\nint made();"
    build = project(tmp_path, files=files, more=more).build()
    result = build.tune(*HEADER)
    assert remedy(result, "precompiled-header")["chosen"]
    assert "made.h" not in (tmp_path / "ctview-tuned/ctview.cmake").read_text()


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_an_edited_source_keeps_the_header_until_its_includes_change(tmp_path, compiler):
    names = "abcdefghijklmn"  # two groups
    build = project(
        tmp_path, names, libraries={"x": [f"{n}.cpp" for n in names]}, compiler=compiler
    )
    result = build.build().tune("--only", "unity,precompiled-header")
    build.follow(result)
    assert result["rebuild"]["after"] < result["rebuild"]["before"] / 2
    build.edit("b.cpp", '"b%d', '"B%d')
    assert build.build().run().startswith("a1 B1 c1 ") and has_header(build, "x", "b.cpp")
    build.edit("b.cpp", '"B%d', '"b%d!')
    assert "CMake" not in build.build().log.replace("CMakeFiles", "")
    assert build.log.count("Building") == 1
    assert build.tune("--check")["holds"]

    build.edit("b.cpp", '#include "common.h"', '#define LEVEL 3\n#include "common.h"')
    assert build.build().run().startswith("a1 b3! c1 ") and not has_header(build, "x", "b.cpp")


def test_check_notices_an_edit_whose_meaning_depends_on_the_header(tmp_path):
    files = {f"{n}.cpp": "#include <limits.h>\n" + HOW.replace("NAME", n) for n in "abc"}
    build = project(tmp_path, files=files).build()
    build.tune(*HEADER)
    build.edit("d.cpp", "void d", "#ifdef INT_MAX\nint only_with_the_header;\n#endif\nvoid d")
    done = build.attempt("--check")
    assert done.returncode == 1 and "d.cpp: `only_with_the_header` would be newly" in done.stdout


def test_an_object_library_whose_objects_are_linked_by_name(tmp_path):
    more = """add_library(parts OBJECT a.cpp b.cpp c.cpp d.cpp)
target_link_libraries(prog $<TARGET_OBJECTS:parts>)"""
    build = project(tmp_path, libraries={}, more=more).build()
    build.follow(build.tune(*HEADER))
    assert headers_built(build) and build.run() == "a1 b1 c1 d1 "


def test_a_header_keeps_the_path_by_which_it_was_found(tmp_path):
    where = (
        '#pragma once\nextern "C" int puts(const char*);\ninline void where() { puts(__FILE__); }'
    )
    files = {f"{n}.cpp": f"#include <where.h>\nvoid {n}() {{ where(); }}" for n in "abcd"}
    files |= {"include/where.h": where, "other/x.h": ""}
    build = project(tmp_path, files=files, flags="-I${CMAKE_SOURCE_DIR}/other/../include").build()
    before = build.run()
    build.follow(build.tune(*HEADER))
    assert "other/../include/where.h" in (tmp_path / "ctview-tuned/ctview.cmake").read_text()
    assert build.run() == before


def with_own_header(folder, base="", **settings):
    """Only base.h can be precompiled. Each library has a macro and an include folder of its own."""
    files = {
        f"{n}.cpp": f'#include "base.h"\nvoid {n}() {{ printf("{n}%d ", LEVEL); }}' for n in "abcd"
    }
    files["inc/base.h"] = f'#pragma once\nextern "C" int printf(const char*, ...);\n{base}'
    files |= {f"{name}/unused.h": "" for name in "abcd"} | settings.pop("files", {})
    here = "${CMAKE_SOURCE_DIR}"
    flags = {name: f"-DIN_{name} -I{here}/{name} -I{here}/inc" for name in "abcd"}
    return project(folder, files=files, library_flags=flags, flags="-Werror", **settings).build()


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_an_edited_or_renamed_header_leaves_the_precompiled_one(tmp_path, compiler):
    build = with_own_header(tmp_path, "#define LEVEL 1", compiler=compiler)
    build.follow(build.tune(*HEADER))
    assert headers_built(build)
    build.edit(
        "inc/base.h",
        "#define LEVEL 1",
        "#ifdef IN_c\n#define LEVEL 2\n#else\n#define LEVEL 1\n#endif",
    )
    assert build.build().run() == "a1 b1 c2 d1 " and "not precompiled" in build.log
    assert build.tune("--check")["holds"]
    shell("mv inc/base.h inc/new.h && sed -i s/base.h/new.h/ ?.cpp", tmp_path)
    assert build.build().run() == "a1 b1 c2 d1 "


def test_a_header_that_reads_another_file_for_each_target_is_not_shared(tmp_path):
    copies = {f"{name}/config.h": "#pragma once\n#define LEVEL 1" for name in "abcd"}
    build = with_own_header(tmp_path, "#include <config.h>", files=copies)
    build.follow(build.tune(*HEADER))
    build.edit("c/config.h", "1", "2")
    assert build.build().run() == "a1 b1 c2 d1 "


def test_check_notices_a_new_file_that_hides_a_precompiled_one(tmp_path):
    build = with_own_header(
        tmp_path, "#include <config.h>", files={"inc/config.h": "#define LEVEL 1"}
    )
    assert build.tune(*HEADER)["commands"] and build.tune("--check")["verified"] == 0
    for name in "abcd":  # one of them lends its flags to the header
        (tmp_path / name / "config.h").write_text("#define LEVEL 2\n")
        done = build.attempt("--check")
        assert done.returncode == 1 and "()` would change" in done.stdout
        (tmp_path / name / "config.h").unlink()


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_later_define_takes_effect_when_flags_are_in_response_files(tmp_path, compiler):
    build = project(tmp_path / "a b", compiler=compiler).build()
    build.follow(build.tune(*HEADER))
    shell("cmake -DCMAKE_NINJA_FORCE_RESPONSE_FILE=1 . && ninja", build.folder)
    build.edit(
        "b.cpp", '#include "common.h"', '#ifdef EOF\n#error the header\n#endif\n#include "common.h"'
    )
    assert build.build().run() == "a1 b1 c1 d1 "
