"""Finds executables in PATH, and distinguishes compiled programs from scripts."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping


def programs_named(name: str, folder: str, environment: Mapping[str, str]) -> Iterator[str]:
    """Yields each executable that the command name could refer to, in the order of PATH.

    Relative paths are resolved against the working directory `folder`.
    """
    places = [""] if "/" in name else os.get_exec_path(environment)
    for place in places:
        path = os.path.join(os.path.abspath(folder), place, name)
        if os.path.isfile(path) and os.access(path, os.X_OK):
            yield path


def real_name(path: str) -> str:
    """Returns the file's base name after resolving symbolic links."""
    return os.path.basename(os.path.realpath(path))


def is_elf(path: str) -> bool:
    """Returns whether the file is an ELF binary, rather than a wrapper script for example."""
    return _start_of(path).startswith(b"\x7fELF")


def is_meson(path: str) -> bool:
    """Returns whether the file is the Python script that starts Meson."""
    start = _start_of(path)
    return b"python" in start.partition(b"\n")[0] and b"from mesonbuild" in start


def _start_of(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(4096)
    except OSError:
        return b""
