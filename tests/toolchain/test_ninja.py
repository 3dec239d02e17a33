"""What is read from a ninja folder agrees with ninja itself."""

import subprocess

import pytest

from ctview.toolchain.ninja import read_dependencies, read_deps_log, read_manifest
from tests.support import need_tool

MANIFEST = """\
dir = out
rule touch
  command = touch $out
include more.ninja
subninja ${dir}.ninja
# build commented: touch
build $dir/a$ b c$:d | implicit: touch ./in1 $
    sub/../in2 | in$$3 || $late |@ check
  dir = local
build ${dir}/second: phony $dir/a$ b
build_type = x
build check: touch c$:d
"""


def ninja(folder, *arguments):
    command = [need_tool("ninja"), *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def queried_inputs(folder, output):
    lines = ninja(folder, "-t", "query", output).splitlines()[2:]
    end = next(n for n, line in enumerate(lines) if not line.startswith("    "))
    return [line.lstrip(" |") for line in lines[:end]]


@pytest.mark.real_tools
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_inputs_are_those_that_ninja_lists(tmp_path, newline):
    (tmp_path / "build.ninja").write_text(MANIFEST, newline=newline)
    (tmp_path / "more.ninja").write_text("late = order\nbuild order: touch\n")
    (tmp_path / "out.ninja").write_text("dir = inner\nbuild $dir/x: touch $late\n")
    listing = ninja(tmp_path, "-t", "targets", "all")
    targets = [line.rpartition(": ")[0] for line in listing.splitlines()]
    assert len(targets) == 7
    assert read_manifest(str(tmp_path)) == {t: queried_inputs(tmp_path, t) for t in targets}


@pytest.mark.real_tools
def test_what_a_dyndep_file_adds_is_read(tmp_path):
    step = "build {}: phony || mods.dd\n  dyndep = mods.dd\n"
    (tmp_path / "build.ninja").write_text(step.format("m.o") + step.format("user.o"))
    (tmp_path / "mods.dd").write_text(
        "ninja_dyndep_version = 1\nbuild m.o | m.mod: dyndep\nbuild user.o: dyndep | m.mod\n"
    )
    needs = read_dependencies(str(tmp_path), ["m.o", "user.o"])
    assert sorted(needs["user.o"]) == sorted(queried_inputs(tmp_path, "user.o"))
    assert ("m.mod" in needs["user.o"], needs["m.mod"]) == (True, ["m.o"])


@pytest.mark.real_tools
def test_the_deps_log_is_read_as_ninja_reads_it(tmp_path):
    (tmp_path / "build.ninja").write_text(
        f"rule cc\n  command = {need_tool('gcc')} -MD -MF $out.d -c $in -o $out\n"
        "  deps = gcc\n  depfile = $out.d\n"
        "build a.o: cc a.c\nbuild bb.o: cc bb.c\nbuild made.h: phony\n"
    )
    for name, text in (("a.c", "#include <stdio.h>"), ("bb.c", ""), ("made.h", "")):
        (tmp_path / name).write_text(text)
    ninja(tmp_path)
    (tmp_path / "bb.c").write_text('#include "made.h"\n')
    ninja(tmp_path, "-t", "clean")
    ninja(tmp_path)
    blocks = [block.splitlines() for block in ninja(tmp_path, "-t", "deps").strip().split("\n\n")]
    listed = {head.partition(":")[0]: list(map(str.strip, rest)) for head, *rest in blocks}
    assert read_deps_log(str(tmp_path)) == listed
    assert read_dependencies(str(tmp_path), listed)["bb.o"] == ["bb.c", "made.h"]

    content = (tmp_path / ".ninja_deps").read_bytes()
    for length in range(0, len(content), 7):
        (tmp_path / ".ninja_deps").write_bytes(content[:length])
        assert read_deps_log(str(tmp_path)).keys() <= listed.keys()


def test_absent_odd_and_circular_manifests(tmp_path):
    assert read_manifest(str(tmp_path)) == read_deps_log(str(tmp_path)) == {}
    (tmp_path / "build.ninja").write_bytes(
        b"include build.ninja\n" * 9 + b"include .\ninclude \0\nbuild :\nbuild |@ :\nbuild a: r b\n"
    )
    assert read_manifest(str(tmp_path)) == {"a": ["b"]}
