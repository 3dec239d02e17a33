"""Sources that a unity file or a precompiled header would change, mostly without an error.

Each trap has a first and a second source, and `RESULT` is the function that shows the change.
"""

from typing import NamedTuple


class Trap(NamedTuple):
    suffix: str
    first: str
    second: str
    why: str  # a part of the reason for leaving one out
    headers: tuple[tuple[str, str], ...] = ()
    flags: str = ""
    breaks_the_compile: bool = False


def result(expression):
    return f"int RESULT(void) {{ return {expression}; }}"


OTHER = "int OTHER(void) { return 0; }"
SIZED = ("own.h", "#pragma once\n#ifndef N\n#define N 1\n#endif\nstruct S { char a[N]; };")
PADDED = ("own.h", "#pragma once\nstruct S { char a; int b; };")
OWN = '#include "own.h"\n'

# The second source's own first lines come too late, if the first's headers were read before.
LATE = {
    "own_macro": Trap(
        "c", OWN, f"#define N 7\n{OWN}" + result("sizeof(struct S)"), "own.h", (SIZED,)
    ),
    "ndebug": Trap(
        "c",
        OWN,
        f"#define NDEBUG\n{OWN}" + result("checks()"),
        " expands",
        (
            (
                "own.h",
                "#pragma once\n#include <assert.h>\n"
                + "int declared(void);\n" * 50  # so that it is worth precompiling
                + "static inline int checks(void) { int n = 0; assert(++n); return n; }",
            ),
        ),
    ),
    "glibcxx_assertions": Trap(
        "cpp",
        "#include <array>\n",
        "#define _GLIBCXX_ASSERTIONS\n#include <array>\n#include <setjmp.h>\n#include <signal.h>\n"
        "static sigjmp_buf back;\nstatic void caught(int) { siglongjmp(back, 1); }\n"
        "int RESULT() { signal(SIGABRT, caught); if (sigsetjmp(back, 1)) return 1;\n"
        "struct Mine { int n; }; std::array<Mine, 1> a[2] = {}; return a[0][1].n; }",
        "/c++/",
    ),
    "file_offset_bits": Trap(
        "c",
        "#include <stdio.h>\n",
        "#define _FILE_OFFSET_BITS 64\n#include <stdio.h>\n"
        "#include <errno.h>\n"
        "FILE *fopen64(const char *a, const char *b) { errno = 64; return 0; }\n"
        + result('fopen("", "r"), errno'),
        "/usr/include/",
    ),
    "late_pack": Trap(
        "c",
        OWN,
        f"#pragma pack(push, 1)\n{OWN}#pragma pack(pop)\n" + result("sizeof(struct S)"),
        "own.h",
        (PADDED,),
    ),
}
LATE = {name: trap._replace(first=trap.first + OTHER) for name, trap in LATE.items()}

