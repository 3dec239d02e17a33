"""A bug in a program that writes an input of a compile is blamed on that program."""

from pathlib import Path

import pytest

from tests.bisect.test_bisect import OVERFLOW, bisect, cures, folder  # noqa: F401
from tests.support import need_tool

pytestmark = pytest.mark.real_tools

RETURNS = "int main(void) { return VALUE; }\n"
EMBEDS = """__asm__(".data\\ndigit: .incbin \\"made\\"\\n.text");
extern char digit; int main(void) { return digit - '0'; }
"""
STOPS = "if (k /= 0) stop 1\nend\n"
# What the generator prints and where, the files of the program, and the commands that build it.
CASES = {
    "system header": (
        "#define VALUE %d",
        "made",
        {"m.c": f"#include <made>\n{RETURNS}"},
        "gcc -MMD -isystem . -c m.c && gcc m.o -o p",
    ),
    "source": ("int main(void) { return %d; }", "m.c", {}, "gcc m.c -o p"),
    "nested response file": (
        "-DVALUE=%d",
        "made",
        {"m.c": RETURNS, "outer": "@made"},
        "gcc @outer -c m.c && gcc m.o -o p",
    ),
    "precompiled header": (
        "#define VALUE %d",
        "made",
        {"m.c": f'#include "all.h"\n{RETURNS}', "all.h": '#include "made"\n'},
        "gcc all.h && gcc -c m.c && gcc m.o -o p",
    ),
    "assembler input": ("%d", "made", {"m.c": EMBEDS}, "gcc -c m.c && gcc m.o -o p"),
    "Fortran include and module": (
        "integer, parameter :: k = %d",
        "made",
        {"k.f90": "module values\ninclude 'made'\nend\n", "m.f90": f"use values\n{STOPS}"},
        "mkdir -p mod && gfortran -Jmod -c k.f90 && gfortran -Imod -c m.f90 && gfortran m.o -o p",
    ),
}


def write_generator(text):
    main = f'int main(void) {{ printf("{text}\\n", NAME()); }}\n'
    Path("gen.c").write_text(f"#include <stdio.h>\n{OVERFLOW}{main}")


@pytest.mark.parametrize("case", CASES)
def test_the_generator_is_named(case):
    text, generated, files, commands = CASES[case]
    need_tool("gfortran" if "gfortran" in commands else "gcc")
    write_generator(text)
    for name, content in files.items():
        Path(name).write_text(content)
    build = f"gcc gen.c -o gen && ./gen >{generated} && {commands}"
    assert cures(bisect(build=build)) == {"gen.c": ["-fwrapv"]}


def test_a_makefile_that_neither_cleans_nor_knows_what_the_object_reads():
    write_generator("#define VALUE %d")
    Path("m.c").write_text(f'#include "made.h"\n{RETURNS}')
    Path("Makefile").write_text(
        "p: m.o\n\t$(CC) -o $@ $^\nm.o: | made.h\nmade.h: gen\n\t./gen >$@\n"
    )
    assert cures(bisect(build="make")) == {"gen.c": ["-fwrapv"]}
