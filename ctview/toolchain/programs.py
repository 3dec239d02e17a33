"""Finds the file that a command runs, and tells programs from scripts."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping


def programs_named(name: str, folder: str, environment: Mapping[str, str]) -> Iterator[str]:
    """Yields the executables that the name can mean in this working folder, in PATH's order."""
    places = [""] if "/" in name else os.get_exec_path(environment)
    for place in places:
        path = os.path.join(os.path.abspath(folder), place, name)
        if os.path.isfile(path) and os.access(path, os.X_OK):
            yield path


def real_name(path: str) -> str:
    """Returns the file's name once symbolic links are followed."""
    return os.path.basename(os.path.realpath(path))


def is_elf(path: str) -> bool:
    """Says whether the file is a compiled program, and so no wrapper script."""
    return _start_of(path).startswith(b"\x7fELF")


def is_meson(path: str) -> bool:
    """Says whether the file is the Python script that starts Meson."""
    start = _start_of(path)
    return b"python" in start.partition(b"\n")[0] and b"from mesonbuild" in start


def _start_of(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(4096)
    except OSError:
        return b""
