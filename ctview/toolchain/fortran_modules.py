"""Finds the modules that a Fortran source defines and uses."""

import re
from contextlib import suppress
from typing import NamedTuple

_MODULE = re.compile(r"^[ \t]*module[ \t]+(\w+)[ \t\r]*(?:[!;]|$)", re.MULTILINE)
_SUBMODULE = re.compile(r"^[ \t]*submodule *\( *(\w+)[^)]*\) *(\w+)", re.MULTILINE)
_USE = re.compile(r"^[ \t]*use\b(?: *, *\w+)?[ :]*(\w+)", re.MULTILINE)


class Modules(NamedTuple):
    """The names of the modules that a Fortran source defines and uses.

    Names are in lower case, like the compiler's .mod files. A submodule is named `parent@name`.
    """

    defined: set[str]
    used: set[str]


def modules_of(path: str) -> Modules:
    """Returns the modules that a Fortran file defines and uses, or none if it is unreadable."""
    text = ""
    with suppress(OSError), open(path, encoding="latin-1") as file:
        text = file.read().lower()
    submodules = _SUBMODULE.findall(text)
    defined = {*_MODULE.findall(text), *map("@".join, submodules)}
    return Modules(defined, {*_USE.findall(text), *(parent for parent, _ in submodules)})
