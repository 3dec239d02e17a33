"""Reads GCC's `tree` nodes: types, declarations, constants and expressions."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from struct import Struct
from typing import NamedTuple

from ctview.live.gcc.memory import Memory, TornRead

Node = tuple[int, ...]  # its first words, of 8 bytes each

# Positions, in words, that no version has changed. What is found there is checked on each use.
TYPE = 1
EXPRESSION_LOCATION = INTEGER_VALUE = 2
DECL_LOCATION = FIRST_OPERAND = FIRST_ELEMENT = LIST_PURPOSE = TYPE_SIZE = 3
LIST_CHAIN, LIST_VALUE = 2, 4

_NODE = Struct("24Q")
_CODE_NAMES = Struct("512Q")
_LONGEST_IDENTIFIER = 1 << 16


class TreeLayout(NamedTuple):
    """The offsets, in 8-byte words, of the `tree` node fields that vary between GCC versions.

    Other fields lie at a fixed distance from these fields.
    """

    kinds: dict[int, str]  # tree codes are numbered anew in every version
    type_name: int
    decl_name: int
    identifier_text: int


class Trees:
    def __init__(self, memory: Memory, layout: TreeLayout) -> None:
        self._memory, self._kinds, self._text = memory, layout.kinds, layout.identifier_text
        self.type_name = layout.type_name
        self.main_variant = layout.type_name - 2
        self.type_values = layout.type_name + 2  # a function's parameters, an array's bounds
        self.type_maximum = layout.type_name + 4
        self.type_extra = layout.type_name + 5  # a class's template, a function's `noexcept`
        self.decl_name = layout.decl_name
        self.decl_uid = layout.decl_name - 1
        self.decl_context = layout.decl_name + 1
        self.decl_language = layout.decl_name + 9
        self.template_parameters = layout.decl_name + 10
        self.assembler_name = layout.decl_name + 11

    def node(self, address: int) -> tuple[str, Node]:
        """Reads the GCC `tree` node at an address.

        Returns its kind, such as `function_decl`, and its first 24 words of 8 bytes each.
        """
        try:
            node = self._memory.unpack(_NODE, address)
        except TornRead:  # a small node at the very end of a mapping
            data = self._memory.up_to(address, _NODE.size)
            if len(data) < 16:
                raise
            node = _NODE.unpack(data.ljust(_NODE.size, b"\0"))
        return self._kinds.get(node[0] & 0xFFFF, ""), node

    def expect(self, kind: str, address: int) -> Node:
        actual_kind, node = self.node(address)
        if actual_kind != kind:
            raise TornRead
        return node

    def identifier(self, address: int) -> str:
        node = self.expect("identifier_node", address)
        length = node[self._text + 1] & 0xFFFFFFFF
        if length > _LONGEST_IDENTIFIER:
            raise TornRead
        data = self._memory.read(node[self._text], length + 1)
        if data.find(0) != length:
            raise TornRead
        return data[:-1].decode(errors="replace")

    def elements(self, address: int) -> Node:
        node = self.expect("tree_vec", address)
        length = node[0] >> 32
        if FIRST_ELEMENT + length <= len(node):
            return node[FIRST_ELEMENT : FIRST_ELEMENT + length]
        if length > 1 << 20:
            raise TornRead
        data = self._memory.read(address + 8 * FIRST_ELEMENT, 8 * length)
        return tuple(memoryview(data).cast("Q"))

    def template_info(self, kind: str, node: Node) -> Node | None:
        """Returns the `template_info` node of a type or declaration, or None if it has none.

        The node's first three words are its tree code, the template, and the template arguments.
        """
        if kind.endswith("_type"):
            address = node[self.type_extra]
        else:
            language = node[self.decl_language]
            address = language and self._memory.word(language + 8)
        return self.expect("template_info", address) if address else None


def find_tree_layout(memory: Memory, int_type: int, tables: Iterable[int]) -> TreeLayout:
    """Detects the field offsets of GCC's `tree` nodes. Raises `TornRead` on failure.

    `int_type` is the address of GCC's node for the type `int`. The offsets are found by following
    pointers from that node until they reach the name "int". `tables` lists the possible addresses
    of GCC's array of tree code names.
    """
    if not int_type:
        raise TornRead
    kinds = _kinds(memory, tables)
    trees = Trees(memory, TreeLayout(kinds, 0, 0, 0))

    def first_field(node: Node, kind: str) -> tuple[int, Node]:
        for position in range(3, len(node) - 5):
            with suppress(TornRead):
                return position, trees.expect(kind, node[position])
        raise TornRead

    int_node = trees.expect("integer_type", int_type)
    type_name, decl = first_field(int_node, "type_decl")
    decl_name, _ = first_field(decl, "identifier_node")
    for text in (2, 3, 4):
        layout = TreeLayout(kinds, type_name, decl_name, text)
        trees = Trees(memory, layout)
        with suppress(TornRead):
            named_int = trees.identifier(decl[decl_name]) in ("int", "integer(kind=4)")
            if named_int and int_node[trees.main_variant] == int_type:
                return layout
    raise TornRead


def _kinds(memory: Memory, tables: Iterable[int]) -> dict[int, str]:
    for table in tables:
        with suppress(TornRead):
            if table > 0 and memory.text(memory.word(table)) == "error_mark":
                return _names_in(memory, table)
    raise TornRead


def _names_in(memory: Memory, table: int) -> dict[int, str]:
    names = {}
    with suppress(TornRead):  # past the end of the table
        for code, name in enumerate(memory.unpack(_CODE_NAMES, table)):
            names[code] = memory.text(name)
    if "function_decl" not in names.values():  # still being relocated
        raise TornRead
    return names
