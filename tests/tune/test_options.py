"""The remedies that add an option: `debug-info`, `flags` and `linker`."""

import json
import re
import sys

import pytest

from tests.support import need_tool
from tests.tune import planted
from tests.tune.planted import Planted, remedy, shell

pytestmark = pytest.mark.real_tools

MAIN = '#include <stdio.h>\nint a(int), b(int);\nint main(void) { printf("%d\\n", a(1) + b(2)); }'
FILES = {
    "main.c": MAIN,
    "a.c": "int a(int x) { volatile int local_of_a = x; return local_of_a; }",
    "b.c": "int b(int x) { volatile int local_of_b = x; return local_of_b; }",
}
STEPS = "".join(f"s = step(s, {n});\nif (t[{n}] > s) t[{n * 7 % 60}] = s;\n" for n in range(60))
HOT = f"""unsigned t[60];
static inline unsigned step(unsigned s, unsigned n) {{ return s * 31 + t[n] / (n + 3); }}
int a(int x) {{ unsigned s = x;\n{STEPS}return s % 1000; }}"""
TWO = {"one": ["a.c"], "two": ["b.c"]}


@pytest.fixture(autouse=True)
def times_by_option(monkeypatch):
    command = [sys.executable, "-m", "tests.tune.option_times"]
    monkeypatch.setattr(planted, "CTVIEW_WITH_MADE_UP_TIMES", command)


def tune(build, times, *options):
    return build.tune(*options, env={"CPU_TIMES": json.dumps(times)})


def details(result, name):
    return "\n".join(remedy(result, name)["details"])


def described(build, file):
    return shell(f"readelf --debug-dump=info {file}", build.folder)


@pytest.mark.parametrize(("tool", "compiler"), [("cmake-ninja", "clang"), ("cmake-make", "gcc")])
def test_less_debug_information_arrives_and_raises_no_level(tmp_path, tool, compiler):
    build = Planted(
        tmp_path, FILES, TWO, tool=tool, compiler=compiler, flags="-g", library_flags={"two": "-g0"}
    ).build()
    assert "local_of_a" in described(build, "prog")
    result = tune(build, {"-g1": 4, "-gsplit-dwarf": 8}, "--only", "debug-info")
    first, second = remedy(result, "debug-info")["details"]
    assert first.startswith("-g1 saves 30%")
    assert second.startswith("-gsplit-dwarf saves")
    assert ".dwo" in second
    build.follow(result)
    assert "local_of_a" not in described(build, "prog")
    assert "a.c" in described(build, "prog")
    assert "b.c" not in described(build, "prog")
    assert build.run() == "3\n"


def test_the_best_debug_option_is_planned_but_chosen_only_when_named(tmp_path):
    build = Planted(tmp_path, FILES, TWO, flags="-O1 -g").build()
    times = {"-fno-var-tracking-assignments": 2, "-g1": 6}
    found = remedy(tune(build, times), "debug-info")
    assert (found["chosen"], len(found["details"])) == (False, 4)
    assert found["saving"] == pytest.approx(0.6)
    assert found["price"].startswith("-fno-var-tracking-assignments: ")
    build.follow(tune(build, times, "--only", "debug-info"))
    assert described(build, "prog").count("-fno-var-tracking-assignments") >= 3


def test_a_target_with_one_lower_level_keeps_its_debug_options(tmp_path):
    more = "set_source_files_properties(b.c PROPERTIES COMPILE_OPTIONS -g0)"
    both = {"one": ["a.c", "b.c"]}
    build = Planted(tmp_path, FILES, both, library_flags={"one": "-g"}, more=more).build()
    result = tune(build, {"-g1": 1}, "--only", "debug-info")
    assert details(result, "debug-info").startswith("No target has full debug information")
    assert not result["commands"]


@pytest.mark.parametrize(("tool", "compiler"), [("cmake-ninja", "gcc"), ("cmake-make", "clang")])
def test_the_costly_file_gets_the_mildest_level_that_helps(tmp_path, tool, compiler):
    flags = "-O3 -frecord-gcc-switches"
    files = FILES | {"a.c": HOT}
    build = Planted(
        tmp_path, files, TWO, tool=tool, compiler=compiler, library_flags={"one": flags}
    ).build()
    before, result = build.run(), tune(build, {"-O1": 3, "-O2": 4}, "--only", "flags")
    told = details(result, "flags")
    assert "it gets -O2." in told
    assert re.search(r" a \(.*\) has 60 calls inlined, mainly step \(60\)", told)
    assert ("size of their machine code" in told) == (compiler == "gcc")
    build.follow(result)
    switches = shell("readelf -p .GCC.command.line prog", build.folder)
    assert re.findall(r" -O\d", switches)[-1] == " -O2"
    assert build.run() == before


