"""Finds the `#include` lines of a C or C++ file that tune may safely propose to remove."""

from __future__ import annotations

import os
import re
from codecs import BOM_UTF8
from io import BytesIO

from ctview.source.syntax.c_lexer import directive_pattern, without_comments

CONDITION = directive_pattern("if|ifn?def|elif|elifn?def|else|endif")
_DIRECTIVE = re.compile(r"\s*#\s*(\w*)", re.ASCII)
_GUARD = re.compile(r"\s*#\s*if(?:ndef|\s*!\s*defined)[\s(]*(\w+)[\s)]*#\s*define\s+\1\b", re.ASCII)
_ONCE = re.compile(r"^\s*#\s*pragma\s+once\b", re.MULTILINE | re.ASCII)
_WHOLE_LINE = re.compile(
    rb'\s*#\s*include\s*(<[^>]+>|"[^"]+")\s*(?://.*[^\\\s]|//|/\*(?:(?!\*/).)*\*/)?\s*'
)
_IWYU = re.compile(rb"IWYU pragma:\s*(begin_|end_)?(?:keep|export|associated)")


class IncludeLines:
    """The lines of a source file or header, and which of them are removable `#include` lines.

    Lines are numbered from 1.
    """

    def __init__(self, text: bytes) -> None:
        self.lines = BytesIO(text).readlines()
        # by line number: the header, as the line spells it
        self.removable: dict[int, bytes] = {}
        self.last_include = 0  # a line may be added after this one
        code = without_comments(os.fsdecode(text.removeprefix(BOM_UTF8)))
        has_guard = has_include_guard(code)
        self.is_guarded = has_guard or bool(_ONCE.search(code))
        self.is_always_kept = b"IWYU pragma: always_keep" in text
        self.only_forwards = self._read_head(code.split("\n"), has_guard)

    def _read_head(self, code: list[str], has_guard: bool) -> bool:
        """Records the removable `#include` lines that come before the file's first line of code.

        An `#include` after code is assumed to be placed there on purpose. Returns True if the file
        has no code or macro of its own, and only includes other files.
        """
        depth = macros = -1 if has_guard else 0  # the guard's `#ifndef` and `#define` do not count
        is_kept = is_continued = False
        for number, (line, bare) in enumerate(zip(self.lines, code, strict=False), 1):
            if (mark := _IWYU.search(line)) and mark[1]:
                is_kept = mark[1] == b"begin_"
            is_rest, is_continued = is_continued, bare.rstrip().endswith("\\")
            if is_rest or not bare.strip():
                continue
            if not (directive := _DIRECTIVE.match(bare)):
                return False
            depth += directive[1].startswith("if") - (directive[1] == "endif")
            macros += directive[1] == "define"
            if depth == 0 and (whole := _WHOLE_LINE.fullmatch(line)):
                self.last_include = number if line.endswith(b"\n") else self.last_include
                if not (mark or is_kept):
                    self.removable[number] = whole[1]
        return macros <= 0


def has_include_guard(code: str) -> bool:
    """Returns whether an `#ifndef`/`#define` guard with no `#else` encloses all of a file's code.

    `code` must have no comments.
    """
    code, depth = _ONCE.sub("", code), 0
    if not _GUARD.match(code):
        return False
    for condition in CONDITION.finditer(code):
        depth += condition[1].startswith("if") - (condition[1] == "endif")
        if depth == 0 or (depth == 1 and condition[1].startswith("el")):
            return depth == 0 and not code[condition.end() :].strip()
    return False
