"""The actions and advice of compile-time findings. The manual has the measured factors."""

from typing import NamedTuple

from ctview.analysis.findings.finding import Advice


class Remedy(NamedTuple):
    """What to do about one cause. In `edit`, `{code}` is the culprit and `{file}` its source."""

    edit: str
    why: str
    gcc: str = ""  # a flag that removes the cost with no edit
    clang: str = ""
    fortran: str = ""  # in place of `why`, where that speaks of C++


REMEDIES = {
    "huge-function": Remedy(
        "Split {code} into functions that are not inlined again",
        "Some passes grow faster than a function's size, so split the largest function.",
    ),
    "register-allocation": Remedy(
        "Keep the many values of {code} in an array, and loop over it",
        "Too many values are alive at once, which an array and a loop avoid.",
    ),
    "huge-initializer": Remedy(
        "Fill the large global container of {file} from an array of plain data",
        "Each element of a global container's list in braces becomes code, but an array of plain "
        "data, such as pairs of const char *, does not.",
    ),
    "variable-tracking": Remedy(
        "",
        "With the flag, the debugger sees fewer variables. To keep them, split the largest "
        "function instead.",
        gcc="-fno-var-tracking-assignments",
        clang="-gline-tables-only",
    ),
    "debug-info": Remedy(
        "",
        "The flag keeps line numbers, but drops types and local variables. To keep them, replace "
        "deeply nested aliases with named structs instead.",
        gcc="-g1",
        clang="-gline-tables-only",
        fortran="The flag keeps line numbers, but drops types and local variables. To keep them, "
        "take less from each module, with `use ..., only:`.",
    ),
    "templates": Remedy(
        "Instantiate {code} less often in {file}",
        "Replace recursion over a list of types with a pack expansion or a fold. Use a library's "
        "templates in fewer files, and with fewer distinct arguments.",
    ),
    "headers": Remedy(
        "Precompile {code}, or stop including it where it is not needed",
        "Precompile the headers that rarely change, and remove includes that are not needed.",
    ),
    "constexpr": Remedy(
        "Compute the result of {code} in {file} at run time, on first use",
        "The compiler interprets this code, which is far slower than computing it at run time.",
    ),
    "overloads": Remedy(
        "Declare the operators that {code} calls as hidden friends",
        "Each call tries every visible function of its name, but hidden friends, declared inside "
        "their class, are visible only to calls on that class.",
    ),
    "slow-parsing": Remedy(
        "",
        "A recording cannot tell overload resolution from macro expansion, but that report can.",
        gcc="-ftime-report",
        clang="-ftime-report",
    ),
    "garbage-collection": Remedy(
        "",
        "The compiler then collects less often, and needs more RAM.",
        gcc="--param ggc-min-expand=400",
    ),
    "checking-build": Remedy(
        "Use a release build of the compiler, without dumps or plugins",
        "With GCC, -fno-checking turns off some of the checks.",
    ),
}

MACROS = "If macros expand through many levels of other macros, make the nesting shallower."
TYPES_IN_TEMPLATES = "With -g, this time includes the types' debug info, which -g1 leaves out."
NAMES_THE_CODE = "That names the code at fault."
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

FRONT_END = Remedy(
    "Include fewer headers in {file}, or precompile those that rarely change",
    "The front end's time grows with the headers and templates that a source uses.",
    fortran="Take only what is needed from each module, with `use ..., only:`, and move long "
    "constant arrays to a data file.",
)
BACK_END = Remedy(
    "Split {file}, or lower the -O level of the code that is not hot at run time",
    "The back end's time grows with the amount of code after inlining.",
)

BUSY = Advice(
    "Measure again on an idle machine, with fewer jobs at once",
    "Most likely the machine was busy or short of memory. Until then, go by user time.",
)
SLOW_FILES = Advice(
    "Move the sources and headers to a local disk",
    "The wait is in reading source files. A long include path or a virus scanner also causes it.",
)

