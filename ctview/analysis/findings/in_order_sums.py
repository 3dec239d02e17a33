"""Finds hot floating-point sums that are added one number at a time."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ctview.analysis.findings import commands
from ctview.analysis.findings.finding import Finding
from ctview.analysis.findings.hot_code import HotLoop, compiled_copies, hot_loops, loop_finding
from ctview.model.profile import Profile
from ctview.source.lookup.finder import SourceFinder
from ctview.source.syntax.sums import reduction


class InOrderSum(NamedTuple):
    """A hot loop with a sequential floating-point sum, and the pragma that vectorizes it."""

    place: str  # FILE:LINE of the loop
    share: float  # of CPU time, from 0 to 1
    pragma: str  # it needs -O2 and -fopenmp-simd
    loop: HotLoop


def in_order_sums(profile: Profile, finder: SourceFinder) -> list[InOrderSum]:
    """Returns the hot loops that add floating-point numbers one at a time, the costliest first.

    The source must show a sum, and the machine code must show scalar additions. The compiler's
    optimization remarks are not enough: they call a loop vectorized even if it computes the terms
    in vectors and then adds them one by one.
    """
    sums = []
    for loop in hot_loops(profile, finder):
        outline = loop.outline
        if not outline.can_take_directive(loop.head):
            continue
        functions = outline.function_names()
        summing = reduction(loop.head, loop.body, functions, is_fortran=outline.is_fortran)
        if summing is None:
            continue
        copies = compiled_copies(profile, finder, loop)
        # More sums than variables mean a class, such as std::complex, which OpenMP cannot reduce.
        is_in_order = any(
            copy.is_straight and 0 < copy.scalar_sums <= len(summing.sums) for copy in copies
        )
        if is_in_order and not any(copy.sums_in_lanes or copy.has_other_state for copy in copies):
            sums.append(InOrderSum(loop.place, loop.share, summing.pragma, loop))
    return sums


def sum_findings(profile: Profile, finder: SourceFinder) -> Iterator[Finding]:
    """Yields a finding for the costliest sequential floating-point sum, listing any others."""
    if sums := in_order_sums(profile, finder):
        first = sums[0]
        yield loop_finding(
            "in-order-sum",
            profile,
            [hot_sum.loop for hot_sum in sums],
            "a floating-point sum, added in order",
            "Each addition waits for the one before, even if the compiler calls the loop "
            "vectorized. The compiler keeps that order because another order would round "
            "differently.",
            f"Put `{first.pragma}` above {first.place}, and compile with -fopenmp-simd",
            "The pragma needs -O2 or higher. It reorders only this sum, whose last digits may "
            "change. " + commands.TRY_FLAGS,
        )
