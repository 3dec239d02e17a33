"""Changes a compile so that all that it writes lands in one folder."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import replace

from ctview.toolchain.command import Argument, values_of
from ctview.toolchain.compile import CLANG, GCC, Compile
from ctview.toolchain.languages import is_fortran

# These name a file, or write to the working folder. None of them changes the code. What is
# written beside the object, as by -gsplit-dwarf or --coverage, follows it into scratch.
_WRITES = re.compile(
    r"-(?:M(?:M?D|[FTQJP])|Wp,-M.*|Wa,(?:-a\w*=|--MD).*|-?save-(?:temps|stats).*|dump(?:dir|base.*)"
    r"|aux-info|-?serialize-diagnostics|gen-cdb-fragment-path|index-store-path|time=.*|F[daA].*"
    r"|showIncludes.*|J|module|f(?:time-trace(?:=.*)?|dump-.*|opt-info.*|profile-note=.*|deps-.*"
    r"|optimization-record-file=.*|save-optimization-record.*|module-output.*|proc-stat-report.*"
    r"|modules-cache-path=.*|crash-diagnostics.*|diagnostics-(?:format|\w+-output)=.*))"
)
_VARIABLES_THAT_WRITE = re.compile(r"(?:SUNPRO_)?DEPENDENCIES(?:_OUTPUT)?|CC_(?:PRINT|LOG)_.*")
_GCC_MODULES = ("-fmodules", "-fmodules-ts")


def redirected(compile_: Compile, folder: str) -> Compile:
    """Returns the compile with its outputs in the folder, under the object's own base name."""
    moved = compile_.without(writes_a_file)
    if is_fortran(moved.source):  # its module folder is also searched for the modules of others
        modules = values_of("-J", compile_.options) + values_of("-module", compile_.options)
        moved = moved.plus(*(f"-I{each}" for each in modules))
        moved = moved.plus("-J" if moved.family == GCC else "-module", folder)
    elif moved.family == CLANG and moved.has("-fmodules"):
        moved = moved.plus(f"-fmodules-cache-path={os.path.dirname(folder)}/modules")
    name = os.path.basename(compile_.output or "") or "output.o"
    return replace(moved, output=os.path.join(folder, name))


def writes_a_file(argument: Argument) -> bool:
    """Says whether the option only asks for a side file, such as a list of dependencies."""
    return bool(_WRITES.fullmatch(argument.option))


def cannot_be_redirected(compile_: Compile) -> str | None:
    """Returns the reason, if the compile must not be run again."""
    if compile_.family == GCC and compile_.has(*_GCC_MODULES):
        return "GCC writes C++ modules into the build's folder"
    if compile_.source == "-" or compile_.path.startswith(("/dev/std", "/dev/fd/", "/proc/")):
        return "its source came through a pipe"
    return None


def environment_for(inherited: Mapping[str, str], folder: str) -> dict[str, str]:
    """Returns an environment in which a compiler neither logs nor caches, and speaks English."""
    kept = {k: v for k, v in inherited.items() if not _VARIABLES_THAT_WRITE.fullmatch(k)}
    kept.pop("MAKEFLAGS", None)  # its jobserver is gone
    return kept | {"TMPDIR": folder, "CCACHE_DISABLE": "1", "LANGUAGE": "en"}
