"""Looks up functions, inlined calls and source lines in DWARF debug information."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Generic, TypeVar, cast

from elftools.dwarf.compileunit import CompileUnit
from elftools.dwarf.die import DIE
from elftools.dwarf.dwarfinfo import DWARFInfo
from elftools.dwarf.ranges import BaseAddressEntry

from ctview.source.binary.line_table import LineTable
from ctview.source.function_names import undecorated
from ctview.source.lookup.results import SourceFrame

_T = TypeVar("_T")
_FUNCTION, _INLINED = "DW_TAG_subprogram", "DW_TAG_inlined_subroutine"
_BLOCK = "DW_TAG_lexical_block"
_TYPES = {"DW_TAG_class_type", "DW_TAG_structure_type", "DW_TAG_union_type"}
_NAMED_SCOPES = {"DW_TAG_namespace", "DW_TAG_module", _FUNCTION, *_TYPES}
_HOLD_CODE = {"DW_TAG_namespace", "DW_TAG_module", _BLOCK, _FUNCTION, _INLINED}
_LINKS = ("DW_AT_abstract_origin", "DW_AT_specification")
_C_LANGUAGES = {0x01, 0x02, 0x0C, 0x1D, 0x2C}


class _ByAddress(Generic[_T]):
    def __init__(self, spans: list[tuple[int, int, _T]]) -> None:
        self._spans = sorted(spans, key=lambda span: span[:2])
        self._starts = [span[0] for span in self._spans]
        self.values = {span[2] for span in spans}

    def at(self, address: int) -> _T | None:
        index = bisect_right(self._starts, address) - 1
        return self._spans[index][2] if index >= 0 and address < self._spans[index][1] else None


@dataclass(eq=False)
class _Code:
    """A function, or a call that was inlined."""

    die: DIE
    ranges: list[tuple[int, int]]

    @cached_property
    def _inlined(self) -> list[_Code]:
        """Returns the calls inlined directly here. They are many, so they are read on demand."""
        calls = []
        with suppress(Exception):  # keep the calls that come before the damage
            for die, parents in _walk(self.die, lambda die, _: die.tag == _BLOCK):
                if die.tag == _INLINED and all(each.tag == _BLOCK for each in parents[1:]):
                    calls.append(_Code(die, _ranges(die)))
        return calls

    def call_at(self, address: int) -> _Code | None:
        calls = (c for c in self._inlined if any(low <= address < high for low, high in c.ranges))
        return next(calls, None)


class DebugInfo:
    """Maps addresses to source. A compilation unit is decoded when an address first falls in it."""

    def __init__(self, dwarf: DWARFInfo) -> None:
        self._dwarf = dwarf
        self._lines = lru_cache(maxsize=None)(LineTable)
        self._functions = lru_cache(maxsize=None)(_functions)
        self._name = lru_cache(maxsize=None)(_name)

    def frames_at(self, address: int) -> list[SourceFrame]:
        unit = self._unit_at(address)
        if unit is None:
            return []
        nested = []
        code = self._functions(unit).at(address)
        while code:
            nested.append(code.die)
            code = code.call_at(address)
        lines = self._lines(unit)
        file, line = lines.at(address)
        if not nested:
            return [SourceFrame(None, file, line)] if file else []
        frames = []
        for die in reversed(nested):
            frames.append(SourceFrame(self._name(die), file, line))
            number, line = _number(die, "DW_AT_call_file"), _number(die, "DW_AT_call_line") or None
            file = None if number is None else lines.file(number)
        return frames

    def definition_at(self, address: int) -> tuple[str, int] | None:
        """Returns the file and line that define the function at an address."""
        unit = self._unit_at(address)
        if unit is None:
            return None
        code = self._functions(unit).at(address)
        file, line = None, None
        # GCC gives a definition only the attributes in which it differs from its declaration.
        for die in _origins(code.die) if code else ():
            line = line or _number(die, "DW_AT_decl_line")
            if not file and (number := _number(die, "DW_AT_decl_file")) is not None:
                file = self._lines(die.cu).file(number)
        if not (file and line) and (frames := self.frames_at(address)):
            file, line = frames[-1].file, frames[-1].line
        return (file, line) if file and line else None

    def _unit_at(self, address: int) -> CompileUnit | None:
        offset = self._listed_units.at(address)
        if offset is None:
            offset = self._all_units.at(address)
        return None if offset is None else self._dwarf.get_CU_at(offset)

    @cached_property
    def _listed_units(self) -> _ByAddress[int]:
        spans = []
        with suppress(Exception):  # the list is only a short cut
            table = self._dwarf.get_aranges()
            for each in table.entries if table else ():
                if each.begin_addr and each.length:
                    spans.append((each.begin_addr, each.begin_addr + each.length, each.info_offset))
        return _ByAddress(spans)

    @cached_property
    def _all_units(self) -> _ByAddress[int]:
        """Returns the units that .debug_aranges lacks. Clang writes no such section."""
        spans = []
        listed = self._listed_units.values
        with suppress(Exception):  # keep the units that come before the damage
            for unit in self._dwarf.iter_CUs():
                if unit.cu_offset not in listed:
                    spans += [(*each, unit.cu_offset) for each in _ranges(unit.get_top_DIE())]
        return _ByAddress(spans)


def _number(die: DIE, attribute: str) -> int | None:
    found = die.attributes.get(attribute)
    return found.value if found and isinstance(found.value, int) else None


def _string(die: DIE, attribute: str) -> str | None:
    found = die.attributes.get(attribute)
    return (
        found.value.decode(errors="replace") if found and isinstance(found.value, bytes) else None
    )


def _ranges(die: DIE) -> list[tuple[int, int]]:
    ranges = []
    low, high = _number(die, "DW_AT_low_pc"), _number(die, "DW_AT_high_pc")
    offset = _number(die, "DW_AT_ranges")
    if low is not None and high is not None:
        is_length = "addr" not in str(die.attributes["DW_AT_high_pc"].form)
        ranges.append((low, low + high if is_length else high))
    elif offset is not None and (lists := die.dwarfinfo.range_lists()):
        base = _number(die.cu.get_top_DIE(), "DW_AT_low_pc") or 0
        dropped = False
        for entry in lists.get_range_list_at_offset(offset, cast(CompileUnit, die.cu)):
            if isinstance(entry, BaseAddressEntry):
                base = entry.base_address
                dropped = base == 0 and die.cu["version"] >= 5
            elif entry.is_absolute:
                ranges.append((entry.begin_offset, entry.end_offset))
            elif not dropped:
                ranges.append((base + entry.begin_offset, base + entry.end_offset))
    # The linker leaves code that it dropped at address 0.
    return [(low, high) for low, high in ranges if 0 < low < high]


def _walk(top: DIE, enter: Callable[[DIE, list[DIE]], bool]) -> Iterator[tuple[DIE, list[DIE]]]:
    """Yields the entries below one, with their ancestors. It only moves forward, so it must end."""
    unit = top.cu
    offset, parents = top.offset + top.size, [top] if top.has_children else []
    while parents and offset < unit.cu_offset + unit.size:
        die = unit.get_DIE_from_refaddr(offset)
        offset += die.size
        if die.is_null():
            parents.pop()
            continue
        yield die, parents
        if die.has_children:
            if (end := _end(die)) and not enter(die, parents):
                offset = end
            else:
                parents.append(die)


def _end(die: DIE) -> int | None:
    """Returns the offset where an entry's children end, if the compiler gives it."""
    sibling = die.attributes.get("DW_AT_sibling")
    if sibling is None or sibling.form == "DW_FORM_ref_addr":
        return None
    end: int = die.cu.cu_offset + sibling.value
    return end if end >= die.offset + die.size else None


