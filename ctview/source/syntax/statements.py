"""Defines the statements that the C and Fortran scanners return."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

# `quiet` often needs no instruction of its own: a declaration, a jump. `optional` heads code that
# the compiler may never have translated, such as a branch of `if constexpr`.
Kind: TypeAlias = Literal["plain", "quiet", "loop", "branch", "optional"]


@dataclass(eq=False)
class Statement:
    """One statement, or the head of a loop or branch, with its line numbers."""

    kind: Kind
    words: list[str]  # of a loop or branch, only its head
    first: int
    last: int  # of those words
    end: int  # with all that it governs
    parent: Statement | None


@dataclass(eq=False)
class Body:
    """The statements of one function or lambda."""

    name: str
    inside: list[range]  # lines whose code proves that the function was compiled in its own right
    statements: list[Statement] = field(default_factory=list)  # each before those that it governs
    head: range = range(1, 1)  # the lines up to its opening brace


def loop_lines(body: Body) -> list[range]:
    """Returns the lines of each loop in a body, outer loops first."""
    loops = (range(each.first, each.end + 1) for each in body.statements if each.kind == "loop")
    return sorted(loops, key=lambda lines: (lines.start, -lines.stop))
