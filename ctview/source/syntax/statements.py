"""Defines the statements that the C and Fortran scanners return."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

# `quiet` often needs no instruction of its own: a declaration, a jump. `optional` heads code that
# the compiler may never have translated, such as a branch of `if constexpr`.
Kind: TypeAlias = Literal["plain", "quiet", "loop", "branch", "optional"]


@dataclass(eq=False)
class Statement:
    """A source statement, or the header of a loop or branch, with its line numbers."""

    kind: Kind
    words: list[str]  # the tokens; for a loop or branch, only those of its header
    first: int
    last: int  # the last line of `words`
    end: int  # the last line, including the body of a loop or branch
    parent: Statement | None


@dataclass(eq=False)
class Body:
    """The statements of one function or lambda."""

    name: str
    # machine code on these lines proves that the function was not only inlined
    inside: list[range]
    statements: list[Statement] = field(default_factory=list)  # in source order
    head: range = range(1, 1)  # the lines up to its opening brace


def loop_lines(body: Body) -> list[range]:
    """Returns the line range of each loop in a function body, outer loops first."""
    loops = (range(loop.first, loop.end + 1) for loop in body.statements if loop.kind == "loop")
    return sorted(loops, key=lambda lines: (lines.start, -lines.stop))