HALF = ("own.h", "inline int kind(double) { return 1; }")
OVERLOAD = Trap(
    "cpp",
    "static int kind(int) { return 2; }\nint OTHER() { return kind(0); }",
    OWN + result("kind(0)"),
    "would change",
    (HALF,),
)
UNITY = LATE | {
    "leak": Trap(
        "c",
        f"#define N 2\n{OTHER}",
        "#ifndef N\n#define N 1\n#endif\n" + result("N"),
        "follows it in a unity file",
    ),
    "leaked_ndebug": Trap(
        "c",
        f"#define NDEBUG\n#include <assert.h>\n{OTHER}",
        "#include <assert.h>\nint RESULT(void) { int n = 0; assert(++n); return n; }",
        "follows it in a unity file",
    ),
    "static_functions": Trap(
        "c",
        "static int f(void) { return 2; }\nint OTHER(void) { return f(); }",
        "static int f(void) { return 1; }\n" + result("f()"),
        "does not compile",
        breaks_the_compile=True,
    ),
    "overload": OVERLOAD,
    "optimized_overload": OVERLOAD._replace(flags="-O2"),
    "global_overload": OVERLOAD._replace(first=OVERLOAD.first.removeprefix("static ")),
    "operator": Trap(
        "cpp",
        OWN + "static int operator+(A, int) { return 2; }\nint OTHER() { return A() + 0; }",
        OWN + result("A() + 0"),
        "would change",
        (("own.h", "#pragma once\nstruct A {};\ninline int operator+(A, double) { return 1; }"),),
    ),
    "hidden_type": Trap(
        "cpp",
        "namespace n { struct S { char a[3]; }; }\n" + OTHER,
        OWN + "namespace n { int size() { return sizeof(S); } }\n" + result("n::size()"),
        "would change",
        (PADDED,),
    ),
    "using_std": Trap(
        "cpp",
        f"#include <cstdlib>\nusing namespace std;\n{OTHER}",
        "#include <cstdlib>\n" + result("10 * abs(-1.5)"),
        "would change",
    ),
    "tentative": Trap(
        "c",
        "static int count;\nint OTHER(void) { return ++count; }",
        "static int count;\nint OTHER(void);\n" + result("OTHER(), ++count"),
        "`count`",
    ),
    "header_state": Trap(
        "c",
        OWN + "int OTHER(void) { return ++count; }",
        OWN + "int OTHER(void);\n" + result("OTHER(), ++count"),
        "`count`",
        (("own.h", "#pragma once\nstatic int count;"),),
    ),
    "header_pointer": Trap(
        "c",
        OWN + 'int OTHER(void) { name = "b"; return 0; }',
        OWN + "int OTHER(void);\n" + result("OTHER(), *name"),
        "`name`",
        (("own.h", '#pragma once\nstatic const char *name = "a";'),),
    ),
    "pack": Trap(
        "c",
        f"#pragma pack(1)\n{OTHER}",
        "struct S { char a; int b; };\n" + result("sizeof(struct S)"),
        "leaked macro or pragma",
    ),
    "one_guard": Trap(
        "c",
        f'#include "one.h"\n{OTHER}',
        '#include "two.h"\n' + result("N"),
        " expands",
        (
            ("one.h", "#ifndef H\n#define H\n#define N 1\n#endif"),
            ("two.h", "#ifndef H\n#define H\n#define N 2\n#endif"),
        ),
    ),
    "standard_overload": Trap(
        "cpp",
        f"#include <math.h>\n{OTHER}",
        "#include <cmath>\nvolatile float two = 2;\n" + result("sizeof(sqrt(two))"),
        "would change",
    ),
    "specialization": Trap(
        "cpp",
        OWN + f"template <> struct Size<char> {{ enum {{ n = 2 }}; }};\n{OTHER}",
        OWN + result("Size<char>::n"),
        "would change",
        (("own.h", "#pragma once\ntemplate <class> struct Size { enum { n = 1 }; };"),),
    ),
    "string_beats_bool": Trap(
        "cpp",
        OWN + f"int kind(bool) {{ return 2; }}\n{OTHER}",
        OWN + result('kind("alice")'),
        "would change",
        (
            (
                "own.h",
                "#pragma once\nstruct Text { Text(const char *) {} };\n"
                "inline int kind(Text) { return 1; }",
            ),
        ),
    ),
    "only_when_optimized": Trap(
        "cpp",
        "static int pick(int) { return 2; }\nint OTHER() { return pick(0); }",
        "static inline int pick(long) { return 1; }\n#ifdef __OPTIMIZE__\n"
        + result("pick(0)")
        + "\n#endif",
        "would change",
        flags="-O2",
    ),
    "initializer": Trap(
        "cpp",
        "static int level(int) { return 2; }\nint OTHER() { return level(0); }",
        "static int level(double) { return 1; }\nstatic int set = level(0);\n" + result("set"),
        "initializer would change",
    ),
    "counter": Trap(
        "c", "int OTHER(void) { return __COUNTER__; }", result("__COUNTER__"), " expands"
    ),
}


def files_of(name, trap, harmless=""):
    """Returns the trap's files, in a folder of its name, and two more that start alike."""
    sources = {
        "first": trap.first.replace("OTHER", f"{name}_other"),
        "second": trap.second.replace("OTHER", f"{name}_other").replace("RESULT", f"{name}_result"),
        **{n: f"{harmless}int {name}_{n}(void) {{ return 0; }}" for n in ("third", "fourth")},
    }
    files = {f"{n}.{trap.suffix}": text for n, text in sources.items()} | dict(trap.headers)
    # GCC takes equal files of one age for the same, under `#pragma once`.
    return {f"{name}/{file}": f"{text}\n/* {name} */" for file, text in files.items()}


def main_of(traps):
    """Returns a C++ program that prints a line for each trap."""
    lines = ['extern "C" int printf(const char *, ...);']
    linkage = {"c": 'extern "C"', "cpp": "extern"}
    lines += [f"{linkage[trap.suffix]} int {name}_result();" for name, trap in traps.items()]
    calls = [f'printf("{name} = %d\\n", {name}_result());' for name in traps]
    return "\n".join([*lines, "int main() {", *calls, "}"])
