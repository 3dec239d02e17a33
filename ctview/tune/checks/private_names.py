"""Finds names and settings that are private to a source, and that a unity file would share.

These compile without a word: two `static int count;` in C become one, and a later file's call may
find an earlier file's static function to be the better overload.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple

from ctview.tune.checks.unit_text import UnitText, packing_after

_TOKEN = re.compile(
    r"""R"(\w*)\((?s:.*?)\)\1"|"(?>[^"\\\n]|\\.)*+"|\d[\w.']*+|'(?>[^'\\\n]|\\.)++'"""
    r"|^#.*|\w++|::|->|\S",
    re.MULTILINE,
)
_ATTRIBUTE = re.compile(
    r"(?:__attribute__|alignas|_Alignas|decltype|__typeof__)"
    r" \((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
    r'|\[ \[.*?\] \]|__extension__|(?<=extern )"C(?:\+\+)?"'
)
_ANGLES = re.compile(r"< [^<>]*>")
_NAMED = re.compile(r"(:: |~ )?(?:\( \* (?:const )?)?(\w+) (\((?! [\d\"*])|[(=\[),;]|\{\}|: )")
_STICKY_PRAGMA = re.compile(
    r"#\s*pragma\s+(GCC (?:optimize|target|visibility)|STDC|float_control"
    r"|scalar_storage_order|clang (?:optimize|attribute|fp|section))\b"
)
_CALL = re.compile(r"(?<![\w.>:])(?<!\. )(\w+)\s*\(")
_OPERATOR = re.compile(r"(?<!:: )\boperator ((?:[^\w\s(] )+)\(")
_PARAMETER_NAME = re.compile(
    r"(?<=[\w*&>] )(?<!const )(?!(?:int|long|short|char|double)\b)\w+ (?=[,)=])|= [^,)]*"
)


class Declaration(NamedTuple):
    """Something declared outside any class or function."""

    scope: tuple[str, ...]  # its namespaces that have names
    name: str
    is_private: bool  # static, in a namespace without a name, or brought in by `using`
    is_definition: bool
    has_state: bool  # a variable that can change, or a function with one that is static
    using: str = ""  # the whole statement, if it is a `using`
    parameters: str = ""  # their types in parentheses, if it is a function
    is_pointer: bool = False  # which can change, although what it points to is constant


class Names:
    """The declarations in the user's own part of one unit."""

    def __init__(self, unit: UnitText) -> None:
        self._own_text = b"\n".join(unit.readings.get(unit.source, ()))
        self._texts = [text for _, text in unit.own_texts()]
        self.is_c = unit.source.endswith(".c")
        self.in_source = _declarations(self._own_text)
        self.everywhere = [each for text in self._texts for each in _declarations(text)]
        self.by_name: dict[str, list[Declaration]] = {}
        for each in self.everywhere:
            self.by_name.setdefault(each.name, []).append(each)
        self.usings = {(each.scope, each.using) for each in self.everywhere if each.using}

    @cached_property
    def called(self) -> set[str]:
        return set(_CALL.findall(self._own_text.decode("latin-1")))

    def mentions(self, pattern: str) -> bool:
        """Says whether the source's own text holds the regular expression."""
        return bool(re.search(pattern.encode("latin-1"), self._own_text))

    def assigns(self, name: str) -> bool:
        """Says whether a statement of the unit changes the variable."""
        change = rf"[;{{}})]\s*{name}\s*(?:\[[^]]*\]\s*)?(?:\+\+|--|[-+]?=(?!=))".encode("latin-1")
        return any(
            name.encode("latin-1") in text and re.search(change, text) for text in self._texts
        )

    def is_announced(self, function: Declaration) -> bool:
        """Says whether a header declares the function, as far as counting its overloads tells."""
        alike = [each for each in self.by_name[function.name] if each.scope == function.scope]
        defined = sum(each.is_definition and each in self.in_source for each in alike)
        declared = sum(not each.is_definition and each not in self.in_source for each in alike)
        friend = rf"friend\b[^;{{]*\b{function.name}\s*\(".encode("latin-1")
        return declared >= defined or any(re.search(friend, text) for text in self._texts)

    def uses_scope(self, scope: tuple[str, ...]) -> bool:
        """Says whether the source has code that looks names up in the namespace."""
        return any(each.scope[: len(scope)] == scope for each in self.in_source)

    def obstacle(self) -> str | None:
        """Says why the source can share a compile with no other."""
        if any(
            each.name == "main" and each.is_definition and not each.scope for each in self.in_source
        ):
            return "it defines main"
        if packing_after(b"\n" + self._own_text)[-1]:
            return "its #pragma pack would last into the next file"
        text = b"\n".join(self._texts).decode("latin-1")
        pragmas = re.findall(r"^#\s*pragma.*", text, re.MULTILINE)
        for kind in {found[1] for line in pragmas if (found := _STICKY_PRAGMA.match(line))}:
            family = [line for line in pragmas if kind in line or "_options" in line]
            pushes, pops = (sum(word in line for line in family) for word in ("push", "pop"))
            if not pushes or pushes != pops:
                return f"its #pragma {kind} would last into the next file"
        return None


