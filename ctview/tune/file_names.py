"""Lists the names that a C or C++ file defines, tests and includes, in every `#if` branch."""

from __future__ import annotations

import os
import re
from codecs import BOM_UTF8
from functools import cached_property
from pathlib import Path

from ctview.tune.include_lines import has_include_guard, without_comments

_CONTINUATION = re.compile(rb"\\\r?\n")
_WORD = re.compile(rb"\b[A-Za-z_]\w*|##")
_STRING = re.compile(rb'"(?:\\.|[^"\\\n])*"')
_INCLUDE = re.compile(rb"^[ \t]*#[ \t]*(?:include(?:_next)?|import)\b[ \t]*(.*)", re.MULTILINE)
_SPELLING = re.compile(rb'<[^>]+>|"[^"]+"')
_DEFINE = re.compile(rb"^[ \t]*#[ \t]*(?:define|undef)[ \t]+(\w+)(\(.*?\))?(.*)", re.MULTILINE)
_CONDITION = re.compile(
    rb"^[ \t]*#[ \t]*(if|ifn?def|elif|elifn?def|else|endif)\b(.*)", re.MULTILINE
)
_NOT_CODE = re.compile(rb"^[ \t]*#[ \t]*(?:include|import|error|warning).*", re.MULTILINE)
_NOT_NAMES = frozenset(
    _WORD.findall(
        b"""alignas alignof auto bool break case catch char class const const_cast constexpr
        continue decltype default define defined delete do double dynamic_cast elif else endif enum
        explicit extern false float for friend goto if ifdef ifndef inline int long mutable
        namespace new noexcept nullptr once operator pragma private protected public
        reinterpret_cast return short signed sizeof static static_cast std struct switch template
        this throw true try typedef typename undef union unsigned using virtual void volatile
        while"""
    )
)
PASTE = b"##"


class FileNames:
    """The names in one file. Keywords, comments and strings do not count."""

    def __init__(self, path: str) -> None:
        try:
            text = Path(path).read_bytes()
        except OSError:
            text = b""
        self._code = without_comments(_CONTINUATION.sub(b"", text.removeprefix(BOM_UTF8)))

    @cached_property
    def includes(self) -> list[str]:
        """The operand of each `#include`: a name with its quotes or brackets, or a macro."""
        operands = []
        for operand in _INCLUDE.findall(self._code):
            spelling = _SPELLING.match(operand)
            operands.append(os.fsdecode(spelling[0] if spelling else operand.strip()))
        return operands

    @cached_property
    def macros(self) -> dict[bytes, set[bytes]]:
        """The macros that it defines or undefines, each with the names in its bodies."""
        macros: dict[bytes, set[bytes]] = {}
        for name, parameters, body in _DEFINE.findall(self._code):
            macros.setdefault(name, set()).update(_names(body) - _names(parameters))
        return macros

    @cached_property
    def tested(self) -> set[bytes]:
        """The names in its conditions, apart from its own include guard."""
        conditions = [condition for _, condition in _CONDITION.findall(self._code)]
        if has_include_guard(self._code):
            del conditions[0]
        return _names(b"\n".join(conditions))

    @cached_property
    def names(self) -> set[bytes]:
        """All the names in its code and macros."""
        return _names(_NOT_CODE.sub(b"", self._code))

    @cached_property
    def conditional_names(self) -> set[bytes]:
        """The names in code that depends on a condition other than `NDEBUG` and the guard."""
        pieces = _CONDITION.split(self._code)
        branches = list(zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True))
        if has_include_guard(self._code):
            branches = branches[1:-1]
        open_conditions: list[set[bytes]] = []
        names: set[bytes] = set()
        for keyword, condition, code in branches:
            if keyword.startswith(b"if"):
                open_conditions.append(set())
            if not open_conditions:
                continue
            if keyword == b"endif":
                open_conditions.pop()
            else:
                open_conditions[-1] |= _names(condition)
            if any(tested != {b"NDEBUG"} for tested in open_conditions):
                names |= _names(_NOT_CODE.sub(b"", code))
        return names


def _names(code: bytes) -> set[bytes]:
    return set(_WORD.findall(_STRING.sub(b" ", code))) - _NOT_NAMES