def _may_hold_code(die: DIE, parents: list[DIE]) -> bool:
    if die.tag in _TYPES:  # GCC puts the code of lambdas and local classes inside their types
        return any(parent.tag == _FUNCTION for parent in parents)
    return die.tag in _HOLD_CODE and "DW_AT_declaration" not in die.attributes


def _functions(unit: CompileUnit) -> _ByAddress[_Code]:
    def enter(die: DIE, parents: list[DIE]) -> bool:
        return die.tag != _INLINED and _may_hold_code(die, parents)

    spans = []
    with suppress(Exception):  # keep the functions that come before the damage
        for die, _ in _walk(unit.get_top_DIE(), enter):
            if die.tag == _FUNCTION and (ranges := _ranges(die)):
                code = _Code(die, ranges)
                spans += [(low, high, code) for low, high in ranges]
    return _ByAddress(spans)


def inlined_calls(unit: CompileUnit) -> Iterator[tuple[int, int, list[tuple[int, int]]]]:
    """Yields the file number, line and address ranges of each call that was inlined."""
    for die, _ in _walk(unit.get_top_DIE(), _may_hold_code):
        if die.tag == _INLINED and (file := _number(die, "DW_AT_call_file")) is not None:
            yield file, _number(die, "DW_AT_call_line") or 0, _ranges(die)


def _origins(die: DIE) -> list[DIE]:
    """Returns an entry, and the abstract forms and declarations from which it inherits."""
    chain = [die]
    with suppress(NotImplementedError):  # a link into a file that is absent
        while len(chain) < 8 and (links := [x for x in _LINKS if x in chain[-1].attributes]):
            chain.append(chain[-1].get_DIE_from_attribute(links[0]))
    return chain


def _name(die: DIE) -> str | None:
    origins = _origins(die)
    for each in origins:
        symbol = _string(each, "DW_AT_linkage_name") or _string(each, "DW_AT_MIPS_linkage_name")
        if symbol and symbol.startswith(("_Z", "_R")):
            return undecorated(symbol)
    name = next(filter(None, (_string(each, "DW_AT_name") for each in origins)), None)
    declared = origins[-1]
    if name is None or _number(declared.cu.get_top_DIE(), "DW_AT_language") in _C_LANGUAGES:
        return name and undecorated(name)
    for each, parents in _walk(
        declared.cu.get_top_DIE(), lambda die, _: (_end(die) or 0) > declared.offset
    ):
        if each.offset == declared.offset:
            scopes = [_scope_name(parent) for parent in parents if parent.tag in _NAMED_SCOPES]
            return "::".join([*scopes, name])
    return name


def _scope_name(die: DIE) -> str:
    names = filter(None, (_string(each, "DW_AT_name") for each in _origins(die)))
    return next(names, "(anonymous namespace)" if die.tag == "DW_TAG_namespace" else "{unnamed}")