def clash(first: Names, second: Names) -> str | None:
    """Says how `second` could change if it is compiled after `first`, in words about both."""
    for each in first.everywhere:
        if each.using and (each.scope, each.using) not in second.usings:
            is_met = each.name == "namespace" or each.name in second.called
            if is_met and second.uses_scope(each.scope) and not _sees_anyway(second, each):
                return f"only one has `{each.using}`"
        is_in_both = each.is_private and each in second.by_name.get(each.name, ())
        if is_in_both and (
            each.has_state
            or (each.is_pointer and (first.assigns(each.name) or second.assigns(each.name)))
        ):
            return f"each has its own `{each.name}`, which they would share"
    for each in first.in_source:
        if each.using:
            continue
        if _takes_over(first, each, second):
            return f"one's `{each.name}` could take the place of the one that the other means"
        if each.name.startswith("operator "):
            continue
        for other in second.by_name.get(each.name, ()):
            shared = min(len(each.scope), len(other.scope))
            is_own = other.is_definition and each.is_definition and other in second.in_source
            is_near = each.scope[:shared] == other.scope[:shared] and not other.using
            if is_near and (each.is_private or other.is_private or is_own):
                return f"both declare `{each.name}`"
        if each.is_private and each.name in second.called and second.uses_scope(each.scope):
            return f"one calls `{each.name}`, and the other has a private function of that name"
    return None


def _takes_over(first: Names, own: Declaration, second: Names) -> bool:
    """Says whether something that only `first` knows could hide a name, or win as an overload."""
    others = second.by_name.get(own.name, ())
    if first.is_c or any(
        (each.scope, each.parameters) == (own.scope, own.parameters) for each in others
    ):
        return False
    if own.name.startswith("operator "):
        is_for_own_type = any(f" {each.name} " in own.parameters for each in first.in_source)
        is_met = not is_for_own_type and second.mentions(re.escape(own.name.split()[1]))
    elif own.parameters and own.is_definition and not own.is_private and own.name in second.called:
        is_met = not first.is_announced(own)
    else:
        scopes = {each.scope for each in others}
        is_outer = any(own.scope[:n] in scopes for n in range(len(own.scope)))
        is_met = (
            is_outer and own.scope not in scopes and second.mentions(rf"(?<![\w.>:]){own.name}\b")
        )
    return is_met and second.uses_scope(own.scope)


def _sees_anyway(names: Names, using: Declaration) -> bool:
    """Says whether the source sees those names anyway: by the same line, or from inside."""
    path = tuple(using.using.split()[-1].removeprefix("::").split("::"))
    home = path if using.name == "namespace" else path[:-1]
    is_inside = all(each.scope[: len(home)] == home for each in names.in_source)
    outer = ((using.scope[:n], using.using) for n in range(len(using.scope)))
    return (bool(home) and is_inside) or not names.usings.isdisjoint(outer)


