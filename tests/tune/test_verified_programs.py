"""Generates programs whose sources may affect each other. Verified ones print the same."""

import random
from functools import partial

import pytest

from ctview.experiment.runner import Runner
from ctview.toolchain.compile import compiles_of, family_of
from ctview.tune.checks.same_code import CodeVerifier
from ctview.tune.plan import Step
from ctview.tune.project import MAKE, Project, Source
from ctview.tune.trials import Trials
from tests.support import need_tool
from tests.tune.planted import plant, shell

pytestmark = pytest.mark.real_tools

HEADER = """#pragma once
extern "C" int printf(const char *, ...);
inline int pick(double) { return 1; }
template <class T> struct Trait { enum { value = 1 }; };
struct Pair { char a; int b; };
namespace other { inline int pick(int) { return 5; } }
static int calls;
"""
# What a source may declare. `#` stands for its number.
DECLARATIONS = [
    "static int pick(int) { return 2; }",
    "using namespace other;",
    "template <> struct Trait<char> { enum { value = 7 }; };",
    "#define SCALE 3",
    "#pragma pack(1)",
    "namespace app { struct Pair { char a; }; }",
    "static int own_# = 4;",
    "namespace { struct Own# { virtual ~Own#() {} }; }",
    "",
]
# What it may print, from a function or from an initializer.
EXPRESSIONS = [
    "pick(0)",
    "Trait<char>::value",
    "SCALE",
    "sizeof(Pair)",
    "[] { struct Local { char a; int b; }; return sizeof(Local); }()",
    "++calls",
    "[] { static int n; return ++n; }()",
    "[] { try { throw 1; } catch (int n) { return n; } }()",
    '"text"[#]',
]


def source(dice, number):
    early, late = dice.choice(EXPRESSIONS), dice.choice(EXPRESSIONS)
    body = (
        f"namespace app {{\nstatic int early_# = {early if dice.random() < 0.4 else 0};\n"
        f'void show_#() {{ printf("%d %d ", early_#, int({late})); }}\n}}'
    )
    declaration = dice.choice(DECLARATIONS)
    if not declaration.startswith("#"):
        declaration = declaration.replace("#", str(number))
    default = "#ifndef SCALE\n#define SCALE 1\n#endif" if "SCALE" in body else ""
    return f'#include "all.h"\n{declaration}\n{default}\n{body.replace("#", str(number))}'


def is_verified(compiler, folder, names):
    compiles = [
        compiles_of([compiler, "-O1", "-c", name], str(folder), family_of(compiler))[0]
        for name in names
    ]
    sources = [Source(compile_, compile_.source, "prog") for compile_ in compiles]
    with Runner() as runner:
        trials = Trials(Project(MAKE, str(folder), str(folder), sources), runner, None)
        return not CodeVerifier(trials).changed(Step(tuple(sources)))


@pytest.mark.parametrize("compiler", ["g++", "clang++-19"])
def test_a_verified_group_prints_what_its_sources_print(tmp_path, compiler):
    compiler, dice, outcomes = need_tool(compiler), random.Random(26), set()
    for round_ in range(25):
        files = {f"{n}.cpp": source(dice, n) for n in range(2)}
        folder = plant(tmp_path / str(round_), files | {"all.h": HEADER})
        main = "namespace app { void show_0(), show_1(); }\n"
        main += "int main() { app::show_0(); app::show_1(); }"
        plant(folder, {"main.cpp": main, "both.cpp": '#include "0.cpp"\n#include "1.cpp"'})
        run = partial(shell, folder=folder)
        plain, grouped = (
            run(f"{compiler} -w -O1 main.cpp {names} 2>/dev/null && ./a.out || echo failed")
            for names in ("0.cpp 1.cpp", "both.cpp")
        )
        is_same = is_verified(compiler, folder, files)
        assert not is_same or grouped == plain, files
        outcomes.add((is_same, grouped == plain))
    assert {(True, True), (False, False)} <= outcomes


def test_a_constructor_that_gcc_emits_in_another_form_is_no_change(tmp_path):
    head = "#include <string_view>\n"
    files = {
        "a.cpp": head + 'constexpr std::string_view a("a");\nint f() { return a.size(); }\n'
        "int g(const char *s) { return std::string_view(s).size(); }",
        "b.cpp": head + "int h(const char *s) { return std::string_view(s).size(); }",
    }
    assert is_verified(need_tool("g++"), plant(tmp_path, files), files)
