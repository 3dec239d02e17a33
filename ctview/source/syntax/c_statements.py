"""Finds the statements and loops of C and C++ source."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ctview.source.syntax.c_functions import c_definitions
from ctview.source.syntax.statements import Body, Kind, Statement, loop_lines
from ctview.source.syntax.strip_comments import code_only

_TOKEN = re.compile(r"\w+|::|->|<<|\+\+|--|&&|[-+*/%&|^!=]=|\S")
_HEADS = {"for", "while", "if", "switch", "catch"}
_STARTERS = {*_HEADS, "do", "else", "try", "case"}
_QUIET = {
    *("return", "break", "continue", "goto", "co_return", "asm", "__asm", "__asm__"),
    *("typedef", "using", "namespace", "static_assert", "_Static_assert", "assert"),
    *("struct", "class", "union", "enum", "auto", "const", "static", "extern", "volatile"),
    *("void", "char", "short", "int", "long", "float", "double", "signed", "unsigned", "bool"),
    *("decltype", "typeof", "__typeof__", "alignas", "_Alignas", "_Atomic", "__attribute__"),
    *("_Pragma", "__builtin_unreachable", "__builtin_assume", "static_cast", "va_end"),
}
_DECLARATION = re.compile(
    r"(?::: )?\w++ (?>:: \w++ )*+(?:<(?!<) [^=]*> (?>:: \w++ )*+)?"
    r"(?:(?>[*&]++ )*+[^\W\d]|\( [*&] \w++ \) [(\[])"
)
_NEVER = (["(", "0", ")"], ["(", "false", ")"])
_HEAD_WORDS = 60  # enough tokens to recognize a declaration


def c_bodies(text: str) -> Iterator[Body]:
    """Yields the statements of each C or C++ function. A lambda gets its own `Body`."""
    tokens = _Tokens(code_only(text, csharp=False))
    closing_on: dict[int, list[int]] = {}
    for opening, closing in tokens.partner.items():
        if tokens.words[opening] == "{":
            closing_on.setdefault(tokens.lines[closing], []).append(opening)
    pending = []
    for definition in c_definitions(text, csharp=False):
        braces = closing_on.get(definition.last_line or 0, ())
        if openings := [at for at in braces if tokens.lines[at] >= definition.line]:
            pending.append((definition.signature.name, definition.line, min(openings)))
    while pending:
        name, start, opening = pending.pop()
        first, last = tokens.lines[opening], tokens.lines[tokens.partner[opening]]
        # The last line of a lambda also holds code of the function around it.
        inside = range(first + 1, last + 1 if name else last)
        reader = _Reader(tokens, Body(name, [inside], head=range(start, first + 1)))
        reader.read(opening)
        pending += [("", tokens.lines[at], at) for at in reader.lambdas]
        yield reader.body


def c_loops(text: str) -> list[range]:
    """Returns the line range of each loop in C or C++ source, outer loops first.

    Every `{}` block is read, so this also finds loops in local classes, and in functions that are
    declared by a macro.
    """
    tokens = _Tokens("{" + code_only(text, csharp=False) + "}", lenient=True)
    reader = _Reader(tokens, Body("", []))
    for opening in sorted(tokens.partner):
        if tokens.words[opening] == "{" and opening not in reader.blocks:
            reader.read(opening)
    return loop_lines(reader.body)


class _Tokens:
    def __init__(self, code: str, *, lenient: bool = False) -> None:
        """Splits the code into tokens, and finds the closing bracket of each opening one.

        With `lenient`, a `}` also closes any `(` or `[` that an `#if` branch left open.
        """
        self.words: list[str] = []
        self.lines: list[int] = []
        for number, line in enumerate(code.split("\n"), 1):
            words = _TOKEN.findall(line)
            self.words += words
            self.lines += [number] * len(words)
        self.partner: dict[int, int] = {}  # where each bracket closes
        opened: list[int] = []
        for at, word in enumerate(self.words):
            while lenient and word == "}" and opened and self.words[opened[-1]] != "{":
                opened.pop()
            if word in ("(", "[", "{"):
                opened.append(at)
            elif opened and self.words[opened[-1]] + word in ("()", "[]", "{}"):
                self.partner[opened.pop()] = at


class _Reader:
    def __init__(self, tokens: _Tokens, body: Body) -> None:
        self._words, self._lines, self._partner = tokens.words, tokens.lines, tokens.partner
        self.body = body
        self.lambdas: list[int] = []
        self.blocks: set[int] = set()  # the inner braces that were entered
        # The open constructs: the enclosing loop or branch, and whether the entry is a `{}` block.
        self._open: list[tuple[Statement | None, bool]] = []

    def read(self, opening: int) -> None:
        words, at, stop = self._words, opening + 1, self._partner[opening]
        self._open = [(None, True)]
        while at < stop and self._open:
            word = words[at]
            if word == "{":
                self._open.append((self._open[-1][0], True))
                self.blocks.add(at)
                at += 1
            elif word == "}":
                while not self._open.pop()[1]:
                    pass
                at = self._close(at)
            elif word == "[" and words[at + 1] == "[":
                at = self._past(at)
            elif word == "case" or words[at + 1] == ":":
                at = next((n for n in range(at, stop) if words[n] == ":"), stop) + 1
            elif word in _STARTERS:
                at = self._head(at)
            else:
                at = self._simple(at, stop)

    def _past(self, at: int) -> int:
        return self._partner.get(at, at) + 1

    def _add(self, kind: Kind, start: int, end: int) -> Statement:
        first, last = self._lines[start], self._lines[end]
        words = self._words[start : min(end + 1, start + 10 * _HEAD_WORDS)]
        statement = Statement(kind, words, first, last, last, self._open[-1][0])
        self.body.statements.append(statement)
        return statement

    def _head(self, start: int) -> int:
        words, word = self._words, self._words[start]
        kind: Kind = "loop" if word in ("for", "while", "do") else "branch"
        at = start + 1
        if word == "catch":  # where nothing can throw, even -O0 leaves it out
            kind = "optional"
        if word in _HEADS:
            if words[at] in ("constexpr", "consteval"):
                kind, at = "optional", at + 1
            if words[at] == "(":
                if words[at : at + 3] in _NEVER or "is_constant_evaluated" in words[at : at + 4]:
                    kind = "optional"
                at = self._past(at)
        self._open.append((self._add(kind, start, at - 1), False))
        return at

    def _simple(self, start: int, stop: int) -> int:
        words, at = self._words, start
        while at < stop and words[at] not in (";", "}") and words[at] not in _STARTERS:
            if words[at] == "{" and at == self._past(start + 1) and words[start + 1] == "(":
                self._open.append((self._add("optional", start, at - 1), False))  # a macro's block
                return at
            at = self._past(at)
        self._find_lambdas(start, at)
        end = at if words[min(at, stop)] == ";" else min(at, stop) - 1
        if at > start:
            head = words[start : min(at, start + _HEAD_WORDS)]
            self._add("quiet" if _is_quiet(head) else "plain", start, end)
        return self._close(end)

    def _find_lambdas(self, at: int, stop: int) -> None:
        words, after_captures = self._words, False
        while at < stop:
            if words[at] == "{" and after_captures and at in self._partner:
                self.lambdas.append(at)
                at, after_captures = self._partner[at], False
            elif words[at] == "[" and words[at - 1] in ("=", "(", ",", "return", ";", "{", "}"):
                after_captures = True
            at += 1

    def _close(self, end: int) -> int:
        """Records the last line of the loops and branches whose bodies end at token index `end`.

        Several can end at once, as in `for (...) if (...) x;`. Returns the index of the next token
        to read.
        """
        words = self._words
        while self._open and not self._open[-1][1] and (head := self._open.pop()[0]):
            if head.words == ["do"] and words[end + 1] == "while":
                if words[end + 2 : end + 5] in _NEVER:
                    head.kind = "quiet"
                end = min(self._past(end + 2), len(words) - 2)
            head.end = self._lines[end]
            if head.words[0] == "if" and words[end + 1] == "else":
                # The `if` is the parent of its `else` too. Of two optional branches, either may be
                # absent.
                self._open.append((head if head.kind == "branch" else self._open[-1][0], False))
                if head.kind == "optional":
                    self._open[-1] = (self._add("optional", end + 1, end + 1), False)
                return end + 2
        return end + 1


def _is_quiet(words: list[str]) -> bool:
    is_macro = words[0].isupper() and words[1:2] in ([], ["("])
    return (
        words[0] in _QUIET
        or is_macro
        or words[:3] == ["(", "void", ")"]
        or _DECLARATION.match(" ".join(words)) is not None
    )
