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
    """Returns a mask of the include graph's files that are not system or third-party files."""
    return ~np.fromiter(map(is_system_path, graph.files), np.bool_, len(graph.files))


def line_ids(graph: IncludeGraph) -> Nodes:
    """Returns an id for the source line of each `#include` directive, or NONE if it is unknown.

    One `#include` line can resolve to different headers in different translation units. The graph
    then has several directives for that line. The line's id is the id of the first of them.
    """
    lines = np.asarray(graph.line)
    keys = np.asarray(graph.includer, np.int64) << 32 | lines
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    return np.where(lines > 0, firsts[groups], NONE)


def readers(graph: IncludeGraph, times: Mapping[str, Nodes]) -> Costs:
    """Returns, for each file, the number and total compile time of the units that read it.

    A unit is a translation unit. `times` maps each metric to an array with each unit's time.
    """
    count = np.zeros(len(graph.files))
    totals = {metric: np.zeros(len(graph.files)) for metric in times}
    header = np.asarray(graph.header, np.intp)
    for reader in graph.units:
        # numpy adds only once to an index that occurs twice.
        files = np.append(header[np.asarray(reader.directives)], reader.source)
        count[files] += 1
        for metric, total in totals.items():
            total[files] += times[metric][reader.unit]
    return Costs({}, {m: to_floats(total) for m, total in totals.items()}, to_floats(count))


def savings(graph: IncludeGraph, weights: Mapping[str, Nodes]) -> tuple[list[int], Costs]:
    """Estimates what deleting each of the user's `#include` lines would save.

    `weights` maps each metric to an array with the cost of reading each file once. Returns
    (directive ids, costs), with one item for each line whose deletion saves anything. In the costs,
    `count` is the number of translation units that would read fewer files. `total` is the summed
    cost of the files that would no longer be read.
    """
    lines = np.where(own_files(graph)[np.asarray(graph.includer)], line_ids(graph), NONE)
    count = np.zeros(len(lines))
    totals = {metric: np.zeros(len(lines)) for metric in weights}
    for batch in batches(graph, [unit for unit in graph.units if unit.has_all_lines]):
        for owners, nodes, is_named in batch.only_through(lines[batch.directive]):
            pairs = np.sort(batch.place[nodes[is_named]] * len(lines) + owners[is_named])
            np.add.at(count, pairs[np.diff(pairs, prepend=NONE) > 0] % len(lines), 1.0)
            files = batch.file[nodes]
            for metric, total in totals.items():
                np.add.at(total, owners, weights[metric][files])
    useful = np.flatnonzero(count)
    sums = {metric: to_floats(total[useful]) for metric, total in totals.items()}
    return useful.tolist(), Costs({}, sums, to_floats(count[useful]))
