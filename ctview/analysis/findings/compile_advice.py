"""The advice of compile-time findings. Every factor was measured on a generated test file."""

import shlex
from collections.abc import Sequence
from typing import NamedTuple


class Remedy(NamedTuple):
    """The advice for one cause: what to change in the source, and flags for each compiler."""

    source: str
    gcc: str = ""
    clang: str = ""
    fortran: str = ""  # in place of `source`, where that speaks of C++


REMEDIES = {
    "huge-function": Remedy(
        "Split the function into parts that are not inlined again (measured on test files: 1.7 to "
        "7 times faster). If it is generated, put its numbers in a table and loop over that (15 "
        "times).",
        gcc="If the file is built at -O2, -O1 gave 1.9 to 2.6 times.",
    ),
    "register-allocation": Remedy(
        "Too many values are alive at once. Keep them in an array and loop over it (measured on a "
        "test file: over 100 times faster).",
        gcc="If the file is built at -O2, -O1 gave 2.2 times.",
        clang="If the file is built at -O2, -O1 gave 2 times.",
    ),
    "huge-initializer": Remedy(
        "Look for a global container with a long list in braces: each element becomes code. Keep "
        "the elements in an array of plain data, such as pairs of const char *, and fill the "
        "container from it (measured on a test file with GCC: 11 times faster). If the globals are "
        "many small ones, spread them over several files (not measured).",
        gcc="-fno-exceptions gave 4.4 times, but forbids throw and catch.",
    ),
    "variable-tracking": Remedy(
        "With debug info and optimization, the compiler follows every variable through every "
        "block. Split the largest function (measured on a test file: 2.2 to 4.4 times faster).",
        gcc="Or build this file with -fno-var-tracking-assignments or -g1 (7 times); the debugger "
        "then sees fewer variables.",
        clang="Or build this file with -gline-tables-only (4.1 times); the debugger then sees no "
        "variables.",
    ),
    "debug-info": Remedy(
        "There are many types, or types with very long names. Replace deeply nested aliases with "
        "named structs (measured on a test file with GCC: 5.8 times faster).",
        gcc="Or use -g1 (5.1 times), which keeps lines but drops types and local variables.",
        clang="Or use -gline-tables-only (not measured), which drops types and variables.",
        fortran="There are many types and variables to describe. Take only what is needed from "
        "each module, with `use ..., only:` (not measured).",
    ),
    "templates": Remedy(
        "Where a template recurses over a list of types, use a pack expansion or a fold instead "
        "(measured on a test file with GCC: 14 times faster). If the templates are a library's, "
        "use them in fewer files and with fewer distinct arguments (not measured)."
    ),
    "headers": Remedy(
        "Put the headers that rarely change in a precompiled header (measured on a test file with "
        "GCC: 6 times faster), and remove includes that are not needed (not measured)."
    ),
    "constexpr": Remedy(
        "The compiler interprets this code, far slower than it would run. Compute the value at run "
        "time, on first use (measured on a test file with GCC: over 100 times faster), or generate "
        "it once and compile the result (not measured)."
    ),
    "overloads": Remedy(
        "Each call tries every visible function of its name. Declare operators as hidden friends, "
        "inside their class, so that only calls on that class see them (measured on a test file: "
        "13 times faster)."
    ),
    "slow-parsing": Remedy(
        "A recording cannot tell the usual causes apart, but -ftime-report can. If `overload "
        "resolution` leads there, declare operators as hidden friends (measured on a test file: 13 "
        "times faster). If `preprocessing` does, make the nesting of macros shallower (4.2 times)."
    ),
    "garbage-collection": Remedy(
        "The compiler's heap is large. Reduce the work that allocates most, which the memory "
        "column of a time report shows (not measured).",
        gcc="With RAM to spare, --param ggc-min-expand=400 makes it collect less often (not "
        "measured).",
    ),
    "checking-build": Remedy(
        "Use a release build of the compiler, without dumps or plugins (not measured).",
        gcc="-fno-checking turns off some of the checks.",
    ),
}

TYPES_IN_TEMPLATES = (
    "With -g, this time includes writing each new type's debug info. If -ftime-report shows much "
    "under `symout`, use -g1 (5.1 times) or named structs for deeply nested aliases (5.8 times)."
)

# Flags that are worth trying only where their pass is among the slowest.
FOR_PASS = {
    "access analysis": "-Wno-free-nonheap-object gave 2.2 times without -Wall, and loses warnings.",
    "tree slp vectorization": "-fno-tree-slp-vectorize gave 1.6 times.",
    "PRE": "-fno-gcse gave 1.5 times where PRE led.",
    "load CSE after reload": "-fno-gcse-after-reload gave 1.5 times.",
    "SLPVectorizerPass": "-fno-slp-vectorize gave 1.8 times.",
}
FOR_PASS |= {  # as a recording names them
    "slp": FOR_PASS["tree slp vectorization"],
    "rtl pre": FOR_PASS["PRE"],
    "gcse2": FOR_PASS["load CSE after reload"],
}

FRONT_END = Remedy(
    "Include fewer headers, or precompile those that rarely change, and use templates with fewer "
    "distinct arguments (not measured).",
    fortran="Take only what is needed from each module, with `use ..., only:`, and move long "
    "constant arrays to a data file (not measured).",
)

BACK_END = Remedy(
    "This time grows with the amount of code after inlining. Split the file, so that its parts "
    "compile side by side, or lower its -O level if it is not hot at run time (not measured)."
)

MACROS = (
    "If macros expand through many levels of other macros, make the nesting shallower (measured on "
    "a test file: 4.2 times faster)."
)

TRACE = "To name the culprit, compile with -ftime-trace and open the .json beside the object file."

