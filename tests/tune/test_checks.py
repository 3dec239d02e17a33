"""The filter on preprocessed text, without a compiler. A false alarm costs a saving."""

import pytest

from ctview.tune.checks.assembly import read_unit
from ctview.tune.checks.unit_text import changed_file, join_parts, read_unit_text, split_by_source


def included(name, text, back):
    return f'# 1 "{name}" 1\n{text}\n# 2 "{back}" 2\n'


def file_that_changes(first, second_alone, second):
    by_itself = read_unit_text(f'# 1 "b.c"\n{second_alone}'.encode(), "/p", "/p/b.c")
    whole = '# 1 "u.c"\n' + included("a.c", first, "u.c") + included("b.c", second, "u.c")
    parts = split_by_source(whole.encode(), "/p", ["/p/a.c", "/p/b.c"])
    return changed_file(by_itself, join_parts(parts[:2]), parts[2])


def test_a_header_that_an_earlier_source_read_alike_is_no_change():
    first, second = (included("h.h", "int n;", source) for source in ("a.c", "b.c"))
    assert file_that_changes(first, second + "int b = 1;", "int b\n =  1;") is None
    assert file_that_changes(first, second + 'char *b = " ";', 'char *b = "";') == "/p/b.c"
    assert file_that_changes(first.replace("int", "long"), second + "int b;", "int b;") == "/p/h.h"


@pytest.mark.parametrize(("text", "file"), [("struct S { int n; };", "/p/h.h"), ("int n;", None)])
def test_packing_changes_only_a_header_with_a_structure(text, file):
    push, pop = "#pragma pack(push, 1)\n", "#pragma pack(pop)\n"
    second = push + included("h.h", text, "b.c") + pop
    assert file_that_changes(included("h.h", text, "a.c"), second, push + pop) == file


def test_both_spellings_of_an_alias_give_the_same_unit():
    text = ".section .text.f\n.globl f\nf:\nleaq .L.s(%rip), %rax\n"
    text += '.section .rodata\n.L.s:\n.asciz "a = b"'
    older, newer = (read_unit(f"{text}\n.globl g\n{alias}") for alias in (".set g, f", "g = f"))
    assert older.definitions["f"] == newer.definitions["f"] == read_unit(text).definitions["f"]
    assert older.definitions.keys() == newer.definitions.keys() == {"f", "g"}
