"""Formats the names of template instantiations from GCC's memory, as a demangler would.

Names are never partial: if one template argument is of an unsupported kind, there is no name.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Generator

from ctview.live.gcc import trees as field
from ctview.live.gcc.memory import TornRead
from ctview.live.gcc.names import CLASSES, LAMBDA, UNNAMED, Names, within
from ctview.live.gcc.places import SourceLocation
from ctview.live.gcc.trees import Node, Trees

# What goes before and after a declarator: `void (*` and `)(int)`.
_Spelling = tuple[str, str]
# Yields the address of each node that it needs, and is sent that node's spelling.
_Steps = Generator[int, _Spelling, _Spelling]

_MAX_NAME_LENGTH = 4000
_MAX_STEPS = 4000
_MAX_CACHED = 20_000

_VOLATILE, _CONST, _RVALUE = 1 << 19, 1 << 20, 1 << 28
_REF_QUALIFIED, _UNSIGNED = 1 << 36, 1 << 40
_BUILT_IN = ("integer_type", "real_type", "boolean_type", "void_type")
_DECLARATIONS = ("namespace_decl", "template_decl", "function_decl", "var_decl", "type_decl")
_USUAL_SPELLING = {
    "short int": "short",
    "short unsigned int": "unsigned short",
    "long int": "long",
    "long unsigned int": "unsigned long",
    "long long int": "long long",
    "long long unsigned int": "unsigned long long",
    "__int128 unsigned": "unsigned __int128",
}
_SUFFIXES = {
    "int": "",
    "unsigned int": "u",
    "long": "l",
    "unsigned long": "ul",
    "long long": "ll",
    "unsigned long long": "ull",
}


class _UnsupportedNode(Exception):
    """Raised for a type or template argument that this module cannot format."""


class Arguments:
    def __init__(
        self, trees: Trees, names: Names, place_at: Callable[[int], SourceLocation]
    ) -> None:
        self._trees, self._names, self._place_at = trees, names, place_at
        # By address: GCC's table of specializations keeps every argument and scope alive.
        self._spellings: dict[int, _Spelling | None] = {}
        self._primary: dict[int, bool] = {}

    def full_name(self, kind: str, node: Node) -> str | None:
        spellings = self._spellings
        if len(spellings) > _MAX_CACHED:
            spellings.clear()
        under_way = [(0, self._named(kind, node))]
        spelling: _Spelling | None = None
        try:
            for _ in range(_MAX_STEPS):
                address, steps = under_way[-1]
                try:
                    address = next(steps) if spelling is None else steps.send(spelling)
                except StopIteration as done:
                    spelling = left, right = done.value
                    if len(left) + len(right) > _MAX_NAME_LENGTH:
                        raise _UnsupportedNode from None
                    under_way.pop()
                    if not under_way:
                        return str(left)
                    spellings[address] = spelling
                    continue
                if (spelling := spellings.get(address)) is None:
                    if address in spellings:
                        raise _UnsupportedNode
                    under_way.append((address, self._steps(address, *self._trees.node(address))))
        except _UnsupportedNode:
            spellings.update((address, None) for address, _ in under_way[1:])
        except TornRead:
            pass
        return None

    def _steps(self, address: int, kind: str, node: Node) -> _Steps:
        if kind == "integer_cst":
            return self._integer(node)
        if kind == "type_argument_pack":
            return self._comma_separated(self._trees.elements(node[field.TYPE]))
        if kind == "nontype_argument_pack":
            return self._comma_separated(self._trees.elements(node[field.FIRST_OPERAND]))
        if kind == "array_type":
            return self._array(node)
        if kind == "function_type":
            return self._function(node)
        if kind.endswith("_type") and node[self._trees.main_variant] != address:
            return self._variant(node)
        if kind in ("pointer_type", "reference_type"):
            return self._pointer(kind, node)
        if kind == "vector_type":
            return self._vector(node)
        return self._named(kind, node)

    def _comma_separated(self, addresses: Node | list[int]) -> _Steps:
        parts = []
        for address in addresses:
            left, right = self._spellings.get(address) or (yield address)
            if left:  # an empty pack leaves no comma
                parts.append(left + right)
        return ", ".join(parts), ""

    def _variant(self, node: Node) -> _Steps:
        """Formats a cv-qualified type or a typedef as the underlying type plus its qualifiers."""
        left, right = yield node[self._trees.main_variant]
        if node[0] & _CONST:
            left += " const"
        if node[0] & _VOLATILE:
            left += " volatile"
        return left, right

    def _pointer(self, kind: str, node: Node) -> _Steps:
        sign = "*" if kind == "pointer_type" else "&&" if node[0] & _RVALUE else "&"
        left, right = yield node[field.TYPE]
        if not right or right.startswith(")"):
            return left + sign, right
        return (f"{left} ({sign}" if right[0] == " " else f"{left}({sign}"), ")" + right

    def _array(self, node: Node) -> _Steps:
        trees, length = self._trees, ""
        if node[trees.type_values]:
            bounds = trees.expect("integer_type", node[trees.type_values])
            length = str(self._value(bounds[trees.type_maximum]) + 1 & (1 << 64) - 1)
        left, right = yield node[field.TYPE]
        return left, f" [{length}]{right.lstrip()}"

    def _vector(self, node: Node) -> _Steps:
        _, element = self._trees.node(node[field.TYPE])
        count = self._value(node[field.TYPE_SIZE]) // (self._value(element[field.TYPE_SIZE]) or 1)
        left, _ = yield node[field.TYPE]
        return f"{left} vector[{count}]", ""

    def _function(self, node: Node) -> _Steps:
        trees = self._trees
        if node[trees.type_extra] or node[0] & (_CONST | _VOLATILE | _REF_QUALIFIED):
            raise _UnsupportedNode
        parameters, link = list[int](), node[trees.type_values]
        while link and len(parameters) < _MAX_STEPS:
            item = trees.expect("tree_list", link)
            parameters.append(item[field.LIST_VALUE])
            link = item[field.LIST_CHAIN]
        listed, _ = yield from self._comma_separated(parameters)
        # The list ends in `void` unless the function is variadic.
        first, _, last = listed.rpartition(", ")
        listed = first if last == "void" else f"{listed}, ..." if listed else "..."
        left, right = yield node[field.TYPE]
        return (left if right else left + " "), f"({listed}){right}"

    def _value(self, address: int) -> int:
        kind, node = self._trees.node(address)
        if kind != "integer_cst":
            raise _UnsupportedNode
        return node[field.INTEGER_VALUE]

    def _integer(self, node: Node) -> _Steps:
        kind, type_node = self._trees.node(node[field.TYPE])
        is_integer = kind in ("integer_type", "boolean_type", "enumeral_type")
        name, _ = yield type_node[self._trees.main_variant]
        if not is_integer or "__int128" in name:
            raise _UnsupportedNode
        value = node[field.INTEGER_VALUE]
        if value >> 63 and not type_node[0] & _UNSIGNED:
            value -= 1 << 64
        if name == "bool":
            return "true" if value else "false", ""
        return (f"{value}{_SUFFIXES[name]}" if name in _SUFFIXES else f"({name}){value}"), ""

    def _named(self, kind: str, node: Node) -> _Steps:
        trees, names = self._trees, self._names
        if kind == "translation_unit_decl":
            return "", ""
        if kind == "nullptr_type":
            return "std::nullptr_t", ""
        is_named_type = kind in (*CLASSES, *_BUILT_IN) and node[trees.type_name]
        if kind not in _DECLARATIONS and not is_named_type:
            raise _UnsupportedNode
        qualified, decl = names.qualified(kind, node)
        name = qualified.rpartition("::")[2]
        if kind in _BUILT_IN:
            return _USUAL_SPELLING.get(name, name), ""
        if kind == "namespace_decl":
            return qualified, ""
        context = decl[trees.decl_context]
        scope, _ = (yield context) if context else ("", "")
        if name in (LAMBDA, UNNAMED):  # only the source position distinguishes these
            file, line, *_ = self._place_at(decl[field.DECL_LOCATION])
            if not (file and line):
                raise _UnsupportedNode
            name = f"{name[:-1]} at {os.path.basename(file)}:{line}}}"
        info = None if kind == "template_decl" else trees.template_info(kind, node)
        if info and self._has_own_parameters(info[1]):
            arguments = trees.elements(info[2])
            is_new = arguments and arguments[-1] not in self._spellings
            if is_new and trees.node(arguments[-1])[0] == "tree_vec":  # one for each scope
                arguments = trees.elements(arguments[-1])
            listed, _ = yield from self._comma_separated(arguments)
            name += f" <{listed}>" if name.endswith("<") else f"<{listed}>"
        return within(scope, name), ""

    def _has_own_parameters(self, template: int) -> bool:
        """Returns whether a GCC `template_decl` node has template parameters of its own.

        An ordinary member of a class template has only the parameters of its class.
        """
        if template not in self._primary:
            trees = self._trees
            kind, decl = trees.node(template)
            if kind != "template_decl":
                raise _UnsupportedNode
            levels = trees.expect("tree_list", decl[trees.template_parameters])
            innermost = trees.expect("tree_vec", levels[field.LIST_VALUE])
            self._primary[template] = innermost[field.TYPE] == template
        return self._primary[template]
