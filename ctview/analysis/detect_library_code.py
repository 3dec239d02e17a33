"""Tells the user's own code from that of the system and of third parties."""

from __future__ import annotations

import re
from functools import cache

from ctview.model.profile import Profile
from ctview.source.rust_names import is_standard_library
from ctview.source.system_paths import IN_SYSTEM_FILE, is_system_path

LIBRARY = "[library]"  # starts the name of a row that stands for hidden code
CODE_VIEWS = (
    *("headers", "templates", "instantiations", "constexpr"),
    *("classes", "functions", "function_sets", "lines"),
)
_SCOPE = re.compile(r"(?>[\w*&]+ )*+([\w]+)(::)?")
_AFTER_A_TYPE = re.compile(r" (?<!, )|\(|operator")  # or the end of a function's name
_NAMESPACES_OF_FOLDERS = {"gtest": "testing", "gmock": "testing", "catch2": "Catch"}
_NOT_LIBRARIES = {"usr", "include", "lib", "local", "opt", "src", "bits", "detail", "internal"}


class Ownership:
    """Decides whether a function, template or header is library code (system or third-party).

    Code whose file is unknown is judged by its namespace. For example, `Eigen::` counts as a
    library namespace if the profile has library headers in a folder named `Eigen/`.
    """

    def __init__(self, profile: Profile) -> None:
        self._entries = entries = profile.entries
        self._is_system = cache(is_system_path)
        folders: dict[bool, set[str]] = {True: set(), False: set()}
        for header in profile.views.get("headers", ()):
            path = entries.file[header] or ""
            inside = path.rpartition("include/")[2] if self._is_system(path) else path
            folders[self._is_system(path)].update(inside.split("/")[:-1][-4:])
        libraries = folders[True] - folders[False] - _NOT_LIBRARIES
        self._namespaces = {"std", *(_NAMESPACES_OF_FOLDERS.get(name, name) for name in libraries)}

    def is_foreign(self, entry: int, name: str | None = None) -> bool:
        """Returns whether a table row, such as a function, is system or third-party code.

        Pass the row's `name` if it is at hand, to avoid reading it again.
        """
        entries = self._entries
        if entries.view[entry] not in CODE_VIEWS:
            return False
        if entries.notes.get(entry, "").startswith(IN_SYSTEM_FILE):
            return True
        if file := entries.file[entry]:
            return self._is_system(file)
        name = entries.name[entry] if name is None else name
        if is_standard_library(name):
            return True
        scope = _SCOPE.match(_without_return_type(name))
        if scope is None:
            return False
        is_fortran_module = "_MOD_" in scope[1]
        reserved = scope[1].startswith("__") and not is_fortran_module
        return reserved or bool(scope[2] and scope[1] in self._namespaces)


def _without_return_type(name: str) -> str:
    """Strips the return type from a C++ function's name.

    Otherwise `std::string mine<int>()` would seem to be in the namespace `std`.
    """
    if not name.rstrip(" const&").endswith(")"):
        return name
    text = name.replace("(anonymous namespace)", "_" * 21)
    depth = counted_to = start = 0
    for mark in _AFTER_A_TYPE.finditer(text):
        end = mark.end()
        depth += text.count("<", counted_to, end) - text.count(">", counted_to, end)
        counted_to = end
        if depth == 0:
            if mark[0] != " ":
                break
            start = end
    return name[start:]
