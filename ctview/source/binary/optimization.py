"""Detects from DWARF whether a source file was compiled without optimization."""

from __future__ import annotations

import re

from ctview.source.binary.units import Unit

# The numbers of DW_TAG_... and DW_AT_...
_FUNCTION, _INLINED, _BLOCK, _NAMESPACE, _MODULE = 0x2E, 0x1D, 0x0B, 0x39, 0x1E
_PARAMETER, _VARIABLE = 0x05, 0x34
_LOCATION, _PRODUCER, _FRAME_BASE = 0x02, 0x25, 0x40
_ALL_CALLS = (0x7A, 0x2117)  # DWARF 5's, and GNU's for DWARF 4
_LOCATION_LISTS = (0x17, 0x22)  # DW_FORM_sec_offset, DW_FORM_loclistx

_GCC = re.compile(r"GNU (C|Fortran|GIMPLE)\S* .*? -")  # with its flags
_CLANG = re.compile(r"\bclang version (?:1[1-9]|[2-9]\d)\.")


def is_unoptimized(skeleton: Unit) -> bool:
    """Returns whether a compilation unit was definitely compiled at -O0.

    GCC records its flags in the DWARF. Clang does not, so the evidence for Clang is call site
    information, which Clang writes only when it optimizes. `skeleton` is an ordinary unit, or the
    stub that -gsplit-dwarf leaves in a program.
    """
    unit = skeleton.whole
    if unit is None:
        return False
    producer = unit.top.text(_PRODUCER) or ""
    levels = re.findall(r" -O(\S*)", producer)
    if gcc := _GCC.match(producer):
        if gcc[1] != "GIMPLE":
            return levels[-1:] in ([], ["0"])
        # With LTO these are the flags of the link, and each function keeps those of its compile.
        return set(levels) <= {"0"} and _keeps_variables_in_place(unit, ())
    if _CLANG.search(producer) and unit.version >= 4:
        return _keeps_variables_in_place(unit, _ALL_CALLS)
    return False


def _keeps_variables_in_place(unit: Unit, signs: tuple[int, ...]) -> bool:
    """Returns whether a compilation unit's variables have fixed locations, as they do at -O0.

    `signs` lists DWARF attributes (DW_AT codes) that indicate optimized code. The result is False
    if any function or variable has one of them. It is also False if a variable has a DWARF location
    list, or if there are no variables.
    """
    holders = (_NAMESPACE, _MODULE, _FUNCTION, _INLINED, _BLOCK)
    tags, has_frames, has_variables = (_FUNCTION, _PARAMETER, _VARIABLE), False, False
    for entry in unit.walk(unit.top, tags, lambda abbrev, _: abbrev.tag in holders):
        attributes = entry.abbrev.forms
        if attributes.get(_LOCATION) in _LOCATION_LISTS or attributes.keys() & signs:
            return False
        has_frames |= _FRAME_BASE in attributes
        has_variables |= _LOCATION in attributes
    return has_frames and has_variables
