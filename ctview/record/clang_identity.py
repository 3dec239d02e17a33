"""Asks a Clang for its version, its target and the configuration files that it loads."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ctview.toolchain.tool_queries import ToolQueries

_FIRST_WITH_TRACE_PATH = 16
_VERSION = re.compile(r"\bclang version (\d+)")
_TARGET = re.compile(r"^Target: (.*)", re.MULTILINE)
_CONFIGURATION = re.compile(r"^Configuration file: (.*)", re.MULTILINE)
_FRONT_END = re.compile(r'^ "(.*?)" "-cc1"', re.MULTILINE)


@dataclass(frozen=True)
class ClangIdentity:
    """What a Clang says of itself."""

    version: int
    target: str
    configuration_files: tuple[str, ...]
    front_end: str  # the program that compiles, which is another file behind a wrapper

    @property
    def takes_trace_path(self) -> bool:
        """Whether it knows `-ftime-trace=PATH`, and loads more than one configuration file."""
        return self.version >= _FIRST_WITH_TRACE_PATH


def clang_identity(
    queries: ToolQueries, program: str, options: Sequence[str] = (), folder: str = "."
) -> ClangIdentity | None:
    """Returns None if the program does not answer as Clang does. Options may select a target."""
    text = queries.ask([program, *options, "-###", "-c", "-x", "c", "/dev/null"], folder).errors
    version, target, front_end = (
        _VERSION.search(text),
        _TARGET.search(text),
        _FRONT_END.search(text),
    )
    if not (version and target and front_end):
        return None
    files = tuple(_CONFIGURATION.findall(text))
    return ClangIdentity(int(version[1]), target[1], files, front_end[1])
