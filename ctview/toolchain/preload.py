"""Builds a small C library at run time, and names it in a build's LD_PRELOAD."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from ctview.model.errors import CtviewError

PRELOAD = "LD_PRELOAD"


def build_library(source: str, library: Path, *options: str) -> None:
    """Compiles C source text into a shared library, or raises CtviewError."""
    compiler = next(filter(None, map(shutil.which, ("cc", "gcc", "clang", "gfortran"))), None)
    if sys.platform != "linux" or not compiler:
        raise CtviewError("preloading a library needs Linux, and cc, gcc or clang on the PATH")
    command = [compiler, "-shared", "-fPIC", "-w", *options, "-x", "c", "-", "-o", str(library)]
    done = subprocess.run(command, input=source, capture_output=True, text=True, errors="replace")
    if done.returncode:
        cause = done.stderr.strip()[-300:]
        raise CtviewError(f"{compiler} cannot build a library to preload: {cause}")


def is_preloadable(path: Path) -> bool:
    """Says whether LD_PRELOAD can hold the path. The loader splits it at blanks and colons."""
    return not re.search(r"[ :]", str(path))


def preload_list(library: Path, environment: Mapping[str, str]) -> str:
    """Returns the value of LD_PRELOAD that loads the library after the user's own."""
    if PRELOAD in environment:
        return f"{environment[PRELOAD]}:{library}"
    return str(library)


def c_string(text: str) -> str:
    """Returns the text as a string literal of C."""
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(text)) + '"'