USE_JOBS = "Independent jobs can run side by side, if there are idle cores."
ONE_AT_A_TIME = "If the build already has -j, look for dependencies that chain the jobs."
CHAIN = Advice(
    "Speed up or split {job}, or let the next job start without it",
    "These jobs wait for each other, so a higher -j gains little.",
)
HELD_BACK = Advice(
    "Start {job} earlier",
    "The critical path does not explain this wait. Look for a low -j, a pool, .NOTPARALLEL, or "
    "folders that are built in turn.",
)
LONE_JOB = Advice(
    "Split {job}, or start it earlier",
    "More cores cannot shorten this part.",
)
LONE_LINK = Advice(
    "Link {job} with -fuse-ld=lld, or with -flto=auto if it uses GCC's LTO",
    "More jobs cannot shorten a link, but a linker that uses several cores can.",
)

COSTLY_INCLUDE = (
    "The line may be needed: most costly ones are. `tune` finds out by compiling without it."
)
UNITY = (
    "Private names can clash in a group, and an edit rebuilds its whole group. `tune` finds safe "
    "groups and measures them."
)
PRECOMPILE = (
    "A change to any of these headers would rebuild every unit. `tune` chooses the headers by "
    "trial and measures them."
)
CUDA_DEVICE_CODE = Advice(
    "Build for fewer architectures, or make fewer and smaller kernels in {file}",
    "nvcc compiles every kernel once for each architecture.",
)
MSVC_UNITY = Advice(
    "Set CMAKE_UNITY_BUILD=ON, or EnableUnitySupport in the Visual Studio project",
    "Private names can clash in a group, and an edit rebuilds its whole group.",
)
MSVC_PRECOMPILE = Advice(
    "Precompile these headers with /Yc and /Yu, or with CMake's target_precompile_headers",
    "A change to any of these headers would rebuild every unit.",
)
EXTERN_TEMPLATE = (
    "Put this in a header, after the types that it names, and repeat it without `extern` in one "
    "source. All members must be valid for these arguments."
)

COMPILE_ONCE = "Put the repeated sources in one object library. With CMake, `tune` tries that."
DISABLE_STATIC = Advice(
    "./configure --disable-static",
    "Add your other options. The price is that no static library is built or installed.",
)
ONE_KIND_OF_LIBRARY = Advice(
    "Turn off the static or the shared library, if you need only one",
    "If you need both, they can often share the -fPIC objects, which changes the static code.",
)

AFTER_A_SOURCE = Advice(
    "Move the code that you are editing from {file} into a smaller source",
    "An edited source must be compiled again, with all that it includes.",
)
AFTER_A_SOURCE_LINKS = Advice(
    "Add -fuse-ld=lld to the link flags",
    "Most of the time went to linking. Building only the target that you need also helps.",
)
AFTER_A_PRECOMPILED_HEADER = Advice(
    "If {file} changes often, take it out of the precompiled header",
    "This change rebuilt a precompiled header, and so every source that uses it.",
)
AFTER_A_GENERATED_FILE = Advice(
    "Generate {file} under another name, and copy it into place only if it differs",
    "The build wrote this file, and ctview cannot tell why. If it holds a date or a version, "
    "include it in one small source only.",
)
AFTER_A_LIBRARY = Advice(
    "If a step installs {file} before each build, make it keep unchanged files",
    "This file is a library's or the system's. If it was upgraded, the cost does not recur.",
)
AFTER_ANOTHER_INPUT = Advice(
    "Let the generator that reads {file} keep the outputs whose text is unchanged",
    "Their readers are then not compiled again.",
)
AFTER_A_COMMAND = Advice(
    "Give each set of flags its own build folder",
    "If a date or a commit is passed with -D, pass it only to the source that uses it.",
)
AFTER_A_HEADER = (
    "If you edit this header often, move the part that changes into a source or a header of its "
    "own. `why` lists the lines that include it."
)
