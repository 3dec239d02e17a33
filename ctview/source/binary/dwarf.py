"""Looks up functions, inlined calls and source lines in DWARF debug information."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Generic, TypeVar

from ctview.source.binary.line_table import LineTable
from ctview.source.binary.units import Abbreviation, Dwarf, Entry, Ranges, Unit
from ctview.source.function_names import undecorated
from ctview.source.lookup.results import SourceFrame

_T = TypeVar("_T")
# The numbers of DW_TAG_..., DW_AT_... and DW_LANG_...
_FUNCTION, _INLINED, _BLOCK, _NAMESPACE, _MODULE = 0x2E, 0x1D, 0x0B, 0x39, 0x1E
_TYPES = {0x02, 0x13, 0x17}  # class, structure and union
_NAME, _LANGUAGE, _DECL_FILE, _DECL_LINE, _DECLARATION = 0x03, 0x13, 0x3A, 0x3B, 0x3C
_CALL_FILE, _CALL_LINE, _LINKAGE_NAME, _MIPS_LINKAGE_NAME = 0x58, 0x59, 0x6E, 0x2007
_ABSTRACT_ORIGIN, _SPECIFICATION = 0x31, 0x47
_C_LANGUAGES = {0x01, 0x02, 0x0C, 0x1D, 0x2C}

_NAMED_SCOPES = {_NAMESPACE, _MODULE, _FUNCTION, *_TYPES}
_HOLD_CODE = {_NAMESPACE, _MODULE, _BLOCK, _FUNCTION, _INLINED}


class _AddressRanges(Generic[_T]):
    def __init__(self, spans: list[tuple[int, int, _T]]) -> None:
        self._spans = sorted(spans, key=lambda span: span[:2])
        self._starts = [span[0] for span in self._spans]
        self.values = {span[2] for span in spans}

    def at(self, address: int) -> _T | None:
        index = bisect_right(self._starts, address) - 1
        return self._spans[index][2] if index >= 0 and address < self._spans[index][1] else None


@dataclass(eq=False)
class _CodeScope:
    """The DWARF entry and the address ranges of a function or of an inlined call."""

    entry: Entry
    ranges: Ranges

    @cached_property
    def _inlined(self) -> list[_CodeScope]:
        """The calls that were inlined directly into this code. They are read on first use."""
        calls, top = [], self.entry
        with suppress(Exception):  # keep the calls that come before the damage
            for entry in top.unit.walk(top, {_INLINED}, lambda abbrev, _: abbrev.tag == _BLOCK):
                calls.append(_CodeScope(entry, entry.ranges()))
        return calls

    def call_at(self, address: int) -> _CodeScope | None:
        for call in self._inlined:
            for low, high in call.ranges:
                if low <= address < high:
                    return call
        return None


class DebugInfo:
    """Maps code addresses to functions and source lines, using DWARF.

    Each compilation unit is decoded the first time that one of its addresses is looked up.
    """

    def __init__(self, dwarf: Dwarf) -> None:
        self._dwarf = dwarf
        self._lines, self._functions = cache(LineTable), cache(_functions)
        self._name, self._scopes_in = cache(self._find_name), cache(_scopes_in)
        self._undecorated = cache(undecorated)

    def frames_at(self, address: int) -> list[SourceFrame]:
        unit = self.unit_at(address)
        if unit is None:
            return []
        nested = []
        code = self._functions(unit).at(address)
        while code:
            nested.append(code.entry)
            code = code.call_at(address)
        lines = self._lines(unit)
        file, line = lines.at(address)
        if not nested:
            return [SourceFrame(None, file, line)] if file else []
        frames = []
        for entry in reversed(nested):
            frames.append(SourceFrame(self._name(entry), file, line))
            number, line = entry.number(_CALL_FILE), entry.number(_CALL_LINE) or None
            file = None if number is None else lines.file(number)
        return frames

    def definition_at(self, address: int) -> tuple[str, int] | None:
        """Returns the file and line that define the function at an address."""
        unit = self.unit_at(address)
        if unit is None:
            return None
        code = self._functions(unit).at(address)
        file, line = None, None
        # GCC gives a definition only the attributes in which it differs from its declaration.
        for entry in _origins(code.entry) if code else ():
            line = line or entry.number(_DECL_LINE)
            if not file and (number := entry.number(_DECL_FILE)) is not None:
                file = self._lines(entry.unit.skeleton).file(number)
        if not (file and line) and (frames := self.frames_at(address)):
            file, line = frames[-1].file, frames[-1].line
        return (file, line) if file and line else None

    def unit_at(self, address: int) -> Unit | None:
        """Returns the compilation unit that has the code at an address."""
        return self._listed_units.at(address) or self._other_units.at(address)

    @cached_property
    def _listed_units(self) -> _AddressRanges[Unit]:
        spans, table = [], self._dwarf.reader("aranges")
        with suppress(Exception):  # the list is only a short cut
            while (start := table.at) < len(table.data):
                end, offset_size = table.extent()
                table.at += 2
                unit, size = self._dwarf.unit_at(table.fixed(offset_size)), table.fixed(1)
                table.at += (start - table.at) % (2 * size)
                while table.at < end:
                    low, length = table.fixed(size), table.fixed(size)
                    if low and length:
                        spans.append((low, low + length, unit))
        return _AddressRanges(spans)

    @cached_property
    def _other_units(self) -> _AddressRanges[Unit]:
        """The address ranges of the compilation units that `.debug_aranges` does not list.

        Clang does not write a `.debug_aranges` section.
        """
        spans = []
        for unit in self._dwarf.units:
            if unit not in self._listed_units.values:
                with suppress(Exception):  # keep the units that are not damaged
                    spans += [(*span, unit) for span in unit.top.ranges()]
        return _AddressRanges(spans)

    def _find_name(self, entry: Entry) -> str | None:
        origins = _origins(entry)
        for origin in origins:
            symbol = origin.text(_LINKAGE_NAME) or origin.text(_MIPS_LINKAGE_NAME)
            if symbol and symbol.startswith(("_Z", "_R")):
                return self._undecorated(_printable(symbol))
        name, declared = _own_name(entry), origins[-1]
        if name is None or declared.unit.top.number(_LANGUAGE) in _C_LANGUAGES:
            return name and undecorated(name)
        return "::".join([*map(_scope_name, self._scopes_around(declared)), name])

    def _scopes_around(self, entry: Entry) -> Iterator[Entry]:
        """Yields the namespaces, classes and functions around a DWARF entry, outermost first."""
        scope = entry.unit.top
        while True:
            inner = self._scopes_in(scope)
            before = bisect_right(inner, entry.offset, key=lambda child: child.offset)
            if not before or (scope := inner[before - 1]).offset == entry.offset:
                return
            yield scope


def _scopes_in(scope: Entry) -> list[Entry]:
    return list(scope.unit.walk(scope, _NAMED_SCOPES, lambda abbrev, _: abbrev.tag == _BLOCK))


def _may_hold_code(abbrev: Abbreviation, parents: list[Entry]) -> bool:
    if abbrev.tag in _TYPES:  # GCC puts the code of lambdas and local classes inside their types
        return parents[-1].abbrev.tag in (_FUNCTION, _BLOCK, _INLINED, *_TYPES)
    return abbrev.tag in _HOLD_CODE and _DECLARATION not in abbrev.forms


def _functions(skeleton: Unit) -> _AddressRanges[_CodeScope]:
    def enter(abbrev: Abbreviation, parents: list[Entry]) -> bool:
        return abbrev.tag != _INLINED and _may_hold_code(abbrev, parents)

    spans = []
    with suppress(Exception):  # keep the functions that come before the damage
        unit = skeleton.whole or skeleton
        for entry in unit.walk(unit.top, {_FUNCTION}, enter):
            if ranges := entry.ranges():
                code = _CodeScope(entry, ranges)
                spans += [(low, high, code) for low, high in ranges]
    return _AddressRanges(spans)


def inlined_calls(unit: Unit) -> Iterator[tuple[int, int, Ranges]]:
    """Yields the file number, line and address ranges of each call that was inlined."""
    for entry in unit.walk(unit.top, {_INLINED}, _may_hold_code):
        if (file := entry.number(_CALL_FILE)) is not None:
            yield file, entry.number(_CALL_LINE) or 0, entry.ranges()


def _origins(entry: Entry) -> list[Entry]:
    """Returns a DWARF entry, followed by the entries from which it inherits attributes.

    Those are reached through DW_AT_abstract_origin and DW_AT_specification.
    """
    chain = [entry]
    while len(chain) < 8:
        if not (origin := chain[-1].link(_ABSTRACT_ORIGIN) or chain[-1].link(_SPECIFICATION)):
            break
        chain.append(origin)
    return chain


def _own_name(entry: Entry) -> str | None:
    name = next(filter(None, (origin.text(_NAME) for origin in _origins(entry))), None)
    return name and _printable(name)


def _scope_name(entry: Entry) -> str:
    unnamed = "(anonymous namespace)" if entry.abbrev.tag == _NAMESPACE else "{unnamed}"
    return _own_name(entry) or unnamed


def _printable(name: str) -> str:
    return name.encode(errors="surrogateescape").decode(errors="replace")
