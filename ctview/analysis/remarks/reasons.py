"""Explains the common reasons for a missed optimization, and what to do about each."""

from __future__ import annotations

import re
from typing import NamedTuple

from ctview.analysis.remarks.source_outline import Outlines
from ctview.model.remark import Remark
from ctview.source.syntax.strides import WrongOrder
from ctview.toolchain.languages import is_fortran


class Reason(NamedTuple):
    """A cause of a missed optimization: how compilers word it, what it means and how to fix it."""

    topic: str
    signs: str  # a regular expression for the compilers' messages
    meaning: str
    remedy: str
    fortran: str = ""  # replaces `remedy` for Fortran sources


_NESTED = r"nested loops|(?:inner|outer).?loop(?! already)"
# The first match is used, so the more specific patterns come first.
_REASONS = (
    Reason(
        "vectorize",
        r"call (?:instruction|to|cannot)|function calls?\b|clobbers memory|\bcall:\w",
        "The loop calls a function whose body the compiler cannot see, or that has no vector "
        "version.",
        "Move the call out of the loop, or let it be inlined: define it in a header, or use "
        "-flto. To be vectorized, math functions need -fno-math-errno, and most also need "
        "-ffast-math.",
        "Move the call out of the loop, or let it be inlined: put the procedure in the same "
        "file, or use -flto. To be vectorized, most math intrinsics need -ffast-math.",
    ),
    Reason(
        "vectorize",
        r"reorder floating|unsafe fp math|floating.point (?:model|operations)|fp-model"
        r"|in-order|reduc\w*: ?unsafe",
        "The loop sums floating-point numbers. Vector code would add them in another order, "
        "which rounds differently. The compiler is not allowed to change the result.",
        "If rounding may differ, write `#pragma omp simd reduction(+:sum)` above the loop "
        "and compile with -fopenmp-simd, or allow reordering everywhere with -ffast-math.",
        "If rounding may differ, write `!$omp simd reduction(+:total)` above the loop and "
        "compile with -fopenmp-simd, or allow reordering everywhere with -ffast-math.",
    ),
    Reason(
        "vectorize",
        r"alias|array bounds|reorder memory|runtime (?:pointer )?check"
        r"|assumed \w+ dependence between (\w++).{0,200}? and (?!\1\b)",
        "Two pointers may point to the same memory, so a store through one could change what a "
        "later iteration reads through the other.",
        "If the arrays never overlap, declare them `restrict` (`__restrict` in C++), or write "
        "`#pragma omp simd` above the loop and compile with -fopenmp-simd.",
        "If the arrays never overlap, make them allocatable arrays or dummy arguments without "
        "POINTER and TARGET, or write `!$omp simd` above the loop and compile with -fopenmp-simd.",
    ),
    Reason(
        "vectorize",
        r"dependen|identified as reduction|unsupported use in stmt",
        "An iteration needs, or may need, a value from an earlier one, so iterations cannot run "
        "in parallel. A floating-point sum is such a dependence, since its order affects "
        "rounding.",
        "Write results to a second array, or move the dependent statement to a loop of its own. "
        "For a sum, use `#pragma omp simd reduction(+:sum)` with -fopenmp-simd.",
        "Write results to a second array, or move the dependent statement to a loop of its own. "
        "For a sum, use `!$omp simd reduction(+:total)` with -fopenmp-simd.",
    ),
    Reason(
        "vectorize",
        r"number of (?:loop )?iterations|(?:iteration|trip) count(?! is too| too| smaller)"
        r"|(?:multiple|early) exit|loop control variable|uncountable",
        "The number of iterations is not known when the loop starts: the loop can end early, or "
        "its bound can change while it runs.",
        "Copy the bound to a local variable first, and take out `break` and `return`. If the "
        "loop searches for an item, test a fixed-size block at a time, and exit only between "
        "blocks.",
        "Use a counted DO loop, and take out EXIT, RETURN and GO TO. If the loop searches for an "
        "item, test a fixed-size block at a time, and exit only between blocks.",
    ),
    Reason(
        "vectorize",
        _NESTED,
        "This loop contains other loops, and compilers mostly vectorize the innermost.",
        "Check whether the inner loop was vectorized. Order the loops so that the inner one "
        "accesses consecutive array elements.",
    ),
    Reason(
        "vectorize",
        r"control flow|switch statement",
        "The loop has control flow that cannot be vectorized, such as an early exit or an inner "
        "loop.",
        "Turn branches into selections (`x = c ? a : b`), and move loop-invariant conditions out "
        "of the loop.",
        "Turn branches into selections (`x = merge(a, b, c)`), and move loop-invariant "
        "conditions out of the loop.",
    ),
    Reason(
        "vectorize",
        r"strided|non.unit stride|gather|scatter",
        "An access is strided: from one iteration to the next it jumps through memory. GCC also "
        "gives this reason for a loop that contains another loop.",
        "Order the loops so that the innermost runs over the last subscript, and keep the values "
        "that it reads in plain arrays rather than in members of large structures.",
        "Order the loops so that the innermost runs over the first subscript, and declare "
        "assumed-shape and pointer arrays CONTIGUOUS.",
    ),
    Reason(
        "vectorize",
        r"not (?:profitable|beneficial|worthwhile)|inefficient|cost.model",
        "The compiler could use vectors here, but estimates that they would not be faster.",
        "Make the accesses contiguous, and allow wider vectors with -march=native. GCC is more "
        "cautious at -O2 than at -O3. Measure before you force vectorization.",
    ),
    Reason(
        "vectorize",
        r"no vectype|complicated access|data ref|not suitable for",
        "GCC could not vectorize a load or store. It tries several ways but reports only its "
        "last attempt, which often hides the real cause. Common causes are pointers that may "
        "overlap, a dependence between iterations, and the cautious cost model of -O2.",
        "Declare pointers that never overlap `restrict` (`__restrict` in C++), or try -O3. "
        "-fopt-info-vec-all-internals prints every attempt that GCC made to vectorize the loop.",
        "Let the inner loop run over the first subscript, declare assumed-shape and pointer "
        "arrays CONTIGUOUS, or try -O3. -fopt-info-vec-all-internals prints every attempt that "
        "GCC made to vectorize the loop.",
    ),
    Reason(
        "inline",
        r"body not available|definition is unavailable|no definition|\bextern\b",
        "The function's body is in another file or a library, so there was nothing to inline.",
        "If the function is your own, small and hot, define it in a header, or compile and link "
        "with -flto.",
        "If the function is your own, small and hot, put it in the same file as its caller, or "
        "compile and link with -flto.",
    ),
    Reason(
        "inline",
        r"noinline|never be inlined|function not inlinable",
        "The function is marked `noinline`, or does something that rules inlining out.",
        "Remove the `noinline` attribute if it is no longer wanted. If the function has no such "
        "attribute, GCC's -Winline says what prevents inlining.",
    ),
    Reason(
        "inline",
        r"too (?:costly|large|big)|limit reached|growth|would grow|exceed|inline-max",
        "The callee is too large: the compiler expects inlining to save too little for the code "
        "that it adds.",
        "Move the callee's rarely run code to a separate function, so that the rest is small "
        "enough to inline. If the call is hot, try `__attribute__((always_inline))` and measure.",
        "Move the callee's rarely run code to a separate procedure, so that the rest is small "
        "enough to inline. If the call is hot, try -O3, or gfortran's -finline-limit=N, and "
        "measure.",
    ),
)


