"""Defines `Remark`, a message of an optimizer about a source position."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

Kind: TypeAlias = Literal["passed", "missed", "analysis"]


@dataclass(frozen=True, slots=True)
class Remark:
    """One optimization that a compiler made, missed or commented on."""

    kind: Kind
    topic: str  # `inline`, `vectorize`, `unroll` or another word
    message: str
    file: str | None = None
    line: int | None = None
    column: int | None = None
    function: str | None = None  # whose code it is in; for inlining, the caller
    callee: str | None = None  # for inlining
    via: tuple[str, ...] = ()  # the inlined functions between `function` and here, outermost first
    reason: str | None = None  # why it was missed, in the compiler's words
    loop: int | None = None  # the line of the loop that it is about, in `file`
    copy: str | None = None  # which copy of that loop, such as `remainder` or `peeled`
    bookkeeping: bool = False  # true but of no use to a programmer, so hidden until asked for
    count: int = 1  # how often it was said


def folded(remarks: Iterable[Remark]) -> list[Remark]:
    """Merges identical optimizer remarks into one, whose `count` is the sum of their counts."""
    counts: Counter[Remark] = Counter()
    for remark in remarks:
        counts[remark if remark.count == 1 else replace(remark, count=1)] += remark.count
    return [
        remark if count == 1 else replace(remark, count=count) for remark, count in counts.items()
    ]
