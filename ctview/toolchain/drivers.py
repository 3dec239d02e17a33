"""Asks a compiler driver what it is, where a name such as `c++` or `mpif90` does not say."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import lru_cache

from ctview.toolchain.compile import Compile, family_in_version
from ctview.toolchain.tool_queries import ToolQueries


def with_known_family(compile_: Compile) -> Compile:
    """Returns the compile with its compiler's family. It may run the compiler.

    Do not call it while a build is running: the compiler may be one of that build's outputs.
    """
    if compile_.family:
        return compile_
    return replace(compile_, family=family_in_version(version_text(compile_)))


def version_text(compile_: Compile) -> str:
    """Returns what the compiler prints for `--version`, or nothing. Each program is asked once."""
    program = compile_.program
    if "/" in program:
        program = os.path.join(compile_.folder, program)
    environment = compile_.environment or os.environ
    # A wrapper needs these to find and start the compiler behind it.
    search_path = environment.get("PATH", os.defpath)
    return _ask_version(program, search_path, environment.get("LD_LIBRARY_PATH", ""))


@lru_cache(maxsize=256)
def _ask_version(program: str, search_path: str, library_path: str) -> str:
    environment = {**os.environ, "PATH": search_path, "LD_LIBRARY_PATH": library_path}
    with ToolQueries(environment | {"LC_ALL": "C", "CCACHE_DISABLE": "1"}) as queries:
        answer = queries.ask([program, "--version"], queries.scratch)
    return answer.output if answer.ok else ""
