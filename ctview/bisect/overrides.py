"""Finds the lines for CMake or make that keep a file at the good flags, where there are any."""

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
    """A line to paste into a build file, or the reason why there is none."""

    file: str
    tool: str = ""  # CMAKE or MAKE
    folder: str = ""  # of the top-level CMakeLists.txt, or where make runs
    line: str = ""
    obstacle: str = ""


def safe_flags(request: Request) -> tuple[list[str], list[str]]:
    """Returns the flags that give the good ones after the bad ones, and the bad ones that last.

    A later -O1 replaces -O3, but leaves -ffast-math on.
    """
    replaced = set(map(_setting_of, request.good))
    extra = [flag for flag in request.bad if _setting_of(flag) not in replaced]
    undone = [flag for flag in extra if re.fullmatch(r"-f(?!no-)[\w-]+", flag)]
    safe = [*(f"-fno-{flag[2:]}" for flag in undone), *request.good]
    return safe, [flag for flag in extra if flag not in undone]


def find_overrides(session: Session, good_end: Mix, files: list[str]) -> list[Override]:
    """Returns the overrides for all compiles of the files. Under make, it builds once more."""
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
        return Override(entry.file, obstacle="No added option gives it the good flags.")
    if entry.uses_precompiled_header:
        obstacle = (
            "It uses a precompiled header, which is valid for only one set of flags, so it must "
            "include the header's text instead."
        )
        return Override(entry.file, obstacle=obstacle)
    if target := _cmake_target(entry):
        return _cmake_override(entry, target, flags)
    if entry.make_target:
        return _make_override(entry, compiled, flags)
    if not entry.output and not entry.makes_assembly:
        obstacle = "One command compiles and links it, so it needs a compile command of its own."
        return Override(entry.file, obstacle=obstacle)
    return Override(entry.file, obstacle="No CMake target or make rule compiles it.")


def _cmake_target(entry: Compiled) -> str | None:
    match = _CMAKE_OBJECT.fullmatch(entry.output or "")
    return match[1] if match else None


def _cmake_override(entry: Compiled, target: str, flags: list[str]) -> Override:
    if "/CMakeFiles/" in entry.file:
        obstacle = "CMake generates it, as for a unity build; turn that off and search again."
        return Override(entry.file, obstacle=obstacle)
    folders = _cmake_folders(entry)
    if not folders:
        return Override(entry.file, obstacle="The build's CMakeCache.txt was not found.")
    source_folder, binary_folder = folders
    # A source property counts only under the file's full path, and in the target's directory.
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
    """Returns the top-level source and binary directories of the build."""
    for folder in Path(entry.output or "").parents:
        cache = folder / "CMakeCache.txt"
        if cache.is_file() and (match := _CMAKE_SOURCE_FOLDER.search(cache.read_bytes())):
            return Path(os.fsdecode(match[1])), folder
    return None


def _make_override(entry: Compiled, compiled: list[Compiled], flags: list[str]) -> Override:
    rule = entry.make_folder, entry.make_target
    for other in compiled:
        if (other.make_folder, other.make_target) == rule and other.file != entry.file:
            obstacle = (
                f"The recipe for {entry.make_target} compiles other files too, so this file needs "
                "a compile command of its own."
            )
            return Override(entry.file, obstacle=obstacle)
    settings = set(map(_setting_of, flags))
    obstacle = f"No flags appended to CFLAGS or a similar variable reach {entry.make_target}."
    for variable in FLAG_VARIABLES:
        if variable not in entry.options_after:
            continue
        later = [word for word in entry.options_after[variable] if _setting_of(word) in settings]
        if not later:
            text = shlex.join(flags).replace("$", "$$").replace("#", "\\#")
            line = appending_line(entry.make_target, variable, text)
            return Override(entry.file, MAKE, entry.make_folder, line)
        obstacle = f"The recipe for {entry.make_target} has {later[-1]} after $({variable})."
    return Override(entry.file, obstacle=obstacle)


def _setting_of(flag: str) -> str:
    """Returns a name that is the same for flags of which the last one wins."""
    if flag.startswith("-O"):
        return "-O"
    return re.sub(r"^-([fm])no-", r"-\1", flag).partition("=")[0]
