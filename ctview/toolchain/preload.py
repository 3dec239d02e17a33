"""Builds a small C library at run time, and adds it to a build's LD_PRELOAD."""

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
        raise CtviewError(
            "ctview's LD_PRELOAD library needs Linux, and cc, gcc or clang on the PATH"
        )
    command = [compiler, "-shared", "-fPIC", "-w", *options, "-x", "c", "-", "-o", str(library)]
    done = subprocess.run(command, input=source, capture_output=True, text=True, errors="replace")
    if done.returncode:
        cause = done.stderr.strip()[-300:]
        raise CtviewError(f"{compiler} cannot build ctview's LD_PRELOAD library: {cause}")


def is_preloadable(path: Path) -> bool:
    """Returns whether the path can be put in LD_PRELOAD, which is split at spaces and colons."""
    return not re.search(r"[ :]", str(path))


def preload_list(library: Path, environment: Mapping[str, str]) -> str:
    """Returns a value for LD_PRELOAD with the library appended to the environment's own list."""
    if PRELOAD in environment:
        return f"{environment[PRELOAD]}:{library}"
    return str(library)


def c_string(text: str) -> str:
    """Returns the text as a C string literal, with every byte escaped."""
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(text)) + '"'
