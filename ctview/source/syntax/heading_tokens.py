"""Tokenizes C, C++ and C# function signatures, from source code or from a demangler."""

from __future__ import annotations

import re
from itertools import pairwise

_OPERATOR = (
    r"\(\s*\)|\[\s*\]|(?:new|delete)\b(?:\s*\[\s*\])?|\"\"\s*\w+|->\*?|<=>|<<=|>>=|<<(?!\w)|>>"
    r"|\+\+|--|&&|\|\||[-+*/%^&|!=<>]=?|[~,]"
)
_TOKEN = re.compile(
    rf"\boperator\b\s*+(?P<symbol>{_OPERATOR})|(?P<cast>\boperator\s[^(){{}};]{{1,300}})"
    r"|~?[\w$]+|::|->|=>|\.\.\.|(?<=\s)<[<=]?(?=\s)|[<>]=|\S"
)
_SUBSTITUTES = {
    "int16": "short",
    "int32": "int",
    "int64": "long",
    "uint16": "ushort",
    "uint32": "uint",
    "uint64": "ulong",
    "single": "float",
    "boolean": "bool",
}
_NOT_TYPES = {"std", "system", "struct", "class", "enum", "__cxx11", "__1"}
CONVERSION = "operator cast"


def grouped_tokens(text: str) -> list[str]:
    """Splits a function signature into tokens.

    Each outermost bracketed group is a single token, and so is an operator's name.
    """
    tokens: list[str] = []
    depth = angles = start = 0
    for match in _TOKEN.finditer(text):
        token, outside = match[0], not (depth or angles)
        if token in ("(", "[", "{"):
            depth += 1
        elif token in (")", "]", "}") and depth:
            depth -= 1
        elif token == "<" and not depth:
            is_comparison = angles and text[match.start() - 1 : match.end() + 1] == " < "
            if not is_comparison:
                angles += 1
        elif token == ">" and angles and not depth:
            angles -= 1
        elif outside:
            if match["symbol"]:
                token = "operator" + "".join(match["symbol"].split())
            tokens.append(CONVERSION if match["cast"] else token)
            continue
        if outside:
            start = match.start()
        elif not (depth or angles):
            tokens.append(text[start : match.end()])
    return tokens


def is_name(token: str) -> bool:
    """Returns whether a token is an identifier or a destructor's name."""
    return token != "~" and (token[0].isalpha() or token[0] in "_$~")


def name_before(tokens: list[str], end: int, separator: str = "::") -> list[str]:
    """Returns the parts of the qualified name before `tokens[end]`, without template arguments."""
    parts: list[str] = []
    at = end - 1
    while at >= 0:
        if tokens[at].startswith("<"):
            at -= 1
        if at < 0 or not is_name(tokens[at]):
            break
        parts.append(tokens[at])
        if at < 2 or tokens[at - 1] != separator:
            break
        at -= 2
    return parts[::-1]


def parameters(group: str) -> tuple[frozenset[str], ...]:
    """Returns, for each parameter in a `(...)` list, the set of words and symbols in its type.

    The sets are used to tell overloads apart.
    """
    tokens = grouped_tokens(group[1:-1])
    if tokens in ([], ["void"]):
        return ()
    texts: list[list[str]] = [[]]
    for token in tokens:
        if token == ",":
            texts.append([])
        else:
            texts[-1].append(token)
    return tuple(map(_type_words, texts))


def _type_words(tokens: list[str]) -> frozenset[str]:
    """Returns the normalized words and the `*`, `&` and `[` symbols of one parameter's type.

    Words from template arguments get the prefix `<`, so that matching can give them less weight.
    """
    words = set()
    for token, following in pairwise([*before(tokens, {"="}), ""]):
        prefix = "<" if token[0] == "<" else ""
        for word in re.findall(r"\w+|[*&\[]", token.lower()):
            word = word.removeprefix("basic_").removesuffix("_t")
            if word not in _NOT_TYPES:
                words.add(prefix + _SUBSTITUTES.get(word, word))
        if token == following and token in ("&", "*"):
            words.add(token * 2)
    return frozenset(words)


def before(tokens: list[str], stops: set[str]) -> list[str]:
    """Returns the tokens before the first one that is in `stops`, or all tokens if none is."""
    return tokens[: next((at for at, token in enumerate(tokens) if token in stops), None)]
