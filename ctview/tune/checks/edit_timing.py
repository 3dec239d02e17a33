"""Measures whether one more edit makes a source faster to parse."""

from __future__ import annotations

from ctview.tune.edited_tree import EditedTree
from ctview.tune.project import Source
from ctview.tune.trials import Trials

MOST_PAIRS = 3
_LEAST_SHARE = 0.05  # of the parse time
_LEAST_SECONDS = 0.01
_CLEAR_SHARE = 0.25  # a saving so large needs only two pairs of runs


def saves_time(trials: Trials, source: Source, before: EditedTree, after: EditedTree) -> bool:
    """Says whether the slowest run with the edit clearly beats the fastest run without it."""
    times_before: list[float] = []
    times_after: list[float] = []
    for pair in range(1, MOST_PAIRS + 1):
        for tree, times in ((before, times_before), (after, times_after)):
            outcome = trials.runner.run(tree.applied(source.compile), "-fsyntax-only", "-w")
            outcome.discard()
            if not outcome.ok:
                return False
            times.append(outcome.cpu)
        baseline = min(times_before)
        saved = baseline - max(times_after)
        if saved < max(_LEAST_SECONDS, _LEAST_SHARE * baseline):
            return False
        if pair > 1 and saved >= _CLEAR_SHARE * baseline:
            break
    return True
