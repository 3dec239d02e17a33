"""Cures that depend on the compiler's version, or that need more than one option."""

import subprocess
from pathlib import Path

import pytest

from ctview.bisect.cures import cures_for
from ctview.build_hook.build import Compiled
from tests.bisect.test_bisect import bisect, cures, folder  # noqa: F401
from tests.support import need_tool

pytestmark = pytest.mark.real_tools


def option_for(file, word):
    spellings = cures_for(Compiled(file, None, "", "gcc", [], ""), ["-O2"])
    return next(first.option for first, *_ in spellings if word in first.option).split()


def test_clang_14_gets_the_option_that_enables_zeroing():
    Path("m.c").write_text(
        "__attribute__((noinline)) void fill(void) { volatile int a[64];\n"
        "  for (int i = 0; i < 64; i++) a[i] = 7; }\n"
        "__attribute__((noinline)) int peek(void) { volatile int a[64]; return a[32]; }\n"
        "int main(void) {\n#ifdef __OPTIMIZE__\nfill(); return peek();\n#endif\n}\n"
    )
    result = bisect(build=f"{need_tool('clang-14')} m.c -o p")
    [cure] = cures(result)["m.c"]
    assert cure.startswith("-ftrivial-auto-var-init=zero -enable-trivial-auto-var-init-zero")
    assert result["warnings"] == []


def test_gcc_11_cannot_zero_and_the_warning_names_another_check():
    Path("m.c").write_text("int main(void) {\n#ifdef __OPTIMIZE__\nreturn 1;\n#endif\n}\n")
    [warning] = bisect(build=f"{need_tool('gcc-11')} m.c -o p")["warnings"]
    assert "untested with -ftrivial-auto-var-init=zero" in warning
    assert "valgrind" in warning


def test_gfortran_zeroes_the_components_of_derived_types():
    Path("s.f90").write_text(
        "subroutine s(k)\ntype t\ninteger i\nend type\ntype(t) v\nk = v%i\nend\n"
    )
    options = [*option_for("s.f90", "zero"), "-fsyntax-only", "-fdump-fortran-original"]
    tree = subprocess.check_output([need_tool("gfortran"), *options, "s.f90"], text=True)
    assert "t(0)" in tree


def test_gcc_stops_vectorizing_although_the_flags_ask_for_it_by_name():
    asked = ["-O2", "-ftree-loop-vectorize", "-ftree-slp-vectorize"]
    command = [need_tool("gcc"), *asked, *option_for("a.c", "vector"), "-Q", "--help=optimizers"]
    lines = map(str.split, subprocess.check_output(command, text=True).splitlines())
    assert [line[1] for line in lines if line and line[0] in asked[1:]] == ["[disabled]"] * 2
