"""Compares the symbols of a changed compile's object with those of the objects it replaces."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Sequence
from typing import NamedTuple

from ctview.source.demangle import demangle

# What an optimizer may begin to call by itself: C functions, operator new, and anything in std.
_MAY_APPEAR = re.compile(
    r"(?!_Z)|_Z(?:T[A-Z]|G[VR]|Z)?N?K?(?:S[tabsiod]|9__gnu_cxx|10__cxxabiv1)|_Z[nd][wal]"
)


class Symbols(NamedTuple):
    """The global names of an object."""

    defined: frozenset[str]  # once in a program, and so not inline functions or templates
    weak: frozenset[str]
    needed: frozenset[str]


def symbols_of(path: str) -> Symbols | None:
    """Returns what `nm` lists, or None if it cannot."""
    try:
        listed = subprocess.run(["nm", "-gP", "--", path], capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return None
    rows = [line.split()[:2] for line in listed.decode(errors="replace").splitlines()]
    rows = [row for row in rows if len(row) == 2 and not row[0].startswith("__gnu_lto")]
    return Symbols(
        *(
            frozenset(name for name, kind in rows if kind in kinds)
            for kinds in ("ABCDGRSTi", "VWu", "U")
        )
    )


def changed_symbol(members: Sequence[Symbols], whole: Symbols) -> tuple[int, str] | None:
    """Returns the member most likely at fault, and what changed."""
    defined = frozenset[str]().union(*(each.defined for each in members))
    for number, member in enumerate(members):
        if lost := member.defined - whole.defined:
            return number, f"`{demangle(min(lost))}` would no longer be defined"
    if gained := whole.defined - defined:
        return len(members) - 1, f"`{demangle(min(gained))}` would be newly defined"
    known = defined.union(*(each.needed | each.weak for each in members))
    if new := [name for name in whole.needed - known if not _MAY_APPEAR.match(name)]:
        return len(members) - 1, f"`{demangle(min(new))}` would be newly called"
    return None
