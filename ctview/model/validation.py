"""Checks that a saved profile is consistent, so that other code can trust its indexes."""

from collections.abc import Iterable, Iterator
from itertools import chain
from math import isfinite

import numpy as np

from ctview.model.activity import Activity
from ctview.model.arrays import Nodes
from ctview.model.costs import Costs, Floats, Ints
from ctview.model.include_graph import IncludeGraph
from ctview.model.profile import Profile
from ctview.model.timeline import Timeline

_LARGEST = 1e30  # sums and squares of such values stay finite


def first_fault(profile: Profile) -> str | None:
    """Returns a description of the first inconsistency in a profile, or None if there is none."""
    return next(
        (
            f"its {part} do not fit the rest of its data"
            for part, fits in _checks(profile)
            if not fits
        ),
        None,
    )


def _checks(profile: Profile) -> Iterator[tuple[str, bool]]:
    """Checks a loaded profile for consistency, and yields (part checked, whether it passed).

    The caller must stop at the first failure, because later checks rely on the earlier ones.
    """
    entries, shares, edges = profile.entries, profile.shares, profile.edges
    length, units = len(entries), len(profile.units)
    yield "entries", len(entries.view) == len(entries.file) == length
    yield "entries", all(_ids(column, 2**31, length) for column in (entries.line, entries.copy))
    yield "entries", _costs(entries.costs, length, profile)
    yield "notes", all(0 <= entry < length for entry in entries.notes)
    for view, members in profile.views.items():
        yield "views", _ids(members, length, len(members)) and len(members) > 0
        yield "views", bool((np.diff(np.asarray(members)) > 0).all())
        yield "views", set(map(entries.view.__getitem__, members)) == {view}
    for links, right in ((shares, units), (edges, length)):
        yield "links", _ids(links.left, length, len(links)) and _ids(links.right, right, len(links))
        yield "links", _costs(links.costs, len(links), profile)
    for unit in profile.units:
        yield "units", unit.row is None or 0 <= unit.row < length
        yield "units", unit.total.keys() <= profile.metrics.keys()
        yield "units", _numbers([*unit.total.values(), unit.start, unit.end])
    yield "times", _numbers([profile.elapsed]) and (profile.elapsed or 0) >= 0
    yield "statuses", abs(profile.exit_status or 0) < 256
    yield from (("stacks", fits) for fits in _stack_checks(profile))
    if profile.includes:
        yield from (("includes", fits) for fits in _graph_checks(profile.includes, profile))
    if profile.activity:
        yield from (("time slices", fits) for fits in _activity_checks(profile.activity, profile))
    yield "programs", all(_numbers(c.values()) for p in profile.programs for c in p.costs.values())
    yield "remarks", all(0 < remark.count < 2**31 for remark in profile.remarks)
    timelines = [*profile.timelines, *filter(None, [profile.overall])]
    yield (
        "timelines",
        all(
            _timeline(timeline) for process in timelines for timeline in (process, *process.threads)
        ),
    )


def _stack_checks(profile: Profile) -> Iterator[bool]:
    stacks, length = profile.stacks, len(profile.stacks)
    yield _ids(stacks.entry, len(profile.entries), length)
    yield _ids(stacks.unit, len(profile.units), length)
    yield _ids(stacks.up, length, length) and _ids(stacks.size, length + 1, length)
    yield are_trees(np.asarray(stacks.up), np.asarray(stacks.size))
    yield _ids(stacks.inlined, length, len(stacks.inlined))
    yield _values(stacks.count, length if stacks.count else 0)
    yield stacks.own.keys() <= profile.metrics.keys()
    yield all(_values(own, length) and np.isfinite(own).all() for own in stacks.own.values())


