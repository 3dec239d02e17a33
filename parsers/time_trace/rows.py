"""Chooses the spans of a time trace that each table shows, and names the tables' rows."""

from itertools import compress, repeat
from typing import NamedTuple

import numpy as np

from ctview.model.arrays import Nodes
from ctview.parsers.time_trace import kinds, names
from ctview.parsers.time_trace.columns import labelled, numbered
from ctview.parsers.time_trace.nesting import outermost
from ctview.parsers.time_trace.spans import Spans
from ctview.parsers.time_trace.templates import templates_of

PHASES = {"Frontend": "Front end", "Backend": "Back end"}
Place = tuple[str, str | None, int]  # name, file, line


class Rows(NamedTuple):
    """The rows of one table, and the trace events (`spans`) whose time is charged to them."""

    names: list[str]
    spans: Nodes
    row: Nodes  # of each span
    files: list[str | None] | None = None
    lines: list[int] | None = None


def _named(spans: Nodes, labels: list[str], label: Nodes) -> Rows:
    """Groups trace events into table rows by name, and leaves out those with an empty name.

    The name of the event `spans[i]` is `labels[label[i]]`.
    """
    distinct, codes = labelled(labels)
    row = codes[label]
    return Rows(distinct, spans[row >= 0], row[row >= 0])


def _placed(spans: Nodes, places: list[Place], place: Nodes) -> Rows:
    distinct, codes = numbered([("", None, 0), *places])
    row = codes[1:][place] - 1
    labels, files, lines = (list(column[1:]) for column in zip(*distinct, strict=True))
    return Rows(labels, spans[row >= 0], row[row >= 0], files, lines)


def _by_name(spans: Spans, chosen: Nodes) -> tuple[list[str], Nodes]:
    is_used = np.bincount(spans.name[chosen], minlength=len(spans.names)) > 0
    return list(compress(spans.names, is_used.tolist())), is_used.cumsum()[spans.name[chosen]] - 1


def phases(spans: Spans, *, linker: bool) -> Rows:
    wanted = (kinds.STEP, kinds.UNKNOWN) if linker else (kinds.FRONT_END, kinds.BACK_END)
    chosen = np.concatenate([spans.of(kind) for kind in wanted])
    chosen = _tops(spans, chosen[spans.thread[chosen] == 0])
    labels, label = _by_name(spans, chosen)
    if not linker:  # a phase may be too short to have a span
        labels += [name for name in PHASES if name in spans.totals]
    return _named(chosen, [PHASES.get(name, name) for name in labels], label)


def headers(spans: Spans) -> Rows:
    chosen = spans.of(kinds.HEADER)
    paths, row = labelled(map(names.normal_path, spans.each_detail(chosen)))
    return Rows(paths, chosen[row >= 0], row[row >= 0], list(paths))


def instantiations(spans: Spans) -> Rows:
    chosen = spans.of(kinds.INSTANTIATION)
    if spans.places:  # from -ftime-trace-verbose
        positions = map(spans.places.get, chosen.tolist(), repeat(("", 0)))
        found, place = numbered(zip(spans.each_detail(chosen), positions, strict=True))
        paths, path = labelled(names.normal_path(file) for _, (file, _) in found)
        places: list[Place] = [
            (name, paths[at], line if 0 < line < 2**31 else 0)
            if name and at >= 0
            else (name, None, 0)
            for (name, (_, line)), at in zip(found, path.tolist(), strict=True)
        ]
        return _placed(chosen, places, place)
    details, detail = spans.details(chosen)
    return Rows(details, chosen, detail) if all(details) else _named(chosen, details, detail)


def templates(instances: Rows) -> Rows:
    labels, label = labelled(templates_of(instances.names))
    return Rows(labels, instances.spans, label[instances.row])


def constants(spans: Spans) -> Rows:
    chosen = spans.of(kinds.CONSTEXPR)
    details, detail = spans.details(chosen)
    return _placed(chosen, list(map(names.constant_of, details)), detail)


def new_passes(spans: Spans) -> Nodes:
    """Returns the indexes of the trace events that time a pass of LLVM's new pass manager.

    The name of such an event is the name of the pass. That is not so with the legacy pass manager.
    """
    unknown = spans.of(kinds.UNKNOWN)
    hosts = np.concatenate((spans.of(kinds.BACK_END), spans.named("LTO")))
    if spans.is_cut and not len(hosts) and len(front := spans.of(kinds.FRONT_END)) > 1:
        unknown = unknown[spans.start[unknown] >= spans.end[front].max()]
    else:
        unknown = _within(spans, unknown, _tops(spans, hosts))
    return np.concatenate((spans.of(kinds.PASS), unknown))


def passes(spans: Spans, new: Nodes) -> Rows:
    legacy = spans.of(kinds.LEGACY_PASS)
    details, detail = spans.details(legacy)
    labels, label = _by_name(spans, new)
    chosen, label = np.concatenate((new, legacy)), np.concatenate((label, detail + len(labels)))
    return _named(chosen, [*labels, *map(names.pass_of, details)], label)


def functions(spans: Spans, new: Nodes, modules: set[str]) -> Rows:
    """Returns a table row for each function that LLVM optimized.

    Most single passes are too short to appear in the trace. So a function's time is taken from the
    events of the enclosing pass managers as well as from the events of passes. `new` has the
    indexes of the events from LLVM's new pass manager.
    """
    is_chosen = spans.kind == kinds.CONTAINER
    is_chosen[new] = True
    chosen = np.flatnonzero(is_chosen)
    found = []
    for mine in by_thread(spans.thread[chosen]):
        # Most of them lie in a span that names a function, and so need not be looked at.
        tops = _tops(spans, chosen[mine])
        found.append(_functions_of(spans, tops, modules))
        if len(found[-1].spans) == len(tops):
            continue
        inner = _within(spans, chosen[mine], np.setdiff1d(tops, found[-1].spans, True))
        if len(inner := _functions_of(spans, inner, modules).spans):
            found.append(_functions_of(spans, _tops(spans, inner), modules))
    if len(found) == 1:
        return found[0]
    offsets = np.cumsum([0, *(len(part.names) for part in found)])
    return _named(
        np.concatenate([part.spans for part in found]),
        [name for part in found for name in part.names],
        np.concatenate([part.row + at for part, at in zip(found, offsets, strict=False)]),
    )


def _functions_of(spans: Spans, chosen: Nodes, modules: set[str]) -> Rows:
    details, detail = spans.details(chosen)
    # A pass on the call graph has its functions in parentheses.
    symbols = (detail.strip("()") for detail in details)
    labels, label = labelled("" if s in modules else names.function_of(s) for s in symbols)
    row = label[detail]
    return Rows(labels, chosen[row >= 0], row[row >= 0])


def _tops(spans: Spans, chosen: Nodes) -> Nodes:
    tops: Nodes = chosen[outermost(spans.start[chosen], spans.end[chosen])]
    return tops


def _within(spans: Spans, chosen: Nodes, tops: Nodes) -> Nodes:
    """Returns those `chosen` trace events that begin during one of the events `tops`.

    All events are given as indexes into `spans`.
    """
    start = spans.start[chosen]
    host = np.searchsorted(spans.start[tops], start, side="right")
    inside: Nodes = chosen[start < np.concatenate(([0], spans.end[tops]))[host]]
    return inside


def by_thread(thread: Nodes) -> list[Nodes]:
    """Groups trace events by thread, and returns an array of event indexes for each thread.

    The main thread comes first, even if it has no events.
    """
    if not thread.any():
        return [np.arange(len(thread))]
    order = np.argsort(thread, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(thread[order], prepend=0)))
