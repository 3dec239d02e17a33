"""Reads the qualified names of C++ declarations, without template arguments."""

from __future__ import annotations

import re

from ctview.live.gcc.memory import TornRead
from ctview.live.gcc.trees import Node, Trees

LAMBDA, UNNAMED = "{lambda}", "{unnamed type}"
CLASSES = ("record_type", "union_type", "enumeral_type")

_LASTING_SCOPES = ("namespace_decl", *CLASSES)
_MAX_CACHED = 50_000
_MAX_SCOPE_DEPTH = 256
_INLINE_NAMESPACE = 1 << 32
_LAMBDA_NAME = 1 << 29  # a flag of the identifier
_CONSTRUCTOR = re.compile(r"__(ct(_\w+)?|(comp|base)_ctor) ")
_DESTRUCTOR = re.compile(r"__(dt(_\w+)?|(comp|base|deleting)_dtor) ")
_CONVERSION = re.compile(r"__conv_op |operator \d+")


def within(scope: str, name: str) -> str:
    return f"{scope}::{name}" if scope and name else scope or name


class Names:
    """Reads and caches the qualified names of C++ declarations from GCC's memory.

    The cache is valid only while GCC's front end runs, because GCC may free identifiers after that.
    """

    def __init__(self, trees: Trees) -> None:
        self._trees = trees
        self._identifiers: dict[int, str] = {}
        self._scopes: dict[int, str] = {}  # by address
        self._last: tuple[Node, tuple[str, Node]] | None = None

    def qualified(self, kind: str, node: Node) -> tuple[str, Node]:
        """Returns a pair: the qualified name of a GCC tree node, and the node that declares it.

        `node` is a type or a declaration. `kind` is the name of its tree code, such as
        `function_decl`.
        """
        if self._last is None or self._last[0] is not node:  # its arguments are asked for next
            decl = self._declaration(kind, node)
            scope = self._scope(decl[self._trees.decl_context])
            self._last = node, (within(scope, self._unqualified(kind, decl, scope)), decl)
        return self._last[1]

    def _declaration(self, kind: str, node: Node) -> Node:
        if kind.endswith("_type"):
            return self._trees.expect("type_decl", node[self._trees.type_name])
        if not kind.endswith("_decl"):
            raise TornRead
        return node

    def _scope(self, address: int) -> str:
        cached = self._scopes
        uncached: list[tuple[int, str, Node]] = []
        while address and address not in cached:
            kind, node = self._trees.node(address)
            if len(uncached) > _MAX_SCOPE_DEPTH:
                raise TornRead
            if kind == "translation_unit_decl":
                cached[address] = ""
                break
            decl = self._declaration(kind, node)
            uncached.append((address, kind, decl))
            address = decl[self._trees.decl_context]
        name = cached.get(address, "")
        if len(cached) > _MAX_CACHED:
            cached.clear()
        for address, kind, decl in reversed(uncached):
            name = within(name, self._unqualified(kind, decl, name))
            if kind in _LASTING_SCOPES:
                cached[address] = name
        return name

    def _unqualified(self, kind: str, decl: Node, scope: str) -> str:
        """Returns a declaration's unqualified name, spelled the same way as in source code.

        Returns "" for the global namespace and for an inline namespace. `scope` is the name of the
        enclosing scope, which is needed to name a constructor or destructor.
        """
        address = decl[self._trees.decl_name]
        if address not in self._identifiers:
            self._identifiers[address] = self._identifier_text(address) if address else UNNAMED
        name = self._identifiers[address]
        if kind == "namespace_decl":
            if name == UNNAMED or name.startswith("_GLOBAL__N"):
                return "(anonymous namespace)"
            return "" if name == "::" or decl[0] & _INLINE_NAMESPACE else name
        if name in ("", "~"):
            return name + scope.rpartition("::")[2]
        return name

    def _identifier_text(self, address: int) -> str:
        """Returns the text of an identifier node, with GCC's internal names made readable.

        A constructor gives "" and a destructor gives "~". The caller appends the name of the class.
        """
        name = self._trees.identifier(address)
        if name.startswith(("._", "$_")):
            return LAMBDA if self._trees.node(address)[1][0] & _LAMBDA_NAME else UNNAMED
        if re.match(r"__lambda\d|<lambda", name):
            return LAMBDA
        if _CONSTRUCTOR.fullmatch(name):
            return ""
        if _DESTRUCTOR.fullmatch(name):
            return "~"
        if name.startswith("__dguide_"):
            return f"<deduction guide for {name.removeprefix('__dguide_')}>"
        return "operator {type}" if _CONVERSION.fullmatch(name) else name
