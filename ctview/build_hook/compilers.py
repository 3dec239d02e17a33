"""Tells a compiler from the other programs that are given a compiler's command line."""

from __future__ import annotations

import os
import re
import subprocess
from contextlib import suppress

from ctview.build_hook.kept_compiles import OBJECTS, STATE, content, key_of, write
from ctview.toolchain.compile import family_in_version, family_of

_USUAL_NAMES = re.compile(r"(?:.+-)?(?:cc|c\+\+|f77|f95)(?:-[\d.]+)?|(?:arm|amd)clang(?:\+\+)?")
_OTHER_VENDORS = re.compile(
    r"(?:icp?[xc]|ifx|ifort|(?:arm|amd)?flang(?:-new)?|nv(?:cc?|c\+\+|fortran)|hipcc|nagfor|tcc"
    r"|pg(?:cc|c\+\+|f90|fortran)|xl(?:c|C|c\+\+|f\d*)(?:_r)?|cray(?:cc|CC|ftn))(?:-[\d.]+)?"
)


def identify_compiler(program: str, state: str) -> str | None:
    """Returns GCC, CLANG, the name of another vendor's compiler, or None for any other program.

    A wrapper such as mpicc or ccache is not a compiler: ctview sees the compiler that it starts.
    """
    names = [os.path.basename(path) for path in (program, os.path.realpath(program))]
    for name in names:
        if _OTHER_VENDORS.fullmatch(name):
            return name
    if not family_of(*names) and not any(map(_USUAL_NAMES.fullmatch, names)):
        return None
    saved = os.path.join(state, OBJECTS, f"{key_of([program])}.version")
    version = b""
    with suppress(OSError):
        version = content(saved)
    if not version:
        version = ask([program, "--version"]) or b"unknown"
        write(f"{saved}.{os.getpid()}", version)
        os.replace(f"{saved}.{os.getpid()}", saved)
    return family_in_version(os.fsdecode(version)) or None


def ask(command: list[str]) -> bytes | None:
    """Runs a compiler without standing in for it. Returns its output, or None if it fails."""
    environment = {name: value for name, value in os.environ.items() if name != STATE}
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, env=environment)
    return None if done.returncode else done.stdout
