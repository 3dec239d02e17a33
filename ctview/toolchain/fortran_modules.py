"""Finds the modules that a Fortran source defines and uses."""

import re
from contextlib import suppress
from typing import NamedTuple

_MODULE = re.compile(r"^[ \t]*module[ \t]+(\w+)[ \t\r]*(?:[!;]|$)", re.MULTILINE)
_SUBMODULE = re.compile(r"^[ \t]*submodule *\( *(\w+)[^)]*\) *(\w+)", re.MULTILINE)
_USE = re.compile(r"^[ \t]*use\b(?: *, *\w+)?[ :]*(\w+)", re.MULTILINE)


class Modules(NamedTuple):
    """Names in lower case, as compilers spell their files. A submodule's is `parent@name`."""

    defined: set[str]
    used: set[str]


def modules_of(path: str) -> Modules:
    """Scans the source. One that cannot be read has none."""
    text = ""
    with suppress(OSError), open(path, encoding="latin-1") as file:
        text = file.read().lower()
    inner = _SUBMODULE.findall(text)
    defined = {*_MODULE.findall(text), *map("@".join, inner)}
    return Modules(defined, {*_USE.findall(text), *(parent for parent, _ in inner)})
