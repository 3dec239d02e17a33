"""Reads one of the user's files for the `#include` lines that may be edited."""

from __future__ import annotations

import re
from codecs import BOM_UTF8
from io import BytesIO

_COMMENT_OR_STRING = re.compile(
    rb"""//(?:\\\r?\n|[^\n])*|/\*.*?\*/|("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])')""", re.DOTALL
)
_DIRECTIVE = re.compile(rb"\s*#\s*(\w*)")
_GUARD = re.compile(rb"\s*#\s*if(?:ndef|\s*!\s*defined)[\s(]*(\w+)[\s)]*#\s*define\s+\1\b")
_CONDITION = re.compile(rb"^[ \t]*#[ \t]*(if|el|endif).*", re.MULTILINE)
_ONCE = re.compile(rb"^\s*#\s*pragma\s+once\b", re.MULTILINE)
_WHOLE_LINE = re.compile(
    rb'\s*#\s*include\s*(<[^>]+>|"[^"]+")\s*(?://.*[^\\\s]|//|/\*(?:(?!\*/).)*\*/)?\s*'
)
_IWYU = re.compile(rb"IWYU pragma:\s*(begin_|end_)?(?:keep|export|associated)")


class IncludeLines:
    """A file's lines, and what is known of them. Lines are numbered from 1."""

    def __init__(self, text: bytes) -> None:
        self.lines = BytesIO(text).readlines()
        self.removable: dict[int, bytes] = {}  # the header of each line, as it is spelt
        self.last_include = 0  # a line may be added after this one
        code = without_comments(text.removeprefix(BOM_UTF8))
        has_guard = has_include_guard(code)
        self.is_guarded = has_guard or bool(_ONCE.search(code))
        self.is_always_kept = b"IWYU pragma: always_keep" in text
        self.only_forwards = self._read_head(BytesIO(code).readlines(), has_guard)

    def _read_head(self, code: list[bytes], has_guard: bool) -> bool:
        """Reads up to the first code, as a later `#include` has its reasons. Says if none came."""
        depth = macros = -has_guard
        is_kept = is_continued = False
        for number, (line, bare) in enumerate(zip(self.lines, code, strict=False), 1):
            if (mark := _IWYU.search(line)) and mark[1]:
                is_kept = mark[1] == b"begin_"
            is_rest, is_continued = is_continued, bare.rstrip().endswith(b"\\")
            if is_rest or not bare.strip():
                continue
            if not (directive := _DIRECTIVE.match(bare)):
                return False
            depth += directive[1].startswith(b"if") - (directive[1] == b"endif")
            macros += directive[1] == b"define"
            if depth == 0 and (whole := _WHOLE_LINE.fullmatch(line)):
                self.last_include = number if line.endswith(b"\n") else self.last_include
                if not (mark or is_kept):
                    self.removable[number] = whole[1]
        return macros <= 0


def without_comments(text: bytes) -> bytes:
    """Returns the text with its strings and line numbers, but without its comments."""
    return _COMMENT_OR_STRING.sub(lambda found: found[1] or b"\n" * found[0].count(b"\n"), text)


def has_include_guard(code: bytes) -> bool:
    """Says whether one `#ifndef`, with its `#define` and no `#else`, holds all the code."""
    code, depth = _ONCE.sub(b"", code), 0
    for found in _CONDITION.finditer(code) if _GUARD.match(code) else ():
        depth += (found[1] == b"if") - (found[1] == b"endif")
        if depth == 0 or (depth == 1 and found[1] == b"el"):
            return depth == 0 and not code[found.end() :].strip()
    return False