def test_what_was_inlined_is_told_though_no_option_helps(tmp_path):
    build = Planted(tmp_path, FILES | {"a.c": HOT}, TWO, library_flags={"one": "-O2"}).build()
    done = build.attempt("--only", "flags", env={"CPU_TIMES": "{}"})
    text = " ".join(done.stdout.split())
    assert "mainly step (60)" in text
    assert "nothing to apply" in text


def test_a_hot_pass_is_turned_off_before_a_level_is_lowered(tmp_path):
    stores = "".join(f"p[{n}] = q[{n}] * q[{n * 7 % 250}] + q[{n * 3 % 250}];" for n in range(250))
    wide = f"void wide(float *restrict p, float *restrict q) {{ {stores} }}\n{FILES['a.c']}"
    build = Planted(
        tmp_path, FILES | {"a.c": wide}, TWO, compiler="clang", library_flags={"one": "-O2"}
    ).build()
    result = tune(build, {"-O1": 3, "-fno-slp-vectorize": 4}, "--only", "flags")
    assert "it gets -fno-slp-vectorize." in details(result, "flags")


def test_a_file_that_another_target_builds_at_a_lower_level_is_not_raised(tmp_path):
    libraries = TWO | {"three": ["a.c"]}
    build = Planted(tmp_path, FILES | {"a.c": HOT}, libraries, library_flags={"one": "-O2"}).build()
    assert "it gets -O1" not in details(tune(build, {"-O1": 1}, "--only", "flags"), "flags")


@pytest.mark.parametrize(("tool", "name"), [("cmake-ninja", "mold"), ("cmake-ninja", "lld")])
def test_the_fastest_linker_is_used(tmp_path, tool, name):
    need_tool(f"ld.{name}")
    build = Planted(tmp_path, FILES, TWO, tool=tool).build()
    result = tune(build, {f"-fuse-ld={name}": 2, "-fuse-ld=gold": 5}, "--only", "linker")
    assert remedy(result, "linker")["saving"] == pytest.approx(0.2)
    build.follow(result)
    assert name in shell("readelf -p .comment prog", build.folder).lower()
    assert build.run() == "3\n"


def test_lld_is_not_used_under_the_lto_of_gcc(tmp_path):
    need_tool("ld.lld")
    need_tool("ld.gold")
    more = "target_link_options(prog PRIVATE -flto)"
    build = Planted(tmp_path, FILES, TWO, flags="-flto -ffat-lto-objects", more=more).build()
    result = tune(build, {"-fuse-ld=lld": 1, "-fuse-ld=gold": 5}, "--only", "linker")
    told = details(result, "linker")
    assert "lld: it cannot run GCC's" in told
    assert "gold: with -flto, ctview cannot verify" in told and not result["commands"]


def test_a_linker_that_exports_other_symbols_is_passed_over(tmp_path):
    need_tool("ld.gold")
    wrapper = f'#!/bin/sh\nexec {need_tool("ld.lld")} "$@" -E --defsym=extra=other'
    files = FILES | {"c.c": "int other;", "bin/ld.lld": wrapper}
    more = "add_library(shared SHARED c.c)\ntarget_sources(prog PRIVATE c.c)"
    build = Planted(tmp_path, files, TWO, more=more).build()
    (tmp_path / "bin/ld.lld").chmod(0o755)
    times = json.dumps({"-fuse-ld=lld": 1, "-fuse-ld=gold": 5})
    settings = {"CPU_TIMES": times, "COMPILER_PATH": str(tmp_path / "bin")}
    told = details(build.tune("--only", "linker", env=settings), "linker")
    assert re.search("lld: .* would newly export `", told)
    assert told.startswith("Link with -fuse-ld=gold.")


def test_each_remedy_says_why_it_has_nothing_to_try(tmp_path):
    build = Planted(tmp_path, FILES, TWO).build()
    result = tune(build, {"-c": 10, "libone.a": 0.03}, "--only", "debug-info,flags,linker")
    assert [entry["details"] for entry in result["remedies"]] == [
        ["No target has full debug information in all its files, so there is none to reduce."],
        ["No file is optimized at compile time (-O0 or -flto), so there is nothing to reduce."],
        ["Links take only 0.1% of the build's CPU time, so no other linker was tried."],
    ]


@pytest.mark.parametrize("name", ["debug-info", "flags", "linker"])
def test_a_remedy_keeps_to_the_budget(tmp_path, name):
    build = Planted(tmp_path, FILES | {"a.c": HOT}, TWO, flags="-O3 -g").build()
    assert 40 < tune(build, {}, "--only", name, "--budget", "90")["spent"] <= 90
