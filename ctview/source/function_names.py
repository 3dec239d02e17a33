"""Parses a function name from a profile into a signature to search for in source code."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

from ctview.source.demangle import demangle
from ctview.source.syntax.heading_tokens import (
    CONVERSION,
    grouped_tokens,
    is_name,
    name_before,
    parameters,
)

Language = Literal["c", "fortran", "csharp"]  # "c" includes C++
MAIN_PROGRAM = "(program)"

_MAX_LENGTH = 20_000
_TYPE_MARKS = {
    *("*", "**", "&", "&&", "[", "const", "unsigned", "long", "short", "int", "double", "float"),
    *("char", "bool"),
}
_DECORATION = re.compile(
    r"\[abi:\w+\]| \[clone [\w.]+\]| \(\.[\w.]+\)| <cycle \d+>|(?<=[\w)])@@?[\w.]+$"
    r"|^(?:non-virtual|virtual|covariant return) thunk to "
)
_CLONE = re.compile(r"\.(?:constprop|isra|part|cold|lto_priv|llvm|localalias|_?omp_\w+|\d+)\b.*")
_ANONYMOUS = re.compile(r"(?:\(anonymous namespace\)|\{anonymous\}|`anonymous namespace')::")
_LAMBDA = re.compile(r"[{<]lambda|'|\$_\d")
_QUALIFIERS = {"const", "volatile", "*", "&"}
_FORTRAN_MODULE = re.compile(r"__([a-z][a-z0-9_.]*)_MOD_(\w+)|_QM([a-z0-9_]+)P([a-z0-9_]+)")
_INTEL_MODULE = re.compile(r"([a-z]\w*?)_mp_(\w+)(?<=_)")
_MONO_WRAPPER = re.compile(r"^\(wrapper [\w-]+\) ")
_MONO_GENERATED = re.compile(r"(?<=[/:.+<])<([\w.]+)>[a-z]__")
_MONO_OPERATORS = dict(
    pair.split(":")
    for pair in (
        *("Addition:+", "Subtraction:-", "Multiply:*", "Division:/", "Modulus:%", "LessThan:<"),
        *("Equality:==", "Inequality:!=", "GreaterThan:>", "LessThanOrEqual:<=", "UnaryPlus:+"),
        *("GreaterThanOrEqual:>=", "UnaryNegation:-", "LogicalNot:!", "OnesComplement:~"),
        *("Increment:++", "Decrement:--", "BitwiseAnd:&", "BitwiseOr:|", "ExclusiveOr:^"),
        *("LeftShift:<<", "RightShift:>>"),
    )
)


@dataclass(frozen=True)
class Signature:
    """The name, scope and parameters of a function, from a profile or from a source definition."""

    language: Language
    name: str
    scope: tuple[str, ...] = ()
    parameters: tuple[frozenset[str], ...] | None = None
    const: bool = False  # for C#: a static constructor
    inner: str | None = None  # set when something inside the function is meant: "a lambda"

    def fit(self, defined: Signature) -> tuple[float, ...] | None:
        """Scores how well `defined`, a signature found in source code, matches this signature.

        The score is a tuple that is only meant to be compared: a greater one is a better match.
        Returns None if the two cannot be the same function.
        """
        if self.name != defined.name:
            return None
        # `using namespace` lets source leave scopes out, and some reports do so too.
        ours, theirs = set(self.scope), set(defined.scope)
        if ours and self.scope[-1:] != defined.scope[-1:] and self.written_scope != defined.scope:
            return None
        if ("std" in ours) != ("std" in theirs) or (ours - theirs and theirs - ours):
            return None
        if not ours and theirs and self.language != "fortran" and self.parameters is not None:
            return None
        scopes = -len(ours ^ theirs)
        if self.parameters is None or defined.parameters is None:
            return (scopes, 1, 0, self.const == defined.const, 0)
        pairs = list(zip(self.parameters, defined.parameters, strict=False))
        likeness = sum(0.25 if word[0] == "<" else 1 for a, b in pairs for word in a & b)
        extra = sum(len((b - a) & _TYPE_MARKS) for a, b in pairs)
        return (scopes, self.takes_as_many(defined), likeness, self.const == defined.const, -extra)

    def takes_as_many(self, defined: Signature) -> bool:
        ours, theirs = self.parameters, defined.parameters
        return ours is None or theirs is None or len(ours) == len(theirs)

    @property
    def written_scope(self) -> tuple[str, ...]:
        """The scope without inline namespaces such as `__cxx11`, which source code may omit."""
        return tuple(part for part in self.scope if not part.startswith("__"))


def undecorated(name: str) -> str:
    """Demangles a function name, and strips additions such as `[clone .cold]` or `@plt`."""
    name = _DECORATION.sub("", demangle(name.strip()))
    return name if "(" in name or ":" in name else _CLONE.sub("", name)


def fortran_name(symbol: str) -> tuple[str, str] | None:
    """Parses a gfortran or Flang symbol into (module name, procedure name).

    Returns None if the symbol is not that of a procedure in a Fortran module.
    """
    match = _FORTRAN_MODULE.fullmatch(symbol)
    return (match[1] or match[3], match[2] or match[4]) if match else None


def possible_signatures(name: str) -> list[Signature]:
    """Returns the C, C++, Fortran or C# signatures that a name may stand for, most likely first."""
    name = undecorated(name[:_MAX_LENGTH])
    if name in ("MAIN__", "MAIN_", "_MAIN__", "_QQmain"):
        return [Signature("fortran", MAIN_PROGRAM)]
    if parts := fortran_name(name) or fortran_name(name.removeprefix("_")):
        return [Signature("fortran", parts[1], (parts[0].rpartition(".")[2],))]
    if re.fullmatch(r"[\w$]+", name):
        return _bare_signatures(name)
    tokens = grouped_tokens(_MONO_WRAPPER.sub("", _ANONYMOUS.sub("", name)))
    if "::" not in tokens and (":" in tokens or "." in tokens):
        return _csharp_signatures(_MONO_WRAPPER.sub("", name))
    signature = cpp_signature(name)
    if signature and signature.parameters is None:
        scope = tuple(part.lower() for part in signature.scope)
        return [signature, Signature("fortran", signature.name.lower(), scope)]
    return [signature] if signature else []


