"""Compiler options, such as -fwrapv, that often fix a program that misbehaves when optimized.

Each option comes with the kind of bug that it points to if it works.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ctview.build_hook.build import Compiled
from ctview.toolchain.compile import CLANG
from ctview.toolchain.languages import is_fortran


class Cure(NamedTuple):
    """A compiler option that may fix a failing file.

    If the option helps, `suggests` names the likely bug, and `confirm` says how to check for that
    bug.
    """

    option: str
    suggests: str
    confirm: str


class _Suspect(NamedTuple):
    # For GCC, Clang, gfortran, Intel C and Intel Fortran. Empty if the compiler has no such option.
    options: list[str]
    suggests: str
    confirm: str
    needs_fast_math: bool = False


_ROUNDING = (
    "No sanitizer detects rounding differences. Compare the results with a higher-precision run, "
    "and check whether the test's tolerance is too tight."
)
_MEMORY = "-fsanitize=address,undefined"
# -fno-tree-vectorize does not turn these two off if they were enabled explicitly.
_NO_VECTORS = "-fno-tree-loop-vectorize -fno-tree-slp-vectorize"
_ZERO_LOCALS = "-ftrivial-auto-var-init=zero"
_ZERO_LOCALS_BEFORE_CLANG_16 = (
    f"{_ZERO_LOCALS} -enable-trivial-auto-var-init-zero-knowing-it-will-be-removed-from-clang"
)
_SUSPECTS = (
    _Suspect(
        [*["-fwrapv"] * 4, ""],
        "A signed integer overflows, which the optimizer assumes never happens.",
        "-fsanitize=signed-integer-overflow",
    ),
    _Suspect(
        [*["-fno-strict-aliasing"] * 4, "-no-ansi-alias"],
        "Memory is read through a pointer of a different type from the one it was written with.",
        "-fsanitize=type (Clang 20 and later), or GCC's -Wstrict-aliasing=2",
    ),
    _Suspect(
        [*["-ffp-contract=off"] * 3, "-no-fma", "-no-fma"],
        "A multiplication and an addition are fused, so the result is rounded once, not twice.",
        _ROUNDING,
    ),
    _Suspect(
        [*["-fno-associative-math"] * 3, "-fp-model=precise", "-fp-model=precise"],
        "Floating-point sums or products are reordered, which changes their rounding.",
        _ROUNDING,
        needs_fast_math=True,
    ),
    _Suspect(
        [*["-fno-reciprocal-math"] * 3, "", "-prec-div"],
        "A division becomes a multiplication by the reciprocal, which rounds differently.",
        _ROUNDING,
        needs_fast_math=True,
    ),
    _Suspect(
        [*["-fno-finite-math-only"] * 4, "-assume nan_compares"],
        "The code produces or tests for NaN or infinity, which fast-math flags assume never occur.",
        "Trap invalid floating-point operations: -ffpe-trap=invalid in gfortran, or "
        "feenableexcept.",
        needs_fast_math=True,
    ),
    _Suspect(
        ["", "", "-fprotect-parens", "", "-assume protect_parens"],
        "Floating-point operations are reordered across parentheses.",
        _ROUNDING,
        needs_fast_math=True,
    ),
    _Suspect(
        [
            _NO_VECTORS,
            "-fno-vectorize -fno-slp-vectorize",
            _NO_VECTORS,
            "-no-vec",
            "-no-vec",
        ],
        "A loop behaves differently when vectorized. It may add numbers in another order. Or its "
        "arrays may overlap, be misaligned, or be read past their end.",
        f"{_MEMORY}, which finds memory errors, but not a changed order of summation",
    ),
    _Suspect(
        [*["-fno-inline"] * 5],
        "The failure appears only when a call is inlined. Inlining is rarely the cause: it usually "
        "exposes another bug, such as a dangling reference.",
        _MEMORY,
    ),
    _Suspect(
        [
            *[_ZERO_LOCALS] * 2,
            "-finit-local-zero -finit-derived",
            _ZERO_LOCALS,
            "-init=zero,arrays",
        ],
        "A local variable is read before it is set.",
        "-fsanitize=memory (Clang) or valgrind; in gfortran, -finit-real=snan -ffpe-trap=invalid",
    ),
    _Suspect(
        ["-fno-aggressive-loop-optimizations", "", "-fno-aggressive-loop-optimizations", "", ""],
        "A loop indexes past the end of an array, so the optimizer shortens or changes the loop.",
        "-fsanitize=bounds, or -fcheck=bounds in gfortran",
    ),
    _Suspect(
        [*["-fno-delete-null-pointer-checks"] * 2, "", "-fno-delete-null-pointer-checks", ""],
        "A pointer is used before it is checked for null, so the optimizer removes the check.",
        "-fsanitize=null,nonnull-attribute",
    ),
)
_FAST_MATH = re.compile(
    r"-Ofast|-f(fast-math|unsafe-math.*|\w+-math(-only)?|fp-model=fast|no-protect.*)"
)


def cures_for(compiled: Compiled, bad: Sequence[str]) -> Iterator[list[Cure]]:
    """Yields the compiler options that might fix a file which fails with the `bad` flags.

    Each yielded list holds alternative spellings of one option, for different versions of the
    file's compiler. For an unknown compiler, GCC's options are used.
    """
    is_intel = bool(re.match(r"ifx|ifort|icp?[xc]", compiled.compiler))
    if is_intel:
        column = 4 if is_fortran(compiled.file) else 3
    elif is_fortran(compiled.file):
        column = 2
    else:
        column = 1 if compiled.compiler == CLANG else 0
    is_fast = is_intel or any(map(_FAST_MATH.fullmatch, (*compiled.options, *bad)))
    for suspect in _SUSPECTS:
        option = suspect.options[column]
        if not option or (suspect.needs_fast_math and not is_fast):
            continue
        spellings = [option]
        if option == _ZERO_LOCALS and compiled.compiler == CLANG:
            spellings.append(_ZERO_LOCALS_BEFORE_CLANG_16)
        yield [Cure(spelling, suspect.suggests, suspect.confirm) for spelling in spellings]
