"""Lists the symbols of object files, libraries and programs, with `nm`."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field

from ctview.source.run_tool import ToolError, stream_tool

# Each linker defines these itself, and linkers differ in which of them they export.
_LINKER_SYMBOL = re.compile(
    r"_{0,2}(?:e(?:nd|data|text)|(?:bss|data|executable|ehdr)_(?:start|end)|bss_end|dso_handle)_*"
    r"|_(?:init|fini|start|DYNAMIC|GLOBAL_OFFSET_TABLE_|_TMC_END__)"
)


@dataclass
class Symbols:
    """The global symbols that one object file defines and refers to."""

    strong: set[str] = field(default_factory=set)
    weak: set[str] = field(default_factory=set)  # inline functions and templates too
    overridable: set[str] = field(default_factory=set)  # those that are declared weak
    needed: set[str] = field(default_factory=set)
    optional: set[str] = field(default_factory=set)  # weak references


def run_nm(path: str, *options: str) -> list[str]:
    """Returns the lines that `nm` prints for a file. Raises ToolError if `nm` fails."""
    chunks = stream_tool("nm", [*options, "--", path], install_hint="install binutils")
    return os.fsdecode(b"".join(chunks)).splitlines()


def exported_symbols(path: str) -> frozenset[str] | None:
    """Returns the dynamic symbols that a program or shared library exports, or None on an error."""
    try:
        rows = map(str.split, run_nm(path, "-DP", "--defined-only"))
    except ToolError:
        return None
    # `A` marks a version's name. One `@` in a program marks its copy of a library's variable.
    is_library = ".so" in os.path.basename(path)
    names = (row[0] for row in rows if len(row) > 1 and row[1] != "A")
    own = (name for name in names if is_library or name.count("@") != 1)
    return frozenset(name for name in own if not _LINKER_SYMBOL.fullmatch(name.partition("@")[0]))


def symbols_in(path: str) -> dict[str, Symbols]:
    """Returns the global symbols of each member of a static library, keyed by member name.

    For an object file, the only key is "". Raises ToolError if `nm` fails.
    """
    members: dict[str, Symbols] = {}
    current = Symbols()
    for line in run_nm(path, "--format=sysv", "--extern-only"):
        if line.startswith("Symbols from "):
            member = line.removeprefix(f"Symbols from {path}").removesuffix(":")[1:-1]
            current = members.setdefault(member, Symbols())
        elif len(fields := [text.strip() for text in line.split("|")]) == 7:
            _add(current, name=fields[0], kind=fields[2], section=fields[6])
    return members


def _add(symbols: Symbols, name: str, kind: str, section: str) -> None:
    if kind == "U":
        symbols.needed.add(name)
    elif kind in "wv":
        symbols.optional.add(name)
    elif kind in "WVu":
        symbols.weak.add(name)
        # An inline function's section is named after it, or after another variant of its
        # constructor.
        is_inline = "._Z" in section or "DW.ref" in name or name.startswith("__clang_")
        if not is_inline and (section or not name.startswith("_Z")):  # LTO objects have none
            symbols.overridable.add(name)
    elif not name.startswith(("__gnu_lto", "__odr_asan", "___asan")):
        symbols.strong.add(name)
