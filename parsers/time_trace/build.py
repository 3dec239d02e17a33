"""Builds a profile from the spans (timed events) of one Clang or lld time trace."""

import posixpath
from array import array
from zlib import crc32

import numpy as np

from ctview.model.arrays import Nodes, to_floats, to_ints
from ctview.model.costs import Costs, Floats, Ints, Links, unknowns
from ctview.model.errors import ParseError
from ctview.model.facts import COMPILER, TRACE
from ctview.model.preorder import is_outermost, less_children, parents
from ctview.model.profile import UNACCOUNTED, Entries, Profile, Unit
from ctview.model.stacks import Stacks
from ctview.parsers.time_trace import kinds, names, rows
from ctview.parsers.time_trace.front_end import REST_OF_BACK_END, front_end_times
from ctview.parsers.time_trace.rows import PHASES, Rows
from ctview.parsers.time_trace.spans import Spans
from ctview.parsers.time_trace.thread_tree import Nested, extent, nested, with_leaf, wrapped

_UNCOUNTED = ("files", "phases", "functions")  # how often they have a span says nothing
_NOT_IN_PASSES = (
    "Time that no other row accounts for. In a compile, it is the compiler's start-up and exit. In "
    "a link, it is the linker's own steps, and any passes too short to appear in the trace."
)
_NO_SPANS = np.zeros(0, np.intp)


def profile_of(spans: Spans, trace: str, warnings: list[str]) -> Profile:
    run = extent(spans)
    if run is None:
        if spans.is_cut:
            raise ParseError(trace, "the trace is cut short before its first whole timed event")
        return Profile()  # from another tool
    linker = _is_linker(spans)
    modules = spans.details(spans.of(kinds.MODULE))[0]
    name, file = names.source_of(trace, "" if linker else next(iter(modules), ""))
    parts = {} if linker else front_end_times(spans)  # rows of `passes` that have no spans
    if not linker and "Backend" in (*spans.names, *spans.totals):
        parts[REST_OF_BACK_END] = 0
    tables = {
        "files": Rows([name], _NO_SPANS, _NO_SPANS, [file]),
        **_tables(spans, modules, linker, list(parts)),
    }
    entries, ranges = _entries(tables)
    if not (posixpath.isabs(name) or name[1:3] == ":/"):  # another folder may have one so named
        entries.copy[0] = crc32(posixpath.dirname(trace).encode(errors="replace")) >> 1

    tree = _tree(spans, tables, ranges, run, warnings)
    total = {"wall": (run[1] - run[0]) / 1e6}
    for event, phase in PHASES.items():
        if not linker and phase in tables["phases"].names:
            row = ranges["phases"][tables["phases"].names.index(phase)]
            missing = spans.totals.get(event, 0) - tree.duration[tree.entry == row].sum()
            if missing > 0:  # totals include the spans that were too short to be written
                tree = with_leaf(tree, row, missing)
            total[event.lower()] = float(tree.duration[tree.entry == row].sum()) / 1e6

    unit = Unit(name, total, 0, facts={COMPILER: "lld" if linker else "clang", TRACE: trace})
    if spans.began is not None:
        unit.start, unit.end = ((spans.began + moment) / 1e6 for moment in run)
    entries.costs = _costs(tree, ranges, total, parts)
    if ranges["passes"]:
        entries.notes[ranges["passes"][-1]] = _NOT_IN_PASSES
    return Profile(
        formats=["clang-time-trace"],
        metrics=dict.fromkeys(total, "seconds"),
        units=[unit],
        entries=entries,
        views={view: to_ints(np.arange(r.start, r.stop)) for view, r in ranges.items() if r},
        shares=Links(to_ints(np.arange(len(entries))), _zeros(len(entries)), entries.costs),
        stacks=_stacks(tree, ranges),
        warnings=[f"{trace}: {warning}" for warning in warnings],
    )


def _is_linker(spans: Spans) -> bool:
    seen = {*spans.names, *spans.totals}
    if "ExecuteCompiler" in seen:
        return False
    return not seen.isdisjoint((*kinds.LINKER_ROOTS, *kinds.LINKER_STEPS))


def _tables(spans: Spans, modules: list[str], linker: bool, parts: list[str]) -> dict[str, Rows]:
    """Returns the rows of each of the profile's tables, by table name.

    The order matters: if two trace events have the same start and end, the one from the earlier
    table becomes the parent.
    """
    instances, new = rows.instantiations(spans), rows.new_passes(spans)
    passes = rows.passes(spans, new)
    if passes.names or parts:
        passes.names.extend([*parts, UNACCOUNTED])
    return {
        "phases": rows.phases(spans, linker=linker),
        "headers": rows.headers(spans),
        "templates": rows.templates(instances),
        "instantiations": instances,
        "constexpr": rows.constants(spans),
        "functions": rows.functions(spans, new, set(modules)),
        "passes": passes,
    }


