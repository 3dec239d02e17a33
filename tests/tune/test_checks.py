"""The checks on text and symbols, without a compiler. A false alarm costs a project its saving."""

import pytest

from ctview.tune.checks.private_names import Names, clash
from ctview.tune.checks.symbols import Symbols, changed_symbol
from ctview.tune.checks.unit_text import UnitText, alone, difference, joined, split


def names(source, header="", file="/p/a.cpp"):
    return Names(UnitText(file, {"/p/own.h": [header.encode()], file: [source.encode()]}))


CALL = "int g() { return f(1); }"
PRINT = "void g() { out << x; }"


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("int f(double);", "namespace { int f(int) { return 1; } }", CALL),
        ("int f(double);", "int f(double) { return 0; } int f(int) { return 1; }", CALL),
        ("", "static int n, *m;", "static int *m;"),
        ("", "namespace a { struct S { int n; }; }", "namespace a { struct S { char c; }; }"),
        ("static int next() { static int n; return ++n; }", "", ""),
        ("static const char *const all[] = {0}, *p;\nstatic int n;", "", ""),
        ('static const char *s[] = {"a"};', 'void f() { s[0] = "b"; }', ""),
        ("enum E {};", "static Out &operator<<(Out &o, E e) { return o; }", PRINT),
        ("", "using a::f;", CALL),
    ],
)
def test_a_clash_is_found(header, first, second):
    assert clash(names(first, header), names(second, header))


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("int f(int);", "int f(int n) { return n; }", CALL),
        (
            "int f(size_t); int f(T);",
            "int f(unsigned long) { return 0; } int f(T) { return 1; }",
            CALL,
        ),
        ("", "int f(const T &a, int b) { return b; }", f"int f(const T &, int n = 0); {CALL}"),
        ("class A { friend int f(A); };", "int f(A) { return 0; }", CALL),
        ("struct A { int f(int); };", "int A::f(int) { return 0; }", CALL),
        ("", "static int f(int) { return 0; }", "int g(A a) { return a.f(1); }"),
        ("", "namespace a { static int n; }", "namespace b { static int n; }"),
        (
            "static const int n = 1; static inline int f(int) { return n; }",
            CALL.replace("g", "h"),
            CALL,
        ),
        ('static const char *s = "a";', "bool f() { return s == 0; }", "auto t = s;"),
        ("", "namespace { struct M {}; Out &operator<<(Out &o, M) { return o; } }", PRINT),
        ("", "using namespace std; int a;", "using namespace std; int b;"),
        (
            "namespace a { int f(int); } int f();",
            "namespace a { int f(int) { return f(); } }",
            f"namespace a {{ {CALL} }}",
        ),
        ("", 'const char *a = "static int n;";', 'const char *b = "static int n;";'),
    ],
)
def test_harmless_neighbours_do_not_clash(header, first, second):
    assert clash(names(first, header), names(second, header)) is None


def test_c_has_no_overloads():
    first = names("int f(int n) { return n; }", file="/p/a.c")
    assert clash(first, names(f"int f(); {CALL}", file="/p/b.c")) is None


@pytest.mark.parametrize(
    ("pragmas", "lasts"),
    [
        ("pack(1)", True),
        ("pack(push, 1)", True),
        ("pack(push, 1); pack(pop); pack(2)", True),
        ("pack(1); pack()", False),
        ("pack(push, name, 1); pack(pop, name)", False),
        ('GCC optimize("O3")', True),
        ('GCC push_options; GCC optimize("O3"); GCC pop_options', False),
        ("GCC diagnostic ignored", False),
    ],
)
def test_a_pragma_that_lasts_keeps_a_source_alone(pragmas, lasts):
    text = "\n".join(f"#pragma {each}" for each in pragmas.split("; "))
    assert bool(names(text).obstacle()) == lasts


def included(name, text, back):
    return f'# 1 "{name}" 1\n{text}\n# 2 "{back}" 2\n'


def changed_file(first, second_alone, second):
    by_itself = alone(f'# 1 "b.c"\n{second_alone}'.encode(), "/p", "/p/b.c")
    whole = '# 1 "u.c"\n' + included("a.c", first, "u.c") + included("b.c", second, "u.c")
    parts = split(whole.encode(), "/p", ["/p/a.c", "/p/b.c"])
    return difference(by_itself, joined(parts[:2]), parts[2])


def test_a_header_that_an_earlier_source_read_alike_is_no_change():
    first, second = (included("h.h", "int n;", each) for each in ("a.c", "b.c"))
    assert changed_file(first, second + "int b = 1;", "int b\n =  1;") is None
    assert changed_file(first, second + 'char *b = " ";', 'char *b = "";') == "/p/b.c"
    assert changed_file(first.replace("int", "long"), second + "int b;", "int b;") == "/p/h.h"


@pytest.mark.parametrize(("text", "file"), [("struct S { int n; };", "/p/h.h"), ("int n;", None)])
def test_packing_changes_only_a_header_with_a_structure(text, file):
    push, pop = "#pragma pack(push, 1)\n", "#pragma pack(pop)\n"
    second = push + included("h.h", text, "b.c") + pop
    assert changed_file(included("h.h", text, "a.c"), second, push + pop) == file


def symbols(defined="", weak="", needed=""):
    return Symbols(*(frozenset(each.split()) for each in (defined, weak, needed)))


@pytest.mark.parametrize(
    ("whole", "change"),
    [
        (symbols("a b"), None),
        (symbols("a b", needed="memcpy _Znwm _ZSt9terminatev"), None),
        (symbols("b"), (0, "`a` would no longer be defined")),
        (symbols("a b c"), (1, "`c` would be newly defined")),
        (symbols("a b", needed="_Z1fi"), (1, "would be newly called")),
    ],
)
def test_symbols_are_compared(whole, change):
    found = changed_symbol([symbols("a", "w", "b"), symbols("b", "w")], whole)
    assert found is None if change is None else found[0] == change[0] and change[1] in found[1]
