"""Reads a compile's levels of optimization and of debug information."""

from __future__ import annotations

import re

from ctview.toolchain.compile import Compile

_OPTIMIZATION = re.compile(r"-O(?:\d*|[sgz]|fast)")
_FULL_DEBUG = re.compile(r"-g(?:gdb|lldb)?[23]?|-gdwarf(?:-\d)?|-gfull")
_LESS_DEBUG = re.compile(r"-g(?:gdb)?[01]|-gline-\w+-only|-gmlt|-gtoggle")


def optimization(compile_: Compile) -> str:
    """Returns the `-O` option that is in force."""
    return _last(compile_, _OPTIMIZATION) or "-O0"


def has_full_debug_info(compile_: Compile) -> bool:
    """Says whether the compile describes types and variables."""
    return bool(_FULL_DEBUG.fullmatch(_last(compile_, _FULL_DEBUG, _LESS_DEBUG)))


def has_lto(compile_: Compile) -> bool:
    """Says whether the compile leaves most optimizing to the link."""
    return _last(compile_, re.compile(r"-f(?:no-)?lto(?:=.*)?")).startswith("-flto")


def _last(compile_: Compile, *patterns: re.Pattern[str]) -> str:
    options = (each.option for each in reversed(compile_.options))
    return next((each for each in options if any(p.fullmatch(each) for p in patterns)), "")
