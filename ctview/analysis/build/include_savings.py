"""Estimates what deleting each of the user's `#include` lines would save."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ctview.analysis.build.include_batches import NONE, batches
from ctview.model.arrays import Nodes, to_floats
from ctview.model.costs import Costs
from ctview.model.include_graph import IncludeGraph
from ctview.source.system_paths import is_system_path


def own_files(graph: IncludeGraph) -> Nodes:
    """Returns a mask of the files that are neither the system's nor a third party's."""
    return ~np.fromiter(map(is_system_path, graph.files), np.bool_, len(graph.files))


def line_ids(graph: IncludeGraph) -> Nodes:
    """Returns for each directive the first one on the same line, or NONE if its line is unknown.

    A line has several directives if it names different files at different times.
    """
    lines = np.asarray(graph.line)
    keys = np.asarray(graph.includer, np.int64) << 32 | lines
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    return np.where(lines > 0, firsts[groups], NONE)


def readers(graph: IncludeGraph, times: Mapping[str, Nodes]) -> Costs:
    """Returns for each file how many units read it, and the sum of their `times`."""
    count = np.zeros(len(graph.files))
    totals = {metric: np.zeros(len(graph.files)) for metric in times}
    header = np.asarray(graph.header, np.intp)
    for each in graph.units:
        # A file that is named twice in an index is still added to only once.
        files = np.append(header[np.asarray(each.directives)], each.source)
        count[files] += 1
        for metric, total in totals.items():
            total[files] += times[metric][each.unit]
    return Costs({}, {m: to_floats(total) for m, total in totals.items()}, to_floats(count))


def savings(graph: IncludeGraph, weights: Mapping[str, Nodes]) -> tuple[list[int], Costs]:
    """Returns the user's lines that alone bring something in, each as its first directive.

    A line's count is of the units that would read less without it. Its total adds up, over those,
    the `weights` of the files that they would no longer read.
    """
    lines = np.where(own_files(graph)[np.asarray(graph.includer)], line_ids(graph), NONE)
    count = np.zeros(len(lines))
    totals = {metric: np.zeros(len(lines)) for metric in weights}
    for batch in batches(graph, [each for each in graph.units if each.has_all_lines]):
        for owners, nodes, is_named in batch.only_through(lines[batch.directive]):
            pairs = np.sort(batch.place[nodes[is_named]] * len(lines) + owners[is_named])
            np.add.at(count, pairs[np.diff(pairs, prepend=NONE) > 0] % len(lines), 1.0)
            files = batch.file[nodes]
            for metric, total in totals.items():
                np.add.at(total, owners, weights[metric][files])
    found = np.flatnonzero(count)
    sums = {metric: to_floats(total[found]) for metric, total in totals.items()}
    return found.tolist(), Costs({}, sums, to_floats(count[found]))
