"""Lets GCC compile a source again under `-fmodules-ts`, provided that it uses no module.

CMake gives that option to every C++20 source. With an empty module map, GCC itself refuses a
source that exports or imports a module, and so writes no compiled module interface.
"""

from __future__ import annotations

import os
import re
from pathlib import Path

from ctview.toolchain.command import Argument
from ctview.toolchain.compile import GCC, Compile
from ctview.toolchain.forced_includes import forced_includes

USES_MODULES = "it exports or imports a C++ module, and ctview cannot compile those again with GCC"
_HEADER_UNITS = "the build has C++ header units, and ctview cannot compile with those again"
_CMAKE_MAP = ".modmap"
_ENABLING = ("-fmodules", "-fmodules-ts")
_MAPPER = "-fmodule-mapper="
_MAPPER_IS_NO_FILE = re.compile(r"[|=<]|.*:\d+$")  # a program, a socket or a pipe
_UNKNOWN_MODULE = re.compile(r"error: unknown compiled module interface", re.IGNORECASE)


def has_modules_enabled(compile_: Compile) -> bool:
    """Says whether it is a compile by GCC with C++ modules switched on."""
    return compile_.family == GCC and compile_.has(*_ENABLING)


def module_refusal(compile_: Compile) -> str | None:
    """Returns the reason, if the build's module map shows that the source may use a module."""
    mapper = _mapper_of(compile_)
    if _MAPPER_IS_NO_FILE.match(mapper):
        return "its C++ modules come from a mapper program, which ctview does not run"
    if not mapper:  # GCC turns an `#include` into an import if it finds the header's unit here
        cache = Path(compile_.folder, "gcm.cache")
        if cache.is_dir() and any(path.is_dir() for path in cache.iterdir()):
            return _HEADER_UNITS
        return None
    path = Path(compile_.folder, mapper.partition("?")[0])
    if not path.is_file():  # CMake writes it during the build
        return None
    names = _module_names(path)
    if mapper.endswith(_CMAKE_MAP):  # it lists the modules of this one source
        return USES_MODULES if names else None
    return _HEADER_UNITS if any(b"/" in name for name in names) else None


def with_no_modules(compile_: Compile, scratch: str) -> Compile:
    """Returns the compile in a form that can neither read nor write a module.

    GCC makes and uses no precompiled header while modules are on. So a trial of one compiles as
    CMake does once CXX_SCAN_FOR_MODULES is off.
    """
    tries_header = compile_.is_precompiling or any(
        header.startswith(scratch) for header in forced_includes(compile_)
    )
    unmapped = compile_.without(is_mapper)
    if tries_header and _mapper_of(compile_).endswith(_CMAKE_MAP):
        return unmapped.without(lambda argument: argument.option in _ENABLING)
    return unmapped.plus(f"{_MAPPER}{os.devnull}")


def is_module_error(diagnostics: str) -> bool:
    """Says whether GCC failed because the empty module map lacks a module."""
    return bool(_UNKNOWN_MODULE.search(diagnostics))


def is_mapper(argument: Argument) -> bool:
    """Says whether the option names a module map. CMake gives each source its own."""
    return argument.option.startswith(_MAPPER)


def _mapper_of(compile_: Compile) -> str:
    for argument in reversed(compile_.options):
        if is_mapper(argument):
            return argument.option.removeprefix(_MAPPER)
    return (compile_.environment or os.environ).get("CXX_MODULE_MAPPER", "")


def _module_names(module_map: Path) -> list[bytes]:
    lines = (line.split() for line in module_map.read_bytes().splitlines())
    return [words[0] for words in lines if words and words[0] != b"$root"]
