"""Lists the global symbols of objects and archives, with `nm`."""

from __future__ import annotations

import os
import subprocess
from dataclasses import dataclass, field

from ctview.model.errors import CtviewError


@dataclass
class Symbols:
    """The global names of one object."""

    strong: set[str] = field(default_factory=set)
    weak: set[str] = field(default_factory=set)  # inline functions and templates too
    overridable: set[str] = field(default_factory=set)  # those that are declared weak
    needed: set[str] = field(default_factory=set)
    optional: set[str] = field(default_factory=set)  # weak references


def symbols_in(path: str) -> dict[str, Symbols]:
    """Returns an archive's symbols by the name of each member, or an object's under the name ''."""
    command = ["nm", "--format=sysv", "--extern-only", "--", path]
    english = {**os.environ, "LC_ALL": "C"}
    try:
        listed = subprocess.run(command, capture_output=True, env=english, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise CtviewError(f"nm cannot read {path}; is binutils installed?") from error
    members: dict[str, Symbols] = {}
    current = Symbols()
    for line in listed.stdout.decode(errors="surrogateescape").splitlines():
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
        # An inline function has a section that is named after it, or after its twin constructor.
        is_inline = "._Z" in section or "DW.ref" in name or name.startswith("__clang_")
        if not is_inline and (section or not name.startswith("_Z")):  # LTO objects have none
            symbols.overridable.add(name)
    elif not name.startswith(("__gnu_lto", "__odr_asan", "___asan")):
        symbols.strong.add(name)