def _entries(tables: dict[str, Rows]) -> tuple[Entries, dict[str, range]]:
    """Concatenates the rows of all tables. Also returns the range of row ids of each table."""
    entries, ranges = Entries(), {}
    for view, table in tables.items():
        length = len(table.names)
        ranges[view] = range(len(entries), len(entries) + length)
        entries.view += [view] * length
        entries.name += table.names
        entries.file += table.files or [None] * length
        entries.line += array("i", table.lines) if table.lines else _zeros(length)
    entries.copy = _zeros(len(entries))
    return entries, ranges


def _tree(
    spans: Spans,
    tables: dict[str, Rows],
    ranges: dict[str, range],
    run: tuple[int, int],
    warnings: list[str],
) -> Nested:
    # Within a view, the later of two equal spans ended later, and so is the outer.
    single = {view: table for view, table in tables.items() if view != "templates"}
    chosen = np.concatenate([table.spans[::-1] for table in single.values()])
    entry = np.concatenate([table.row[::-1] + ranges[view].start for view, table in single.items()])
    tree = nested(spans, chosen, entry, len(tables["phases"].spans), run, warnings)
    template = np.full(ranges["passes"].stop, -1)
    instances = tables["instantiations"].row + ranges["instantiations"].start
    template[instances] = tables["templates"].row + ranges["templates"].start
    return wrapped(tree, template[tree.entry])


def _costs(
    tree: Nested, ranges: dict[str, range], total: dict[str, float], parts: dict[str, float]
) -> Costs:
    length = ranges["passes"].stop
    count = np.bincount(tree.entry, minlength=length).astype(np.float64)
    views = np.repeat(np.arange(len(ranges), dtype=np.uint8), list(map(len, ranges.values())))
    own = _self_costs(tree, views[tree.entry], length)
    for view, members in ranges.items():
        if view in _UNCOUNTED:
            count[members.start : members.stop] = np.nan
    whole = np.bincount(tree.entry, np.where(_not_recursive(tree), tree.duration, 0), length)
    if passes := ranges["passes"]:
        in_passes = own[passes.start :].sum()
        times, left = {**parts, UNACCOUNTED: tree.duration[0]}, tree.duration[0] - in_passes
        if REST_OF_BACK_END in parts:
            times[REST_OF_BACK_END] = max(0, total.get("backend", 0) * 1e6 - in_passes)
        for row, time in enumerate(times.values(), length - len(times)):
            own[row] = whole[row] = min(time, left)  # a damaged trace may claim more than it took
            left -= own[row]
            count[row] = np.nan
    costs = Costs({"wall": _seconds(own)}, {"wall": _seconds(whole)}, to_floats(count))
    for metric, value in total.items():
        if metric != "wall":  # known for the file alone
            costs.own[metric], costs.total[metric] = unknowns(length), unknowns(length)
            costs.own[metric][0] = costs.total[metric][0] = value
    return costs


def _self_costs(tree: Nested, view: Nodes, entries: int) -> Nodes:
    """Returns the self time of each table row.

    An event's self time excludes only the nested events that belong to the same table. `view` has
    the table number of each node of `tree`. `entries` is the number of rows.
    """
    order = np.argsort(view, kind="stable")
    offset = view[order].astype(np.int64) * (len(order) + 1)
    parent = parents(np.searchsorted(offset + order, offset + tree.stop[order]))
    return np.bincount(tree.entry[order], less_children(tree.duration[order], parent), entries)


def _not_recursive(tree: Nested) -> Nodes:
    """Returns a mask of the tree's nodes that are not nested in a node of the same table row."""
    order = np.argsort(tree.entry.astype(np.min_scalar_type(tree.entry.max())), kind="stable")
    offset = tree.entry[order] * (len(order) + 1)
    first = np.empty(len(order), np.bool_)
    first[order] = is_outermost(offset + order, offset + tree.stop[order])
    return first


def _stacks(tree: Nested, ranges: dict[str, range]) -> Stacks:
    nodes, parent = np.arange(len(tree.entry)), parents(tree.stop)
    counts = np.repeat(
        [np.nan if view in _UNCOUNTED else 1.0 for view in ranges], list(map(len, ranges.values()))
    )
    return Stacks(
        entry=to_ints(tree.entry),
        up=to_ints(nodes - np.maximum(parent, 0)),
        size=to_ints(tree.stop - nodes),
        unit=_zeros(len(nodes)),
        own={"wall": _seconds(less_children(tree.duration, parent))},
        count=to_floats(counts[tree.entry]),
    )


def _seconds(microseconds: Nodes) -> Floats:
    return to_floats(np.maximum(microseconds, 0) / 1e6)  # scaling can round to just below 0


def _zeros(length: int) -> Ints:
    return array("i", bytes(4 * length))
