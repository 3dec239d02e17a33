"""Queries a Clang executable for its version, its target and the configuration files it loads."""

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
    """A Clang's major version, target and configuration files, as `clang -###` prints them."""

    version: int
    target: str
    configuration_files: tuple[str, ...]
    front_end: str  # the executable that really compiles, which differs behind a wrapper

    @property
    def takes_trace_path(self) -> bool:
        """Whether this is Clang 16 or later, which has `-ftime-trace=PATH` and multiple config
        files.
        """
        return self.version >= _FIRST_WITH_TRACE_PATH


def clang_identity(
    queries: ToolQueries, program: str, options: Sequence[str] = (), folder: str = "."
) -> ClangIdentity | None:
    """Runs `program -###`, and returns its version, target and configuration files.

    Returns None if the output is not Clang's. `options` may select a target.
    """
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
