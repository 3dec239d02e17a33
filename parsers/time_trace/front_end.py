"""Divides the time that no pass has among the front end's kinds of work and the back end."""

import numpy as np

from ctview.model.arrays import Nodes
from ctview.parsers.time_trace import kinds
from ctview.parsers.time_trace.nesting import less_children, nest, outermost, parents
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
    """Returns the microseconds of each kind of work that took any. Parsing is what remains."""
    front = spans.of(kinds.FRONT_END)
    front = front[outermost(spans.start[front], spans.end[front])]
    whole = max(spans.totals.get("Frontend", 0), int((spans.end - spans.start)[front].sum()))
    work = np.array([_number_of(name) for name in spans.names], np.int8)[spans.name]
    work[front[1:][-1:]] = _WORK.index(_IR)  # a second span emits the deferred functions
    chosen = np.flatnonzero((work >= 0) & spans.real & (spans.thread == 0))[::-1]
    tree = nest(spans.start[chosen], spans.end[chosen])
    own = less_children(tree.duration, parents(tree.stop))
    times = np.bincount(work[chosen[tree.span]], own, len(_WORK)).tolist()
    found = {PARSING: max(0, whole - sum(times)), **dict(zip(_WORK, times, strict=True))}
    for number, name in enumerate(_WORK):
        # Totals include the spans that were too short to be written, but may overlap each other.
        totals = (time for event, time in spans.totals.items() if _number_of(event) == number)
        missing = max(totals, default=0) - _covered(spans, chosen[work[chosen] == number][::-1])
        for host in (_IR, PARSING) if name == _DEBUG_TYPES else (PARSING,):
            moved = min(max(missing, 0), found[host])
            found[host] -= moved
            found[name] += moved
            missing -= moved
    return {name: time for name, time in found.items() if time > 0}


def _number_of(event: str) -> int:
    name = _NAMED.get(event) or _BY_KIND.get(kinds.kind_of(event))
    return _WORK.index(name) if name else -1


def _covered(spans: Spans, chosen: Nodes) -> int:
    start, end = spans.start[chosen], spans.end[chosen]
    return int((end - start)[outermost(start, end)].sum())
