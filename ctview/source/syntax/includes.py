"""Finds the `#include` lines of a source file."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

_INCLUDE = re.compile(r'\s*+#\s*+(?:include_next|include|import)\s*+[<"]([^>"]++)')
_DIRECTIVE_OR_NOISE = re.compile(
    r"""\n[ \t]*+\#[ \t]*+(\w++)[ \t]*+(<[^>\n]*+>|"[^"\n]*+"|0\b(?=[ \t]*+[\n/]))?
    |//.*+ | /\*(?s:.*?)(?:\*/|\Z) | '\\?"'
    |"(?:(?<=R")([^\s()\\]{0,16})\((?s:.*?)(?:\)\3"|\Z)|(?>[^"\\\n]|\\.)*+"?)""",
    re.VERBOSE,
)
_GUARD = re.compile(
    r"\s*+#\s*+(?:ifndef\s++|if\s*+!\s*+defined[\s(]++)(\w++)[ \t)]*+(?://.*+|/\*.*+)?\n"
    r"\s*+#\s*+define\s++\1\b"
)


class IncludeLine(NamedTuple):
    """An `#include` line that spells out its header."""

    line: int
    spelling: str  # with its quotes or angle brackets
    is_next: bool  # it is an `#include_next`


Scans: TypeAlias = dict[bytes, tuple[tuple[int, ...], list[IncludeLine]]]  # by path: stamp, lines


def include_lines(text: str, *, only_certain: bool = False) -> Iterator[IncludeLine]:
    """Yields the lines that are not in a comment, a string or `#if 0`. Any other `#if` is true.

    With `only_certain`, it leaves out all branches of every `#if` but the include guard.
    """
    may_be_guard = True
    text, line, at, dead = "\n" + text, 0, 0, 0  # `dead` is the depth inside an `#if 0`
    for match in _DIRECTIVE_OR_NOISE.finditer(text):
        if not (word := match[1]):
            continue
        if word.startswith("if"):
            is_doubtful = only_certain and not (may_be_guard and _GUARD.match(text, match.start()))
            dead += bool(dead or match[2] == "0" or is_doubtful)
        elif only_certain and word.startswith("el"):
            dead = dead or 1  # the guard's other branch
        elif dead:
            dead -= word == "endif" or (dead == 1 and word.startswith("el"))
        elif word in ("include", "include_next", "import") and match[2] not in (None, "0"):
            line, at = line + text.count("\n", at, match.end()), match.end()
            yield IncludeLine(line, match[2], word == "include_next")
        may_be_guard &= word == "pragma"


def include_line(lines: Sequence[str], header: str) -> int | None:
    """Returns the first `#include` line that spells out the most of a header's path, if any."""
    wanted = "/" + header.replace("\\", "/")
    best, longest = None, 0
    for number, line in enumerate(lines, 1):
        if match := _INCLUDE.match(line):
            spelled = posixpath.normpath("/" + match[1].replace("\\", "/").lstrip("/"))
            if wanted.endswith(spelled) and len(spelled) > longest:
                best, longest = number, len(spelled)
    return best
