"""Finds function definitions in C, C++ and C# by pattern matching, without preprocessing."""

from __future__ import annotations

import re
from bisect import bisect_left
from itertools import pairwise

from ctview.source.function_names import Signature
from ctview.source.syntax.definition import Definition
from ctview.source.syntax.heading_tokens import (
    CONVERSION,
    before,
    grouped_tokens,
    is_name,
    name_before,
    parameters,
)
from ctview.source.syntax.strip_comments import code_only

_MAX_HEADING = 4000
_C_MARKS = re.compile(r"[{}();]")
_CSHARP_MARKS = re.compile(r"[{}();]|=>")
_BRACES = re.compile(r"[{};]")
_BRACED_ARGUMENT = re.compile(r"[^{}]*+\}(?=\s*+[,)])")
_ACCESS = re.compile(r"\b(?:public|private|protected|signals|Q_SIGNALS)(?: \w+)? ?:(?!:)")
_OLD_STYLE = re.compile(r"\b(\w++)\s*+(\([\w\s,]++\))\s*+(?!__)[A-Za-z_][^(){}=]*+$")
_RETURNS_POINTER = re.compile(r"\(\s*+\*\s*+(\w++)\s*+(\([^()]*+\))\s*+\)\s*+[(\[]")
_C_LAMBDA = re.compile(r"(?:[=(,{]|\breturn)\s*+\[[^\[\]]{0,200}\](?=\s*+[({<])")
_CSHARP_LAMBDA = re.compile(r"=>|\bdelegate\b")
_SCOPES = {"namespace", "class", "struct", "union"}
_CSHARP_SCOPES = {"namespace", "class", "struct", "interface", "record"}
_POINTERS = {"*", "&"}
_ATTRIBUTES = {"alignas", "_Alignas", "__attribute__", "__attribute", "__declspec", "_Pragma"}
_NOT_FUNCTIONS = {
    *_ATTRIBUTES,
    *("decltype", "noexcept", "throw", "explicit", "requires", "typeof", "sizeof"),
    *("__acquires", "__releases", "__must_hold"),
    *("if", "for", "while", "switch", "catch", "void", "int", "template", "asm", "__asm__"),
}


def c_definitions(text: str, csharp: bool) -> list[Definition]:
    """Returns the functions that C, C++ or C# source defines, in order."""
    return _Scanner(code_only(text, csharp), csharp).definitions()


