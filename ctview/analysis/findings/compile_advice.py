"""The advice that ctview gives for each cause of a slow compile.

ctview's manual lists the speed-ups that were measured for this advice.
"""

from typing import NamedTuple

from ctview.analysis.findings.finding import Advice


class CompileRemedy(NamedTuple):
    """The advice for one cause of a slow compile: a source edit or a flag, and why it helps.

    In `edit`, `{code}` is replaced by the costly function or template, and `{file}` by the source.
    """

    edit: str
    why: str
    gcc: str = ""  # a flag that removes the cost with no edit
    clang: str = ""
    fortran: str = ""  # replaces `why` for Fortran sources


REMEDIES = {
    "huge-function": CompileRemedy(
        "Split {code} into smaller functions, and keep them from being inlined",
        "Compile time can grow faster than function size, so split the largest function.",
    ),
    "register-allocation": CompileRemedy(
        "Replace the many local variables of {code} with an array, and loop over it",
        "Register allocation is slow if many variables are live at once. An array avoids that.",
    ),
    "huge-initializer": CompileRemedy(
        "Fill the large global container of {file} from an array of plain data",
        "The compiler generates code for each element in a global container's initializer list, "
        "but not for an array of plain data, such as pairs of const char *.",
    ),
    "variable-tracking": CompileRemedy(
        "",
        "With this flag, the debugger sees fewer variables. If you need to see them all, split "
        "the largest function instead.",
        gcc="-fno-var-tracking-assignments",
        clang="-gline-tables-only",
    ),
    "debug-info": CompileRemedy(
        "",
        "This flag keeps line numbers in the debug info, but drops types and local variables. If "
        "you need those, replace deeply nested aliases with named structs instead.",
        gcc="-g1",
        clang="-gline-tables-only",
        fortran=(
            "This flag keeps line numbers in the debug info, but drops types and local "
            "variables. If you need those, import less from each module, with `use ..., only:`."
        ),
    ),
    "templates": CompileRemedy(
        "Instantiate {code} less often in {file}",
        "Replace recursion over a list of types with a pack expansion or a fold. Use a library's "
        "templates in fewer files, and with fewer distinct arguments.",
    ),
    "headers": CompileRemedy(
        "Precompile {code}, or stop including it where it is not needed",
        "Precompile the headers that rarely change, and remove includes that are not needed.",
    ),
    "constexpr": CompileRemedy(
        "Compute the result of {code} in {file} at run time, on first use",
        "The compiler interprets constexpr code, which is far slower than computing the same "
        "result at run time.",
    ),
    "overloads": CompileRemedy(
        "Declare the operators that {code} calls as hidden friends",
        "Each call considers every visible overload. But hidden friends, which are defined "
        "inside their class, are considered only for arguments of that class.",
    ),
    "slow-parsing": CompileRemedy(
        "",
        "`ctview record` cannot tell whether the parser's time goes to overload resolution or to "
        "macro expansion, but -ftime-report can.",
        gcc="-ftime-report",
        clang="-ftime-report",
    ),
    "garbage-collection": CompileRemedy(
        "",
        "With this flag, the compiler collects garbage less often, and needs more RAM.",
        gcc="--param ggc-min-expand=400",
    ),
    "checking-build": CompileRemedy(
        "Use a release build of the compiler, and turn off its debug dumps and plugins",
        "With GCC, -fno-checking turns off some of the compiler's self-checks.",
    ),
}

MACROS = "If macros expand through many levels of other macros, make the nesting shallower."
TYPES_IN_TEMPLATES = (
    "With -g, the time shown for templates includes writing debug info for their types. -g1 "
    "skips that work."
)
SHOWS_THE_CODE = "The new profile shows which code is slow."
TRACE = "Add -ftime-trace to the flags, and open the .json beside the object file in ctview"
NVCC_TRACE = "Add --fdevice-time-trace NAME to nvcc's flags, and open NAME.json in ctview"
MSVC_DETAILS = "Add /d1reportTime and /d2cgsummary to the flags, and open the new log in ctview"

# Flags that are worth trying only where their pass is among the slowest.
FOR_PASS = {
    "access analysis": "-Wno-free-nonheap-object",
    "tree slp vectorization": "-fno-tree-slp-vectorize",
    "PRE": "-fno-gcse",
    "load CSE after reload": "-fno-gcse-after-reload",
    "SLPVectorizerPass": "-fno-slp-vectorize",
}
FOR_PASS |= {  # as a recording names them
    "slp": FOR_PASS["tree slp vectorization"],
    "rtl pre": FOR_PASS["PRE"],
    "gcse2": FOR_PASS["load CSE after reload"],
}

FRONT_END = CompileRemedy(
    "Include fewer headers in {file}, or precompile those that rarely change",
    "The front end's time grows with the headers and templates that a source uses.",
    fortran="Import only what is needed from each module, with `use ..., only:`, and move long "
    "constant arrays to a data file.",
)
BACK_END = CompileRemedy(
    "Split {file}, or lower the -O level of the code that is not hot at run time",
    "The back end's time grows with the amount of code after inlining.",
)

BUSY = Advice(
    "Measure again on an idle machine, with fewer jobs at once",
    "Most likely the machine was busy or short of memory. Until you measure again, trust the "
    "user time rather than the wall time.",
)
SLOW_FILES = Advice(
    "Move the sources and headers to a local disk",
    "The compiler is waiting to read files. A slow disk, many include directories or a virus "
    "scanner can cause that.",
)

CUDA_DEVICE_CODE = Advice(
    "Build for fewer GPU architectures, or make fewer and smaller kernels in {file}",
    "nvcc compiles every kernel once for each architecture.",
)
