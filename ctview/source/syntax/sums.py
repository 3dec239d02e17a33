"""Recognizes loops that only compute sums, and writes an `omp simd reduction` pragma for them."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ctview.source.syntax.statements import Statement
from ctview.source.syntax.strides import counter_of, is_scattered

_SUM = re.compile(r"(\w+) (?:[-+]=|= \1 [-+]) (.*)")
_SUM_LAST = re.compile(r"(\w+) = (.*) \+ \1(?: ;)?")
_TEMPORARY = re.compile(r"((?:\w+ )*)(\w+) = (.*)")
_CHANGES = re.compile(r"\+\+|--|(?:^| )[-+*/%&|^]?= ")
_CALL = re.compile(r"(\w+)(?: <[\w :]+>)? \(")
_PURE = re.compile(r"(?:f?abs|f?min|f?max|sqrt|pow|fma)f?|static_cast|double|float")
# OpenMP takes only a loop that compares its counter with a bound, and steps by one.
_COUNTED = re.compile(
    r"for \( (?:[\w:]+ )*(\w+) = [^,;]+ ; \1 [<>] (?:(?!&&|\|)[^,;])+ ; "
    r"(?:\1 (?:\+\+|--|[-+]= 1)|(?:\+\+|--) \1) \)"
)


class Reduction(NamedTuple):
    """The variables that a loop sums into, and the `omp simd reduction` pragma for the loop."""

    sums: tuple[str, ...]
    pragma: str


def reduction(
    loop: Statement, body: Sequence[Statement], functions: Collection[str], *, is_fortran: bool
) -> Reduction | None:
    """Returns an `omp simd reduction` pragma for a loop that only adds up sums, or None.

    The pragma is valid only if the iterations are independent apart from the sums. So the result is
    None if the loop writes to other memory, or calls a function that might do so. `functions` names
    the functions that the source file defines. It is needed for Fortran, where a call looks like an
    array element.
    """
    if not (counter_of(loop, is_fortran) if is_fortran else _COUNTED.match(" ".join(loop.words))):
        return None
    sums: dict[str, None] = {}
    temporaries: dict[str, None] = {}
    read = set(loop.words)
    for statement in body:
        text = " ".join(statement.words)
        if match := _SUM.fullmatch(text) or _SUM_LAST.fullmatch(text):
            name, value = match.groups()
            if name not in temporaries:
                sums[name] = None
        elif match := _TEMPORARY.fullmatch(text):
            declaration, name, value = match.groups()
            if not declaration:
                if name not in temporaries and name in (*read, *sums, *value.split()):
                    return None
                temporaries[name] = None
        else:
            return None
        calls = _CALL.findall(value)
        if is_fortran:
            may_store = any(call in functions for call in calls)
        else:
            may_store = not all(map(_PURE.fullmatch, calls))
        if may_store or _CHANGES.search(value) or "?" in value:
            return None
        read.update(value.split())
    declared = {word for statement in body if statement.kind == "quiet" for word in statement.words}
    if not sums or sums.keys() & (read | declared) or is_scattered(loop, body, is_fortran):
        return None
    pragma = f"{'!$' if is_fortran else '#pragma '}omp simd reduction(+:{','.join(sums)})"
    if temporaries:
        pragma += f" lastprivate({','.join(temporaries)})"
    return Reduction(tuple(sums), pragma)