class _Scanner:
    """Finds function definitions by reading the text in front of each opening brace.

    The scanner enters namespaces and classes, and skips function bodies.
    """

    def __init__(self, code: str, csharp: bool) -> None:
        self._code, self._csharp = code, csharp
        self._newlines = [match.start() for match in re.finditer("\n", code)]
        self._separator = "." if csharp else "::"
        self._scopes: list[list[str]] = []

    def definitions(self) -> list[Definition]:
        code, functions = self._code, []
        marks = _CSHARP_MARKS if self._csharp else _C_MARKS
        start = position = parens = 0
        old_style = None  # the start of `int f(a) int a;`, whose body comes after semicolons
        initializers = None  # the start of a constructor whose initializers are being passed
        while match := marks.search(code, position):
            mark, position = match[0], match.end()
            if mark in "()":
                parens = max(0, parens + (1 if mark == "(" else -1))
                continue
            if parens and mark == "{" and (argument := _BRACED_ARGUMENT.match(code, position)):
                position = argument.end()  # a lambda's semicolons do not end the heading
            if parens and mark != ";":
                continue
            if mark == "{" and start == initializers and _ends_in_name(code, match.start()):
                position = self._end(match)
                continue
            start = max(start, match.start() - _MAX_HEADING)
            heading = code[start : match.start()]
            if mark == "}":
                del self._scopes[-1:]
            elif mark == ";":
                if self._csharp and "namespace" in heading:
                    self._scopes.append(self._scope(grouped_tokens(heading)) or [])
                elif "(" in heading:
                    old_style = _OLD_STYLE.search(code, start, match.start())
            elif old_style and not heading.strip():
                position = self._end(match)
                signature = self._signature([old_style[1]], parameters(old_style[2]), False)
                functions.append(self._define(signature, old_style.start(), match.end(), position))
            else:
                tokens = grouped_tokens(_ACCESS.sub(" ", heading))
                if (scope := self._scope(tokens)) is not None:
                    self._scopes.append(scope)
                else:
                    position = self._end(match)
                    if not self._csharp and _opens_member_initializer(tokens):
                        initializers = start
                        continue
                    if function := self._function(tokens):
                        named_at = start + _position_of(function.name, heading)
                        functions.append(self._define(function, named_at, match.end(), position))
            start, parens = position, 0
            old_style = old_style if mark == ";" else None
        return functions

    def _end(self, opening: re.Match[str]) -> int:
        """Returns the text position just after the body that starts at `opening`.

        The body is a block in braces, or a C# expression from `=>` to `;`.
        """
        depth, closer = (1, "}") if opening[0] == "{" else (0, ";")
        for match in _BRACES.finditer(self._code, opening.end()):
            depth += (match[0] == "{") - (match[0] == "}")
            if depth <= 0 and match[0] == closer:
                return match.end()
        return len(self._code) + 1

    def _line(self, position: int) -> int:
        return bisect_left(self._newlines, position) + 1

    def _define(self, signature: Signature, named_at: int, body: int, end: int) -> Definition:
        lambdas = (_CSHARP_LAMBDA if self._csharp else _C_LAMBDA).finditer(self._code, body, end)
        lines = tuple(dict.fromkeys(self._line(match.end()) for match in lambdas))
        last = self._line(end - 1) if end <= len(self._code) else None
        return Definition(signature, self._line(named_at), last, lines)

    def _scope(self, tokens: list[str]) -> list[str] | None:
        """Returns the namespace or class names that the tokens before a `{` declare.

        Returns None if the brace opens no namespace, class or `extern "C"` block.
        """
        words = _without_attributes(before(tokens, {":", "where"}))
        keywords = _CSHARP_SCOPES if self._csharp else _SCOPES
        opened = [at for at, word in enumerate(words) if word in keywords]
        if not opened or "=" in words or "enum" in words:
            is_linkage = "extern" in words and all(map(_is_macro, before(words[::-1], {"extern"})))
            return [] if is_linkage and not self._csharp else None
        keyword, *words = words[opened[-1] :]
        if self._csharp:
            words = [word for word in words if word[0] != "("]
        # A call straight after the keyword is a macro. A later one may be `struct point make()`.
        for at in reversed([at for at, word in enumerate(words) if at and word[0] == "("]):
            precedes_name = _is_macro(words[0]) and any(map(is_name, words[at + 1 :]))
            is_class = (keyword == "class" or precedes_name) and _POINTERS.isdisjoint(words)
            if at > 1 and keyword != "namespace" and not (is_class and _is_macro(words[at - 1])):
                return None
            del words[at - 1 : at + 1]
        ends = [at for at in range(len(words)) if self._separator not in words[at : at + 2]]
        names = [name for at in ends if (name := name_before(words, at + 1, self._separator))]
        # Macros mostly follow the name of a namespace, and precede that of a class.
        ordered = names if keyword == "namespace" else names[::-1]
        return min(ordered, key=lambda name: all(map(_is_macro, name)), default=[])

    def _function(self, tokens: list[str]) -> Signature | None:
        words = [word for word in before(tokens, {":", "->", "where"}) if word[:2] != "[["]
        for at in range(len(words) - 1, 0, -1):  # a constraint after the parameters may hold calls
            is_constraint = words[at] == "requires" and words[at - 1][0] != "<"
            if is_constraint and any(word[0] == "(" for word in words[:at]):
                del words[at:]
        if "=" in words:
            return None
        named = []
        for at, word in enumerate(words):
            if word[0] != "(":
                continue
            if inner := _RETURNS_POINTER.match("".join(words[at : at + 2])):
                named.append(([inner[1]], inner[2], False))
            elif parts := name_before(words, at, self._separator):
                const = words[at + 1 : at + 2] == ["const"]
                if self._csharp:
                    is_constructor = self._scopes[-1:] == [parts]
                    parts, const = parts[-1:], is_constructor and "static" in words
                if parts[-1] not in _NOT_FUNCTIONS:
                    named.append((parts, word, const))
        if self._csharp and words and (not named or is_name(words[-1]) or words[-1][0] == "["):
            name = "this" if words[-2:-1] == ["this"] else words[-1]  # an indexer or property
            return self._signature([name], None, False) if is_name(name) else None
        if not named:
            return None
        # Macros stand on both sides of the real name: `API(int) f(int x) LOCKS(mutex)`.
        parts, group, const = max(reversed(named), key=lambda call: not _is_macro(call[0][-1]))
        if parts[0] in ("TEST", "TEST_F", "TEST_P") and group.count(",") == 1:
            test_class = "_".join(re.findall(r"\w+", group)) + "_Test"
            return self._signature([test_class, "TestBody"], (), False)
        return self._signature(parts, parameters(group), const)

    def _signature(
        self, parts: list[str], arguments: tuple[frozenset[str], ...] | None, const: bool
    ) -> Signature:
        scope = (*(name for names in self._scopes[-50:] for name in names), *parts[:-1])
        return Signature("csharp" if self._csharp else "c", parts[-1], scope, arguments, const)


def _is_macro(name: str) -> bool:
    return name.isupper() and is_name(name)


def _without_attributes(tokens: list[str]) -> list[str]:
    """Returns the tokens without attributes such as `[[...]]`, and without `inline` and `final`."""
    return [
        token
        for previous, token in pairwise(["", *tokens])
        if _ATTRIBUTES.isdisjoint((previous, token))
        and token not in ("final", "inline")
        and not (token.startswith("[[") or token.endswith("FINAL"))
    ]


def _opens_member_initializer(tokens: list[str]) -> bool:
    """Returns whether the brace after the tokens opens a member initializer, not a function body.

    An example is the first brace of `Point() : x{1} {`.
    """
    initializes = any(b == ":" and (a[0] == "(" or a == "noexcept") for a, b in pairwise(tokens))
    return initializes and (is_name(tokens[-1]) or tokens[-1][0] == "<")


def _ends_in_name(code: str, end: int) -> bool:
    return re.match(r"[\w>]", code[max(0, end - 80) : end].rstrip()[-1:]) is not None


def _position_of(name: str, heading: str) -> int:
    word = "operator" if name == CONVERSION or re.match(r"operator\W", name) else name.lstrip("~")
    places = [match.span() for match in re.finditer(r"[\w$]+", heading) if match[0] == word]
    called = (start for start, end in places if heading[end:].lstrip().startswith("("))
    return next(called, places[-1][0] if places else len(heading.rstrip()))
