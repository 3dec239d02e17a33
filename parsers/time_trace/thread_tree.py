"""Arranges the timed events of all threads of a trace in one tree, under a single root."""

from typing import NamedTuple

import numpy as np

from ctview.model.arrays import Nodes
from ctview.model.preorder import less_children, parents
from ctview.parsers.time_trace import kinds
from ctview.parsers.time_trace.nesting import Tree, nest
from ctview.parsers.time_trace.rows import by_thread
from ctview.parsers.time_trace.spans import Spans

_ROUNDING = 2  # microseconds; Clang 9 and 10 round a start and a duration separately


class Nested(NamedTuple):
    """A tree of the timed trace events of all threads, stored in preorder. Node 0 is the root."""

    entry: Nodes
    stop: Nodes
    duration: Nodes


def extent(spans: Spans) -> tuple[int, int] | None:
    """Returns the start and end of the compile or link, or None if the trace does not show them.

    If no event covers the whole run, they are inferred from the other events and from the trace's
    `Total ...` summaries.
    """
    if len(roots := spans.of(kinds.ROOT)):
        root = roots[np.argmax(spans.end[roots] - spans.start[roots])]
        return int(spans.start[root]), int(spans.end[root])
    totals = [time for name, time in spans.totals.items() if kinds.kind_of(name) == kinds.ROOT]
    if not spans.real.any():
        return (0, max(totals)) if totals else None
    start, end = int(spans.start[spans.real].min()), int(spans.end[spans.real].max())
    return (start, max(end, start + max(totals, default=0))) if totals or spans.is_cut else None


def nested(
    spans: Spans, chosen: Nodes, entry: Nodes, phases: int, run: tuple[int, int], notes: list[str]
) -> Nested:
    """Builds one tree from the trace events of all threads.

    `chosen` has the indexes of the events to use, and `entry` has each one's table row id. The
    first `phases` items of `chosen` must be the compiler phases, such as the front end. `run` is
    the start and end of the compile. If two events have the same start and end, the one earlier in
    `chosen` is the parent. Warnings are appended to `notes`.
    """
    start, end = np.clip(spans.start[chosen], *run), np.clip(spans.end[chosen], *run)
    edges = np.sort(np.concatenate((start[:phases], end[:phases], [run[1], run[1] + 1])))
    end = np.minimum(end, edges[np.searchsorted(edges, start, side="right")])
    main, *others = by_thread(spans.thread[chosen])
    groups, trees = [main, *others], [nest(start[g], end[g]) for g in (main, *others)]
    written = spans.end[chosen] - spans.start[chosen]
    lost = sum(
        int((written[group[tree.span]] - tree.duration > _ROUNDING).sum())
        for group, tree in zip(groups, trees, strict=True)
    )
    if lost:
        notes.append(f"shortened trace events that ended later than their parent event: {lost}")
    order = main[trees[0].span]
    whole = Nested(
        np.concatenate(([0], entry[order])),
        np.concatenate(([len(order)], trees[0].stop)) + 1,
        np.concatenate(([run[1] - run[0]], trees[0].duration)).astype(np.float64),
    )
    if not others:
        return whole
    # A worker's spans go under the phase that the main thread was in.
    hosts = np.flatnonzero(order < phases)
    workers = _joined(others, trees[1:])
    began = start[workers.span]
    host = np.searchsorted(start[order[hosts]], began, side="right")
    inside = began < np.concatenate(([0], end[order[hosts]]))[host]
    host = np.where(inside, np.concatenate(([0], hosts + 1))[host], 0)
    return _adopted(whole, Nested(entry[workers.span], *workers[1:]), host, notes)


def _joined(groups: list[Nodes], trees: list[Tree]) -> Tree:
    offsets = np.cumsum([0, *map(len, groups)])
    return Tree(
        np.concatenate([group[tree.span] for group, tree in zip(groups, trees, strict=True)]),
        np.concatenate([tree.stop + at for tree, at in zip(trees, offsets, strict=False)]),
        np.concatenate([tree.duration for tree in trees]),
    )


def _adopted(whole: Nested, workers: Nested, host: Nodes, notes: list[str]) -> Nested:
    """Inserts the worker threads' events into the main thread's tree, and returns the new tree.

    `whole` is the main thread's tree. Event `n` of `workers` goes under the node `host[n]` of
    `whole`. The events inserted under a node may add up to more than that node's self time. Their
    durations are then scaled down to fit.
    """
    length = len(whole.entry)
    is_top = parents(workers.stop) < 0
    host = host[is_top][np.cumsum(is_top) - 1]
    room = less_children(whole.duration, parents(whole.stop))
    need = np.bincount(host[is_top], workers.duration[is_top], length)
    scale = np.minimum(1, room / np.maximum(need, 1))
    if (need > room).any():
        notes.append(
            f"threads ran side by side; their combined {need.sum() / 1e6:.3f} s are scaled down to "
            f"the {np.minimum(need, room).sum() / 1e6:.3f} s of wall time that passed"
        )
    before = np.concatenate(([0], np.cumsum(np.bincount(host, minlength=length))))
    order = np.argsort(np.concatenate((np.arange(length), host)), kind="stable")
    sizes = np.concatenate(
        (
            whole.stop + before[whole.stop] - np.arange(length) - before[:-1],
            workers.stop - np.arange(len(host)),
        )
    )
    return Nested(
        np.concatenate((whole.entry, workers.entry))[order],
        sizes[order] + np.arange(len(order)),
        np.concatenate((whole.duration, workers.duration * scale[host]))[order],
    )


def with_leaf(tree: Nested, entry: int, duration: float) -> Nested:
    """Returns the tree with a new child of the root, for the table row `entry`.

    The child's `duration` is limited to the root's self time.
    """
    reach = np.maximum.accumulate(np.concatenate(([1], tree.stop[1:])))
    is_child = reach[:-1] <= np.arange(1, len(reach))
    duration = min(duration, tree.duration[0] - tree.duration[1:][is_child].sum())
    stop = np.append(tree.stop, len(tree.stop) + 1)
    stop[0] += 1
    return Nested(np.append(tree.entry, entry), stop, np.append(tree.duration, duration))


def wrapped(tree: Nested, wrapper: Nodes) -> Nested:
    """Returns the tree with a new parent inserted above some nodes.

    Node `n` gets a parent of the same duration, which refers to the table row `wrapper[n]`. It gets
    none if `wrapper[n]` is -1. This is used to put each instantiation under its template.
    """
    is_wrapped = wrapper >= 0
    copies = is_wrapped + 1
    place = np.concatenate(([0], np.cumsum(copies)))
    entry = np.repeat(tree.entry, copies)
    entry[place[:-1][is_wrapped]] = wrapper[is_wrapped]
    return Nested(entry, np.repeat(place[tree.stop], copies), np.repeat(tree.duration, copies))
