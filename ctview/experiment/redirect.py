"""Changes a compile so that all that it writes lands in one folder."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import replace

from ctview.experiment.gcc_modules import (
    has_modules_enabled,
    is_mapper,
    module_refusal,
    with_no_modules,
)
from ctview.experiment.gcc_profile import with_profile_beside
from ctview.toolchain.command import PASSED_ON_SIDE_FILES, Argument
from ctview.toolchain.compile import CLANG, GCC, Compile
from ctview.toolchain.drivers import version_text, with_known_family
from ctview.toolchain.languages import is_fortran

# These name a file, or write to the working folder. None of them changes the code. What is
# written beside the object, as by -gsplit-dwarf or --coverage, follows it into scratch.
_WRITES = re.compile(
    r"-(?:M(?:M?D|[FTQJP])|Wp,-M.*|Wa,(?:-a\w*=|--MD).*|-?save-(?:temps|stats).*|dump(?:dir|base.*)"
    r"|aux-info|-?serialize-diagnostics|gen-cdb-fragment-path|index-store-path|time=.*|F[daA].*"
    r"|showIncludes.*|J|module(?:-dir)?"
    r"|f(?:thin-link-bitcode=.*|module-mapper=.*|time-trace(?:=.*)?|dump-.*|opt-info.*|profile-note=.*|deps-.*"
    r"|optimization-record-file=.*|save-optimization-record.*|module-output.*|proc-stat-report.*"
    r"|modules-cache-path=.*|crash-diagnostics.*|diagnostics-(?:format|\w+-output)=.*))"
)
_VARIABLES_THAT_WRITE = re.compile(r"(?:SUNPRO_)?DEPENDENCIES(?:_OUTPUT)?|CC_(?:PRINT|LOG)_.*")
_PASSED_ON_WRITES = re.compile(r"-(?:stats-file|ftime-trace|fthin-link-bitcode)=.*")
_MODULE_FOLDER_OPTIONS = ("-J", "-module", "-module-dir")


def redirected(compile_: Compile, folder: str) -> Compile:
    """Returns the compile with its outputs in the folder, under the object's own base name."""
    output = os.path.join(folder, os.path.basename(compile_.output or "") or "output.o")
    scratch = os.path.dirname(folder)
    moved = with_profile_beside(compile_, output)
    if has_modules_enabled(moved):
        moved = with_no_modules(moved, scratch)
    moved = moved.without(lambda argument: writes_a_file(argument) and not is_mapper(argument))
    if is_fortran(moved.source):  # its module folder is also searched for the modules of others
        for argument in compile_.options:
            if argument.option in _MODULE_FOLDER_OPTIONS:
                moved = moved.plus(f"-I{argument.value}")
        moved = moved.plus(_module_folder_option(compile_), folder)
    elif moved.family == CLANG and moved.has("-fmodules"):
        moved = moved.plus(f"-fmodules-cache-path={scratch}/modules")
    return replace(moved, output=output)


def _module_folder_option(compile_: Compile) -> str:
    """Returns the option that tells this Fortran compiler where to write modules."""
    for option in _MODULE_FOLDER_OPTIONS:
        if compile_.has(option):
            return option
    if with_known_family(compile_).family == GCC or "flang" in version_text(compile_):
        return "-J"
    return "-module"  # Intel's and NVIDIA's


def writes_a_file(argument: Argument) -> bool:
    """Says whether the option only asks for a side file, such as a list of dependencies."""
    if argument.option in ("-Xclang", "-Xpreprocessor"):
        value = argument.value or ""
        return value in PASSED_ON_SIDE_FILES or bool(_PASSED_ON_WRITES.fullmatch(value))
    return bool(_WRITES.fullmatch(argument.option))


def cannot_be_redirected(compile_: Compile) -> str | None:
    """Returns the reason, if the compile must not be run again."""
    if has_modules_enabled(compile_) and (reason := module_refusal(compile_)):
        return reason
    if compile_.source == "-" or compile_.path.startswith(("/dev/std", "/dev/fd/", "/proc/")):
        return "its source came through a pipe"
    return None


def environment_for(inherited: Mapping[str, str], folder: str) -> dict[str, str]:
    """Returns an environment in which a compiler neither logs nor caches, and speaks English."""
    kept = {k: v for k, v in inherited.items() if not _VARIABLES_THAT_WRITE.fullmatch(k)}
    kept.pop("MAKEFLAGS", None)  # its jobserver is gone
    return kept | {"TMPDIR": folder, "CCACHE_DISABLE": "1", "LANGUAGE": "en"}
