"""Finds a hot loop nest that walks an array against its order in memory."""

from __future__ import annotations

from collections.abc import Iterator

from ctview.analysis.findings import commands
from ctview.analysis.findings.finding import Finding
from ctview.analysis.findings.hot_code import compiled_copies, hot_loops, loop_finding
from ctview.model.profile import Profile
from ctview.source.lookup.finder import SourceFinder


def stride_findings(profile: Profile, finder: SourceFinder) -> Iterator[Finding]:
    """Yields a finding for the costliest loop nest that walks an array in the wrong order.

    Swapping the loops must make the access sequential. The machine code must confirm a large
    stride, because the compiler may have swapped the loops already, or the array's rows may be
    short.
    """
    strided = []
    for loop in hot_loops(profile, finder):
        order = loop.outline.wrong_order(loop.head.first)
        if order and not order.upsets:
            copies = compiled_copies(profile, finder, loop)
            if any(copy.takes_long_steps for copy in copies):
                strided.append((loop, order))
    if not strided:
        return
    loop, order = strided[0]
    advice = (
        "Swapping the loops is safe if no iteration depends on one that runs later in the new "
        "order."
    )
    if order.outer in loop.head.words:
        advice += (
            f" The inner bounds depend on `{order.outer}`, so rewrite the bounds of both loops."
        )
    if not order.is_perfect_nest:
        advice += (
            " First move the other statements between the two loops into loops of their own, with "
            "an array for any running sum."
        )
    yield loop_finding(
        "strided-loop",
        profile,
        [loop for loop, _ in strided],
        "a loop that jumps through memory",
        f"Each iteration takes `{order.access}` from another row or column, which wastes the "
        f"cache. The loop over `{order.outer}` would walk the array in order.",
        f"Swap the loops at {loop.path.name}:{order.outer_line} and {loop.place}, so that the one "
        f"over {order.outer} is innermost",
        f"{advice} {commands.TRY_FLAGS}",
    )
