"""Finds the `#include` lines of a source file."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from ctview.source.syntax.c_lexer import COMMENT_OR_LITERAL, DIRECTIVE_START

# A directive's name and its operand, if that is a header or 0. Comments and literals match too, so
# that a single pass skips the directives inside them.
_DIRECTIVE_OR_NOISE = re.compile(
    rf'\n{DIRECTIVE_START}(\w++)[ \t]*+(<[^>\n]*+>|"[^"\n]*+"|0\b(?=[ \t]*+[\n/]))?'
    f"|{COMMENT_OR_LITERAL.pattern}"
)
_GUARD = re.compile(
    r"\s*+#\s*+(?:ifndef\s++|if\s*+!\s*+defined[\s(]++)(\w++)[ \t)]*+(?://.*+|/\*.*+)?\n"
    r"\s*+#\s*+define\s++\1\b"
)


class IncludeLine(NamedTuple):
    """An `#include` line that names its header directly, not through a macro."""

    line: int
    spelling: str  # with its quotes or angle brackets
    is_next: bool  # it is an `#include_next`


Scans: TypeAlias = dict[bytes, tuple[tuple[int, ...], list[IncludeLine]]]  # by path: stamp, lines


def include_lines(text: str, *, only_certain: bool = False) -> Iterator[IncludeLine]:
    """Yields the `#include` lines that are not in a comment, a string or an `#if 0` block.

    All conditions but `#if 0` are assumed to be true. With `only_certain`, lines inside any
    conditional block are skipped too. The include guard does not count as a conditional block.
    """
    may_be_guard = True
    text, line, at, dead = "\n" + text, 0, 0, 0  # `dead` is the depth inside an `#if 0`
    for match in _DIRECTIVE_OR_NOISE.finditer(text):
        if not (word := match[1]):
            continue
        if word.startswith("if"):
            is_doubtful = only_certain and not (may_be_guard and _GUARD.match(text, match.start()))
            if dead or match[2] == "0" or is_doubtful:
                dead += 1
        elif only_certain and word.startswith("el"):
            dead = dead or 1  # the guard's other branch
        elif dead:
            if word == "endif" or (dead == 1 and word.startswith("el")):
                dead -= 1
        elif word in ("include", "include_next", "import") and match[2] not in (None, "0"):
            line, at = line + text.count("\n", at, match.end()), match.end()
            yield IncludeLine(line, match[2], word == "include_next")
        may_be_guard &= word == "pragma"


def include_line(lines: Sequence[str], header: str) -> int | None:
    """Returns the number of the line that includes a header, or None if no line does.

    `header` is a path, and an `#include` matches if it names the end of that path. For example,
    `#include "b/c.h"` matches `/a/b/c.h`. The longest match wins, and the first line wins a tie.
    """
    wanted = "/" + header.replace("\\", "/")
    best, longest = None, 0
    for include in include_lines("\n".join(lines)):
        spelled = posixpath.normpath("/" + include.spelling[1:-1].replace("\\", "/").lstrip("/"))
        if wanted.endswith(spelled) and len(spelled) > longest:
            best, longest = include.line, len(spelled)
    return best