BUSY = (
    "Most likely the machine was busy or short of memory: run fewer jobs at once, and check "
    "`vmstat 1` for swapping (not measured). Until then, go by user time."
)

SLOW_FILES = (
    "The wait is in reading source files. Move the sources and headers to a local disk, shorten "
    "the include path, and keep virus scanners away from them (not measured)."
)

ONE_AT_A_TIME = (
    "Run jobs side by side: `make -j$(nproc)`, `cmake --build . --parallel`, or ninja without -j1. "
    "If that is already so, look for dependencies that chain the jobs (not measured)."
)

USE_JOBS = (
    "Run jobs side by side: `make -j$(nproc)`, `cmake --build . --parallel`, or ninja without -j1. "
    "The gain is worked out from the jobs' times (not measured), and needs idle cores."
)

CHAIN = (
    "These jobs wait for each other, so a higher -j gains little. Shorten the critical path: speed "
    "up or split its longest jobs, or remove a dependency between them (not measured)."
)

HELD_BACK = (
    "The critical path does not explain this wait. Start long jobs first, and look for what holds "
    "jobs back: a low -j, a pool, .NOTPARALLEL, or folders that are built in turn (not measured)."
)

LONE_JOB = (
    "More cores cannot shorten this part. Split that job, start it earlier, or let fewer jobs "
    "depend on it. If it links with GCC's LTO, -flto=auto runs it in parallel (not measured)."
)

COSTLY_INCLUDE = (
    "The line may be needed: most costly ones are. `ctview tune BUILD_DIR`, or `ctview tune -- "
    "make`, finds out by compiling without it. If only a few sources need it, move it into those, "
    "or declare ahead what the header uses (not measured)."
)

_TUNE = "run `ctview tune BUILD_DIR`, or `ctview tune -- make`."

UNITY = (
    "Compile the sources of a target in groups, each as one file that includes them, as CMake's "
    "UNITY_BUILD does. Private names can clash, a macro can leak into the next source without an "
    "error, and an edit rebuilds its whole group. To find safe groups, measure them and write them "
    f"out, {_TUNE}"
)

COMPILE_ONCE = (
    "Put the repeated sources in one object library or static library, and link it into each "
    "target that needs them. With CMake, `ctview tune BUILD_DIR` tries this as its remedy "
    "compile-once, and measures it."
)

DISABLE_STATIC = (
    "Configure with --disable-static. The price is that no static library is built or installed, "
    "so nothing can link to it statically."
)

ONE_KIND_OF_LIBRARY = (
    "If you need only the static or only the shared library, turn the other off. If you need both, "
    "they can often share the -fPIC objects, but that changes the static library's code and may "
    "export its symbols (not measured)."
)

AFTER_A_SOURCE = (
    "An edited source must be compiled again. To shorten that, include less in it, or move the "
    "code that you are working on into a smaller source (not measured)."
)

AFTER_A_SOURCE_LINKS = (
    "Most of the time went to linking. Build only the target that you need, or try a faster "
    "linker with -fuse-ld=lld or -fuse-ld=mold (not measured)."
)

AFTER_A_PRECOMPILED_HEADER = (
    "This change rebuilt a precompiled header, and so every source that uses it. If the file "
    "changes often, take it out of the precompiled header."
)

AFTER_A_GENERATED_FILE = (
    "This file was written during the build, and ctview cannot tell why. If "
    "its text is often the same, write it to a temporary file and copy that only if it differs. "
    "If it holds a date or a version, include it in one small source only (not measured)."
)

AFTER_A_LIBRARY = (
    "This file is a library's or the system's. If it was upgraded, the cost does not recur. If "
    "something installs it again before each build, make that step keep unchanged files."
)

AFTER_ANOTHER_INPUT = (
    "If this file is an input of a generator, let the generator leave alone the outputs whose text "
    "stays the same, so that their readers are not compiled again (not measured)."
)

AFTER_A_COMMAND = (
    "If you switch between sets of flags, give each set its own build folder. If a value such as "
    "a date or a commit is passed with -D, pass it only to the source that uses it (not measured)."
)


def after_a_header(name: str) -> str:
    """Returns the advice on making an edit of this header rebuild less."""
    return (
        "If you edit this header often, let fewer sources read it: move the part that changes "
        "into a source file or a header of its own, and use forward declarations in other headers "
        f"(not measured). `ctview why {shlex.quote(name)}` lists the lines that include it."
    )


def extern_template(classes: Sequence[str]) -> str:
    """Returns the advice on instantiating these classes once."""
    declarations = " ".join(f"`extern template class {each};`" for each in classes)
    return (
        f"In a header, after the types that it names, declare {declarations} Repeat each without "
        "`extern` in one source file, where all its members must be valid for these arguments (not "
        "measured). The estimate is an upper bound: inline and constexpr members may still be "
        f"instantiated in every unit. To measure other ways to share this work, {_TUNE}"
    )


def precompile(headers: list[str], *, is_clang: bool) -> str:
    """Returns the advice on putting these headers in a precompiled header."""
    by_hand = (
        "`clang++ -x c++-header pch.h -o pch.h.pch` and add `-include-pch pch.h.pch`"
        if is_clang
        else "`g++ -x c++-header pch.h` and add `-include pch.h -Winvalid-pch`"
    )
    short = ", ".join(header.rpartition("/")[2] for header in headers)
    return (
        f"Include {short} in one pch.h. Build it with {by_hand}, or give it to CMake's "
        "target_precompile_headers, with REUSE_FROM so that targets share one copy. Each set of "
        "compiler flags needs its own, and a change to any header in it rebuilds every unit, so "
        f"leave out those that you often edit. To choose the headers by trial, {_TUNE}"
    )
