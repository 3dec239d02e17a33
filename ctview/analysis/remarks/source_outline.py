"""Parses a source file to find the function and the loops that contain each line."""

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


def may_be_same_file(first: str, second: str) -> bool:
    """Returns whether one path ends with the other, ignoring `..` and the kind of slash."""
    paths = (posixpath.normpath(path.replace("\\", "/")) for path in (first, second))
    ours, theirs = ([part for part in path.split("/") if part not in ("", "..")] for path in paths)
    return all(a == b for a, b in zip(reversed(ours), reversed(theirs), strict=False))


def _directives(text: str) -> set[int]:
    """Returns the numbers of the source lines that hold an OpenMP directive or its continuation."""
    numbers, goes_on = set(), False
    for number, line in enumerate(text.split("\n"), 1):
        if goes_on or _OPENMP.match(line):
            numbers.add(number)
            goes_on = line.rstrip().endswith("\\")
    return numbers


class Outline:
    """The functions and loops of one source file, by line. Empty if the file is unreadable."""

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
        for function in sorted(definitions, key=lambda definition: definition.line):
            for line in range(function.line, (function.last_line or function.line) + 1):
                held = self._functions.get(line, [])
                self._functions[line] = [*(d for d in held if d.line == function.line), function]
        self._loops: dict[int, list[range]] = {}
        self._directives = _directives(text)
        for loop in loops:
            first = loop.start
            while first - 1 in self._directives:  # Clang puts an OpenMP loop at its directive
                first -= 1
            for line in range(first, loop.stop):
                self._loops.setdefault(line, []).append(loop)

    def functions_at(self, line: int | None) -> list[Definition]:
        """Returns the innermost function definition around a line, or [] if there is none.

        A function with several names has one item for each. A Fortran main program, for example,
        has both its declared name and the one that profilers use.
        """
        return self._functions.get(line or 0, [])

    def function_names(self) -> set[str]:
        """Returns the names of the functions that the file defines."""
        return {function.name for function in self._bodies}

    def loops_at(self, line: int | None) -> list[range]:
        """Returns the line range of each loop that contains a line, the outermost first."""
        return self._loops.get(line or 0, [])

    def wrong_order(self, line: int) -> WrongOrder | None:
        """Checks whether the loops at a line are nested in the wrong order for an array's layout.

        Returns the array access that jumps through memory as a result, or None if there is none.
        """
        if line in self._directives and (loops := self.loops_at(line)):
            line = loops[-1].start
        bodies = (body.statements for body in self._bodies)
        around = (body for body in bodies if body and body[0].first <= line <= body[-1].end)
        found = (wrong_order(body, line, is_fortran=self.is_fortran) for body in around)
        return next(filter(None, found), None)

    def innermost_loop(self, line: int) -> tuple[Statement, list[Statement]] | None:
        """Returns the header and body of the innermost loop around a line.

        Returns None if the line is in no loop, or only in loops that contain other loops.
        """
        for function in self._bodies if self.loops_at(line) else ():
            for head in function.statements:
                if head.kind == "loop" and head.first <= line <= head.end:
                    body = body_of(head, function.statements)
                    if not any(statement.kind == "loop" for statement in body):
                        return head, body
        return None

    def is_innermost(self, line: int) -> bool:
        """Returns whether a line is in a loop that contains no other loop.

        Returns False if the loop and its enclosing statement both start on this line, as in `for
        (...) for (...)`. Such a line number could refer to either statement.
        """
        loop = self.innermost_loop(line)
        return loop is not None and not (loop[0].parent and loop[0].parent.first == line)

    def can_take_directive(self, loop: Statement) -> bool:
        """Returns whether an OpenMP pragma can be inserted on the line above a loop.

        The pragma must apply to that loop, and the code must still compile.
        """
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
        """Returns whether a line only introduces the code after it, and so has no loop of its own.

        Two kinds of line qualify: an OpenMP directive, and a function's first line if no loop
        starts there. GCC sometimes wrongly reports a loop at such a line.
        """
        is_heading = any(f.line == line != f.last_line for f in self.functions_at(line))
        return line in self._directives or (is_heading and not self.loops_at(line))

    def calls_of(self, name: str) -> list[int]:
        """Returns the numbers of the lines that seem to call the function `name`.

        Recursive calls, made from inside that function, are left out.
        """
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
    """Locates the source files that optimization remarks name, and parses each of them once.

    The result for a file is an `Outline`: which function and loops contain each line.
    """

    def __init__(self, finder: SourceFinder) -> None:
        self._finder = finder
        self._of_path = cache(Outline)
        self.path = cache(self._path)

    def of(self, file: str | None) -> Outline:
        return self._of_path(self.path(file))

    def identity(self, file: str | None) -> str:
        """Returns a string that is equal for all spellings of a source file's path.

        It is the file's path on disk or, if the file cannot be found, `file` itself.
        """
        return str(self.path(file) or file or "")

    def among(self, file: str, others: Iterable[str]) -> str | None:
        """Finds the path in `others` that names the same source file as `file`.

        Returns that path as normalized by `identity`. Returns None if no path matches, or if
        several different files do.
        """
        ours = self.path(file)
        fitting = set()
        for other in others:
            theirs = ours and self.path(other)
            if (ours == theirs) if theirs else may_be_same_file(file, other):
                fitting.add(self.identity(other))
        return fitting.pop() if len(fitting) == 1 else None

    def _path(self, file: str | None) -> Path | None:
        found = self._finder.file(file) if file else None
        return found.path if isinstance(found, Found) and not found.is_one_of_several else None
