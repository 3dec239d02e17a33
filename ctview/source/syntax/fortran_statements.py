"""Finds the executable statements and loops of Fortran source."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ctview.source.syntax.fortran_procedures import fortran_definitions, statements
from ctview.source.syntax.statements import Body, Kind, Statement, loop_lines

# These match a statement's shape, in which each (...) is an @.
_NAME = re.compile(r"\w++\s*+:(?!:)\s*+")
_LOOP = re.compile(
    r"do(?:\s*+(?P<label>\d++)[\s,]*+|\s++|$)(?:$|while\s*+@|concurrent\b|\w++\s*+=[^,]*+,)"
)
_BRANCH = re.compile(
    r"(?:if\s*+@\s*+then|select\s*+(?:case|type|rank)\s*+@|(?:where|forall)\s*+@)$"
)
_NEVER = re.compile(r"\bif\s*+\(\s*+\.false\.\s*+\)")
_CLOSER = re.compile(r"end\s*+(?:do|if|select|where|forall)\b[\s\w]*+$")
_CONDITION = re.compile(r"(?:if|where|forall)\s*+@\s*+(?=\w)")
_ASSIGNMENT = re.compile(r"\w++[\s@]*+(?>%\s*+\w++[\s@]*+)*+=(?!>)")
_ACTION = re.compile(r"(?:call|print|write|read)\b")
_QUIET = re.compile(r"(?:return|exit|cycle|go\s*+to|stop|(?:de)?allocate|open|close|else\s*+if)\b")
_STATEMENT_FUNCTION = re.compile(r"\w++\s*+@\s*+=")
_LABEL = re.compile(r"\s*+(\d{1,5})\s")
_UNCLOSED = 2**31  # a construct whose end is not found must not look empty
_TOKEN = re.compile(r"\w+|\S")


def fortran_bodies(text: str, fixed_suffix: bool) -> Iterator[Body]:
    """Yields the executable statements of each Fortran program and procedure in `text`.

    `fixed_suffix` says whether the file's suffix suggests fixed-form source.
    """
    lines = text.lower().split("\n")
    all_statements = list(statements(lines, fixed_suffix))
    starts = sorted({number for number, _, _ in all_statements})
    ends = dict(zip(starts, [*(start - 1 for start in starts[1:]), len(lines)], strict=False))
    units = {unit.line: unit for unit in fortran_definitions(text, fixed_suffix) if unit.last_line}
    opened: list[tuple[_Reader, int]] = []
    for number, shape, written in all_statements:
        if unit := units.pop(number, None):
            opened.append((_Reader(unit.signature.name), unit.last_line or number))
        elif opened:
            reader, last_line = opened[-1]
            reader.body.inside.append(range(number, ends[number] + 1))
            reader.read(shape, written, number, ends[number], lines[number - 1])
            if number >= last_line:
                yield opened.pop()[0].body


def fortran_loops(text: str, fixed_suffix: bool) -> list[range]:
    """Returns the line range of each Fortran DO loop whose end was found, outer loops first.

    `fixed_suffix` says whether the file's suffix suggests fixed-form source.
    """
    lines, reader = text.lower().split("\n"), _Reader("")
    for number, shape, written in statements(lines, fixed_suffix):
        reader.read(shape, written, number, number, lines[number - 1])
    return [loop for loop in loop_lines(reader.body) if _UNCLOSED not in loop]


class _Reader:
    def __init__(self, name: str) -> None:
        self.body = Body(name, [])
        self._has_acted = False
        self._open: list[tuple[Statement, int | None]] = []  # with the label that ends a loop

    def read(self, shape: str, written: str, first: int, last: int, line: str) -> None:
        label = int(match[1]) if (match := _LABEL.match(line)) else None
        if name := _NAME.match(shape):
            shape = shape[name.end() :]
        loop = _LOOP.match(shape)
        if kind := "loop" if loop else self._kind(shape, written):
            parent = self._open[-1][0] if self._open else None
            statement = Statement(kind, _TOKEN.findall(written), first, last, last, parent)
            self.body.statements.append(statement)
            self._has_acted |= kind != "quiet"
            if kind not in ("plain", "quiet"):
                statement.end = _UNCLOSED
                ending = loop and loop["label"]
                self._open.append((statement, int(ending[:9]) if ending else None))
        if label and self._open and self._open[-1][1] == label:
            while self._open and self._open[-1][1] == label:
                self._open.pop()[0].end = last
        elif self._open and _CLOSER.match(shape):
            self._open.pop()[0].end = last

    def _kind(self, shape: str, written: str) -> Kind | None:
        if _BRANCH.match(shape):
            return "optional" if _NEVER.search(written) else "branch"
        if condition := _CONDITION.match(shape):
            shape = shape[condition.end() :]
        elif _STATEMENT_FUNCTION.match(shape) and not self._has_acted:
            # it may define a statement function, which generates no code on this line
            return "quiet"
        if _ASSIGNMENT.match(shape) or _ACTION.match(shape):
            return "plain"
        return "quiet" if condition or _QUIET.match(shape) else None
