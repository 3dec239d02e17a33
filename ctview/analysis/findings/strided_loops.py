"""Finds hot nested loops that access an array in a different order from its layout in memory."""

from __future__ import annotations

from collections.abc import Iterator

from ctview.analysis.findings import commands
from ctview.analysis.findings.finding import Finding
from ctview.analysis.findings.hot_code import compiled_copies, hot_loops, loop_finding
from ctview.model.profile import Profile
from ctview.source.lookup.finder import SourceFinder


def stride_findings(profile: Profile, finder: SourceFinder) -> Iterator[Finding]:
    """Yields a finding for the costliest nested loops that access an array in the wrong order.

    Loops count only if swapping them would make the access sequential. The machine code must also
    show a large stride. That check is needed because the compiler may have swapped the loops
    already, or the array's rows may be short.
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
        "Swapping the loops is safe unless an iteration would then run before one that it "
        "depends on."
    )
    if order.outer in loop.head.words:
        advice += (
            f" The inner loop's bounds depend on `{order.outer}`, so rewrite the bounds of both "
            "loops when you swap them."
        )
    if not order.is_perfect_nest:
        advice += (
            " The outer loop has other statements besides the inner loop. First move the other "
            "statements into loops of their own. If they keep a running sum, use an array of "
            "sums."
        )
    yield loop_finding(
        "strided-loop",
        profile,
        [loop for loop, _ in strided],
        "a loop that jumps through memory",
        f"Each iteration takes `{order.access}` from another row or column, which wastes the "
        f"cache. The loop over `{order.outer}` would walk the array in order if it were the "
        "innermost loop.",
        f"Swap the loops at {loop.path.name}:{order.outer_line} and {loop.place}, so that the one "
        f"over {order.outer} is innermost",
        f"{advice} {commands.TRY_FLAGS}",
    )
