"""Chooses the spans that get a row, and names the rows."""

from itertools import compress
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from ctview.model.forest import Nodes
from ctview.parsers.time_trace import kinds, names
from ctview.parsers.time_trace.columns import numbered
from ctview.parsers.time_trace.nesting import outermost
from ctview.parsers.time_trace.spans import Spans

PHASES = {"Frontend": "Front end", "Backend": "Back end"}


class Rows(NamedTuple):
    """The rows of one view, and the spans that are charged to them."""

    names: list[str]
    spans: Nodes
    row: Nodes  # of each span
    files: list[str | None] | None = None
    lines: list[int] | None = None


def _named(spans: Nodes, labels: list[str], label: Nodes) -> Rows:
    """Equal labels become one row, and spans with an empty one are left out."""
    distinct, codes = numbered(["", *labels], len(labels) + 1)
    row = codes[1:][label] - 1
    return Rows(distinct[1:], spans[row >= 0], row[row >= 0])


def _placed(spans: Nodes, places: list[tuple[str, str | None, int]], place: Nodes) -> Rows:
    distinct, codes = numbered([("", None, 0), *places], len(places) + 1)
    row = codes[1:][place] - 1
    labels, files, lines = (list(column[1:]) for column in zip(*distinct, strict=True))
    return Rows(labels, spans[row >= 0], row[row >= 0], files, lines)


def _by_name(spans: Spans, chosen: Nodes) -> tuple[list[str], Nodes]:
    codes, label = np.unique(spans.name[chosen], return_inverse=True)
    return [spans.names[code] for code in codes.tolist()], label


def phases(spans: Spans, *, linker: bool) -> Rows:
    wanted = (kinds.STEP, kinds.UNKNOWN) if linker else (kinds.FRONT_END, kinds.BACK_END)
    chosen = np.concatenate([spans.of(kind) for kind in wanted])
    chosen = chosen[spans.thread[chosen] == 0]
    chosen = chosen[outermost(spans.start[chosen], spans.end[chosen])]
    labels, label = _by_name(spans, chosen)
    if not linker:  # a phase may be too short to have a span
        labels += [name for name in PHASES if name in spans.totals]
    return _named(chosen, [PHASES.get(name, name) for name in labels], label)


def headers(spans: Spans) -> Rows:
    chosen = spans.of(kinds.HEADER)
    details, detail = spans.details(chosen)
    rows = _named(chosen, names.paths(details), detail)
    return rows._replace(files=list(rows.names))


def instantiations(spans: Spans) -> Rows:
    chosen = spans.of(kinds.INSTANTIATION)
    details, detail = spans.details(chosen)
    # -ftime-trace-verbose gives nearly all of them a position, so a sample tells.
    if any(event.args.file for event in spans.events(chosen[:: len(chosen) // 32 + 1])):
        found, place = numbered(map(attrgetter("args"), spans.events(chosen)), len(chosen))
        files = names.paths([each.file for each in found])
        places = [
            (each.detail, file or None, each.line if file and 0 < each.line < 2**31 else 0)
            if each.detail
            else ("", None, 0)
            for each, file in zip(found, files, strict=True)
        ]
        return _placed(chosen, places, place)
    return Rows(details, chosen, detail) if all(details) else _named(chosen, details, detail)


def templates(instances: Rows) -> Rows:
    labels, label = numbered(names.templates(instances.names), len(instances.names))
    return Rows(labels, instances.spans, label[instances.row])


def constants(spans: Spans) -> Rows:
    chosen = spans.of(kinds.CONSTEXPR)
    details, detail = spans.details(chosen)
    return _placed(chosen, list(map(names.constant_of, details)), detail)


def new_passes(spans: Spans) -> Nodes:
    """The spans of the new pass manager, which have the pass as their name."""
    unknown = spans.of(kinds.UNKNOWN)
    start, inside = spans.start[unknown], np.zeros(len(unknown), np.bool_)
    if len(hosts := np.concatenate((spans.of(kinds.BACK_END), spans.named("LTO")))):
        hosts = hosts[outermost(spans.start[hosts], spans.end[hosts])]
        host = np.searchsorted(spans.start[hosts], start, side="right") - 1
        inside = (host >= 0) & (start < spans.end[hosts[host]])
    elif spans.is_cut and len(front := spans.of(kinds.FRONT_END)) > 1:
        inside = start >= spans.end[front].max()
    return np.concatenate((spans.of(kinds.PASS), unknown[inside]))


def passes(spans: Spans, new: Nodes) -> Rows:
    legacy = spans.of(kinds.LEGACY_PASS)
    details, detail = spans.details(legacy)
    labels, label = _by_name(spans, new)
    chosen, label = np.concatenate((new, legacy)), np.concatenate((label, detail + len(labels)))
    return _named(chosen, [*labels, *map(names.pass_of, details)], label)


def functions(spans: Spans, new: Nodes, modules: list[str]) -> Rows:
    """Containers count too: most passes are too short to have a span of their own."""
    chosen = np.sort(np.concatenate((spans.of(kinds.CONTAINER), new)))
    details, detail = spans.details(chosen)
    labels = names.functions(details)
    for module in set(modules).intersection(details):
        labels[details.index(module)] = ""
    is_function = np.fromiter(map(bool, labels), np.bool_, len(labels))[detail]
    chosen, detail = chosen[is_function], detail[is_function]
    thread = spans.thread[chosen]
    tops = [
        mine[outermost(spans.start[chosen[mine]], spans.end[chosen[mine]])]
        for mine in by_thread(thread)
    ]
    top = np.concatenate(tops)
    used = np.bincount(detail[top], minlength=len(labels)) > 0
    label = (np.cumsum(used) - 1)[detail[top]]
    return _named(chosen[top], list(compress(labels, used.tolist())), label)


def by_thread(thread: Nodes) -> list[Nodes]:
    """Positions, grouped by thread. The first group is the main thread's, even if it is empty."""
    if not thread.any():
        return [np.arange(len(thread))]
    order = np.argsort(thread, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(thread[order], prepend=0)))