def _bare_signatures(name: str) -> list[Signature]:
    signatures = []
    for spelling in dict.fromkeys((name, name.removeprefix("_"))):  # Darwin adds an underscore
        signatures.append(Signature("c", spelling))
        if intel := _INTEL_MODULE.fullmatch(spelling[:200]):
            signatures.append(Signature("fortran", intel[2][:-1], (intel[1],)))
        signatures.append(Signature("fortran", spelling.lower().rstrip("_")))
    return [signature for signature in signatures if signature.name]


def cpp_signature(name: str) -> Signature | None:
    """Parses a demangled C++ name, or returns None if it names no function."""
    tokens, inner = _after_returned_lambda(grouped_tokens(_ANONYMOUS.sub("", name))), None
    for at, token in enumerate(tokens[1:]):
        if tokens[at] == "::" and _LAMBDA.match(token):
            tokens, inner = tokens[:at], "a lambda"
            break
    for at, token in enumerate(tokens):
        parts = name_before(tokens, at) if token[0] == "(" and token[1] not in "*&" else []
        if parts and parts[-1] != "decltype":
            after = tokens[at + 1 :]
            inner = inner or ("a local class" if "::" in after else None)
            const = after[:1] == ["const"]
            return Signature("c", parts[-1], tuple(parts[:-1]), parameters(token), const, inner)
    parts = name_before(tokens, len(tokens))
    is_one_name = len(parts) == sum(map(is_name, tokens))
    if not parts or not (is_one_name or inner):
        return None
    return Signature("c", parts[-1], tuple(parts[:-1]), inner=inner)


def _after_returned_lambda(tokens: list[str]) -> list[str]:
    """Removes the return type from the tokens of a demangled name, if that type is a lambda.

    For example, `std::for_each` returns the lambda that it was given.
    """
    words = [at for at, token in enumerate(tokens) if token not in _QUALIFIERS]
    in_lambda = False
    for before, at in pairwise(words):
        in_lambda = in_lambda or bool(_LAMBDA.match(tokens[before]))
        if in_lambda and is_name(tokens[at]) and tokens[before] not in ("::", "'"):
            return tokens[at:] if any(token[0] == "(" for token in tokens[at:]) else tokens
    return tokens


def _csharp_signatures(name: str) -> list[Signature]:
    head, bracket, arguments = name.partition("(")
    head = head.strip()
    tokens = grouped_tokens(re.sub(r"`\d+", "", head))
    # The compiler names what it makes of lambdas and iterators after the method: <Main>m__0.
    generated = [match[1] for match in _MONO_GENERATED.finditer(head)]
    words = []
    for at, token in enumerate(tokens):
        if token[0] == "<" and at and tokens[at - 1] in ("/", ":", ".", "+"):
            break
        if is_name(token):
            words.append(token)
    if not words:
        return []
    if generated:
        inner = "a lambda" if re.search(r">[mb]__", head) else "generated code"
        members = _csharp_members(words, generated[0].rpartition(".")[2], None)
        return [replace(member, inner=inner) for member in members]
    method = words.pop()
    if ":" in tokens:  # what else follows the colon is an interface that the method implements
        words = words[: sum(map(is_name, tokens[: tokens.index(":")]))]
    return _csharp_members(words, method, parameters(bracket + arguments) if bracket else None)


def _csharp_members(
    scope: list[str], method: str, arguments: tuple[frozenset[str], ...] | None
) -> list[Signature]:
    exact = Signature("csharp", method, tuple(scope), arguments)
    prefix, _, member = method.partition("_")
    if method in ("ctor", "cctor") and scope:
        return [replace(exact, name=scope[-1], const=method == "cctor")]
    if method == "Finalize" and scope:
        return [replace(exact, name="~" + scope[-1])]
    if prefix == "op":
        symbol = _MONO_OPERATORS.get(member)
        return [replace(exact, name="operator" + symbol if symbol else CONVERSION)]
    if prefix in ("get", "set", "add", "remove") and member:
        names = [member, "this"] if member == "Item" else [member]
        return [exact, *(replace(exact, name=name, parameters=None) for name in names)]
    return [exact]
