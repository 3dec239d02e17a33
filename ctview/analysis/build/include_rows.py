"""Attaches an include graph to a profile, and derives the Headers and Includes tables from it."""

from __future__ import annotations

from array import array
from dataclasses import replace

import numpy as np

from ctview.analysis.build.include_batches import NONE
from ctview.analysis.build.include_savings import readers, savings
from ctview.model.arrays import Nodes, to_ints
from ctview.model.costs import Costs, unknowns
from ctview.model.include_graph import IncludeGraph
from ctview.model.profile import Profile


def with_includes(profile: Profile, graph: IncludeGraph) -> Profile:
    """Returns a copy of the profile with an include graph attached.

    The copy has a row for every header. It also has the table `includes`, which shows what deleting
    each `#include` would save. `profile` must not have a graph yet. Existing rows keep their ids,
    and neither argument is modified.
    """
    profile, rows = _one_row_a_file(profile, graph)
    clocks = [metric for metric, unit in profile.metrics.items() if unit == "seconds"]
    times = {m: np.array([unit.total.get(m, np.nan) for unit in profile.units]) for m in clocks}
    read = readers(graph, times)
    spent = {m: _own_times(profile, graph, rows, m) for m in clocks}
    # A single parse of a header is too short to sample or trace, so the mean over all is used.
    count = np.maximum(read.count, 1)
    lines, saved = savings(graph, {m: time / count for m, time in spent.items() if time.any()})

    entries, views = profile.entries.copied(), dict(profile.views)
    entries.costs = Costs()
    entries.costs.extend(profile.entries.costs)

    def add(view: str, labels: list[tuple[str, str, int]], costs: Costs) -> range:
        added = range(len(entries), len(entries) + len(labels))
        for name, file, line in labels:
            entries.append(view, name, file, line)
        entries.costs.extend(costs)
        if added:
            views[view] = array("i", [*views.get(view, ()), *added])
        return added

    files, untimed = graph.files, sorted(set(graph.header).difference(rows.values()))
    blank = Costs(count=unknowns(len(untimed)))
    added = add("headers", [(files[file], files[file], 0) for file in untimed], blank)
    rows.update(zip(added, untimed, strict=True))
    labels = [(graph.spelling[n], files[graph.includer[n]], graph.line[n]) for n in lines]
    line_rows = dict(zip(add("includes", labels, saved), lines, strict=True))
    graph = replace(graph, readers=read, header_rows=rows, line_rows=line_rows)
    return replace(profile, entries=entries, views=views, includes=graph)


def _one_row_a_file(profile: Profile, graph: IncludeGraph) -> tuple[Profile, dict[int, int]]:
    """Merges table rows that name the same header by different paths.

    Returns (the new profile, {header's row id: its file id in `graph`}).
    """
    entries, ids = profile.entries, graph.ids
    firsts: dict[int, int] = {}
    target = np.arange(len(entries), dtype=np.int32)
    headers = profile.views.get("headers", ())
    for entry in headers:
        if (file := ids.get(entries.file[entry] or entries.name[entry])) is not None:
            target[entry] = firsts.setdefault(file, entry)
    kept = array("i", (entry for entry in headers if target[entry] == entry))
    if len(kept) < len(headers):
        profile = replace(
            profile,
            entries=replace(entries, costs=entries.costs.summed(target.tolist(), len(entries))),
            views=profile.views | {"headers": kept},
            shares=replace(profile.shares, left=to_ints(target.take(profile.shares.left))),
            stacks=replace(profile.stacks, entry=to_ints(target.take(profile.stacks.entry))),
        )
    return profile, {entry: file for file, entry in firsts.items()}


def _own_times(profile: Profile, graph: IncludeGraph, rows: dict[int, int], metric: str) -> Nodes:
    """Returns the time spent on each header itself, without the headers that it includes.

    The array is indexed by file id, and summed over the graph's translation units. `rows` maps each
    row of the Headers table to its file id.
    """
    shares = profile.shares
    if metric not in shares.costs.own:
        return np.zeros(len(graph.files))
    file_of = np.full(len(profile.entries), NONE, np.int32)
    file_of[list(rows)] = list(rows.values())
    is_in_graph = np.zeros(len(profile.units), np.bool_)
    is_in_graph[[reader.unit for reader in graph.units]] = True
    files = file_of[np.asarray(shares.left)]
    mine = (files != NONE) & is_in_graph[np.asarray(shares.right)]
    times = np.nan_to_num(np.asarray(shares.costs.own[metric])[mine])
    return np.bincount(files[mine], times, len(graph.files))
