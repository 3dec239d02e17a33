"""Divides Clang's front-end time among parsing, templates, constant evaluation and IR
generation.
"""

from functools import lru_cache

import numpy as np

from ctview.model.arrays import Nodes
from ctview.model.preorder import less_children, parents
from ctview.parsers.time_trace import kinds
from ctview.parsers.time_trace.nesting import nest, outermost
from ctview.parsers.time_trace.spans import Spans

PARSING, REST_OF_BACK_END = "Parsing", "(rest of back end)"
_TEMPLATES, _CONSTANTS = "Template instantiation", "Constant evaluation"
_IR, _DEBUG_TYPES = "IR generation", "Debug types"
_WORK = (_TEMPLATES, _CONSTANTS, _IR, _DEBUG_TYPES)
_NAMED = {
    "PerformPendingInstantiations": _TEMPLATES,
    "CodeGen Function": _IR,
    "DebugType": _DEBUG_TYPES,
}
_BY_KIND = {kinds.INSTANTIATION: _TEMPLATES, kinds.CONSTEXPR: _CONSTANTS}


def front_end_times(spans: Spans) -> dict[str, float]:
    """Maps each kind of front-end work, such as IR generation, to its time in microseconds.

    Front-end time that belongs to no other kind counts as parsing.
    """
    front = spans.of(kinds.FRONT_END)
    front = front[outermost(spans.start[front], spans.end[front])]
    whole = max(spans.totals.get("Frontend", 0), int((spans.end - spans.start)[front].sum()))
    work = np.array(list(map(_number_of, spans.names)), np.int8).take(spans.name)
    work[front[1:][-1:]] = _WORK.index(_IR)  # a second span emits the deferred functions
    chosen = np.flatnonzero((work >= 0) & spans.real & (spans.thread == 0))
    times, covered = _times(spans.start[chosen], spans.end[chosen], work[chosen])
    found = {PARSING: max(0, whole - sum(times)), **dict(zip(_WORK, times, strict=True))}
    totals = dict.fromkeys(range(-1, len(_WORK)), 0)
    for event, time in spans.totals.items():  # those of one kind of work may overlap
        number = _number_of(event)
        totals[number] = max(totals[number], time)
    for number, name in enumerate(_WORK):
        missing = totals[number] - covered[number]  # in spans that were too short to be written
        for host in (_IR, PARSING) if name == _DEBUG_TYPES else (PARSING,):
            moved = min(max(missing, 0), found[host])
            found[host] -= moved
            found[name] += moved
            missing -= moved
    return {name: time for name, time in found.items() if time > 0}


@lru_cache(maxsize=4096)
def _number_of(event: str) -> int:
    name = _NAMED.get(event) or _BY_KIND.get(kinds.kind_of(event))
    return _WORK.index(name) if name else -1


def _times(start: Nodes, end: Nodes, work: Nodes) -> tuple[list[float], list[float]]:
    """Returns two lists, indexed by kind of front-end work: self times and inclusive times.

    `work[i]` is the kind of the event that lasts from `start[i]` to `end[i]`.
    """
    # Spans are written as they end, so this drops most that lie directly in one of their kind.
    kept = np.ones(len(start), np.bool_)
    kept[:-1] = (work[:-1] != work[1:]) | (start[:-1] < start[1:]) | (end[:-1] > end[1:])
    start, end, work = start[kept], end[kept], work[kept]
    tree = nest(start[::-1], end[::-1])
    own = less_children(tree.duration, parents(tree.stop))
    covered = []
    for number in range(len(_WORK)):
        opens, closes = start[work == number], end[work == number]
        covered.append((closes - opens)[outermost(opens, closes)].sum() if len(opens) else 0)
    return np.bincount(work[::-1][tree.span], own, len(_WORK)).tolist(), covered
