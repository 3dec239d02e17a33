"""Lists the compiler arguments that are safe to combine with -ftime-trace.

Safe means that adding -ftime-trace cannot change the build's output. An option belongs here if it
neither prints nor stores the command line, selects no configuration file or driver mode, and starts
no program but the compiler and the linker.
"""

from __future__ import annotations

import os
import re
from functools import lru_cache

from ctview.toolchain.command import INPUT, Argument
from ctview.toolchain.languages import ASSEMBLY, CXX, HEADERS, OBJECTS, C, suffix_of

# Each stands for -fNAME and -fno-NAME, with or without =VALUE.
_FEATURES = """
    PIC PIE pic pie plt common semantic-interposition visibility visibility-inlines-hidden
    function-sections data-sections addrsig tls-model direct-access-external-data ident
    exceptions cxx-exceptions rtti threadsafe-statics use-cxa-atexit sized-deallocation
    aligned-allocation aligned-new coroutines char8_t permissive access-control operator-names
    elide-constructors ms-extensions declspec blocks gnu-keywords gnu89-inline asm builtin
    freestanding hosted signed-char unsigned-char short-enums short-wchar input-charset exec-charset
    template-depth constexpr-depth constexpr-steps bracket-depth experimental-library check-new
    omit-frame-pointer unwind-tables asynchronous-unwind-tables optimize-sibling-calls
    inline inline-functions unroll-loops vectorize slp-vectorize tree-vectorize jump-tables
    align-functions align-loops merge-all-constants zero-initialized-in-bss
    strict-aliasing strict-overflow strict-enums strict-flex-arrays strict-vtable-pointers
    wrapv trapv delete-null-pointer-checks lifetime-dse
    fast-math math-errno finite-math-only unsafe-math-optimizations associative-math
    reciprocal-math signed-zeros trapping-math rounding-math fp-contract fp-model excess-precision
    stack-protector stack-protector-strong stack-protector-all stack-clash-protection stack-check
    cf-protection trivial-auto-var-init zero-call-used-regs
    sanitize sanitize-recover sanitize-trap sanitize-address-use-after-scope
    sanitize-memory-track-origins sanitize-ignorelist
    lto fat-lto-objects whole-program-vtables split-lto-unit openmp openmp-simd
    profile-instr-generate profile-instr-use profile-generate profile-use profile-update
    profile-arcs test-coverage coverage-mapping
    standalone-debug limit-debug-info debug-types-section debug-prefix-map debug-compilation-dir
    file-prefix-map macro-prefix-map
    pch-instantiate-templates pch-preprocess
    color-diagnostics ansi-escape-codes caret-diagnostics show-column message-length error-limit
    diagnostics-color diagnostics-show-option diagnostics-show-template-tree
    diagnostics-absolute-paths template-backtrace-limit macro-backtrace-limit
"""
_OPTIONS = (
    rf"-f(no-)?({'|'.join(_FEATURES.split())})(=.*)?",
    r"-fno-builtin-\w+",
    # Stages, dependency files, macros and search paths
    r"-[cSDUIL]|-pipe|-MM?D|-M[FTQP]|-Wp,-[DU][^,]*(,-[DU][^,]*)*",
    r"-(include|include-pch|imacros|nostdinc(\+\+)?)|-i(system|quote|dirafter|sysroot).*",
    r"--sysroot(=.*)?|--gcc-(toolchain|install-dir|triple)=.*",
    # Language, optimization, debug information and warnings
    r"--?std=.*|-ansi|-stdlib=.*|-pthread|-O([0-3sgz]|fast)?|--coverage",
    r"-g(gdb|lldb)?[0-3]?|-gdwarf(-\d)?|-gline-tables-only|-gsplit-dwarf|-gz(=\w+)?",
    r"-g(no-)?(column-info|(gnu-)?pubnames)",
    r"-w|-W[^,]*|-pedantic(-errors)?|-Qunused-arguments|-Wa,--noexecstack",
    # The processor
    r"-target|--target=.*|-m(32|64|thumb|arm)",
    r"-m(arch|tune|cpu|fpu|fpmath|abi|float-abi|cmodel|branch-protection|tls-dialect)=.*",
    r"-m(no-)?(s?sse[\d.a]*|avx\w*|mmx|fma4?|f16c|bmi2?|popcnt|lzcnt|aes|sha|pclmul|crc32|cx16)",
    r"-m(no-)?(omit-leaf-frame-pointer|red-zone|outline-atomics)",
    # Linking
    r"-[lzuTsr]|-shared|-rdynamic|-(no-)?pie|-static(-pie|-libgcc|-libstdc\+\+)?",
    r"-nostdlib(\+\+)?|-nostartfiles|-nodefaultlibs|--?(rtlib|unwindlib)=.*",
    r"-(shared|static)-lib[a-z]?san|-fuse-ld=(bfd|gold|lld|mold)(-\d+)?",
)
_OPTION = re.compile("|".join(_OPTIONS))
_VALUES = {
    "-x": re.compile(r"c(\+\+)?(-header)?|assembler(-with-cpp)?|none"),
    "-Xclang": re.compile(r"-(emit-pch|include|include-pch|fno-pch-timestamp)|[^-@].*"),
}
# The linker never sees -ftime-trace. But with these it would run other code, or read options that
# have not been checked.
_LINKER_RUNS_CODE = re.compile(r"(^|,)(--?(\w+-\w+-)?plugin([=,]|$)|--?error-handling-script|@)")
_SHARED_LIBRARY = re.compile(r"\.so(\.[\w.]+)?$")
_INPUT_SUFFIXES = frozenset((*C, *CXX, *HEADERS, *ASSEMBLY, *OBJECTS, ".a"))
_LONGEST_NAME = 200  # bytes; the trace is named after a file, with a longer suffix


class NotKnownHarmless(Exception):
    """Raised when adding -ftime-trace might affect the build. The message gives the reason."""


@lru_cache(maxsize=1 << 14)  # the commands of a build repeat their options
def is_harmless(argument: Argument) -> bool:
    """Returns whether the compiler argument is known to be safe to combine with -ftime-trace."""
    option, value = argument.option, argument.value or ""
    if value.startswith("@"):  # a response file is expanded wherever it stands
        return False
    if option in (INPUT, "-o") and len(os.fsencode(os.path.basename(value))) > _LONGEST_NAME:
        return False
    if option == INPUT:
        is_library = bool(_SHARED_LIBRARY.search(value))
        return value == "-" or suffix_of(value) in _INPUT_SUFFIXES or is_library
    if option in _VALUES:
        return bool(_VALUES[option].fullmatch(value))
    if option == "-Xlinker" or option.startswith("-Wl,"):
        return not _LINKER_RUNS_CODE.search(value or option)
    return option == "-o" or bool(_OPTION.fullmatch(option))
