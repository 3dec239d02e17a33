"""Rewrites a compile's options so that all its output files go to one folder."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ctview.toolchain.command import PASSED_ON_SIDE_FILES, Argument
from ctview.toolchain.compile import CLANG, GCC, Compile
from ctview.toolchain.forced_includes import forced_includes
from ctview.toolchain.languages import is_fortran
from ctview.toolchain.tool_queries import version_text, with_known_family

# Options that name an extra output file, or write one to the working directory. None affects the
# generated code. Files written beside the object, as by -gsplit-dwarf or --coverage, move with it.
_WRITES = re.compile(
    r"-(?:M(?:M?D|[FTQJP])|Wp,-M.*|Wa,(?:-a\w*=|--MD).*|-?save-(?:temps|stats).*|dump(?:dir|base.*)"
    r"|aux-info|-?serialize-diagnostics|gen-cdb-fragment-path|index-store-path|time=.*|F[daA].*"
    r"|showIncludes.*|J|module(?:-dir)?"
    r"|f(?:thin-link-bitcode=.*|module-mapper=.*|time-trace(?:=.*)?|dump-.*|opt-info.*|profile-note=.*|deps-.*"
    r"|optimization-record-file=.*|save-optimization-record.*|module-output.*|proc-stat-report.*"
    r"|modules-cache-path=.*|crash-diagnostics.*|diagnostics-(?:format|\w+-output)=.*))"
)
_LOG_VARIABLES = re.compile(r"(?:SUNPRO_)?DEPENDENCIES(?:_OUTPUT)?|CC_(?:PRINT|LOG)_.*")
_PASSED_ON_WRITES = re.compile(r"-(?:stats-file|ftime-trace|fthin-link-bitcode)=.*")
_MODULE_FOLDER_OPTIONS = ("-J", "-module", "-module-dir")
_USES_MODULES = (
    "it exports or imports a C++ module, and ctview cannot rerun such a compile with GCC"
)
_HEADER_UNITS = "the build uses C++ header units, and ctview cannot rerun such compiles"
_CMAKE_MAP = ".modmap"
_ENABLING = ("-fmodules", "-fmodules-ts")
_MAPPER = "-fmodule-mapper="
_MAPPER_IS_NO_FILE = re.compile(r"[|=<]|.*:\d+$")  # a program, a socket or a pipe
_UNKNOWN_MODULE = re.compile(r"error: unknown compiled module interface", re.IGNORECASE)
_PROFILE_USE, _PROFILE_DIR = "-fprofile-use=", "-fprofile-dir="
_PROFILE_PREFIX = "-fprofile-prefix-path="


def redirected(compile_: Compile, folder: str) -> Compile:
    """Returns a copy of the compile command that writes only to `folder`.

    The object file keeps its base name.
    """
    output = os.path.join(folder, os.path.basename(compile_.output or "") or "output.o")
    scratch = os.path.dirname(folder)
    moved = _with_profile_beside(compile_, output)
    if _has_modules_enabled(moved):
        moved = _with_no_modules(moved, scratch)
    moved = moved.without(lambda argument: writes_a_file(argument) and not _is_mapper(argument))
    # The original module folder must still be searched for other modules.
    if is_fortran(moved.source):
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
    """Returns whether the option only requests an extra output, such as a dependency file."""
    if argument.option in ("-Xclang", "-Xpreprocessor"):
        value = argument.value or ""
        return value in PASSED_ON_SIDE_FILES or bool(_PASSED_ON_WRITES.fullmatch(value))
    return bool(_WRITES.fullmatch(argument.option))


def cannot_be_redirected(compile_: Compile) -> str | None:
    """Returns the reason why the compile cannot safely be rerun, or None if it can."""
    if _has_modules_enabled(compile_) and (reason := _module_refusal(compile_)):
        return reason
    if compile_.source == "-" or compile_.path.startswith(("/dev/std", "/dev/fd/", "/proc/")):
        return "its source was read from a pipe"
    return None


def environment_for(inherited: Mapping[str, str], folder: str) -> dict[str, str]:
    """Returns the environment for rerunning a compile, with temporary files in `folder`.

    The environment disables ccache and selects English diagnostics. Variables that make a compiler
    write logs are removed.
    """
    kept = {name: inherited[name] for name in inherited if not _LOG_VARIABLES.fullmatch(name)}
    kept.pop("MAKEFLAGS", None)  # the build's jobserver no longer exists
    return kept | {"TMPDIR": folder, "CCACHE_DISABLE": "1", "LANGUAGE": "en"}


def _has_modules_enabled(compile_: Compile) -> bool:
    """Returns whether the compile uses GCC with C++ modules enabled."""
    return compile_.family == GCC and compile_.has(*_ENABLING)


def _module_refusal(compile_: Compile) -> str | None:
    """Returns why a GCC compile with C++ modules enabled cannot be rerun, or None if it can.

    The option that enables modules is harmless by itself. A rerun is refused only if the source
    might really use a module. This is judged from the module mapper and the `gcm.cache` folder.
    """
    mapper = _mapper_of(compile_)
    if _MAPPER_IS_NO_FILE.match(mapper):
        return "its C++ modules come from a module mapper program, which ctview does not run"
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
        return _USES_MODULES if names else None
    return _HEADER_UNITS if any(b"/" in name for name in names) else None


def _with_no_modules(compile_: Compile, scratch: str) -> Compile:
    """Returns a GCC compile command that cannot read or write a C++ module.

    CMake passes `-fmodules-ts` for every C++20 source. The returned command normally has an empty
    module map. GCC then rejects a source that exports or imports a module, and so writes no
    compiled module interface.

    GCC ignores precompiled headers when modules are enabled. So a CMake compile that builds a
    precompiled header, or uses one from the folder `scratch`, has modules disabled instead.
    CXX_SCAN_FOR_MODULES=OFF has the same effect.
    """
    tries_header = compile_.is_precompiling or any(
        header.startswith(scratch) for header in forced_includes(compile_)
    )
    unmapped = compile_.without(_is_mapper)
    if tries_header and _mapper_of(compile_).endswith(_CMAKE_MAP):
        return unmapped.without(lambda argument: argument.option in _ENABLING)
    return unmapped.plus(f"{_MAPPER}{os.devnull}")


def explain_module_error(diagnostics: str) -> str:
    """Returns a failed compile's diagnostics, or a clearer reason if it needs a C++ module."""
    return _USES_MODULES if _UNKNOWN_MODULE.search(diagnostics) else diagnostics


