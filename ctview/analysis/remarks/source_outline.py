"""Tells which function and which loops a line of source is in."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path

from ctview.model.errors import CtviewError
from ctview.source.lookup.finder import Found, SourceFinder
from ctview.source.syntax.c_functions import c_definitions
from ctview.source.syntax.c_statements import c_bodies, c_loops
from ctview.source.syntax.definition import Definition
from ctview.source.syntax.fortran_procedures import fortran_definitions
from ctview.source.syntax.fortran_statements import fortran_bodies, fortran_loops
from ctview.source.syntax.statements import Body, Statement
from ctview.source.syntax.strides import WrongOrder, body_of, wrong_order
from ctview.source.syntax.strip_comments import code_only
from ctview.source.text import read_text
from ctview.toolchain.languages import is_fixed_form, is_fortran

_CALL = re.compile(r"\b(\w++)\s*+(?:<[\w\s,:*]{0,80}+>)?\(")
_OPENMP = re.compile(r"\s*+(?:#\s*+pragma\s++|[!c*]\$)omp\b(?!\s*+end)", re.IGNORECASE)
_ANY_DIRECTIVE = re.compile(r"\s*+(?:#\s*+pragma|_Pragma|[!c*]\w*\$)", re.IGNORECASE)
_AT_COMPILE_TIME = re.compile(r"\bconst(?:expr|eval)\b[^;{}]*\(")


def base_name(file: str) -> str:
    """Returns the last part of a Unix or Windows path."""
    return file.replace("\\", "/").rpartition("/")[2]


def may_be_same_file(one: str, other: str) -> bool:
    """Says whether one path is the end of the other."""
    ours, theirs = (
        [p for p in posixpath.normpath(each.replace("\\", "/")).split("/") if p not in ("", "..")]
        for each in (one, other)
    )
    return all(a == b for a, b in zip(reversed(ours), reversed(theirs), strict=False))


def _directives(text: str) -> set[int]:
    """Returns the lines of OpenMP directives, with those that continue them."""
    found, goes_on = set(), False
    for number, line in enumerate(text.split("\n"), 1):
        if goes_on or _OPENMP.match(line):
            found.add(number)
            goes_on = line.rstrip().endswith("\\")
    return found


class Outline:
    """The functions and loops of one file, by line. It is empty where there is no source."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        try:
            text = read_text(path) if path else ""
        except CtviewError:
            self.path, text = None, ""
        self._text = text
        self.is_fortran = bool(path and is_fortran(path.name))
        if path and self.is_fortran:
            is_fixed = is_fixed_form(path.name)
            definitions, loops = fortran_definitions(text, is_fixed), fortran_loops(text, is_fixed)
        else:
            definitions, loops = c_definitions(text, False), c_loops(text)
        self._functions: dict[int, list[Definition]] = {}
        for each in sorted(definitions, key=lambda each: each.line):
            for line in range(each.line, (each.last_line or each.line) + 1):
                held = self._functions.get(line, [])
                self._functions[line] = [*(d for d in held if d.line == each.line), each]
        self._loops: dict[int, list[range]] = {}
        self._directives = _directives(text)
        for loop in loops:
            first = loop.start
            while first - 1 in self._directives:  # Clang puts an OpenMP loop at its directive
                first -= 1
            for line in range(first, loop.stop):
                self._loops.setdefault(line, []).append(loop)

    def functions_at(self, line: int | None) -> list[Definition]:
        """Returns the innermost definition around a line, once for each of its names."""
        return self._functions.get(line or 0, [])

    def function_names(self) -> set[str]:
        """Returns the names of the functions that the file defines."""
        return {function.name for function in self._bodies}

    def loops_at(self, line: int | None) -> list[range]:
        """Returns the lines of each loop around a line, the outermost first."""
        return self._loops.get(line or 0, [])

    def wrong_order(self, line: int) -> WrongOrder | None:
        """Returns the access that makes the loop on a line jump through memory, if one does."""
        if line in self._directives and (loops := self.loops_at(line)):
            line = loops[-1].start
        bodies = (each.statements for each in self._bodies)
        around = (each for each in bodies if each and each[0].first <= line <= each[-1].end)
        found = (wrong_order(each, line, is_fortran=self.is_fortran) for each in around)
        return next(filter(None, found), None)

    def innermost_loop(self, line: int) -> tuple[Statement, list[Statement]] | None:
        """Returns the head and body of the loop around a line, if it holds no other loop."""
        for function in self._bodies if self.loops_at(line) else ():
            for head in function.statements:
                if head.kind == "loop" and head.first <= line <= head.end:
                    body = body_of(head, function.statements)
                    if not any(statement.kind == "loop" for statement in body):
                        return head, body
        return None

    def is_innermost(self, line: int) -> bool:
        """Says whether a line is in a loop that holds no other, and starts no loop around it."""
        loop = self.innermost_loop(line)
        return loop is not None and not (loop[0].parent and loop[0].parent.first == line)

    def can_take_directive(self, loop: Statement) -> bool:
        """Says whether an OpenMP directive on the line above a loop would apply and compile."""
        statements = (other for function in self._bodies for other in function.statements)
        on_line = (other for other in statements if other.first <= loop.first <= other.last)
        if next(on_line, None) is not loop or loop.first - 1 in self._directives:
            return False
        lines = self._text.split("\n")
        above = next((line for line in reversed(lines[: loop.first - 1]) if line.strip()), "")
        # A function's specifiers may stand on the lines before its name.
        starts = [function.line for function in self.functions_at(loop.first)]
        heading = "\n".join(lines[max(0, starts[0] - 3) : starts[0]]) if starts else ""
        return not (_ANY_DIRECTIVE.match(above) or _AT_COMPILE_TIME.search(heading))

    def is_preamble(self, line: int) -> bool:
        """Says whether a line is an OpenMP directive or a function's heading, with no loop."""
        heads = (each for each in self.functions_at(line) if each.line == line != each.last_line)
        return line in self._directives or (any(heads) and not self.loops_at(line))

    def calls_of(self, name: str) -> list[int]:
        """Returns the lines that seem to call a function, outside functions of that name."""
        return [
            line
            for line in self._calls.get(name, ())
            if (around := self.functions_at(line)) and around[-1].signature.name != name
        ]

    @cached_property
    def _bodies(self) -> list[Body]:
        if self.path and self.is_fortran:
            return list(fortran_bodies(self._text, is_fixed_form(self.path.name)))
        return list(c_bodies(self._text))

    @cached_property
    def _calls(self) -> dict[str, list[int]]:
        if self.is_fortran:
            lines = [line.partition("!")[0] for line in self._text.lower().split("\n")]
        else:
            lines = code_only(self._text, False).split("\n")
        calls: dict[str, list[int]] = {}
        for number, line in enumerate(lines, 1):
            for name in _CALL.findall(line):
                calls.setdefault(name, []).append(number)
        return calls


class Outlines:
    """Finds the source files that remarks name, and outlines each once."""

    def __init__(self, finder: SourceFinder) -> None:
        self._finder = finder
        self._of_path = cache(Outline)
        self.path = cache(self._path)

    def of(self, file: str | None) -> Outline:
        return self._of_path(self.path(file))

    def identity(self, file: str | None) -> str:
        """Returns one name for all spellings of a file that can be found."""
        return str(self.path(file) or file or "")

    def among(self, file: str, others: Iterable[str]) -> str | None:
        """Returns the identity of the only one of `others` that `file` can mean."""
        ours = self.path(file)
        fitting = set()
        for each in others:
            if ours == path if ours and (path := self.path(each)) else may_be_same_file(file, each):
                fitting.add(self.identity(each))
        return fitting.pop() if len(fitting) == 1 else None

    def _path(self, file: str | None) -> Path | None:
        found = self._finder.file(file) if file else None
        return found.path if isinstance(found, Found) and not found.is_one_of_several else None
