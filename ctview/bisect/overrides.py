"""Finds the lines for CMakeLists.txt or a makefile that give one file the --good flags."""

from __future__ import annotations

import os
import re
import shlex
from pathlib import Path
from typing import NamedTuple

from ctview.bisect.session import Mix, Request, Session
from ctview.build_hook.build import Compiled
from ctview.build_hook.make_probe import FLAG_VARIABLES, appending_line
from ctview.toolchain.quoting import for_cmake

CMAKE, MAKE = "cmake", "make"
_CMAKE_OBJECT = re.compile(r".*/CMakeFiles/([^/]+)\.dir/.+")
_CMAKE_SOURCE_FOLDER = re.compile(rb"^CMAKE_HOME_DIRECTORY:INTERNAL=(.+)$", re.MULTILINE)


class Override(NamedTuple):
    """A CMake or make line that gives one source file the --good flags.

    If no such line can be suggested, `obstacle` says why.
    """

    file: str
    tool: str = ""  # CMAKE or MAKE
    folder: str = ""  # of the top-level CMakeLists.txt, or where make runs
    line: str = ""
    obstacle: str = ""


def safe_flags(request: Request) -> tuple[list[str], list[str]]:
    """Works out how to undo the --bad flags for one file by appending flags to its command.

    Returns (the flags to append, the --bad flags that no appended flag can undo). Appending the
    --good flags alone is not enough: a later -O1 replaces -O3, but leaves -ffast-math on.
    """
    replaced = set(map(_setting_of, request.good))
    extra = [flag for flag in request.bad if _setting_of(flag) not in replaced]
    undone = [flag for flag in extra if re.fullmatch(r"-f(?!no-)[\w-]+", flag)]
    safe = [*(f"-fno-{flag[2:]}" for flag in undone), *request.good]
    return safe, [flag for flag in extra if flag not in undone]


def find_overrides(session: Session, good_end: Mix, files: list[str]) -> list[Override]:
    """Returns the CMake or make lines that give `files` the --good flags, one for each compile.

    With make, this runs one more build to find out which variables, such as CFLAGS, reach the
    compiler.
    """
    flags = safe_flags(session.request)[0]
    compiled = session.compiled
    targets = set()
    for entry in compiled:
        if entry.file in files and entry.make_target and not _cmake_target(entry):
            targets.add(entry.make_target)
    if targets:
        compiled = session.build_with_markers(good_end, sorted(targets)) or compiled
    overrides = []
    for file in files:
        for entry in compiled:
            if entry.file == file:
                overrides.append(_override_for(entry, compiled, flags))
    return list(dict.fromkeys(overrides))


def _override_for(entry: Compiled, compiled: list[Compiled], flags: list[str]) -> Override:
    if not flags:
        obstacle = "Appending options to the file's compile command cannot undo the --bad flags."
        return Override(entry.file, obstacle=obstacle)
    if entry.uses_precompiled_header:
        obstacle = (
            "The file uses a precompiled header, which is valid for only one set of flags. To get "
            "other flags, the file must include the header's source instead."
        )
        return Override(entry.file, obstacle=obstacle)
    if target := _cmake_target(entry):
        return _cmake_override(entry, target, flags)
    if entry.make_target:
        return _make_override(entry, compiled, flags)
    if not entry.output and not entry.makes_assembly:
        obstacle = (
            "One command both compiles and links the file; give the file a compile command of its "
            "own."
        )
        return Override(entry.file, obstacle=obstacle)
    return Override(entry.file, obstacle="No CMake target or make rule compiles the file.")


def _cmake_target(entry: Compiled) -> str | None:
    match = _CMAKE_OBJECT.fullmatch(entry.output or "")
    return match[1] if match else None


def _cmake_override(entry: Compiled, target: str, flags: list[str]) -> Override:
    if "/CMakeFiles/" in entry.file:
        obstacle = (
            "CMake generates the file, as in a unity build; turn off the unity build and run "
            "bisect again."
        )
        return Override(entry.file, obstacle=obstacle)
    folders = _cmake_folders(entry)
    if not folders:
        return Override(entry.file, obstacle="The build's CMakeCache.txt was not found.")
    source_folder, binary_folder = folders
    # A source property takes effect only with the file's full path, and in the target's directory.
    file, variable, base = Path(entry.file), "CMAKE_SOURCE_DIR", source_folder
    if file.is_relative_to(binary_folder) and not source_folder.is_relative_to(binary_folder):
        variable, base = "CMAKE_BINARY_DIR", binary_folder
    source = for_cmake(entry.file)
    if file.is_relative_to(base):
        source = f'"${{{variable}}}/' + for_cmake(str(file.relative_to(base)))[1:]
    line = (
        f"set_property(SOURCE {source} TARGET_DIRECTORY {target} "
        f"APPEND PROPERTY COMPILE_OPTIONS {' '.join(map(for_cmake, flags))})"
    )
    return Override(entry.file, CMAKE, str(source_folder), line)


def _cmake_folders(entry: Compiled) -> tuple[Path, Path] | None:
    """Returns CMake's top-level source and binary directories, or None without a CMakeCache.txt."""
    for folder in Path(entry.output or "").parents:
        cache = folder / "CMakeCache.txt"
        if cache.is_file() and (match := _CMAKE_SOURCE_FOLDER.search(cache.read_bytes())):
            return Path(os.fsdecode(match[1])), folder
    return None


def _make_override(entry: Compiled, compiled: list[Compiled], flags: list[str]) -> Override:
    rule = entry.make_folder, entry.make_target
    for sibling in compiled:
        if (sibling.make_folder, sibling.make_target) == rule and sibling.file != entry.file:
            obstacle = (
                f"The recipe for {entry.make_target} compiles other files too, so this file needs "
                "a compile command of its own."
            )
            return Override(entry.file, obstacle=obstacle)
    settings = set(map(_setting_of, flags))
    obstacle = f"The recipe for {entry.make_target} ignores additions to CFLAGS and the like."
    for variable in FLAG_VARIABLES:
        if variable not in entry.options_after:
            continue
        later = [word for word in entry.options_after[variable] if _setting_of(word) in settings]
        if not later:
            text = shlex.join(flags).replace("$", "$$").replace("#", "\\#")
            line = appending_line(entry.make_target, variable, text)
            return Override(entry.file, MAKE, entry.make_folder, line)
        obstacle = (
            f"The make recipe for {entry.make_target} has {later[-1]} after $({variable}), which "
            "would override flags added to that variable."
        )
    return Override(entry.file, obstacle=obstacle)


def _setting_of(flag: str) -> str:
    """Returns a key that is equal for flags that override each other, such as -O1 and -O3."""
    if flag.startswith("-O"):
        return "-O"
    return re.sub(r"^-([fm])no-", r"-\1", flag).partition("=")[0]
