"""Finds the chains of includes or instantiations that lead to a header or template."""

from __future__ import annotations

from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np

from ctview.analysis.tables.shorten import STEP_MARK, shorten
from ctview.model.arrays import Nodes
from ctview.model.costs import Costs
from ctview.model.deferred import around
from ctview.model.profile import Entries, Profile
from ctview.model.stack_sums import Forest

PATH_VIEWS = ("files", "headers")
_MOST = 500
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Chain(NamedTuple):
    """One sequence of includes or instantiations from a source file to a header or template."""

    steps: tuple[int, ...]  # entries, from the source file where it costs most to the entry itself
    files: int  # how many source files have it


def chains(profile: Profile, entry: int, most: int | None = None) -> tuple[list[Chain], Costs, int]:
    """Returns the costliest include or instantiation chains that lead to a header or template.

    `entry` is the row id of the header or template. The result is (up to `most` chains, their
    costs, the total number of distinct chains). A chain counts once, even if it occurs in many
    source files.
    """
    profile = around(profile, [entry])
    forest, view = profile.forest, profile.entries.view[entry]
    nodes = np.flatnonzero(forest.entry == entry)
    nodes = forest.tops(nodes)
    if not len(nodes) or not forest.stacks.own:
        return [], Costs(), 0
    codes = [forest.codes[name] for name in {view, "headers", "lines"} if name in forest.codes]
    if view == "headers":
        codes = [forest.codes[view]]
    rows = [~n if unit.row is None else unit.row for n, unit in enumerate(profile.units)]
    sources = np.array(rows)[forest.unit[nodes]]
    prints = _fingerprints(forest, nodes, codes)
    # A chain with no step between the source file and the entry is identified by its file.
    prints = np.where(prints == 0, sources.astype(np.uint64), prints)
    distinct, groups = np.unique(prints, return_inverse=True)
    _, costs = forest.summed(nodes, groups, {})
    metric = profile.metric if profile.metric in costs.total else next(iter(costs.total))
    weights = forest.totals(metric, nodes)
    heaviest = np.empty(len(distinct), np.int64)
    by_weight = np.argsort(weights, kind="stable")
    heaviest[groups[by_weight]] = nodes[by_weight]
    in_units = np.unique(groups.astype(np.int64) << 32 | sources & 0xFFFFFFFF) >> 32
    files = np.bincount(in_units, minlength=len(distinct))
    limit = min(most or _MOST, _MOST)
    top = np.argsort(-np.asarray(costs.total[metric]), kind="stable")[:limit].tolist()
    found = [Chain(_steps(profile, int(heaviest[n]), codes), int(files[n])) for n in top]
    return found, costs.take(top), len(distinct)


def chain_label(entries: Entries, chain: Chain) -> str:
    """Formats an include or instantiation chain briefly, omitting its final header or template."""
    names = [
        PurePosixPath(entries.name[e]).name if entries.view[e] in PATH_VIEWS else entries.name[e]
        for e in chain.steps[:-1] or chain.steps
    ]
    names[:1] = [f"{chain.files} files"] if chain.files > 1 else names[:1]
    names[3:-1] = ["…"] if len(names) > 5 else names[3:-1]
    return STEP_MARK.join(shorten(name, 32) for name in names)


def _fingerprints(forest: Forest, nodes: Nodes, codes: list[int]) -> Nodes:
    """Hashes the include or instantiation chain that leads to each of the stack nodes `nodes`.

    A node's chain consists of its ancestors of certain kinds, such as headers. `codes` holds the
    numeric codes of those kinds. An empty chain hashes to 0.
    """
    prints = np.zeros(len(nodes), np.uint64)
    is_step = np.isin(np.arange(len(forest.codes)), codes)
    climbers, at = np.arange(len(nodes)), nodes
    while len(at):
        climbers, at = forest.step_up(climbers, at)
        if (counts := is_step[forest.view[at]]).any():
            mixed = prints[climbers[counts]] + (forest.entry[at[counts]] + 1).astype(np.uint64)
            prints[climbers[counts]] = (mixed ^ mixed >> np.uint64(29)) * _MIXER
    return prints


def _steps(profile: Profile, node: int, codes: list[int]) -> tuple[int, ...]:
    stacks, views, steps = profile.stacks, profile.forest.view, []
    file = profile.units[stacks.unit[node]].row
    while True:
        if views[node] in codes:
            steps.append(stacks.entry[node])
        if not stacks.up[node]:
            return (*([] if file is None else [file]), *reversed(steps))
        node -= stacks.up[node]