def reason_for(remark: Remark, outlines: Outlines | None = None) -> Reason | None:
    """Returns the explanation and fix for a missed-optimization remark, or None if none is known.

    `outlines` gives access to the parsed source files. If it is passed, the source is first checked
    for loops nested in the wrong order, because compilers seldom name that cause.
    """
    if remark.kind == "passed" or (remark.kind == "analysis" and not remark.reason):
        return None
    loop = remark.loop if remark.topic == "vectorize" else None
    fitting = [reason for reason in _REASONS if reason.topic == remark.topic]
    if outlines and loop:
        outline = outlines.of(remark.file)
        if order := outline.wrong_order(loop):
            return _strided(order)
        if outline.is_innermost(loop):  # GCC may put a remark on an outer loop at an inner line
            fitting = [reason for reason in fitting if reason.signs != _NESTED]
    words = remark.reason or remark.message
    reason = next(
        (known for known in fitting if re.search(known.signs, words, re.IGNORECASE)), None
    )
    if reason and reason.fortran and is_fortran(remark.file or ""):
        return reason._replace(remedy=reason.fortran)
    return reason


def _strided(order: WrongOrder) -> Reason:
    outer = f"The loop over `{order.outer}`, at line {order.outer_line},"
    meaning = (
        f"`{order.access}` is a strided access: each iteration jumps to another row or column of "
        f"the array, which wastes the cache. {outer} would walk the array in order if it were the "
        "innermost loop."
    )
    remedy = (
        f"Swap the loops, so that the one over `{order.outer}` is innermost, if no iteration needs "
        "another's result. On 2048 by 2048 test arrays, that was over 15 times faster."
    )
    if order.upsets:
        remedy = (
            f"Swapping the loops would make `{order.upsets}` strided instead. Choose as the "
            "innermost loop the one that accesses the most arrays sequentially. Then process the "
            "arrays in tiles, such as 32 by 32."
        )
    return Reason("vectorize", "", meaning, remedy)