def _is_mapper(argument: Argument) -> bool:
    """Returns whether the option is `-fmodule-mapper=`, which CMake sets for each source."""
    return argument.option.startswith(_MAPPER)


def _mapper_of(compile_: Compile) -> str:
    environment = compile_.environment or os.environ
    return _last_value(compile_, _MAPPER) or environment.get("CXX_MODULE_MAPPER", "")


def _module_names(module_map: Path) -> list[bytes]:
    lines = (line.split() for line in module_map.read_bytes().splitlines())
    return [words[0] for words in lines if words and words[0] != b"$root"]


def _with_profile_beside(compile_: Compile, output: str) -> Compile:
    """Keeps GCC's `-fprofile-use` working when the object file is redirected to `output`.

    GCC finds the `.gcda` profile by the object file's path. So this creates a symbolic link to the
    profile beside `output`. Returns the compile command without the options that would make GCC
    look elsewhere.
    """
    reads_profile = compile_.has("-fprofile-use", "-fbranch-probabilities")
    if compile_.family != GCC or not (reads_profile or _last_value(compile_, _PROFILE_USE)):
        return compile_
    data = next(filter(os.path.isfile, _gcda_paths(compile_)), None)
    if data is None:
        return compile_
    with suppress(FileExistsError):
        os.symlink(data, f"{os.path.splitext(output)[0]}.gcda")
    words: list[str] = []
    for argument in compile_.options:
        if argument.option.startswith(_PROFILE_USE):
            words.append("-fprofile-use")  # in the same place, as later options can undo parts
        elif not argument.option.startswith((_PROFILE_DIR, _PROFILE_PREFIX)):
            words += argument.words
    return compile_.without(lambda _: True).plus(*words)


def _gcda_paths(compile_: Compile) -> Iterator[str]:
    """Yields the paths at which GCC may look for a compile's `.gcda` profile data.

    `compile_` is the user's original command, before its output is redirected.
    """
    stem = os.path.splitext(compile_.output or "")[0]
    absolute = os.path.join(compile_.folder, stem)
    place = _last_value(compile_, _PROFILE_USE, _PROFILE_DIR)
    if not place:
        yield f"{absolute}.gcda"
        return
    place = os.path.join(compile_.folder, place)
    if os.path.isabs(stem):
        yield f"{place}{stem}.gcda"
    for folder in (compile_.folder, os.path.realpath(compile_.folder)):
        name = os.path.join(folder, stem)
        prefix = _last_value(compile_, _PROFILE_PREFIX)
        if prefix and name.startswith(prefix):
            name = name.removeprefix(prefix).lstrip("/")
        mangled = "#".join("^" if part == ".." else part for part in name.split("/"))
        yield f"{place}/{mangled}.gcda"


def _last_value(compile_: Compile, *options: str) -> str:
    for argument in reversed(compile_.options):
        if argument.option.startswith(options):
            return argument.option.partition("=")[2]
    return ""
