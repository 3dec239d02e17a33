"""Interprets GCC's optimization messages, whether they come as text or as records."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ctview.model.remark import Kind, Remark
from ctview.parsers.remarks.common import Place, function_name, readable, with_unrolled_copies

LOOP_FAILED = "couldn't vectorize loop"

_INLINED = re.compile(r"Inlin(?:ing|ed) (?>(.+?)(?:/\d++)? into )(.+?)(?:/\d++(?:[ .]|$)|\.$)")
_NOT_INLINED = re.compile(
    r"(?:not inlinable|will not early inline): (?>(.+?)/\d++ ?-> ?)(.+?)/\d++,? ?(.*)"
)
_CANDIDATE = re.compile(r"Considering inline candidate (.+?)/\d")
_WIDTH = re.compile(r"loop vectorized using (?:masked )?([0-9]{1,5}) byte")
# The first that matches gives the topic, and whether the position is that of a loop.
_TOPICS = tuple(
    (re.compile(pattern, re.IGNORECASE), topic, at_loop)
    for pattern, topic, at_loop in (
        (r"^(?:not |will not early |considering |recursive )?inlin", "inline", False),
        (rf"^(?:epilogue )?loop \w+ (?:for vectoriz)|^(?:\w+ )?loop vectorized|^{LOOP_FAILED}",
         "vectorize", True),
        (r"^not vectorized|clobbers memory", "vectorize", False),
        (r"^loop turned into non-loop", "unroll", False),  # often put at the function's own line
        (r"^loop (?:with \d+ iterations completely )?unrolled", "unroll", True),
        (r"^applying unroll and jam", "jam", True),
        (r"^loops interchanged", "interchange", True),
        (r"^loop (?:nest )?\d+ (?:distributed: split to 0 loops|transformed into a builtin)",
         "idiom", True),
        (r"^loop (?:nest )?\d+ distributed", "distribute", True),
        (r"^unswitching", "unswitch", True),
        (r"^loop split", "split", True),
        (r"^versioned this loop", "version", True),
        (r"^parallelizing", "parallelize", True),
        (r"vect|\bSLP\b|alignment|data.ref|^\*{5} ", "vectorize", False),
        (r"unroll|peel", "unroll", False),
        (r"unswitch|guard", "unswitch", False),
        (r"devirtualiz|speculative|polymorphic call|virtual function", "devirtualize", False),
        (r"\binlin", "inline", False),
        (r"^sinking", "sink", False),
        (r"^semantic equality", "merge", False),
    )
)  # fmt: skip
_NOISE = re.compile(
    r"loop turned into non-loop|statement clobbers memory|Guard edge|splitting region"
    r"|not vectorized: .*(?:basic block|for stmt|in stmt|can throw)|failed: evolution of"
    r"|Semantic equality|Assembler symbol"
)


def gcc_remark(kind: Kind, text: str, place: Place, function: str | None = None) -> Remark:
    message = readable(text)
    topic, at_loop = next(
        ((topic, at_loop) for rule, topic, at_loop in _TOPICS if rule.search(message)),
        ("other", False),
    )
    callee = reason = copy = None
    if topic == "inline":
        if match := _INLINED.match(message):
            callee, function = function_name(match[1]), function_name(match[2])
        elif match := _NOT_INLINED.match(message):
            function, callee, reason = function_name(match[1]), function_name(match[2]), match[3]
        elif match := _CANDIDATE.match(message):
            callee = function_name(match[1])
    elif topic == "vectorize":
        if message.startswith("epilogue"):
            copy = "remainder"
        elif message.startswith(("loop versioned", "loop peeled")):
            copy = message.split()[1]
        elif kind == "missed" and message.startswith("not vectorized"):
            reason = as_reason(message)
    return Remark(
        kind,
        topic,
        message,
        *place,
        function=function,
        callee=callee,
        reason=reason or None,
        loop=place.line if at_loop else None,
        copy=copy,
        bookkeeping=kind == "analysis" or bool(_NOISE.match(message)),
    )


def linked(remarks: Iterable[Remark]) -> Iterator[Remark]:
    """Yields GCC's optimization remarks, adding information from adjacent remarks to each.

    For example, "couldn't vectorize loop" gets the reason that the next remark gives.
    """
    return with_unrolled_copies(_with_remainders(_with_reasons(remarks)))


def is_reason(remark: Remark) -> bool:
    """Returns whether a GCC remark can be the vectorizer's reason for not vectorizing a loop."""
    is_failure = remark.kind == "missed" and remark.message != LOOP_FAILED
    return is_failure and remark.topic in ("vectorize", "other", "unroll")


def as_reason(message: str) -> str:
    return message.removeprefix("not vectorized").lstrip(":, ") or message


def _with_reasons(remarks: Iterable[Remark]) -> Iterator[Remark]:
    failed: Remark | None = None
    for remark in remarks:
        if failed and is_reason(remark):
            reason = as_reason(remark.message)
            yield replace(failed, reason=reason)
            loop = failed.loop if remark.file == failed.file else None
            remark = replace(remark, topic="vectorize", reason=reason, loop=loop, bookkeeping=False)
        elif failed:
            yield failed
        failed = remark if remark.message == LOOP_FAILED and not remark.bookkeeping else None
        if not failed:
            yield remark
    if failed:
        yield failed


def _with_remainders(remarks: Iterable[Remark]) -> Iterator[Remark]:
    """Yields the remarks, marking those about the vectorized remainder (epilogue) of a loop.

    Older GCC releases report the remainder as the same loop again, with narrower vectors.
    """
    last_place, last_width = None, 0
    for remark in remarks:
        if width := _WIDTH.match(remark.message):
            here = (remark.function, remark.file, remark.line, remark.column)
            if here == last_place and int(width[1]) < last_width:
                remark = replace(remark, copy="remainder")
            last_place, last_width = here, int(width[1])
        elif not (remark.copy or remark.bookkeeping) or remark.message.endswith("in function."):
            last_place = None
        yield remark