def _activity_checks(activity: Activity, profile: Profile) -> Iterator[bool]:
    yield (
        len(profile.units) == 1 and not profile.scope and _numbers([activity.end, activity.origin])
    )
    yield _ids(activity.nodes, len(profile.stacks), len(activity.nodes))
    yield _ids(activity.entries, len(profile.entries), len(activity.entries))
    yield any(thread.pid == thread.tid == 0 for thread in activity.threads)
    for thread in activity.threads:
        yield thread.row is None or 0 <= thread.row < len(profile.entries)
        yield 0 <= thread.pid < 2**31 and 0 <= thread.tid < 2**31
        yield _numbers([thread.start, thread.end])
    for table, keys in (
        (activity.counters, 1),
        (activity.stacks, len(activity.nodes)),
        (activity.rows, len(activity.entries)),
    ):
        for piece in chain.from_iterable(table.values()):
            length = len(piece)
            yield _ids(piece.pid, 2**31, length) and _ids(piece.tid, 2**31, length)
            yield _ids(piece.key, keys, length)
            for column in (piece.start, piece.end, piece.value):
                yield _values(column, length) and bool(np.isfinite(column).all())


def _graph_checks(graph: IncludeGraph, profile: Profile) -> Iterator[bool]:
    files, length, views = range(len(graph.files)), len(graph.spelling), profile.entries.view
    yield _ids(graph.includer, len(files), length) and _ids(graph.header, len(files), length)
    yield _ids(graph.line, 2**31, length)
    yield all(file in files for file in (*graph.aliases.values(), *graph.changes))
    yield all(0 <= count < 2**31 for count in (graph.missing_units, *graph.changes.values()))
    for unit in graph.units:
        yield 0 <= unit.unit < len(profile.units) and unit.source in files
        yield _ids(unit.directives, length, len(unit.directives))
    yield _costs(graph.readers, len(files) if graph.readers else 0, profile)
    for view, rows, ids in (
        ("headers", graph.header_rows, files),
        ("includes", graph.line_rows, range(length)),
    ):
        yield all(0 <= e < len(views) and views[e] == view and n in ids for e, n in rows.items())


def are_trees(up: Nodes, size: Nodes) -> bool:
    """Returns whether the `up` and `size` columns of `Stacks` describe the same trees
    in preorder.
    """
    length = len(up)
    nodes = np.arange(length)
    if not (are_ids(up, length) and are_ids(size - 1, length) and (up <= nodes).all()):
        return False
    parents, inner, stops = nodes - up, up > 0, nodes + size
    return bool(
        (stops <= np.minimum(stops[parents], length)).all()
        and (np.bincount(parents[inner], size[inner], length) + 1 == size).all()
        and size[~inner].sum() == length
    )


def are_ids(column: Nodes, bound: int) -> bool:
    """Returns whether all values are at least 0 and less than `bound`."""
    return not len(column) or bool(column.min() >= 0 and int(column.max()) < bound)


def are_values(column: Nodes) -> bool:
    """Returns whether every value is NaN (unknown), or small enough that sums cannot overflow."""
    return not (np.abs(column) > _LARGEST).any()


def _ids(column: Ints, bound: int, length: int) -> bool:
    return column.typecode == "i" and len(column) == length and are_ids(np.asarray(column), bound)


def _values(column: Floats, length: int) -> bool:
    return column.typecode == "d" and len(column) == length and are_values(np.asarray(column))


def _numbers(values: Iterable[float | None]) -> bool:
    return all(value is None or (isfinite(value) and abs(value) < _LARGEST) for value in values)


def _costs(costs: Costs, length: int, profile: Profile) -> bool:
    columns = (*costs.own.values(), *costs.total.values(), costs.count)
    declared = {*costs.own, *costs.total} <= profile.metrics.keys()
    return declared and all(_values(column, length) for column in columns)


def _timeline(timeline: Timeline) -> bool:
    columns = (timeline.times, *timeline.series.values())
    return (
        all(_values(column, len(timeline.times)) for column in columns)
        and bool(timeline.times or not timeline.series)
        and bool((np.diff(np.asarray(timeline.times), prepend=0) >= 0).all())
        and _numbers([timeline.minor_faults, timeline.major_faults])
    )
