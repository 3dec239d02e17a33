"""Reads the stack of templates that GCC's C++ front end is currently instantiating."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from struct import Struct

from ctview.live.gcc.memory import Memory, TornRead
from ctview.live.gcc.names import CLASSES, Names
from ctview.live.gcc.places import Places, SourceLocation
from ctview.live.gcc.program import GccExecutable
from ctview.live.gcc.rows import Rows, Stack
from ctview.live.gcc.template_arguments import Arguments
from ctview.live.gcc.trees import DECL_LOCATION, LIST_PURPOSE, Node, Trees

_MAX_DEPTH = 1 << 15  # a longer chain is a cycle, read while it changed
_MAX_REPEATS = 8  # of one template in one stack
_INSTANCES = (*CLASSES, "function_decl", "var_decl", "type_decl")
_TEMPLATES = (*_INSTANCES, "template_decl", "field_decl", "concept_decl")

# Outer level, subject, location, errors so far and number of users: GCC 11 and later; 8 to 10.
_COUNTED_FORMS = ("QQ24x{}HH", "QQ8x{}HH")
_UNCOUNTED_FORM = "QQIHH"  # GCC 7 and earlier, where the last two are halves of the errors

_Key = tuple[int, int, int, int]  # a level's address, outer level, subject and location


@dataclass(slots=True)
class Level:
    key: _Key
    origin: SourceLocation  # the outermost point of instantiation
    stack: Stack  # up to and including this level, without recursion beyond _MAX_REPEATS
    own_line: Stack = ()  # the innermost line in the user's own code
    ending: Stack = ()  # gives the self cost to the right rows, if this level was left out
    is_instance: bool = False  # and not an attempt to substitute arguments
    # it gets an `instantiations` row only if a later sample sees it too
    is_waiting: bool = False


class Instantiations:
    def __init__(
        self,
        memory: Memory,
        program: GccExecutable,
        trees: Trees,
        names: Names,
        places: Places,
        rows: Rows,
    ) -> None:
        self._memory, self._program, self._trees = memory, program, trees
        self._names, self._places, self._rows = names, places, rows
        self._arguments = Arguments(trees, names, places.at)
        self._levels: list[Level] = []  # at the last sample, outermost first
        self._depths: dict[_Key, int] = {}  # of the instances among them

    def walk(self, address: int) -> tuple[int, list[_Key]]:
        """Reads GCC's stack of template instantiations, from the innermost level at `address`.

        Returns the number of outer levels that are unchanged since the last sample, and a list of
        the new levels, innermost first. Each new level is a tuple: its address, the address of the
        enclosing level, the node being instantiated, and the source location. Names are looked up
        later, because the compiler keeps running and changes the stack.
        """
        form = self._program.level_form or self._find_form(address)
        counted, unpack, depths = self._is_counted(form), self._memory.unpack, self._depths
        keys: list[_Key] = []
        while address:
            outer, subject, location, _, users = unpack(form, address)
            if (counted and not users) or len(keys) > _MAX_DEPTH:
                raise TornRead
            key = address, outer, subject, location
            if key in depths:
                return depths[key] + 1, keys
            keys.append(key)
            address = outer
        return 0, keys

    def innermost(self, kept: int, keys: list[_Key]) -> Level:
        levels, depths = self._levels, self._depths
        fresh = kept
        if self._rows.instances_left_out:
            fresh = next((depth for depth in range(kept) if levels[depth].is_waiting), kept)
            keys += [level.key for level in reversed(levels[fresh:kept])]
        for level in levels[fresh:]:
            depths.pop(level.key, None)
        del levels[fresh:]
        for key in reversed(keys):
            level = self._level(key, levels[-1] if levels else None, lasting=len(levels) < kept)
            if level.is_instance:
                depths[key] = len(levels)
            levels.append(level)
        return levels[-1]

    def _level(self, key: _Key, outer: Level | None, *, lasting: bool) -> Level:
        _, _, address, location = key
        point = self._places.at(location)
        outer = outer or Level(key, point, ())
        kind, node = self._trees.node(address)
        is_instance = kind in _INSTANCES
        if kind == "tree_list":  # a template and the arguments to try
            kind, node = self._trees.node(node[LIST_PURPOSE])
        if not kind:
            raise TornRead
        if kind not in _TEMPLATES:  # a default argument, a constraint
            return Level(key, outer.origin, outer.stack, outer.own_line, outer.ending)
        template = self._template(kind, node)
        stack, own_line = outer.stack, point.own or outer.own_line
        is_new_line = point.own and point.own[0] not in stack
        if stack.count(template) >= _MAX_REPEATS and not is_new_line:
            return Level(key, outer.origin, stack, own_line, (*own_line, template), is_instance)
        stack += (*(own_line if outer.ending else point.own), template)
        name = None
        if is_instance and self._can_read_arguments():
            name = self._arguments.full_name(kind, node)
        is_waiting = False
        if name and name != self._rows[template].name:
            instance = self._rows.instance(template, name, lasting=lasting)
            if instance is not None:
                stack += (instance,)
            is_waiting = instance is None and not lasting
        return Level(key, outer.origin, stack, own_line, (), is_instance, is_waiting)

    def _template(self, kind: str, node: Node) -> int:
        (name, decl), rows = self._names.qualified(kind, node), self._rows
        if name not in rows.templates:
            if kind in CLASSES and self._can_read_arguments():  # the primary, not a specialization
                info = self._trees.template_info(kind, node)
                decl = self._trees.expect("template_decl", info[1]) if info else decl
            place = self._places.at(decl[DECL_LOCATION])
            rows.templates[name] = rows.add("templates", name, place.file, place.line)
        return rows.templates[name]

    def _can_read_arguments(self) -> bool:
        """Returns whether this GCC's template arguments can be read, which needs GCC 8 or later."""
        return self._is_counted(self._program.level_form)

    @staticmethod
    def _is_counted(form: Struct | None) -> bool:
        return form is not None and form.format != _UNCOUNTED_FORM

    def _find_form(self, address: int) -> Struct:
        """Detects the struct layout that this GCC uses for one level of nested instantiation.

        Each known layout is tried on the struct at `address`. A wrong layout puts parts of a
        pointer into the source location and counter fields, which gives implausible values. Raises
        `TornRead` if no layout fits.
        """
        code = "I" if self._places.maps.mask < 1 << 32 else "Q"
        forms = [form.format(code) for form in _COUNTED_FORMS]
        if code == "I":
            forms.append(_UNCOUNTED_FORM)
        for form in map(Struct, forms):
            with suppress(TornRead):
                _, _, location, errors, users = self._memory.unpack(form, address)
                counts_fit = 0 < users < 1000 if self._is_counted(form) else not users
                if counts_fit and errors < 1000 and self._places.at(location).file:
                    self._program.level_form = form
                    return form
        raise TornRead
