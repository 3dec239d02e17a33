"""Interprets LLVM's remarks, whether they come as text or as YAML."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from ctview.model.remark import Kind, Remark
from ctview.parsers.remarks.common import (
    Place,
    function_name,
    one_line,
    readable,
    with_unrolled_copies,
)

_TOPICS = {
    "always-inline": "inline",
    "inline-cost": "inline",
    "sample-profile-inline": "inline",
    "loop-vectorize": "vectorize",
    "slp-vectorizer": "vectorize",
    "loop-unroll": "unroll",
    "loop-unroll-and-jam": "jam",
    "TTI": "unroll",
    "licm": "hoist",
    "gvn": "load",
    "regalloc": "registers",
    "prologepilog": "stack",
    "prolog-epilog": "stack",
    "stack-frame-layout": "stack",
    "asm-printer": "size",
    "size-info": "size",
    "tailcallelim": "tailcall",
    "wholeprogramdevirt": "devirtualize",
}
_LOOP_PASSES = {"loop-unroll", "loop-unroll-and-jam", "loop-delete", "loop-distribute",
                "loop-interchange", "loop-flatten"}  # fmt: skip
_BOOKKEEPING_PASSES = {"asm-printer", "size-info", "prologepilog", "prolog-epilog", "TTI",
                       "stack-frame-layout", "annotation-remarks", "sdagisel"}  # fmt: skip
_INLINE = re.compile(
    r"'?([^ ']++)'? (?:(?:will |is |can )?not (?:be )?)?inlined into '?([^ ':]++)'?:? ?"
)
_CALLSITE = " at callsite "
_OFFSET = re.compile(r"(?::[0-9.]{1,20}){1,2};?$")
_NAMED_FUNCTION = re.compile(r"(?:Function: |in function ')([^\s:']++)")
_NOT_VECTORIZED = "loop not vectorized"
_MAX_REASONS = 64
# The kind and the pass of a message that has no tag. The first match is used.
_BY_WORDS: tuple[tuple[str, Kind, str], ...] = (
    (r"(?:vectorized|interleaved) (?:outer )?loop \(", "passed", "loop-vectorize"),
    (
        r"loop not \w++: (?:the optimizer was unable|failed explicitly)",
        "missed",
        "transform-warning",
    ),
    (r"loop not vectorized: ", "analysis", "loop-vectorize"),
    (r"loop not vectorized", "missed", "loop-vectorize"),
    (r"the cost-model indicates", "missed", "loop-vectorize"),
    (r"\S++ (?:will |is )?not (?:be )?inlined into ", "missed", "inline"),
    (r"\S++ inlined into ", "passed", "inline"),
    (r"(?:completely )?unrolled loop|peeled loop", "passed", "loop-unroll"),
    (r"advising against unrolling", "passed", "TTI"),
    (r"(?:Stores )?SLP vectorized|Vectorized horizontal", "passed", "slp-vectorizer"),
    (r"Cannot SLP vectorize|List vectorization|Vectorizing horizontal", "missed", "slp-vectorizer"),
    (r"(?:hoisting|sinking) |Moving accesses to memory", "passed", "licm"),
    (r"failed to (?:hoist|move|sink) ", "missed", "licm"),
    (r"load of type .* not eliminated", "missed", "gvn"),
    (r"load (?:of type .* )?eliminated", "passed", "gvn"),
    (r"Loop deleted because", "passed", "loop-delete"),
    (r"Transformed loop-strided store|Formed a call to", "passed", "loop-idiom"),
    (r"transforming tail recursion|marked as tail call", "passed", "tailcallelim"),
    (r"(?:\S++ )?devirtualized ", "passed", "wholeprogramdevirt"),
    (r"\d++ (?:spills|reloads|folded|virtual registers copies)", "missed", "regalloc"),
    (r"\d++ stack bytes in function", "analysis", "prologepilog"),
    (r"\d++ instructions in function|BasicBlock:", "analysis", "asm-printer"),
    (r"Function: |.*: (?:IR|MI) [Ii]nstruction count changed", "analysis", "size-info"),
)


class _Meaning(NamedTuple):
    topic: str
    message: str
    function: str | None = None
    callee: str | None = None
    via: tuple[str, ...] = ()
    reason: str | None = None
    at_loop: bool = False
    bookkeeping: bool = False


def clang_remark(kind: Kind, name: str, text: str, place: Place, symbol: str = "") -> Remark:
    """Builds a `Remark` from an LLVM optimization message.

    `name` is the name of the pass, and `symbol` is the mangled function, if known.
    """
    topic, message, function, callee, via, reason, at_loop, noise = _meaning(kind, name, text)
    function = function or (function_name(symbol) if symbol else None)
    loop = place.line if at_loop else None
    return Remark(kind, topic, message, *place, function, callee, via, reason, loop, None, noise)


def kind_and_pass(message: str) -> tuple[Kind, str] | None:
    """Infers (kind, pass name) from the wording of an LLVM remark that has no [-Rpass] tag.

    The kind is "passed", "missed" or "analysis". Returns None if the wording is not recognised.
    """
    for words, kind, name in _BY_WORDS:
        if re.match(words, message):
            return kind, name
    return None


def linked(remarks: Iterable[Remark]) -> Iterator[Remark]:
    """Yields LLVM's optimization remarks, adding information from adjacent remarks to each.

    For example, "loop not vectorized" gets the reason that a separate remark gives.
    """
    return with_unrolled_copies(_with_idioms(_with_reasons(remarks)))


@lru_cache(maxsize=1 << 12)
def _meaning(kind: Kind, name: str, text: str) -> _Meaning:
    topic, message = _TOPICS.get(name) or name.removeprefix("loop-") or "other", readable(text)
    if name == "inline-cost":  # the inliner's own remark follows, with the same reason
        return _Meaning(topic, message, bookkeeping=True)
    if topic == "inline":
        return _inlining(kind, one_line(text), message)
    if name in ("loop-vectorize", "transform-warning", ""):  # a pragma's remarks name no pass
        return _loop_vectorizing(kind, message, topic)
    named = _NAMED_FUNCTION.search(text) if name in _BOOKKEEPING_PASSES else None
    is_noise = name in _BOOKKEEPING_PASSES or (name == "regalloc" and "spills" not in message)
    return _Meaning(
        topic,
        message,
        function=function_name(named[1]) if named else None,
        reason=message.partition(" because ")[2] or None if kind == "missed" else None,
        at_loop=name in _LOOP_PASSES,
        bookkeeping=is_noise,
    )


def _inlining(kind: Kind, text: str, message: str) -> _Meaning:
    match = _INLINE.match(text)
    if not match:
        return _Meaning("inline", message, bookkeeping=kind == "analysis")
    rest, _, sites = text[match.end() :].partition(_CALLSITE)
    inner = sites.split(" @ ")[:-1]  # the last is the caller itself
    via = tuple(function_name(_OFFSET.sub("", site)) for site in reversed(inner))
    reason = readable(rest.removeprefix("because ")) if kind == "missed" else None
    caller, callee = function_name(match[2]), function_name(match[1])
    return _Meaning("inline", message, caller, callee, via, reason or None)


def _loop_vectorizing(kind: Kind, message: str, topic: str) -> _Meaning:
    if message.startswith(_NOT_VECTORIZED):
        reason = message[len(_NOT_VECTORIZED) + 2 :] if f"{_NOT_VECTORIZED}: " in message else None
        # An analysis may point at the statement that is in the way, and not at the loop.
        return _Meaning("vectorize", message, reason=reason, at_loop=kind != "analysis")
    if message.startswith("loop not "):
        word = message.split()[2].rstrip(":")
        topic = {"unrolled": "unroll", "distributed": "distribute"}.get(word, "interleave")
        return _Meaning(topic, message, reason=message.partition(": ")[2] or None, at_loop=True)
    if "interleav" in message and "vectoriz" not in message:
        reason = message if kind == "missed" else None
        return _Meaning("interleave", message, reason=reason, at_loop=True)
    at_loop = message.startswith(("vectorized ", "the cost-model indicates"))
    reason = message if at_loop and kind != "passed" else None
    return _Meaning("vectorize" if at_loop else topic, message, reason=reason, at_loop=at_loop)


def _with_idioms(remarks: Iterable[Remark]) -> Iterator[Remark]:
    """Yields LLVM's remarks, correcting those about a loop that became memset or memcpy.

    LLVM reports such a loop as deleted. That remark's topic is changed from "delete" to "idiom".
    """
    store: Remark | None = None
    for remark in remarks:
        if store and remark.topic == "delete" and remark.loop:
            is_near = (remark.function, remark.file) == (store.function, store.file)
            if is_near and remark.loop <= (store.line or 0):
                remark = replace(remark, topic="idiom")
        if remark.topic != "hoist":
            store = remark if (remark.kind, remark.topic) == ("passed", "idiom") else None
        yield remark


def _with_reasons(remarks: Iterable[Remark]) -> Iterator[Remark]:
    """Yields the remarks, adding to each "loop not vectorized" the reasons printed before it."""
    causes: list[Remark] = []
    for remark in remarks:
        if causes and (remark.function != causes[0].function or len(causes) > _MAX_REASONS):
            yield from causes
            causes = []
        if remark.kind == "analysis" and remark.reason and not remark.loop:
            causes.append(remark)
            continue
        if causes:
            if remark.kind == "missed" and remark.message.startswith(_NOT_VECTORIZED):
                reasons = [cause.reason for cause in (*causes, remark) if cause.reason]
                remark = replace(remark, reason="; ".join(dict.fromkeys(reasons)))
                causes = [
                    replace(cause, loop=remark.loop) if cause.file == remark.file else cause
                    for cause in causes
                ]
            yield from causes
            causes = []
        yield remark
    yield from causes