@lru_cache(maxsize=1 << 14)
def _declarations(text: bytes) -> list[Declaration]:
    tokens = (each[0] for each in _TOKEN.finditer(text.decode("latin-1")) if each[0][0] != "#")
    scopes: list[list[str] | None] = []  # None for a namespace without a name
    words: list[str] = []
    found: list[Declaration] = []
    for token in tokens:
        if token not in "{};":
            words.append(token)
            continue
        head, body = _ATTRIBUTE.sub("", " ".join(words)).split(), []
        if token == "}":
            del scopes[-1:]
        elif token == "{" and ("namespace" in head[:2] or head == ["extern"]):
            names = [each for each in head if each not in ("inline", "namespace", "extern", "::")]
            scopes.append(names if names or head == ["extern"] else None)
        else:
            body = list(_until_closed(tokens)) if token == "{" else []
            if token == "{" and not _is_function(head):
                words.append("{}")
                continue
            found += _declared(head, body if token == "{" else None, scopes)
        words = []
    return found


def _until_closed(tokens: Iterator[str]) -> Iterator[str]:
    depth = 1
    for token in tokens:
        depth += (token == "{") - (token == "}")
        if not depth:
            return
        yield token


def _is_function(head: list[str]) -> bool:
    before = _without_angles(" ".join(head)).partition("(")
    return bool(before[1]) and ("=" not in before[0] or "operator" in head)


def _without_angles(text: str) -> str:
    changes = 1
    while changes and "operator" not in text:
        text, changes = _ANGLES.subn("", text)
    return text


def _declared(
    head: list[str], body: list[str] | None, scopes: list[list[str] | None]
) -> Iterator[Declaration]:
    scope = tuple(name for names in scopes for name in names or ())
    if head[:1] == ["using"] and "=" not in head:
        name = "namespace" if head[1:2] == ["namespace"] else head[-1]
        yield Declaration(scope, name, True, False, False, " ".join(head).replace(" :: ", "::"))
        return
    text = " ".join(_without_angles(" ".join(head)).split()) + " ;"
    if (operator := _OPERATOR.search(text)) and ("static" in head or None in scopes):
        name, rest = f"operator {operator[1].replace(' ', '')}", text[operator.end() - 1 :]
        yield Declaration(scope, name, True, False, False, parameters=rest)
    named = _NAMED.search(text)
    if (
        not named
        or named[1]
        or "operator" in head
        or named[2] in ("static_assert", "_Static_assert")
    ):
        return
    lead = text[: named.start()].split()
    is_type = not {"typedef", "using", "namespace"}.isdisjoint(lead) or (
        lead[-1:] in (["class"], ["struct"], ["union"], ["enum"], []) or named[2] == "final"
    )
    is_variable = not is_type and not (
        named[3] == "(" and text[named.end() + 1] not in '"*0123456789'
    )
    is_constant = not {"const", "constexpr"}.isdisjoint(lead)
    is_private = "static" in lead or None in scopes
    has_state = (is_variable and not is_constant) or _has_static_variable(body or [])
    is_definition = body is not None or "{}" in head or (is_variable and "extern" not in lead)
    if named[2] in ("class", "struct", "union", "enum", "final"):
        named_type = lead[-1:] if named[2] == "final" else []
        yield from (Declaration(scope, each, is_private, True, False) for each in named_type)
    elif not (lead[:1] == ["template"] and is_type and not is_private):  # a specialization
        listed = "" if is_type or is_variable else text[named.start(3) :].partition(")")[0] + ")"
        parameters, is_pointer = _PARAMETER_NAME.sub("", listed), is_variable and lead[-1:] == ["*"]
        yield Declaration(
            scope, named[2], is_private, is_definition, has_state, "", parameters, is_pointer
        )
    if is_variable or (is_type and "{}" in head and "typedef" not in lead):
        rest = text[named.end(2) :]
        while (inner := re.sub(r"\([^()]*\)", "", rest)) != rest:
            rest = inner
        for name in re.findall(r"(?:,|\{\}) (?:\* )*(\w+) (?=[=\[,;])", rest):
            yield Declaration(scope, name, is_private, True, not is_constant)


def _has_static_variable(body: list[str]) -> bool:
    starts = (n for n, token in enumerate(body) if token == "static")
    return any({"const", "constexpr"}.isdisjoint(body[n - 1 : n + 4]) for n in starts)
