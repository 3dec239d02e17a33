"""Finds loop nests in the wrong order: the inner loop accesses an array with a large stride."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ctview.source.syntax.statements import Statement

_C_COUNTER = re.compile(r"for \( [^;]*; [^;]*; (?:\+\+ |-- )?(\w+)")
_FORTRAN_COUNTER = re.compile(r"(?:\w+ : )?do (?:\d+ (?:, )?)?(\w+) =")
_SECTION = ":"  # stands for the counter of the implicit loop of a Fortran array statement
# In Fortran, a function call looks like an array element.
_INTRINSIC = re.compile(
    r"[ad]?(?:max|min|mod|sign|atan2|dim)[01]?|modulo|merge|[dq]?cmplx|real|n?int|hypot|size"
    r"|[cd]?(?:abs|sqrt|exp|sin|cos|tanh?)|[ad]?log|dble|float"
    r"|i(?:and|or|eor|shft|bits|bset|bclr)|btest|[lu]bound|if|read|write"
)


class WrongOrder(NamedTuple):
    """A suggested loop interchange, for an array access that has a large stride.

    `access` is the text of the access. `outer` is the counter of an outer loop. Making that loop
    the innermost one would make the access sequential.
    """

    access: str
    outer: str  # the counter of that loop
    outer_line: int
    upsets: str | None  # an access that would become strided once that loop is innermost
    is_perfect_nest: bool = True  # that loop holds nothing but loops around the inner one


class _Access(NamedTuple):
    text: str
    subscripts: list[list[str]]  # the fastest-varying subscript comes first

    def step(self, counter: str) -> str | None:
        """Returns how this array access moves through memory as a loop counter advances.

        The result is `jumps` for a strided access, `walks` for a sequential one, and None if the
        access does not depend on the counter.
        """
        first, *others = self.subscripts
        if any(counter in subscript for subscript in others) or _is_multiplied(first, counter):
            return "jumps"
        return "walks" if counter in first else None


def wrong_order(
    statements: Sequence[Statement], line: int, *, is_fortran: bool
) -> WrongOrder | None:
    """Returns a loop interchange that would make a strided array access sequential, or None.

    The loop that is examined is the innermost one that starts on `line`. `statements` are those of
    the enclosing function.
    """
    here = [statement for statement in statements if statement.first == line]
    loop = next((statement for statement in reversed(here) if statement.kind == "loop"), None)
    if loop:
        inner = counter_of(loop, is_fortran)
        body = body_of(loop, statements)
    elif here and is_fortran:
        loop, inner, body = here[0], _SECTION, here[:1]
    else:
        return None
    if not inner or any(statement.kind == "loop" for statement in body):
        return None
    accesses = list(_fortran_accesses(body) if is_fortran else _c_accesses(body))
    jumping = [access for access in accesses if access.step(inner) == "jumps"]
    if inner == _SECTION:  # `a(:, :)` is walked in order
        jumping = [access for access in jumping if inner not in access.subscripts[0]]
    choices = []
    for around in _loops_around(loop):
        outer = counter_of(around, is_fortran) or ""
        mended = [access.text for access in jumping if access.step(outer) == "walks"]
        upset = [access.text for access in accesses if access.step(outer) == "jumps"]
        if mended:
            is_perfect = set(body_of(around, statements)) <= {loop, *body, *_loops_around(loop)}
            order = WrongOrder(mended[0], outer, around.first, next(iter(upset), None), is_perfect)
            choices.append((len(upset), order))
    return min(choices, key=lambda choice: choice[0])[1] if choices else None


def is_scattered(loop: Statement, body: Sequence[Statement], is_fortran: bool) -> bool:
    """Returns whether a loop accesses an array with a stride, or indirectly as in `a[b[i]]`."""
    counter = counter_of(loop, is_fortran) or ""
    for access in _fortran_accesses(body) if is_fortran else _c_accesses(body):
        first = " ".join(access.subscripts[0])
        is_indirect = re.search(rf"\w [(\[] [^)\]]*\b{counter}\b", first)
        if is_indirect or access.step(counter) == "jumps":
            return True
    return False


def body_of(loop: Statement, statements: Sequence[Statement]) -> list[Statement]:
    """Returns the statements in a loop, at any depth."""
    return [statement for statement in statements if loop in _loops_around(statement)]


def _loops_around(statement: Statement) -> Iterator[Statement]:
    around = statement.parent
    while around:
        if around.kind == "loop":
            yield around
        around = around.parent


def counter_of(loop: Statement, is_fortran: bool) -> str | None:
    """Returns the name of a `for` or `do` loop's counter variable, or None if it has none."""
    match = (_FORTRAN_COUNTER if is_fortran else _C_COUNTER).match(" ".join(loop.words))
    return match[1] if match else None


def _group(words: list[str], opening: int) -> tuple[list[list[str]], int]:
    """Splits the contents of the bracket at `words[opening]` at the top-level commas.

    Returns the tokens of each part, and the index after the closing bracket.
    """
    parts: list[list[str]] = [[]]
    depth = 0
    for at in range(opening + 1, len(words)):
        depth += (words[at] in ("(", "[")) - (words[at] in (")", "]"))
        if depth < 0:
            return parts, at + 1
        if words[at] == "," and not depth:
            parts.append([])
        else:
            parts[-1].append(words[at])
    return parts, len(words)


def _is_multiplied(words: list[str], counter: str) -> bool:
    for at, word in enumerate(words):
        end = _group(words, at)[1] if word in ("(", "[") else at + 1
        if counter in words[at:end] and "*" in (*words[at - 1 : at], *words[end : end + 1]):
            return True
    return False


def _c_accesses(body: Sequence[Statement]) -> Iterator[_Access]:
    indexes: dict[str, list[str]] = {}  # such as `k` after `int k = i * n + j;`
    for words in (statement.words for statement in body):
        for at, name in enumerate(words):
            subscripts, end = [], at + 1
            while name.isidentifier() and words[end : end + 1] == ["["]:
                parts, end = _group(words, end)
                subscripts.append([w for word in parts[0] for w in indexes.get(word, [word])])
            if subscripts:
                yield _Access("".join(words[at:end]), subscripts[::-1])
        if "=" in words and "[" not in words:
            at = words.index("=")
            indexes[words[at - 1]] = ["(", *words[at + 1 : -1], ")"]


def _fortran_accesses(body: Sequence[Statement]) -> Iterator[_Access]:
    for words in (statement.words for statement in body):
        for at, name in enumerate(words):
            is_call = words[at - 1 : at] == ["call"] or _INTRINSIC.fullmatch(name)
            if name.isidentifier() and words[at + 1 : at + 2] == ["("] and not is_call:
                parts, end = _group(words, at + 1)
                yield _Access("".join(words[at:end]), parts)
