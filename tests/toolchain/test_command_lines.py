"""Reading a compiler's command line loses no word."""

import pytest

from ctview.toolchain.command import with_response_files
from ctview.toolchain.compile import compiles_of
from ctview.toolchain.forced_includes import forced_includes, has_forced_include
from tests.record.trees import write


def compile_of(line, folder="/p"):
    (found,) = compiles_of(line.split(), str(folder), "gcc")
    return found


@pytest.mark.parametrize(
    "option",
    [
        "--std c++17",
        "--specs nano.specs",
        "--include-directory inc",
        "--define-macro A=1",
        "-fintrinsic-modules-path mods",
        "-module-dir mods",
        "-cxx-isystem inc",
        "-resource-dir res",
        "-F frameworks",
        "-fp-model precise",
        "-gencode arch=compute_80,code=sm_80",
        "-ccbin g++",
        "-std c++17",
        "-t 4",
        "--compiler-options -MD",
        "--options-file includes.rsp",
        "-fdebug-compilation-dir .",
        "-xHost -unheard-of value",
        "-unheard-of value",
        "-unheard-of first second",
        "-unheard-of config.h",
        "@missing.rsp",
    ],
)
@pytest.mark.parametrize("line", ["{} -c a.c -o a.o", "-c a.c {}", "-x c {} -c a.c", "{} a.c -lm"])
def test_an_option_keeps_its_value_and_leaves_the_next_flag(option, line):
    found = compile_of("cc " + line.format(f"{option} -DNEXT"))
    assert found.source == "a.c"
    assert f" {option} -DNEXT " in " ".join(found.words())
    assert found.has("-D")


def test_a_compile_that_also_links_loses_only_what_is_for_the_linker():
    found = compile_of("cc -O2 b.o a.c libx.a liby.so.1 -lm -shared -o p")
    assert found.words() == ["cc", "-O2", "-c", "-o", "a.o", "a.c"]


def test_several_sources_are_not_each_others_options(tmp_path):
    write(tmp_path, {"b.txt": ""})
    found = compiles_of(["cc", "-c", "-g", "a.c", "-x", "c", "-w", "b.txt"], str(tmp_path), "")
    assert [" ".join(compile_.words()) for compile_ in found] == [
        "cc -c -g -w -o a.o a.c",
        "cc -c -g -w -o b.o -x c b.txt",
    ]


def test_response_files_nest_and_a_cycle_ends(tmp_path):
    write(tmp_path, {"d/outer": "-DA @inner -DC @inner", "inner": "'-DB=x y'", "loop": "-g @loop"})
    words = with_response_files(["@d/outer", "@loop"], str(tmp_path))
    assert words == ["-DA", "-DB=x y", "-DC", "-DB=x y", "-g", "@loop"]


@pytest.mark.parametrize(
    "options",
    [
        "-include p.h",
        "-includep.h",
        "--include p.h",
        "--include=p.h",
        "-imacros p.h",
        "--imacros=p.h",
        "-include-pch p.h",
        "-Xclang -include -Xclang p.h",
        "-Xclang -include-pch -Xclang p.h",
        "-Xclang=-include -Xclang=p.h",
        "-Xpreprocessor -imacros -Xpreprocessor p.h",
        "-Wp,-include,p.h",
    ],
)
def test_a_forced_include_is_found(options):
    found = compile_of(f"cc {options} -c a.c")
    assert has_forced_include(found)
    assert forced_includes(found) == ["p.h"]


@pytest.mark.parametrize(
    "options",
    [
        "-I include",
        "-isystem include/x",
        "--include-directory=x",
        "--include-directory x",
        "-Iinclude",
    ],
)
def test_a_search_path_is_no_forced_include(options):
    assert not has_forced_include(compile_of(f"cc {options} -c a.c"))
